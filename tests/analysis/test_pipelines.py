import functools
import linecache
from dataclasses import dataclass, replace

import pytest

import dataflow
from dataflow import (
    END,
    START,
    Ask,
    ForLoopPipeline,
    IfElsePipeline,
    MapPipeline,
    ParallelPipeline,
    SequentialPipeline,
    Step,
    SwitchPipeline,
    Topology,
    WhileLoopPipeline,
)

LIMIT = 4
model = eval("lambda x: x")  # It has no source, so it may answer anything.


def same(x):
    return x


def write(x):
    x["reply"] = model(x)
    return x


def review(x):
    x["ok"] = model(x)
    return x


def begin(x):
    return {"n": 0}


def count(x):
    x["n"] += 1
    return x


def count_sometimes(x):
    if model(x):
        x["n"] += 1
    return x


def below(limit, i, x):
    return i < limit


def with_branches(i, x):
    if x.get("ok"):
        return False
    return i < LIMIT


def varargs(*args):
    return args[0] < 2


class Below:
    def __init__(self, limit):
        self.limit = limit

    def __call__(self, i, x):
        return i < self.limit


def make_guard(limit):
    return lambda i, x: i < limit


def verdict(pipeline):
    report = dataflow.check(pipeline)
    return report.loops[0].verdict, report.loops[0].bound, [finding.rule for finding in report.findings]


@pytest.mark.parametrize("body", [same, model, [write, review]])
@pytest.mark.parametrize(
    ("guard", "expected"),
    [
        (lambda i, x: i < 5 and not x["ok"], ("bounded", 5, [])),
        (lambda i, x: i < 5 or not x["ok"], ("unbounded", None, ["defeated-cap"])),
        (lambda i, x: not x["ok"], ("unbounded", None, ["unbounded-loop"])),
        (lambda *args: True, ("infinite", None, ["no-exit"])),
        (lambda i, x: False, ("bounded", 0, ["never-runs"])),
        (eval("lambda i, x: i < 5"), ("unknown", None, [])),
    ],
)
def test_a_guard_is_read(body, guard, expected):
    assert verdict(WhileLoopPipeline(body, guard)) == expected


@pytest.mark.parametrize(
    ("guard", "bound"),
    [
        (with_branches, 4),
        (varargs, 2),
        (functools.partial(below, 6), 6),
        (Below(7), 7),
        (Below(8).__call__, 8),
        (make_guard(9), 9),
        (lambda i, x, limit=3: i <= limit, 4),
        (lambda i, x: i < x["limit"], "x['limit']"),
    ],
)
def test_every_kind_of_callable_is_read(guard, bound):
    assert verdict(WhileLoopPipeline(same, guard)) == ("bounded", bound, [])


def test_lambdas_on_one_line_are_told_apart():
    guards = [lambda i, x: i < 1, lambda i, x: i < 2, lambda i, x: True, lambda i, x: i < 3]
    assert [verdict(WhileLoopPipeline(same, guard))[1] for guard in guards] == [1, 2, None, 3]


def test_the_default_guard_never_runs():
    assert verdict(WhileLoopPipeline(same)) == ("bounded", 0, ["never-runs"])


def test_max_loop_bounds_any_guard():
    assert verdict(WhileLoopPipeline(same, eval("lambda i, x: True"), max_loop=9)) == ("bounded", 9, [])


def test_nothing_is_called():
    calls = []

    class Spy:
        @property
        def limit(self):
            calls.append("property")
            return 2

        def __call__(self, x):
            calls.append("operator")
            return x

    spy = Spy()
    assert verdict(WhileLoopPipeline(spy, lambda i, x: calls.append("guard") or i < spy.limit))[:2] == ("bounded", 2)
    assert calls == []


def test_a_file_that_changed_since_it_was_imported_is_not_trusted(tmp_path):
    path = tmp_path / "stale.py"
    path.write_text("guard = lambda i, x: i < 5\n")
    space = {}
    exec(compile("guard = lambda i, x: i < 500\n", str(path), "exec"), space)
    assert verdict(WhileLoopPipeline(same, space["guard"]))[0] == "unknown"


