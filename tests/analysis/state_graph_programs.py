"""Generate a cycle with a cap, in one of many spellings, and with parts that may or may not undo it."""

import re
import textwrap
from typing import NamedTuple

HEAD = """
import copy, dataclasses, operator
from typing import Annotated, TypedDict
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import CachePolicy, Command, RetryPolicy, Send
from pydantic import BaseModel

class Box:
    def __init__(self):
        self.count = 0

BOX, TALLY = Box(), {"count": 0}
"""
FIELDS = {
    "n": ("int", "0"),
    "total": ("Annotated[int, operator.add]", "0"),
    "own": ("Annotated[int, lambda old, new: old + new]", "0"),
    "meta": ("dict", "{'count': 0}"),
    "items": ("list", "[]"),
    "log": ("Annotated[list, operator.add]", "[]"),
    "messages": ("Annotated[list, add_messages]", "[]"),
    "note": ("str", "''"),
}
SCHEMAS = {
    "TypedDict": "class {}(TypedDict):",
    "class": "class {}:",
    "dataclass": "@dataclasses.dataclass\nclass {}:",
    "model": "class {}(BaseModel):",
    "dict": "",
}


class Count(NamedTuple):
    """How a count is read, and the bodies of nodes that step it and that set it back. `s<key>` reads the state."""

    read: str
    steps: list[str]
    resets: list[str]


COUNTS = [
    Count(
        "s<n>",
        [
            "return {'n': s<n> + 1}",
            "s<n> += 1\nreturn s",
            "s<n> += 1",
            "update = {}\nupdate['n'] = s<n> + 1\nreturn update",
            "return Command(update={'n': s<n> + 1})",
            "s = copy.deepcopy(s)\ns<n> += 1\nreturn s",
            "return {'n': s<n> + 1} if not ask() else {'note': 'skipped'}",
            "s<n> += 2\nflaky()\nreturn s",
        ],
        ["return {'n': 0}", "s<n> = 0", "s<n> = 0\nreturn s", "s<n> -= 1\nflaky()\nreturn s", "return {'n': s<n>}"],
    ),
    Count("s<total>", ["return {'total': 1}", "return {'total': s<total> + 1}"], ["return {'total': -1}", "return s"]),
    Count("s<own>", ["return {'own': 1}", "return {'own': 2}"], ["return {'own': -1}", "return s"]),
    Count(
        "s<meta>['count']",
        [
            "return {'meta': {'count': s<meta>['count'] + 1}}",
            "s<meta>['count'] += 1",
            "s<meta>['count'] += 1\nreturn {'meta': s<meta>}",
            "return {'meta': {**s<meta>, 'count': s<meta>['count'] + 1}}",
        ],
        ["s<meta>['count'] = 0", "s<meta>.update(count=0)", "return {'meta': {'count': 0}}", "dict(s<meta>).clear()"],
    ),
    Count(
        "len(s<items>)",
        ["return {'items': s<items> + [1]}", "s<items>.append(1)", "s<items>.append(1)\nreturn {'items': s<items>}"],
        ["s<items>.clear()", "del s<items>[:1]", "return {'items': []}", "list(s<items>).clear()"],
    ),
    Count("len(s<log>)", ["return {'log': [1]}", "s<log>.append(1)"], ["s<log>.clear()", "return {'log': []}"]),
    Count(
        "len(s<messages>)",
        ["return {'messages': [AIMessage('x')]}", "return {'messages': [AIMessage('x', id='1')]}"],
        ["s<messages>.clear()", "return {'messages': s<messages>[-1:]}"],
    ),
    Count("TALLY['count']", ["TALLY['count'] += 1"], ["TALLY['count'] = 0", "TALLY['other'] = 0"]),
    Count("BOX.count", ["BOX.count += 1"], ["BOX.count = 0", "Box().count = 0"]),
]
IDLE = ["return None", "return {'note': 'seen'}", "return s", "ask()"]
# How a function `{0}` becomes the node of that name.
NODES = [
    *["g.add_node('{0}', {0})"] * 8,
    "g.add_node('{0}', RunnableLambda({0}))",
    "g.add_node('{0}', {0}, input_schema=Narrow)",
    "g.add_node('{0}', {0}, retry_policy=RetryPolicy(initial_interval=0, jitter=False, retry_on=OSError))",
    "g.add_node('{0}', {0}, cache_policy=CachePolicy(key_func=lambda s: 'same'))",
    "g.add_node('{0}', {0}, defer=True)",
    "g.add_node('{0}', StateGraph(State).add_node('in_{0}', {0}).add_edge(START, 'in_{0}').compile())",
    "inner_{0} = StateGraph(State).add_node('in_{0}', {0}).add_edge(START, 'in_{0}').compile()\n"
    "g.add_node('{0}', lambda s: inner_{0}.invoke(s))",
    "up_{0} = StateGraph(State).add_node('up', lambda s: Command(graph=Command.PARENT, goto='a'))\n"
    "up_{0} = up_{0}.add_edge(START, 'up').compile()\n"
    "def outer_{0}(s):\n    if not ask():\n        up_{0}.invoke(s)\n    return {0}(s)\n"
    "g.add_node('{0}', outer_{0})",
]
SHAPES = [
    "g.add_edge('a', 'b').add_conditional_edges('b', route, ['a', END])",
    "g.add_edge('a', 'b').add_conditional_edges('b', route)",
    "g.add_conditional_edges('a', route, {'a': 'b', END: END}).add_edge('b', 'a')",
    "g.add_conditional_edges('a', route).add_edge('a', 'b')",
    "g.add_node('c', lambda s: None).add_edge('a', 'b').add_edge('a', 'c').add_conditional_edges('c', route)",
    "g.add_node('c', lambda s: None).add_node('d', lambda s: None).add_edge('a', 'b').add_edge('a', 'c')\n"
    "g.add_edge(['b', 'c'], 'd').add_conditional_edges('d', route)",
    "g.add_node('c', lambda s: Command(goto=route(s))).add_edge('a', 'b').add_edge('b', 'c')",
    "g.add_conditional_edges('a', lambda s: Send('b', s)).add_conditional_edges('b', route)",
]
CALLS = [
    *["yield app.stream(INPUT, CONFIG, stream_mode='debug')"] * 6,
    "yield app.stream(INPUT, CONFIG, stream_mode='debug')\n"
    "yield app.stream(Command(goto='a', update={'n': -4, 'total': -9}), CONFIG, stream_mode='debug')",
    "yield app.stream(INPUT, CONFIG, stream_mode='debug')\n"
    "app.update_state(CONFIG, {'n': -4, 'total': -9}, as_node='b')\n"
    "yield app.stream(None, CONFIG, stream_mode='debug')",
]


