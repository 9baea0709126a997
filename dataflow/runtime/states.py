"""Find the operators whose own state is saved with a run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import MethodType
from typing import Any, NamedTuple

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
        while isinstance(func, partial):
            func = func.func
        owner = func.__self__ if isinstance(func, MethodType) else func
        if id(owner) not in by_owner:
            if (methods := state_methods(owner)) is None:
                continue
            name = node.id
            while name in keepers:
                name += "'"
            by_owner[id(owner)] = keepers[name] = Keeper(node.label, *methods, set())
        by_owner[id(owner)].nodes.add(node.id)
    return keepers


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
