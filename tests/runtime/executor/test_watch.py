"""`watch` in flows."""

import asyncio

import pytest

import dataflow as df


def guard(value):
    df.watch(value)


@df.flow
def guard_flow(value):
    df.watch(value)


@df.flow
def agent(script, watch=df.watch):
    made = ""
    for letter in script:
        made += letter
        try:
            watch(None if letter == "-" else {"tool": letter})
        except df.StalledError:
            made += "!"
    return made


@pytest.mark.parametrize("watch", [df.watch, guard, guard_flow])
@pytest.mark.parametrize("made", ["aaa!aaa!a", "ababab!ab", "aabbaacc", "----aa-aa"])
def test_a_flow_may_catch_a_stall_and_go_on(run, store, watch, made):
    script = made.replace("!", "")
    assert agent(script, watch) == made
    assert run(agent, df.Args(script, watch), store=store).value == made


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_run_that_stops_after_every_step_stalls_at_the_same_pass(store, is_stored):
    budget = df.Budget(steps=1)
    run = df.run(agent, df.Args("a" * 7, guard_flow), store=store if is_stored else None, budget=budget)
    while run.status == "stopped":
        run = df.resume(agent, run, budget=budget)
    assert run.value == "aaa!aaa!a"


@pytest.mark.parametrize(("script", "seen"), [("aaa", "'a' 2 times"), ("abab", "a cycle of 2 values, ending in 'b',")])
def test_the_error_says_where_and_what(script, seen):
    @df.flow
    async def stuck():
        for letter in script:
            await asyncio.sleep(0)
            df.watch(letter, repeats=2)

    for start in stuck, lambda: df.arun(stuck):
        with pytest.raises(df.StalledError, match=rf"in `stuck` \(.*test_watch.py:\d+\) was given {seen}"):
            asyncio.run(start())


def test_each_call_and_each_entry_of_a_loop_has_its_own_history():
    def thrice():
        df.watch("a"), df.watch("a"), df.watch("a")

    @df.flow
    def nested(passes):
        for _ in range(4):
            for _ in range(passes):
                df.watch("a"), df.watch("a"), df.watch("a")
                thrice()
                guard("a")
                guard("a")
                guard_flow("a")
                guard_flow("a")
        return "done"

    assert nested(2) == df.run(df.ForLoopPipeline([lambda x: 2, nested], 3)).value == "done"
    with pytest.raises(df.StalledError):
        nested(3)


def test_a_loop_that_an_exception_ends_starts_afresh():
    @df.flow
    def retrying():
        for _ in range(4):
            try:
                for i in range(5):
                    df.watch("a")
                    if i:
                        raise KeyError
            except KeyError:
                pass
        return "done"

    assert retrying() == "done"


def test_a_helper_s_own_loop_is_watched_for_one_call_of_the_flow():
    def poll(times):
        for _ in range(times):
            df.watch("a")

    @df.flow
    def polling(times):
        poll(times)
        return times

    assert df.SequentialPipeline([polling, polling])(2) == 2
    with pytest.raises(df.StalledError):
        polling(3)


CALLS = []


def flaky():
    df.watch("a")
    CALLS.append(df.context().i)
    if len(CALLS) == 2:
        raise ConnectionError


@df.flow
def repeating():
    while True:
        flaky()


def test_a_step_that_is_repeated_counts_once(store):
    CALLS.clear()
    with pytest.raises(ConnectionError):
        df.run(repeating, store=store, run_id="r")
    for _ in range(2):
        with pytest.raises(df.StalledError):
            df.resume(repeating, "r", store=store)
    assert CALLS == [0, 1, 1]


def test_a_step_that_is_repeated_counts_once_with_no_store():
    CALLS.clear()
    run = df.run(repeating, budget=df.Budget(steps=1))
    for error in ConnectionError, df.StalledError:
        with pytest.raises(error):
            df.resume(repeating, run)
    assert CALLS == [0, 1, 1]


def test_a_statement_that_pauses_counts_once(store):
    @df.flow
    def asking():
        while True:
            df.watch("a"), df.ask(df.context().i)

    run = df.resume(asking, df.run(asking, store=store), answer=None)
    assert list(run.questions.values()) == [1]
    with pytest.raises(df.StalledError):
        df.resume(asking, run, answer=None)


def test_branches_do_not_share_a_history(run):
    assert run(df.MapPipeline(agent, list), ["aa", "aa", "aaa"]).value == ["aa", "aa", "aaa!"]


def test_mistakes():
    for outside in guard, df.ForLoopPipeline(guard, 3):
        with pytest.raises(df.RunError, match=r"in `guard` .* was called outside a flow"):
            outside(1)
    with pytest.raises(df.PipelineValueError, match="repeats must be at least 2"):
        df.watch(1, repeats=1)
