"""Runs that go on under changed code, in memory and on each kind of store."""

import asyncio
import dataclasses
import json
import random
from contextlib import closing, suppress

import pytest

import dataflow as df
from dataflow import Upgrade
from dataflow.store import open_store
from tests.projects import command, write

Seq, For = df.SequentialPipeline, df.ForLoopPipeline


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def where(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("database")
    return None if request.param == "memory" else str(tmp_path / "runs.db")


def op(name):
    def operator(x):
        return [*x, name]

    operator.__name__ = operator.__qualname__ = name
    return operator


a, b, c, d = map(op, "abcd")


def ask(name=None):
    return df.Ask(len, lambda x, answer: [*x, answer], name=name)


def records(run):
    if run.store is None:
        return None
    with closing(open_store(run.store)) as store:
        return list(store.read(run.id)), store.info(run.id)


def refused(pipeline, run, message, upgrade=True, **options):
    before = records(run)
    with pytest.raises(df.ResumeError, match=message):
        df.resume(pipeline, run, upgrade=upgrade, **options)
    assert records(run) == before


class Agent:
    def __init__(self, name):
        self.name, self.calls = name, 0

    def __call__(self, x):
        self.calls += 1
        return [*x, f"{self.name}{self.calls}"]

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]


def test_nodes_come_and_go_around_a_question_that_keeps_its_key(where):
    run = df.run(For([a, b, ask()], 2, name="turns"), [], store=where)
    (key,) = run.questions
    second = Seq([d, For([c, b, ask(), d], 2, name="turns")])
    refused(second, run, "upgrade=True", upgrade=None, answer=1)
    run = df.resume(second, run, answers={key: 1}, upgrade=True)
    assert (run.value, run.loops["turns"].iterations) == (["a", "b", 1, "d", "c", "b"], 1)
    (key,) = run.questions
    third = Seq([a, a, For([ask(), c], 3, name="turns")])
    run = asyncio.run(df.aresume(third, run, upgrade=True))
    assert list(run.questions) == [key]
    run = df.resume(third, df.resume(third, run, answers={key: 2}), answer=3)
    assert (run.status, run.value[6:]) == ("done", [2, "c", 3, "c"])


def test_a_missing_place_is_refused_and_renamed_finds_it(where):
    old = Seq([a, ask("review"), b])
    run = df.run(old, [], store=where)
    new = Seq([a, c, ask("approve"), d])
    refused(new, run, "the ask 'review'.*no longer has", answer=1)
    assert df.resume(new, run, answer=1, upgrade=Upgrade({"review": "approve"})).value == ["a", 1, "d"]


def test_namesakes_go_by_their_neighbours_or_are_refused(where):
    old = Seq([a, ask(), b, ask(), c])
    run = df.resume(old, df.run(old, [], store=where), answer=1)
    doubtful = Seq([a, ask(), b, ask(), ask(), c])
    refused(doubtful, run, "ambiguous.*'n4'.*'n5'", answer=2)
    assert df.resume(Seq([ask(), a, ask(), b, ask(), d, c]), run, answer=2, upgrade=True).value[3:] == [2, "d", "c"]
    run = df.resume(old, df.run(old, [], store=where), answer=1)
    assert df.resume(doubtful, run, answer=2, upgrade=Upgrade({"n4": "n5"})).value[3:] == [2, "c"]


def test_a_namesake_just_behind_a_new_loop_is_not_taken_for_the_one_in_it():
    refused(Seq([For([a, ask()], 2), ask()]), df.run(Seq([a, ask()]), []), "ambiguous")


def test_a_lambda_is_not_taken_for_another(where):
    run = df.run(Seq([a, lambda x: [*x, 1], b, c]), [], store=where, budget=df.Budget(steps=1))
    refused(Seq([a, b, lambda x: [*x, 2], c]), run, "<lambda>")
    assert df.resume(Seq([d, a, lambda x: [*x, 1], b]), run, upgrade=True).value == ["a", 1, "b"]


