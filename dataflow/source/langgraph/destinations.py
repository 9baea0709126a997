"""Find where a router or a node can send the graph, by evaluating it on a state of which nothing is known."""

from __future__ import annotations

import ast
from contextlib import suppress
from dataclasses import dataclass, field

from dataflow.graph.channels import END, Builtin
from dataflow.source.evaluation import containers
from dataflow.source.evaluation.conditions import ALWAYS, NEVER, Condition, TooComplex
from dataflow.source.evaluation.evaluator import Evaluator, Model
from dataflow.source.evaluation.values import (
    NONE,
    Arguments,
    Bound,
    Choice,
    Closure,
    Items,
    Object,
    Site,
    Table,
    Type,
    Unknown,
    Value,
    arms,
    constant,
)
from dataflow.source.langgraph.builders import Builder, Compiled
from dataflow.source.langgraph.node_values import Command, Prebuilt, Send, graphs_run, signature_of, unwrapped
from dataflow.source.langgraph.schemas import expanded, literals
from dataflow.syntax.known import Constant, External
from dataflow.syntax.trees import last_name


@dataclass
class Ways:
    """The values that something may name as the next node: plainly, and in a `Send`."""

    plain: list[Value] = field(default_factory=list)
    sent: list[Value] = field(default_factory=list)
    several: bool = False
    vague: bool = False  # It names something of no known type, which may be a list.
    may_stop: bool = False  # It may name none.
    leaves: bool = False  # They are those of a `Command` that ends a subgraph.
    # Where a value comes from that could not be worked out.
    unresolved: list[Site] = field(default_factory=list)
    unresolved_sends: list[Site] = field(default_factory=list)
    trusts_annotation: bool = False  # It rests on an annotation that nothing enforces.


