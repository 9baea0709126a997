"""Budgets that last, and calls made by hand inside a run."""

import asyncio
import contextvars
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import nullcontext, suppress

import pytest

import dataflow as df
from tests.store.conftest import place  # noqa: F401
from tests.store.old_stores import restore
from tests.store.pinned import programs


def buy(x):
    df.context().spend(1, tokens=10)
    df.context().emit(x)
    return x + 1


shop = df.ForLoopPipeline(buy, 10)


@df.flow
def shopping(x):
    for _ in range(10):
        x = buy(x)
    return x


@df.flow
async def ashopping(x):
    for _ in range(10):
        x = await asyncio.sleep(0, buy(x))
    return x


@pytest.fixture(params=["memory", "file", "postgres"])
def kept(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("database")
    return tmp_path / "runs.db" if request.param == "file" else None


@pytest.mark.parametrize("p", [shop, shopping])
@pytest.mark.parametrize(("name", "limit"), [("cost", 3), ("tokens", 30), ("steps", 4)])
def test_a_budget_for_the_run_holds_across_resumes_until_it_is_replaced(p, name, limit, kept):
    result = df.run(p, 0, store=kept, budget=df.Budget(**{name: limit}, per="run"))
    spent = 4 if name == "steps" and p is shop else 3  # A flow's `range(10)` is a step.
    for _ in range(3):
        result = df.resume(p, result)
        assert (result.status, result.stop_reason, result.cost, result.tokens) == ("stopped", name, spent, 10 * spent)
    if kept:
        loaded = df.load_run(p, result.id, store=kept)
        assert (loaded.stop_reason, loaded.tokens) == (name, 10 * spent)
    result = df.resume(p, df.resume(p, result, budget=df.Budget(cost=6, per="run")))
    assert result.cost == 6
    result = df.resume(p, result, budget=df.Budget(cost=1))
    assert result.cost == 7
    result = df.resume(p, result)
    assert (result.status, result.stop_reason, result.value) == ("done", None, 10)


def test_seconds_add_up_over_calls_and_not_between_them(kept, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("dataflow.runtime.budget.monotonic", lambda: now[0])

    def work(x):
        now[0] += 1
        return x + 1

    p = df.ForLoopPipeline([work, df.Ask(str, lambda x, _: x)], 10)
    result = df.run(p, 0, store=kept, budget=df.Budget(seconds=3, per="run"))
    while result.status == "paused":
        now[0] += 1000
        result = df.resume(p, result, answer=None)
    assert (result.value, result.stop_reason) == (3, "seconds")


def test_a_run_of_the_first_format_takes_a_budget_that_counts_its_past(place):  # noqa: F811
    store, p = restore("001", place), programs.chat(programs.Agent())
    assert df.resume(p, "stopped", store=store, budget=df.Budget(steps=2, per="run")).value == "ww"
    assert df.resume(p, "stopped", store=store).stop_reason == "steps"
    assert df.resume(p, "stopped", store=store, budget=df.Budget(steps=3, per="run")).value == "www"


def test_wrong_limits_are_named():
    with pytest.raises(df.PipelineValueError, match="per must be 'call' or 'run', not 'day'"):
        df.Budget(per="day")
    with pytest.raises(df.PipelineTypeError, match="tokens must be an integer"):
        df.Budget(tokens=1.5)
    with pytest.raises(df.PipelineValueError, match="tokens given to spend"):
        df.run(lambda x: df.context().spend(tokens=-1))


def test_spending_outlasts_a_kill(place):  # noqa: F811
    script = """
import os, sys, dataflow as df
def pay(x):
    df.context().spend(2, tokens=7)
    os.kill(os.getpid(), 9)
df.run(lambda x: df.sequentialpipeline([pay]), store=sys.argv[1], run_id="r", budget=df.Budget(cost=2, per="run"))
"""
    assert subprocess.run([sys.executable, "-c", script, os.fspath(place)]).returncode == -signal.SIGKILL
    loaded = df.load_run(lambda x: df.sequentialpipeline([]), "r", store=place)
    assert (loaded.cost, loaded.tokens) == (2, 7)


async def gathered(x):
    return min(await asyncio.gather(ashopping(x)))


def swallowing(x):
    with suppress(BaseException):
        return shop(x)
    return "partial"


def wrapping(x):
    try:
        return shop(x)
    except BaseException as error:
        raise BaseExceptionGroup("tools", [error]) from None


BY_HAND = {
    "call": lambda x: shop(x),
    "function": lambda x: df.forlooppipeline(buy, 10, x=x),
    "flow": lambda x: shopping(x),
    "run": lambda x: df.run(shop, x).value,
    "arun": lambda x: asyncio.run(df.arun(shop, x)).value,
    "stream": lambda x: list(df.stream(shop, x))[-1].value.value,
    "batch": lambda x: df.run_many(shop, [x], progress=False)[0].value,
    "map": lambda x: df.MapPipeline(shop, lambda x: [x])(x)[0],
    "gather": lambda x: asyncio.run(gathered(x)),
    "twice": lambda x: df.sequentialpipeline([swallowing], x),
    "swallowing": swallowing,
    "wrapping": wrapping,
}


@pytest.mark.parametrize("in_a_flow", [False, True])
@pytest.mark.parametrize("way", BY_HAND)
def test_a_call_by_hand_counts_against_the_run(way, in_a_flow, run, store):
    @df.flow
    def outer(x):
        try:
            return BY_HAND[way](x)
        except Exception:
            return "partial"

    p = outer if in_a_flow else df.Step(BY_HAND[way], retries=2)
    stopped = run(p, 0, store=store, budget=df.Budget(cost=3))
    assert (stopped.status, stopped.stop_reason, stopped.cost, stopped.tokens) == ("stopped", "cost", 3, 30)
    done = df.resume(p, stopped)
    assert (done.value, done.cost, dict(done.loops)) == (10, 13, {})
    assert run(p, 0, budget=df.Budget(steps=5)).stop_reason == "steps"
    assert [event.value for event in df.stream(p, 0) if event.kind == "emit"] == list(range(10))


def test_an_inner_run_keeps_its_own_budget_and_tallies(run):
    outer = run(df.SequentialPipeline([buy, lambda x: df.run(shop, x, budget=df.Budget(steps=2))]), 0)
    inner = outer.value
    assert (outer.status, outer.cost, inner.stop_reason, inner.cost, inner.value) == ("done", 3, "steps", 2, 3)


def test_gathered_flows_stay_stopped_after_the_run_has_returned():
    bought = []

    @df.flow
    async def endless():
        while True:
            bought.append(await asyncio.sleep(0, buy(0)))

    async def both(x):
        await asyncio.gather(endless(), endless(), endless())

    async def main():
        result = await df.arun(both, budget=df.Budget(cost=5))
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
        return result

    assert (asyncio.run(main()).stop_reason, len(bought)) == ("cost", 5)


def test_what_outlives_a_run_is_free_of_it():
    kept = list(df.stream(lambda x: contextvars.copy_context(), budget=df.Budget(steps=1)))[-1].value.value
    assert kept.run(shop, 0) == 10


@pytest.mark.parametrize("awaits", [False, True])
def test_closing_a_stream_stops_an_inner_run_that_waits(awaits, store):
    def fails(x):
        df.context().emit("failing")
        raise ValueError

    async def waits(x):
        df.context().emit("waiting")
        await asyncio.Event().wait()

    def tool(x):
        with suppress(BaseException):
            return asyncio.run(df.arun(waits)) if awaits else df.Step(fails, retries=1, backoff=3600)(x)

    for event in df.stream(tool, "x", store=store, run_id="r"):
        if event.kind == "emit":
            break
    loaded = df.load_run(tool, "r", store=store)
    assert (loaded.value, loaded.stop_reason) == ("x", "cancelled")


def test_a_block_that_is_one_step_gets_past_the_smallest_budget():
    @df.flow
    def held(x):
        with nullcontext():
            return shop(shopping(x))

    result = df.run(held, 0, budget=df.Budget(steps=1))
    assert (result.value, result.cost) == (20, 20)
    assert df.run(held, 0, budget=df.Budget(cost=12)).cost == 12


@pytest.mark.parametrize("steps", range(1, 7))
def test_a_direct_call_that_is_stopped_runs_its_finally_clauses(steps):
    lock = threading.Lock()

    @df.flow
    def locked(x):
        lock.acquire()
        try:
            x = buy(x)
            x = buy(x)
        except BaseException:
            return "caught"
        finally:
            lock.release()
        return buy(x)

    result = df.run(lambda x: locked(x), 0, budget=df.Budget(steps=steps))
    assert (result.value, lock.locked()) == (3 if steps == 6 else 0, False)


@df.flow
def connect():
    return df.resource(sqlite3.connect, ":memory:")


def test_a_resource_that_an_inner_call_makes_is_made_again(store):
    @df.flow
    def query():
        db = (lambda: connect())()
        return db.execute("SELECT ?", [df.ask("What?")]).fetchone()

    assert df.resume(query, df.run(query, store=store), answer=4).value == (4,)
