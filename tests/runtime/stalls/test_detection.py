"""`stall=` on the loops of pipelines."""

import asyncio
import itertools
import json
import subprocess
import sys

import pytest

import dataflow as df
from dataflow import END, START, Stall
from dataflow.runtime.history.reading import read_questions
from dataflow.runtime.stalls.detection import LONGEST_CYCLE, History


def says(script):
    """Return an operator that appends the next letter of a script to `x`, in place. A nudge is `!`."""

    def say(x):
        x.append(script[len(x) - x.count("!")])
        return x

    return say


def last(x):
    return None if x[-1] == "-" else x[-1]


def nudge(x):
    return [*x, "!"]


def for_loop(body, cap, stall):
    return df.ForLoopPipeline(body, cap, stall=stall, name="agent")


def while_loop(body, cap, stall):
    return df.WhileLoopPipeline(body, lambda i, x: True, max_loop=cap, stall=stall, name="agent")


def topology(body, cap, stall):
    return df.Topology().add("agent", body).edge(START, "agent").edge("agent", "agent").limit("agent", cap, stall=stall)


@pytest.fixture(params=[for_loop, while_loop, topology])
def loop(request):
    return request.param


@pytest.mark.parametrize(
    ("script", "repeats", "made"),
    [
        ("aaaaaa", 3, "aaa"),
        ("aaaaaa", 2, "aa"),
        ("xyaaaaaa", 4, "xyaaaa"),
        ("abababab", 3, "ababab"),
        ("aabaabaabaab", 3, "aabaabaab"),
        ("abcde" * 3, 2, "abcde" * 2),
        ("abcdef" * 3, 2, None),
        ("aabbaaccaadd", 3, None),
        ("--------", 3, None),
        ("aa-aa-aa-aa-", 3, None),
        ("aaa", 3, None),
    ],
)
def test_what_is_a_stall(run, loop, script, repeats, made):
    done = run(loop(says(script), len(script), Stall(repeats, last)), [])
    assert "".join(done.value) == (made or script)
    assert done.loops["agent"] == (len(made or script), "stalled" if made else "max_loop")


@pytest.mark.parametrize(
    ("script", "made", "exit"),
    [
        ("aaaaaaaaa", "aaa!aaa", "stalled"),
        ("aaabbbbbb", "aaa!bbb", "stalled"),
        ("aaabcaaaaa", "aaa!bcaaa", "stalled"),
        ("aaabcdeeeeeeee", "aaa!bcdeee!eee", "stalled"),
        ("ab" * 8, "ababab!ababab", "stalled"),
        ("aaaabcd", "aaa!abcd", "max_loop"),
        ("aaaa", "aaa!a", "max_loop"),
        ("aaa", "aaa", "max_loop"),
    ],
)
def test_then_gives_one_more_chance(run, loop, script, made, exit):
    done = run(loop(says(script), len(script), Stall(key=last, then=nudge)), [])
    assert ("".join(done.value), done.loops["agent"]) == (made, (len(made.replace("!", "")), exit))


@pytest.mark.parametrize("repeats", [2, 3])
def test_a_history_agrees_with_the_definition(repeats):
    for keys in itertools.product([b"a", b"b"], repeat=11):
        history = History()
        for count, key in enumerate(keys, 1):
            history, seen = history.after(key), keys[:count]
            sizes = (size for size in range(1, LONGEST_CYCLE + 1) if seen[-size * repeats :] == seen[-size:] * repeats)
            assert history.period(repeats) == next(sizes, None)
        assert len(history.digests) == len(history.streaks) == LONGEST_CYCLE


@pytest.mark.parametrize("x", [None, 0, {"tool": ["ls"]}])
def test_the_default_key_is_x_and_the_input_is_no_pass(loop, x):
    assert df.run(loop(df.placeholder, 9, Stall()), x).loops["agent"] == (3, "stalled")


def test_a_value_that_changes_in_place_is_no_stall(loop):
    assert df.run(loop(says("a" * 9), 9, Stall()), []).loops["agent"] == (9, "max_loop")


