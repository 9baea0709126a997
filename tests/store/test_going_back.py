"""Earlier values, forks, edits to a value, and runs that are read without their code."""

import json
import pickle

import pytest

import dataflow as df
from tests.projects import command, write
from tests.store.pinned import programs
from tests.store.test_upgrade import Agent, For, Seq, a, ask, b, c, first, records, where  # noqa: F401


def test_every_visit_of_a_pipeline_has_its_value(place):
    def grow(x):
        x.append("g")
        return x

    step = df.Step([b, df.Step(c)], input=lambda x: [], output=lambda x, got: x + got)
    pipeline = Seq([For(grow, 2, lambda x: False), step, df.ParallelPipeline([a, b], lambda x, r: r[1], max_workers=1)])
    run = df.run(pipeline, [], store=place)
    expected = ["", "", "g", "g", "g", "gg", "gg", "gg", "", "b", "b", "bc", "bc", "ggbc"]
    expected += ["ggbc", "ggbca", "ggbc", "ggbcb", "ggbcb"]
    assert ["".join(run.value_at(n)) for n in range(len(run.steps))] == expected
    assert run.value_at(-1) == run.value
    for n in range(len(run.steps)):
        fork = df.fork_run(pipeline, run.id, at=n, store=place)
        assert (fork.status, df.resume(pipeline, fork).value) == ("stopped", run.value)


@df.flow
def counting(n):
    total = 0
    for i in range(n):
        total = abs(total + i)
    return str(total)


def test_a_flow_gives_its_locals_as_they_were_committed(place):
    pipeline = Seq([abs, counting, len])
    run = df.run(pipeline, -3, store=place)
    found = [(step.node.rpartition("/")[2], run.value_at(n)) for n, step in enumerate(run.steps)]
    assert found[:5] == [("n0", -3), ("n1", 3), ("(start)", {"n": 3}), ("(...)", {"n": 3}), ("in(range)", {"total": 0})]
    passes = [[("for()", {"total": old}), ("abs()", {"total": new})] for old, new in ((0, 0), (0, 1), (1, 3))]
    assert found[5:11] == [visit for one in passes for visit in one]
    assert found[11:] == [("for()", {"total": 3}), ("return(str)", "3"), ("n2", "3"), ("n3", 1)]
    at = [step.node for step in run.steps].index("counting/for/abs()")
    fork = df.fork_run(pipeline, run.id, at=at, store=place, value={"total": 1000})
    assert df.resume(pipeline, fork).value == len("1003")


def test_a_wrong_visit_is_refused(place):
    run = df.run(a, [], store=place, run_id="r")
    with pytest.raises(df.PipelineValueError, match="from 0 to 1"):
        run.value_at(2)
    with pytest.raises(df.PipelineTypeError):
        df.fork_run(a, "r", at="1", store=place)
    with pytest.raises(df.RunExistsError):
        df.fork_run(a, "r", at=1, store=place, new_id="r")
    with pytest.raises(df.CodecError):
        df.fork_run(a, "r", at=1, store=place, value=object())
    with pytest.raises(df.RunError, match="no store"):
        df.run(a, []).value_at(0)
    assert len(df.list_runs(place)) == 1


def test_a_fork_has_the_states_of_then_and_leaves_its_source_alone(place):
    def pipeline(*more):
        return Seq([*more, For([Agent("p"), ask()], 2)])

    run = df.resume(pipeline(), df.run(pipeline(), [], store=place, metadata={"user": 1}), answer=0)
    run = df.resume(pipeline(a), run, answer=1, upgrade=True)
    before = records(run)
    with pytest.raises(df.ResumeError, match="upgrade=True"):
        df.fork_run(pipeline(a), run.id, at=3, store=place)
    fork = df.fork_run(pipeline(a), run.id, at=3, store=place, value=["v"], new_id="f", upgrade=True)
    assert (fork.value, fork.steps[:4]) == (["v"], run.steps[:4])
    fork = df.resume(pipeline(a), "f", store=place)
    assert (fork.value, next(iter(fork.questions))[:2]) == (["v", "p2"], "f:")
    assert (records(run), len(df.list_runs(place, metadata={"user": 1}))) == (before, 2)


