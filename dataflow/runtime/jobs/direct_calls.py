"""Call a pipeline or a flow as a function: there is no `Run`, no store and no pause."""

from __future__ import annotations

from typing import Any

from dataflow.graph import Graph
from dataflow.graph.callees import Callee, Compiled
from dataflow.runtime.engines.sync_engine import Engine, InlineEngine, SyncEngine, drive
from dataflow.runtime.executor.context import CURRENT
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.executor.traversal import traverse
from dataflow.runtime.flows.activation import activate
from dataflow.runtime.results import add_note
from dataflow.runtime.signals import Interrupt, reraise
from dataflow.runtime.state.program import STATEMENT
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.tokens import Token


def call(graph: Graph, x: Any = None) -> Any:
    """Return the result of a graph on `x`: what `p(x)` does."""
    execution, root = start_call(graph, x, SyncEngine())
    execution.run.program.refuse_async()
    with execution:
        drive(traverse(execution, root))
    return finish_call(execution, root)


def call_flow(flow: Compiled, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return what a flow's function would: its result, or a coroutine."""
    activation = activate(Callee(flow), args, kwargs)
    activation.can_pause = False
    if not activation.routine.is_async:
        execution, root = start_call(flow._graph, activation, SyncEngine())
        del activation  # What its locals hold is let go of when it returns.
        with execution:
            drive(traverse(execution, root))
        return finish_call(execution, root)

    async def awaited() -> Any:
        execution, root = start_call(flow._graph, activation, InlineEngine())
        with execution:
            await traverse(execution, root)
        return finish_call(execution, root)

    coroutine: Any = awaited()
    coroutine.__qualname__ = activation.function.__qualname__
    return coroutine


def start_call(graph: Graph, x: Any, engine: Engine) -> tuple[Execution, Token]:
    state = RunState(graph)
    state.deps = inherited_deps()
    execution = Execution(state, engine, bare=True, caller=CURRENT.get(None))
    return execution, Token(state, state.program.nodes[graph.start], x)


def inherited_deps() -> Any:
    current = CURRENT.get(None)
    return None if current is None else current[1].run.deps


def finish_call(execution: Execution, root: Token) -> Any:
    if root.status != "done":
        execution.interrupt_stopping_callers()
    if (error := execution.engine.interruption or root.error) is not None:
        if root.at.op != STATEMENT:  # A flow's traceback says where.
            add_note(root)
        reraise(error)
    if root.status == "stopped":  # The run around this call is being stopped.
        raise Interrupt
    return root.value
