"""The `for` loops and recursions that a check lists, as a picture needs them: by function, and without verdicts."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field

from dataflow.analysis.checking.statements import deep_stack
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Loop
from dataflow.analysis.roles import Recursion, Roles, may_hold_loops
from dataflow.analysis.roles.recursion import calls_again
from dataflow.syntax.modules import Module, Project, Scope
from dataflow.syntax.trees import Def, last_name


@dataclass
class Listed:
    """The lines of a function's listed `for` loops, and its recursive calls with what each is of."""

    lines: set[int] = field(default_factory=set)
    calls: dict[ast.AST, str] = field(default_factory=dict)


@deep_stack()
def listed_in(module: Module, project: Project, model_calls: Iterable[str] = ()) -> dict[Scope, Listed]:
    if not may_hold_loops(module):
        return {}
    program = Program(project, checked_module=module)
    found: dict[Scope, Listed] = {}
    for loop in Roles(program, model_calls).listed(module):
        if not isinstance(loop, Loop):
            scope = module.scope.around(loop.code.node.lineno)
            found.setdefault(scope, Listed()).calls = _recursive_calls(program, loop)
        elif loop.origin == "for":
            found.setdefault(module.scope.around(loop.node.lineno), Listed()).lines.add(loop.node.lineno)
    program.dismantle()
    return found


def _recursive_calls(program: Program, recursion: Recursion) -> dict[ast.AST, str]:
    codes = [recursion.code]
    for code in codes:
        codes += [child for child in code.body.children if not isinstance(child.node, Def | ast.ClassDef)]
    named = [call for code in codes for call in calls_again(code, recursion.cycle)]
    # Another object's method may have the same name. A decorator may hide every call from the resolver.
    targets = {call: program.calls.targets(call) for call in named}
    sure = [
        call
        for call, found in targets.items()
        if not found.guessed and any(code in recursion.cycle for code, _ in found.functions)
    ]
    return {call.node: last_name(call.node.func) for call in sure or named}
