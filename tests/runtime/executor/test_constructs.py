import asyncio
import itertools
import threading
import time

import pytest

import dataflow as df
from dataflow.errors import ResumeError, StepTimeoutError


def add(x):
    return x + 1


def failing(times, calls, error=ConnectionError):
    def flaky(x):
        calls.append((x, df.context().key))
        if len(calls) <= times:
            raise error(len(calls))
        return x

    return flaky


async def hang(x):
    await asyncio.Event().wait()


def test_each_attempt_gets_the_same_object_and_key(run):
    calls = []
    step = df.Step(failing(2, calls), input=lambda x: [x], output=lambda x, result: (x, result), retries=2)
    assert run(step, 5).value == (5, [5])
    assert len(calls) == 3 and len({(id(x), key) for x, key in calls}) == 1


@pytest.mark.parametrize(("retry_on", "attempts"), [(OSError, 3), ((KeyError, OSError), 3), (KeyError, 1)])
def test_retries_run_out_and_heed_retry_on(run, retry_on, attempts):
    calls = []
    with pytest.raises(ConnectionError, match=str(attempts)):
        run(df.Step(failing(9, calls), retries=2, retry_on=retry_on))
    assert len(calls) == attempts


def test_nested_retries_multiply_and_output_is_not_retried():
    calls = []
    with pytest.raises(ConnectionError):
        df.Step(df.Step(failing(99, calls), retries=2), retries=1)()
    assert len(calls) == 6
    calls.clear()
    with pytest.raises(ZeroDivisionError):
        df.Step(failing(0, calls), output=lambda x, result: 1 / 0, retries=3)()
    assert len(calls) == 1


def test_backoff_doubles(monkeypatch):
    waits = []

    async def sleep(self, seconds):
        waits.append(seconds)

    monkeypatch.setattr("dataflow.runtime.engines.sync_engine.SyncEngine.sleep", sleep)
    df.Step(failing(3, []), retries=5, backoff=0.5)()
    assert waits == [0.5, 1, 2]


def test_a_backoff_does_not_outlast_the_budget(run):
    assert run(df.Step(failing(1, []), retries=1, backoff=3600), budget=df.Budget(seconds=0.2)).status == "stopped"


def test_a_timeout_cancels_each_attempt_and_inner_steps_do_not_retry_it():
    cancelled = []

    async def slow(x):
        try:
            await hang(x)
        finally:
            cancelled.append(x)

    step = df.Step(df.ParallelPipeline([df.Step(slow, retries=5)] * 2), timeout=0.15, retries=1, name="call")
    with pytest.raises(StepTimeoutError, match=r"'call'.*0.15 s"):
        asyncio.run(df.arun(step, 0))
    assert len(cancelled) == 4


def test_a_timeout_is_refused_for_sync_work():
    with pytest.raises(ValueError, match=r"'add' is sync"):
        df.Step(add, timeout=1)
    with pytest.raises(ValueError, match=r"'add' is sync"):
        asyncio.run(df.arun(df.Step(df.ForLoopPipeline([hang, add], 2), timeout=1)))


@pytest.mark.parametrize(
    ("make", "word"),
    [
        (lambda: df.Step(add, retries=-1), "retries"),
        (lambda: df.Step(add, retries=1.5), "retries"),
        (lambda: df.Step(add, backoff=float("nan")), "backoff"),
        (lambda: df.Step(add, retry_on=ValueError()), "retry_on"),
        (lambda: df.Step(add, output=add), r"\(x, result\)"),
        (lambda: df.Step(hang, timeout=0), "timeout"),
        (lambda: df.ParallelPipeline([]), "empty"),
        (lambda: df.ParallelPipeline({"a": add}), "list"),
        (lambda: df.ParallelPipeline([add], add), r"\(x, results\)"),
        (lambda: df.ParallelPipeline([add], max_workers=0), "max_workers"),
        (lambda: df.MapPipeline(add, [1, 2]), "items"),
        (lambda: df.MapPipeline(add, add)(1), "iterable"),
        (lambda: df.Ask("ok?"), "question"),
        (lambda: df.Budget(steps="3"), "steps"),
        (lambda: df.run(add, 1, budget=3), "Budget"),
        (lambda: df.run(add, 1, stor="x"), "store"),
        (lambda: df.resume(add, "r1"), "store="),
    ],
)
def test_bad_arguments_are_named(make, word):
    with pytest.raises(df.DataflowError, match=word):
        make()


