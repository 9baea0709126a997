"""The functions that a call runs, for a search that would rather miss one than take in a wrong one."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Code, Instruction, Op
from dataflow.analysis.roles.call_graph import RECEIVERS, NameCallGraph
from dataflow.analysis.roles.loop_bodies import name_of


def decorated(name_graph: NameCallGraph, callee: Instruction) -> list[Code]:
    """Return the decorated functions that a name stands for. The resolver has what their decorators make of them."""
    name, caller = name_of(callee), name_graph.around(callee.code)
    owner = name.rpartition(".")[0]
    if owner and owner not in RECEIVERS and not name_graph.in_full(caller.module, name):
        return []
    codes = (function.code for function in name_graph.plain_callees(caller, name))
    return [code for code in codes if getattr(code.node, "decorator_list", None)]


def handed(call: Instruction) -> Iterator[Instruction]:
    """Yield the arguments that are plain names, and so may be functions that the callee runs."""
    return (arg for arg in call.args[1:] if arg.op is Op.LOAD and arg.data is not None)


def is_a_stub(code: Code) -> bool:
    body = getattr(code.node, "body", None)
    return isinstance(body, list) and all(
        isinstance(one, ast.Pass | ast.Raise) or isinstance(getattr(one, "value", None), ast.Constant) for one in body
    )


def functions_of(program: Program, value: Instruction) -> list[Code]:
    return [aval.of for aval in program.resolver.abstract_values(value) if aval.kind in ("function", "method")]
