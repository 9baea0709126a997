"""Generated functions mean the same as flows: the same result or exception, after the same calls in the same order.

Set DATAFLOW_FLOW_PROGRAMS for a longer run, and DATAFLOW_FLOW_SEED to begin elsewhere.
"""

import asyncio
import inspect
import os
import pickle
import signal
import subprocess
import sys
import traceback
import warnings

import pytest

import dataflow as df
from tests.flows.programs import answer_to, load, source_of, told

COUNT = int(os.environ.get("DATAFLOW_FLOW_PROGRAMS", 0))
FIRST = int(os.environ.get("DATAFLOW_FLOW_SEED", 0))
GIVEN = df.Args(1, [2, 0], 7, b=3, z=4)

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


def seeds(usual):
    return range(FIRST, FIRST + (COUNT or usual))


def outcome(work, *, with_lines=False):
    try:
        return "returned", repr(work())
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<generated>"]
        lines = [(frame.name, frame.lineno) for frame in frames if frame.name.startswith("f")]
        return "raised", told(error), lines if with_lines else None


def call(method):
    result = method(*GIVEN.args[:1], list(GIVEN.args[1]), *GIVEN.args[2:], **GIVEN.kwargs)
    if not inspect.iscoroutine(result):
        return result
    try:
        result.send(None)  # Nothing in it waits.
    except StopIteration as done:
        return done.value


def given():
    return pickle.loads(pickle.dumps(GIVEN))


def plainly(text, **options):
    log = []
    space = load(text, log.append, as_flow=False)
    return outcome(lambda: call(space["Agent"]().f0), **options), log, space["G"]


def see_through(method, log, *, run=None, after_each=lambda: None, **options):
    """Run a flow, answering its questions, until it ends."""
    start, resume = (df.arun, df.aresume) if inspect.iscoroutinefunction(method) else (df.run, df.resume)

    def wait(result):
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    run = wait(start(method, given(), run_id="r", **options) if run is None else resume(method, run, **options))
    for _ in range(500):
        if run.status == "done":
            return run.value
        answers = {key: answer_to(question) for key, question in run.questions.items()}
        for question in run.questions.values():
            log(("ask", repr(question)))
        after_each()
        run = wait(resume(method, run, answers=answers, **options))
    raise AssertionError("the run gets no further")


def test_a_direct_call():
    for seed in seeds(80):
        text, log = source_of(seed, asks=False), []
        space = load(text, log.append, as_flow=True)
        found = outcome(lambda: call(space["Agent"]().f0), with_lines=True), log, space["G"]  # noqa: B023
        assert found == plainly(text, with_lines=True), f"seed {seed}:\n{text}"


def test_a_run_that_pauses_at_each_question():
    for seed in seeds(60):
        text, log = source_of(seed, asks=True), []
        space = load(text, log.append, as_flow=True)
        found = outcome(lambda: see_through(space["Agent"]().f0, log.append), with_lines=True)  # noqa: B023
        assert (found, log, space["G"]) == plainly(text, with_lines=True), f"seed {seed}:\n{text}"


def stepwise(text, store, after_each=lambda log: None):
    """Stop a stored run after each step, and resume it from the store."""
    log = []
    space = load(text, log.append, as_flow=True)
    options = {"store": store, "budget": df.Budget(steps=1), "after_each": lambda: after_each(log)}
    found = outcome(lambda: see_through(space["Agent"]().f0, log.append, **options))
    df.delete_run("r", store=store)
    return found, log, space["G"]


def test_a_stored_run_that_is_stopped_after_each_step(tmp_path):
    for seed in seeds(30):
        text = source_of(seed, asks=seed % 2)
        assert stepwise(text, tmp_path / "runs.db") == plainly(text), f"seed {seed}:\n{text}"


def killed_at(text, store, index):
    """Run a flow in another process, which is killed as it makes the call of this index."""
    count = 0

    def log(entry):
        nonlocal count
        if count == index:
            os.kill(os.getpid(), signal.SIGKILL)
        count += 1

    if (child := os.fork()) == 0:
        try:
            see_through(load(text, log, as_flow=True)["Agent"]().f0, log, store=store)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


def check_kills(folder):
    warnings.simplefilter("ignore", SyntaxWarning)
    kills = 0
    for seed in seeds(15):
        text, store = source_of(seed, asks=False, uses_globals=False), f"{folder}/runs.db"
        commits = [0]
        stepwise(text, store, lambda log: commits.append(len(log)))  # noqa: B023
        expected, calls, _ = plainly(text)
        if calls:
            index, log = seed * 7919 % len(calls), []
            killed_at(text, store, index)
            method = load(text, log.append, as_flow=True)["Agent"]().f0
            found = outcome(lambda: see_through(method, log.append, run="r", store=store))  # noqa: B023
            in_flight = max(commit for commit in commits if commit <= index)
            resumed_at = len(calls) - len(log)
            # A commit waits for the handler of an error that cannot be stored.
            has_waited = resumed_at < in_flight and "Heavy" in repr(calls[in_flight][-1])
            assert (found, log) == (expected, calls[resumed_at if has_waited else in_flight :]), f"seed {seed}:\n{text}"
            df.delete_run("r", store=store)
            kills += 1
    return kills


def test_after_a_kill_only_the_step_in_flight_repeats(tmp_path):
    # In a process of its own, as this one may have threads, which a fork would not copy.
    script = f"from tests.flows.test_generated import check_kills; print(check_kills({str(tmp_path)!r}))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > len(seeds(15)) / 2
