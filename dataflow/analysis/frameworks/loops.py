"""The loop that a site starts: its cap, whoever calls, and as the project's own callers have it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.uses import TooCommon
from dataflow.analysis.frameworks.caller_limits import caller_limit_on
from dataflow.analysis.frameworks.cap_reader import CapReader
from dataflow.analysis.frameworks.caps import Cap
from dataflow.analysis.frameworks.contents import is_a_list
from dataflow.analysis.frameworks.schema import EachRun, FirstMet, Library
from dataflow.analysis.frameworks.setting_paths import Paths
from dataflow.analysis.frameworks.sites import Site, Sites, method_calls
from dataflow.analysis.frameworks.value_tracing import ValueTracer
from dataflow.analysis.frameworks.values import Source, Value
from dataflow.analysis.frameworks.versions import Versions
from dataflow.analysis.ir import Instruction, Loop, Op
from dataflow.analysis.ir.chains import is_attribute, is_prim

_SEEN_CALLERS = "callers that were not read leave its cap as it is"


@dataclass(frozen=True)
class LibraryLoop:
    """`off_by_default` says what a cap that holds only under a condition is, when a caller says nothing."""

    site: Site
    cap: Cap
    off_by_default: str = ""
    releases: tuple[str, ...] = ()


class LibraryLoops:
    def __init__(self, program: Program, libraries: Sequence[Library]) -> None:
        self._program = program
        self.sites = Sites(program, libraries)
        self.versions: dict[str, Versions] = {}
        self._known: dict[Instruction, LibraryLoop] = {}

    def at(self, site: Site) -> LibraryLoop:
        if site.call not in self._known:
            try:
                self._known[site.call] = self._read(site)
            except (TooCommon, RecursionError):
                self._known[site.call] = LibraryLoop(site, Cap("unknown", "its settings are used too widely to follow"))
        return self._known[site.call]

    def makers(self, value: Instruction) -> list[Site]:
        """Return the sites whose result a value is, or none if it may be something else."""
        try:
            made = [one for one in ValueTracer(self._program).values(value) if not one.is_none]
        except TooCommon:
            return []
        found = [site for one in made if one.kind == "object" and one.at and (site := self.sites.at(one.at))]
        return found if len(found) == len(made) else []

    def run_by(self, call: Instruction) -> list[Site]:
        """Return the sites of the agents that a call runs, or none if it may run something else."""
        if site := self.sites.at(call):
            return [site] if site.library.origin == "framework" and not site.row.runs else []
        callee = call.args[0]
        found = self._originals(callee.args[0]) if is_attribute(callee) else []
        return found if all(call in self.runs(site) for site in found) else []

    def _originals(self, value: Instruction) -> list[Site]:
        """The same as `makers`, but through the methods that give a copy."""
        made = ValueTracer(self._program).values(value)
        copy = made[0].at if len(made) == 1 and made[0].kind == "object" and "()." in made[0].data else None
        return self._originals(copy.args[0].args[0]) if copy and is_attribute(copy.args[0]) else self.makers(value)

    def walked_by(self, loop: Loop) -> list[Site]:
        """Return the retrying objects whose attempts a `for` goes through."""
        steps = (step for step in loop.header.instructions if is_prim(step, "next", "anext"))
        iterator = next((step.args[0] for step in steps), None)
        found = self.makers(iterator.args[0]) if iterator and is_prim(iterator, "iter", "aiter") else []
        return found if all(site.library.origin == "retry" for site in found) else []

    def _read(self, site: Site) -> LibraryLoop:
        module = site.call.code.module
        assert module is not None
        if module.path not in self.versions:
            self.versions[module.path] = Versions(module)
        versions = self.versions[module.path]
        reader = CapReader(self._program, self.sites, site, versions, view="any")
        cap, off = reader.cap(), ""
        releases = reader.releases
        if reader.tracer.met_a_setting and cap.kind not in ("none", "unlisted"):
            reader = CapReader(self._program, self.sites, site, versions, view="callers")
            seen = reader.cap()
            if seen.kind not in ("none", "unlisted"):
                by_default = CapReader(self._program, self.sites, site, versions, view="defaults").cap()
                seen = replace(by_default, source=Source.DEFAULT) if by_default.kind == "none" else seen
            cap, off = _with_callers(cap, seen)
        if cap.kind != "unlisted" and site.row.edges and (unwired := _without_a_cycle(reader, site)):
            cap, off = (unwired, "") if unwired.kind == "unlisted" or cap.kind == "none" else (cap, off)
        if cap.kind == "none" or off:
            if mitigation := self._mitigation(site):
                cap, off = cap if off else Cap("unknown", mitigation), ""
            elif not off:
                cap = replace(cap, remarks=(*cap.remarks, *self._look_alikes(reader, site)))
        own = [versions.of(site.library.distribution).said] if site.library.release else []
        return LibraryLoop(site, cap, off, tuple(dict.fromkeys([*own, *releases.values()])))

    def runs(self, site: Site) -> list[Instruction]:
        """Return the calls that run a site's result, or a copy of it that has a cap of its own."""
        limits = site.row.cap.limits if isinstance(site.row.cap, FirstMet) else [site.row.cap]
        rebinding = {one.rebind for one in limits if isinstance(one, EachRun)}
        makers, found = [site.call] if site.row.runs else [], []
        for made in makers:
            calls = method_calls(self._program, made).calls
            found += [call for call in calls if call.args[0].data in site.row.runs.split()]
            makers += [call for call in calls if call.args[0].data in rebinding and call not in makers]
        return list(dict.fromkeys(found))

    def _mitigation(self, site: Site) -> str:
        """Say why a loop with no cap may yet not run away."""
        row, uses = site.row, self._program.uses
        for name in row.other_caps.split():
            if uses.count(name):
                return f"the project uses `{name}`, which may end it"
        paths = Paths(self._program, ValueTracer(self._program), site)
        tools = [value for path in row.tools.split() for value in paths.find(site.made, path)]
        if tools and all(self._is_empty(value, site.call) for value in tools):
            return "it is given no tools, so the model has no reason to go on"
        starts = self.runs(site) or list(self._program.points_to.onward(site.call).handed) or [site.call]
        for calls in ([site.call], starts):
            if all(watches := [caller_limit_on(self._program, call) for call in calls]):
                return f"only `{watches[0]}` ends it"
        return ""

    def _is_empty(self, value: Value, reader: Instruction) -> bool:
        if is_a_list(value):
            return not ValueTracer(self._program).contents.elements(value, reader)
        return value.kind == "absent" or (value.kind == "const" and not value.data)

    def _look_alikes(self, reader: CapReader, site: Site) -> Iterator[tuple[Instruction, str]]:
        runs = [Value("object", f"{site.name}().{run.args[0].data}", run) for run in self.runs(site)]
        for path, effect in site.row.look_alikes.items():
            values = (value for subject in (site.made, *runs) for value in reader.paths.find(subject, path))
            if written := next((one.written for one in values if one.written and not one.is_none), None):
                yield written, f"`{path.rpartition('.')[2]}` is no cap: it {effect}"