def program(rng):
    """`ask` and `flaky` are unseen. `calls` yields a stream for each call of the graph, which takes `CONFIG`."""
    schema, count, calls = rng.choice(list(SCHEMAS)), rng.choice(COUNTS), rng.choice(CALLS)
    bodies = {"a": rng.choice(count.steps), "b": rng.choice(rng.choice([count.resets, IDLE, IDLE]))}
    test = f"{count.read} {rng.choice(['>=', '>=', '>', '=='])} {rng.randint(1, 4)}"
    side_effect = rng.choice(["", "", "", rng.choice(count.resets).split("\n")[0]])
    bodies["route"] = f"done = {test} or ask()\n{'' if 'return' in side_effect else side_effect}\n"
    bodies["route"] += "return END if done else 'a'"
    lines = [HEAD, _schema(schema, "State", FIELDS), _schema(schema, "Narrow", {"note": FIELDS["note"]})]
    for name, body in bodies.items():
        annotation = ": State" if rng.random() < 0.5 else ""
        lines.append(f"def {name}(s{annotation}):\n{textwrap.indent(body, '    ')}")
    lines += ["g = StateGraph(State).add_edge(START, 'a')", *(rng.choice(NODES).format(name) for name in "ab")]
    saver = "checkpointer=InMemorySaver(), " if "\n" in calls else ""
    lines += [rng.choice(SHAPES), f"app = g.compile({saver}cache=InMemoryCache())"]
    given = ", ".join(f"{key!r}: {start}" for key, (_, start) in FIELDS.items())
    lines.append(f"def calls(CONFIG):\n{textwrap.indent(calls.replace('INPUT', f'{{{given}}}'), '    ')}")
    return re.sub(r"s<(\w+)>", r"s.\1" if schema in ("dataclass", "model") else r"s['\1']", "\n".join(lines))


def _schema(kind, name, fields):
    if kind == "dict":
        return f"{name} = dict"
    return "\n    ".join([SCHEMAS[kind].format(name), *(f"{key}: {hint}" for key, (hint, _) in fields.items())])
