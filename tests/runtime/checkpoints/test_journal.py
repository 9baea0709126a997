import asyncio
import os
import threading
from array import array
from pathlib import Path

import pytest

import dataflow as df
from dataflow.errors import CodecError, ResumeError, RunBusyError, RunExistsError, UnknownRunError
from dataflow.runtime.history.reading import read_history, read_questions

ONE_STEP = df.Budget(steps=1)


def add(x):
    return x + 1


def named(name, work=add):
    def operator(x):
        return work(x)

    operator.__name__ = name
    return operator


class Agent:
    name = "agent"

    def __init__(self, fails_at=None):
        self.memory, self.fails_at = [], fails_at

    def reply(self, x):
        self.memory.append(x)
        if x == self.fails_at:
            raise ConnectionError
        return x + 1

    def state_dict(self):
        return {"memory": self.memory}

    def load_state_dict(self, state):
        self.memory = state["memory"]


def test_a_failed_run_resumes_with_a_mended_body_from_before_the_damage(store):
    def broken(x):
        x.append("half done")
        raise ConnectionError("no route")

    first = named("first", lambda x: [*x, "first"])
    with pytest.raises(ConnectionError):
        df.run(df.SequentialPipeline([first, broken]), [], store=store, run_id="r")
    mended = df.SequentialPipeline([first, named("broken", lambda x: [*x, "second"])])
    failed = df.load_run(mended, "r", store=store)
    assert (failed.status, failed.value, failed.stopped_at) == ("failed", ["first"], ("n2",))
    assert "no route" in str(failed.error)
    assert df.resume(mended, "r", store=store).value == ["first", "second"]
    assert [(step.node, step.edge is None) for step in failed.steps[1:]] == [("n1", False), ("n2", True), ("n2", False)]


def test_a_guard_that_may_have_acted_is_not_asked_again_and_one_that_compares_loses_nothing(store):
    answers = iter([True, True, False])
    for guard in lambda i, x: next(answers), lambda i, x: x < 2:
        with pytest.raises(ConnectionError):
            df.run(df.WhileLoopPipeline(Agent(fails_at=1).reply, guard), 0, store=store, run_id="r")
        run = df.resume(df.WhileLoopPipeline(Agent().reply, guard), "r", store=store)
        assert (run.value, run.loops["while"], max(run.edge_counts)) == (2, (2, "condition"), 2)
        df.delete_run("r", store=store)


def test_a_raised_cap_is_accepted_and_a_finished_run_is_returned(store):
    df.run(df.ForLoopPipeline(add, 3), 0, store=store, run_id="r", budget=ONE_STEP)
    for cap in 6, 9:
        run = df.resume(df.ForLoopPipeline(add, cap), "r", store=store)
        assert (run.status, run.value, run.loops["for"]) == ("done", 6, (6, "max_loop"))


@pytest.mark.parametrize(
    ("changed", "difference"),
    [
        ([add, named("editor")], "removed: operator 'critic'\n  added: operator 'editor'"),
        ([add, named("critic"), abs], "added: operator 'abs'"),
        ([named("critic"), add], "removed: operator"),
        ([add, df.ForLoopPipeline(named("critic"), 2)], "added: cap of 'for'"),
    ],
)
def test_a_changed_structure_is_refused_with_what_differs(store, changed, difference):
    pipeline = df.SequentialPipeline([add, named("critic")])
    for options in {}, {"store": store}:
        run = df.run(pipeline, 0, budget=ONE_STEP, **options)
        with pytest.raises(ResumeError, match=difference):
            df.resume(df.SequentialPipeline(changed), run)
        assert df.resume(pipeline, run).value == 2


def test_changed_wiring_is_refused(store):
    def wired(yes, no):
        return (
            df.Topology()
            .add("a", add)
            .add("b", abs)
            .route(df.START, bool, {True: yes}, no)
            .edge("a", df.END)
            .edge("b", df.END)
        )

    run = df.run(wired("a", "b"), 0, store=store, budget=df.Budget(steps=0))
    with pytest.raises(ResumeError, match="edge 'True' from"):
        df.resume(wired("b", "a"), run)


