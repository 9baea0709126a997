"""Which objects have a state of their own that is saved with a run, and how to get and to set it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any


def has_state(kind: type) -> bool:
    """Return whether the instances of a class may have."""
    return hasattr(kind, "state_dict") or (hasattr(kind, "reply") and _is_agent(kind))


def _is_agent(kind: type) -> bool:
    return any(base.__name__ == "Agent" and base.__module__.startswith("agentscope.") for base in kind.__mro__)


def state_methods(owner: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]] | None:
    """Return how to save and to restore an object's state, if it has any."""
    # `dir`, since a proxy or a mock claims every attribute that it is asked for.
    if not isinstance(owner, type) and {"state_dict", "load_state_dict"} <= set(dir(owner)):
        return owner.state_dict, owner.load_state_dict
    # AgentScope 2 dropped those methods, and keeps an agent's memory in one pydantic model.
    if _is_agent(type(owner)) and hasattr(owner, "state"):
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
