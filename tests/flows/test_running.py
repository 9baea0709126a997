"""Flows in a run: counters, budgets, streams, questions, interruptions, and calls of each other."""

import asyncio
import contextvars
import threading
from contextlib import contextmanager

import pytest

import dataflow as df


def answered(func, run, *answers, **options):
    for answer in answers:
        assert run.status == "paused"
        run = df.resume(func, run, answer=answer, **options)
    return run


def test_counters(run):
    seen = []

    @df.flow
    def inner():
        seen.append((df.context().i, dict(df.context().loops)))

    @df.flow
    def outer():
        assert df.context().i is None
        for row in "ab":  # noqa: B007
            while True:
                inner()
                if df.context().i == 1:
                    break
        for key in {"x": 1, "y": 2}:
            seen.append((row, key, df.context().i))

    loops = run(outer).loops
    assert seen[:4] == [(j, {"outer/row": i, "outer/while": j}) for i in (0, 1) for j in (0, 1)]
    assert seen[4:] == [("b", "x", 0), ("b", "y", 1)]
    assert dict(loops) == {"outer/row": (2, "condition"), "outer/while": (2, "break"), "outer/key": (2, "condition")}


def test_a_budget_counts_the_statements_that_call_and_a_block_as_one(run):
    calls = []

    @df.flow
    def work():
        calls.append(1)
        n = 2
        with threading.Lock():
            calls.append(n)
            calls.append(n + 1)
        calls.append(4)

    for steps, made in enumerate([[], [1], [1, 2, 3], [1, 2, 3, 4]]):
        calls.clear()
        assert run(work, budget=df.Budget(steps=steps)).status == ("stopped" if steps < 3 else "done")
        assert calls == made


def test_a_budget_of_cost_cuts_a_block_short_and_closes_it(run, store):
    events = []

    @contextmanager
    def session():
        try:
            yield
        finally:
            events.append("closed")

    @df.flow
    def spends(limit):
        total = 0
        try:
            with session():
                while total < limit:
                    try:
                        total += df.context().spend(1) or 1
                    except BaseException:
                        events.append("swallowed")
        finally:
            events.append("finally")
        return total

    for options in {}, {"store": store}:
        events.clear()
        stopped = run(spends, 5, budget=df.Budget(cost=3), **options)
        assert (stopped.status, stopped.cost, events) == ("stopped", 3, ["closed"])
        assert (df.resume(spends, stopped).value, events) == (5, ["closed", "closed", "finally"])


def test_a_loop_that_calls_nothing_is_stopped_by_the_clock(run):
    @df.flow
    def spins(n):
        while True:
            n += 1

    assert run(spins, 0, budget=df.Budget(seconds=0.01)).status == "stopped"


def test_a_stream_has_each_step_with_the_live_locals():
    @df.flow
    def work(a):
        b = abs(a)
        df.context().emit(b)
        return max(b, df.ask("more?"))

    events = [(event.kind, event.node, event.value) for event in df.stream(work, -1)]
    assert events[:-1] == [
        ("start", "b = abs(a)", {"a": -1}),
        ("finish", "b = abs(a)", {"b": 1}),
        ("start", "df.context().emit(b)", {"b": 1}),
        ("emit", "df.context().emit(b)", 1),
        ("finish", "df.context().emit(b)", {"b": 1}),
        ("start", 'return max(b, df.ask("more?"))', {"b": 1}),
        ("finish", 'return max(b, df.ask("more?"))', {"b": 1}),
        ("pause", 'return max(b, df.ask("more?"))', "more?"),
    ]


def test_each_question_of_a_statement_has_its_own_key(store):
    @df.flow
    def survey(questions):
        return {question: df.ask(question) for question in questions}

    first = df.run(survey, ["a", "b"], store=store)
    second = df.resume(survey, first, answers=dict.fromkeys(first.questions, 1))
    with pytest.raises(df.ResumeError, match="no open question with the key"):
        df.resume(survey, second, answers=dict.fromkeys(first.questions, 1))
    assert answered(survey, second, 2).value == {"a": 1, "b": 2}


def test_an_async_flow_may_await_a_question():
    @df.flow
    async def asks():
        return await df.ask("?") + df.ask("?")

    async def main():
        return await df.aresume(asks, await df.aresume(asks, await df.arun(asks), answer=1), answer=2)

    assert asyncio.run(main()).value == 3
    with pytest.raises(df.AsyncError, match=r"the flow 'asks' .* is async"):
        df.run(asks)


def helper():
    return df.ask("?")


@df.flow
def retries(func):
    for _ in range(3):
        try:
            return func()
        except Exception:
            continue
    return "swallowed"


@df.flow
def asks_of_each(items):
    for item in items:
        df.ask(item)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: df.run(retries, helper), r"`ask` was called in `helper` \(.*test_running.py:\d+\).*Decorate"),
        (lambda: asks_of_each([1]), "called directly.*dataflow.run"),
        (lambda: df.run(retries, lambda: asks_of_each([1])), "called directly"),
        (lambda: df.run(asks_of_each, {1}), r"py:\d+\) cannot pause inside the `for` of line \d+, whose set_iterator"),
        (helper, "can pause only a flow's own statements"),
    ],
)
def test_a_question_that_cannot_pause_says_why_and_is_not_retried(call, message):
    with pytest.raises(df.RunError, match=message):
        call()


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_pause_at_any_depth(is_stored, store):
    @df.flow
    def leaf(word):
        for _ in range(2):
            word += df.ask(word)
        return word

    fan = df.MapPipeline([leaf, df.Ask(str.upper)], list, name="fan")

    @df.flow
    def middle(words):
        return {"fan": fan}["fan"](words) if words else None

    top = df.ForLoopPipeline(df.Step(middle, retries=1), 1, name="top")
    run, asked = df.run(top, ["a", "b"], store=store if is_stored else None), []
    while run.status == "paused":
        assert run.value == ["a", "b"] and set(run.stopped_at) <= set(top.compile().nodes)
        asked.append(list(run.questions.values()))
        run = df.resume(top, run, answers={key: question[0] for key, question in run.questions.items()})
    assert (asked, run.value) == ([["a", "b"], ["aa", "bb"], ["AAA", "BBB"]], ["A", "B"])
    assert dict(run.loops) == {"top": (1, "max_loop"), "leaf/for": (2, "condition")}


