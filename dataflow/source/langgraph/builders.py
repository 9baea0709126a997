"""Record what a `StateGraph` is told, and how what it compiles to is called."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from typing import NamedTuple

from dataflow.graph import Graph, Position
from dataflow.graph.channels import END, START
from dataflow.graph.gaps import Gap
from dataflow.source.builder_names import WIRING
from dataflow.source.evaluation import containers
from dataflow.source.evaluation.conditions import NEVER, Condition
from dataflow.source.evaluation.evaluator import Evaluator, Model
from dataflow.source.evaluation.values import (
    NONE,
    Arguments,
    Item,
    Items,
    Site,
    Table,
    Unknown,
    Value,
    arms,
    constant,
)
from dataflow.source.graph_objects import GraphObject, fingerprint
from dataflow.source.langgraph.node_values import DECORATING, RUNNING, name_of, note_a_run
from dataflow.syntax.known import Constant, External

SOME_LIMIT = External("recursion_limit")  # One that a caller may set, and whose value is not known.
# How the methods of a compiled graph begin that neither run it nor give something that does.
_INSPECTING = ("get_", "aget_", "update_state", "aupdate_state", "bulk_update", "abulk_update", "clear_", "validate")


class Added(NamedTuple):
    name: Value
    action: Value
    keywords: dict[str, Value]
    when: Condition
    site: Site


class Wire(NamedTuple):
    """An edge to `target`, which is a join if it has several sources; or a router with `target` as its path map."""

    sources: tuple[Value, ...]
    target: Value
    router: Value
    when: Condition
    site: Site
    repeated: bool


class Run(NamedTuple):
    """A call of the compiled graph. `limit` is its recursion limit, or None."""

    input: Value
    limit: Value
    site: Site


class Builder(GraphObject):
    """A `StateGraph`. A `foreign` one was made by code that was not evaluated, and may be no such thing at all."""

    def __init__(
        self,
        evaluator: Evaluator,
        site: Site,
        schema: Value,
        assemble: Callable[[Builder], Graph],
        foreign: Unknown | None = None,
    ) -> None:
        super().__init__(evaluator, site)
        self._assemble = assemble
        self.schema = schema
        self.input_schema: Value = None
        self.output_schema: Value = None
        self.parent_commands: set[ast.AST] = set()  # Those for a parent graph that are known to come from within it.
        self.foreign = foreign
        self.is_certain = foreign is None
        self.nodes: list[Added] = []
        self.node_defaults: dict[str, Value] = {}
        self.wires: list[Wire] = []
        self.gaps: list[Gap] = []
        self.compiled = NEVER
        self.compilations: list[Compiled] = []
        self.runs: list[Run] = []
        self._graph: Graph | None = None
        self._assembling = self._in_signature = False

    def call(self, evaluator: Evaluator, method: str, arguments: Arguments) -> Value:
        site, get = arguments.site, arguments.get
        if method == "compile":
            self.compiled |= evaluator.path
            self.scopes.update(evaluator.stack)
            remembers = arguments.open or (get(0, "checkpointer") or NONE) != NONE
            self.compilations.append(Compiled(self, site, get(None, "name") or Constant("LangGraph"), remembers))
            self.compilations[-1].pauses = _stops(evaluator, arguments)
            return self.compilations[-1]
        if method == "set_node_defaults":
            self.node_defaults.update(_set(arguments.keywords))
        if method not in WIRING:
            return self if method.startswith("set_") else None
        self.record_change(site)
        first = get(0, "node", "start_key", "source", "key", "path", "nodes")
        needed = {"add_edge": get(1, "end_key"), "add_conditional_edges": get(1, "path", "condition")}
        if first is None or needed.get(method, first) is None:
            self.gaps.append(Gap(site.position, f"the arguments of `{method}` are not known"))
        elif method == "add_node":
            self._add(first, get(1, "action"), _set(arguments.keywords), site)
        elif method == "add_sequence":
            self._sequence(first, site)
        elif method == "add_edge":
            self._wire(first, needed[method], None, site)
        elif method == "add_conditional_edges":
            self._route(first, needed[method], arguments, 2)
        elif method == "set_conditional_entry_point":
            self._route(Constant(START), first, arguments, 1)
        elif method == "set_entry_point":
            self._wire(Constant(START), first, None, site)
        else:
            self._wire(first, Constant(END), None, site)
        return self

    def escape(self, site: Site) -> None:
        if self.compiled is NEVER:
            self.gaps.append(Gap(site.position, f"the builder is handed to `{_callee(site)}`, which is not followed"))

    def _add(self, first: Value, action: Value, keywords: dict[str, Value], site: Site) -> Value:
        name = first if action else self.ev.each(first, lambda f: name_of(f) or self.ev.derived(site, "name", f), site)
        for _, arm in arms(action or first):
            if isinstance(arm, Compiled):
                arm.is_subgraph = True
        for when, arm in arms(name, self.ev.path):
            self.nodes += [Added(arm, one, keywords, both, site) for both, one in arms(action or first, when)]
        return name

    def _sequence(self, nodes: Value, site: Site) -> None:
        before = self.ev.path
        previous: list[tuple[Condition, Value]] = []
        for item in containers.members(self.ev, nodes, site):
            if item.many:
                self.gaps.append(Gap(site.position, "the nodes of this sequence are not known"))
                continue
            self.ev.path = before & item.when
            pair = containers.exact(self.ev, item.value, site) if isinstance(item.value, Items) else None
            name = self._add(pair[0], pair[1], {}, site) if pair and pair[1:] else self._add(item.value, None, {}, site)
            for when, source in previous:
                self.ev.path = before & item.when & when
                self._wire(source, name, None, site)
            previous = [(item.when, name), *((when & ~item.when, source) for when, source in previous)]
        self.ev.path = before

    def _route(self, source: Value, router: Value, arguments: Arguments, index: int) -> None:
        path_map = arguments.get(index, "path_map", "conditional_edge_mapping")
        if path_map is None and arguments.open:
            path_map = self.ev.unknown(arguments.site)
        self._wire(source, path_map or NONE, router, arguments.site)
        if arguments.get(index + 1, "then") not in (None, NONE):
            self.gaps.append(Gap(arguments.site.position, "`then=`, which LangGraph has removed, is not read"))

    def _wire(self, source: Value, target: Value, router: Value, site: Site) -> None:
        ev = self.ev
        for when, start in arms(source, ev.path):
            items = containers.members(ev, start, site) if isinstance(start, Items) else [Item(start)]
            sources = tuple(arm for item in items for _, arm in arms(item.value, when))
            for both, end in arms(target, when):
                end = containers.copied(ev, end, end.site) if isinstance(end, Items | Table) else end
                for condition, func in arms(router, both) if both is not NEVER else ():
                    self.wires.append(Wire(sources, end, func, condition, site, ev.repeating > 0))

    @property
    def within(self) -> Condition:
        """The condition for the graph to be built at all."""
        found = self.compiled if self.compiled is not NEVER else self.created_when & ~self.ev.raised
        return self.created_when if found is NEVER else found

    @property
    def anchor(self) -> Position:
        inner = [w for w in self.wires if w.sources != (Constant(START),) and w.target != Constant(END)]
        return (inner or self.wires)[-1].site.position if self.wires else self.site.position

    def imprecision(self) -> tuple[int, ...]:
        values = [self.schema, *(v for node in self.nodes for v in (node.name, node.action))]
        values += [value for wire in self.wires for value in (*wire.sources, wire.target, wire.router)]
        given = sum(isinstance(value, Unknown) and value.given for value in self.ev.reachable(values, deep=False))
        return self.foreign is not None, len(self.gaps), given, self.compiled is NEVER

    def signature(self) -> Hashable:
        if self._in_signature:  # Its own wiring mentions it.
            return self.site.node
        self._in_signature = True
        try:
            nodes = tuple((fingerprint(node.name), fingerprint(node.action)) for node in self.nodes)
            wires = tuple(tuple(map(fingerprint, (*wire.sources, wire.target, wire.router))) for wire in self.wires)
        finally:
            self._in_signature = False
        return tuple(site.node for site in self.sites), getattr(self.schema, "scope", None), nodes, wires

    def absorb(self, other: GraphObject) -> None:
        if isinstance(other, Builder):
            self.runs += other.runs
            self.compilations += other.compilations

    def graph(self) -> Graph | None:
        if self._graph is None and self.is_certain and not self._assembling and (self.wires or self.gaps or self.nodes):
            self._assembling = True  # Ends a graph that is its own subgraph.
            try:
                with self.ev.isolated():
                    self._graph = self._assemble(self)
            finally:
                self._assembling = False  # After a failure, a parent graph must meet it too, and no blank.
        return self._graph

    def default_name(self) -> str:
        names = [c.name.value for c in self.compilations if constant(c.name, str) and c.name.value != "LangGraph"]
        if names:
            return str(names[0])
        scope = next((site.frame.scope for site in reversed(self.sites) if site.position == self.anchor), None)
        return scope.qualname if scope and scope.is_function else super().default_name()


class Compiled(Model):
    """What `compile` returns. It `remembers` its state between calls if it has a checkpointer."""

    def __init__(self, builder: Builder, site: Site, name: Value, remembers: bool) -> None:
        self.builder = builder
        self.site = site
        self.name = name
        self.remembers = remembers
        self.limit: Value = None
        self.is_subgraph = False
        self.pauses: list[Value] = []
        self.retries = False

    def call(self, evaluator: Evaluator, method: str, arguments: Arguments) -> Value:
        self.retries |= method == "with_retry"
        if method in RUNNING:
            config = arguments.get(1, "config")
            limit = _limit(evaluator, config, arguments.site) or self.limit
            if limit is self.limit and limit is not None and (arguments.open or _may_set_a_limit(config)):
                limit = SOME_LIMIT
            note_a_run(evaluator, self)
            self.pauses = [*self.pauses, *_stops(evaluator, arguments)]
            given = None if "batch" in method else arguments.get(0, "input")
            given = containers.copied(evaluator, given, given.site) if isinstance(given, Table) else given
            self.builder.runs.append(Run(given, limit, arguments.site))
        elif method == "with_config":
            made = Compiled(self.builder, arguments.site, self.name, self.remembers)
            made.pauses = self.pauses
            given = arguments.get(None, "recursion_limit")
            made.limit = given or _limit(evaluator, arguments.get(0, "config"), arguments.site) or self.limit
            node = arguments.site.node
            if isinstance(node, ast.Call) and getattr(node.func, "value", None) is self.site.node:
                self.builder.compilations.remove(self)  # Nothing kept the graph as it was.
            self.builder.compilations.append(made)
            return made
        elif method not in DECORATING and not method.startswith(_INSPECTING):
            evaluator.escape([self, *arguments.values()], arguments.site)
        return self if method in DECORATING else None

    def attribute(self, name: str) -> Value:
        return self.builder if name == "builder" else None

    def assign(self, evaluator: Evaluator, name: str, value: Value) -> None:
        if name == "config":
            self.limit = None

    def escape(self, site: Site) -> None:
        if _callee(site).rpartition(".")[2] not in ("display", "Image", "info", "debug"):
            self.builder.runs.append(Run(None, self.limit, site))


def _stops(ev: Evaluator, arguments: Arguments) -> list[Value]:
    """Return the nodes at which a graph is told to pause; `*` is for all."""
    given = ev.reachable([arguments.get(None, "interrupt_before"), arguments.get(None, "interrupt_after")])
    return [name for name in given if constant(name, str)]


def _may_set_a_limit(config: Value) -> bool:
    if not isinstance(config, Table):
        return config not in (None, NONE)
    return not all(constant(key) and key.value != "recursion_limit" for key in config.entries)


def _set(keywords: dict[str, Value]) -> dict[str, Value]:
    """Return the settings that are made. None leaves a default as it is."""
    return {name: value for name, value in keywords.items() if value != NONE}


def _limit(ev: Evaluator, config: Value, site: Site) -> Value:
    found = config.entries.get(Constant("recursion_limit")) if isinstance(config, Table) else None
    if not found or not ev.path.implies(found.when):
        return None
    keys = list(config.entries)
    is_last = all(map(constant, keys[keys.index(Constant("recursion_limit")) :]))
    return found.value if is_last else SOME_LIMIT  # What is merged in later may replace it.


def _callee(site: Site) -> str:
    return Site(site.node.func, site.frame).text if isinstance(site.node, ast.Call) else site.text
