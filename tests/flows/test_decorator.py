"""What `@flow` takes and refuses, and what it gives back."""

import asyncio
import copy
import functools
import inspect
import pickle
import traceback

import pytest

import dataflow as df


@df.flow
def refine(task: str, rounds: int = 2) -> str:
    """Make it better."""
    for attempt in range(rounds):
        while len(task) <= attempt + 1:
            task = task.__add__("!")
    for _ in "ab":
        if df.context().i == 5 and df.ask("?"):
            break
    while False:
        pass
    return task


def test_it_looks_like_the_function():
    @df.flow
    async def waits():
        return 1

    assert (refine.__name__, refine.__doc__) == ("refine", "Make it better.")
    assert str(inspect.signature(refine)) == "(task: str, rounds: int = 2) -> str"
    assert (inspect.iscoroutinefunction(waits), inspect.iscoroutinefunction(refine)) == (True, False)
    assert asyncio.run(waits()) == 1
    assert pickle.loads(pickle.dumps(refine)) is copy.deepcopy(refine) is df.flow(refine) is refine


def test_the_graph_has_the_statements_and_a_back_edge_for_each_loop():
    graph = refine.compile()
    assert list(graph.loops) == ["refine/attempt", "refine/while", "refine/for", "refine/while#2"]
    assert [edge.counters for edge in graph.edges if edge.back][:2] == [
        {"refine/while": "step"},
        {"refine/attempt": "step"},
    ]
    step = graph.nodes["refine/for/while/__add__()"]
    assert (step.label, step.kind, step.loop) == ('task = task.__add__("!")', "operator", "refine/while")
    assert step.position[:2] == (__file__, refine.__code__.co_firstlineno + 5)
    assert [node.label for node in graph.nodes.values() if node.kind == "ask"] == [
        'if df.context().i == 5 and df.ask("?")'
    ]


@pytest.mark.parametrize(
    ("x", "result"), [("a", "a!!"), (df.Args("a", 1), "a!"), (df.Args(task="a", rounds=0), "a"), (df.Args(""), "!!!")]
)
def test_inputs(run, x, result):
    assert run(refine, x).value == result


def test_no_input_is_no_argument_unless_one_is_needed():
    @df.flow
    def optional(x=5):
        return x

    @df.flow
    def required(x):
        return x

    @df.flow
    def empty():
        """Nothing."""

    runs = df.run(optional), df.run(optional, df.Args(None)), df.run(required), df.run(empty)
    assert [run.value for run in runs] == [5, None, None, None]


@pytest.mark.parametrize("given", [df.Args(), df.Args(1, 2, 3), df.Args(1, task=2), df.Args(1, other=2)])
def test_wrong_arguments_get_pythons_own_error(given, store):
    with pytest.raises(TypeError) as plain:
        refine.__wrapped__(*given.args, **given.kwargs)
    for call in lambda: refine(*given.args, **given.kwargs), lambda: df.run(refine, given, store=store):
        with pytest.raises(TypeError) as found:
            call()
        assert str(found.value) == str(plain.value)


def test_methods_of_every_kind(run):
    class Base:
        def greet(self):
            return "hello"

    class Agent(Base):
        __name = "Ada"

        @df.flow
        def greet(self, mark="."):
            return f"{super().greet()} {self.__name}{mark}"

        @classmethod
        @df.flow
        def kind(cls, x):
            return cls.__name__ + x

        @staticmethod
        @df.flow
        def double(x):
            return x * 2

        @df.flow
        def __call__(self, x):
            return self.greet(x)

    assert (Agent().greet(), Agent.greet(Agent(), "!"), Agent.kind("s"), Agent().double(2)) == (
        *("hello Ada.", "hello Ada!", "Agents", 4),
    )
    targets = Agent().greet, Agent.kind, Agent().double, Agent(), functools.partial(Agent.greet, Agent())
    assert [run(target, "?").value for target in targets] == ["hello Ada?", "Agent?", "??", "hello Ada?", "hello Ada?"]


def test_each_closure_has_its_own_variables():
    def counter(count):
        @df.flow
        def bump():
            nonlocal count
            count += len("x")
            return count

        return bump

    first, second = counter(0), counter(10)
    assert [first(), second(), df.run(first).value, second()] == [1, 11, 2, 12]


def test_a_traceback_has_the_users_own_lines(run):
    def fail():
        raise ValueError

    @df.flow
    def inner():
        fail()

    @df.flow
    def outer(x):
        x = abs(x)
        return [x, inner()]

    for call in lambda: outer(1), lambda: run(outer, 1):
        with pytest.raises(ValueError) as caught:
            call()
        frames = traceback.extract_tb(caught.tb)[-3:]
        assert [(frame.filename, frame.name, frame.line) for frame in frames] == [
            (__file__, "outer", "return [x, inner()]"),
            (__file__, "inner", "fail()"),
            (__file__, "fail", "raise ValueError"),
        ]


def test_recursion_goes_as_deep_as_pythons_and_no_further():
    @df.flow
    def depth(n):
        return 0 if n == 0 else depth(n - 1) + 1

    assert depth(800) == df.run(depth, 800).value == 800
    with pytest.raises(RecursionError):
        depth(-1)


def test_a_temporary_is_let_go_of_when_python_would():
    events = []

    class File:
        def write(self):
            return "written"

        def __del__(self):
            events.append("closed")

    @df.flow
    def save():
        events.append(File().write())
        kept = File()
        events.append(kept.write())
        events.append("end")

    save()
    assert events == ["closed", "written", "written", "end", "closed"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("pass\n    yield 1", "`yield` cannot be kept.*emit"),
        ("pass\n    x = yield from y", "`yield` cannot be kept"),
        ("pass\n    exec(x)", r"exec\(code, namespace\)"),
        ("with x:\n        df.ask(1)", "inside the `with` block of line 4"),
        ("with x:\n        if x: y = [ask(1)]", "inside the `with` block"),
        ("pass\n    all(df.ask(q) for q in x)", "generator expression. Make it a list"),
        ("pass\n    [(ask(q), lambda: q) for q in x]", "this comprehension"),
        ("try: x()\n    except* KeyError: ask(1)", r"`except\*` clause"),
    ],
)
def test_what_cannot_be_kept_is_refused_with_its_line(module, body, message):
    with pytest.raises(df.PipelineValueError, match=f"<cell>:5: in the flow `f`, .*{message}"):
        module(f"@df.flow\ndef f(x):\n    {body}\n")


def test_what_is_no_plain_def_is_refused():
    @functools.cache
    def cached():
        pass

    for func, message in [(lambda: 1, "is none"), (len, "is none"), (cached, "`cached` .* another decorator")]:
        with pytest.raises(df.PipelineTypeError, match=message):
            df.flow(func)


def test_a_function_with_no_source_is_refused():
    with pytest.raises(df.PipelineValueError, match="`f` has no source to read: it was defined in <string>"):
        exec("@df.flow\ndef f(): pass", {"df": df})


def test_a_function_whose_file_has_changed_is_refused(tmp_path):
    path, space = tmp_path / "app.py", {}
    path.write_text("def f():\n    return other()\n")
    exec(compile("def f():\n    return one()\n", path, "exec"), space)
    with pytest.raises(df.PipelineValueError, match="is not that of the flow `f`"):
        df.flow(space["f"])


def test_long_functions_compile(module):
    branches = "".join(f"    elif x == {n}: return abs({n})\n" for n in range(1, 300))
    f = module("@df.flow\ndef f(x):\n" + "    x = abs(x)\n" * 1000 + f"    if x == 0: pass\n{branches}")
    assert f(299) == 299
