import json
import os
import shutil
from pathlib import Path
from textwrap import indent

import pytest

from tests.projects import BOUNDED, DEFEATED, UNBOUNDED, command, notebook, write

pytestmark = pytest.mark.usefixtures("project")

AGENT = '''\
def solve(llm, task):
    while True:  # Until it is done.
        reply = llm.invoke(f"Do {task!r:>{9}}", """Be
        brief.""", *[0x10, -1.5, b"x", None], **{"a": u"b"})
        if reply.done:
            return reply
'''
# The first version of the format. Every later release must read it, and find that it covers `AGENT` and `DEFEATED`.
PINNED = """\
{
  "format": "dataflow-baseline",
  "version": 1,
  "findings": [
    {"path": "app/agent.py", "scope": "solve", "kind": "runaway", "header": "while True", "fingerprint": "fe3f708a2f233bf8b0c9"},
    {"path": "retry.py", "scope": "run", "kind": "runaway", "header": "while attempts", "fingerprint": "44eae8ad139d7043da0b"}
  ]
}
"""  # noqa: E501


def against_the_baseline(*arguments):
    result = command("check", "--baseline", "known.json", "--format", "json", *arguments)
    return [(found["path"], found["line"]) for found in json.loads(result.stdout)["findings"]], result


@pytest.fixture
def known():
    write({"app/agent.py": AGENT, "retry.py": DEFEATED, "known.json": PINNED})


def test_the_file_is_the_same_from_any_folder(known, project, monkeypatch):
    result = command("check", "--write-baseline", "new.json")
    assert (result.exit_code, Path("new.json").read_text()) == (0, PINNED)
    assert "Wrote 2 findings to the baseline new.json." in result.stdout
    monkeypatch.chdir("app")
    command("check", str(project), "--write-baseline", "new.json")
    assert Path("new.json").read_text() == PINNED
    assert command("check", "..", "--baseline", "../known.json").exit_code == 0


@pytest.mark.parametrize(
    "moved",
    [
        {"app/agent.py": f"import os\n\n{BOUNDED}\n{AGENT}"},
        {"app/agent.py": "class Agent:\n" + indent(AGENT, "    ")},
        {"app/agent.py": AGENT.replace("    ", "\t").replace("\n", "\r\n")},
        {"app/agent.py": AGENT.replace("Until it is done.", "Hm.").replace("if reply.done", "if (\nreply.done\n)")},
        {"app/agent.py": AGENT.replace('"', "'").replace("0x10", "16").replace("u'", "'")},
        {"app/agent.py": AGENT.replace("solve", "work")},
        {"app/agent.py": AGENT.replace("        if", "        print(reply)\n        if")},
        {"app/agent.py": "", "retry.py": f"{AGENT}\n{DEFEATED}"},
        {"app/agent.py": None, "other/name.py": AGENT},
        {"app/agent.py": None, "a.ipynb": notebook("x = 1", AGENT)},
    ],
)
def test_code_that_moved_is_not_new(known, moved):
    write({name: text for name, text in moved.items() if text is not None})
    if moved["app/agent.py"] is None:
        os.remove("app/agent.py")
    new, result = against_the_baseline()
    assert (new, result.exit_code, result.stderr) == ([], 0, "Held back 2 findings in the baseline known.json.\n")


@pytest.mark.parametrize(
    ("added", "place"),
    [
        ({"app/a.py": AGENT}, ("app/a.py", 2)),
        ({"app/agent.py": AGENT.replace("solve", "first") + AGENT}, ("app/agent.py", 2)),
        ({"app/agent.py": AGENT.replace("\n", "\n" + UNBOUNDED.partition("\n")[2], 1)}, ("app/agent.py", 2)),
        ({"app/agent.py": UNBOUNDED}, ("app/agent.py", 2)),
    ],
)
def test_a_copy_or_another_loop_is_new(known, added, place):
    write(added)
    new, result = against_the_baseline()
    assert (new, result.exit_code) == ([place], 1)


def test_a_check_of_one_file_tells_a_copy_from_a_move(known):
    write({"b.py": AGENT})
    new, result = against_the_baseline("b.py")
    assert (new, "no longer" in result.stderr) == ([("b.py", 2)], False)
    write({"app/agent.py": BOUNDED})
    assert against_the_baseline("b.py")[0] == []


def test_a_copy_of_the_project_has_the_same_findings(known, project, tmp_path_factory):
    copy = shutil.copytree(project, tmp_path_factory.mktemp("elsewhere") / "copy")
    assert against_the_baseline(str(copy))[0] == []