def test_a_value_that_cannot_be_read_is_no_stall_and_is_logged_once(caplog):
    class Sealed:
        def __reduce__(self):
            raise TypeError

    assert df.run(for_loop(df.placeholder, 9, Stall()), [Sealed()]).loops["agent"] == (9, "max_loop")
    (record,) = caplog.records
    assert "Sealed, whose contents cannot be read" in record.getMessage()


def test_the_function_forms():
    stall = Stall(key=last)
    assert df.forlooppipeline(says("a" * 9), 9, x=[], stall=stall) == ["a"] * 3
    assert df.whilelooppipeline(says("a" * 9), lambda i, x: True, [], stall=stall) == ["a"] * 3


def test_a_break_or_a_finished_condition_wins():
    say, stall = says("a" * 9), Stall(key=last, then=nudge)
    run = df.run(df.ForLoopPipeline(say, 9, lambda x: len(x) == 3, stall=stall), [])
    assert (run.value, run.loops["for"]) == (["a"] * 3, (3, "break"))
    run = df.run(df.WhileLoopPipeline(say, lambda i, x: i < 3, stall=stall), [])
    assert (run.value, run.loops["while"]) == (["a"] * 3, (3, "condition"))


def test_the_condition_is_asked_again_after_then():
    asked = []

    def goes_on(i, x):
        asked.append(i)
        return "!" not in x

    run = df.run(df.WhileLoopPipeline(says("a" * 9), goes_on, stall=Stall(key=last, then=nudge)), [])
    assert ("".join(run.value), run.loops["while"], asked) == ("aaa!", (3, "condition"), [0, 1, 2, 3, 3])


def test_on_max_loop_does_not_run_for_a_stall():
    loop = df.ForLoopPipeline(abs, 4, on_max_loop=str, stall=Stall())
    assert loop(1) == 1
    loop.stall = None
    assert loop(1) == "1"


def test_a_topology_diverts_a_stall_as_it_does_at_its_limit():
    team = df.Topology().add("write", says("a" * 9)).add("review", df.placeholder).add("escalate", "".join)
    team.edge(START, "write").edge("write", "review").edge("review", "write").edge("escalate", END)
    run = df.run(team.limit("write", 9, "escalate", stall=Stall(key=last)), [])
    assert (run.value, run.loops["write"]) == ("aaa", (3, "stalled"))


def test_each_entry_and_each_branch_has_its_own_history(run, loop):
    twice = loop(df.placeholder, 3, Stall())
    assert run(df.ForLoopPipeline(twice, 4), 0).loops["agent"] == (3, "max_loop")
    each = df.MapPipeline(loop(lambda x: [*x, x[0]], 9, Stall(key=last)), lambda x: [["a"], ["a"], ["b"]])
    assert ["".join(made) for made in run(each).value] == ["aaaa", "aaaa", "bbbb"]


def test_a_retry_puts_the_history_back(loop):
    def fails_once(call):
        calls = itertools.count(1)
        return lambda x: 1 / 0 if next(calls) == call else [*x, "a"]

    assert df.Step(loop(fails_once(3), 9, Stall(key=last)), retries=1)([]) == ["a"] * 3
    assert loop(df.Step(fails_once(3), retries=1), 9, Stall(key=last))([]) == ["a"] * 3


def test_a_step_that_is_resumed_and_retried_keeps_the_history_around_it(store):
    answers = iter(["", "", "fail", ""])
    ask = df.Ask(len, lambda x, answer: 1 / 0 if answer else [*x, "a"])
    loop = for_loop(df.Step(ask, retries=1), 9, Stall(key=last))
    run = df.run(loop, [], store=store)
    while run.status == "paused":
        run = df.resume(loop, run.id, store=store, answer=next(answers))
    assert (run.value, run.loops["agent"]) == (["a"] * 3, (3, "stalled"))


@df.flow
def ask_in_a_flow(x):
    return [*x, df.ask(len(x))]


