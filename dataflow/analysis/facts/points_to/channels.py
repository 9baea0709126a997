"""How objects go through a state graph: its primitives, and the calls of LangGraph that seen code makes."""

from __future__ import annotations

from collections.abc import Iterator

from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValue
from dataflow.analysis.facts.library import SETTING_GETTERS, langgraph_type, setting_got_by
from dataflow.analysis.facts.points_to.result import AccessPath, Attribute
from dataflow.analysis.facts.points_to.search import Search
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.ir import Instruction, Op
from dataflow.analysis.ir.chains import is_a_decorator, is_prim, per_code, users
from dataflow.analysis.ir.channels import StateGraphCode
from dataflow.analysis.ir.ops import Code
from dataflow.graph.channels import Builtin

_WIRING = (
    "add_node",
    "add_sequence",
    "add_conditional_edges",
    "set_conditional_entry_point",
    "RunnableLambda",
    "RunnableCallable",
)
_PASSING = ("copied", "blurred", "entered", "updated")  # These may give their first operand.
_STREAMING = ("stream", "astream", "astream_events", "astream_log")
_CALLABLES = ("", "node", "nodes", "action", "path")  # The arguments of those that LangGraph calls as the ir does.


def only_wires(site: Instruction) -> bool:
    """Whether a call only decorates a function or adds it to a graph, whose runs have snapshots of their own."""
    callee = site.args[0].data if site.op is Op.CALL else None
    return is_a_decorator(site) or getattr(callee, "name", callee) in _WIRING


def go_forward(search: Search, value: Instruction, user: Instruction, access_path: AccessPath) -> None:
    name, args = user.data, user.args
    if name in _PASSING and args[0] is value:
        search.forward(user, access_path)
    if (name == "updated" and args[1] is value) or name == "input":
        key = args[2].data.key if name == "updated" else args[0].data
        for item in [access_path] if key is None else access_path.items(key):
            _show_to_streams(search, item)
            if item.path or not _makes_a_list(user):
                search.forward(user, item)
    elif name == "setting":
        for other in [Attribute("context", ANYTHING)] if args[0].data == "context" else _settings(search):
            search.forward(other, access_path)
    elif name == "snapshot":
        if args[0] is value and access_path.path:
            search.forward(user, access_path)
        for key, held in zip(args[1::2], args[2::2], strict=True):
            if held is value:
                _show_to_streams(search, access_path)
                search.forward(user, access_path.within(key.data))


def _show_to_streams(search: Search, access_path: AccessPath) -> None:
    """The chunks of a stream hold the channels' own objects, and no copies."""
    for stream in () if access_path.form else _streams(search.resolver):
        search.found.streams[stream] = None
        search.forward(stream, access_path.at_any_depth())


def _streams(resolver: Resolver) -> Iterator[Instruction]:
    """Yield the calls that may stream a graph's run."""
    for load in (load for name in _STREAMING for load in resolver.uses.named(name)):
        if load.op is Op.LOAD and load.args and any(map(_may_be_a_graph, resolver.abstract_values(load.args[0]))):
            yield from (call for call in users(load) if call.op is Op.CALL and call.args[0] is load)


def _may_be_a_graph(aval: AbstractValue) -> bool:
    return aval.kind in ("any", "param") or (aval.kind == "external" and aval.of.startswith("langgraph"))


def go_back(search: Search, value: Instruction, access_path: AccessPath) -> None:
    name, args = value.data, value.args
    if not access_path.path:
        search.found.origins[value] = None
    search.found.is_given |= name in ("input", "setting")
    if name in _PASSING:
        search.back(args[0], access_path)
    if name == "updated" and (access_path.path or not _makes_a_list(value)):
        key, owners = args[2].data.key, search.resolver.abstract_values(args[1])
        search.back(args[1], access_path if key is None else access_path.within(key, seeking=True))
        assert isinstance(value.code, StateGraphCode)
        is_a_record = value.code.model.view.style in ("attributes", "model")
        if key is not None and (is_a_record or any(owner.kind == "instance" for owner in owners)):
            search.back(Attribute(key, owners), access_path)
    elif name == "setting":
        for other in (*args[1:], *_settings(search)):
            search.back(other, access_path)
    elif name == "input":
        for given in args[1:]:
            search.back(given, access_path if args[0].data is None else access_path.within(args[0].data, seeking=True))
    elif name == "snapshot" and access_path.sought:
        search.back(args[0], access_path)
        for key, held in zip(args[1::2], args[2::2], strict=True):
            for item in access_path.items(key.data):
                search.back(held, item)


