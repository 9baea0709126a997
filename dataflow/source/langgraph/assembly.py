"""Turn what a builder was told into a graph.

A node with several ways out gets a fork, a router or a `Command` a switch, and wiring that was made under
a test of the builder's a condition.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from dataflow.graph import Graph, Kind, On, Position, channels
from dataflow.graph.channels import END, START, AnyKey, Builtin, Sent, StateModel, Update, View
from dataflow.graph.gaps import Gap
from dataflow.graph.networks import Link, lower_network
from dataflow.graph.shapes import Leaf, Terminal
from dataflow.source.evaluation import containers
from dataflow.source.evaluation.conditions import NEVER, Condition, holds
from dataflow.source.evaluation.describing import Describer, label
from dataflow.source.evaluation.values import NONE, Items, Object, Site, Table, Unknown, Value, arms, constant
from dataflow.source.langgraph import invocations, schemas
from dataflow.source.langgraph.builders import Added, Builder, Compiled, Wire
from dataflow.source.langgraph.destinations import DestinationAnalysis, Ways, is_tools_condition
from dataflow.source.langgraph.input_schemas import view_of
from dataflow.source.langgraph.node_values import (
    Prebuilt,
    Runnable,
    attempts_of,
    has_a_stand_in,
    signature_of,
    unwrapped,
)
from dataflow.syntax import limits
from dataflow.syntax.known import Constant, Either, Function, Instance, Known, Method, Partial
from dataflow.syntax.trees import last_name

_PLAIN_CALLS = frozenset({"Command", "Send", "get", *dir(builtins)})
_UNRESOLVED = "unresolved"


class _Way(NamedTuple):
    """One way out of a node: the vertex that it leads to, and the statement that made it."""

    target: Hashable
    when: Condition
    position: Position
    order: int
    fans: bool = False  # It was made in a loop, and stands for an edge to each of many nodes.


def assemble(builder: Builder) -> Graph:
    return _Assembly(builder).graph()


class _Assembly:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.ev = builder.ev
        self.within = builder.within
        self.describer = Describer(self.ev, self.within)
        self.destination_analysis = DestinationAnalysis(builder)
        self.schemas = schemas.Schemas(self.ev, self.describer)
        self.gaps = list(builder.gaps)
        self.assumes: dict[str, None] = {}
        self.vertices: dict[Hashable, Leaf] = {}
        self.links: list[Link] = []
        self.wiring: dict[ast.AST, bool] = {}  # Whether all that each call adds is seen.
        self.sent: set[Hashable] = set()
        self.order = {site.node: index for index, site in enumerate(builder.sites)}
        self.nodes = [node for node in builder.nodes if node.when & self.within is not NEVER]
        # One name may be given to different functions under different conditions.
        self.named: dict[Value, list[int]] = {}
        for index, node in enumerate(self.nodes):
            self.named.setdefault(node.name, []).append(index)

    def graph(self) -> Graph:
        builder = self.builder
        view = self.schemas.add(builder.schema)
        for schema in filter(None, (builder.input_schema, builder.output_schema)):
            self.schemas.add(schema)
        wires = [wire for wire in builder.wires if wire.when & self.within is not NEVER]
        if builder.foreign is not None:
            self._gap(builder.site, f"`{builder.foreign.site.text}` is made elsewhere, so it may have more wiring")
            for name in (n for w in wires for n in (*w.sources, w.target) if constant(n, str)):
                if name not in self.named and name.value not in (START, END):
                    self.named[name] = [len(self.nodes)]
                    self.nodes.append(Added(name, Unknown(builder.site), {}, self.within, builder.site))
        for index, node in enumerate(self.nodes):
            self.vertices[index] = Leaf(_text(node.name), self._update(node), Kind.OPERATOR, node.site.position)
        ways: dict[Hashable, list[_Way]] = {Terminal.START: [], **{index: [] for index in range(len(self.nodes))}}
        for index, node in enumerate(self.nodes):
            ways[index] += self._commands(node)
        for wire in wires:
            self._wire(wire, ways)
        for source, found in ways.items():
            care = self.within & self.nodes[source].when if isinstance(source, int) else self.within
            self._lead(source, On.NEXT, found, care, 0)
        for vertex in self.sent:
            leaf = self.vertices[vertex]
            if isinstance(leaf.action, Update):
                self.vertices[vertex] = leaf._replace(action=leaf.action._replace(sent=True))
        leaving = [
            self.destination_analysis.commands(node.action, {}, node.site, to_parent=True) for node in self._may_leave()
        ]
        self._find_untraced_commands()
        found_channels, project = self.schemas.channels, self.ev.names.project
        is_narrowed, is_steered = builder.input_schema or builder.output_schema, invocations.is_steered(builder)
        model = StateModel(
            found_channels,
            view,
            self.schemas.closed,
            schemas.is_dict(builder.schema),
            self.schemas.closed and not is_narrowed and view.keys == found_channels.keys(),
            () if is_steered else invocations.starts(builder, found_channels),
            invocations.recursion_limit(builder),
            tuple({gap.position: gap for gap in reversed(self.gaps)}.values())[::-1],
            tuple(self.assumes),
            frozenset(self.schemas.styles),
            invocations.arguments(builder, 0, "input"),
            frozenset(site for site, is_seen in self.wiring.items() if is_seen),
            any(compiled.remembers for compiled in builder.compilations),
            is_steered,
            any(project.having("words", word) for word in ("Overwrite", "__overwrite__")),
            any(ways.leaves for ways in leaving),
            invocations.arguments(builder, 1, "config"),
            invocations.arguments(builder, None, "context"),
        )
        name, position = builder.default_name(), builder.site.position
        return lower_network(name, self.vertices, self.links, position, "langgraph", model)

    def _may_leave(self) -> list[Added]:
        return self.nodes if self.destination_analysis.has_commands else []

    def _find_untraced_commands(self) -> None:
        """A `Command.PARENT` whose graph was not traced to any node may yet come out of one."""
        own = self.builder.site.frame.scope.module
        for module in self.ev.names.project.having("words", "PARENT") if self.nodes else ():
            for call in (node for node in ast.walk(module.scope.node) if isinstance(node, ast.Call)):
                given = {keyword.arg: keyword.value for keyword in call.keywords}
                if (
                    "graph" not in given
                    or last_name(given["graph"]) != "PARENT"
                    or call in self.builder.parent_commands
                ):
                    continue
                goto, where = given.get("goto"), module.position(call)
                is_named = isinstance(goto, ast.Constant)
                if Constant(getattr(goto, "value", None)) in self.named if is_named else module is own:
                    if self._runs_other_graphs:
                        self._gap(self.builder.site, f"the `Command.PARENT` at {where} may come out of any node")
                elif not is_named and self._runs_other_graphs:
                    self.assumes[f"the `Command.PARENT` at {where} is for another graph"] = None

    @cached_property
    def _runs_other_graphs(self) -> bool:
        """Whether some node is, or calls, something that may be a graph."""
        for node in self.nodes:
            found = signature_of(self.ev, node.action)
            calls = (one for one in ast.walk(found[0].scope.node) if isinstance(one, ast.Call)) if found else ()
            if found is None or any(last_name(call) not in _PLAIN_CALLS for call in calls):
                return True
        return False

    def _gap(self, site: Site, message: str) -> None:
        self.gaps.append(Gap(site.position, message))

    def _vertex(self, kind: Kind, text: str, action: object, position: Position | None) -> Hashable:
        key = ("vertex", len(self.vertices))
        self.vertices[key] = Leaf(text, action, kind, position)
        return key

    def _view(self, func: Value, given: Value = None) -> View | None:
        view = given or view_of(self.ev, func)
        if view is None:
            return None
        found = self.schemas.add(view)
        # A schema that cannot be seen may lack any key, unless it is the graph's own.
        is_own = view == self.builder.schema or (isinstance(view, Unknown) and isinstance(self.builder.schema, Unknown))
        return found if found.keys is not None or is_own else found._replace(is_doubtful=True)

    def _update(self, node: Added) -> Update:
        action = unwrapped(node.action)
        func: Any
        writes: list[str] | None = []
        tools: tuple[Known, ...] = ()
        if isinstance(action, Prebuilt):
            writes = self.destination_analysis.tools_update(action)
            tools = tuple(self.describer.known(tool, node.site) for tool in action.visible_tools(self.ev))
            func = Builtin.OPAQUE if writes is None else action.kind
            writes = [action.key, *(writes or ()), *(["structured_response"] if func is Builtin.AGENT else [])]
        elif isinstance(action, Compiled):
            func = action.builder.graph() or Builtin.OPAQUE
        else:
            func = self._function(action, node.site)
            if has_a_stand_in(self.ev, action):
                func, tools = Builtin.OPAQUE, (func,)
        keywords = {**self.builder.node_defaults, **node.keywords}
        if "error_handler" in keywords:
            self._gap(node.site, "where this node's error handler leads is not read")
        deferred = node.keywords.get("defer", Constant(False)) != Constant(False)
        # LangGraph reads no annotation through a `RunnableLambda` that is a node.
        annotated = None if isinstance(node.action, Runnable) else action
        view = self._view(annotated, node.keywords.get("input_schema") or node.keywords.get("input"))
        many = isinstance(node.name, Unknown) and node.name.varying
        pauses = any({node.name, Constant("*")} & {*compiled.pauses} for compiled in self.builder.compilations)
        update = Update(_text(node.name), func, False, many, deferred, tuple(writes or ()), view, pauses, tools)
        is_called = isinstance(func, Graph) or _is_seen(func)
        self.wiring[node.site.node] = self.wiring.get(node.site.node, True) and is_called
        texts = [found[0].scope.text for tool in self._tools_of(action) if (found := signature_of(self.ev, tool))]
        return update._replace(
            attempts=attempts_of(keywords, node.action),
            cached="cache_policy" in keywords,
            shares_state=any(word in text for text in texts for word in ("InjectedState", "ToolRuntime")),
            escapes=self.destination_analysis.from_within(action, node.site).leaves
            if isinstance(action, Compiled)
            else self.destination_analysis.escapes(action, node.site).leaves,
        )

    def _tools_of(self, action: Value) -> list[Value]:
        return action.visible_tools(self.ev) if isinstance(action, Prebuilt) else []

    def _function(self, func: Value, site: Site) -> Known:
        known = self.describer.known(func, site)
        inner = known.func if isinstance(known, Method) else known
        if isinstance(inner, Function) and inner.wrappers:
            # A tracer or a retry policy that returned anything else would break the graph.
            self.assumes[f"the decorators of `{inner.scope.name}` return what it returns"] = None
            bare = replace(inner, wrappers=())
            return replace(known, func=bare) if isinstance(known, Method) else bare
        return known

    def _arrival(self, name: Value, site: Site, care: Condition) -> Hashable | None:
        """Return the vertex that a name leads to; None for a name that no node has, which leads nowhere."""
        if name == Constant(END):
            return Terminal.END
        found = [index for index in self.named.get(name, ()) if self.nodes[index].when & care is not NEVER]
        if len(found) == 1:
            return found[0]
        if found:
            order = self.order.get(site.node, 0)
            options = [_Way(index, self.nodes[index].when, site.position, order) for index in found]
            return self._choose(options, care, 0)
        vague = [node for node in self.named if not constant(node)]
        if constant(name) and not (vague and constant(name, str)) and self.builder.foreign is None:
            return None
        return self._unresolved(site, f"which node `{_text(name).strip('{}')}` names is not known")

    def _unresolved(self, site: Site, message: str) -> Hashable:
        self._gap(site, message)
        if _UNRESOLVED not in self.vertices:
            self.vertices[_UNRESOLVED] = Leaf("unresolved", channels.Unresolved(), Kind.OPERATOR, site.position)
            self.links.append(Link(_UNRESOLVED, Terminal.END))
        return _UNRESOLVED

    def _wire(self, wire: Wire, ways: dict[Hashable, list[_Way]]) -> None:
        site, order, care = wire.site, self.order[wire.site.node], wire.when & self.within
        sources: list[Hashable] = []
        for name in wire.sources:
            found: list[Any] = [Terminal.START] if name == Constant(START) else self.named.get(name, [])
            if not found:
                known = "is added in no code that is seen" if constant(name) else "is not known"
                self._gap(site, f"the node `{_text(name).strip('{}')}`, which this edge leaves, {known}")
            sources += found
        if wire.router is not None:
            for source in sources:
                name = self.nodes[source].name if isinstance(source, int) else Constant(START)
                ways[source].append(_Way(self._router(wire, name, care), wire.when, site.position, order))
            return
        target: Hashable | None
        if sources == [Terminal.START] and not constant(wire.target) and wire.target not in self.named and self.nodes:
            # The first node is one of those that were added, and the choice closes no cycle.
            target = self._vertex(
                Kind.SWITCH, _text(wire.target), channels.Decide(START, Builtin.OPAQUE), site.position
            )
            for index, node in enumerate(self.nodes):
                self.links.append(Link(target, index, On.CASE, AnyKey(_text(node.name)), "?", site.position, order))
        else:
            target = self._arrival(wire.target, site, care)
        if target is None:
            target = self._unresolved(site, f"the node `{_text(wire.target)}` is added in no code that is seen")
        if len(wire.sources) > 1 and target is not Terminal.END:
            join = self._vertex(Kind.JOIN, "join", channels.Gather(tuple(map(_text, wire.sources))), site.position)
            self.links.append(Link(join, target, position=site.position, order=order))
            target = join
        fans = wire.repeated and getattr(wire.target, "varying", False)
        for source in sources:
            ways[source].append(_Way(target, wire.when, site.position, order, fans))

    def _router(self, wire: Wire, source: Value, care: Condition) -> Hashable:
        site, func = wire.site, unwrapped(wire.router)
        cases = self._path_map(wire, care)
        found = self.destination_analysis.router(func, source, site, mapped=cases is not None)
        if cases is None:
            if found.unresolved and (declared := self.destination_analysis.declared(func)):
                found.plain, found.unresolved, found.trusts_annotation = found.plain + declared, [], True
            cases = [(name, name) for name in found.plain]
        vague = found.vague and not found.several and len({name for _, name in cases} - {Constant(END)}) > 1
        if vague:
            self.assumes[f"the router at line {site.position.line} names one target at a time"] = None
        if wire.target != NONE and not isinstance(wire.target, Items | Table):
            found.unresolved.append(site)
        known = Builtin.TOOLS_CONDITION if is_tools_condition(func) else self._function(func, site)
        self.wiring[site.node] = self.wiring.get(site.node, True) and _is_seen(known)
        own = self._view(func)
        inherited = next(
            (getattr(self.vertices[index].action, "view", None) for index in self.named.get(source, ())), None
        )
        action = channels.Decide(_text(source), known, found.several, own or inherited, own is not None, vague)
        switch = self._vertex(Kind.SWITCH, label(func, site), action, site.position)
        self._cases(switch, cases, found, site, care, "the router")
        return switch

    def _path_map(self, wire: Wire, care: Condition) -> list[tuple[Value, Value]] | None:
        """Return each result of a router that is renamed or allowed, with its target; None if any result is."""
        if isinstance(wire.target, Table) and wire.target.entries:
            pairs = [(key, item) for key, item in wire.target.entries.items() if item.when & care is not NEVER]
            return [(key, arm) for key, item in pairs for _, arm in arms(item.value, care & item.when)]
        if isinstance(wire.target, Items) and wire.target.kind == "list" and wire.target.items:
            items = containers.members(self.ev, wire.target, wire.site)
            return [(arm, arm) for item in items for _, arm in arms(item.value, care & item.when)]
        if not isinstance(wire.target, Items | Table) and wire.target != NONE:
            return []
        # LangGraph finds no `Literal` on a callable object, nor behind a decorator that drops annotations.
        func = unwrapped(wire.router)
        wrappers = getattr(getattr(func, "func", func), "wrappers", None)
        declared = None if wrappers or isinstance(func, Object) else self.destination_analysis.declared(func)
        return [(name, name) for name in declared] if declared else None

    def _commands(self, node: Added) -> list[_Way]:
        found = self.destination_analysis.commands(node.action, node.keywords, node.site)
        if not (found.plain or found.sent or found.unresolved or found.unresolved_sends):
            return []
        action = channels.Follow(_text(node.name), found.several)
        switch = self._vertex(Kind.SWITCH, "goto", action, node.site.position)
        care = node.when & self.within
        self._cases(switch, [(name, name) for name in found.plain], found, node.site, care, "this node's `Command`")
        return [_Way(switch, node.when, node.site.position, self.order.get(node.site.node, 0))]

    def _cases(
        self, switch: Hashable, cases: list[tuple[Value, Value]], found: Ways, site: Site, care: Condition, who: str
    ) -> None:
        order = self.order.get(site.node, 0)
        edges: list[tuple[Any, str, Hashable | None]] = []
        for key, name in dict.fromkeys(cases):
            text = _text(key)
            edges.append((key.value if constant(key) else AnyKey(text), text, self._arrival(name, site, care)))
        for name in dict.fromkeys(found.sent):
            self.sent.update(self.named.get(name, ()))
            key = Sent(name.value) if constant(name, str) else AnyKey(_text(name))
            edges.append((key, "Send", self._arrival(name, site, care)))
        if found.unresolved_sends or found.unresolved:
            unresolved = (found.unresolved_sends or found.unresolved)[0]
            # A path map lists where the `Send`s go, if only for the drawing.
            if cases and not found.unresolved and self.vertices[switch].label != "goto":
                found.trusts_annotation = True
                for _, name in dict.fromkeys(cases):
                    self.sent.update(self.named.get(name, ()))
                    edges.append((Sent(_text(name)), "Send", self._arrival(name, site, care)))
            else:
                source = (
                    ""
                    if unresolved.node is site.node
                    else f": it comes from `{unresolved.text}` ({unresolved.position})"
                )
                edges.append((AnyKey("?"), "?", self._unresolved(site, f"where {who} leads is not known{source}")))
        if found.trusts_annotation:
            self.assumes[
                f"the targets that are declared for {who} at line {site.position.line} are all that it has"
            ] = None
        count = len(self.links)
        self.links += [
            Link(switch, to, On.CASE, key, text, site.position, order) for key, text, to in edges if to is not None
        ]
        if found.may_stop or len(self.links) == count:
            self.links.append(Link(switch, Terminal.END, On.DEFAULT, None, "none", site.position, order))

    def _lead(self, source: Hashable, on: On, ways: list[_Way], care: Condition, depth: int, text: str = "") -> None:
        """Add the one edge from a vertex to all the ways that it has."""
        ways = [way for way in ways if way.when & care is not NEVER]
        last = max(ways, key=lambda way: way.order, default=None)
        position, order = (last.position, last.order) if last else (None, 0)
        self.links.append(Link(source, self._choose(ways, care, depth), on, None, text, position, order))

    def _choose(self, ways: list[_Way], care: Condition, depth: int) -> Hashable:
        """Return a vertex that leads along those ways whose conditions hold."""
        doubtful = [way for way in ways if not care.implies(way.when)]
        if doubtful and depth >= limits.WIRING_TESTS:
            self.gaps.append(Gap(doubtful[0].position, "this wiring depends on too many tests"))
        elif doubtful:
            tests = [t for t in doubtful[0].when.tests() if NEVER not in (care & holds(t), care & ~holds(t))]
            test = min(tests, key=lambda t: not _settles(doubtful[0].when, care, holds(t)))
            option = channels.Option(test.serial, test.text)
            vertex = self._vertex(Kind.CONDITION, f"built with {test.text}", option, test.position)
            self._lead(vertex, On.TRUE, ways, care & holds(test), depth + 1, "true")
            self._lead(vertex, On.FALSE, ways, care & ~holds(test), depth + 1, "false")
            return vertex
        onward = {way.target: way for way in ways if way.target is not Terminal.END}
        if len(onward) < 2 and not any(way.fans for way in onward.values()):
            return next(iter(onward), Terminal.END)
        fork = self._vertex(Kind.FORK, "together", channels.Spread(), ways[-1].position)
        self.links += [Link(fork, way.target, position=way.position, order=way.order) for way in onward.values()]
        return fork


def _is_seen(func: object) -> bool:
    if isinstance(func, Either):
        return all(map(_is_seen, func.options))
    while isinstance(func, Method | Partial):
        func = func.func
    return isinstance(func, Instance) or (isinstance(func, Function) and not func.wrappers)


def _settles(condition: Condition, care: Condition, test: Condition) -> bool:
    """Whether one answer to a test decides a condition."""
    return any(side & condition is NEVER or side.implies(condition) for side in (care & test, care & ~test))


def _text(name: Value) -> str:
    if constant(name):
        return "END" if name.value == END else str(name.value)
    return f"{{{name.site.text}}}" if hasattr(name, "site") else f"{{{getattr(name, 'name', '?')}}}"