def test_ids_that_are_taken_unknown_or_owned_are_refused(store):
    def intrude(x):
        for attempt in lambda: df.resume(intrude, "r", store=store), lambda: df.delete_run("r", store=store):
            with pytest.raises(RunBusyError):
                attempt()
        return df.list_runs(store)[0].status

    assert df.run(intrude, store=store, run_id="r").value == "running"
    with pytest.raises(RunExistsError):
        df.run(intrude, store=store, run_id="r")
    df.delete_run("r", store=store)
    with pytest.raises(UnknownRunError):
        df.resume(intrude, "r", store=store)


def test_open_questions_are_read_without_the_pipeline_or_a_codec(store):
    ask = df.MapPipeline(df.Ask(lambda n: {"about": n and array("b", [n])}), range)
    team = df.Topology().add("ask", df.ForLoopPipeline(ask, 2)).edge(df.START, "ask").edge("ask", "ask").limit("ask", 3)
    run = df.run(team, 2, store=store, codec={array: (list, list)})
    shown = [{"about": 0}, {"about": "<array [[1]]>"}]
    assert read_questions(store, run.id) == dict(zip(run.questions, shown, strict=True))


def test_a_run_that_was_cut_off_is_shown_where_it_stood(store):
    def look(x):
        return read_history(store, "r").stopped_at

    fork = df.ParallelPipeline([add, look], max_workers=1)
    assert df.run(fork, 0, store=store, run_id="r").value == [1, ("n3",)]


def test_a_stale_run_cannot_answer_a_later_question(store):
    loop = df.ForLoopPipeline(df.Ask(str), 2)
    first = df.run(loop, store=store)
    df.resume(loop, first, answer="yes")
    with pytest.raises(ResumeError, match="answered already"):
        df.resume(loop, first, answer="yes")


def test_a_value_that_cannot_be_stored_is_named_not_retried_and_loses_nothing(store):
    calls = []

    def leak(x):
        calls.append(x)
        return {"tools": [0, {"lock": threading.Lock()}]}

    with pytest.raises(CodecError, match=r"x\['tools'\]\[1\]\['lock'\].*codec=") as caught:
        df.run(df.Step([add, leak, str], retries=3), 0, store=store, run_id="r")
    assert "'leak'" in str(caught.value)
    assert calls == [1]
    assert df.resume(df.Step([add, named("leak"), str]), "r", store=store).value == "2"


def test_the_deepest_value_that_is_stored_can_be_changed_and_read_back(store):
    def nested(depth, leaf):
        return leaf if depth == 0 else [nested(depth - 1, leaf), "beside"]

    loop = df.ForLoopPipeline(lambda x: nested(195, ["a", df.context().i]), 3)
    run = df.run(loop, store=store)
    assert df.load_run(loop, run.id, store=store).value == nested(195, ["a", 2])


def test_an_input_or_answer_that_cannot_be_stored_changes_nothing(store):
    ask = df.Ask(str)
    with pytest.raises(CodecError, match="cannot store x"):
        df.run(ask, object(), store=store, run_id="r")
    run = df.run(ask, 0, store=store, run_id="r")
    with pytest.raises(CodecError, match=r"the answer\[0\]"):
        df.resume(ask, run, answer=[object()])
    assert df.resume(ask, run, answer=1).value == 1


@pytest.mark.parametrize("forked", [False, True])
def test_an_agent_keeps_its_memory_less_the_call_that_failed(store, forked):
    def build(agent):
        loop = df.ForLoopPipeline([agent.reply, agent.reply], 3)
        return df.ParallelPipeline([loop, df.ForLoopPipeline(add, 9)]) if forked else loop

    with pytest.raises(ConnectionError):
        df.run(build(Agent(fails_at=3)), 0, store=store, run_id="r")
    agent = Agent()
    df.resume(build(agent), "r", store=store)
    assert agent.memory == [0, 1, 2, 3, 4, 5]