def test_show_gives_each_change_and_fork_is_a_command(project, place):
    source = "import dataflow\ndef one(x): return {'log': x['log'] + ['<b>\\n'], 'ok': True}\n"
    write({"changing.py": source + "p = dataflow.SequentialPipeline([one, len])\n"})
    command("run", "changing.py:p", "--input", '{"log": [], "old": 1}', "--store", place, "--run-id", "r")
    steps = json.loads(command("runs", "show", "r", "--store", place, "--format", "json").stdout)["steps"]
    assert [step["change"] for step in steps] == [
        ["x = {'log': [], 'old': 1}"],
        ["x['log'] += ['<b>\\n']", "x['ok'] = True", "del x['old']"],
        ["x = 2"],
    ]
    assert "x['ok'] = True" in command("runs", "show", "r", "--store", place).stdout
    made = command("runs", "fork", "changing.py:p", "r", "--at", "1", "--value", "[0, 0, 0]", "--store", place)
    assert command("resume", "changing.py:p", made.stdout.strip(), "--store", place).stdout == "3\n"
    assert command("runs", "fork", "changing.py:p", "r", "--store", place).exit_code == 2


@pytest.mark.parametrize(
    ("pipeline", "x"),
    [(programs.nested(programs.Agent()), ["a", "b"]), (Seq([b, first]), []), (first, []), (For(a, 2), [])],
)
def test_a_run_is_read_without_its_code(place, pipeline, x):
    run = df.run(pipeline, x, store=place)
    bare, full = (df.load_run(code, run.id, store=place) for code in (None, pipeline))
    for name in "status value loops questions cost edge_counts node_seconds stopped_at steps".split():
        assert getattr(bare, name) == getattr(full, name), name


@pytest.mark.parametrize("in_place", [True, False])
def test_an_edit_is_honoured(where, in_place):  # noqa: F811
    pipeline = Seq([a, ask(), ask()])
    run = df.run(pipeline, [], store=where)
    if in_place:
        run.value.append("edit")
    else:
        run.value = ["a", "edit"]
    run = df.resume(pipeline, run)
    assert df.resume(pipeline, run.id if where else run, store=where, answer=1).value == ["a", "edit", 1]


@df.flow
def working(todo, tag):
    done = []
    for item in todo:
        done.append((tag, item, df.ask(len(todo))))
    return done


def test_an_edit_to_locals_is_honoured_and_keeps_what_was_one_object(where):  # noqa: F811
    run = df.run(working, df.Args(["p"], "old"), store=where)
    run.value["typo"] = 1
    with pytest.raises(df.ResumeError, match="'typo', which is no local"):
        df.resume(working, run, answer=1)
    del run.value["typo"]
    run.value["todo"].append("q")
    run.value["tag"] = "new"
    run = df.resume(working, df.resume(working, run, answer=1), answer=2)
    assert run.value == [("old", "p", 1), ("new", "q", 2)]


def test_an_edit_to_a_loaded_or_pickled_run_is_honoured(place):
    loaded = df.load_run(first, df.run(first, [], store=place).id, store=place)
    pickled = pickle.loads(pickle.dumps(df.run(first, [], store=place)))
    for run in loaded, pickled:
        run.value["log"].append("edit")
        assert df.resume(first, run, answer=1).value["log"] == ["a", "edit", 1, "b"]


def test_an_edit_that_would_be_lost_is_refused(place):
    pipeline = For(ask(), 3)
    stale = df.run(pipeline, [], store=place)
    df.resume(pipeline, stale.id, store=place, answer=1)
    assert df.resume(pipeline, stale).value == [1]
    stale.value.append("edit")
    before = records(stale)
    with pytest.raises(df.ResumeError, match="has moved on"):
        df.resume(pipeline, stale)
    assert records(stale) == before
    inside = df.run(Seq([first]), [], store=place)
    inside.value = ["edit"]
    with pytest.raises(df.ResumeError, match="would be lost"):
        df.resume(Seq([first]), inside, answer=1)
