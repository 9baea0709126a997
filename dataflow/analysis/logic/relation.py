"""A loop as a transition relation: all that proofs, witnesses and bounds know of it.

An encoder subclasses `Relation`, and usually `Var`. Every attribute with a default in a class body may be assigned,
or overridden by a `cached_property` where it is costly to work out.
"""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal

from dataflow.analysis.logic.terms import FALSE, TRUE, ZERO, Sort, Term, eq, number, or_, subterms

# A value is two terms: its *tag*, which tells its type, and its *amount* if it is a number.
# Tags above `TEXT_TAG` are for constant strings, and negative ones for enum members.
NONE_TAG, NUMBER_TAG, BOOL_TAG, ABSENT_TAG, INF_TAG, OTHER_TAG, TEXT_TAG = map(number, range(7))

# Above this size, adding a small step to a float may do nothing.
FLOAT_RANGE = 2**32

Aspect = Literal["type", "value", "len"]
Rewrite = Callable[[Term], Term]


def is_number(tag: Term) -> Term:
    """Return the condition for a tag to be that of a finite number, or of a bool."""
    return or_(eq(tag, NUMBER_TAG), eq(tag, BOOL_TAG))


class Role(Enum):
    """Who picks a variable's value. A proof holds for every choice; a witness may pick what is given or outside."""

    GIVEN = auto()  # The caller: a parameter, or an attribute that nothing here wrote.
    OUTSIDE = auto()  # A model, tool or person.
    WIDENED = auto()  # Nobody: it stands for something that was not understood.
    CLOCK = auto()  # A reading of a clock, which passes any fixed time in the end.
    ASSUMED = auto()  # A Boolean that a proof may take for true, and then lists by its `note`.
    LIKELY = auto()  # A Boolean that a witness takes for false and a proof does not, such as "this may raise".
    HEAD = auto()  # Earlier passes of a loop.


class Var(Term):
    """A variable. `data` describes it, and need not be unique."""

    facts: Term = TRUE  # What is always true of it.
    note: str = ""  # What a proof that uses it assumes.
    aspect: Aspect | None = None  # The tag, amount or length of a value of unknown type; None for a plain number.
    loop: Relation | None = None  # For a head variable, the loop that changes it.

    def __init__(self, data: str, sort: Sort, role: Role, note: str = "") -> None:
        super().__init__("var", sort, data=data)
        self.role = role
        if note:
            self.note = note

    @property
    def label(self) -> str:
        """The name to show for it, or nothing."""
        return str(self.data)

    def entry(self) -> Term:
        """Return a head variable's value when its loop is entered."""
        return self

    def next(self) -> Term:
        """Return a head variable's value when a pass comes round, in terms of the head."""
        return self

    def copy(self) -> Var:
        """Return a new variable for the same thing in another pass: no head, and with no facts or note.

        `Relation.contains` and `Relation.is_free` must answer for it as they do for this one.
        """
        twin = copy.copy(self)
        Term.__init__(twin, "var", self.sort, data=self.data)
        twin.facts, twin.note, twin.loop = TRUE, "", None
        return twin


def variables(terms: Iterable[Term]) -> list[Var]:
    return [term for term in subterms(terms) if isinstance(term, Var)]


@dataclass(frozen=True)
class Setting:
    """A value on entry to a loop, about which a condition such as `limit is not None` may be stated."""

    name: str  # As Python source.
    tag: Term
    amount: Term
    is_truth: bool = False  # It is surely a bool, and so no limit.
    fixed: bool = True  # The loop leaves it alone, so it may be a switch as well as a limit.
    defaults: Sequence[Any] = ()  # What it is when the caller says nothing.
    may_be_infinite: bool = False  # The code gives it `math.inf` somewhere other than in `defaults`.


class Relation(ABC):
    """One pass of one loop, in terms of its head variables: those whose `loop` it is.

    Outside the loop, a head variable means its value at the head of the last pass. Relations are hashed by identity.
    """

    back: Term = FALSE  # The pass comes round, with each head variable at its `next()`.
    counted: Term = TRUE  # The pass counts towards the bound: it gets past the loop's test.
    exits: Term = TRUE  # The pass leaves by anything but an accident. Only the verdict `infinite` reads it.
    side_entry: Term = ZERO  # Which entry the pass began at; 0 is the header.
    iterations: Term = ZERO  # A head variable that starts at 0 and rises by 1.
    reach: Term = TRUE  # What is known on entry.
    # What is known once the loop has been left. Other loops take it as a fact wherever they use one of its head
    # variables, so it must also be true of a run that goes past the loop without entering.
    finished: Term = TRUE

    avoided: Term = TRUE  # What a witness must make true: that it makes no unopened call which may raise at a cap.
    observed: Sequence[Term] = ()  # The conditions that a report will ask a witness about.
    notes: Collection[str] = ()  # What every proof assumes.
    length_assumptions: Collection[Var] = ()  # Those `ASSUMED` variables that say unseen code leaves a length alone.
    inner: Sequence[Relation] = ()  # The loops within, at any depth, that have been encoded.

    @abstractmethod
    def contains(self, var: Var) -> bool:
        """Whether a variable is new in each pass. The head variables of this loop and of those within it are."""

    @abstractmethod
    def encloses(self, other: Relation) -> bool:
        """Whether another loop runs within a pass of this one, at any depth. No loop encloses itself."""

    @abstractmethod
    def new_choice(self, data: str) -> Var:
        """Return a new `OUTSIDE` Boolean that is picked on entry, so that each loop around this one contains it."""

    def is_free(self, var: Var) -> bool:
        """Whether a witness may pick a variable's value."""
        return var.role in (Role.GIVEN, Role.OUTSIDE)

    def guesses(self, var: Var) -> Iterable[Term]:
        """Return candidate invariants about a head variable, beyond the usual ones. They need not be true."""
        return ()

    def names(self, rewrite: Rewrite, *, changing: bool) -> Mapping[Term, str]:
        """Return Python source for the numbers that are held on entry, each under `rewrite(number)`.

        A place that the loop changes is named only with `changing`. It does not change if `rewrite`, which applies
        a proof's assumptions, replaces its head variable.
        """
        return {}

    def settings(self, rewrite: Rewrite, fixed: Sequence[Var]) -> Sequence[Setting]:
        """Return the named values on entry, the likeliest caps first.

        `fixed` has the variables that the loop reads and does not change. A setting with none of them is ignored.
        """
        return ()
