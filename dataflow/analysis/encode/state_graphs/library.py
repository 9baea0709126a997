"""The objects of LangGraph and LangChain that nodes make: commands, sends and messages."""

from __future__ import annotations

from typing import NamedTuple

from dataflow.analysis.encode.arguments import Arguments, arguments
from dataflow.analysis.encode.encoding import Encoding
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.values import NONE, Const, Items, Symbol, Thunk, Value
from dataflow.analysis.facts.library import langgraph_type, runs_a_state_graph
from dataflow.analysis.facts.writers import Field
from dataflow.analysis.logic.relation import OTHER_TAG, Role

_MESSAGES = ("AIMessage", "HumanMessage", "SystemMessage", "ToolMessage")


class Command(NamedTuple):
    goto: Thunk
    update: Thunk


class Send(NamedTuple):
    node: Thunk


def made_as(e: Encoding, value: Value) -> Command | Send | None:
    found: Command | Send | None = e.recall(("made as", value))
    return found


def only_external(e: Encoding, site: Site) -> str:
    """Return the name of the one thing that a call calls, if that is a library's."""
    targets = e.program.calls.targets(site.instruction)
    is_plain = len(targets.externals) == 1 and not (targets.functions or targets.classes or targets.is_indirect)
    return targets.externals[0] if is_plain and not targets.method else ""


def call(e: Encoding, site: Site) -> Value | None:
    name = only_external(e, site)
    if any(
        map(runs_a_state_graph, (str(aval.of) for aval in e.resolver.abstract_values(site.instruction.args[0])))
    ):  # Its nodes may count.
        return e.widened(site, f"it turns on what `{site.instruction.args[0].text}` does, which is not followed")
    is_a_message = name.startswith("langchain") and name.rpartition(".")[2] in _MESSAGES
    if not (is_a_message or langgraph_type(name)):
        return None
    given = arguments(e, site.frame, site.instruction)
    if is_a_message:
        return _message(e, site, given)
    found, keywords = e.widened(site), given.keywords
    made: Command | Send | None = None
    if langgraph_type(name) == "Send" and (node := keywords.get("node") or next(iter(given.positional), None)):
        made = Send(node)
    elif langgraph_type(name) == "Command" and "**" not in site.instruction.data:
        graph = keywords["graph"]() if "graph" in keywords else NONE
        if type(graph) is Const and graph.value is None:
            made = Command(keywords.get("goto", lambda: NONE), keywords.get("update", lambda: NONE))
    if made is not None:
        found.tag = OTHER_TAG
        e.once(("made as", found), lambda: made)
    return found


def _message(e: Encoding, site: Site, given: Arguments) -> Symbol:
    """One that is given no tool calls has none."""
    found = e.symbol(Role.OUTSIDE, site, site.instruction)
    found.tag = OTHER_TAG

    def initial(field: Field) -> Value | None:
        if field == Field("attribute", "tool_calls") and not given.is_open:
            return None if given.keywords.keys() & {"tool_calls", "additional_kwargs"} else Items(())
        if field == Field("attribute", "content"):
            content = given.keywords.get("content") or next(iter(given.positional), None)
            return text if content and type(text := content()) is Const else None
        return None

    found.initial = initial
    return found