def test_unnamed_loops_keep_their_counters_when_their_numbers_shift(where):
    run = df.run(For([a, b], 3), [], store=where, budget=df.Budget(steps=3))
    refused(Seq([a, b]), run, "pass 1 of loop 'for'")
    run = df.resume(Seq([For(c, 5), For([a, b], 3)]), run, upgrade=True)
    assert ("".join(run.value), run.loops["for#2"]) == ("ababab", (3, "max_loop"))


def test_a_new_loop_counts_from_here_and_a_lower_cap_ends_the_loop(where):
    run = df.run(For([a, b], 9, name="inner"), [], store=where, budget=df.Budget(steps=7))
    new = For([For([a, b], 1, name="inner"), c], 2, name="outer")
    assert "".join(df.resume(new, run, upgrade=True).value) == "ababababcabc"


def test_a_limit_is_added_and_then_kept(where):
    def team(*extra, limit=None):
        made = df.Topology().add("write", [*extra, a]).add("review", ask())
        made.edge(df.START, "write").edge("write", "review")
        made.route("review", lambda x: x[-1], {"ok": df.END}, default="write")
        return made if limit is None else made.limit("write", limit, then=df.END)

    run = df.resume(team(limit=2), df.run(team(), [], store=where), answer=1, upgrade=True)
    run = df.resume(team(b, limit=2), run, answer=2, upgrade=True)
    assert df.resume(team(b, limit=2), run, answer=3).value == ["a", 1, "a", 2, "b", "a", 3]


def test_the_lambdas_of_a_topology_go_by_their_names(where):
    def chain(*names):
        made = df.Topology()
        for name in names:
            made.add(name, lambda x, name=name: [*x, name])
        for source, target in zip([df.START, *names], [*names, df.END], strict=True):
            made.edge(source, target)
        return made

    def stopped():
        return df.run(chain("p", "q", "r"), [], store=where, budget=df.Budget(steps=1))

    assert df.resume(chain("o", "p", "q", "s", "r"), stopped(), upgrade=True).value == ["p", "q", "s", "r"]
    assert df.resume(chain("o", "p", "q"), stopped(), upgrade=True).value == ["p", "q"]
    refused(chain("p", "z", "r", "s"), run := stopped(), "of 'q'.*renamed=.*with 'q'")
    assert df.resume(chain("p", "z", "r", "s"), run, upgrade=Upgrade({"q": "z"})).value == ["p", "z", "r", "s"]


def test_a_fork_gains_a_branch_in_front(where):
    run = df.run(df.ParallelPipeline([a, [b, ask()]]), [], store=where)
    refused(df.ParallelPipeline([c, [b, ask()], d]), run, "the operator 'a'")
    new = df.ParallelPipeline([c, [d, b, ask(), d], a])
    (key,) = run.questions
    run = df.resume(new, run, upgrade=True)
    assert df.resume(new, run, answers={key: 1}).value == [["c"], ["b", 1, "d"], ["a"]]


def test_a_step_keeps_its_frame_and_may_be_put_around_what_failed(where):
    def step(*body):
        return df.Step(list(body), input=lambda x: [], output=lambda x, got: {**x, "got": got})

    run = df.run(step(a, ask()), {"v": 1}, store=where)
    refused(Seq([a, ask()]), run, "the step")
    upgrade = Upgrade(migrate=lambda x: {"v": x["v"] + 1})
    assert df.resume(Seq([c, step(ask(), b)]), run, answer=0, upgrade=upgrade).value == {"v": 2, "got": ["a", 0, "b"]}
    run = df.run(Seq([a, b]), [], store=where, budget=df.Budget(steps=1))
    assert df.resume(Seq([a, df.Step(b, input=c, retries=1)]), run, upgrade=True).value == ["a", "c", "b"]


def test_a_stall_history_goes_on(where):
    def loop(*body):
        return For(list(body), 9, stall=df.Stall(key=lambda x: x[-1]))

    run = df.run(loop(a), [], store=where, budget=df.Budget(steps=2))
    assert df.resume(Seq([For(c, 1), loop(a)]), run, upgrade=True).value == ["a"] * 3


