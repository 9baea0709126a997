"""Whether a node waits for a person.

These are guesses from names. They pick findings, and never touch a verdict.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from dataflow.analysis.symbolic.effects import Effects
from dataflow.syntax.known import External, Instance, Known, Method
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import dotted, last_name, walk

_PEOPLE = re.compile(
    r"(^|\.)(input_?|raw_input|ainput|getpass|interrupt|prompt_async|stdin\.read(line)?|(Prompt|Confirm|\w+Prompt)\.ask"
    r"|(click|typer|session|inquirer)\.(prompt|confirm)|questionary\..*"
    r"|user|human|user_(agent|proxy)(\.\w+)?|chat_input)$"
    r"|(ask|get|read|prompt|request|wait_for|await)_(the_)?(user|human)"
    r"(_(input|feedback|reply|response|message|approval))?$"
    r"|(user|human)_(input|feedback|approval)$|(get|read|prompt|ask)_input$|input_(fn|func|function)$",
    re.IGNORECASE,
)


def asks_a_person(effects: Effects, scope: Scope, depth: int = 3, *, always: bool = False) -> bool:
    """Whether a function waits for a person. A helper counts if it does so whatever its settings are."""
    roots: list[ast.AST] = list(scope.body)
    if not always and any(map(_handles_a_terminal, walk(roots))):
        return True
    calls = _unconditional_calls(roots) if always else (n for n in walk(roots) if isinstance(n, ast.Call))
    for call in calls:
        handed = (effects.names.resolve(arg, scope) for arg in call.args if last_name(arg) == "input")
        if _PEOPLE.search(dotted(call)) or External("builtins.input") in handed:
            return True
        callees = list(effects.scopes_of(effects.names.resolve(call.func, scope))) if depth else []
        if any(asks_a_person(effects, callee, depth - 1, always=True) for callee in callees):
            return True
    return False


def is_a_person(operator: Known) -> bool:
    """Whether an operator stands for a person, as AgentScope's `UserAgent` does."""
    known = operator.owner if isinstance(operator, Method) else operator
    name = known.cls.scope.name if isinstance(known, Instance) else known.name if isinstance(known, External) else ""
    return name == "builtins.input" or bool(re.search(r"(User|Human)(Proxy)?(Agent)?(\(\))?$", name))


def _handles_a_terminal(node: ast.AST) -> bool:
    """Whether a node is a handler for both Ctrl-C and Ctrl-D."""
    types = getattr(node.type, "elts", ()) if isinstance(node, ast.ExceptHandler) else ()
    return {"EOFError", "KeyboardInterrupt"} <= set(map(last_name, types))


def _unconditional_calls(roots: list[ast.AST]) -> Iterator[ast.Call]:
    """Yield the calls that stand under no `if`."""
    for root in roots:
        if isinstance(root, ast.If):
            yield from _unconditional_calls([root.test])
        elif isinstance(root, ast.Try | ast.With | ast.AsyncWith | ast.While):
            yield from _unconditional_calls(list(root.body))
        else:
            yield from (node for node in walk([root]) if isinstance(node, ast.Call))
