"""Give an unfinished run another value: by an edit to `run.value`, by a migration, or for a fork."""

from __future__ import annotations

import reprlib
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import is_dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from dataflow.errors import ResumeError
from dataflow.graph.actions import Conclude
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.flows.addresses import SCALARS
from dataflow.runtime.state.program import INVOKE, LinkedNode, statement_at
from dataflow.runtime.state.tokens import CallSite, Token, visible
from dataflow.runtime.upgrades.options import migration_name
from dataflow.runtime.upgrades.upgrader import Upgrader


def is_same(one: Any, other: Any) -> bool:
    """Return whether two values are one. A number or a text does not stay one object through a store or a pickle."""
    return one is other or (type(one) in SCALARS and type(other) is type(one) and one == other)


def _lacking(site: CallSite) -> list[str]:
    """Return the locals that a flow has been changed to read, and that its checkpoint does not have."""
    statement = statement_at(site.at) if type(site.value) is Activation else None
    return [] if statement is None else sorted(site.value.missing & statement.live)


def require_locals(root: Token) -> None:
    for site in root.all_sites():
        if missing := _lacking(site):
            names = ", ".join(f"`{name}`" for name in missing)
            raise ResumeError(
                f"from {site.at.node.position} on, `{site.value.routine.name}` now reads {names}, "
                "which the run does not hold. Supply that with upgrade=Upgrade(migrate=...), or --migrate."
            )


def set_value(token: Token, depth: int, value: Any, subject: str) -> None:
    """Replace what a token has in the graph that is `depth` calls down."""
    site = token.sites()[depth]
    if type(site.value) is Activation:
        set_locals(site.value, visible(site.at, site.value), value, subject)
    elif depth < token.depth:
        raise ResumeError(
            f"{subject} would be lost: the run is inside the flow {site.at.node.label!r}, whose result replaces it. "
            "Change the flow's locals with upgrade=Upgrade(migrate=...)."
        )
    else:
        _replace(token, site, site.value, value)


def set_locals(activation: Activation, before: Iterable[str], after: Any, subject: str) -> None:
    """Bind the locals in `after`, and unbind those that only `before` has."""
    flow, known = activation.routine.name, set(before)
    if not isinstance(after, Mapping):
        raise ResumeError(f"{subject} must be a dict of the locals of `{flow}`, not {reprlib.repr(after)}")
    for name in after:
        if name not in activation.cells and name not in known:
            listing = ", ".join(activation.routine.variables)
            raise ResumeError(f"{subject} has {name!r}, which is no local of `{flow}`. Its locals are {listing}.")
    activation.assign({name: value for name, value in after.items() if name in activation.cells})
    for name in (known & activation.cells.keys()) - after.keys():
        activation.unbind(name)
        activation.missing.add(name)


def migrate_once(root: Token, upgrader: Upgrader, undo: ExitStack) -> str | None:
    """Apply an upgrade's migration and return its name, unless the run has had it. Each deploy may use a name again."""
    func, run = upgrader.upgrade.migrate, root.run
    if upgrader.has_changed:
        run.migrations = frozenset(one for one in run.migrations if "~" in one)
    if func is None or not run.migrations.isdisjoint([name := migration_name(func), name.partition("~")[0]]):
        return None
    _migrate(root, func, upgrader.held, undo)
    run.migrations |= {name, name.partition("~")[0]}
    return name


def _migrate(root: Token, func: Callable[[Any], Any], held: Mapping[int, dict[str, Any]], undo: ExitStack) -> None:
    """Apply a migration to each open flow that lacks a local or, if none does, to the run's own value."""
    sites = [site for site in root.all_sites() if _lacking(site)]
    for site in sites or [_own_site(root)]:
        if type(site.value) is Activation:
            given = held.get(id(site.value), {}) | visible(site.at, site.value)
            names = list(given)
        else:
            given = next((frame.kept for frame in site.frames if _narrows(frame.opener)), site.value)
        _protect(given, undo)
        result = func(given)
        if result is None and given is not None:
            raise ResumeError("migrate returned None. It must return the new value, also if it changes x in place.")
        if type(site.value) is Activation:
            set_locals(site.value, names, result, "what migrate returns")
        else:
            _replace(root, site, given, result)


def _own_site(root: Token) -> CallSite:
    """What a pipeline has given to a flow is of no more use to it, so that flow's locals stand for it."""
    *callers, last = root.sites()
    is_own = (site for site in callers if site.at.op != INVOKE or any(_narrows(one.opener) for one in site.frames))
    return next(is_own, last)


def _narrows(step: LinkedNode) -> bool:
    """Return whether what is inside a step is something else than the `x` that it keeps."""
    ends = (one.action for one in step.program.nodes.values() if type(one.action) is Conclude)
    return step.action.input is not None or next(end for end in ends if end.opener == step.node.id).output is not None


def _replace(token: Token, site: CallSite, old: Any, new: Any) -> None:
    """Put `new` wherever the token holds `old` in one graph: a step's retry starts from what it was given."""

    def swapped(value: Any) -> Any:
        return new if is_same(value, old) else value

    for frame in site.frames:
        frame.kept, frame.given = swapped(frame.kept), swapped(frame.given)
    if site.depth == token.depth:
        token.value = swapped(token.value)


def protect_locals(value: Any, undo: ExitStack) -> None:
    """Have `undo` bind a flow's locals as they are now."""
    if type(value) is Activation:
        undo.callback(setattr, value, "missing", set(value.missing))
        undo.callback(value.save())


def _protect(value: Any, undo: ExitStack) -> None:
    """Have `undo` put back what is changed in place in a value. A copy would not be one object with its aliases."""
    seen, queue = set(), [value]
    while queue:
        item = queue.pop()
        if type(item) in SCALARS or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, dict | list | set | deque):
            parts = list(item.items() if isinstance(item, dict) else item)
            undo.callback(_refill, item, parts)
            queue += item.values() if isinstance(item, dict) else parts
        elif isinstance(item, tuple):
            queue += item
        elif isinstance(item, SimpleNamespace) or is_dataclass(type(item)) or hasattr(type(item), "model_fields"):
            with suppress(TypeError):
                queue.append(vars(item))
            for name in getattr(type(item), "__slots__", ()):
                if not name.startswith("__") and hasattr(item, name):
                    undo.callback(partial(object.__setattr__, item, name, getattr(item, name)))
                    queue.append(getattr(item, name))


def _refill(container: Any, parts: list[Any]) -> None:
    container.clear()
    if isinstance(container, dict):
        for key, value in parts:
            container[key] = value
    else:
        (container.update if isinstance(container, set) else container.extend)(parts)