def _makes_a_list(step: Instruction) -> bool:
    """Whether a reducer copies the items of an update, and keeps no list that it is given."""
    channel = step.args[2].data.channel if step.data == "updated" else None
    return channel is not None and channel.reducer in (Builtin.ADD, Builtin.MESSAGES) and channel.has_a_start


def follow_argument(search: Search, call: Instruction, index: int, access_path: AccessPath) -> bool:
    """Follow an argument if the call is one of LangGraph's that is understood, and say whether it is."""
    graph, role = search.context.graph, call.data[index - 1]
    if not isinstance(graph, StateGraphCode):
        return False
    if call.node in graph.wiring and role in _CALLABLES and any(one.code is graph for one in search.found.calls):
        return True  # The graph's own calls of it are found first, and stand for this.
    if inputs := _inputs(graph).get(call.args[index].node):
        for given in inputs:
            search.forward(given, access_path)
        return True
    kind = _type_made(search, call)
    if kind == "Command" and role == "update":
        search.forward(call, access_path)  # A command stands for its update.
    elif kind == "Command":
        search.forward(Attribute(role, search.resolver.abstract_values(call)), access_path)
    if kind == "Send" or (kind == "Command" and role == "goto"):
        search.forward(graph.body.parameters[0], access_path)
    return kind in ("Command", "Send")


def back_from_call(search: Search, call: Instruction, access_path: AccessPath) -> bool:
    """Go back from a `Command` to its update, and say whether the call makes one."""
    if not isinstance(search.context.graph, StateGraphCode):
        return False
    if setting_got_by(_external(search, call)):
        for other in _settings(search):
            search.back(other, access_path)
    if _type_made(search, call) != "Command":
        return False
    if "update" in call.data:
        search.back(call.args[1 + call.data.index("update")], access_path)
    return True


def back_from_attribute(search: Search, name: str, access_path: AccessPath) -> None:
    """Go back from `runtime.context` to what visible calls give for it."""
    graph = search.context.graph
    for step in graph.instructions if name == "context" and isinstance(graph, StateGraphCode) else ():
        for given in step.args[1:] if is_prim(step, "setting") and step.args[0].data == name else ():
            search.back(given, access_path)


def _settings(search: Search) -> list[Instruction]:
    """Return each `config` and the like. They are copies, which share whatever the caller put in them."""
    loads = (load for getter in SETTING_GETTERS for load in search.uses.named(getter))
    calls = (call for load in loads for call in users(load) if call.op is Op.CALL)
    assert search.context.graph is not None
    return [*_handed(search.context.graph), *(call for call in calls if setting_got_by(_external(search, call)))]


@per_code
def _handed(graph: Code) -> list[Instruction]:
    return [step for step in graph.instructions if is_prim(step, "setting") and step.args[0].data != "context"]


def _type_made(search: Search, call: Instruction) -> str:
    return langgraph_type(_external(search, call))


def _external(search: Search, call: Instruction) -> str:
    targets = search.context.calls.targets(call)
    is_plain = len(targets.externals) == 1 and not (targets.functions or targets.is_indirect or "**" in call.data)
    return targets.externals[0] if is_plain else ""


@per_code
def _inputs(graph: Code) -> dict[object, list[Instruction]]:
    """The constants that stand for the arguments of each visible call, by their syntax."""
    found: dict[object, dict[Instruction, None]] = {}
    for step in (step for step in graph.instructions if is_prim(step, "input", "setting")):
        for given in step.args[1:]:
            found.setdefault(given.data.node, {})[given] = None
    return {node: list(constants) for node, constants in found.items()}