def test_states_follow_their_operators(place):
    df.run(Seq([Agent("p"), Agent("q"), Agent("q"), ask()]), [], store=place, run_id="r")
    p, q = Agent("p"), Agent("q")
    with pytest.raises(df.ResumeError, match="saved state"):
        df.resume(Seq([p, q, Agent("q"), Agent("q"), ask()]), "r", store=place, upgrade=True)
    df.run(Seq([For(Agent("p"), 2), Agent("q"), ask()]), [], store=place, run_id="s")

    def new():
        p, q = Agent("p"), Agent("z")
        return Seq([Agent("new"), q, For(p, 2), ask(), p, q])

    df.resume(new(), "s", store=place, upgrade=Upgrade({"q": "z"}))
    assert df.resume(new(), "s", store=place, answer=0).value[-2:] == ["p3", "z2"]


def test_the_step_in_flight_keeps_its_key_and_no_other_gets_an_old_one(place):
    keys = []

    def noting(name, fails=False):
        def operator(x):
            keys.append(df.context().key)
            return 1 / 0 if fails else x

        operator.__name__ = operator.__qualname__ = name
        return operator

    with suppress(ZeroDivisionError):
        df.run(For([noting("a"), noting("pay", fails=True)], 1, name="i"), store=place, run_id="r")
    df.resume(For(For([noting("pay"), noting("b")], 2, name="i"), 2), "r", store=place, upgrade=True)
    assert keys[1] == keys[2]
    assert len(set(keys)) == len(keys) - 1 == 9


def test_migrate_runs_once_and_is_never_half_applied(where):
    calls = []

    def migrate(x):
        calls.append(1)
        return [*x, "m"]

    def broken(x):
        x.append("half")
        raise KeyError("team")

    run, new = df.run(For(ask(), 3), [], store=where), Seq([a, For(ask(), 3)])
    before = records(run)
    with pytest.raises(KeyError):
        df.resume(new, run, answer=0, upgrade=Upgrade(migrate=broken))
    refused(new, run, "returned None", Upgrade(migrate=lambda x: x.append("half")), answer=0)
    refused(new, run, "no open question", Upgrade(migrate=migrate), answers={"wrong": 0})
    assert (records(run), run.value) == (before, [])
    for answer in range(3):
        run = df.resume(new, run, answer=answer, upgrade=Upgrade(migrate=migrate))
    assert (run.value, calls) == (["m", 0, 1, 2], [1])


def test_tallies_are_in_the_terms_of_the_new_graph(place):
    run = df.run(Seq([a, For([b, c], 2), ask()]), [], store=place)
    new = Seq([d, d, For([b, c], 2), ask(), d])
    run, graph = df.resume(new, run, answer=0, upgrade=True), new.compile()
    labels = [graph.nodes[step.node].label if step.node in graph.nodes else None for step in run.steps]
    assert labels == ["start", None, *["i < 2", "b", "c"] * 2, "i < 2", "ask", "d"]
    assert run.edge_counts == tuple(sum(step.edge == index for step in run.steps) for index in range(len(graph.edges)))
    loaded = df.load_run(new, run.id, store=place)
    assert (loaded.edge_counts, set(loaded.node_seconds)) == (run.edge_counts, {s.node for s in run.steps[2:]} | {"n0"})
    assert list(df.watch_run(run.id, store=place)) == run.steps
    shown = json.loads(command("runs", "show", run.id, "--store", place, "--format", "json").stdout)
    assert (shown["steps"][1]["label"], run.value_at(1)) == ("a", ["a"])
    assert df.resume(Seq([a]), run.id, store=place, upgrade=True).value == run.value


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_give_the_right_place_or_none(seed):
    """Each operator knows which it is, though many share a name."""
    rng, resumed = random.Random(seed), 0

    def named(name, mark):
        def operator(x):
            return [*x, mark]

        operator.__name__ = operator.__qualname__ = name
        return operator

    for _ in range(100):
        old = [named(rng.choice(["<lambda>", "w", "w", f"u{i}"]), i) for i in range(8)]
        new, at = list(old), rng.randrange(8)
        for mark in range(rng.randint(1, 3)):
            new.insert(rng.randrange(len(new) + 1), named(rng.choice(["<lambda>", "w", "v"]), f"new{mark}"))
        run = df.run(Seq(old), [], budget=df.Budget(steps=at))
        with suppress(df.ResumeError):
            assert df.resume(Seq(new), run, upgrade=True).value[at:] == Seq(new[new.index(old[at]) :])([])
            resumed += 1
    assert resumed > 40