def _with_callers(open_cap: Cap, seen: Cap) -> tuple[Cap, str]:
    """Join the cap that holds for any caller with that which the seen callers and the defaults give."""
    if seen.kind == "none" and (seen.source is Source.PASSED or not open_cap.holds):
        return seen, ""
    if seen.kind == "none":
        conditions = open_cap.conditions or ("its limit is finite",)
        return replace(open_cap, conditions=conditions), seen.reason or "no cap is set"
    if open_cap.holds or seen.kind == "unknown":
        return open_cap, ""
    return replace(seen, conditions=(*seen.conditions, _SEEN_CALLERS)) if seen.holds else seen, ""


def _without_a_cycle(reader: CapReader, site: Site) -> Cap | None:
    """Return what to say of a graph that is not seen to have a cycle."""
    graph: TopologicalSorter[str] = TopologicalSorter()
    is_whole = True
    for call in reader.paths.find(site.made, site.row.edges):
        if call.kind == "object" and call.at is not None and call.at.block.loop is None:
            ends = [_node(call.at, name, place) for place, name in enumerate(reader.paths.positional(call))]
            if all(ends):
                graph.add(*ends)
                continue
        is_whole &= call.kind == "absent"
    try:
        graph.prepare()
    except CycleError:
        return None
    return Cap("unlisted") if is_whole else Cap("unknown", "its edges could not all be read")


def _node(call: Instruction, name: str, place: int) -> str:
    """Return the name or the variable by which an edge gives one of its ends."""
    given = dict(zip(call.data, call.args[1:], strict=True))
    end = given.get(name) or (call.args[1 + place] if call.data[place : place + 1] == ("",) else None)
    if end is None:
        return ""
    return str(end.data) if end.op is Op.CONST else end.text if isinstance(end.node, ast.Name | ast.Attribute) else ""
