"""Values in terms of what a function is called with. They are folded as they are built, and printed as Python."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dataflow.analysis import limits
from dataflow.analysis.facts.writers import Place
from dataflow.analysis.ir import Code, Instruction

Kind = Literal[
    "unknown",  # data: its `source`, so that two unknown values are not taken for one.
    "const",
    "param",  # data: the `PARAM` instruction, of the function or of one around it.
    "global",  # data: the `Variable`.
    "attribute",  # data: the name; args: the object.
    "item",  # args: the container, the key, and the default if it is read by `get`.
    "len",
    "environ",  # args: the name and the default.
    "apply",  # data: a name in `_OPERATIONS`.
    "if",  # args: the test and the two values.
    "either",  # One of args.
    "sequence",  # A display. data: whether it is a tuple.
    "mapping",  # A display. data: the keys.
    "sized",  # An iterable that gives at most so many items. data: whether nothing can be added to it.
    "arguments",  # data: their roles, as a `CALL` has them.
    "object",  # data: the class; args: the constructor's arguments.
    "closure",  # data: the `Code`; args: the values of the parameters of the functions around it.
    "partial",  # args: a callable, and its first arguments.
    "wrapped",  # A callable that a library may call any number of times. data: the decorator's call.
]
READS = ("global", "attribute", "item", "len")
# An instruction, before which a place must not have been written; or a function, in all of which it must not be.
Point = Instruction | Code


@dataclass(frozen=True, slots=True)
class Formula:
    """One of the `READS` stands for what its `place` held on entry. That is so only if its `guards` hold."""

    kind: Kind
    data: Any = None
    args: tuple[Formula, ...] = ()
    guards: tuple[Point, ...] = ()
    place: Place | None = field(default=None, compare=False)
    source: Instruction | None = field(default=None, compare=False)  # An instruction that gives this value.
    size: int = field(default=1, compare=False)

    def parts(self) -> Iterator[Formula]:
        yield self
        for arg in self.args:
            yield from arg.parts()

    def with_args(self, args: Iterable[Formula]) -> Formula:
        args = tuple(args)
        return self if all(map(operator.is_, args, self.args)) else _folded(replace(self, args=args))


def make(kind: Kind, data: Any = None, *args: Formula, **more: Any) -> Formula:
    return _folded(Formula(kind, data, args, **more))


def const(value: object) -> Formula:
    return Formula("const", value)


def unknown(source: Instruction | None = None) -> Formula:
    return Formula("unknown", source, source=source)


def apply(name: str, *args: Formula) -> Formula:
    return make("apply", name, *args)


def either(options: Iterable[Formula]) -> Formula:
    return make("either", None, *options)


def arguments(given: Sequence[tuple[str, Formula]]) -> Formula:
    return make("arguments", tuple(role for role, _ in given), *(value for _, value in given))


def pairs(given: Formula) -> list[tuple[str, Formula]]:
    """Return some arguments with their roles."""
    return list(zip(given.data, given.args, strict=True)) if given.kind == "arguments" else pairs(ANY_ARGUMENTS)


def prefixed(first: Formula, given: Formula) -> Formula:
    return arguments([("", first), *pairs(given)])


UNKNOWN, NONE, INFINITY = unknown(), const(None), const(math.inf)
NO_ARGUMENTS = Formula("arguments", ())
ANY_ARGUMENTS = Formula("arguments", ("*", "**"), (UNKNOWN, UNKNOWN))


def _geometric_sum(ratio: int, terms: int) -> float:
    if ratio > 1 and terms > limits.TREE_DEPTH:
        return math.inf
    return terms if ratio == 1 else (ratio**terms - 1) // (ratio - 1)


# How each is worked out and written, and how tightly it binds.
_OPERATIONS: dict[str, tuple[Callable[..., Any], str, int]] = {
    "not": (operator.not_, "not {}", 2),
    "is": (operator.is_, "{} is {}", 3),
    "is not": (operator.is_not, "{} is not {}", 3),
    "eq": (operator.eq, "{} == {}", 3),
    "ne": (operator.ne, "{} != {}", 3),
    "lt": (operator.lt, "{} < {}", 3),
    "le": (operator.le, "{} <= {}", 3),
    "gt": (operator.gt, "{} > {}", 3),
    "ge": (operator.ge, "{} >= {}", 3),
    "add": (operator.add, "{} + {}", 4),
    "sub": (operator.sub, "{} - {}", 4),
    "mul": (operator.mul, "{} * {}", 5),
    "floordiv": (lambda dividend, divisor: math.ceil(dividend) // divisor, "{} // {}", 5),
    "min": (min, "min({})", 7),
    "max": (max, "max({})", 7),
    "int": (int, "int({})", 7),
    "abs": (abs, "abs({})", 7),
    "is number": (lambda value: isinstance(value, int | float), "isinstance({}, (int, float))", 7),
    "geometric sum": (_geometric_sum, "sum({} ** level for level in range({}))", 7),
}
OPERATIONS = _OPERATIONS.keys()
_NEVER_NONE = ("len", "apply", "sequence", "mapping", "sized", "object", "closure", "partial")


def _folded(formula: Formula) -> Formula:
    kind, args = formula.kind, formula.args
    if kind == "apply":
        if all(arg.kind == "const" for arg in args):
            try:
                return const(_OPERATIONS[formula.data][0](*(arg.data for arg in args)))
            except (TypeError, ValueError, ArithmeticError):
                return UNKNOWN
        if formula.data in ("is", "is not") and args[1] == NONE and args[0].kind in _NEVER_NONE:
            return const(formula.data == "is not")
        if formula.data == "not" and args[0].kind == "apply" and args[0].data == "is":
            return apply("is not", *args[0].args)
    elif kind == "if":
        test, then, otherwise = args
        if test.kind == "const" or then == otherwise:
            return then if test.data else otherwise
        if any(part.kind in ("unknown", "either") for part in test.parts()):
            return either((then, otherwise))
    elif kind == "either":
        args = tuple(dict.fromkeys(one for arg in args for one in (arg.args if arg.kind == "either" else (arg,))))
        if len(args) < 2:
            return args[0] if args else UNKNOWN
    elif kind == "arguments":
        spread = [pair for role, value in zip(formula.data, args, strict=True) for pair in _spread(role, value)]
        formula, args = replace(formula, data=tuple(role for role, _ in spread)), tuple(value for _, value in spread)
    size = 1 + sum(arg.size for arg in args)
    return replace(formula, args=args, size=size) if size <= limits.FORMULA_SIZE else unknown(formula.source)


def _spread(role: str, value: Formula) -> Iterable[tuple[str, Formula]]:
    """A display that has a `source` has a name too, and may have been changed since it was made."""
    if role == "*" and value.kind == "sequence" and value.data:
        return (("", item) for item in value.args)
    if role == "**" and value.kind == "mapping" and value.source is None:
        return zip(value.data, value.args, strict=True)
    return [(role, value)]


def substitute(formula: Formula, value_of: Callable[[Instruction], Formula | None], at: Point | None) -> Formula:
    """Put values in for parameters. What the formula reads must then also be unchanged `at` the call."""
    if formula.kind == "param":
        return value_of(formula.data) or formula
    if formula.place is not None and at is not None and at not in formula.guards:
        formula = replace(formula, guards=(*formula.guards, at))
    return formula.with_args(substitute(arg, value_of, at) for arg in formula.args)


def alternatives(formula: Formula) -> list[Formula]:
    """Return formulas with no `either` in them, one of which has the same value."""
    if formula.kind == "either":
        return [one for arg in formula.args for one in alternatives(arg)]
    chosen: list[tuple[Formula, ...]] = [()]
    for arg in formula.args:
        chosen = [(*first, last) for first in chosen for last in alternatives(arg)]
        if len(chosen) > limits.CEILING_TERMS:
            return [UNKNOWN]
    return [formula.with_args(args) for args in chosen]


def is_printable(formula: Formula) -> bool:
    kinds = ("const", "param", "environ", "apply", "if", *READS)
    return all(part.kind in kinds for part in formula.parts())


def show(formula: Formula, binding: int = 0) -> str:
    """Return a printable formula as Python, in brackets if it binds less tightly than asked."""
    text, own = _written(formula)
    return text if own >= binding else f"({text})"


def _written(formula: Formula) -> tuple[str, int]:
    args, data = formula.args, formula.data
    match formula.kind:
        case "const":
            return "float('inf')" if data == math.inf else repr(data), 7
        case "param":
            return data.data.name, 7
        case "global":
            return data.name, 7
        case "attribute":
            return f"{show(args[0], 7)}.{data}", 7
        case "item" if len(args) == 2:
            return f"{show(args[0], 7)}[{show(args[1])}]", 7
        case "item":
            return f"{show(args[0], 7)}.get({', '.join(map(show, args[1:]))})", 7
        case "len":
            return f"len({show(args[0])})", 7
        case "environ":
            return f"os.environ.get({', '.join(map(show, args))})", 7
        case "if" if args[0] == args[1]:
            return f"{show(args[1], 2)} or {show(args[2], 1)}", 1
        case "if":
            return f"{show(args[1], 1)} if {show(args[0], 1)} else {show(args[2])}", 0
        case "apply":
            _, form, binding = _OPERATIONS[data]
            if form.count("{}") == 1 and binding == 7:
                return form.format(", ".join(map(show, args))), binding
            first = binding + (binding == 3)  # Comparisons would chain.
            return form.format(show(args[0], first), *(show(arg, (binding + 1) % 8) for arg in args[1:])), binding
    return "...", 7