@pytest.mark.parametrize("options", [{"renamed": ["a"]}, {"renamed": {"a": 1}}, {"migrate": 1}])
def test_a_wrong_upgrade_is_refused(options):
    with pytest.raises(df.PipelineTypeError, match=next(iter(options))):
        Upgrade(**options)
    with pytest.raises(df.PipelineTypeError, match="upgrade must be"):
        df.resume(a, "r", store="none.db", upgrade=options)


@df.flow
def first(log):
    log = a(log)
    for turn in range(2):
        said = df.ask(f"turn {turn}")
        log = b([*log, said])
    return log


@df.flow
def second(log):
    tone = str("new")  # noqa: UP018
    for turn in range(2):
        early = df.ask("a namesake")
        said = df.ask(f"turn {turn}")
        log = c([*log, said, tone, early])
    return log


@df.flow
def unrolled(log):
    said = df.ask("turn")
    return [*log, said]


def test_a_flow_gains_a_namesake_and_locals(where):
    run = df.run(first, [], store=where)
    (key,) = run.questions
    refused(second, run, "`early`, `tone`", answer=1)
    refused(second, run, "'tune', which is no local", Upgrade(migrate=lambda x: {**x, "tune": 0}), answer=1)
    refused(unrolled, run, "loop 'first/turn'|blocks", answer=1)
    refused(Seq([a]), run, "stands in a flow")
    upgrade = Upgrade(migrate=lambda x: {**x, "tone": "old", "early": None})
    run = df.resume(second, run, answers={key: 1}, upgrade=upgrade)
    assert list(run.questions.values()) == ["a namesake"]
    run = df.resume(second, df.resume(second, run, answer=2), answer=3)
    assert run.value == ["a", 1, "old", None, "c", 3, "old", 2, "c"]


@df.flow
def calls_first(log):
    inner = first(log)
    return d(inner)


@df.flow
def calls_second(log):
    log = a(log)
    inner = second(log)
    return a(inner)


def test_a_called_flow_is_renamed_and_given_a_local(place):
    run = df.run(Seq([b, calls_first]), [], store=place)
    (key,) = run.questions
    new, renamed = Seq([c, c, calls_second, d]), {"first": "second", "calls_first": "calls_second"}
    refused(new, run, "calls_first")
    upgrade = Upgrade(renamed, lambda x: {**x, "tone": "t", "early": "e"})
    assert list(df.resume(new, run, upgrade=upgrade).questions) == [key]
    run = df.resume(new, run.id, store=place, answers={key: 1})
    run = df.resume(new, df.resume(new, run, answer=2), answer=3)
    assert run.value == ["b", "a", 1, "t", "e", "c", 3, "t", 2, "c", "a", "d"]


PART = None


@df.flow
def calls_a_pipeline(items):
    return PART(items)


def test_a_called_pipeline_changes_under_the_branches_of_its_map(place, monkeypatch):
    monkeypatch.setitem(globals(), "PART", df.MapPipeline([a, ask()], list))
    run = df.run(calls_a_pipeline, [[1], [2]], store=place)
    one, other = run.questions
    monkeypatch.setitem(globals(), "PART", Seq([c, df.MapPipeline([c, ask(), b], list)]))
    assert list(df.resume(calls_a_pipeline, run, answers={other: "y"}, upgrade=True).questions) == [one]
    assert list(df.load_run(None, run.id, store=place).questions) == [one]
    run = df.resume(calls_a_pipeline, run.id, store=place, answers={one: "x"})
    assert run.value == [[1, "a", "x", "b"], [2, "a", "y", "b"]]
    assert command("runs", "show", run.id, "--store", place).exit_code == 0


