"""Flows: a stored step beside LangGraph's `@entrypoint` and DBOS, a late resume, and how much real code compiles.

pip install langgraph langgraph-checkpoint-sqlite dbos && python benchmarks/flows.py [steps | resume | compile]

All three keep their runs in an SQLite file with `synchronous = FULL`. Times are by the wall clock, since waiting for
the disk is the point. The packages of the labelled loops are only read.
"""

import ast
import inspect
import sqlite3
import sys
import time
import uuid
import warnings
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import CellType, CodeType, FunctionType

from corpus import read_labels, unpack
from measuring import best_of, table

import dataflow

STEPS = 500
calls = []


def add(n):
    calls.append(n)
    return n + 1


@dataflow.flow
def count(steps, asks=False):
    n = 0
    for _ in range(steps):
        n = add(n)
    return dataflow.ask(n) if asks else n


def with_dataflow(path, closing_later):
    return lambda: dataflow.run(count, STEPS, store=path).value


def with_sqlite(path, closing_later):
    """The least that a step can cost if it is on the disk before the next begins."""
    connection = closing_later.enter_context(closing(sqlite3.connect(path, isolation_level=None)))
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE steps (n)")
    return lambda: sum(connection.execute("INSERT INTO steps VALUES (?)", [n]).rowcount for n in range(STEPS))


def with_langgraph(path, closing_later):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.func import entrypoint, task

    connection = closing_later.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    step = task(add)

    @entrypoint(checkpointer=SqliteSaver(connection))
    def loop(steps):
        n = 0
        for _ in range(steps):
            n = step(n).result()
        return n

    return lambda: loop.invoke(STEPS, {"configurable": {"thread_id": uuid.uuid4().hex}}, durability="sync")


def with_dbos(path, closing_later):
    from dbos import DBOS

    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")  # It is slower in the mode that it picks itself.
    # It serves and sends nothing without a key or an endpoint.
    DBOS(
        config={"name": "flows", "system_database_url": f"sqlite:///{path}", "enable_otlp": False, "log_level": "ERROR"}
    )
    step = DBOS.step()(add)

    @DBOS.workflow()
    def loop(steps):
        n = 0
        for _ in range(steps):
            n = step(n)
        return n

    DBOS.launch()
    closing_later.callback(DBOS.destroy)
    return lambda: loop(STEPS)


def steps():
    makers = {"dataflow": with_dataflow, "LangGraph `@entrypoint`": with_langgraph, "DBOS": with_dbos}
    makers["A bare SQLite insert"] = with_sqlite
    with TemporaryDirectory() as folder, ExitStack() as closing_later:
        loops = {name: make(Path(folder, f"{make.__name__}.db"), closing_later) for name, make in makers.items()}
        for name, loop in loops.items():
            assert loop() == STEPS, name
        best = best_of(7, loops, time.perf_counter)
    rows = [
        [name, f"{seconds / STEPS * 1e3:.2f}", f"{seconds / best['dataflow']:.1f}"] for name, seconds in best.items()
    ]
    table(f"{STEPS} stored steps", ["", "ms a step", "times dataflow"], rows)


def resume(passes=10_000):
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        run = dataflow.run(count, dataflow.Args(passes, asks=True), store=Path(folder, "runs.db"))
        calls.clear()
        paused = time.perf_counter()
        assert dataflow.resume(count, run.id, store=run.store, answer="yes").value == "yes"
        share = (time.perf_counter() - paused) / (paused - start)
    table(
        f"A resume after {passes:,} passes", ["calls made again", "of the run's time"], [[len(calls), f"{share:.1%}"]]
    )


def function_around(path, line):
    """Return the innermost function around a line, with nothing of its file run; or none, for a generator."""
    text = path.read_bytes()
    functions = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
    around = [node for node in functions if node.lineno <= line <= node.end_lineno]
    if not around:
        return None
    node = max(around, key=lambda node: node.lineno)
    first = min(part.lineno for part in (node, *node.decorator_list))
    codes = [compile(text, path, "exec", dont_inherit=True)]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    code = next(code for code in codes if (code.co_name, code.co_firstlineno) == (node.name, first))
    func = FunctionType(code, {"__name__": "unrun"}, None, None, tuple(CellType() for _ in code.co_freevars))
    return None if inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func) else func


def compiling():
    warnings.simplefilter("ignore")
    functions = {}
    for label in read_labels("field"):
        if label["role"] == "agent" and label["form"] in ("while", "for"):
            func = function_around(unpack(label["package"]) / label["path"], label["line"])
            if func is not None:
                functions[func.__code__.co_filename, func.__code__.co_firstlineno] = func
    compiled, start = 0, time.process_time()
    for func in functions.values():
        try:
            compiled += bool(dataflow.flow(func).compile().loops)
        except dataflow.DataflowError as error:
            print(error)
    row = [len(functions), compiled, f"{(time.process_time() - start) / len(functions) * 1e3:.0f}"]
    table("Published functions with an agent loop", ["functions", "compile unchanged", "ms of CPU each"], [row])


if __name__ == "__main__":
    for name, part in {"steps": steps, "resume": resume, "compile": compiling}.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            part()