@pytest.mark.parametrize("then", [df.Ask(len, lambda x, answer: [*x, answer]), ask_in_a_flow])
@pytest.mark.parametrize("is_stored", [False, True])
def test_then_may_ask(loop, store, then, is_stored):
    pipeline = loop(says("a" * 9), 9, Stall(key=last, then=then))
    run = df.run(pipeline, [], store=store if is_stored else None)
    assert list(run.questions.values()) == [3]
    assert not is_stored or read_questions(store, run.id) == run.questions
    run = df.resume(pipeline, run, answer="!")
    assert ("".join(run.value), run.loops["agent"]) == ("aaa!aaa", (6, "stalled"))


def test_a_run_that_stops_after_every_step_stalls_at_the_same_pass(loop, store):
    pipeline, budget = loop(says("ab" * 9), 18, Stall(key=last, then=nudge)), df.Budget(steps=1)
    run = df.run(pipeline, [], store=store, budget=budget)
    while run.status == "stopped":
        run = df.resume(pipeline, run.id, store=store, budget=budget)
    assert "".join(run.value) == "ababab!ababab"
    assert df.load_run(pipeline, run.id, store=store).loops["agent"] == (12, "stalled")


def test_the_runs_of_a_batch_stall_apart(loop):
    runs = df.run_many(loop(lambda x: [*x, x[0]], 9, Stall(key=last, then=nudge)), [["a"], ["b"]], progress=False)
    assert ["".join(run.value) for run in runs] == ["aaaa!aaa", "bbbb!bbb"]


def test_a_key_may_be_async():
    async def key(x):
        return x[-1]

    assert asyncio.run(df.arun(for_loop(says("a" * 9), 9, Stall(key=key)), [])).value == ["a"] * 3
    with pytest.raises(df.AsyncError):
        for_loop(abs, 9, Stall(key=key))(1)


KILLED = """
import os, signal, sys
import dataflow as df

def act(n):
    if n == 2 and sys.argv[2] == "run":
        os.kill(os.getpid(), signal.SIGKILL)
    return n + 1

def key(n):
    return {"tools": {"ls", "cat", "grep"}}

@df.flow
def flow(n):
    try:
        while True:
            n = act(n)
            df.watch(key(n))
    except df.StalledError:
        return n

p = flow if sys.argv[1] == "flow" else df.ForLoopPipeline(act, 9, stall=df.Stall(key=key))
print((df.run(p, 0, store="s.db", run_id="r") if sys.argv[2] == "run" else df.resume(p, "r", store="s.db")).value)
"""


@pytest.mark.parametrize("kind", ["pipeline", "flow"])
def test_a_history_outlasts_a_kill_a_comment_and_another_hash_seed(tmp_path, monkeypatch, kind):
    def start(seed, action):
        (tmp_path / "app.py").write_text("# A comment.\n" * seed + KILLED)
        monkeypatch.setenv("PYTHONHASHSEED", str(seed))
        return subprocess.run([sys.executable, "app.py", kind, action], cwd=tmp_path, capture_output=True, text=True)

    assert start(1, "run").returncode == -9
    assert json.loads(start(2, "resume").stdout) == 3


def test_adding_a_stall_changes_the_structure():
    run = df.run(for_loop(abs, 9, None), 1, budget=df.Budget(steps=1))
    with pytest.raises(df.ResumeError, match="added: stall test 'agent'"):
        df.resume(for_loop(abs, 9, Stall()), run)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Stall(1), df.PipelineValueError, r"test_detection.py:\d+\): repeats must be at least 2"),
        (lambda: Stall(2.5), df.PipelineTypeError, "repeats must be an integer, not 2.5"),
        (lambda: Stall(key="tool"), df.PipelineTypeError, r"key is called with \(x\)"),
        (lambda: Stall(key=lambda i, x: x), df.PipelineTypeError, r"key is called with \(x\)"),
        (lambda: Stall(then="escalate"), df.PipelineTypeError, "then is 'escalate' .* not callable"),
        (lambda: for_loop(abs, 9, 3), df.PipelineTypeError, "stall must be a dataflow.Stall"),
        (lambda: topology(abs, 9, Stall), df.PipelineTypeError, "stall must be a dataflow.Stall"),
        (lambda: for_loop(abs, 9, Stall(then=[]))(1), df.PipelineValueError, "the stall's then of .* is empty"),
    ],
)
def test_mistakes(make, error, message):
    with pytest.raises(error, match=message):
        make()
