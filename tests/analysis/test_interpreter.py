"""CPython and the interpreter of the ir agree on results, exceptions and the order of effects.

`DATAFLOW_IR_PROGRAMS=20000` runs that many generated programs.
"""

import os
import sys
import textwrap
from pathlib import Path

import pytest

from dataflow.analysis.ir import Op
from dataflow.analysis.ir.interpreter import CannotInterpret, run
from dataflow.analysis.ir.ops import ARITHMETIC, IN_PLACE, PRIMITIVES
from tests.analysis.checking import read_cases
from tests.analysis.ir_cases import trace_case
from tests.analysis.ir_programs import program
from tests.analysis.ir_worlds import by_cpython, by_interpreter, lower, trace

PROGRAMS = int(os.environ.get("DATAFLOW_IR_PROGRAMS", "100"))
BATCH = 50
FOLDER = Path(__file__).parent / "cases"
FILES = sorted([*FOLDER.glob("*.txt"), *FOLDER.glob("run/*.txt")])
CASES = [pytest.param(case[2], id=f"{path.stem}: {case[0]}") for path in FILES for case in read_cases(path)]
CORNERS = read_cases(FOLDER / "ir" / "corners.txt")


@pytest.mark.filterwarnings("ignore:Bitwise inversion")
@pytest.mark.parametrize("first", range(0, PROGRAMS, BATCH))
def test_generated_programs(first):
    for seed in range(first, min(first + BATCH, PROGRAMS)):
        text = program(seed)
        assert trace(text, by_interpreter, seed) == trace(text, by_cpython, seed), f"seed {seed}:\n{text}"


def test_generated_programs_need_every_instruction():
    steps = [step for seed in range(60) for code in lower(program(seed)).nested() for step in code.instructions]
    assert {step.op for step in steps} == set(Op) - {Op.CONST, Op.CHOOSE, Op.HAVOC}
    assert set(PRIMITIVES) - {step.data for step in steps if step.op is Op.PRIM} <= {
        "import all",
        *ARITHMETIC,
        *IN_PLACE,
    }


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("case", CASES)
def test_cases(case):
    for seed in (0, 1):  # A stubborn model, then one that varies and sometimes fails.
        try:
            found = trace_case(case, by_interpreter, seed)
        except CannotInterpret:
            assert "except*" in case
        else:
            assert found == trace_case(case, by_cpython, seed)


@pytest.mark.parametrize(("expected", "source"), [pytest.param(*case[1:], id=case[0]) for case in CORNERS])
def test_corners(expected, source, monkeypatch):
    """Each header gives what `run()` returns, after `3.12 ` if it needs that syntax."""
    if expected.startswith("3.12 ") and sys.version_info < (3, 12):
        pytest.skip("needs Python 3.12")
    for execute in (by_cpython, by_interpreter):
        module = type(sys)("app")
        monkeypatch.setitem(sys.modules, "app", module)
        execute(source, vars(module))
        assert repr(module.run()) == expected.removeprefix("3.12 "), execute.__name__


def test_imports_go_through_the_hook():
    asked = []

    def importer(name, _globals, _locals, wanted, level):
        asked.append((name, level))
        return os

    namespace = {}
    run(lower("from ..tools import sep\nimport system"), namespace, importer)
    assert (asked, namespace["sep"], namespace["system"]) == ([("tools", 2), ("system", 0)], os.sep, os)


def test_an_exception_group_is_refused():
    source = """
        try:
            try:
                raise ValueError
            except* ValueError:
                pass
        except BaseException:
            pass
    """
    with pytest.raises(CannotInterpret, match=r"line 3 of <module>: `except\*`"):
        by_interpreter(textwrap.dedent(source), {})


def test_havoc_is_refused():
    with pytest.raises(CannotInterpret, match=r"line 1 of <module>: havoc \(Starred\)"):
        by_interpreter("x = *[]", {})  # It parses, and means nothing.


def test_a_global_that_another_function_deletes_is_refused():
    source = "x = 1\ndef drop():\n    global x\n    del x\ndrop()\n(lambda: x)()"
    with pytest.raises(CannotInterpret, match="`x` is unbound, and was taken to be bound"):
        by_interpreter(source, {})