def test_a_callee_changes_its_callers_list_across_a_resume(stepwise):
    @df.flow
    def collect(found, depth):
        if depth:
            collect(found, depth - 1)
        found.append(df.ask(depth))

    @df.flow
    def top():
        found = []
        collect(found, 2)
        return found

    assert stepwise(top, answers="abc") == ["a", "b", "c"]


def test_a_pipelines_error_reaches_the_flows_handler_and_a_flows_is_retried_by_a_step(run):
    tries = []

    @df.flow
    def flaky(x):
        tries.append(x)
        return 1 / (len(tries) - 1) / x

    step = df.Step(flaky, retries=1)

    @df.flow
    def careful(x):
        try:
            return step(x)
        except ZeroDivisionError:
            return "caught"

    assert (run(careful, 1).value, run(careful, 0).value, tries) == (1, "caught", [1, 1, 0, 0])


def test_an_async_flow_awaits_a_pipeline():
    async def double(x):
        return 2 * x

    pipeline = df.ForLoopPipeline(double, 2, name="twice")

    @df.flow
    async def work(x):
        return await pipeline(x)

    assert asyncio.run(work(1)) == 4
    assert dict(asyncio.run(df.arun(work, 1)).loops) == {"work/twice": (2, "max_loop")}


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_failed_run_is_resumed_at_the_step_that_raised(is_stored, store):
    calls = []

    def model(text):
        calls.append(text)
        if len(calls) == 2:
            raise ConnectionError
        return text + "!"

    @df.flow
    def inner(text):
        text = model(text)
        try:
            return model(text)
        except KeyError:
            return None

    @df.flow
    def outer(text):
        for _ in range(1):
            try:
                return inner(text)
            except ConnectionError:
                raise
        return None

    (failed,) = df.run_many(outer, ["a"], store=store if is_stored else None, share=True)
    assert (failed.status, failed.stopped_at) == ("failed", ("outer/for/try/return(inner)",))
    assert (df.resume(outer, failed).value, calls) == ("a!!", ["a", "a!", "a!"])


def test_ctrl_c_runs_the_finally_clauses_and_the_step_is_repeated(store):
    events = []

    def model():
        events.append("model")
        if len(events) == 1:
            raise KeyboardInterrupt

    @df.flow
    def inner():
        try:
            model()
        finally:
            events.append("inner")

    @df.flow
    def outer():
        try:
            inner()
        finally:
            events.append("outer")

    with pytest.raises(KeyboardInterrupt):
        df.run(outer, store=store, run_id="r")
    assert (events, df.list_runs(store)[0].status) == (["model", "inner", "outer"], "stopped")
    assert df.resume(outer, "r", store=store).status == "done"
    assert events == ["model", "inner", "outer"] * 2


def test_a_flow_may_handle_ctrl_c(store):
    @df.flow
    def chat():
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            word = str.upper("bye")
        return word

    assert df.run(chat, store=store).value == "BYE"


@pytest.mark.parametrize("how", ["cancel", "timeout"])
def test_an_async_flow_that_is_cut_off_cleans_up_and_cannot_swallow_it(how, store):
    events = []

    async def note(word):
        await asyncio.sleep(0)
        events.append(word)

    @df.flow
    async def inner(started):
        try:
            started()
            await asyncio.Event().wait()
        finally:
            await note("inner")

    @df.flow
    async def outer(x):
        try:
            await inner(started.set)
        except Exception:
            await note("swallowed")
        finally:
            await note("outer")

    async def main():
        step = df.Step(outer, timeout=0.5 if how == "timeout" else None)
        task = asyncio.create_task(df.arun(step, store=store))
        await started.wait()
        if how == "cancel":
            await asyncio.sleep(0.2)
            task.cancel()
        with pytest.raises(asyncio.CancelledError if how == "cancel" else df.StepTimeoutError):
            await task

    started = asyncio.Event()
    asyncio.run(main())
    assert events == ["inner", "outer"]
    assert df.list_runs(store)[0].status == ("stopped" if how == "cancel" else "failed")


def test_a_flows_own_timeout_is_an_exception_like_any_other(store):
    @df.flow
    async def patient():
        try:
            async with asyncio.timeout(0.01):
                while True:
                    await asyncio.sleep(0)
        except TimeoutError:
            return "gave up"

    assert asyncio.run(patient()) == asyncio.run(df.arun(patient, store=store)).value == "gave up"


def test_a_sync_flow_keeps_one_thread_and_one_context_in_an_async_run():
    user = contextvars.ContextVar("user")

    @df.flow
    def work(name):
        user.set(name)
        thread = threading.get_ident()
        for _ in range(20):
            assert threading.get_ident() == thread != threading.main_thread().ident
        return user.get()

    assert asyncio.run(df.arun(df.MapPipeline(work, list), "abcd")).value == list("abcd")


def test_a_direct_call_of_an_async_flow_gives_way_only_where_it_awaits():
    order = []

    @df.flow
    async def work(name):
        order.append(name)
        order.append(name)
        await asyncio.sleep(0)
        order.append(name)

    async def main():
        await asyncio.gather(work("a"), work("b"))

    asyncio.run(main())
    assert "".join(order) == "aabbab"
