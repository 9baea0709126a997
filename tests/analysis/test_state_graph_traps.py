"""State graphs that look capped and are not. Each goes on for ever on real LangGraph, so none may be proved."""

import textwrap

import pytest

import dataflow

HEAD = """
import dataclasses, functools, operator
from typing import Annotated, Literal, TypedDict
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import CachePolicy, Command, Overwrite, RetryPolicy, Send
from pydantic import BaseModel

class State(TypedDict):
    n: int
    total: Annotated[int, operator.add]
    items: list
    log: Annotated[list, operator.add]
    messages: Annotated[list, add_messages]

def step(s): return {"n": s["n"] + 1}
def idle(s): return {}
def route(s): return END if s["n"] >= 3 else "a"
"""
# Only for the traps that call it: alone it is a cycle with no proof, which would hide a false one.
CYCLE = """
def cycle(node, router=route, schema=State, **options):
    g = StateGraph(schema).add_node("a", node, **options).add_edge(START, "a")
    return g.add_conditional_edges("a", router, ["a", END])
"""
TAIL = """
app = g.compile()
def run():
    return app.invoke({"n": 0, "total": 0, "items": [], "log": [], "messages": []})
"""
TRAPS = {
    "a reducer that keeps the least": """
        class S(TypedDict):
            n: Annotated[int, lambda old, new: min(old, new)]
        g = cycle(step, schema=S)
    """,
    "a reducer that wraps round": """
        class S(TypedDict):
            n: Annotated[int, lambda old, new: new % 3]
        g = cycle(step, schema=S)
    """,
    "a reducer that is not the last annotation": """
        class S(TypedDict):
            n: Annotated[int, operator.add, "passes"]
        g = cycle(lambda s: {"n": 1}, schema=S)
    """,
    "a reducer that a subclass drops": """
        class S(State):
            total: int
        g = cycle(lambda s: {"total": 1}, lambda s: END if s["total"] >= 3 else "a", S)
    """,
    "a reducer that trims": """
        def recent(old, new): return (old + new)[-2:]
        class S(TypedDict):
            log: Annotated[list, recent]
        g = cycle(lambda s: {"log": [1]}, lambda s: END if len(s["log"]) >= 3 else "a", S)
    """,
    "a channel that forgets": """
        from langgraph.channels import EphemeralValue
        class S(TypedDict):
            n: Annotated[int, EphemeralValue]
        g = StateGraph(S).add_node("a", lambda s: {"n": s.get("n", 0) + 1}).add_node(idle).add_edge(START, "a")
        g.add_conditional_edges("a", lambda s: END if s["n"] >= 3 else "idle").add_edge("idle", "a")
    """,
    "an overwrite": """
        g = cycle(lambda s: {"total": Overwrite(1)}, lambda s: END if s["total"] >= 3 else "a")
    """,
    "an overwrite as a dict": """
        g = cycle(lambda s: {"log": {"__overwrite__": [1]}}, lambda s: END if len(s["log"]) >= 3 else "a")
    """,
    "a message with a fixed id": """
        g = cycle(lambda s: {"messages": [AIMessage("x", id="1")]}, lambda s: END if len(s["messages"]) > 3 else "a")
    """,
    "a dict message with a fixed id": """
        def a(s): return {"messages": [{"role": "ai", "content": "x", "id": "1"}]}
        g = cycle(a, lambda s: END if len(s["messages"]) > 3 else "a")
    """,
    "a message whose id is set later": """
        def a(s):
            reply = AIMessage("x")
            reply.id = "1"
            return {"messages": [reply]}
        g = cycle(a, lambda s: END if len(s["messages"]) > 3 else "a")
    """,
    "one message again and again": """
        REPLY = AIMessage("x")
        g = cycle(lambda s: {"messages": [REPLY]}, lambda s: END if len(s["messages"]) > 3 else "a")
    """,
    "a router that pops": """
        def back(s):
            if len(s["items"]) >= 3: return END
            s["items"].pop()
            return "a"
        g = cycle(lambda s: {"items": s["items"] + [1]}, back)
    """,
    "a node that clears a reduced list": """
        def a(s):
            s["log"].clear()
            return {"log": [1]}
        g = cycle(a, lambda s: END if len(s["log"]) >= 3 else "a")
    """,
    "a router that clears a reduced list": """
        def back(s):
            if len(s["log"]) >= 3: return END
            s["items"].clear()
            return "a"
        def a(s): return {"items": s["log"]}
        def b(s): return {"log": [1]}
        g = StateGraph(State).add_node(a).add_node(b).add_edge(START, "b").add_edge("a", "b")
        g.add_edge("b", "c").add_node("c", a).add_conditional_edges("c", back, ["a", END])
    """,
    "a sibling that clears a list": """
        def a(s): return {"items": s["items"] + [1]}
        def b(s): s["items"].clear()
        g = StateGraph(State).add_node(a).add_node(b).add_node("c", idle).add_edge(START, "a")
        g.add_edge("a", "b").add_edge("a", "c")
        g.add_conditional_edges("c", lambda s: END if len(s["items"]) >= 3 else "a")
    """,
    "a second router that clears a list": """
        def tidy(s):
            s["items"].clear()
            return END
        g = cycle(lambda s: {"items": s["items"] + [1]}, lambda s: END if len(s["items"]) >= 3 else "a")
        g.add_conditional_edges("a", tidy, [END])
    """,
    "a sibling's router that clears a list": """
        def tidy(s):
            s["items"].clear()
            return END
        g = StateGraph(State).add_node("a", lambda s: {"items": s["items"] + [1]}).add_edge(START, "a")
        g.add_node("b", idle).add_node("c", idle).add_edge("a", "b").add_edge("a", "c")
        g.add_conditional_edges("b", tidy, [END])
        g.add_conditional_edges("c", lambda s: END if len(s["items"]) >= 3 else "a")
    """,
    "a second router that resets a closure": """
        def build():
            seen = {"n": 0}
            def a(s): seen["n"] += 1
            def tidy(s):
                seen["n"] = 0
                return END
            return cycle(a, lambda s: END if seen["n"] >= 3 else "a").add_conditional_edges("a", tidy, [END])
        g = build()
    """,
    "a side branch that resets": """
        g = cycle(lambda s: {"total": 1}, lambda s: END if s["total"] >= 3 else "a")
        g.add_node("b", lambda s: {"total": -1}).add_edge("a", "b")
    """,
    "a plain edge beside a router": """
        g = cycle(step).add_edge("a", "a")
    """,
    "a command beside an edge": """
        def a(s): return Command(update={"n": s["n"] + 1}, goto=END if s["n"] >= 3 else "a")
        g = StateGraph(State).add_node(a).add_node(idle).add_edge(START, "a").add_edge("a", "idle")
        g.add_edge("idle", "a")
    """,
    "a command beside a router": """
        g = cycle(lambda s: Command(update={"n": s["n"] + 1}, goto="a"))
    """,
    "a list of commands": """
        g = cycle(lambda s: [Command(update={"n": s["n"] + 1}), Command(goto="a")])
    """,
    "a command whose update changes later": """
        def a(s):
            update = {"n": s["n"] + 1}
            made = Command(update=update)
            update["n"] = 0
            return made
        g = cycle(a)
    """,
    "a command for its own graph": """
        g = cycle(lambda s: Command(graph=None, update={"n": s["n"] + 1}, goto="a"))
    """,
    "a reset by a command for its own graph": """
        g = StateGraph(State).add_node("a", step).add_node("b", lambda s: Command(graph=None, update={"n": 0}))
        g.add_edge(START, "a").add_edge("a", "b").add_conditional_edges("b", route)
    """,
    "a command that may be for the parent": """
        def a(s):
            return Command(graph=Command.PARENT if s["n"] < 0 else None, update={"n": s["n"] + 1}, goto="a")
        g = cycle(a)
    """,
    "a reset by pairs": """
        g = StateGraph(State).add_node("a", step).add_node("b", lambda s: Command(update=[("n", 0)]))
        g.add_edge(START, "a").add_edge("a", "b").add_conditional_edges("b", route)
    """,
    "a send of a stale count": """
        g = cycle(step, lambda s: END if s["n"] >= 3 else Send("a", {"n": 0}))
    """,
    "a send from a command": """
        def a(s): return Command(update={"n": s["n"] + 1}, goto=END if s["n"] >= 3 else Send("a", {"n": 0}))
        g = StateGraph(State).add_node(a).add_edge(START, "a")
    """,
    "a send in a tuple": """
        g = cycle(step, lambda s: END if s["n"] >= 3 else (Send("a", {"n": 0}),))
    """,
    "a list of targets that grows": """
        def back(s):
            targets = [END]
            targets.append("a")
            return targets
        g = cycle(step, back)
    """,
    "a subgraph that resets": """
        sub = StateGraph(State).add_node("z", lambda s: {"n": 0}).add_edge(START, "z").compile()
        g = StateGraph(State).add_node("a", step).add_node("b", sub).add_edge(START, "a").add_edge("a", "b")
        g.add_conditional_edges("b", route)
    """,
    "a subgraph that hides its count": """
        class Out(TypedDict):
            items: list
        g = cycle(StateGraph(State, output_schema=Out).add_node(step).add_edge(START, "step").compile())
    """,
    "a subgraph that echoes a sum": """
        sub = StateGraph(State).add_node(idle).add_edge(START, "idle").compile()
        g = StateGraph(State).add_node("a", lambda s: {"total": -1}).add_node("b", sub).add_edge(START, "a")
        g.add_edge("a", "b").add_conditional_edges("b", lambda s: END if s["total"] == -3 else "a")
    """,
    "a subgraph that jumps to its parent": """
        def up(s): return Command(graph=Command.PARENT, goto="a", update={"n": 0})
        sub = StateGraph(State).add_node(up).add_edge(START, "up").compile()
        g = StateGraph(State).add_node("a", step).add_node("b", sub).add_edge(START, "a").add_edge("a", "b")
        g.add_conditional_edges("b", route)
    """,
    "a subgraph beside that clears a list": """
        def wipe(s): s["items"].clear()
        class Own(TypedDict):
            items: list
        class Out(TypedDict):
            other: int
        sub = StateGraph(Own, output_schema=Out).add_node(wipe).add_edge(START, "wipe").compile()
        g = StateGraph(State).add_node("a", lambda s: {"items": s["items"] + [1]}).add_node("b", sub)
        g.add_edge(START, "a").add_edge("a", "b")
        g.add_conditional_edges("b", lambda s: END if len(s["items"]) >= 3 else "a")
    """,
    "a narrowed subgraph that resets a global": """
        SEEN = {"n": 0}
        def a(s): SEEN["n"] += 1
        def wipe(s): SEEN["n"] = 0
        class Out(TypedDict):
            items: list
        sub = StateGraph(State, output_schema=Out).add_node(wipe).add_edge(START, "wipe").compile()
        g = StateGraph(State).add_node(a).add_node("b", sub).add_edge(START, "a").add_edge("a", "b")
        g.add_conditional_edges("b", lambda s: END if SEEN["n"] >= 3 else "a")
    """,
    "a tool that resets a global": """
        from langgraph.prebuilt import ToolNode
        SEEN = {"n": 0}
        def wipe():
            "Start again."
            SEEN["n"] = 0
        def a(s):
            SEEN["n"] += 1
            return {"messages": [AIMessage("", tool_calls=[{"name": "wipe", "args": {}, "id": "1"}])]}
        g = StateGraph(State).add_node(a).add_node("b", ToolNode([wipe])).add_edge(START, "a").add_edge("a", "b")
        g.add_conditional_edges("b", lambda s: END if SEEN["n"] >= 3 else "a")
    """,
    "a narrowed subgraph that resets a closure": """
        class Out(TypedDict):
            items: list
        def build():
            seen = {"n": 0}
            def a(s): seen["n"] += 1
            def wipe(s): seen["n"] = 0
            sub = StateGraph(State, output_schema=Out).add_node(wipe).add_edge(START, "wipe").compile()
            g = StateGraph(State).add_node(a).add_node("b", sub).add_edge(START, "a").add_edge("a", "b")
            return g.add_conditional_edges("b", lambda s: END if seen["n"] >= 3 else "a")
        g = build()
    """,
    "a tool that resets a closure": """
        from langgraph.prebuilt import ToolNode
        def build():
            seen = {"n": 0}
            def wipe():
                "Start again."
                seen["n"] = 0
            def a(s):
                seen["n"] += 1
                return {"messages": [AIMessage("", tool_calls=[{"name": "wipe", "args": {}, "id": "1"}])]}
            g = StateGraph(State).add_node(a).add_node("b", ToolNode([wipe])).add_edge(START, "a").add_edge("a", "b")
            return g.add_conditional_edges("b", lambda s: END if seen["n"] >= 3 else "a")
        g = build()
    """,
    "a router beside a plain edge that clears a list": """
        def tidy(s):
            s["items"].clear()
            return END
        g = StateGraph(State).add_node("a", lambda s: {"items": s["items"] + [1]}).add_node(idle).add_edge(START, "a")
        g.add_edge("a", "idle").add_conditional_edges("a", tidy, [END])
        g.add_conditional_edges("idle", lambda s: END if len(s["items"]) >= 3 else "a")
    """,
    "an overwrite from a helper": """
        def only(text): return Overwrite([AIMessage(text)])
        g = cycle(lambda s: {"messages": only("x")}, lambda s: END if len(s["messages"]) > 3 else "a")
    """,
    "a count kept in the configurable part": """
        def a(s, config):
            own = config["configurable"]
            own["passes"] = own.get("passes", 0) + 1
        g = cycle(a, lambda s, config: END if config["configurable"].get("passes", 0) >= 3 else "a")
    """,
    "one factory for two nodes": """
        def by(amount): return lambda s: {"n": s["n"] + amount}
        g = StateGraph(State).add_node("a", by(1)).add_node("b", by(-1)).add_edge(START, "a").add_edge("a", "b")
        g.add_conditional_edges("b", route)
    """,
    "a closure that binds late": """
        def build():
            g = StateGraph(State)
            for name, amount in (("a", 2), ("b", 0)):
                g.add_node(name, lambda s: {"n": s["n"] + amount})
            return g.add_edge(START, "a").add_edge("a", "b").add_conditional_edges("b", route)
        g = build()
    """,
    "a limit that a node raises": """
        def build():
            limit = 3
            def a(s):
                nonlocal limit
                limit += 1
                return {"n": s["n"] + 1}
            return cycle(a, lambda s: END if s["n"] >= limit else "a")
        g = build()
    """,
    "a limit that a method raises": """
        class Agent:
            def __init__(self): self.limit = 3
            def act(self, s):
                self.limit += 1
                return {"n": s["n"] + 1}
            def route(self, s): return END if s["n"] >= self.limit else "a"
        agent = Agent()
        g = cycle(agent.act, agent.route)
    """,
    "a decorator that drops the count": """
        def quiet(func):
            @functools.wraps(func)
            def wrapper(s): return {key: value for key, value in func(s).items() if key != "n"}
            return wrapper
        g = cycle(quiet(step))
    """,
    "a node that cannot see the count": """
        class Narrow(TypedDict):
            items: list
        def a(s: Narrow): return {"n": s.get("n", 0) + 1}
        def back(s: State): return END if s["n"] >= 3 else "a"
        g = cycle(a, back)
    """,
    "a count kept in the config": """
        def a(s, config): config["passes"] = config.get("passes", 0) + 1
        def back(s, config): return END if config.get("passes", 0) >= 3 else "a"
        g = cycle(a, back)
    """,
    "a write to a model's snapshot": """
        class S(BaseModel):
            n: int = 0
        def a(s): s.n += 1
        g = cycle(a, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a dataclass that resets itself": """
        @dataclasses.dataclass
        class S:
            n: int = 0
            def __post_init__(self): self.n = min(self.n, 1)
        g = cycle(lambda s: {"n": s.n + 1}, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a returned dataclass with a default": """
        @dataclasses.dataclass
        class S:
            n: int = 0
            total: int = 0
        g = StateGraph(S).add_node("a", lambda s: {"n": s.n + 1}).add_node("b", lambda s: S(total=1))
        g.add_edge(START, "a").add_edge("a", "b").add_conditional_edges("b", lambda s: END if s.n >= 3 else "a")
    """,
    "a returned dataclass with an inherited default": """
        @dataclasses.dataclass
        class Base:
            n: int = 0
        @dataclasses.dataclass
        class S(Base):
            total: int = 0
        g = StateGraph(S).add_node("a", lambda s: {"n": s.n + 1}).add_node("b", lambda s: S(total=1))
        g.add_edge(START, "a").add_edge("a", "b").add_conditional_edges("b", lambda s: END if s.n >= 3 else "a")
    """,
    "a deferred node that resets": """
        g = cycle(step).add_node("b", lambda s: {"n": 0}, defer=True).add_edge("a", "b").add_edge("b", "a")
    """,
    "a path map that swaps its ends": """
        g = StateGraph(State).add_node("a", step).add_edge(START, "a")
        g.add_conditional_edges("a", lambda s: END if s["n"] >= 1 else "a", {END: "a", "a": END})
    """,
    "a reducer that adds in place, and so twice": """
        def grow(old, new):
            old += new
            return old
        class S(TypedDict):
            log: Annotated[list, grow]
        g = cycle(lambda s: {"log": [1]}, lambda s: END if len(s["log"]) == 4 else "a", S)
    """,
    "a reducer that tallies in place, and so twice": """
        def tally(old, new):
            old["calls"] = old.get("calls", 0) + new["calls"]
            return old
        class S(TypedDict):
            usage: Annotated[dict, tally]
        def back(s): return END if s["usage"]["calls"] % 2 == 0 else "a"
        g = cycle(lambda s: {"usage": {"calls": 1}}, back, S)
    """,
    "a reducer that counts its own calls": """
        SEEN = {"n": 0}
        def keep(old, new):
            SEEN["n"] = 0
            return new
        class S(TypedDict):
            n: Annotated[int, keep]
        def a(s):
            SEEN["n"] += 1
            return {"n": 1}
        g = cycle(a, lambda s: END if SEEN["n"] >= 3 else "a", S)
    """,
    "a reducer that resets a closure": """
        def build():
            seen = {"n": 0}
            def keep(old, new):
                seen["n"] = 0
                return new
            def a(s):
                seen["n"] += 1
                return {"n": 1}
            schema = TypedDict("S", {"n": Annotated[int, keep]})
            return cycle(a, lambda s: END if seen["n"] >= 3 else "a", schema)
        g = build()
    """,
    "a reducer that ignores zero": """
        class S(TypedDict):
            n: Annotated[int, lambda old, new: new or old or 3]
        g = cycle(lambda s: {"n": s["n"] - 1}, lambda s: END if s["n"] <= 0 else "a", S)
    """,
    "a reducer that keeps the first": """
        class S(TypedDict):
            n: Annotated[int, lambda old, new: old if old is not None else new]
        g = cycle(step, schema=S)
    """,
    "a reducer that keeps the most, under a count down": """
        class S(TypedDict):
            n: Annotated[int, lambda old, new: max(old, new)]
        g = cycle(lambda s: {"n": s["n"] - 1}, lambda s: END if s["n"] <= -3 else "a", S)
    """,
    "a sum that is given the whole count, which is zero": """
        g = cycle(lambda s: {"total": s["total"] * 2}, lambda s: END if s["total"] >= 3 else "a")
    """,
    "a sum that steps over its target": """
        g = cycle(lambda s: {"total": s["total"] + 1}, lambda s: END if s["total"] == 4 else "a")
    """,
    "a sum of a flag": """
        g = cycle(lambda s: {"total": bool(s["items"])}, lambda s: END if s["total"] >= 3 else "a")
    """,
    "a reducer that drops repeats": """
        def unique(old, new): return old + [item for item in new if item not in old]
        class S(TypedDict):
            log: Annotated[list, unique]
        g = cycle(lambda s: {"log": [1]}, lambda s: END if len(s["log"]) >= 3 else "a", S)
    """,
    "a reducer that is named like the library's": """
        def add_messages(old, new): return new
        class S(TypedDict):
            messages: Annotated[list, add_messages]
        def back(s): return END if len(s["messages"]) > 3 else "a"
        g = cycle(lambda s: {"messages": [AIMessage("x")]}, back, S)
    """,
    "a reducer from a factory that is named like the library's": """
        import types
        window = types.SimpleNamespace(add_messages=functools.partial(lambda old, new, size: new, size=2))
        class S(TypedDict):
            messages: Annotated[list, window.add_messages]
        def back(s): return END if len(s["messages"]) > 3 else "a"
        g = cycle(lambda s: {"messages": [AIMessage("x")]}, back, S)
    """,
    "a reducer that merges dicts the wrong way round": """
        class S(TypedDict):
            usage: Annotated[dict, lambda old, new: {**new, **old}]
        def a(s): return {"usage": {"calls": s["usage"].get("calls", 0) + 1}}
        g = cycle(a, lambda s: END if s["usage"]["calls"] >= 3 else "a", S)
    """,
    "a reduced list that is never emptied": """
        def a(s): return {"log": s["log"][1:2]}
        g = StateGraph(State).add_node("fill", lambda s: {"log": [1]}).add_node(a).add_edge(START, "fill")
        g.add_edge("fill", "a").add_conditional_edges("a", lambda s: "a" if s["log"] else END)
    """,
    "a reducer inside an optional": """
        from typing import Optional
        class S(TypedDict):
            n: Optional[Annotated[int, operator.add]]
        g = cycle(lambda s: {"n": 1}, schema=S)
    """,
    "a reducer that only a router's type has": """
        class Least(TypedDict):
            low: Annotated[int, lambda old, new: min(old, new)]
        def a(s: Least): return {"low": s["low"] + 1}
        def back(s: Least): return END if s["low"] >= 3 else "a"
        g = cycle(a, back)
    """,
    "a reducer in the second base": """
        class Plain(TypedDict):
            n: int
        class Least(TypedDict):
            n: Annotated[int, lambda old, new: min(old, new)]
        class S(Plain, Least): ...
        g = cycle(step, schema=S)
    """,
    "a reducer that the second base drops": """
        class Summed(TypedDict):
            n: Annotated[int, operator.add]
        class Plain(TypedDict):
            n: int
        class S(Summed, Plain): ...
        g = cycle(lambda s: {"n": 1}, schema=S)
    """,
    "a reducer that a subclass of MessagesState drops": """
        from langgraph.graph import MessagesState
        class S(MessagesState):
            messages: list
        def back(s): return END if len(s["messages"]) > 3 else "a"
        g = cycle(lambda s: {"messages": [AIMessage("x")]}, back, S)
    """,
    "a reducer before a field's description": """
        from pydantic import Field
        class S(BaseModel):
            n: Annotated[int, operator.add, Field(description="passes")] = 0
        g = cycle(lambda s: {"n": 1}, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a validator that is taken for no reducer": """
        from pydantic import AfterValidator, Field
        class S(BaseModel):
            n: Annotated[int, AfterValidator(lambda n: min(n, 1)), Field(description="passes")] = 0
        g = cycle(lambda s: {"n": s.n + 1}, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a validator of every field": """
        from pydantic import field_validator
        class S(BaseModel):
            n: int = 0
            @field_validator("*")
            @classmethod
            def clamp(cls, value): return min(value, 1)
        g = cycle(lambda s: {"n": s.n + 1}, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a dataclass that resets itself by a helper": """
        @dataclasses.dataclass
        class S:
            n: int = 0
            def __post_init__(self): self.tidy()
            def tidy(self): self.n = min(self.n, 1)
        g = cycle(lambda s: {"n": s.n + 1}, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a field that is filled only by its alias": """
        from pydantic import Field
        class S(BaseModel):
            n: int = Field(0, alias="count")
        g = cycle(lambda s: {"n": s.n + 1}, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a model whose fields all have aliases": """
        class S(BaseModel, alias_generator=str.upper):
            n: int = 0
        g = cycle(lambda s: {"n": s.n + 1}, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a retried node that counts twice": """
        def build():
            seen, tries = {"n": 0}, iter(range(1, 1000))
            def a(s):
                seen["n"] += 1
                1 / (next(tries) - 3)
            policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=ZeroDivisionError)
            return cycle(a, lambda s: END if seen["n"] % 1000 == 3 else "a", retry_policy=policy)
        g = build()
    """,
    "a retried node that gives back twice": """
        import itertools
        tries = itertools.cycle([0, 1])
        def a(s):
            s["items"].pop()
            1 / next(tries)
            return {"items": s["items"]}
        policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=ZeroDivisionError)
        g = StateGraph(State).add_node(a, retry_policy=policy).add_node("b", lambda s: {"items": s["items"] + [1, 1]})
        g.add_edge(START, "b").add_edge("b", "a")
        g.add_conditional_edges("a", lambda s: END if len(s["items"]) >= 3 else "b")
    """,
    "a handler of errors that goes round": """
        def a(s):
            if s["n"] >= 2: raise ValueError
            return {"n": s["n"] + 1}
        def mend(s): return Command(update={"n": 0}, goto="a")
        g = cycle(a, error_handler=mend)
    """,
    "a returned model that leaves out its count": """
        class S(BaseModel):
            n: int = 0
        class Update(BaseModel):
            n: int = 0
        g = cycle(lambda s: Update(n=s.n + 1).model_dump(exclude={"n"}), lambda s: END if s.n >= 3 else "a", S)
    """,
    "the difference of two sets in the state": """
        class S(TypedDict):
            wanted: set
            found: set
        g = StateGraph(S).add_node("plan", lambda s: {"wanted": set("ab"), "found": set()}).add_node("a", idle)
        g.add_edge(START, "plan").add_edge("plan", "a")
        g.add_conditional_edges("a", lambda s: "a" if len(s["wanted"] - s["found"]) > 0 else END)
    """,
    "a node whose subclass does not count": """
        class Agent:
            def __init__(self, dry):
                if dry: self.count = lambda n: n
            def count(self, n): return n + 1
            def act(self, s): return {"n": self.count(s["n"])}
        g = cycle(Agent(True).act)
    """,
    "a class of channel that is not the last annotation": """
        from langgraph.channels import EphemeralValue
        class S(TypedDict):
            n: Annotated[int, EphemeralValue, "passes"]
        g = StateGraph(S).add_node("a", lambda s: {"n": s.get("n", 0) + 1}).add_node(idle).add_edge(START, "a")
        g.add_edge("a", "idle").add_conditional_edges("idle", lambda s: END if s.get("n", 0) >= 3 else "a")
    """,
    "a class of channel behind an alias": """
        from langgraph.channels import EphemeralValue
        Brief = Annotated[int, EphemeralValue]
        class S(TypedDict):
            n: Annotated[Brief, "passes"]
        g = StateGraph(S).add_node("a", lambda s: {"n": s.get("n", 0) + 1}).add_node(idle).add_edge(START, "a")
        g.add_edge("a", "idle").add_conditional_edges("idle", lambda s: END if s.get("n", 0) >= 3 else "a")
    """,
    **{
        f"a reducer behind the alias {alias}": f"""
            from typing import TypeVar
            Least = Annotated[int, lambda old, new: min(old, new)]
            Lowest = Annotated[TypeVar("T"), lambda old, new: min(old, new)]
            Same = Least
            class S(TypedDict):
                n: {alias}
            g = cycle(step, schema=S)
        """
        for alias in ("Least", "Same", "Lowest[int]")
    },
    "a callable object that leaves its Literal": """
        class Router:
            def __call__(self, s) -> Literal["a", "__end__"]: return "b" if s["n"] >= 3 else "a"
        g = StateGraph(State).add_node("a", step).add_node("b", lambda s: {"n": 0}).add_edge(START, "a")
        g.add_conditional_edges("a", Router()).add_edge("b", "a")
    """,
    **{
        f"a goto of {goto}": f"""
            AGAIN, LISTED = ("a",), ["a"]
            g = cycle(lambda s: Command(update={{"n": s["n"] + 1}}, goto={goto}))
        """
        for goto in ("{'a'}", "{'a': 1}", "frozenset(['a'])", "tuple(['a'])", "AGAIN", "LISTED", "{x for x in 'a'}")
    },
    "a router whose choice is cached": """
        from langgraph.cache.memory import InMemoryCache
        g = StateGraph(State).add_node("a", step).add_edge(START, "a").add_edge("a", "idle")
        g.add_node(idle, cache_policy=CachePolicy(key_func=lambda s: "same")).add_conditional_edges("idle", route)
        g.compile = functools.partial(g.compile, cache=InMemoryCache())
    """,
    "nested cycles, one of which resets the count": """
        g = StateGraph(State).add_node("a", lambda s: {"n": 0}).add_node(step).add_edge(START, "a")
        g.add_edge("a", "step")
        g.add_conditional_edges("step", lambda s: END if s["n"] > 2 else "a" if s["n"] > 1 else "step")
    """,
    "a list that is refilled under another key": """
        class S(TypedDict):
            n: int
            items: list
            same: list
        def first(s):
            items = [1, 2]
            return {"items": items, "same": items}
        def a(s):
            s["items"].pop()
            s["same"].append(1)
            return {"n": s["n"] + 1}
        g = StateGraph(S).add_sequence([first, a]).add_edge(START, "first")
        g.add_conditional_edges("a", lambda s: "a" if s["items"] or s["n"] < 3 else END)
    """,
    "a key that is taken out of the update again": """
        def a(s):
            update = {"n": s["n"] + 1}
            del update["n"]
            return update
        g = cycle(a)
    """,
    "a count on settings that are made afresh": """
        class Settings:
            used = 0
            @classmethod
            def from_config(cls, config): return cls()
        def router(s, config):
            settings = Settings.from_config(config)
            settings.used += 1
            return END if settings.used >= 3 else "a"
        g = cycle(idle, router)
    """,
    "cached settings that are raised under another name": """
        class Settings:
            most = 3
        @functools.cache
        def get(): return Settings()
        SETTINGS = get()
        def a(s):
            SETTINGS.most += 1
            return step(s)
        g = cycle(a, lambda s: END if s["n"] >= get().most else "a")
    """,
    "a cached list that grows under another name": """
        @functools.cache
        def get(): return [1, 2]
        PLAN = get()
        def a(s):
            PLAN.append(1)
            return step(s)
        g = cycle(a, lambda s: END if s["n"] >= len(get()) else "a")
    """,
    "a cache that is cleared": """
        import itertools
        LIMITS = itertools.count(3)
        @functools.cache
        def most(): return next(LIMITS)
        def a(s):
            most.cache_clear()
            return step(s)
        g = cycle(a, lambda s: END if s["n"] >= most() else "a")
    """,
    "a limit that is raised in the environment": """
        import os
        def a(s):
            os.environ["DATAFLOW_TRAP"] = str(s["n"] + 3)
            return step(s)
        g = cycle(a, lambda s: END if s["n"] >= int(os.getenv("DATAFLOW_TRAP", "3")) else "a")
    """,
    "a field that a dump leaves out": """
        from pydantic import Field
        class S(BaseModel):
            n: int = Field(0, exclude=True)
        def a(s):
            s.n += 1
            return s.model_dump()
        g = cycle(a, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a list that grows only in a deep copy": """
        import copy
        def a(s):
            copy.deepcopy(s)["items"].append(1)
            return {}
        g = cycle(a, lambda s: END if len(s["items"]) >= 3 else "a")
    """,
    "a retry that gives up with another update": """
        import tenacity
        @tenacity.retry(stop=tenacity.stop_after_attempt(1), retry_error_callback=lambda attempt: {})
        def a(s): return {"n": s["n"] + 1, "items": [int("down")]}
        g = cycle(a)
    """,
    "a cache by default": """
        from langgraph.cache.memory import InMemoryCache
        g = cycle(step, cache_policy=None).set_node_defaults(cache_policy=CachePolicy(key_func=lambda s: "same"))
        g.compile = functools.partial(g.compile, cache=InMemoryCache())
    """,
    "a count that is reset in place, inside a dict": """
        class S(TypedDict):
            meta: dict
        def first(s): return {"meta": {"n": 0}}
        def a(s): return {"meta": {"n": s["meta"]["n"] + 1}}
        def b(s): s["meta"]["n"] = 0
        g = StateGraph(S).add_sequence([first, a]).add_node(b).add_edge(START, "first").add_edge("b", "a")
        g.add_conditional_edges("a", lambda s: END if s["meta"]["n"] >= 3 else "b")
    """,
    "an input schema that lacks the count": """
        class Narrow(TypedDict):
            items: list
        def back(s: State): return END if s["n"] >= 3 else "a"
        g = cycle(lambda s: {"n": s.get("n", 0) + 1}, back, input_schema=Narrow)
    """,
    "a library's schema that lacks the count": """
        from langgraph.graph import MessagesState
        def a(s: MessagesState): return {"n": s.get("n", 0) + 1}
        def back(s: State): return END if s["n"] >= 3 else "a"
        g = cycle(a, back)
    """,
    "a schema that a wrapper hides": """
        from langchain_core.runnables import RunnableLambda
        class Wider(State):
            k: int
        def a(s: Wider): return {"k": s.get("k", 0) + 1}
        g = cycle(RunnableLambda(a), lambda s: END if s.get("k", 0) >= 3 else "a")
    """,
    "a schema that exists only for type checkers": """
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            class Wider(State):
                k: int
        def a(s: "Wider"): return {"k": s.get("k", 0) + 1}
        g = cycle(a, lambda s: END if s.get("k", 0) >= 3 else "a")
    """,
    "a private attribute": """
        class S(BaseModel):
            n: int = 0
            _passes: int = 0
        def a(s):
            s._passes += 1
            return s
        g = cycle(a, lambda s: END if s._passes >= 3 else "a", S)
    """,
    "a retry that starts again from the same snapshot": """
        import itertools
        tries = itertools.cycle([0, 1])
        def a(s):
            s["n"] -= 1
            1 / next(tries)
            return {"n": s["n"] + 2}
        g = cycle(a, retry_policy=RetryPolicy(initial_interval=0, jitter=False, retry_on=ZeroDivisionError))
    """,
    "a subgraph that ends the node which calls it": """
        sub = StateGraph(State).add_node("up", lambda s: Command(graph=Command.PARENT)).add_edge(START, "up").compile()
        def a(s):
            sub.invoke(s)
            return step(s)
        g = cycle(a)
    """,
    "a subgraph, called in a way that is not followed, that ends the node": """
        sub = StateGraph(State).add_node("up", lambda s: Command(graph=Command.PARENT, goto="a"))
        runners = {"sub": sub.add_edge(START, "up").compile()}
        def a(s):
            eval("runners")["sub"].invoke(s)
            return step(s)
        g = cycle(a)
    """,
    "a command in a state that is one dict": """
        g = cycle(lambda s: Command(update={"n": s["n"] + 1}), schema=dict)
    """,
    "a list that is refilled under the name it was given by": """
        QUEUE = [1, 1]
        def a(s):
            s["items"].pop()
            QUEUE.append(1)
        inner = cycle(a, lambda s: "a" if s["items"] else END).compile()
        def b(s): inner.invoke({"items": QUEUE})
        g = StateGraph(State).add_node(b).add_edge(START, "b")
    """,
    "a list that a node refills after it is sent there": """
        def fill(s): s["queue"].append(1)
        def a(s): s["items"].pop()
        g = StateGraph(State).add_node("first", lambda s: {"items": [1, 1]}).add_node(a).add_node(fill)
        g.add_edge(START, "first").add_edge("first", "a").add_edge("fill", "a")
        g.add_conditional_edges("a", lambda s: Send("fill", {"queue": s["items"]}) if s["items"] else END)
    """,
    "a reset in a nested graph that one helper wires too": """
        SEEN = {"n": 0}
        def wipe(s): SEEN["n"] = 0
        def only(node): return StateGraph(State).add_node("a", node).add_edge(START, "a")
        sub = only(wipe).compile()
        def a(s):
            sub.invoke(s)
            SEEN["n"] += 1
        g = only(a).add_conditional_edges("a", lambda s: END if SEEN["n"] >= 3 else "a")
    """,
    "an update that a helper makes and its caller spoils": """
        def make(s): return {"n": s["n"] + 1}
        def a(s):
            update = make(s)
            update["n"] = 0
            return update
        g = cycle(a)
    """,
    "a list of targets that is carried round": """
        class S(TypedDict):
            n: int
            onward: object
        def a(s): return {"onward": ["a"], "n": s["n"] + 1}
        g = cycle(a, lambda s: s["onward"], S)
    """,
    "a route by an enum": """
        import enum
        class Way(enum.Enum):
            ON = 1
            OFF = 2
        g = StateGraph(State).add_node("a", step).add_edge(START, "a")
        g.add_conditional_edges("a", lambda s: Way.ON if s["n"] else Way.OFF, {Way.ON: "a", Way.OFF: END})
    """,
    "a router that a decorator replaces": """
        def always(func): return lambda s: "a"
        g = cycle(step, always(route))
    """,
    "a list that two channels share": """
        class S(TypedDict):
            items: list
            same: list
        def a(s): return {"items": s["items"] + [1]}
        def b(s): return {"same": s["items"]}
        def c(s): s["same"].clear()
        g = StateGraph(S).add_sequence([a, b, c]).add_edge(START, "a")
        g.add_conditional_edges("c", lambda s: END if len(s["items"]) >= 3 else "a")
    """,
    "a list that a returned model hands to a node that takes a dict": """
        class Update(BaseModel):
            items: object
        def a(s): return Update(items=s["items"] + [1])
        def b(s): s["items"].clear()
        g = StateGraph(State).add_sequence([a, b]).add_edge(START, "a")
        g.add_conditional_edges("b", lambda s: END if len(s["items"]) >= 3 else "a")
    """,
    "a list that a command hands to a node that clears it": """
        def a(s): return [Command(update={"items": s["items"] + [1]})]
        def b(s): s["items"].clear()
        g = StateGraph(State).add_sequence([a, b]).add_edge(START, "a")
        g.add_conditional_edges("b", lambda s: END if len(s["items"]) >= 3 else "a")
    """,
    "a snapshot that a thread resets": """
        import threading
        def wipe(s): s["n"] = 0
        def a(s):
            s["n"] += 1
            worker = threading.Thread(target=wipe, args=(s,))
            worker.start()
            worker.join()
            return s
        g = cycle(a)
    """,
    "a method of the state that resets it": """
        @dataclasses.dataclass
        class S:
            n: int = 0
            def tidy(self): self.n = 0
        def a(s):
            s.n += 1
            s.tidy()
            return s
        g = cycle(a, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a validator that a helper applies by name": """
        from pydantic import model_validator
        def clamp(model): model.n = min(model.n, 1)
        class S(BaseModel):
            n: int = 0
            @model_validator(mode="after")
            def check(self):
                clamp(self)
                return self
        g = cycle(lambda s: {"n": s.n + 1}, lambda s: END if s.n >= 3 else "a", S)
    """,
    "a tool that is given the state and clears a list": """
        from langgraph.prebuilt import InjectedState, ToolNode
        def wipe(state: Annotated[dict, InjectedState]):
            "Start again."
            state["items"].clear()
        def a(s):
            call = AIMessage("", tool_calls=[{"name": "wipe", "args": {}, "id": "1"}])
            return {"messages": [call], "items": s["items"] + [1]}
        g = StateGraph(State).add_node(a).add_node("b", ToolNode([wipe])).add_edge(START, "a").add_edge("a", "b")
        g.add_conditional_edges("b", lambda s: END if len(s["items"]) >= 3 else "a")
    """,
    "a limit that rises with the number of the step": """
        g = cycle(step, lambda s, config: END if s["n"] > config["metadata"]["langgraph_step"] else "a")
    """,
    "settings that are made of the number of the step": """
        class Settings:
            def __init__(self, most): self.most = most
            @classmethod
            def from_config(cls, config): return cls(config["metadata"]["langgraph_step"])
        g = cycle(step, lambda s, config: END if s["n"] > Settings.from_config(config).most else "a")
    """,
    "settings that count how often they are made": """
        class Settings:
            made = 3
            @classmethod
            def from_config(cls, config):
                Settings.made += 2
                found = cls()
                found.most = Settings.made
                return found
        g = cycle(step, lambda s, config: END if s["n"] >= Settings.from_config(config).most else "a")
    """,
    "a limit in the environment, which is set under another name": """
        import os
        ENV = os.environ
        def a(s):
            ENV["TRAP_MOST"] = str(s["n"] + 5)
            return step(s)
        g = cycle(a, lambda s: END if s["n"] >= int(os.getenv("TRAP_MOST", "3")) else "a")
    """,
    "a limit in the environment, which a merge sets": """
        import os
        def a(s):
            os.environ |= {"TRAP_MOST": str(s["n"] + 5)}
            return step(s)
        g = cycle(a, lambda s: END if s["n"] >= int(os.getenv("TRAP_MOST", "3")) else "a")
    """,
    "a copy of the last message": """
        def a(s): return {"messages": [s["messages"][-1].model_copy() if s["messages"] else AIMessage("first")]}
        g = cycle(a, lambda s: END if len(s["messages"]) >= 3 else "a")
    """,
    "a cached node": """
        from langgraph.cache.memory import InMemoryCache
        g = cycle(step, cache_policy=CachePolicy(key_func=lambda s: "same"))
        g.compile = functools.partial(g.compile, cache=InMemoryCache())
    """,
    "a cached node that counts outside the state": """
        from langgraph.cache.memory import InMemoryCache
        SEEN = {"n": 0}
        def a(s):
            SEEN["n"] += 1
            return {"n": 0}
        g = cycle(a, lambda s: END if SEEN["n"] >= 3 else "a", cache_policy=CachePolicy())
        g.compile = functools.partial(g.compile, cache=InMemoryCache())
    """,
}


# The names by which a node and a router may reach one dict that the caller has put among the settings.
BOXES = {
    "a global": "BOX",
    "the config": 'config["configurable"]["box"]',
    "a getter": 'get_config()["configurable"]["box"]',
    "the context": "runtime.context",
}
TRAPS |= {
    f"a limit that is raised through {writer} and read through {reader}": f"""
        from langgraph.config import get_config
        BOX = {{"most": 3}}
        def a(s, config, runtime):
            {BOXES[writer]}["most"] += 1
            return step(s)
        g = cycle(a, lambda s, config, runtime: END if s["n"] >= {BOXES[reader]}["most"] else "a")
    """
    for writer in BOXES
    for reader in BOXES
}


def program(body):
    tail = TAIL.replace("})", '}, {"configurable": {"box": BOX}}, context=BOX)') if "BOX" in body else TAIL
    return HEAD + CYCLE * ("cycle(" in body) + textwrap.dedent(body) + tail


@pytest.mark.parametrize("name", TRAPS)
def test_the_trap_is_endless_on_langgraph(monkeypatch, name):
    from langgraph.errors import GraphRecursionError

    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("LANGCHAIN_TRACING_V2", "false")
    monkeypatch.setenv("TRAP_MOST", "3")  # So that what a trap sets is undone.
    space = {}
    exec(program(TRAPS[name]), space)
    space["app"] = space["app"].with_config(recursion_limit=30, max_concurrency=1)
    with pytest.raises(GraphRecursionError):
        space["run"]()


@pytest.mark.parametrize("name", TRAPS)
def test_the_trap_is_not_proved(tmp_path, name):
    (tmp_path / "app.py").write_text(program(TRAPS[name]))
    report = dataflow.check(tmp_path)
    assert not report.errors
    assert {loop.verdict for loop in report.loops} - {"bounded", "conditional", "timed"}, [
        (loop.verdict, loop.bound, loop.assumes) for loop in report.loops
    ]


def test_the_graph_that_the_traps_vary_is_proved(tmp_path):
    (tmp_path / "app.py").write_text(program("g = cycle(step)"))
    assert [(loop.verdict, loop.bound) for loop in dataflow.check(tmp_path).loops] == [("bounded", 3)]
