"""What a flow cannot keep the meaning of. It is refused when the function is decorated."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from dataflow.errors import PipelineValueError
from dataflow.flows.basic_blocks import is_laid_out
from dataflow.flows.definitions import Definition
from dataflow.flows.scopes import Comprehension, calls, evaluated

IsAsk = Callable[[ast.Call], bool]


def refuse_unsupported(definition: Definition, is_ask: IsAsk) -> None:
    found = [fault for node in evaluated(*definition.syntax.body) for fault in _faults(node, is_ask)]
    if found:
        node, message = min(found, key=lambda fault: definition.position(fault[0]))
        raise PipelineValueError(f"{definition.position(node)}: in the flow `{definition.syntax.name}`, {message}")


def _faults(node: ast.AST, is_ask: IsAsk) -> Iterator[tuple[ast.AST, str]]:
    def asks(place: str, mend: str, *parts: ast.AST) -> Iterator[tuple[ast.AST, str]]:
        return ((call, f"`ask` cannot pause inside {place}. {mend}") for call in calls(*parts) if is_ask(call))

    match node:
        case ast.Yield() | ast.YieldFrom():
            mend = "Stream the value with `dataflow.context().emit(value)`, or collect the values and return them."
            yield node, f"`yield` cannot be kept, as a generator cannot be stored. {mend}"
        case ast.Call(func=ast.Name(id="exec"), args=[_], keywords=[]):
            mend = "Give it a namespace: `exec(code, namespace)`."
            yield node, f"what `exec` defines among the locals cannot be kept. {mend}"
        case ast.With() | ast.AsyncWith():
            place = f"the `with` block of line {node.lineno}, as an open context manager cannot be stored"
            yield from asks(place, "Ask before the block or after it.", *node.items[1:], *node.body)
        case ast.AsyncFor():
            place = f"the `async for` of line {node.lineno}, as its iterator cannot be stored"
            yield from asks(place, "Collect the items in a list, and loop over that.", *node.body)
        case ast.TryStar():
            yield from asks("an `except*` clause", "Ask after the `try` statement.", *node.handlers)
        case ast.GeneratorExp():
            first, *others = node.generators
            yield from asks("a generator expression", "Make it a list: `[...]`.", node.elt, *first.ifs, *others)
        case _ if isinstance(node, Comprehension) and not is_laid_out(node):
            inside = [call for call in calls(node) if call not in calls(node.generators[0].iter)]
            yield from asks("this comprehension", "Write it as a `for` statement.", *inside)
