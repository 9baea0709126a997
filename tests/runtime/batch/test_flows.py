"""Batches of flows, in threads and on a cluster."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

import dataflow as df
from tests.servers import local_cluster


@pytest.fixture(scope="module")
def client():
    with local_cluster(1, 2) as client:
        yield client


@pytest.fixture
def no_thread_is_left():
    """Dask starts threads of its own as it goes."""


@pytest.fixture(params=["threads", "cluster"])
def where(request):
    return {"client": request.getfixturevalue("client")} if request.param == "cluster" else {}


class Memory:
    def __init__(self):
        self.items = []

    def state_dict(self):
        return {"items": list(self.items)}

    def load_state_dict(self, state):
        self.items = list(state["items"])

    def __call__(self, x):
        self.items.append(x)
        return list(self.items)


MEMORY = Memory()


@df.flow
def remember(x):
    return MEMORY(x)


@df.flow
def twice(x, then="!"):
    remember(x)
    return remember(then)


@df.flow
def approve(x):
    remember(x)
    return remember(df.ask(f"{x}?"))


class Agent:
    def __init__(self):
        self.seen = []

    @df.flow
    async def note(self, x):
        self.seen.append(x)
        await asyncio.sleep(0)
        return self.seen


def test_inputs_may_be_arguments_and_each_has_its_own_agents(where):
    runs = df.run_many(twice, ["a", df.Args("b", then="?"), df.Args(), df.Args(x="c")], **where)
    assert [run.value for run in runs if run.status == "done"] == [["a", "!"], ["b", "?"], ["c", "!"]]
    assert runs[2].status == "failed" and "missing 1 required" in str(runs[2].error)
    assert MEMORY.items == []


def test_each_input_of_a_method_has_its_own_self(where):
    agent = Agent()
    assert [run.value for run in df.stream_many(agent.note, iter(range(20)), **where)] == [[n] for n in range(20)]
    assert agent.seen == []


def test_a_shared_agent_is_not_copied():
    memory = Memory()

    @df.flow
    def add(x):
        return len(memory(x))

    assert [run.value for run in df.run_many(add, range(3), share=[memory], workers=1)] == [1, 2, 3]


def test_a_flow_inside_a_function_travels_with_its_closure(where):
    memory, step = Memory(), 10

    @df.flow
    def local(x):
        for _ in range(2):
            x += step
        return memory(x)

    runs = df.run_many(df.SequentialPipeline([local, tuple]), range(3), **where) + df.run_many(local, [3], **where)
    assert [run.value for run in runs] == [(20,), (21,), (22,), [23]]
    assert runs[-1].loops["for"].iterations == 2


@pytest.mark.parametrize("stored", [True, False])
def test_a_paused_run_of_a_batch_resumes(where, tmp_path, monkeypatch, stored):
    monkeypatch.setattr(MEMORY, "items", [])
    store = {"store": tmp_path / "runs.db", "run_id": "batch"} if stored else {}
    runs = df.run_many(approve, ["a", df.Args(x="b")], **where, **store)
    assert [list(run.questions.values()) for run in runs] == [["a?"], ["b?"]]
    assert df.resume(approve, runs[1], answer="yes").value == ["b", "yes"]
    if stored:
        MEMORY.items.clear()
        again = df.run_many(approve, ["a", df.Args(x="b")], **where, **store)
        assert [run.status for run in again] == ["paused", "done"]


SCRIPT = """
import os, sys, dataflow

@dataflow.flow
def double(x):
    return 2 * x

@dataflow.flow
def main(x):
    total = 0
    for k in range(3):
        total += double(x)
    return total + dataflow.ask(os.getpid())

runs = dataflow.run_many(main, [1, 2], client=sys.argv[1], store="runs.db")
assert os.getpid() not in runs[0].questions.values()
print([dataflow.resume(main, run, answer=1).value for run in runs])
"""


def test_a_flow_of_a_script_runs_on_a_cluster(client, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    line = [sys.executable, "script.py", client.scheduler.address]
    environment = {**os.environ, "PYTHONPATH": str(Path(df.__file__).parents[1])}
    done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == "[7, 13]\n", done.stderr
