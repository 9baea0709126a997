"""Lower a state graph. Each channel is a variable, each node a call on a snapshot, and each router a call and a branch.

Several nodes may run in one superstep, but a run that never ends has an endless chain of nodes, each of which sets off
the next (König's lemma). So the code follows one chain, taking any edge at a fork, and at each node merges in the
updates of those that may run beside it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.ir import ITEM, Block, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.builder import Builder
from dataflow.analysis.ir.channels import Case, StateGraphCode, Write
from dataflow.analysis.ir.ops import Body, Parameter
from dataflow.analysis.lower.graphs import GraphLowering, call_described
from dataflow.analysis.lower.supersteps import concurrent_nodes, routers_beside, schedule_of
from dataflow.graph import Edge, Graph, Loop, Node, On, channels
from dataflow.graph.channels import END, AnyKey, Builtin, Channel, Decide, Overlap, Update, View, model_of, updates
from dataflow.syntax.known import Either, Function, Known, Method, Partial, either

# Parameters that LangGraph fills in.
SETTINGS = ("config", "runtime", "store", "writer")
_SCALARS = ("int", "float", "bool", "str")

Key = str | None  # None is for a state that is one value.
State = dict[Key, Instruction]


class Entry(NamedTuple):
    """A loop that may be entered with anything in all channels but those that are `kept`."""

    loop: str
    kept: frozenset[str] = frozenset()


def lower_state_graph(graph: Graph, entry: Entry | None = None) -> StateGraphCode:
    code = StateGraphCode(graph, model_of(graph))

    def lower(_: Code) -> Body:
        b = Builder(code)
        b.body.parameters.append(b.emit(Op.PARAM, (), Parameter("sent", "only")))
        inputs = [b.const(given) for given in code.model.inputs]
        for name, expressions in (("config", code.model.configs), ("context", code.model.contexts)):
            b.prim("setting", b.const(name), *map(b.const, expressions))
        lowering = _Lowering(graph, b, code, entry=entry)
        lowering.run(lambda key: lowering.started(key, b.prim("input", b.const(key), *inputs)))
        return b.finish()

    code.lower = lower
    return code


class _Lowering(GraphLowering):
    def __init__(
        self, graph: Graph, b: Builder, code: StateGraphCode, prefix: str = "", entry: Entry | None = None
    ) -> None:
        super().__init__(graph, b, prefix)
        self.code, self.model, self.entry = code, model_of(graph), entry
        self.schedule, self.nodes, self.beside = schedule_of(graph), updates(graph), routers_beside(graph)
        named = [(None, Channel())] if self.model.is_one_value else self.model.channels.items()
        self.channels: dict[Key, Channel] = dict(named)
        self.state = {key: Variable(key or "state", Storage.LOCAL, code) for key in self.channels}
        # A router sees its own node's update, and none of those that were made beside that.
        self.seen = {key: b.temporary() for key in self.channels} if self.schedule.overlaps else self.state
        self.result, self.last, self.is_sent = b.temporary(), b.temporary(), b.temporary()
        self.exit, self.preheader = b.new_block(), b.new_block()
        code.wiring |= self.model.wiring

    def run(self, start: Callable[[Key], Instruction]) -> None:
        b = self.b
        self.store({key: start(key) for key in self.channels}, self.state, self.seen)
        for variable, first in ((self.result, None), (self.last, None), (self.is_sent, False)):
            b.store(variable, b.const(first))
        self.walk()
        b.start(self.exit)

    def started(self, key: Key, given: Instruction) -> Instruction:
        """The input is an update like any other."""
        is_reduced = key is not None and self.model.reduces_its_start(key)
        return self.reduced(self.b.const(0), given, self.channels[key]) if is_reduced else given

    def load(self, variables: dict[Key, Variable]) -> State:
        found = {key: self.b.load(variable) for key, variable in variables.items()}
        self.code.channel_loads.update(found.values())
        return found

    def store(self, state: State, *targets: dict[Key, Variable]) -> None:
        for variable, value in {one[key]: value for one in targets for key, value in state.items()}.items():
            self.b.store(variable, value)

    def select(
        self, condition: Instruction, then: Callable[[], Instruction], otherwise: Callable[[], Instruction]
    ) -> Instruction:
        b = self.b
        found, other, after = b.temporary(), b.new_block(), b.new_block()
        b.require(condition, other)
        b.store(found, then())
        b.jump(after)
        b.start(other)
        b.store(found, otherwise())
        b.start(after)
        return b.load(found)

    def unknown(self, *lost: Instruction) -> Instruction:
        return self.b.emit(Op.HAVOC, lost, self.b.node.label)

    def entrance(self, loop: Loop) -> Block:
        return self.preheader if self.entry and loop.name == self.entry.loop else super().entrance(loop)

    def open(self, loop: Loop) -> None:
        if self.entry and loop.name == self.entry.loop:
            b = self.b
            b.node = self.graph.nodes[loop.header]
            b.start(self.preheader)
            anything = {key: value for key, value in self.load(self.state).items() if key not in self.entry.kept}
            for key, value in anything.items():
                write = b.const(Write(key, self.channels[key], ""))
                self.store({key: b.prim("entered", value, write)}, self.state, self.seen)
            b.store(self.is_sent, b.prim("perhaps"))
        super().open(loop)

    def node(self, node: Node) -> None:
        b, edges = self.b, self.graph.outgoing[node.id]
        b.node = node
        b.start(self.block(node.id))
        match node.action:
            case Update():
                self.superstep(node)
            case Decide() as router:
                return self.route(self.decide(node, router), edges)
            case channels.Follow(source):
                return self.route(self.goto(source), edges)
            case channels.Option() as option:
                taken, other = (next(edge for edge in edges if edge.on is on) for on in (On.TRUE, On.FALSE))
                self.choose(b.prim("option", b.const(option)), taken)
                return self.take(other)
            case channels.Gather():
                self.join(node)
        for edge in edges[:-1]:
            self.choose(b.prim("truth", b.emit(Op.CHOOSE, (), "edge")), edge)
        return self.take(edges[-1]) if edges else b.jump(self.exit)

    def join(self, node: Node) -> None:
        """The chain goes on only from a node that can be the last to arrive."""
        b, onward = self.b, self.b.new_block()
        for source, is_sure in self.schedule.finishers.get(node.id, {}).items():
            name = source if source in self.nodes else None
            b.require(b.prim("eq", b.load(self.last), b.const(name)), other := b.new_block())
            b.branch(b.const(True) if is_sure else b.prim("perhaps"), onward, other)
            b.start(other)
        b.end(Op.RETURN, (b.const(None),))
        b.start(onward)

    def superstep(self, node: Node) -> None:
        b, overlap = self.b, self.schedule.overlaps.get(node.id, Overlap())
        before = self.load(self.state)
        for key, channel in self.channels.items():
            if channel.reducer is Builtin.REMAINING_STEPS:
                left = b.prim("sub", before[key], b.const(1))
                before[key] = b.prim("blurred", left) if overlap.before else left
        for other in sorted(overlap.before):  # While a deferred node waits, these may run any number of times.
            earlier = self.call_node(other, {key: b.prim("blurred", value) for key, value in before.items()})
            before = self.merged(before, other, earlier, repeated=True)
        result = self.call_node(node.id, before, is_own=True)
        after = self.merged(before, node.id, result)
        if self.seen is not self.state:
            self.store(after, self.seen)
        for other in sorted(overlap.always | overlap.maybe):
            after = self.sibling(other, before, after, is_sure=other in overlap.always)
        self.store(after, self.state)
        for variable, value in ((self.result, result), (self.last, b.const(node.id)), (self.is_sent, b.const(False))):
            b.store(variable, value)

    def sibling(self, name: str, before: State, after: State, *, is_sure: bool) -> State:
        b, action = self.b, self.nodes[name]
        condition = b.const(True) if is_sure else b.prim("perhaps")
        result = self.select(condition, lambda: self.call_node(name, before), lambda: b.const(None))
        return self.merged(after, name, result, repeated=action.sent or action.many, is_alone=False)

    def merged(
        self, state: State, name: str, result: Instruction, *, repeated: bool = False, is_alone: bool = True
    ) -> State:
        """Return the state with a node's update merged in."""
        b, found, action = self.b, dict(state), self.nodes[name]
        repeated |= action.cached  # The cache may give what it wrote in any earlier state.
        for key, channel in self.channels.items():
            if channel.reducer in (Builtin.REMAINING_STEPS, Builtin.IS_LAST_STEP):
                continue
            write = Write(key, channel, action.name, repeated)
            # The order of updates is not known, and may matter to a reducer of the author's.
            if isinstance(channel.reducer, Known) and is_alone and not repeated:
                plain = b.const(Write(key, channel._replace(reducer=None), action.name))
                found[key] = self.reduced(state[key], b.prim("updated", b.prim("missing"), result, plain), channel)
            else:
                found[key] = b.prim("updated", state[key], result, b.const(write))
        return found

    def reduced(self, old: Instruction, new: Instruction, channel: Channel) -> Instruction:
        b = self.b

        def reduce() -> Instruction:
            # LangGraph calls it again for each router, on the same objects.
            reduced = self.call(channel.reducer, old, new, is_concurrent=True)
            return b.prim("blurred", reduced) if self.model.may_overwrite else reduced

        def merge() -> Instruction:
            return reduce() if channel.has_a_start else self.select(b.prim("is missing", old), lambda: new, reduce)

        return self.select(b.prim("is missing", new), lambda: old, merge)

    def call(self, func: Known, *args: Instruction, is_concurrent: bool) -> Instruction:
        b = self.b
        if isinstance(func, Either):  # Each has a call of its own, as one may have to be awaited and another not.
            first, rest = func.options[0], either(func.options[1:])
            return self.select(
                b.prim("option", b.const(channels.Option(id(first), ""))),
                lambda: self.call(first, *args, is_concurrent=is_concurrent),
                lambda: self.call(rest, *args, is_concurrent=is_concurrent),
            )
        wanted = _settings_of(func) if len(args) == 1 else ()
        result = call_described(b, func, *args, **{name: b.prim("setting", b.const(name)) for name in wanted})
        if is_concurrent:
            self.code.concurrent.update((result, result.args[0]))
        return result

    def call_node(self, name: str, state: State, *, is_own: bool = False) -> Instruction:
        """Return a node's result. Unless it `is_own`, the node is not on the chain."""
        b, action, outer = self.b, self.nodes[name], self.b.node
        b.node = self.graph.nodes[name]

        def run() -> Instruction:
            if isinstance(action.func, Graph):
                is_followed = is_own and name not in concurrent_nodes(self.graph) and self._can_follow(action)
                return self.subgraph(action, state) if is_followed else self.opaque(action.func, state)
            if isinstance(action.func, Builtin):
                return self.prebuilt(action, state)
            return self.function(name, action, state, is_own=is_own)

        # A node that a cache answers for is not called, and one that a subgraph ends is not run to its end.
        instead = self.unknown if action.escapes else lambda: b.const(None)
        result = self.select(b.prim("perhaps"), instead, run) if action.cached or action.escapes else run()
        b.node = outer
        return result

    def function(self, name: str, action: Update, state: State, *, is_own: bool) -> Instruction:
        b = self.b
        given = snapshot = self.snapshot(state, action.view or self.model.view)
        if action.attempts != 1:
            self.code.retried.add(snapshot)
        if action.sent:
            is_sent = b.load(self.is_sent) if is_own else b.prim("perhaps")
            given = self.select(is_sent, lambda: b.prim("blurred", b.body.parameters[0]), lambda: snapshot)
        is_irregular = action.attempts != 1 or action.cached or action.escapes
        is_concurrent = is_irregular or name in self.schedule.overlaps or not is_own
        return self.call(action.func, given, is_concurrent=is_concurrent)

    def snapshot(self, state: State, view: View, rest: Instruction | None = None) -> Instruction:
        """Return what a node or a router is given. It is new each time, so that writes to it are lost."""
        b, values = self.b, {}
        if self.model.is_one_value:
            return state[None]
        for key, value in state.items():
            channel = self.channels[key]
            if key is None or (view.keys is not None and key not in view.keys):
                continue
            is_hidden = view.is_doubtful and key not in view.declared
            if is_hidden or key in view.validated or channel.reducer in (Builtin.OPAQUE, Builtin.IS_LAST_STEP):
                value = b.prim("blurred", value)
            elif (view.style == "model" or key in view.remade) and channel.kind not in _SCALARS:
                value = b.prim("copied", value)
            values[key] = value
        if view.style in ("attributes", "model") and view.schema is not None:
            return b.emit(Op.CALL, (b.const(view.schema), *values.values()), tuple(values))
        rest = b.prim("blurred", b.const(None)) if view.keys is None else rest or b.const(None)
        return b.prim("snapshot", rest, *(part for key, value in values.items() for part in (b.const(key), value)))

    def update(self, values: Iterable[tuple[Key, Instruction]]) -> Instruction:
        return self.b.emit(Op.NEW, tuple(part for key, value in values for part in (self.b.const(key), value)), "dict")

    def prebuilt(self, action: Update, state: State) -> Instruction:
        """Its tools are handed to unseen code, and so may be called at any time."""
        b = self.b
        if action.func is Builtin.OPAQUE or self.model.is_one_value:
            return self.unknown(*state.values())
        if action.shares_state:
            self.unknown(*state.values())
        messages, *others = action.writes
        return self.update([*((key, self.unknown()) for key in others), (messages, b.emit(Op.CHOOSE, (), "messages"))])

    def _can_follow(self, action: Update) -> bool:
        inner = model_of(action.func)
        is_plain = inner.is_plain and not (inner.gaps or inner.remembers or inner.leaves_for_its_parent)
        is_once = action.attempts == 1 and not (action.sent or action.cached or self.model.is_one_value)
        is_near = self.prefix.count("|") < limits.SUBGRAPH_DEPTH
        return is_plain and is_once and is_near and not schedule_of(action.func).overlaps

    def subgraph(self, action: Update, state: State) -> Instruction:
        """Run a subgraph on the keys that it shares. It returns every key that it has, changed or not."""
        b, node = self.b, self.b.node
        inner = _Lowering(action.func, b, self.code, f"{self.prefix}{node.id}|")
        visible = (action.view or self.model.view).keys

        def start(key: Key) -> Instruction:
            channel = inner.channels[key]
            if key not in state or (visible is not None and key not in visible):
                return self.unknown()
            is_kept = channel.reducer in (None, Builtin.ADD, Builtin.MESSAGES)
            is_as_stored = self.model.view.style == inner.model.view.style == "keys"
            is_plain = is_kept and is_as_stored and self.channels[key].reducer is not Builtin.OPAQUE
            if not is_plain:
                return b.prim("blurred", state[key])
            if not channel.has_a_start:
                return state[key]
            return self.select(b.prim("is missing", state[key]), self.unknown, lambda: b.prim("copied", state[key]))

        inner.run(start)
        b.node = node
        last = inner.load(inner.state).items()
        is_opaque = {key for key, channel in inner.channels.items() if channel.reducer is Builtin.OPAQUE}
        return self.update((key, b.prim("blurred", value) if key in is_opaque else value) for key, value in last)

    def opaque(self, graph: Graph, state: State) -> Instruction:
        """A subgraph that is not followed may do anything with the keys that it has."""
        b, inner = self.b, model_of(graph)
        if not inner.closed or inner.gaps or inner.leaves_for_its_parent or self.model.is_one_value:
            return self.unknown(*state.values())
        shared = [key for key in state if key in inner.channels]
        lost = self.unknown(*(state[key] for key in shared))
        messages = [key for key in shared if self.channels[key].reducer is Builtin.MESSAGES]
        return self.update(
            (key, b.emit(Op.CHOOSE, (), "messages") if key in messages else b.prim("blurred", lost))
            for key in inner.channels
        )

    def decide(self, node: Node, router: Decide) -> Instruction:
        b, state = self.b, self.load(self.seen)
        if router.func is Builtin.OPAQUE:
            return b.emit(Op.CHOOSE, (), node.label)
        if router.func is Builtin.TOOLS_CONDITION:
            return self.tools_condition(state)
        # One that does not declare what it takes also sees the keys of the update that the graph dropped.
        given = self.snapshot(state, router.view or self.model.view, None if router.typed else b.load(self.result))
        given = b.prim("copied", given) if self.model.is_one_value else given
        sources = [action for action in self.nodes.values() if action.name == router.source]
        is_cached = any(source.cached for source in sources)
        is_concurrent = is_cached or node.id in self.beside or any(source.attempts != 1 for source in sources)
        answer = self.call(router.func, given, is_concurrent=is_concurrent)
        return self.unknown() if is_cached else answer

    def tools_condition(self, state: State) -> Instruction:
        b, channel = self.b, self.channels.get("messages")
        asks = b.prim("truth", b.emit(Op.CHOOSE, (), "branch"))
        if channel is not None and channel.reducer is Builtin.MESSAGES:
            last = b.emit(Op.LOAD, (state["messages"], b.const(-1)), ITEM)
            asks = b.prim("truth", b.emit(Op.LOAD, (last,), "tool_calls"))
        return self.select(asks, lambda: b.const("tools"), lambda: b.const(END))

    def goto(self, source: str) -> Instruction:
        b, funcs = self.b, [action.func for action in self.nodes.values() if action.name == source]
        if any(action.cached for action in self.nodes.values() if action.name == source):
            return self.unknown()
        if all(func in (Builtin.TOOLS, Builtin.AGENT) for func in funcs):
            return b.emit(Op.CHOOSE, (), "goto")
        return b.prim("goto", b.load(self.result)) if all(isinstance(f, Known) for f in funcs) else self.unknown()

    def route(self, answer: Instruction, edges: tuple[Edge, ...]) -> None:
        """Take the edge of a target. Of several, any one may begin the chain that is followed."""
        b, cases = self.b, [edge for edge in edges if edge.on is On.CASE]
        target = b.prim("target", answer)
        for edge in sorted(cases, key=lambda edge: isinstance(edge.key, AnyKey)):
            other = b.new_block()
            b.require(b.prim("leads", target, b.const(Case(edge.key, edge.label))), other)
            if any(twin.key == edge.key for twin in cases[cases.index(edge) + 1 :]):  # The builder chose among them.
                b.require(b.prim("perhaps"), other)
            if isinstance(edge.key, channels.Sent) or edge.label == "Send":
                b.store(self.is_sent, b.const(True))
            self.take(edge)
            b.start(other)
        default = next((edge for edge in edges if edge.on is On.DEFAULT), None)
        self.take(default) if default else b.jump(self.exit)


def _settings_of(func: Any) -> list[str]:
    """Return the parameters of a callable that LangGraph fills in."""
    bound: set[str] = set()
    while isinstance(func, Method | Partial):
        bound.update(getattr(func, "keywords", ()))
        func = func.func
    names = [parameter.arg for parameter in func.scope.parameters[1:]] if isinstance(func, Function) else []
    return [name for name in names if name in SETTINGS and name not in bound]
