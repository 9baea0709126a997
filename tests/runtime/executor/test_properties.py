import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import dataflow as df
from dataflow.runtime import Observer
from tests.runtime.programs import Program, answer_to, fresh


def finish(pipeline, run, resume=df.resume, **options):
    """Resume until done, one answer at a time; return the run and how many calls that took."""
    calls = 0
    while run.status != "done":
        answers = {key: answer_to(question) for key, question in list(run.questions.items())[-1:]}
        run = resume(pipeline, run.id if "store" in options else run, answers=answers, **options)
        calls += 1
        assert calls < 2000
    return run, calls


@pytest.mark.parametrize("call", [lambda p, x: p(x), lambda p, x: df.run(p, x).value], ids=["p(x)", "run"])
def test_nestings_and_topologies_make_the_calls_of_plain_python(call):
    total = 0
    for seed in range(250):
        program = Program(seed, depth=4)
        assert call(program.pipeline, fresh()) == program.reference(fresh()), seed
        assert program.calls == program.expected, seed
        assert len(set(program.keys)) == len(program.keys), seed
        total += len(program.calls)
    assert total > 2500


def test_async_runs_and_streams_make_the_same_calls():
    for seed in range(40):
        awaited, streamed = Program(seed, awaits=True), Program(seed)
        assert asyncio.run(df.arun(awaited.pipeline, fresh())).value == awaited.reference(fresh()), seed
        assert awaited.calls == awaited.expected, seed
        *events, last = df.stream(streamed.pipeline, fresh())
        assert last.value.value == streamed.reference(fresh()), seed
        started = [event.node for event in events if event.kind == "start" and event.node != "placeholder"]
        assert started == [call[0] for call in streamed.expected if call[0].startswith("op")], seed


def test_what_flows_into_a_node_flows_out():
    for seed in range(100):
        program = Program(seed)
        graph = program.pipeline.compile()
        balance, visits = Counter(), Counter()
        for edge, count in zip(graph.edges, df.run(graph, fresh()).edge_counts, strict=True):
            balance.update({edge.target: count})
            balance.subtract({edge.source: count})
            visits[graph.nodes[edge.source].label] += count
        assert {node: n for node, n in balance.items() if n} == {graph.start: -1, graph.end: 1}
        assert all(visits[name] == count for name, count in Counter(call[0] for call in program.calls).items())


@pytest.mark.parametrize("stored", [False, True], ids=["memory", "store"])
def test_a_run_stopped_at_every_step_ends_as_an_uninterrupted_one(stored, store):
    options = {"budget": df.Budget(steps=1), **({"store": store} if stored else {})}
    stops = 0
    for seed in range(100 if stored else 200):
        whole, broken = Program(seed, constructs=True), Program(seed, constructs=True)
        expected, _ = finish(whole.pipeline, df.run(whole.pipeline, fresh(), run_id=f"r{seed}"))
        run, calls = finish(broken.pipeline, df.run(broken.pipeline, fresh(), run_id=f"r{seed}", **options), **options)
        assert run.value == expected.value == broken.reference(fresh()), seed
        assert broken.same_calls(), seed
        assert Counter(broken.keys) == Counter(whole.keys), seed
        assert (run.edge_counts, run.loops) == (expected.edge_counts, expected.loops), seed
        stops += calls
    assert stops > 300


def test_an_async_run_stopped_at_every_step_does_too(store):
    def resume(*args, **options):
        return asyncio.run(df.aresume(*args, **options))

    options = {"budget": df.Budget(steps=1), "store": store}
    for seed in range(40, 55):
        program = Program(seed, constructs=True, awaits=True)
        first = asyncio.run(df.arun(program.pipeline, fresh(), **options))
        assert finish(program.pipeline, first, resume, **options)[0].value == program.reference(fresh()), seed
        assert program.same_calls(), seed


def test_a_stored_run_interrupted_inside_any_call_ends_the_same(store):
    class Interrupter(Observer):
        """Lets one function of the user's be called, and interrupts the next."""

        def began(self, root):
            self.calls = iter(range(10**6))

        def entered(self, token):
            # A branch is first stored once its value has been copied, so the copy must not use up the one call.
            if token.at is not token.home and next(self.calls):
                raise KeyboardInterrupt

    def surviving(call):
        def survive(pipeline, subject, **options):
            try:
                return call(pipeline, subject, observers=[Interrupter()], **options)
            except KeyboardInterrupt:
                return df.load_run(pipeline, options.get("run_id", subject), store=store)

        return survive

    for seed in range(60, 80):
        program = Program(seed, constructs=True)
        first = surviving(df.run)(program.pipeline, fresh(), store=store, run_id=f"r{seed}")
        run, _ = finish(program.pipeline, first, surviving(df.resume), store=store)
        assert run.value == program.reference(fresh()), seed
        assert program.same_calls(), seed


def test_one_pipeline_serves_many_threads():
    def note(x):
        return [*x, (x[0], *df.context().loops.values())]

    pipeline = df.ForLoopPipeline(df.WhileLoopPipeline(note, lambda i, x: i < x[0]), 30)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(pipeline, [[n] for n in range(32)]))
    assert results == [[n, *((n, a, b) for a in range(30) for b in range(n))] for n in range(32)]
