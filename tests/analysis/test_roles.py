import ast
import textwrap

import pytest

from dataflow.analysis.facts.program import Program
from dataflow.analysis.roles import Recursion, Roles, may_hold_loops
from dataflow.analysis.roles.scc import cycles
from dataflow.api.scan.serialization import pack, unpack
from dataflow.syntax import known
from dataflow.syntax.index import index_of
from dataflow.syntax.modules import Module, Project

PRELUDE = "import asyncio, requests, time; from outside import ask, llm, log, Message\n"


def read(text, model_calls=(), **others):
    project = Project()
    for name, source in {"app": text, **others}.items():
        project.add(Module(f"{name}.py", project, lambda _, source=source: PRELUDE + textwrap.dedent(source)))
    module = project.modules["app.py"]
    roles = Roles(Program(project.around(module)), model_calls)
    listed = roles.listed(module)
    assert may_hold_loops(module) or not listed
    return roles, listed


def in_function(body, before=""):
    return f"{before}\ndef run(self, items):\n{textwrap.indent(body, '    ')}"


def described(text, **others):
    roles, listed = read(text, **others)
    return [(roles.role(one), roles.agent(one)) for one in listed]


@pytest.mark.parametrize(
    ("before", "call"),
    [
        ("", "llm.invoke(x)"),
        ("", "self.client.chat.completions.create()"),
        ("from litellm import completion as go", "go()"),
        ("import anthropic\nc = anthropic.Anthropic().messages", "c.create()"),
        ("from langchain_openai import ChatOpenAI\nm = ChatOpenAI()", "m(x)"),
        ("from pydantic_ai import Agent\nbot = Agent()", "bot.run_sync(x)"),
        ("", "requests.post(f'{self.base}/chat/completions')"),
        ("URL = 'https://example.com/v1/messages'", "requests.post(URL)"),
        ("", "requests.post(self.url, json={'model': 'm', 'messages': x})"),
        ("def fetch(url):\n    return requests.post(url)", "fetch(self.base + '/api/chat')"),
        ("def one():\n    return two()\ndef two():\n    return llm.invoke('go')", "one()"),
        ("@log\ndef one():\n    return llm.invoke('go')", "one()"),
        ("def one():\n    return llm.invoke('go')", "asyncio.to_thread(one)"),
        ("class A:\n    def __call__(self):\n        llm.invoke('go')\nit = A()", "it()"),
        ("", "asyncio.to_thread(self.client.messages.create, x)"),
    ],
)
def test_a_for_that_calls_a_model(before, call):
    assert described(in_function(f"for x in items:\n    {call}", before)) == [("agent", call.partition("(")[0])]


@pytest.mark.parametrize(
    "body",
    [
        "for x in items:\n    log(x)",
        "for x in items:\n    requests.post('https://example.com/orders', json=x)",
        "for x in items:\n    log(Message.assistant(x), self.llm.get_stream(), self.embed_model.generate(x))",
        "for x in items:\n    run_tool(x)",
        "for x in items:\n    if x:\n        return llm.invoke(x)",
        "for chunk in llm.stream('go'):\n    log(chunk)",
        "for x in items:\n    try:\n        return ask(x)\n    except OSError:\n        pass",
        "for i in range(9):\n    try:\n        return ask(items[i])\n    except OSError:\n        pass",
        "for i in range(9):\n    try:\n        ask()\n    except OSError:\n        pass",
        "for attempt in self.attempts:\n    log(attempt)",
        "from itertools import chain\nfor x in items:\n    log(chain(x, x))",
    ],
)
def test_a_for_over_data_is_not_listed(body):
    assert described(in_function(body)) == []