def test_branches_run_at_once_on_copies_and_come_back_in_order(run):
    barrier = threading.Barrier(40, timeout=20)

    def meet(x):
        barrier.wait()
        x.append(df.context().branch)
        return x

    given = []
    assert run(df.ParallelPipeline([meet] * 40), given).value == [[(n,)] for n in range(40)]
    assert given == []


def test_after_a_failure_no_more_start_the_running_finish_and_the_first_is_raised(run):
    calls, second_failed = [], threading.Event()

    def first(x):
        second_failed.wait(20)
        time.sleep(0.1)
        return x

    def second(x):
        second_failed.set()
        raise KeyError

    branches = [[first, failing(1, calls)], second, lambda x: calls.append("late")]
    with pytest.raises(ConnectionError):
        run(df.ParallelPipeline(branches, max_workers=2))
    assert len(calls) == 1


def test_a_map_of_nothing_merges_and_too_many_items_start_nothing(run):
    calls = []
    assert run(df.MapPipeline(calls.append, range, lambda x, results: (x, results)), 0).value == (0, [])
    for items in range, itertools.count:
        with pytest.raises(ValueError, match="max_items is 3"):
            run(df.MapPipeline(calls.append, items, max_items=3), 4)
    assert not calls


def test_a_join_fires_once_a_pass_with_that_pass_s_results(run):
    fork = df.ParallelPipeline([lambda x: df.context().i] * 2, lambda x, results: [*x, results])
    assert run(df.ForLoopPipeline(fork, 3), []).value == [[0, 0], [1, 1], [2, 2]]


def test_a_value_that_cannot_be_copied_points_to_copy():
    with pytest.raises(TypeError) as caught:
        df.ParallelPipeline([add])(threading.Lock())
    assert "copy=" in caught.value.__notes__[0]


def test_siblings_of_a_paused_branch_run_on_and_each_answer_is_used_once():
    calls = []
    pipeline = df.ParallelPipeline([df.Ask(str), df.Ask(add), calls.append], max_workers=1)
    run = df.run(pipeline, 1)
    first, second = run.questions
    assert (run.status, list(run.questions.values()), calls, len(run.stopped_at)) == ("paused", ["1", 2], [1], 2)
    with pytest.raises(ResumeError, match="2 questions"):
        df.resume(pipeline, run, answer="which?")
    later = df.resume(pipeline, run, answers={second: "b"})
    with pytest.raises(ResumeError, match="resumed already"):
        df.resume(pipeline, run, answers={first: "again"})
    with pytest.raises(ResumeError, match="no open question"):
        df.resume(pipeline, later, answers={second: "again"})
    done = df.resume(pipeline, later, answer=None)
    assert (done.value, calls) == ([None, "b", None], [1])
    assert df.resume(pipeline, done) is done


def test_an_answer_that_apply_rejects_can_be_given_again(store):
    ask = df.Ask(str, lambda x, answer: int(answer))
    for options in {}, {"store": store}:
        run = df.run(ask, 0, **options)
        with pytest.raises(ValueError, match="seven"):
            df.resume(ask, run, answer="seven")
        assert df.resume(ask, run, answer="7").value == 7


def test_a_plain_call_cannot_pause_and_no_step_retries_that():
    calls = []
    with pytest.raises(df.DataflowError, match="cannot pause"):
        df.Step([calls.append, df.Ask(str)], retries=3)(0)
    assert calls == [0]


def test_a_budget_holds_for_one_call(run):
    def pay(x):
        df.context().spend(0.1)
        return x + 1

    loop = df.ForLoopPipeline(pay, 25)
    first = run(loop, 0, budget=df.Budget(cost=1.0))
    second = df.resume(loop, first, budget=df.Budget(cost=1.0))
    third = df.resume(loop, second, budget=df.Budget(steps=5))
    assert [(r.status, r.value) for r in (first, second, third)] == [("stopped", 10), ("stopped", 20), ("done", 25)]
    assert third.cost == pytest.approx(2.5)
    assert run(loop, 0, budget=df.Budget(seconds=0)).value == 0


def test_branches_share_a_budget_exactly(run):
    calls = []
    assert run(df.MapPipeline([calls.append] * 3, range), 20, budget=df.Budget(steps=31)).status == "stopped"
    assert len(calls) == 31
