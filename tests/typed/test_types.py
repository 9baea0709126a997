"""A type checker reports each planted mistake and nothing else, and type arguments change nothing at run time."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path
from typing import get_origin

import pytest

import dataflow as df
from tests.typed import correct, released
from tests.typed.domain import Draft, is_poor, write

HERE = Path(__file__).parent


def test_mypy_reports_the_planted_mistakes_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    files = [str(HERE / f"{name}.py") for name in ("domain", "correct", "released", "mistakes")]
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", f"--cache-dir={tmp_path}", *files]
    done = subprocess.run(command, cwd=HERE.parent.parent, capture_output=True, text=True, timeout=600)

    lines = (HERE / "mistakes.py").read_text(encoding="utf-8").splitlines()
    planted = {f"mistakes.py:{number}" for number, line in enumerate(lines, 1) if line.endswith("# wrong")}
    assert len(planted) > 50
    assert set(re.findall(r"(\w+\.py:\d+): error", done.stdout)) == planted, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["inferred", "explicit", "subclasses", "flows", "awaited"])
def test_values_have_the_types_that_are_inferred(name, monkeypatch):
    found = []
    monkeypatch.setattr(correct, "assert_type", lambda value, kind: found.append((value, kind)))
    if coroutine := getattr(correct, name)():
        asyncio.run(coroutine)
    assert found
    assert [(value, kind) for value, kind in found if not isinstance(value, get_origin(kind) or kind)] == []


@pytest.mark.parametrize(
    "name", ["lambdas", "untyped_and_generic_functions", "changing_types", "inputs", "nested", "annotations"]
)
def test_the_assertions_of_released_programs_hold(name):
    getattr(released, name)()


def test_type_arguments_leave_no_trace_on_a_pipeline():
    typed, plain = df.WhileLoopPipeline[Draft](write, is_poor), df.WhileLoopPipeline(write, is_poor)
    assert type(typed) is df.WhileLoopPipeline
    assert vars(typed) == vars(plain)
    assert typed.compile().loops["while"].position.path == __file__


def test_a_subscripted_stall_names_the_line_that_made_it():
    with pytest.raises(df.PipelineTypeError, match=r"test_types\.py:\d+"):
        df.Stall[Draft](key=3)


def test_run_takes_a_type_argument():
    assert df.Run[Draft].__origin__ is df.Run


def test_the_types_need_no_dependency():
    script = "import sys, dataflow as df; df.run(df.Step[str](str), 1); print('typing_extensions' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"