@pytest.mark.parametrize(
    ("body", "role"),
    [
        ("for _ in range(3):\n    try:\n        return ask()\n    except OSError:\n        pass", "retry"),
        ("for _ in range(3):\n    try:\n        return llm.invoke('go')\n    except:\n        pass", "retry"),
        ("for _ in range(3):\n    if ask().status_code != 429:\n        break", "retry"),
        ("for attempt in range(3):\n    if ask():\n        break", "retry"),
        ("for attempt in Retrying():\n    with attempt:\n        ask()", "retry"),
        ("for d in 1, 2:\n    try:\n        return ask()\n    except OSError:\n        time.sleep(d)", "retry"),
        ("for _ in range(3):\n    if ask():\n        break\n    time.sleep(1)", "poll"),
        ("for _ in range(3):\n    log([one.reply() for one in self.agents])", "agent"),
        ("while ask().status != 'done':\n    time.sleep(1)", "poll"),
        (
            "while 1:\n    try:\n        with log():\n            return ask()\n    except OSError:\n        pass",
            "retry",
        ),
        ("while self.parent:\n    self = self.parent", "data"),
        ("while run_tool_calls(ask()):\n    pass", "agent"),
        ("while llm.invoke(Message.user('go')):\n    pass", "agent"),
        ("while llm.invoke('go'):\n    if self.careful:\n        input()", "agent"),
        ("while not self.stop.is_set():\n    if not llm.invoke('go'):\n        return", "agent"),
        ("while llm.invoke(self.inbox.get_nowait()):\n    pass", "agent"),
        ("while (line := input()) != 'quit':\n    llm.invoke(line)", "interactive"),
        ("while True:\n    llm.invoke(items.pop() if items else input())", "interactive"),
        ("while True:\n    llm.invoke(ask(input, '> '))", "interactive"),
        ("from click import prompt as p\nwhile True:\n    llm.invoke(p())", "interactive"),
        ("while True:\n    llm.invoke(self.inbox.get())", "service"),
        ("while self.running:\n    llm.invoke('go')", "service"),
        ("while self.keep_warm:\n    time.sleep(60)\n    llm.invoke('ping')", "service"),
    ],
)
def test_a_role(body, role):
    roles, (loop,) = read(in_function(body))
    assert (roles.role(loop), roles.waits_for_input(loop)) == (role, role in ("interactive", "service"))


@pytest.mark.parametrize(
    "body",
    [
        "while True:\n    yield llm.invoke('go')",
        "while not self.messages.empty():\n    llm.invoke(self.messages.get())",
        "while True:\n    try:\n        llm.invoke(next(items))\n    except StopIteration:\n        return",
    ],
)
def test_data_may_set_the_pace(body):
    roles, (loop,) = read(in_function(body))
    assert (roles.role(loop), roles.waits_for_input(loop)) == ("data", True)


def test_a_person_attends_only_the_loop_that_asks():
    roles, listed = read(in_function("while task := input():\n    while llm.invoke(task):\n        pass"))
    assert [roles.role(loop) for loop in listed] == ["interactive", "agent"]


def test_one_provider_that_is_a_person_attends_nothing():
    classes = "class Base:\n    def say(self):\n        return llm.invoke('go')\n"
    classes += "class Human(Base):\n    def say(self):\n        return input()\n"
    assert described(f"{classes}def run(it: Base):\n    while it.say():\n        pass") == [("agent", "it.say")]


def test_an_approval_in_a_helper_attends_nothing():
    helper = "def allow(self):\n    return self.auto or input()"
    assert described(in_function("while allow(self):\n    llm.invoke('go')", helper)) == [("agent", "llm.invoke")]


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        ("try:\n    return ask()\nexcept KeyError:\n    log(1)\nexcept OSError:\n    log(2)", ["log(2)"]),
        ("try:\n    return ask()\nexcept KeyError:\n    log(1)\nexcept:\n    log(2)\nfinally:\n    log(3)", ["log(2)"]),
        ("if ask().status_code not in (429, 503):\n    return\nelse:\n    log(1)", ["log(1)"]),
        ("try:\n    return ask()\nexcept OSError:\n    raise", []),
        ("try:\n    return ask()\nexcept OSError as e:\n    assert e.errno == 16", []),
        ("try:\n    return ask()\nexcept OSError:\n    self.offset += 512", []),
        ("try:\n    return self.ready.wait(30)\nexcept TimeoutError:\n    log()", []),
    ],
)
def test_failures(body, lines):
    roles, (loop,) = read(in_function(f"while True:\n{textwrap.indent(body, '    ')}"))
    assert [block.instructions[0].node.lineno for block in roles.failures(loop)] == [
        statement.lineno
        for statement in ast.walk(loop.node)
        if type(statement) is ast.Expr and ast.unparse(statement) in lines
    ]


def test_an_override_in_another_file_reaches_a_model():
    app = "from base import Base\ndef run(it: Base):\n    for _ in range(3):\n        it.run()"
    base = "class Base:\n    def run(self): ..."
    sub = "from base import Base\nclass Sub(Base):\n    def run(self):\n        llm.invoke('go')"
    assert described(app, base=base, sub=sub) == [("agent", "it.run")]
    assert described(app, base=base) == []


