"""No run of a generated program outlasts a proof.

    DATAFLOW_HEAP_PROGRAMS=10000 DATAFLOW_HEAP_START=10000 pytest -s tests/analysis/test_heap_programs.py

checks the seeds from 10,000 to 19,999.
"""

import os
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

import dataflow
from tests.analysis.heap_programs import Program, make_program
from tests.analysis.heap_runs import false_claim, run_program

COUNT = int(os.environ.get("DATAFLOW_HEAP_PROGRAMS", "100"))
START = int(os.environ.get("DATAFLOW_HEAP_START", "0"))
# Of the programs that end for every model. Without it, a checker that proves nothing would pass.
LEAST_SHARE_PROVED = 0.4


def checked(program):
    """Return the report's entries for the program's loop, by line."""
    with tempfile.TemporaryDirectory() as folder:
        program.write(Path(folder))
        report = dataflow.check(folder)
    assert not report.errors, f"{report.errors}\n{program}"
    return {loop.line: loop for loop in report.loops if Path(loop.path).name == "app.py" and loop.line in program.lines}


def test_no_run_outlasts_a_proof(tmp_path, monkeypatch):
    monkeypatch.setenv("DATAFLOW_CACHE_DIR", str(tmp_path))
    false, unproved = {}, {}
    ending, proved = Counter(), Counter()  # By feature.
    for seed in range(START, START + COUNT):
        program = make_program(seed)
        try:
            loops = checked(program)
            runs = run_program(program, loops)
        except Exception as error:
            error.add_note(f"seed {seed}\n{program}")
            raise
        if claim := false_claim(loops, runs):
            false[seed] = f"seed {seed}: {claim}"
        elif not any(run.is_endless for _, run in runs):
            ending.update(["all", *program.features])
            if any(run.is_covered for _, run in runs):
                proved.update(["all", *program.features])
            else:
                verdict = next((loop.verdict for loop in loops.values()), "not listed")
                unproved.setdefault(verdict, []).append(seed)

    share = proved["all"] / max(1, ending["all"])
    print(f"\n{COUNT} programs, {len(false)} false claims; {ending['all']} end, {proved['all']} proved ({share:.0%})")
    for verdict, seeds in unproved.items():
        print(f"{len(seeds)} end and are {verdict}, such as the seeds {seeds[:10]}")
    common = [feature for feature in ending if ending[feature] >= 10]
    for feature in sorted(common, key=lambda feature: proved[feature] / ending[feature])[:10]:
        print(f"{proved[feature]} of {ending[feature]} proved with {feature}")
    if false:
        first = min(false)
        pytest.fail("\n".join([*false.values(), "", f"# seed {first}", str(make_program(first))]), pytrace=False)
    if COUNT >= 100:
        assert 0.3 < ending["all"] / COUNT < 0.7
        assert share >= LEAST_SHARE_PROVED


CAPPED = """\
from outside import llm
def run(limit):
    n = 0
    while n < limit:
        n += llm.invoke("next") != "{free}"
def main():
    run(3)
"""


@pytest.mark.parametrize(
    ("free", "verdict", "bound", "assumes", "refutation"),
    [
        ("done", "bounded", 3, [], None),
        ("done", "bounded", "limit", [], None),
        ("done", "bounded", 2, [], "makes 3 passes"),
        ("done", "bounded", "limit - 1", [], "makes 3 passes"),
        ("done", "bounded", "missing", [], "NameError"),
        ("done", "infinite", None, [], "ends for every model"),
        ("again", "unbounded", None, [], None),
        ("again", "bounded", None, [], "keeps it going"),
        ("again", "conditional", None, ["limit > 0", "no list is shared"], "keeps it going"),
        ("again", "conditional", None, ["limit > 0", "limit > 5"], None),
    ],
)
def test_the_runs_refute_false_claims_alone(free, verdict, bound, assumes, refutation):
    program = Program({"app": CAPPED.format(free=free)}, (4,), ())
    loops = {4: SimpleNamespace(verdict=verdict, bound=bound, assumes=assumes)}
    claim = false_claim(loops, run_program(program, loops))
    assert refutation in claim if refutation else claim is None