def test_a_refused_resume_leaves_the_agent_alone(store):
    agent = Agent()
    loop = df.ForLoopPipeline(agent.reply, 3)
    run = df.run(loop, 0, store=store, budget=ONE_STEP)
    agent.memory = ["mine"]
    with pytest.raises(ResumeError):
        df.resume(loop, run, answer="unasked")
    assert agent.memory == ["mine"]


def in_place(x):
    x["messages"].append({"content": os.urandom(500).hex()})
    return x


def anew(x):
    return {"n": len(x["messages"]), "messages": [*map(dict, x["messages"]), {"content": os.urandom(500).hex()}]}


def window(x):
    return {"messages": in_place(x)["messages"][-50:]}


def transcript(x):
    return {"text": x.get("text", "") + os.urandom(500).hex()}


@pytest.mark.parametrize(
    "body",
    [
        in_place,
        anew,
        window,
        transcript,
        df.Step(lambda x: in_place({"messages": x}), input=lambda x: x["messages"], output=lambda x, result: x),
        df.ParallelPipeline([in_place, lambda x: 1], lambda x, results: results[0]),
        df.Step(df.ParallelPipeline([in_place, lambda x: 1], lambda x, results: results[0])),
        df.SequentialPipeline([df.ParallelPipeline([in_place, lambda x: 1]), lambda results: results[0]]),
        df.SequentialPipeline([in_place, lambda x: {"wrapped": x}, lambda x: x["wrapped"]]),
    ],
)
def test_storage_grows_with_what_changed(store, body):
    loop = df.ForLoopPipeline(body, 120)
    run = df.run(loop, {"messages": []}, store=store, run_id="r")
    assert df.load_run(loop, "r", store=store).value == run.value
    assert store.stat().st_size < 120 * 5000  # Whole copies would take over 40,000 bytes a pass.


def test_a_loaded_run_has_the_tallies_and_steps_of_the_live_one(store):
    graph = df.ForLoopPipeline(df.MapPipeline(add, lambda x: [1, 2]), 2, name="rounds").compile()
    live = df.run(graph, store=store, run_id="r")
    loaded = df.load_run(graph, "r", store=store)
    assert (loaded.edge_counts, loaded.loops, loaded.stopped_at) == (live.edge_counts, live.loops, ())
    added = [(step.counters["rounds"], step.branch) for step in loaded.steps if graph.nodes[step.node].label == "add"]
    assert sorted(added) == [(0, (0,)), (0, (1,)), (1, (0,)), (1, (1,))]
    assert all(graph.edges[step.edge].source == step.node for step in loaded.steps)


@pytest.fixture
def example(monkeypatch):
    pytest.importorskip("agentscope.agent", reason="pip install agentscope")

    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    for variable in "OPENAI_BASE_URL", "OPENAI_MODEL":
        monkeypatch.delenv(variable, raising=False)
    import agentscope_agents

    return agentscope_agents


def test_an_agent_of_agentscope_is_held_to_its_restored_permissions(example, store):
    from agentscope.permission import PermissionMode

    def agent():
        return example.Agent("agent", "Answer.", example.ExampleModel(["Yes."]))

    first, second = agent(), agent()
    first.state.permission_context.mode = PermissionMode.EXPLORE
    first.state.reply_context.structured_schema = example.Msg  # As a structured reply leaves it.
    asyncio.run(df.arun(first.reply, store=store, run_id="r", budget=df.Budget(steps=0)))
    asyncio.run(df.aresume(second.reply, "r", store=store, budget=df.Budget(steps=0)))
    assert second.state == first.state
    assert second._engine.context.mode is PermissionMode.EXPLORE


def test_agents_of_current_agentscope_keep_their_names_and_memory(example, store, capsys):
    assert {"writer", "critic"} <= {node.label for node in example.pipeline.compile().nodes.values()}
    asyncio.run(example.main(store))
    assert "done: APPROVED LoopResult(iterations=2, exit='break')" in capsys.readouterr().out
