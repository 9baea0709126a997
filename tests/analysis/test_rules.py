import pytest

from dataflow.analysis.rules import RULES
from tests.analysis.checking import check_source


def findings(body, header="def run(self, limit=None):"):
    text = "\n".join([header, *(f"    {line}" for line in body.split("\n"))])
    return [(finding.rule, finding.severity) for finding in check_source(text).findings]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("while True:\n    llm.invoke('go')", ("no-exit", "error")),
        ("while llm.invoke('go') != 'done':\n    pass", ("unbounded-loop", "warning")),
        (
            "while True:\n    try:\n        return ask()\n    except OSError:\n        log()",
            ("unbounded-loop", "warning"),
        ),
        ("while block := llm.invoke('go'):\n    ask(block.input)", ("unbounded-loop", "warning")),
        ("input = ask()\nwhile llm.invoke(input):\n    pass", ("unbounded-loop", "warning")),
        ("r = ask()\nwhile r.stop_reason == 'tool_use':\n    r = llm.invoke(r)", ("unbounded-loop", "warning")),
        ("while ask():\n    log([one.reply() for one in self.agents])", ("unbounded-loop", "warning")),
        ("while True:\n    if ask().status_code == 429:\n        continue\n    return", ("unbounded-loop", "warning")),
        ("while run_tool_calls(ask()):\n    pass", ("unbounded-loop", "warning")),
        (
            "tries = 0\nwhile tries < 5:\n    while self.key in self.spent:\n        self.key += 1\n"
            "    if not llm.invoke('go'):\n        continue\n    tries += 1",
            ("defeated-cap", "error"),
        ),
        ("steps = 0\nwhile steps < 5:\n    llm.invoke('go')", ("defeated-cap", "error")),
        ("tries = 0\nwhile tries < 5:\n    tries += 1\n    if ask():\n        tries = 0", ("defeated-cap", "error")),
        ("n = 0\nwhile limit is None or n < limit:\n    n += 1\n    llm.invoke('go')", ("optional-cap", "warning")),
        ("n = 0\nwhile self.cap is None or n < self.cap:\n    n += 1\n    llm.invoke('go')", ("optional-cap", "note")),
        ("n = 0\nwhile n > 0:\n    llm.invoke('go')", ("never-runs", "warning")),
    ],
)
def test_a_finding(body, expected):
    assert findings(body) == [expected]


@pytest.mark.parametrize(
    "body",
    [
        "while (line := input()) != 'quit':\n    llm.invoke(line)",
        "while True:\n    llm.invoke(self.inbox.get())",
        "while False:\n    yield",
        "tries = 0\nwhile tries < 5:\n    tries = 0 if ask() else tries + 1",
        "while True:\n    try:\n        return ask()\n    except OSError as e:\n        assert e.errno == 16",
        "while not ask():\n    self.create_agent()",
        "while True:\n    try:\n        return ask()\n    except OSError:\n        self.offset += 512",
        "while chunk := ask():\n    tool_call_index(chunk)\n    parse_tool_call(chunk)",
        "while True:\n    try:\n        llm.invoke(ask())\n    except (KeyboardInterrupt, EOFError):\n        return",
        "while True:\n    llm.invoke(input_())",
        "while not self.messages.empty():\n    llm.invoke(self.messages.get())",
        "while self.keep_warm:\n    sleep(60)\n    llm.invoke('ping')",
        "while True:\n    llm.invoke(ask(input, '> '))",
        "while chunk := ask():\n    match_tool_call_tag(chunk)\n    dump_model(chunk)\n    ModelFactory.create()",
        "while True:\n    try:\n        llm.invoke(next(self.items))\n    except StopIteration:\n        return",
        "try:\n    while True:\n        self.plan.send(llm.invoke('go'))\nexcept StopIteration:\n    pass",
        "from itertools import chain\nwhile ask():\n    log(chain(self.a, self.b))",
        "while True:\n    try:\n        return self.ready.wait(30)\n    except TimeoutError:\n        log()",
        "while True:\n    x = f.read()\n    try:\n        return ask(x)\n    except OSError:\n        pass",
        "while self.running:\n    llm.invoke('go')",
        "while True:\n    yield llm.invoke('go')",
        "while ask().status != 'done':\n    log()",
        "while self.parent:\n    self = self.parent",
        "while True:\n    try:\n        return ask()\n    except InterruptedError:\n        continue",
        "found = 0\nwhile found < 5:\n    if ask():\n        found += 1",
        "for _ in range(3):\n    n = 0\n    while n < 3:\n        n += 1\n        llm.invoke('go')",
    ],
)
def test_no_finding(body):
    assert findings(body) == []


def test_a_model_is_found_through_helpers():
    helpers = "def think():\n    return answer()\ndef answer():\n    return llm.chat.completions.create()\ndef run():"
    assert findings("while think():\n    pass", helpers) == [("unbounded-loop", "warning")]


def test_a_defeated_cap_shows_the_path_and_the_mend():
    report = check_source(
        """
        def run():
            attempts = 0
            while attempts < 5:
                if not llm.invoke("go"):
                    continue
                attempts += 1
        """
    )
    (finding,) = report.findings
    assert (finding.line, finding.column, finding.message) == (5, 5, "`attempts` does not advance on every pass")
    assert finding.help == "move `attempts += 1` (line 8) to the top of the loop"
    assert {remark.line for remark in finding.related} == {6, 7}
    assert not report.ok


@pytest.mark.parametrize("name", ["defeated-cap", "unbounded-loop", "optional-cap"])
def test_a_rule_finds_its_own_example(name):
    example = RULES[name].explanation.split("```python\n")[1].split("```")[0]
    assert [rule for rule, _ in findings(example, "def run():")] == [name]
