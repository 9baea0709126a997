"""Find the operators whose own state is saved with a run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from types import MethodType, ModuleType
from typing import Any, NamedTuple

from dataflow.graph.callees import Compiled, callee_of
from dataflow.runtime.flows.addresses import Surroundings, spelled
from dataflow.runtime.program import Program


class Keeper(NamedTuple):
    """The means to save and restore one object. `nodes` are those that call it."""

    label: str
    save: Callable[[], Any]
    load: Callable[[Any], Any]
    nodes: set[str]


def find_keepers(program: Program) -> dict[str, Keeper]:
    """Return a keeper for each object with state, under a name that is the same in every process."""
    by_owner: dict[int, Keeper] = {}
    keepers: dict[str, Keeper] = {}
    for node, func in program.functions():
        for path, owner in _owners(func, "", set()):
            if id(owner) not in by_owner:
                if (methods := state_methods(owner)) is None:
                    continue
                name = node.id + path
                while name in keepers:
                    name += "'"
                by_owner[id(owner)] = keepers[name] = Keeper(path.strip("/") or node.label, *methods, set())
            by_owner[id(owner)].nodes.add(node.id)
    return keepers


def _owners(func: Any, path: str, seen: set[tuple[int, int]]) -> Iterator[tuple[str, Any]]:
    """Yield a function's owner. A flow's operators are the objects that it names, in itself and in what it calls."""
    callee = callee_of(func)
    while isinstance(func, partial):
        func = func.func
    yield path, func.__self__ if isinstance(func, MethodType) else func
    if callee is None or (key := (id(callee.target), id(callee.args[0] if callee.args else None))) in seen:
        return
    seen.add(key)
    if isinstance(callee.target, Compiled):
        around, last = Surroundings(callee), None
        for address, found in around.mentioned(around.routine.paths):
            is_method = isinstance(found, Compiled) and len(address) > 1 and not isinstance(last, type | ModuleType)
            yield from _owners(MethodType(found, last) if is_method else found, f"{path}/{spelled(address)}", seen)
            last = found
    elif path:
        for node, inner in Program(callee.target._own_graph()).functions():
            yield from _owners(inner, f"{path}/{node.id}", seen)


def state_methods(owner: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]] | None:
    """Return how to save and to restore an object's state, if it has any."""
    # `dir`, since a proxy or a mock claims every attribute that it is asked for.
    if not isinstance(owner, type) and {"state_dict", "load_state_dict"} <= set(dir(owner)):
        return owner.state_dict, owner.load_state_dict
    # AgentScope 2 dropped those methods, and keeps an agent's memory in one pydantic model.
    is_agent = any(cls.__name__ == "Agent" and cls.__module__.startswith("agentscope.") for cls in type(owner).__mro__)
    if is_agent and hasattr(owner, "state"):
        return partial(getattr, owner, "state"), lambda saved: _refill(owner.state, saved)
    return None


def _refill(model: Any, saved: Any) -> None:
    """Restore a model in place, and those in it: an agent's permission engine holds on to a part of its state."""
    for name, value in vars(saved).items():
        held = vars(model).get(name)
        if type(held) is type(value) and hasattr(held, "__pydantic_fields_set__"):
            _refill(held, value)
        else:
            vars(model)[name] = value
    model.__pydantic_fields_set__.update(saved.__pydantic_fields_set__)