def test_an_agents_abstract_step_is_its_turn():
    text = "class {}:\n    def step(self): ...\n    def run(self):\n        while self.step():\n            pass"
    assert [described(text.format(name)) for name in ("BaseAgent", "Parser")] == [
        [("agent", "self.step")],
        [("data", None)],
    ]


def test_a_common_name_alone_reaches_nothing():
    job = "class Job:\n    def execute(self):\n        llm.invoke('go')"
    assert described(in_function("for x in items:\n    self.db.execute(x)", job)) == []


def test_more_model_calls():
    text = in_function("for x in items:\n    oracle.divine(x)", "import oracle")
    assert [len(read(text, names)[1]) for names in ((), ["divine"], ["oracle.*"])] == [0, 1, 1]


def recursions(text, **others):
    roles, listed = read(text, **others)
    assert all(isinstance(one, Recursion) for one in listed)
    return [(one.code.name, sorted(code.name for code in one.cycle), roles.role(one)) for one in listed]


@pytest.mark.parametrize(
    ("text", "role"),
    [
        ("def f():\n    return llm.invoke('go') or f()", "agent"),
        ("@log\ndef f():\n    return llm.invoke('go') or f()", "agent"),
        ("def g():\n    def f():\n        return llm.invoke('go') or f()", "agent"),
        ("class A:\n    @classmethod\n    def f(cls):\n        return llm.invoke('go') or cls.f()", "agent"),
        ("def f():\n    try:\n        return ask()\n    except OSError:\n        return f()", "retry"),
        ("def f(attempt):\n    return ask() or f(attempt + 1)", "retry"),
        ("def f():\n    llm.invoke(input())\n    f()", "interactive"),
    ],
)
def test_a_function_that_calls_itself(text, role):
    assert recursions(text) == [("f", ["f"], role)]


def test_a_cycle_through_two_files():
    app = "import other\ndef f():\n    other.g()"
    other = "from app import f\ndef g():\n    return llm.invoke('go') or f()"
    assert recursions(app, other=other) == [("f", ["f", "g"], "agent")]


def test_a_cycle_through_an_override():
    text = """
        class A:
            def f(self):
                return llm.invoke("go") or self.g()
            def g(self): ...
        class B(A):
            def g(self):
                return super().f()
        """
    assert recursions(text) == [("f", ["f", "g"], "agent"), ("g", ["f", "g"], "agent")]


@pytest.mark.parametrize(
    "text",
    [
        "def f(tree):\n    return [f(child) for child in tree]",
        "class A:\n    def f(self, other):\n        return llm.invoke('go') or other.f()",
        "class A:\n    def f(self, inner: 'A'):\n        return llm.invoke('go') or inner.f()",
        "class A:\n    def f(self): ...\nclass B(A):\n    def f(self):\n        return llm.invoke('go') or super().f()",
        "from . import other\ndef f():\n    return llm.invoke('go') or other.f()",
    ],
)
def test_no_recursion_is_listed(text):
    assert recursions(text, other="@log\ndef f(): ...") == []


def test_an_operator_may_be_a_person():
    roles, (loop,) = read("while 1: pass\nclass UserAgent: ...\ndef typed(x): return input()\ndef other(x): return x")
    _, user, typed, other = loop.header.code.module.scope.descendants()
    people = [known.External("builtins.input"), known.Instance(known.Class(user)), known.Function(typed)]
    assert all(map(roles.is_a_person, people))
    assert not roles.is_a_person(known.Function(other))


def test_a_plain_file_is_not_parsed_again():
    project = Project()
    module = project.add(
        Module("app.py", project, lambda _: "def f(xs):\n    for x in xs:\n        g(x)\ndef g(x): ...")
    )
    assert module.outline
    module.release()
    assert Roles(Program(project)).listed(module) == []
    assert "_tree" not in vars(module)


def test_an_index_is_plain_data():
    index = index_of(ast.parse("import a\nclass B(a.A):\n    def f(self):\n        for x in y:\n            g('/v1')"))
    assert unpack(pack(index)) == index


def test_components():
    graph = {1: [2], 2: [3, 5], 3: [1, 4], 4: [4], 5: [3, 6], 6: []}
    assert sorted(map(sorted, cycles([1], graph.get))) == [[1, 2, 3, 5], [4]]
