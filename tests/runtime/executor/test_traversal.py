import subprocess
import sys
import time
from dataclasses import dataclass, replace
from functools import partial

import pytest

import dataflow as df
from dataflow.errors import AsyncError, RouteError


def add(x):
    return x + 1


async def later(*args):
    return args[-1]


class Later:
    async def __call__(self, x):
        return x


@pytest.mark.parametrize("length", [1, 2, 40])
@pytest.mark.parametrize("cap", [0, 1, 7, 1500])
def test_a_cap_gives_exactly_that_many_passes(cap, length):
    body = [add] * length
    cycle = df.Topology().add("l", body).edge(df.START, "l").edge("l", "l").limit("l", cap)
    for loop in df.ForLoopPipeline(body, cap, name="l"), df.WhileLoopPipeline(body, max, max_loop=cap, name="l"), cycle:
        run = df.run(loop, 1)
        assert (run.value, run.loops) == (1 + cap * length, {"l": (cap, "max_loop")})


def test_inner_counters_reset_and_a_break_leaves_only_its_own_loop():
    inner = df.ForLoopPipeline(lambda x: [*x, df.context().i], 9, lambda x: x[-1] == 1, name="inner")
    run = df.run(df.WhileLoopPipeline(inner, lambda i, x: i < 3, name="outer"), [])
    assert run.value == [0, 1] * 3
    assert run.loops == {"outer": (3, "condition"), "outer/inner": (2, "break")}


def test_a_loop_that_was_not_reached_or_has_not_ended_has_no_exit():
    loops = df.SequentialPipeline([df.ForLoopPipeline(add, 5, name="a"), df.ForLoopPipeline(add, 5, name="b")])
    assert df.run(loops, 0, budget=df.Budget(steps=3)).loops == {"a": (3, None), "b": (0, None)}


def test_a_bare_name_works_only_where_it_is_unambiguous():
    def team(name, *loops):
        return df.SequentialPipeline([df.ForLoopPipeline(add, 2, name=loop) for loop in loops], name=name)

    loops = df.run(df.SequentialPipeline([team("a", "both", "one"), team("b", "both", "twice", "twice")]), 0).loops
    assert loops["one"] == loops["a/one"] == loops["twice#2"] == (2, "max_loop")
    for name, message in {"both": "'a/both', 'b/both'", "twice": "ambiguous", "none": "The loops are"}.items():
        with pytest.raises(KeyError, match=message):
            loops[name]


def test_context_is_that_of_the_innermost_run_and_can_be_kept():
    def outer(x):
        kept = df.context()
        inner = df.SequentialPipeline([lambda x: df.context()])()
        assert (inner.i, dict(inner.loops)) == (None, {})
        assert inner.run_id != kept.run_id == df.context().run_id
        return [*x, kept]

    assert [kept.i for kept in df.ForLoopPipeline(outer, 3)([])] == [0, 1, 2]
    with pytest.raises(df.DataflowError, match="outside a run"):
        df.context()


@dataclass(frozen=True)
class Frozen(Exception):
    pass


@pytest.mark.parametrize("kind", [ValueError, StopIteration, Frozen])
@pytest.mark.parametrize("wrap", [lambda body: body, df.Step, lambda body: df.MapPipeline(body, lambda x: [x])])
def test_an_error_reaches_the_caller_as_the_same_object_with_one_note(kind, wrap):
    error = kind()

    def critic(x):
        if df.context().i == 2:
            raise error
        return 1

    pipeline = df.ForLoopPipeline(wrap(critic), 5, name="refine")
    for call in pipeline, partial(df.run, pipeline):
        with pytest.raises(kind) as caught:
            call(0)
        assert caught.value is error
    if kind is not Frozen:
        (note,) = error.__notes__
        assert "'critic'" in note and "iteration 2 of loop 'refine'" in note


def test_a_key_with_no_target_is_named():
    topology = df.Topology().add("a", add).edge(df.START, "a").route("a", lambda x: "oops", {"done": df.END})
    with pytest.raises(RouteError, match=r"'oops'.*'done'.*default"):
        topology(0)


@pytest.mark.parametrize(
    "part",
    [later, Later(), partial(later), Later().__call__, df.IfElsePipeline(later, add), df.Step(add, output=later)],
)
def test_what_is_seen_to_be_async_is_refused_before_anything_runs(part):
    calls = []
    with pytest.raises(AsyncError, match="arun"):
        df.SequentialPipeline([calls.append, part])(0)
    assert not calls


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("call", [lambda p: p(0), partial(df.run, x=0, budget=df.Budget(steps=9))])
def test_a_coroutine_that_could_not_be_foreseen_is_refused_and_closed(call):
    def hidden(*args):
        return later(*args)

    for pipeline in df.SequentialPipeline([hidden]), df.WhileLoopPipeline(add, hidden), df.SwitchPipeline(hidden, {}):
        with pytest.raises(AsyncError, match="'hidden'"):
            call(pipeline)


def test_a_graph_that_was_read_from_a_file_is_refused():
    with pytest.raises(df.DataflowError, match="read from a file"):
        df.run(replace(df.SequentialPipeline([add]).compile(), context=object()), 0)


def test_depth_costs_no_stack(run):
    pipeline = add
    for level in range(240):
        pipeline = df.ParallelPipeline([pipeline], lambda x, r: r[0]) if level % 2 else df.ForLoopPipeline(pipeline, 1)
    assert run(pipeline, 0).value == 1


@pytest.mark.parametrize("options", [{}, {"budget": df.Budget(steps=9)}])
def test_time_is_put_down_to_the_node_that_took_it(options):
    graph = df.SequentialPipeline([add, lambda x: time.sleep(0.05)]).compile()
    seconds = df.run(graph, 0, **options).node_seconds
    assert sum(spent for node, spent in seconds.items() if graph.nodes[node].label == "<lambda>") >= 0.05


def test_a_plain_run_loads_nothing_heavy():
    heavy = ["networkx", "graphviz", "z3", "click", "rich", "msgspec", "sqlite3", "asyncio"]
    script = (
        "import sys, dataflow as df; p = df.ForLoopPipeline(df.IfElsePipeline(bool, abs), 2); p(1); df.run(p, 1);"
        f"print([name for name in {heavy} if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
