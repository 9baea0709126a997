"""The parts of LangGraph and LangChain that matter to a graph's wiring, as the evaluator meets them."""

from __future__ import annotations

import ast
from collections.abc import Set
from dataclasses import replace

from dataflow.graph.channels import END, START, Builtin
from dataflow.source.builder_names import LANGGRAPH_WORDS, WIRING
from dataflow.source.evaluation import objects
from dataflow.source.evaluation.evaluator import Evaluator, Model
from dataflow.source.evaluation.values import NONE, Arguments, Closure, Site, Unknown, Value, choose, constant
from dataflow.source.graph_objects import GraphObject
from dataflow.source.langgraph.assembly import assemble
from dataflow.source.langgraph.builders import Builder
from dataflow.source.langgraph.node_values import Command, Prebuilt, Retries, Runnable, Send, name_of
from dataflow.syntax.known import Constant, External

_PREBUILT = {
    "ToolNode": Builtin.TOOLS,
    "create_react_agent": Builtin.AGENT,
    "create_agent": Builtin.AGENT,
}
_EXTENSIONS = frozenset({"state_schema", "pre_model_hook", "post_model_hook", "middleware", "wrap_tool_call"})
_DEFAULT_ATTEMPTS = 3
_WRAPPERS = ("RunnableLambda", "RunnableCallable", "coerce_to_runnable", "chain", "as_runnable")


class LangGraph:
    """It collects the builders that evaluated code makes."""

    packages: tuple[str, ...] = ("langgraph", "langchain_core")
    words: Set[str] = LANGGRAPH_WORDS | WIRING | {"Command("}

    def __init__(self, graph_objects: list[GraphObject]) -> None:
        self.graph_objects = graph_objects

    def constant(self, name: str) -> Value:
        if not name.startswith("langgraph."):
            return None
        return {"START": Constant(START), "END": Constant(END)}.get(name.rpartition(".")[2])

    def call(self, evaluator: Evaluator, name: str, arguments: Arguments) -> Value:
        package, last = name.partition(".")[0], name.rpartition(".")[2]
        site, get = arguments.site, arguments.get
        if package.startswith("langgraph") and last == "create_handoff_tool":
            return Command(site, get(None, "agent_name") or evaluator.unknown(site), None, True)
        if last in ("tool", "from_function") and package.startswith("langchain"):
            return _tool(arguments)
        if package not in ("langgraph", "langchain", "langchain_core"):
            return None
        if package == "langgraph" and last in ("StateGraph", "MessageGraph", "Graph"):
            builder = Builder(evaluator, site, get(0, "state_schema") if last == "StateGraph" else None, assemble)
            builder.input_schema = get(None, "input_schema", "input")
            builder.output_schema = get(None, "output_schema", "output")
            self.graph_objects.append(builder)
            return builder
        if last == "Command":
            goto = evaluator.unknown(site) if arguments.open else get(None, "goto")
            graph, update = get(None, "graph") or NONE, get(None, "update")
            return evaluator.each(graph, lambda arm: Command(site, goto, update, arm != NONE), site)
        if last == "Send":
            return Send(site, get(0, "node") or evaluator.unknown(site))
        if last == "RetryPolicy":
            most = None if arguments.open else get(3, "max_attempts") or Constant(_DEFAULT_ATTEMPTS)
            return Retries(site, max(1, most.value) if isinstance(most, Constant) and constant(most, int) else None)
        if last == "RunnableConfig":
            return evaluator.call(External("builtins.dict"), arguments)
        if last in _PREBUILT:
            key = get(None, "messages_key")
            tools = get(0 if last == "ToolNode" else 1, "tools")
            title = get(None, "name") or Constant("tools" if last == "ToolNode" else "LangGraph")
            made = Prebuilt(site, _PREBUILT[last], title, tools, key.value if constant(key, str) else "messages")
            made.is_extended = not _EXTENSIONS.isdisjoint(arguments.keywords)
            return made
        if last in _WRAPPERS and (funcs := [f for f in (get(0, "func"), get(1, "afunc")) if f not in (None, NONE)]):
            if len(funcs) == 1:
                return funcs[0] if isinstance(funcs[0], Model) else Runnable(site, funcs[0], get(None, "name"))
            is_sync = evaluator.question("is run by `invoke`, and not by `ainvoke`", site)
            either = choose([(is_sync, funcs[0]), (~is_sync, funcs[1])])
            return Runnable(site, either, get(None, "name") or name_of(funcs[0]))
        return None

    def adopt(self, evaluator: Evaluator, owner: Unknown, method: str, arguments: Arguments) -> Value:
        if method == "with_structured_output" and isinstance(arguments.site.node, ast.Call):
            schema = next(iter(arguments.site.node.args), None)
            made = evaluator.unknown(arguments.site)
            made.memo["answers"] = (
                schema and "include_raw" not in arguments.keywords and Site(schema, arguments.site.frame)
            )
            return made
        if method in ("invoke", "ainvoke") and owner.memo.get("answers"):
            return Unknown(arguments.site, declared=owner.memo["answers"])
        if method in ("with_config", "with_retry"):
            return owner
        if method not in WIRING and not (method == "compile" and "builder" in owner.memo):
            return None
        if "builder" not in owner.memo:
            owner.memo["builder"] = Builder(evaluator, arguments.site, None, assemble, foreign=owner)
            self.graph_objects.append(owner.memo["builder"])
        builder: Builder = owner.memo["builder"]
        declared = objects.declared_type(evaluator, owner)
        builder.is_certain |= isinstance(declared, External) and declared.name.startswith("langgraph.")
        builder.is_certain |= any(value in (Constant(START), Constant(END)) for value in arguments.values())
        builder.is_certain |= (
            method in LANGGRAPH_WORDS and "langgraph" in arguments.site.frame.scope.module.outline.words
        )
        return builder.call(evaluator, method, arguments)


def _tool(arguments: Arguments) -> Value:
    """Return the function of `tool(name, func)` or `StructuredTool.from_function(func)`, marked as wrapped."""
    func = next((value for value in arguments.values() if isinstance(value, Closure)), None)
    return func and replace(func, wrappers=(*func.wrappers, External("langchain_core.tools.tool")))
