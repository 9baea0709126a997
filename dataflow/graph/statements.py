"""What the nodes of a flow do: each runs one of the function's own statements, compiled by itself.

A statement's code is that of a function `(activation, temporaries, point)` whose free variables are the flow's locals.
It returns its outcome, which picks the edge, or else what it raised.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple, Self

# A name and the attributes that are read of it: ("self", "client", "chat").
AccessPath = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Routine:
    """What the statements of one function have in common. Names are as Python mangles them.

    Attributes:
        binder: Takes the function's arguments, and returns the values of `parameters`.
        variables: The locals, parameters first.
        free: The free variables of every statement's code, in order.
        bound_at: The lines that bind each local.
        paths: What the function reads of its globals, its closure and its first parameter.
        imports: For each name, the `import`s that bind it: the module, the name taken from it, and the level.
        classes: The code of each `class` statement that can be run again, since it reads no other kind of local.
        nested: The code of the functions that it defines.
    """

    name: str
    is_async: bool
    binder: CodeType
    parameters: tuple[str, ...]
    variables: tuple[str, ...]
    free: tuple[str, ...]
    bound_at: Mapping[str, tuple[int, ...]]
    paths: tuple[AccessPath, ...]
    imports: Mapping[str, Sequence[tuple[str, str | None, int]]]
    classes: Mapping[str, CodeType]
    nested: tuple[CodeType, ...]

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Enter(NamedTuple):
    """Start a flow: `func` is the flow, or a method that binds it. From here on the token's value is its locals."""

    func: Any
    routine: Routine


class Statement(NamedTuple):
    """Run `code`, inside `depth` open blocks: those of `for`, `with`, `match`, `except` and `finally`.

    Attributes:
        is_step: It calls or awaits something, so it counts against a budget, and is committed when it ends.
        opens: The innermost of those blocks is opened on the way in, to remember how control was leaving.
        live: The locals that this statement or a later one may read.
        deleted: Those that may only be deleted, so that it matters whether they are bound, and not to what.
        midway: The locals that are live besides while the statement waits for an answer or for a flow that it called.
        shape: Changes whenever the numbers of its temporaries and its points of return do.
        is_implied: It stands for no words of the user's, as the end of a `with` block does.
        keyword: What kind of statement it is, such as `for` or `end-of-with`. A simple statement has none.
    """

    code: CodeType
    is_step: bool
    depth: int
    opens: bool
    live: frozenset[str]
    deleted: frozenset[str]
    midway: frozenset[str]
    shape: str
    is_implied: bool
    keyword: str
