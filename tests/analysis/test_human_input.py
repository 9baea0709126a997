"""A pipeline's loop is attended only if no pass that can repeat gets round its person."""

import pytest

import dataflow
from dataflow import END, START, Ask, ForLoopPipeline, IfElsePipeline, MapPipeline, ParallelPipeline, WhileLoopPipeline


def agent(x):
    return x.answer()


def user(x):
    return input()


def unsure(x):
    return x.unsure


def chat(*body, name="chat"):
    return WhileLoopPipeline(list(body), lambda i, x: not x.done, name=name)


def team(limit=None):
    wired = dataflow.Topology(name="chat").add("agent", agent).add("tool", agent).add("user", user)
    wired.edge(START, "agent").edge("tool", "agent").edge("user", "agent")
    wired.route("agent", lambda x: x.next, {"tool": "tool", "user": "user", "end": END})
    return wired.limit("tool", limit, then="user") if limit else wired


ATTENDED = {
    "each pass": chat(agent, user),
    "an ask": chat(agent, Ask(str)),
    "both branches": chat(agent, IfElsePipeline(unsure, user, Ask(str))),
    "a branch that is always taken": chat(agent, IfElsePipeline(lambda x: True, user)),
    "a guard": WhileLoopPipeline(agent, lambda i, x: input() != "quit", name="chat"),
    "an inner for": chat(agent, ForLoopPipeline(user, 2, unsure)),
    "an inner for at the head": dataflow.Topology(name="chat")
    .add("a", ForLoopPipeline(user, 2))
    .edge(START, "a")
    .route("a", unsure, {True: "a", False: END}),
    "an inner while that starts": chat(agent, WhileLoopPipeline(user, lambda i, x: i == 0 or x.more, max_loop=3)),
    "one of parallel branches": chat(ParallelPipeline([agent, user])),
    "a way round that runs out": team(limit=3),
}
UNATTENDED = {
    "nobody": chat(agent),
    "one branch": chat(agent, IfElsePipeline(unsure, user)),
    "an inner while": chat(agent, WhileLoopPipeline(user, lambda i, x: x.unsure, max_loop=3)),
    "an inner for with a branch": chat(agent, ForLoopPipeline(IfElsePipeline(unsure, user), 2)),
    "a map": chat(agent, MapPipeline(user, items=lambda x: x.questions)),
    "a branch within parallel ones": chat(ParallelPipeline([agent, IfElsePipeline(unsure, user)])),
    "a route": team(),
}


@pytest.mark.parametrize("pipeline", ATTENDED.values(), ids=ATTENDED)
def test_a_person_that_each_pass_meets_makes_it_wait_for_input(pipeline):
    report = dataflow.check(pipeline)
    assert report.loops[0].role == "interactive"
    assert "unbounded-loop" not in [finding.rule for finding in report.findings]


@pytest.mark.parametrize("pipeline", UNATTENDED.values(), ids=UNATTENDED)
def test_a_person_that_a_pass_can_avoid_does_not_make_it_wait(pipeline):
    report = dataflow.check(pipeline)
    assert report.loops[0].role == "agent"
    assert ["calls `agent`" in finding.message for finding in report.findings] == [True]


def test_a_person_in_an_outer_loop_does_not_hide_an_inner_one():
    report = dataflow.check(chat(user, chat(agent, name="work")))
    assert [(loop.name, loop.role) for loop in report.loops] == [("chat", "interactive"), ("chat/work", "agent")]
    assert [finding.rule for finding in report.findings] == ["unbounded-loop"]
