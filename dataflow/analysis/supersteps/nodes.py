"""Run one node of a state graph, and read the update that it returns."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import ABSENT_TAG, NONE_TAG, Role
from dataflow.analysis.logic.terms import FALSE, TRUE, Term, and_, boolean
from dataflow.analysis.supersteps import agents, hazards
from dataflow.analysis.supersteps.library import SETTINGS, Command
from dataflow.analysis.supersteps.overlaps import schedule_of
from dataflow.analysis.supersteps.stores import LABEL, Stores, Written
from dataflow.analysis.symbolic.calls import Arguments
from dataflow.analysis.symbolic.log import Entry, Site
from dataflow.analysis.symbolic.scalars import has_tag, is_only, project
from dataflow.analysis.symbolic.state import Frame, merge
from dataflow.analysis.symbolic.values import (
    ABSENT,
    NONE,
    Const,
    Curried,
    Field,
    Func,
    Obj,
    Ref,
    Value,
    arms,
    choice,
    map_arms,
    objects,
)
from dataflow.graph import Graph
from dataflow.graph.channels import Builtin, StateModel, Update, updates
from dataflow.syntax.known import External, Instance, Known
from dataflow.syntax.scopes import Scope

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

# Beside the store: what the last node's routers see, what it returned, which node it was, and a `Send`'s argument.
SEEN, RESULT, LAST, SENT = ("seen",), ("result",), ("last",), ("sent",)
_MAX_SUBGRAPHS = 3


class Step:
    """One node of the graph in hand, which is a subgraph's while one is walked."""

    def __init__(self, m: Machine) -> None:
        assert isinstance(m.at, tuple)
        self.m = m
        self.graph: Graph = m.at[0]
        assert isinstance(self.graph.context, StateModel)
        self.model = self.graph.context
        self.stores = Stores(m, self.model)
        self.frame = m.frame

    def slot(self, name: Hashable) -> tuple[Frame, Hashable]:
        return self.frame, name if self.frame is self.m.root else (name, self.graph)

    def get(self, name: Hashable) -> Value:
        return self.m.state.vars.get(self.slot(name)) or self.m.unknown()

    def set(self, name: Hashable, value: Value) -> None:
        self.m.state.vars[self.slot(name)] = value

    def key(self, node: str) -> Hashable:
        return (node, "call") if self.frame is self.m.root else (node, "call", self.graph)

    def call(self, func: object, argument: Value, node: str) -> Value:
        """Call a node's or a router's function as LangGraph does."""
        m = self.m
        callee = m.variables.value_of(func)  # type: ignore[arg-type]
        if isinstance(callee, Obj):
            callee.label = callee.label or "self"
            callee = m.attributes.special(callee, "__call__") or callee
        inner = callee
        bound: set[str] = set()
        while isinstance(inner, Curried):
            for owner in inner.args[:1]:
                if isinstance(owner, Obj) and isinstance(owner.known, Instance):
                    owner.label = owner.label or "self"
            bound.update(inner.keywords)
            inner = inner.func
        scope = inner.function.scope if isinstance(inner, Func) else None
        wanted = [p.arg for p in scope.parameters[1:] if p.arg in SETTINGS and p.arg not in bound] if scope else []
        keywords = {name: m.graph_library.setting(name, name) for name in wanted}
        if "config" in keywords and scope and hazards.writes_to_config(scope):
            keywords["config"] = m.unknown()
        guard, raised = m.state.guard, len(m.raised)
        result = m.calls.apply(callee, Arguments([argument], keywords, self.key(node), at_once=True))
        on_purpose = any(not _is_accident(state.error) for state in m.raised[raised:])
        if not on_purpose and not m.state.dead:
            # What it takes to get through the function has no bearing on the cycle, and would swamp the solver.
            m.state.guard = guard
        return result

    def run(self, node: str, store: Value, sent: Value) -> Value:
        """Return what a node gives, on the state or on the argument of a `Send`."""
        return self.unless_replayed(updates(self.graph)[node].cached, lambda: self._run(node, store, sent))

    def unless_replayed(self, cached: bool, call: Callable[[], Value]) -> Value:
        """Return the result of a call, for which a cache may put that of any earlier one."""
        return self.m.branch(self.m.flag("is cached"), self.m.unknown, call) if cached else call()

    def _run(self, node: str, store: Value, sent: Value) -> Value:
        m, action = self.m, self.graph.nodes[node].action
        assert isinstance(action, Update)
        if isinstance(action.func, Graph) and not action.sent and self._can_walk(action.func):
            return self._subgraph(action.func, store, node)
        if isinstance(action.func, Graph | Builtin):
            self.interfere(node, "inside", hazards.code_of(action), store)
        if action.func is Builtin.OPAQUE or isinstance(action.func, Graph):
            return m.unknown(m.origin(Role.OUTSIDE))
        if isinstance(action.func, Builtin):
            written: dict[Field, Value] = {("key", key): m.unknown() for key in action.writes}
            messages = m.objects.fresh((self.key(node), "messages"), "list", None, m.origin(Role.OUTSIDE))
            return m.containers.mapping(self.key(node), {**written, ("key", action.writes[0]): messages})
        given: Value = self.stores.snapshot(store, action.view or self.model.view, (self.key(node), "state"))
        if action.sent:
            given = choice(has_tag(sent, ABSENT_TAG), given, sent)
        scope = agents.scope_of(action.func)
        if scope and self._relays(action.func) and not agents.computes_a_count(scope, self.model):
            return (
                self._handed_back(scope, store, node) if agents.hands_back(scope) else m.unknown(m.origin(Role.OUTSIDE))
            )
        if scope and agents.is_unwieldy(scope, self.model):
            arguments = Arguments([given], {}, self.key(node))
            m.calls.closed(m.calls.site(arguments, (action.func,)), arguments)
            return m.unknown()
        return self.call(action.func, given, node)

    def _handed_back(self, scope: Scope, store: Value, node: str) -> Value:
        """Return the state with outside answers under the keys that a node's code mentions."""
        m, heap, origin = self.m, self.m.state.heap, self.m.origin(Role.OUTSIDE)
        code = agents.with_helpers(m.sites, [scope])

        def initial(field: Field) -> Value | None:
            if field[0] != "key" or not isinstance(key := field[1], str):
                return None
            if any(re.search(rf"['\".(\s]{re.escape(key)}\b", one.text) for one in code):
                return m.unknown(origin, *agents.ANSWERS)
            return self.stores.read(store, key, heap)

        return m.objects.fresh((self.key(node), "handed back"), "dict", initial)

    def interfere(self, node: str, role: str, funcs: Iterable[Known], store: Value | None = None) -> None:
        """Allow for what some functions that are not walked may do, also to the containers in a store that they see."""
        if targets := tuple(funcs):
            site = Site((self.key(node), role), targets, text=self.graph.nodes[node].label)
            keys = hazards.keys_at_risk(self.m.sites, targets, self.model.channels) if store else []
            held = [self.stores.read(store, key, self.m.state.heap) for key in keys if store]
            self.m.heap.interfere(site, tuple(obj for obj in objects(held) if not obj.immutable))

    def _relays(self, func: object) -> bool:
        return bool(self.model.lenient) and agents.only_relays(self.m.sites, func, self.model)

    def written(self, node: str, result: Value, *, repeated: bool = False) -> Written:
        m, heap, action = self.m, self.m.state.heap, self.graph.nodes[node].action
        func = action.func if isinstance(action, Update) else None
        time, scope = m.now(), agents.scope_of(func)
        listed = agents.returned(scope) if scope else None
        relays = scope if scope and self._relays(func) and not agents.hands_back(scope) else None
        picks = [m.flag("returns here", m.origin(Role.OUTSIDE)) for _ in listed or ()]

        def value(key: str) -> Value:
            if listed is not None and not any(key in update for update in listed):
                return ABSENT
            channel = self.stores.channel(key)
            counts = channel is None or channel.kind == "int"
            with m.recalling(heap, time):
                answer = agents.answer(m, relays, key, picks, counts=counts) if relays else None
                return answer or map_arms(result, lambda arm: self._item(arm, key, heap))

        def spells_out(key: str) -> Term:
            with m.recalling(heap, time):
                given = NONE if relays else map_arms(result, self._update_of)
                return project(given, lambda arm: boolean(self._spells_out(arm, key)))

        label = self.graph.nodes[node].label
        return Written(value, label, repeated, lambda: hazards.sets_message_ids(m.sites, func), spells_out)

    def _spells_out(self, update: Value, key: str) -> bool:
        """Whether an update is a dict display that still has what it was written with under a key."""
        if not (isinstance(update, Obj) and update.fresh and update.initial and update.home[0] == "made"):
            return False
        display = update.home[1]
        if not isinstance(display, ast.Dict) or not all(isinstance(name, ast.Constant) for name in display.keys):
            return False
        first = update.initial(("key", key))
        return first is not ABSENT and first is self.m.objects.field(update, ("key", key))

    def _item(self, update: Value, key: str, heap: Entry) -> Value:
        """Return what an update has for a key."""
        m = self.m
        made = m.graph_library.made.get(update)
        if isinstance(made, Command) and not made.to_parent:
            return map_arms(made.update, lambda arm: self._item(arm, key, heap))
        if made is not None or isinstance(update, Const):
            return ABSENT
        if not isinstance(update, Obj) or is_only(update, {"list"}):
            return m.unknown()
        m.precision.tracked.update((("key", key), ("attr", key)))
        if isinstance(update.known, Instance) and update.fresh:
            cls = getattr(update.known.cls, "scope", None)
            if cls is not None and not any(m.names.classes.assignments(cls, key)):
                return ABSENT
            found = m.objects.field(update, ("attr", key), heap)
            # A model's field that was left at a default of None is no update.
            unset = and_(has_tag(found, NONE_TAG), m.flag("unset")) if update.label != LABEL else FALSE
            return choice(unset, ABSENT, found)
        found = m.objects.field(update, ("key", key), heap)
        if update.fresh or update.head or update.origin.role is Role.GIVEN:
            return map_arms(found, lambda arm: self._doubted(arm, key) if _is_spread(arm, key) else arm)
        return self._doubted(found, key, update.origin.causes)

    def _doubted(self, value: Value, key: str, causes: frozenset[Hashable] = frozenset()) -> Value:
        """Return an item of an update that was made by code which was not followed.

        Visible code is followed next time. Other code gives outside answers, but nobody says that it resets a count.
        """
        m, channel = self.m, self.stores.channel(key)
        causes |= m.derived(value).causes
        visible = [cause.key for cause in causes if isinstance(cause, Site) and cause.openable]
        m.precision.urgent.update(visible)
        m.precision.declined.difference_update(visible)
        counts = channel is None or channel.kind == "int" or (channel.kind is None and not channel.reducer)
        return m.unknown(m.origin(Role.WIDENED, causes)) if visible or counts else value

    def commit(self, store: Value, writes: list[Written], result: Value, node: Hashable) -> Value:
        if not self.model.is_one_value:
            return self.stores.merged(store, writes, node)
        heap = self.m.state.heap
        kept = project(result, lambda arm: has_tag(self._update_of(arm), NONE_TAG))
        if len(writes) > 1:
            return self.stores.make(node, lambda key: self.m.unknown())
        return self.stores.make(
            node, lambda key: choice(kept, self.stores.read(store, key, heap), writes[0].value(key))
        )

    def _update_of(self, result: Value) -> Value:
        made = self.m.graph_library.made.get(result)
        return (NONE if made.to_parent else made.update) if isinstance(made, Command) else result

    def sibling(self, node: str, store: Value, *, surely: bool) -> Written:
        """Run a node that shares the superstep. What else it does may come before or after anything here."""
        m, action = self.m, self.graph.nodes[node].action
        assert isinstance(action, Update)
        result = m.branch(
            TRUE if surely else m.flag("runs too"), lambda: self.run(node, store, m.unknown()), lambda: NONE
        )
        written = self.written(node, result, repeated=action.sent or action.many)
        self.interfere(node, "beside", hazards.code_of(action))
        return written

    def _can_walk(self, graph: Graph) -> bool:
        model = graph.context
        assert isinstance(model, StateModel)
        escapes = self.m.names.project.having("words", "PARENT")
        depth = sum(frame.scope is None for frame in self.m.stack)
        return model.is_plain and not (schedule_of(graph).overlaps or model.gaps or escapes or depth > _MAX_SUBGRAPHS)

    def _subgraph(self, graph: Graph, store: Value, node: str) -> Value:
        """Walk a subgraph on the keys that it shares. It returns every key that it has, changed or not."""
        m, model = self.m, graph.context
        assert isinstance(model, StateModel)
        inner, heap, raised, at = Stores(m, model._replace(starts=())), m.state.heap, m.raised, m.at
        unknown = inner.make((node, "own"), lambda key: m.unknown())

        def entering(key: str) -> Value:
            channel = model.channels.get(key)
            shared = self.stores.channel(key) and channel and channel.reducer in (None, Builtin.ADD, Builtin.MESSAGES)
            return self.stores.read(store, key, heap) if shared else inner.read(unknown, key, heap)

        frame = Frame(None, None, None, m.now())
        m.state.vars[frame, (LABEL, graph)] = m.state.vars[frame, (SEEN, graph)] = inner.make((node, "in"), entering)
        m.state.vars[frame, (SENT, graph)], m.state.vars[frame, (RESULT, graph)] = ABSENT, NONE
        with m.inside(frame):
            ends = m.walker.walk_graph(graph)
        m.state, m.raised, m.at = merge(ends), raised, at
        last, after = m.state.vars.get((frame, (LABEL, graph)), unknown), m.state.heap
        m.state.vars = {slot: value for slot, value in m.state.vars.items() if slot[0] is not frame}

        def leaving(field: tuple[object, ...]) -> Value | None:
            if field[0] != "key" or not isinstance(key := field[1], str):
                return None
            return inner.read(last, key, after) if key in model.channels else ABSENT

        return m.objects.fresh((node, "out"), "dict", leaving)


def _is_spread(value: Value, key: str) -> bool:
    """Whether a value is what the result of a call has under a key, as in `{**helper()}`."""
    owner = value.parent if isinstance(value, Obj) and value.field == ("key", key) else None
    return owner is not None and owner.home[0] == "result"


def _is_accident(error: Value | None) -> bool:
    accidents = [External(f"builtins.{name}Error") for name in ("Key", "Index", "Type", "Attribute", "ZeroDivision")]
    return error is None or all(not isinstance(arm, Ref) or arm.known in accidents for arm in arms(error))
