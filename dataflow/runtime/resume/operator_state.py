"""Find the operators whose own state is saved with a run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import MethodType, ModuleType
from typing import Any, NamedTuple

from dataflow.graph.callees import Compiled, callee_of
from dataflow.runtime.flows.addresses import Environment, spelled, survey
from dataflow.runtime.state.program import Program
from dataflow.runtime.state_protocol import has_state, state_methods
from dataflow.runtime.upgrades.upgrader import Upgrader

# Takes the path to an object, and the object.
Wanted = Callable[[str, Any], bool]


class StateAccessor(NamedTuple):
    """The means to save and restore one object. `nodes` call it, each by some of the `paths`."""

    label: str
    save: Callable[[], Any]
    load: Callable[[Any], Any]
    nodes: set[str]
    paths: set[str]


def find_accessors(program: Program, wanted: Wanted | None = None) -> dict[str, StateAccessor]:
    """Return an accessor for each object with state, under a name that is the same in every process.

    One that a flow picks at run time, as in `TEAM[name]`, has an accessor only if it is `wanted`: the others may be
    those of other runs.
    """
    by_owner: dict[int, StateAccessor] = {}
    accessors: dict[str, StateAccessor] = {}
    for node, func in program.functions():
        for path, found in _owners(func, "", set(), wanted):
            owner = found.owner if type(found) is _Receiver else found
            if id(owner) not in by_owner:
                if (methods := state_methods(owner) or _attribute_methods(found)) is None:
                    continue
                name = node.id + path
                while name in accessors:
                    name += "'"
                by_owner[id(owner)] = accessors[name] = StateAccessor(
                    path.strip("/") or node.label, *methods, set(), set()
                )
            by_owner[id(owner)].nodes.add(node.id)
            by_owner[id(owner)].paths.add(path)
    return accessors


class _Receiver(NamedTuple):
    """The `self` of a flow."""

    owner: Any


def _attribute_methods(found: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]] | None:
    if type(found) is not _Receiver or isinstance(found.owner, type):
        return None
    from dataflow.runtime.resume.attribute_state import AttributeState

    state = AttributeState(found.owner)
    return state.save, state.load


def saved_under(names: Iterable[str]) -> Wanted | None:
    """Return what wants the objects whose states have been saved under some names."""
    endings = [name.rstrip("'") for name in names if "/" in name]
    return (lambda path, _: any(name.endswith(path) for name in endings)) if endings else None


def carry_over(
    names: Iterable[str], accessors: Mapping[str, StateAccessor], upgrader: Upgrader | None
) -> dict[str, str]:
    """Return the accessor's name for each saved state that still has one."""
    if upgrader is None or not upgrader.has_changed:
        return {name: name for name in names if name in accessors}
    matching, renamed = upgrader.root, upgrader.upgrade.renamed
    carried: dict[str, str] = {}
    old, orphans = matching.old, []
    for name in names:
        bare = name.rstrip("'")
        node = old.start if old.is_flow else bare.partition("/")[0]
        path = re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), bare.removeprefix(node))
        if node not in old.nodes:  # It is the state of a flow that had another name.
            continue
        nodes = (
            {matching.nodes[node]}
            if node in matching.nodes
            else {other for other in matching.new.nodes if matching.new.name(other) == old.name(node)}
        )
        found = [new for new, accessor in accessors.items() if accessor.nodes & nodes and path in accessor.paths]
        # The functions of one node, such as a step's input and output, go by their order.
        found = found[len(name) - len(bare) :][:1] if node in matching.nodes else found
        if len(found) > 1 or (found and found[0] in carried.values()):
            upgrader.refuse(
                f"it is ambiguous which operator the saved state of {old.describe(node)} belongs to",
                f"Give each its own name, or say which with Upgrade(renamed={{{node!r}: {min(nodes)!r}}}).",
            )
        if found:
            carried[name] = found[0]
        elif node not in matching.nodes:
            orphans.append(node)
    # An object that was there before had a state, and it was saved under a node that has gone.
    for name, accessor in accessors.items():
        if orphans and name not in carried.values() and not accessor.nodes.isdisjoint(matching.nodes.values()):
            upgrader.refuse(
                f"{old.describe(orphans[0])} is gone, and its saved state may be that of {accessor.label!r}",
                "Keep that node until the run has ended.",
            )
    return carried


def _owners(func: Any, path: str, seen: set[tuple[int, int]], wanted: Wanted | None) -> Iterator[tuple[str, Any]]:
    """Yield a function's owner. A flow's operators are the objects that it names, in itself and in what it calls."""
    callee = callee_of(func)
    while isinstance(func, partial):
        func = func.func
    yield path, func.__self__ if isinstance(func, MethodType) else func
    if callee is None or (key := (id(callee.target), id(callee.args[0] if callee.args else None))) in seen:
        return
    seen.add(key)
    if isinstance(callee.target, Compiled):
        if callee.is_method:
            yield path, _Receiver(callee.args[0])
        around, last = Environment(callee), None
        for address, found in around.mentioned(around.routine.paths):
            is_method = isinstance(found, Compiled) and len(address) > 1 and not isinstance(last, type | ModuleType)
            yield from _owners(
                MethodType(found, last) if is_method else found, f"{path}/{spelled(address)}", seen, wanted
            )
            last = found
        for address, found in survey(around.roots(), None) if wanted else ():
            further = f"{path}/{spelled(address)}"
            if has_state(type(found)) and wanted and wanted(further, found):
                yield further, found
            elif callee_of(found) is not None:
                yield from (one for one in _owners(found, further, seen, wanted) if wanted and wanted(*one))
    elif path:
        for node, inner in Program(callee.target._own_graph()).functions():
            yield from _owners(inner, f"{path}/{node.label}", seen, wanted)