def test_a_namesake_that_takes_an_id_does_not_take_the_position(where):
    def make(is_new):
        if is_new:

            @df.flow
            def order():
                df.ask("new")
                df.ask("pay?")

            return order

        @df.flow
        def order():
            df.ask("pay?")
            df.ask("gone")

        return order

    run = df.run(make(False), store=where)
    assert df.resume(make(True), run, answers=dict.fromkeys(run.questions, 1), upgrade=True).status == "done"


def test_migrate_sees_a_local_that_the_new_code_lacks(where):
    @df.flow
    def old(text):
        df.ask("go?")
        return text

    @df.flow
    def new(draft):
        if draft:
            df.ask("go?")
        return str(draft)

    upgrade = Upgrade(migrate=lambda x: {"draft": x["text"]})
    assert df.resume(new, df.run(old, "t", store=where), answer=1, upgrade=upgrade).value == "t"


APP = """
import dataclasses, dataflow as df
@dataclasses.dataclass
class Ticket:
    text: str
def a(x): return x
def keep(name): return df.Ask(str, lambda x, answer: x, name=name)
def tag(x): return [x]
old = df.SequentialPipeline([keep("one"), keep("two")], name="desk")
new = df.SequentialPipeline([a, keep("one"), keep("three")], name="desk")
other = keep("other")
"""


def test_verify_and_resume_on_the_command_line(project, place):
    def verify(target, *more):
        done = command("runs", "verify", f"desk.py:{target}", "--store", place, "--format", "json", *more)
        return done.exit_code, {one["id"]: one["verdict"] for one in json.loads(done.stdout)}

    write({"desk.py": APP})
    for target, run_id in ("old", "r1"), ("old", "r2"), ("other", "r3"):
        command("run", f"desk.py:{target}", "--input", "1", "--store", place, "--run-id", run_id)
    command("resume", "desk.py:old", "r2", "--store", place, "--answer", "1")
    runs = [df.load_run(None, run_id, store=place) for run_id in ("r1", "r2")]
    before = list(map(records, runs))
    assert verify("old") == (0, {"r1": "resumes", "r2": "resumes", "r3": "other"})
    assert verify("new") == (1, {"r1": "upgrade", "r2": "refused", "r3": "other"})
    assert verify("new", "--renamed", "two=three") == (0, {"r1": "upgrade", "r2": "upgrade", "r3": "other"})
    assert verify("new", "r3") == (1, {"r3": "refused"})
    assert "would not resume: run 'r2'" in command("runs", "verify", "desk.py:new", "--store", place).stdout
    assert list(map(records, runs)) == before
    flags = "--renamed", "two=three", "--migrate", "desk.py:tag", "--answer", "1"
    assert command("resume", "desk.py:new", "r2", "--store", place, *flags).stdout == "[1]\n"

    import desk

    df.run(desk.old, desk.Ticket("t"), store=place, run_id="r4")
    desk.Ticket = dataclasses.make_dataclass("Ticket", ["text", "owner"])
    assert verify("old", "r4") == (1, {"r4": "refused"})


def test_a_migration_that_is_left_in_place_is_not_applied_by_the_next_deploy(where):
    def migrate(x):
        return [*x, "first"]

    run = df.run(For(ask(), 9), [], store=where)
    for before in [a], [a, b]:
        run = df.resume(Seq([*before, For(ask(), 9)]), run, upgrade=Upgrade(migrate=migrate))

    def migrate(x):
        return [*x, "second"]

    assert df.resume(For(ask(), 9), run, upgrade=Upgrade(migrate=migrate)).value == ["first", "second"]
