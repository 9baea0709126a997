import asyncio
import threading
from functools import partial, wraps

import pytest

import dataflow as df

UNSET = object()


class Agent:
    def __init__(self):
        self.memory, self.lock, self.mode = ["rules"], threading.Lock(), UNSET
        self.note = lambda x: self.memory.append(x)

    def __call__(self, x):
        assert self.mode is UNSET
        with self.lock:
            self.note(x)
        return list(self.memory)

    def reply(self, x):
        return self(x)


class Saved(Agent):
    def state_dict(self):
        return {"memory": self.memory}

    def load_state_dict(self, state):
        self.memory = state["memory"]


class Team:
    __slots__ = ("members",)

    def __init__(self, agent):
        self.members = {"lead": [agent]}

    def __call__(self, x):
        return self.members["lead"][0](x)


GLOBAL = Saved()


def helper(x):
    return GLOBAL(x)


def decorated(func):
    return wraps(func)(lambda x: func(x))


@pytest.mark.parametrize(
    "make",
    [
        Agent,
        lambda: Agent().reply,
        lambda: Team(Agent()),
        lambda: partial(Agent.reply, Agent()),
        lambda: df.Step(df.placeholder, input=Agent()),
        lambda: decorated(Saved().reply),
        lambda: lambda x, agent=Saved(): agent(x),  # noqa: B008
        lambda: lambda x: helper(x),
        lambda: decorated(df.SequentialPipeline([Saved()])),
    ],
)
def test_no_input_sees_anothers_memory(make):
    runs = df.run_many(make(), range(6), workers=2)
    assert [run.error or run.value for run in runs] == [["rules", n] for n in range(6)]


def test_one_agent_stays_one_and_a_guard_sees_it_while_other_closures_are_shared():
    agent, calls, total = Agent(), [], 0

    def enough(x):
        nonlocal total
        total += 1
        calls.append(x)
        return len(agent.memory) >= 5

    runs = df.run_many(df.ForLoopPipeline([agent, agent.reply, len], 9, enough), range(3), workers=1)
    assert ([run.value for run in runs], len(calls), total, agent.memory) == ([5] * 3, 6, 6, ["rules"])


def test_share_keeps_an_object_common():
    for share in (lambda agent: True), (lambda agent: [agent]), (lambda agent: [agent.memory]):
        agent = Agent()
        df.run_many(agent.reply, range(3), workers=1, share=share(agent))
        assert agent.memory == ["rules", 0, 1, 2]


def test_a_semaphore_still_limits_all_inputs():
    class Limited:
        def __init__(self):
            self.limit = asyncio.Semaphore(2)

        async def __call__(self, x):
            return self.limit

    operator = Limited()
    assert [run.value for run in df.run_many(operator, range(2))] == [operator.limit] * 2


def test_one_object_given_twice_is_two_inputs():
    x = []
    assert ([run.value for run in df.run_many(lambda x: x.append(1) or x, [x, x])], x) == ([[1], [1]], [])


def test_an_operator_that_refuses_to_be_copied_is_named():
    class Unique(Agent):
        def __deepcopy__(self, memo):
            raise TypeError("only one")

    with pytest.raises(df.DataflowError, match=r"Unique.*only one.*share="):
        df.run_many(Unique(), [1])


@pytest.mark.parametrize("stored", [False, True])
def test_a_paused_run_resumes_with_its_own_memory(store, stored):
    agent = Saved()
    pipeline = df.SequentialPipeline([agent, df.Ask(str), agent])
    runs = df.run_many(pipeline, range(2), store=store if stored else None)
    assert [df.resume(pipeline, run, answer="yes").value for run in runs] == [["rules", n, "yes"] for n in range(2)]
