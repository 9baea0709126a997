"""Run the manual. The blocks of a page run in order, in a folder that holds only a copy of examples/.

| A block of | Is |
|---|---|
| `python` | Run, in the page's one namespace. If its first line is a name, as in `# app.py`, it is saved as that. |
| `sh` | Run, and each command must succeed |
| `console` | Run, and each `$ command` must print what follows it, where `...` stands for any text |
| `json`, `jsonl`, `toml`, `yaml` | Parsed |

A block inside an HTML comment runs too, which lets a page set up what it does not show. One that cannot run
has `<!-- not run: the reason -->` on the line above it.
"""

import doctest
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

import dataflow
from dataflow.analysis.rules import RULES

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RULES_PAGE = ROOT / "docs" / "rules.md"

FENCE = re.compile(r"(<!-- not run: [^\n]+ -->\s*)?^( *)```(\w*)\n(.*?)^\2```$", re.DOTALL | re.MULTILINE)
PARSERS = {
    "json": json.loads,
    "jsonl": lambda text: list(map(json.loads, text.splitlines())),
    "toml": tomllib.loads,
    "yaml": yaml.safe_load,
}
PICTURES = ("text", "diff", "mermaid")


class Block(NamedTuple):
    language: str
    text: str
    line: int


def blocks_in(markdown):
    return [
        Block(found[3], textwrap.dedent(found[4]), markdown.count("\n", 0, found.start(4)))
        for found in FENCE.finditer(markdown)
        if not found[1]
    ]


def shell(script):
    done = subprocess.run(
        ["sh", "-ec", script], input="", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300
    )
    return done.returncode, done.stdout


def run_page(markdown, scratch):
    namespace = {"__name__": "__main__"}
    for language, text, line in blocks_in(markdown):
        if language == "python" and (name := re.match(r"# (\S+\.py)\n", text)):
            compile(text, name[1], "exec")
            Path(name[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(name[1]).write_text(text[name.end() :], encoding="utf-8")
        elif language == "python":
            # In a file, as the checker reads a guard's source, and at the page's own line numbers.
            (source := scratch / f"line_{line}.py").write_text("\n" * line + text, encoding="utf-8")
            exec(compile(source.read_bytes(), source, "exec"), namespace)
        elif language == "sh":
            status, output = shell(text)
            assert status == 0, f"the block at line {line} failed:\n{output}"
        elif language == "console":
            _, *commands = re.split(r"^\$ ((?:.*\\\n)*.*\n)", text, flags=re.MULTILINE)
            assert commands, f"the block at line {line} has no `$ command`"
            for command, shown in zip(commands[::2], commands[1::2], strict=True):
                _, output = shell(command)
                same = doctest.OutputChecker().check_output(shown.rstrip(), output.rstrip(), doctest.ELLIPSIS)
                assert same, f"in the block at line {line}, {command}printed:\n{output}"
        elif language not in PICTURES:
            assert language in PARSERS, f"the block at line {line} is in {language!r}, which nothing here checks"
            PARSERS[language](text)


@pytest.fixture
def run(project, monkeypatch, tmp_path_factory):
    shutil.copytree(ROOT / "examples", "examples")
    (project / ".gitignore").write_text("examples/\n")
    monkeypatch.syspath_prepend(project)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    # No page may install a package or call a real model.
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    yield lambda markdown: run_page(markdown, tmp_path_factory.mktemp("blocks"))
    for file in project.rglob("*.py"):
        if getattr(sys.modules.get(file.stem), "__file__", None) == str(file):
            del sys.modules[file.stem]


@pytest.mark.parametrize("page", [page for page in PAGES if page != RULES_PAGE], ids=lambda page: page.name)
def test_the_blocks_of_a_page_run(page, run):
    run(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    "block", ["python\nassert False", "sh\nfalse\ntrue", "console\n$ echo 1\n2", "json\n{", "py\npass"]
)
def test_a_wrong_block_fails_unless_it_is_marked(block, run):
    with pytest.raises((AssertionError, ValueError)):
        run(f"```{block}\n```\n")
    run(f"<!-- not run: it is wrong -->\n```{block}\n```\n")


# What each rule's text tells the reader to do to its example: the old text, and the new.
MENDS = {
    "defeated-cap": [
        ("while attempts < 5:\n", "while attempts < 5:\n    attempts += 1\n"),
        ("while attempts < 5:", "for attempt in range(5):"),
    ],
    "no-exit": [("lambda i, x: True", 'lambda i, x: not x["approved"], max_loop=5')],
    "unbounded-loop": [("while True:", "for turn in range(20):")],
    "no-cap": [("while max(scores) < 0.9:", "for turn in range(20):")],
    "unreachable-cap": [('"recursion_limit": 25', '"recursion_limit": 60'), (">= 50", ">= 20")],
    "never-runs": [("[writer, critic]", "[writer, critic], lambda i, x: i < 3")],
    "unreachable-node": [
        ('.edge("writer", END).edge("critic", "writer")', '.edge("writer", "critic").edge("critic", END)')
    ],
    "optional-cap": [("max_turns=None", "max_turns=20")],
    "too-many-calls": [("range(10)", "range(6)")],
}


def report_on(example, rule):
    names = "from dataflow import END, START, Topology, WhileLoopPipeline\nfrom agents import critic, llm, writer\n"
    Path("example.py").write_text(f"{names}def main(prompt, messages):\n{textwrap.indent(example, '    ')}")
    report = dataflow.check("example.py", max_calls=20 if rule == "too-many-calls" else None)
    assert not report.errors
    return report


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_finds_its_example_and_accepts_its_mends(rule, project):
    section = RULES_PAGE.read_text(encoding="utf-8").split(f"\n## {rule}\n")[1]
    example = blocks_in(section)[0].text
    report = report_on(example, rule)
    assert ([finding.rule for finding in report.findings], report.ok) == ([rule], False)
    for old, new in MENDS[rule]:
        # A cap that callers can still switch off keeps its note.
        left = [(rule, "note")] if rule == "optional-cap" else []
        assert [(each.rule, each.severity) for each in report_on(example.replace(old, new), rule).findings] == left


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    def prose(path):
        return FENCE.sub("", path.read_text(encoding="utf-8"))

    def leads(file, anchor):
        target = page.parent / file if file else page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]*)#?([^)"]*)', re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if not leads(*link)] == []