def test_a_notebook_cell_is_read(monkeypatch):
    text = "LIMIT = 3\nguard = lambda i, x: i < LIMIT\n"
    monkeypatch.setitem(linecache.cache, "<cell-1>", (len(text), None, text.splitlines(True), "<cell-1>"))
    space = {"__name__": "__main__"}
    exec(compile(text, "<cell-1>", "exec"), space)
    assert verdict(WhileLoopPipeline(same, space["guard"])) == ("bounded", 3, [])


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ([write, count], ("bounded", 3, [])),
        (lambda x: {**x, "n": x["n"] + 2}, ("bounded", 2, [])),
        ([write, count_sometimes], ("unbounded", None, ["defeated-cap"])),
        (write, ("unbounded", None, ["defeated-cap"])),
        ([count, model], ("unbounded", None, ["unbounded-loop"])),
    ],
)
def test_a_counter_in_x(body, expected):
    assert verdict(SequentialPipeline([begin, WhileLoopPipeline(body, lambda i, x: x["n"] < 3)])) == expected


@dataclass(frozen=True)
class Draft:
    revisions: int = 0


def test_a_counter_in_a_dataclass():
    loop = WhileLoopPipeline(lambda x: replace(x, revisions=x.revisions + 1), lambda i, x: x.revisions < 3)
    assert verdict(SequentialPipeline([lambda x: Draft(), loop])) == ("bounded", 3, [])


def test_an_operator_that_raises_the_limit_defeats_the_proof():
    guard = Below(3)

    def extend(x):
        guard.limit += 1
        return x

    assert verdict(WhileLoopPipeline(extend, guard))[0] == "unbounded"


def test_a_route_may_read_the_context():
    team = Topology().add("a", model).edge(START, "a")
    team.route("a", lambda x: dataflow.context().i >= 2, {True: END, False: "a"})
    assert verdict(team) == ("bounded", 3, [])


def supervised():
    team = Topology("team").add("boss", model).add("write", write).add("review", review).edge(START, "boss")
    team.route("boss", lambda x: x["next"], {"write": "write", "review": "review"}, END)
    return team.edge("write", "boss").edge("review", "boss")


def test_a_limit_bounds_a_cycle():
    assert verdict(supervised()) == ("unbounded", None, ["unbounded-loop"])
    assert verdict(supervised().limit("boss", 6)) == ("bounded", 6, [])
    assert verdict(supervised().limit("write", 2).limit("review", 3)) == ("bounded", 6, [])
    assert dataflow.check(supervised().limit("write", 2)).calls == {"<lambda>": None, "write": 2, "review": None}


def test_a_diversion_back_into_the_cycle_is_no_bound():
    assert verdict(supervised().limit("write", 2).limit("review", 2, then="boss"))[0] == "unbounded"


def test_a_cycle_with_two_entries():
    team = Topology().add("a", write).add("b", review).route(START, lambda x: x["first"], {"a": "a", "b": "b"})
    team.edge("a", "b").edge("b", "a").limit("a", 3)
    report = dataflow.check(team)
    assert (report.loops[0].bound, report.calls) == (3, {"write": 3, "review": 4})


def test_a_person_in_the_loop_is_no_finding():
    assert verdict(WhileLoopPipeline([model, Ask(str)], lambda i, x: x != "yes")) == ("unbounded", None, [])


def test_unreachable_nodes():
    team = Topology().add("a", write).add("b", review).edge(START, "a").edge("a", END).edge("b", "a")
    report = dataflow.check(team)
    assert [(finding.rule, finding.message) for finding in report.findings] == [
        ("unreachable-node", "`review` can never run")
    ]
    assert report.calls == {"write": 1, "review": 0}
    assert not dataflow.check(IfElsePipeline(lambda x: False, write)).ok
    assert dataflow.check(IfElsePipeline(lambda x: LIMIT > 5, write)).ok


@pytest.mark.parametrize(
    ("pipeline", "calls"),
    [
        (ForLoopPipeline([write, ForLoopPipeline(review, 4, model)], 3), {"write": 3, "review": 12}),
        (IfElsePipeline(model, [write, write], [write, review]), {"write": 2, "review": 1}),
        (SwitchPipeline(model, {1: ForLoopPipeline(write, 5), 2: write}, write), {"write": 5}),
        (ForLoopPipeline(write, 2, on_max_loop=review), {"write": 2, "review": 1}),
        (SequentialPipeline([WhileLoopPipeline(write, lambda i, x: x), review]), {"write": None, "review": 1}),
        (ForLoopPipeline(Step([write, review], retries=2), 2), {"write": 6, "review": 6}),
        (ParallelPipeline([write, [write, review], ForLoopPipeline(write, 2)]), {"write": 4, "review": 1}),
        (MapPipeline(write, list, max_items=7), {"write": 7}),
        (MapPipeline(write, list), {"write": None}),
    ],
)
def test_calls(pipeline, calls):
    assert dataflow.check(pipeline).calls == calls
