import json
import pickle
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import partial

import pytest
from opentelemetry import baggage, context, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import dataflow as df


class Traces:
    def __init__(self):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("test").start_as_current_span
        self.observers = [df.Tracing(self.provider)]

    def paths(self):
        """Each span as the names from its root down, with iterations. One that never ended breaks this."""
        spans = {span.context.span_id: span for span in self.exporter.get_finished_spans()}

        def path(span):
            name = span.name + str(span.attributes.get("dataflow.iteration", ""))
            return name if span.parent is None else f"{path(spans[span.parent.span_id])} > {name}"

        return sorted(map(path, spans.values()))

    def gen_ai(self):
        """The attributes of each span that are of that family, less the prefix, in the order that spans ended."""
        return [
            {key.removeprefix("gen_ai."): value for key, value in span.attributes.items() if key.startswith("gen_ai.")}
            for span in self.exporter.get_finished_spans()
        ]

    def text(self):
        return "".join(span.to_json() for span in self.exporter.get_finished_spans())


@pytest.fixture
def traces():
    return Traces()


def work(x):
    return x


class Agent:
    def __call__(self, x):
        return x + "!"


class Critic(Agent):
    name = "Ada"

    def reply(self, x):
        return x


@contextmanager
def carrying(carried):
    attached = context.attach(carried)
    try:
        yield
    finally:
        context.detach(attached)


def test_spans_nest_as_run_pass_operator_and_the_operators_own(traces, run):
    def model(x):
        with traces.span("http"):
            return x

    inner = df.ForLoopPipeline(model, 1, name="b")
    run(df.WhileLoopPipeline([work, inner], lambda i, x: i < 2, name="a"), observers=traces.observers)
    below = ["", " > pass a/b0", " > pass a/b0 > model0", " > pass a/b0 > model0 > http", " > work{}"]
    assert traces.paths() == ["run a", *(f"run a > pass a{i}{rest.format(i)}" for i in range(2) for rest in below)]
    assert not trace.get_current_span().is_recording()


def test_branches_share_their_pass_also_after_a_resume(traces, run):
    pipeline = df.ForLoopPipeline(df.MapPipeline([df.Ask(str), work], range), 1, name="a")
    paused = run(pipeline, 2, observers=traces.observers)
    df.resume(pipeline, paused, answers=dict.fromkeys(paused.questions), observers=traces.observers)
    assert traces.paths() == sorted(["run a", "run a > pass a0", "run a > pass a0 > work0"] * 2)
    branches = {span.attributes.get("dataflow.branch") for span in traces.exporter.get_finished_spans()}
    assert branches == {None, (0,), (1,)}


def test_each_attempt_has_its_spans_and_contents_are_left_out(traces, run):
    def fail(x):
        raise ValueError(x)

    with pytest.raises(ValueError, match="private"):
        run(df.Step(df.ForLoopPipeline(fail, 3, name="a"), retries=1), "private", observers=traces.observers)
    spans = traces.exporter.get_finished_spans()
    assert [span.attributes["dataflow.kind"] for span in spans] == ["operator", "pass"] * 2 + ["run"]
    assert [span.status.is_ok for span in spans] == [False, True, False, True, False]
    assert "private" not in traces.text()


def test_contents_are_shown_when_asked_for_less_passwords(traces):
    df.run(work, {"text": "hello", "db": "redis://u:hunter2@h"}, observers=[df.Tracing(traces.provider, contents=True)])
    assert "hello" in traces.text() and "hunter2" not in traces.text()


def test_a_run_is_a_workflow_and_only_an_agents_call_is_an_agents(traces, run):
    operators = [work, Agent(), Critic(), partial(Critic().reply)]
    run(df.ForLoopPipeline(operators, 1, name="review"), "private", observers=traces.observers)
    agents = [{"operation.name": "invoke_agent", "agent.name": name} for name in ("Agent", "Ada", "Ada")]
    workflow = {"operation.name": "invoke_workflow", "workflow.name": "review", "agent.name": "review"}
    assert traces.gen_ai() == [{}, *agents, {}, workflow]


def test_texts_are_messages_when_contents_are_asked_for(traces):
    df.run(df.SequentialPipeline([Agent(), len]), "hi", observers=[df.Tracing(traces.provider, contents=True)])
    agent, plain, workflow = traces.gen_ai()
    assert json.loads(agent["input.messages"]) == [{"role": "user", "parts": [{"type": "text", "content": "hi"}]}]
    assert json.loads(agent["output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": "hi!"}], "finish_reason": "stop"}
    ]
    assert workflow["input.messages"] == agent["input.messages"] and "output.messages" not in workflow
    assert plain == {}


@pytest.mark.parametrize("awaits", [False, True])
def test_baggage_reaches_the_branches_of_a_local_batch(traces, awaits):
    pipeline = df.MapPipeline(lambda _: baggage.get_baggage("tenant"), range)
    with carrying(baggage.set_baggage("tenant", "acme")):
        runs = df.run_many(pipeline, [2, 2], awaits=awaits, observers=traces.observers)
    assert [run.value for run in runs] == [["acme", "acme"]] * 2


def test_shipped_baggage_gives_way_to_an_operators_own(run):
    with carrying(baggage.set_baggage("user", "ada", baggage.set_baggage("tenant", "acme"))):
        observers = [pickle.loads(pickle.dumps(df.Tracing()))]

    def outer(_):
        with carrying(baggage.set_baggage("tenant", "other", baggage.remove_baggage("user"))):
            inner = df.run(lambda _: dict(baggage.get_all()), observers=observers).value
        return dict(baggage.get_all()), inner

    assert run(outer, observers=observers).value == ({"user": "ada", "tenant": "acme"}, {"tenant": "other"})
    assert not baggage.get_all()


def test_one_observer_serves_a_batch_and_runs_within_runs(traces):
    together = threading.Barrier(3)

    def outer(x):
        together.wait(60)
        return df.run(work, x, observers=traces.observers).value

    with traces.span("job"):
        df.run_many(outer, range(3), observers=traces.observers)
    chain = ["job", "run outer", "outer", "run work", "work"]
    assert traces.paths() == sorted(["job", *(" > ".join(chain[:n]) for n in range(2, 6) for _ in range(3))])


def test_an_observer_that_was_shipped_continues_the_senders_trace(traces, monkeypatch):
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: traces.provider)
    with traces.span("job"):
        shipped = pickle.dumps(df.Tracing())
    df.run(work, observers=[pickle.loads(shipped)])
    assert traces.paths() == ["job", "job > run work", "job > run work > work"]


def test_a_batch_that_asks_for_no_extra_loads_none():
    script = "import sys, dataflow; dataflow.run_many(abs, [1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"opentelemetry", "distributed", "cloudpickle", "psycopg", "rich"} & set(loaded)


def test_a_flow_has_a_span_for_each_pass_and_step():
    @df.flow
    def inner(x):
        return abs(x)

    @df.flow
    def outer(x):
        for turn in [1, 2]:
            x = round(x + turn)
        return inner(x)

    traces = Traces()
    assert df.run(outer, 0, observers=traces.observers).value == 3
    assert sorted(set(traces.paths())) == [
        "run outer",
        "run outer > pass outer/turn0",
        "run outer > pass outer/turn0 > x = round(x + turn)0",
        "run outer > pass outer/turn1",
        "run outer > pass outer/turn1 > x = round(x + turn)1",
        "run outer > return abs(x)",
        "run outer > return inner(x)",
    ]
