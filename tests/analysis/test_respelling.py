"""Writing a program differently changes no verdict and no numeric bound.

Each test takes a seeded sample of the cases in `cases/*.txt`, and of generated programs. `DATAFLOW_RESPELLINGS=1000`
takes every case, and that many programs.
"""

import ast
import functools
import itertools
import os
import random
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

import dataflow
from tests.analysis.heap_programs import Program, make_program
from tests.analysis.heap_runs import run_program
from tests.analysis.respellings import RESPELLINGS, nodes, respelt, unrelated_module

COUNT = int(os.environ.get("DATAFLOW_RESPELLINGS", "6"))

# Cases that a respelling is known to change. None of them becomes a false proof.
KNOWN_DIFFERENCES = {
    "steps_in_helpers": (
        "endings.txt: the cap is in __iadd__",
        "searches.txt: a delay that doubles up to a ceiling, behind",
    ),
    "casts": ("searches.txt: a delay that doubles up to a ceiling, behind",),
    "temporaries": ("shared_state.txt: a decorator wraps the constructor",),
}


def cases():
    found = []
    for path in sorted((Path(__file__).parent / "cases").glob("*.txt")):
        for block in f"\n{path.read_text()}".split("\n#### ")[1:]:
            header, _, source = block.partition("\n")
            text = f"from outside import ask, llm, log\n{source}\n"
            lines = sorted(loop.lineno for loop in nodes(ast.parse(text), ast.While))
            found.append(Program({"app": text}, tuple(lines), (f"{path.name}: {header}",)))
    # A new case leaves the order of the rest as it is.
    return sorted(found, key=lambda program: random.Random(program.features[0]).random())


def generated():
    for seed in itertools.count():
        program = make_program(seed)
        yield replace(program, features=(f"seed {seed}",))


@pytest.fixture(params=[cases, generated])
def programs(request, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAFLOW_CACHE_DIR", str(tmp_path))
    return request.param()


@functools.cache
def entries(modules, target):
    with tempfile.TemporaryDirectory() as folder:
        Program(dict(modules), (), ()).write(Path(folder))
        report = dataflow.check(Path(folder, target))
    assert not report.errors
    return {loop.line: loop for loop in report.loops if Path(loop.path).name == "app.py"}


def verdicts(program, target=""):
    """Return the verdict on each of a program's loops that is listed, with its bound if that is a number."""
    found = entries(tuple(program.modules.items()), target)
    loops = [found.get(line) for line in program.lines]
    return [loop and (loop.verdict, loop.bound if isinstance(loop.bound, int) else None) for loop in loops]


def assert_alike(pairs, target=""):
    pairs = list(itertools.islice(pairs, COUNT))
    assert any(any(verdicts(old)) for old, _ in pairs), "no loop was listed"
    changed = [(old, new) for old, new in pairs if verdicts(old) != verdicts(new, target)]
    if changed:
        lines = [f"{old.features[0]}: {verdicts(old)} became {verdicts(new, target)}" for old, new in changed]
        old, new = changed[0]
        pytest.fail("\n".join([*lines, "", str(old), "became", str(new)]), pytrace=False)


def respellings_of(programs, respelling):
    for program in programs:
        if result := respelt(program.modules["app"], program.lines, respelling):
            yield program, replace(program, modules={**program.modules, "app": result[0]}, lines=result[1])


@pytest.mark.parametrize("respelling", RESPELLINGS)
def test_respelling_changes_no_verdict(programs, respelling):
    known = KNOWN_DIFFERENCES.get(respelling.__name__, ())
    assert_alike(respellings_of((one for one in programs if not one.features[0].startswith(known)), respelling))


def test_unrelated_files_change_no_verdict(programs):
    def crowded(program):
        others = {"stranger": unrelated_module(program.modules["app"]), "blank": ""}
        return replace(program, modules=program.modules | others)

    assert_alike((program, crowded(program)) for program in programs)


def test_a_file_alone_gets_the_verdicts_that_it_gets_in_its_folder(programs):
    assert_alike(((program, program) for program in programs if len(program.modules) == 1), target="app.py")


@pytest.mark.parametrize("respelling", RESPELLINGS)
def test_a_respelt_program_runs_as_before(respelling):
    for old, new in itertools.islice(respellings_of(generated(), respelling), COUNT):
        assert [run for _, run in run_program(old, {})] == [run for _, run in run_program(new, {})], f"{old}\n{new}"
