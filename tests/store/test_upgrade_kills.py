"""Processes that are killed at random while they upgrade and fork runs. DATAFLOW_UPGRADE_KILLS sets how many."""

import os
import random
import time

import pytest

import dataflow as df

KILLS = int(os.environ.get("DATAFLOW_UPGRADE_KILLS", "3"))
RUNS = 12

PROGRAM = """
class Agent:
    calls = 0
    def reply(self, x):
        self.calls += 1
        return [*x, self.calls]
    def state_dict(self): return {"calls": self.calls}
    def load_state_dict(self, state): self.calls = state["calls"]

def migrate(x): return [*x, "migrated"]
def seal(x): return [*x, "sealed"]

def pipeline(is_new):
    agent, ask = Agent(), df.Ask(len, lambda x, answer: [*x, answer])
    body = [df.ForLoopPipeline(agent.reply, 2, name="before"), ask, agent.reply]
    return df.SequentialPipeline([repr, *body, seal] if is_new else body)

def upgrade(run_id, key):
    answers = {key: "yes"} if df.load_run(None, run_id, store=place).questions else None
    return df.resume(pipeline(True), run_id, store=place, answers=answers, upgrade=df.Upgrade(migrate=migrate))

def fork(run_id, key):
    df.fork_run(pipeline(True), run_id, at=2, store=place, value=["forked"], new_id=f"{run_id} fork", upgrade=True)
"""


@pytest.mark.parametrize("work", ["upgrade", "fork"])
def test_a_kill_loses_nothing(place, spawn, work):
    space = {"df": df, "place": place}
    exec(PROGRAM, space)
    pipeline, rng = space["pipeline"], random.Random(15)
    for kill in range(KILLS):
        runs = [df.run(pipeline(False), [], store=place, run_id=f"{kill}-{index}") for index in range(RUNS)]
        keys = {run.id: next(iter(run.questions)) for run in runs}
        process = spawn(f"{PROGRAM}\nfor pair in {keys}.items():\n {work}(*pair)\n print(flush=True)\ninput()")
        process.stdout.readline()
        began = time.monotonic()
        process.stdout.readline()
        time.sleep(rng.random() * 2 * (time.monotonic() - began))  # Anywhere in the work on the next two runs.
        process.kill()
        process.wait()
        while df.list_runs(place, status="running"):  # A server takes a moment to notice.
            time.sleep(0.01)
        made = {info.id for info in df.list_runs(place)}
        for run_id, key in keys.items():
            if f"{run_id} fork" in made:
                forked = df.resume(pipeline(True), f"{run_id} fork", store=place)
                assert df.resume(pipeline(True), forked, answer="no").value == ["forked", 2, "no", 3, "sealed"]
            assert space["upgrade"](run_id, key).value == [1, 2, "migrated", "yes", 3, "sealed"]
        assert work == "upgrade" or f"{kill}-1 fork" in made
