"""Containers and text."""

from __future__ import annotations

from dataflow.analysis.encode.arithmetic import length, sized
from dataflow.analysis.encode.comparisons import uninterpreted
from dataflow.analysis.encode.effects import SIZED, field_for
from dataflow.analysis.encode.models.table import FUNCTIONS, METHODS, Call, models
from dataflow.analysis.encode.values import (
    ABSENT,
    NONE,
    NUMERIC,
    Const,
    Number,
    Shape,
    Stream,
    Symbol,
    Value,
    amount,
    arms,
    choice,
    from_term,
    is_only,
    is_outside,
    is_surely,
    tag,
    types,
    unknown,
)
from dataflow.analysis.facts import library
from dataflow.analysis.facts.abstract_values import ANYTHING, builtin, external
from dataflow.analysis.facts.writers import LENGTH
from dataflow.analysis.logic.relation import ABSENT_TAG, Role
from dataflow.analysis.logic.terms import (
    ZERO,
    Sort,
    Term,
    add,
    and_,
    eq,
    le,
    number,
    or_,
)


@models(FUNCTIONS, "builtins.len")
def _len(c: Call) -> Value | None:
    if not c.takes(1, 1):
        return None
    has_own = any(t.kind == "instance" for arm in arms(c.arg(0)) if isinstance(arm, Symbol) for t in arm.avals)
    return (c.e.result(c.site) if has_own else None) or c.e.read(c.arg(0), LENGTH, c.site, c.site.instruction)


@models(FUNCTIONS, *(f"builtins.{name}" for name in ("list", "tuple", "sorted", "dict", "set")), "collections.deque")
@models(FUNCTIONS, "copy.copy", "copy.deepcopy")
@models(METHODS, "copy")
def _copy(c: Call) -> Value | None:
    e, site, keywords = c.e, c.site, c.given.keywords
    source, kind = c.arg(0) if c.count else None, c.name.rpartition(".")[2].replace("sorted", "list")
    if "copy" in kind:
        found = types(source) if source and not keywords else None
        is_dict = (
            found is None
            and source is not None
            and kind == "copy"
            and c.name == "copy"
            and not e.program.calls.targets(site.instruction).functions
        )
        if found not in (frozenset({"list"}), frozenset({"dict"})) and not is_dict:
            return None
        kind = "dict" if is_dict else next(iter(found or ()))
    if c.count > 1 or (kind == "deque" and keywords):
        return None
    made = e.derived(
        site, [source] if source else [], (external("collections.deque()") if kind == "deque" else builtin(kind),)
    )
    made.is_fresh = not site.frame.static
    if c.name == "copy" and source is not None and types(source) is None:
        made.avals, made.shape = ANYTHING, Shape()

    def initial(field: object) -> Value | None:
        if field == LENGTH and not (keywords and kind == "dict"):
            is_counted = source is not None and (
                is_only(source, *SIZED) or (type(source) is Stream and source.length is not None)
            )
            return (
                Const(0)
                if source is None
                else Number(length(e, source, site))
                if is_counted and kind not in ("set", "dict")
                else None
            )
        key = getattr(field, "key", None)
        if kind != "dict" or not isinstance(key, str):
            return None
        if key in keywords or source is None:
            return keywords[key]() if key in keywords else ABSENT
        if not (is_only(source, "dict") or types(source) is None):
            return None
        held = e.read(source, field, site, site.instruction)  # type: ignore[arg-type]
        return held if c.name != "copy.deepcopy" or is_surely(held, *NUMERIC, "str", "NoneType", "_Absent") else None

    made.initial = initial if made.is_fresh else None
    return made


@models(METHODS, "get")
def _get(c: Call) -> Value | None:
    field = field_for(c.arg(1)) if c.takes(2, 3) else None
    if field is None or not isinstance(field.key, str):
        return None
    value = c.e.read(c.arg(0), field, c.site, c.site.instruction)
    return choice(lambda: eq(tag(value), ABSENT_TAG), c.arg(2) if c.count == 3 else NONE, value)


@models(METHODS, "find", "index")
def _find(c: Call) -> Value | None:
    """What is found lies within the text, and not before where the search began."""
    if not c.takes(2, 4) or not (
        is_only(c.arg(0), "str", "bytes") or (c.name == "find" and types(c.arg(0)) is None and c.count > 2)
    ):
        return None
    found = unknown("", Sort.INT, Role.OUTSIDE if is_outside(c.arg(0)) else Role.WIDENED, c.site)
    start = amount(c.arg(2)) if c.count > 2 else ZERO
    needle = length(c.e, c.arg(1), c.site) if is_only(c.arg(1), "str", "bytes") else ZERO
    within = and_(le(ZERO, found), le(start, found), le(add(found, needle), length(c.e, c.arg(0), c.site)))
    found.facts = or_(eq(found, number(-1)), within)
    if not is_only(c.arg(0), "str", "bytes"):
        label = getattr(c.arg(0), "label", "")
        found.note = f"`{label}` is a text" if label else "what `find` searches is a text"
    return Number(found)


@models(METHODS, "strip", "lstrip", "rstrip", "removeprefix", "removesuffix")
def _strip(c: Call) -> Value | None:
    text = c.arg(0)
    if not is_only(text, "str") or is_outside(text):
        # Nothing is left of nothing, so a text that has something left is not empty.
        is_followed = c.e.is_of_a_state_graph and c.count == 1
        return choice(lambda: c.e.truth(text, c.site), c.e.derived(c.site, [text]), text) if is_followed else None

    def size() -> Term:
        left = unknown("", Sort.INT, Role.WIDENED, c.site)
        left.facts = and_(le(ZERO, left), le(left, length(c.e, c.arg(0), c.site)))
        return left

    return sized(c.e, c.site, "str", size, (c.arg(0),))


@models(METHODS, "lower", "upper", "casefold")
def _recased(c: Call) -> Value | None:
    """One text gives one result."""
    text = c.arg(0)
    if c.count > 1 or type(text) is not Symbol:
        return None

    def make() -> Symbol:
        found = c.e.derived(c.site, [text], (builtin("str"),))
        found.site = text.site
        return found

    return c.e.once((c.name, text), make)


@models(METHODS, *(name for name, kind in library.TEXT_METHODS.items() if kind == "bool"))
def _predicate(c: Call) -> Value | None:
    return from_term(uninterpreted(c.e, c.site, c.name, *c.args, is_pure=True))


@models(METHODS, "append", "extend", "clear", "update")
def _nothing(c: Call) -> Value | None:
    return NONE if is_only(c.arg(0), "list", "dict", "set", "deque") else None