def test_entries_that_no_longer_match_are_counted(known):
    write({"retry.py": BOUNDED})
    result = command("check", "--baseline", "known.json")
    assert result.exit_code == 0
    assert "Held back 1 finding in the baseline known.json.\n1 entry no longer matches" in result.stdout
    write({"retry.py": "def ("})
    assert "no longer" not in command("check", "--baseline", "known.json").stdout


def test_another_runaway_rule_is_not_new_and_a_note_that_became_a_warning_is():
    program = (
        "def run(llm, cap=5):\n    n = 0\n    while cap is None or n < cap:\n        llm.invoke()\n        n += 1\n"
    )
    write({"a.py": program, "b.py": DEFEATED})
    command("check", "--write-baseline", "known.json")
    write({"a.py": program.replace("cap=5", "cap=None"), "b.py": DEFEATED.replace("attempts = 0", "attempts = f()")})
    assert against_the_baseline()[0] == [("a.py", 3)]


def test_only_new_findings_are_fixed(known):
    write({"new.py": UNBOUNDED})
    assert command("check", "--fix", "--baseline", "known.json").exit_code == 0
    assert [Path(name).read_text() for name in ("app/agent.py", "retry.py")] == [AGENT, DEFEATED]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "does not exist. Make it with --write-baseline known.json"),
        ("", "is not valid JSON"),
        (b"\xff\x00\x01", "is not valid JSON"),
        (f"<<<<<<< HEAD\n{PINNED}", "is not valid JSON: Expecting value: line 1"),
        ("[]", "is not a baseline"),
        ('{"version": 1, "findings": []}', "is not a baseline"),
        (PINNED.replace('"version": 1', '"version": 2'), "has version 2, and this dataflow reads up to 1"),
        (PINNED.replace('"findings"', '"found"'), 'a list of "findings"'),
        (PINNED.replace('"scope": "run"', '"scope": 3'), 'finding 2 has no text "scope"'),
    ],
)
def test_a_baseline_that_cannot_be_used(content, said):
    write({"a.py": UNBOUNDED, **({} if content is None else {"known.json": content})})
    result = command("check", "--fix", "--baseline", "known.json")
    assert (result.exit_code, result.stdout, Path("a.py").read_text()) == (2, "", UNBOUNDED)
    assert said in result.stderr


@pytest.mark.parametrize(("name", "said"), [("a.py", "would overwrite a.py"), ("a.py/b.json", "cannot be written")])
def test_a_baseline_that_cannot_be_written(name, said):
    write({"a.py": UNBOUNDED})
    result = command("check", "--write-baseline", name)
    assert (result.exit_code, said in result.stderr, Path("a.py").read_text()) == (2, True, UNBOUNDED)


def test_a_function_or_a_script_with_too_many_calls_stays_known_as_it_moves():
    program = "@cache\ndef ask(llm):\n    for _ in range(9):\n        llm.invoke()\n"
    script = "for _ in range(9):\n    llm.invoke()\n"
    write({"a.py": program, "b.py": script})
    assert "Wrote 2 findings" in command("check", "--max-calls", "5", "--write-baseline", "known.json").stdout
    write({"a.py": f"import os\n{program}\n{program.replace('ask', 'again')}", "b.py": f"import os\n{script}"})
    assert against_the_baseline("--max-calls", "5")[0] == [("a.py", 8)]


@pytest.mark.parametrize(("items", "new"), [("range(8)", 0), ("range(9)", 0), ("range(10)", 1), ("iter(int, 1)", 1)])
def test_too_many_calls_is_new_when_the_ceiling_rises(items, new):
    program = "def ask(llm):\n    for _ in {}:\n        llm.invoke()\n"
    write({"a.py": program.format("range(9)")})
    command("check", "--max-calls", "5", "--write-baseline", "known.json")
    write({"a.py": program.format(items)})
    assert against_the_baseline("--max-calls", "5")[0].count(("a.py", 1)) == new


@pytest.mark.parametrize(("calls", "status"), [("", 0), (', "calls": "9"', 2)])
def test_an_entry_may_lack_its_ceiling_but_not_have_a_damaged_one(calls, status):
    write({"a.py": "def ask(llm):\n    for _ in range(9):\n        llm.invoke()\n"})
    command("check", "--max-calls", "5", "--write-baseline", "known.json")
    write({"known.json": Path("known.json").read_text().replace(', "calls": 9', calls)})
    write({"a.py": Path("a.py").read_text().replace("9", "99")})
    assert command("check", "--max-calls", "5", "--baseline", "known.json").exit_code == status


def test_a_recursion_that_is_renamed_stays_known():
    source = "def plan(llm):\n    if llm.invoke('go').more:\n        plan(llm)\n"
    write({"agent.py": source})
    assert "Wrote 1 finding" in command("check", "--write-baseline", "known.json").stdout
    write({"agent.py": source.replace("plan", "solve")})
    assert against_the_baseline()[0] == []
