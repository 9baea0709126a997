"""Pick out of a function's statements the few that a diagram of its loops should show."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from dataflow.render.text import WIDTH, clip
from dataflow.syntax.modules import Module
from dataflow.syntax.trees import Def, dotted, targets, walk

MOST_LINES = 4

_ROUTINE_METHODS = frozenset(
    name for kind in (str, list, dict, set) for name in vars(kind) if not name.startswith("_")
) | {"debug", "info", "warning", "error", "exception", "log", "print", "dumps", "time", "monotonic", "now"}
_ROUTINE_FUNCTIONS = frozenset(vars(builtins)) - {"input", "next", "anext"} | {"cast", "deepcopy"}
_AGENT = re.compile(
    r"model_resp|completion|invoke|chat|generate|execute_|call_|(^|[._])a?(run|step|reply|model|create)$", re.I
)


class Weight(IntEnum):
    """How much a line says about a loop."""

    OTHER = 0
    CALL = 1
    AWAITED = 2
    AGENT = 3  # By its name, it calls a model, an agent or a tool.
    PROGRESS = 4  # It changes something that a loop's exit tests.


class Line(NamedTuple):
    number: int
    text: str
    weight: Weight


def variables(test: ast.AST) -> set[str]:
    """Return the dotted names that a test reads."""
    return {dotted(node) for node in walk([test]) if isinstance(node, ast.Name | ast.Attribute)} - {"self"}


def statement_lines(statements: Iterable[ast.stmt], module: Module, tested: Set[str]) -> Iterator[Line]:
    """Yield a line for each statement but bare jumps. `tested` holds what the exits of the loops around read."""
    for statement in statements:
        if isinstance(statement, ast.Break | ast.Continue | ast.Pass | Def | ast.ClassDef):
            continue
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
            continue
        text = module.source(statement)
        calls = [] if isinstance(statement, ast.Raise) else list(call_lines(statement))
        if any(dotted(target) in tested for target, _ in targets(statement)) and not calls:
            is_step = isinstance(statement, ast.AugAssign) or len(text) <= WIDTH
            yield Line(statement.lineno, clip(text, WIDTH), Weight.PROGRESS if is_step else Weight.OTHER)
        elif calls and len(text) > WIDTH:
            yield max(calls, key=lambda call: call.weight)
        else:
            yield Line(statement.lineno, clip(text, WIDTH), max((call.weight for call in calls), default=Weight.OTHER))


def call_lines(root: ast.AST) -> Iterator[Line]:
    """Yield the calls under a node, less builtins, logging, constructors and the methods of containers."""
    awaited = set()
    for node in walk([root]):
        if isinstance(node, ast.Await):
            awaited.add(node.value)
        elif isinstance(node, ast.Call) and (name := dotted(node.func)):
            last = name.rpartition(".")[2]
            is_routine = last in (_ROUTINE_METHODS if isinstance(node.func, ast.Attribute) else _ROUTINE_FUNCTIONS)
            if node in awaited or not (is_routine or last[:1].isupper()):
                text = ("await " if node in awaited else "") + name + ("(…)" if node.args or node.keywords else "()")
                weight = (
                    Weight.AGENT
                    if _AGENT.search(last) or "llm" in name.lower()
                    else Weight.AWAITED
                    if node in awaited
                    else Weight.CALL
                )
                yield Line(node.lineno, _shortened(text), weight)


def _shortened(call: str) -> str:
    """Return a call less as many of its owners as it must lose to fit."""
    parts = call.split(".")
    endings = (f"…{'.'.join(parts[start:])}" for start in range(1, len(parts)))
    return next((text for text in (call, *endings) if len(text) <= WIDTH), clip(parts[-1], WIDTH))


def summary(lines: Sequence[Line], most: int = MOST_LINES) -> str:
    """Return the weightiest lines in source order, and how many statements are left out."""
    distinct = list({line.text: line for line in reversed(lines)}.values())
    telling = distinct if len(lines) <= 2 else [line for line in distinct if line.weight] or distinct[-1:]
    ranked = sorted(telling, key=lambda line: (-line.weight, "+=" not in line.text, line.number))
    # Counters must not crowd out the calls.
    spare = [line for line in ranked if line.weight is Weight.PROGRESS][most // 2 :]
    shown = sorted(([line for line in ranked if line not in spare] + spare)[:most])
    hidden = len(lines) - len(shown)
    return "\n".join([line.text for line in shown] + ([f"+ {hidden} more"] if hidden else [])) or "pass"
