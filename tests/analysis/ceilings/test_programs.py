"""Generated programs are run against a counting model. For a longer run, set DATAFLOW_CEILING_PROGRAMS."""

import os
from collections import Counter

import pytest

import dataflow
from tests.analysis.ceilings.counting_model import FAIL, NO, RUNAWAY, YES, imported, most_calls
from tests.analysis.ceilings.programs import Program
from tests.projects import write

PROGRAMS = int(os.environ.get("DATAFLOW_CEILING_PROGRAMS", "20"))
ARGUMENTS = [{}, {"n": 0, "m": 1}, {"n": 1, "m": 0}, {"n": 1, "m": 1}, {"n": 2, "m": 3}]


def compare(seed, is_plain, folder):
    """Yield how the ceiling of one program stands to its runs, for each choice of arguments."""
    files = Program(seed, is_plain=is_plain).files
    write(files, folder)
    report = dataflow.check(folder, cache=False)
    shown = f"seed {seed}\n{files['helpers.py']}\n{files['app.py']}\n{report.ceilings}"
    assert not report.errors, shown
    ceiling = next((one for one in report.ceilings if one.function == "main"), None)
    if ceiling is not None and ceiling.calls is None:
        assert not is_plain or any(loop.verdict != "bounded" and loop.origin != "for" for loop in report.loops), shown
        yield "none"
        return
    with imported(folder, "app") as (app, model):
        for given in ARGUMENTS:
            by_default = ceiling.by_default if ceiling else 0
            allowed = eval(str(ceiling.calls), {**vars(app), **given}) if given and ceiling else by_default
            if allowed is None or allowed >= RUNAWAY:
                yield "large"
                continue
            most, is_all = most_calls(model, lambda given=given: app.main(**given), 120, (NO, YES, FAIL))
            assert most <= allowed, f"{most} calls with {given}, and the ceiling is {allowed}\n{shown}"
            # A cap of 0 is where a polynomial is least like the count.
            if is_plain and is_all and all(given.values()):
                assert most == allowed, f"at most {most} calls with {given}, and the ceiling is {allowed}\n{shown}"
            yield "met" if most == allowed else "above" if is_all else "not met in a sample"


@pytest.mark.parametrize("is_plain", [True, False], ids=["plain", "irregular"])
def test_no_run_passes_its_ceiling_and_a_plain_program_meets_it(is_plain, project):
    results = Counter(one for seed in range(PROGRAMS) for one in compare(seed, is_plain, project / f"p{seed}"))
    print(dict(results))
    assert results["met"] > PROGRAMS