class DestinationAnalysis:
    def __init__(self, builder: Builder) -> None:
        self.ev: Evaluator = builder.ev
        self.builder = builder
        self.names = {node.name for node in builder.nodes}
        project = self.ev.names.project
        self._has_handoffs = bool(project.having("words", "create_handoff_tool"))
        self.has_commands = self._has_handoffs or any(project.having("words", word) for word in ("Command", "Send"))
        self.has_parent_commands = bool(project.having("words", "PARENT"))
        self._graphs_run: dict[Value, list[Model]] = {}
        self._results: dict[Value, tuple[Unknown, Value]] = {}

    def router(self, func: Value, source: Value, site: Site, *, mapped: bool) -> Ways:
        """Return where a router leads. For one that is `mapped`, only its `Send`s and its lists matter."""
        ways = Ways()
        if is_tools_condition(func):
            ways.plain = [Constant("tools"), Constant(END)]
            return ways
        state, result = self.result(func, site)
        self._collect(ways, result, ALWAYS, None if mapped else state, source, site)
        found = signature_of(self.ev, func)
        returns = getattr(found[0].scope.node, "returns", None) if found else None
        ways.vague &= returns is None or last_name(returns) not in ("str", "bool", "Literal")
        return ways

    def declared(self, func: Value) -> list[Value] | None:
        """Return the values of the `Literal` that a router is said to return."""
        found = signature_of(self.ev, func)
        returns = getattr(found[0].scope.node, "returns", None) if found else None
        if found is None or returns is None:
            return None
        node, frame = expanded(self.ev, returns, found[0].frame)
        return literals(self.ev, node, frame) if last_name(node) == "Literal" else None

    def commands(self, action: Value, keywords: dict[str, Value], site: Site, *, to_parent: bool = False) -> Ways:
        """Return where the `Command`s of a node lead."""
        ways = Ways()
        action = unwrapped(action)
        is_a_graph = isinstance(action, Compiled) or (isinstance(action, Prebuilt) and action.kind is Builtin.AGENT)
        if is_a_graph:
            ways = Ways(may_stop=True) if to_parent else self.from_within(action, site)
        elif isinstance(action, Prebuilt):
            ways = self._of_tools(action, site, to_parent=to_parent)
        elif self.has_commands and not self._returns_dicts(action):
            state, result = self.result(action, site)
            for when, arm in arms(result):
                options = containers.members(self.ev, arm, site) if isinstance(arm, Items) else []
                found = [(when, arm)] + [pair for item in options for pair in arms(item.value, when & item.when)]
                taken: list[tuple[Condition, Value]] = [
                    (w, v) for w, v in found if isinstance(v, Command) and v.to_parent == to_parent and v.goto
                ]
                taken += [(w, v) for w, v in found if isinstance(v, Send) and not to_parent]
                ways.may_stop |= not taken or isinstance(arm, Items)
                ways.several |= bool(taken) and isinstance(arm, Items)
                for condition, value in taken:
                    goto = value.goto if isinstance(value, Command) else value
                    self._collect(ways, goto, condition, state, None, value.site)
                for _, value in found if to_parent else ():
                    if isinstance(value, Command) and value.to_parent:
                        ways.leaves = True
                        self.builder.parent_commands.add(value.site.node)
            if (
                not to_parent
                and self._declares_command(action)
                and any(isinstance(a, Unknown) for _, a in arms(result))
            ):
                ways.unresolved.append(site)
        else:
            ways.may_stop = True
        if not to_parent and not is_a_graph and (inner := self.escapes(action, site)).leaves:
            _merge(ways, inner)
            ways.may_stop = True
        listed = None if to_parent else self._destinations(action, keywords.get("destinations"), site)
        if listed and (ways.unresolved or ways.unresolved_sends or not (ways.plain or ways.sent)):
            ways.sent += listed if ways.unresolved_sends else []
            if ways.unresolved or not signature_of(self.ev, action):
                ways.plain += listed
            ways.trusts_annotation, ways.unresolved, ways.unresolved_sends = bool(ways.plain or ways.sent), [], []
        return ways

    def from_within(self, graph: Model, site: Site) -> Ways:
        """Return where a graph that runs in a node sends this one, by `Command.PARENT`."""
        if isinstance(graph, Prebuilt):
            return self._of_tools(graph, site, to_parent=True)
        ways = Ways(may_stop=True)
        if isinstance(graph, Compiled) and graph.builder is not self.builder and self.has_commands:
            inner = DestinationAnalysis(graph.builder)
            for node in graph.builder.nodes:
                _merge(ways, inner.commands(node.action, {}, node.site, to_parent=True))
            graph.builder.graph()  # That accounts for the commands of the graphs within it.
            self.builder.parent_commands |= graph.builder.parent_commands
        return ways

    def escapes(self, action: Value, site: Site) -> Ways:
        """Return the same for the graphs that a node's function calls."""
        ways, action = Ways(), unwrapped(action)
        if self.has_commands and (self.has_parent_commands or self._has_handoffs):
            self.result(action, site)
            for graph in self._graphs_run.get(action, ()):
                is_a_graph = not isinstance(graph, Prebuilt) or graph.kind is Builtin.AGENT
                _merge(ways, self.from_within(graph, site) if is_a_graph else Ways())
        return ways

    def _of_tools(self, node: Prebuilt, site: Site, *, to_parent: bool) -> Ways:
        ways = Ways(may_stop=True)
        for tool in self.tools(node):
            _merge(ways, self.commands(tool, {}, site, to_parent=to_parent))
        for handoff in node.handoffs(self.ev) if to_parent else ():
            found = Ways(leaves=True)
            self._collect(found, handoff.goto, ALWAYS, Unknown(site), None, handoff.site)
            _merge(ways, found)
        return ways

    def tools(self, node: Prebuilt) -> list[Value]:
        """Return the tools of a node that may return a `Command`."""
        return node.visible_tools(self.ev) if self.has_commands else []

    def tools_update(self, node: Prebuilt) -> list[str] | None:
        """Return the keys that a node's visible tools write with a `Command`, or None if they may write any."""
        keys = ["active_agent"] if node.handoffs(self.ev) else []
        if node.is_extended:
            return None
        for tool in self.tools(node):
            for value in self.ev.reachable([self.result(tool, node.site)[1]], deep=False):
                for _, update in arms(value.update) if isinstance(value, Command) and value.update else ():
                    if not isinstance(update, Table) or not all(constant(key, str) for key in update.entries):
                        return None
                    keys += [key.value for key in update.entries]
        return keys

    def result(self, func: Value, site: Site) -> tuple[Unknown, Value]:
        """Return the state that a function was tried on, and what it gave."""
        func = unwrapped(func)
        if func not in self._results:
            state = Unknown(site)
            if isinstance(self.builder.schema, Type):
                state.memo["type"] = self.builder.schema
            result: Value = Unknown(site)
            before = len(graphs_run(self.ev))
            if isinstance(func, Closure | Bound | Object | Choice):
                with self.ev.isolated(), self.ev.trying(), suppress(TooComplex, RecursionError):
                    result = self.ev.call(func, Arguments(site, [state], open=True))
            self._results[func] = state, result
            self._graphs_run[func] = list(dict.fromkeys(graphs_run(self.ev)[before:]))
        return self._results[func]

    def _collect(
        self, ways: Ways, value: Value, within: Condition, state: Unknown | None, source: Value, site: Site
    ) -> None:
        for when, arm in arms(value, within):
            if isinstance(arm, Items):
                items = [item for item in arm.items if item.when & when is not NEVER]
                ways.several |= len(items) > 1 or any(item.many for item in items)
                ways.may_stop |= all(item.many or not when.implies(item.when) for item in items)
                for item in items:
                    self._collect(ways, item.value, when & item.when, state, source, site)
            elif isinstance(arm, Send):
                for both, node in arms(arm.node, when):
                    found = self._values(ways, node, both, state, source)
                    ways.sent += found[0]
                    ways.unresolved_sends += [] if found[1] else [arm.site]
            elif state is not None:
                found = self._values(ways, arm, when, state, source)
                ways.plain += found[0]
                ways.unresolved += [] if found[1] else [getattr(arm, "site", site)]
            elif isinstance(arm, Unknown) and arm.declared:
                ways.several |= last_name(arm.declared.node).lower() in ("list", "sequence")
            elif isinstance(arm, Unknown):
                ways.vague |= not self._values(Ways(), arm, when, None, None)[1]

    def _values(
        self, ways: Ways, value: Value, when: Condition, state: Unknown | None, source: Value
    ) -> tuple[list[Value], bool]:
        """Return the names that a value may be, and whether those are all."""
        if constant(value) or value in self.names:
            return [value], True
        if not isinstance(value, Unknown):
            return [], False
        equals: dict[Value, Condition] = value.memo.get("equals", {})
        tested = [name for name, holds in equals.items() if holds & when is not NEVER]
        for holds in equals.values():
            when &= ~holds
        if when is NEVER:
            return tested, True
        hint, frame = value.declared or value.site
        if value.declared and isinstance(hint, ast.expr) and (allowed := literals(self.ev, hint, frame)):
            ways.trusts_annotation = True
            return [name for name in allowed if name not in equals] + tested, True
        if state is None or value.owner is not state:
            return tested, False
        # A key of the state holds what some node wrote; the source's own write, if it always makes one.
        own = [node for node in self.builder.nodes if node.name == source]
        always = bool(own) and all(self._written(node.action, value.key, node.site)[1] for node in own)
        complete = always
        for node in own if always else self.builder.nodes:
            for condition, written in self._written(node.action, value.key, node.site)[0]:
                found = self._values(ways, written, condition, None, None)
                tested += [name for name in found[0] if name not in equals]
                complete &= found[1]
        return tested, complete

    def _written(self, action: Value, key: object, site: Site) -> tuple[list[tuple[Condition, Value]], bool]:
        """Return what a node may write under a key, and whether it always writes."""
        state, result = self.result(action, site)
        found, always = [], True
        for when, arm in arms(result):
            for both, update in arms(arm.update if isinstance(arm, Command) else arm, when):
                item = update.entries.get(Constant(key)) if isinstance(update, Table) else None
                value = item.value if item else state.stores.get(key) if update is state else None
                found += arms(value, both) if value else []
                always &= value is not None and (item is None or both.implies(item.when))
        return found, always

    def _returns(self, action: Value) -> list[Site]:
        """Return each `Command` that a node's return annotation names."""
        found = signature_of(self.ev, action)
        returns = getattr(found[0].scope.node, "returns", None) if found else None
        if found is None or returns is None:
            return []
        node, frame = expanded(self.ev, returns, found[0].frame)
        parts = [n for n in ast.walk(node) if isinstance(n, ast.Name | ast.Subscript) and last_name(n) == "Command"]
        return [Site(part, frame) for part in parts]

    def _declares_command(self, action: Value) -> bool:
        found = signature_of(self.ev, action)
        given_up = found and any(site.frame.scope is found[0].scope for site in self.ev.given_up)
        return bool(self._returns(action) or (found and given_up and "Command(" in found[0].scope.text))

    def _returns_dicts(self, action: Value) -> bool:
        """Whether it is plain, without evaluating it, that a function returns no `Command`."""
        func = action.func if isinstance(action, Bound) else action
        if not isinstance(func, Closure) or func.scope.is_generator:
            return False
        return all(isinstance(s.value, ast.Dict | None) for s in func.scope.statements if isinstance(s, ast.Return))

    def _destinations(self, action: Value, given: Value, site: Site) -> list[Value] | None:
        if given is not None and given != NONE:
            items = containers.members(self.ev, given, site)
            return (
                [item.value for item in items]
                if all(constant(i.value) or i.value in self.names for i in items)
                else None
            )
        for node, frame in self._returns(action):
            if isinstance(node, ast.Subscript):
                return literals(self.ev, node.slice, frame)
        return None


def is_tools_condition(func: Value) -> bool:
    func = unwrapped(func)
    func = func.func if isinstance(func, Bound) else func
    return isinstance(func, External) and func.name.startswith("langgraph.") and func.name.endswith(".tools_condition")


def _merge(ways: Ways, more: Ways) -> None:
    ways.plain += more.plain
    ways.sent += more.sent
    ways.unresolved += more.unresolved
    ways.unresolved_sends += more.unresolved_sends
    ways.several |= bool(more.plain or more.sent)
    ways.trusts_annotation |= more.trusts_annotation
    ways.leaves |= more.leaves
