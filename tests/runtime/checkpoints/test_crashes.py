"""Real processes, really killed."""

import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest

import dataflow as df

PROGRAM = """
import os, resource, signal, sys, time
import dataflow as df

def work(x):
    with open("calls", "a") as calls:
        calls.write(df.context().key + "\\n")
    while os.path.exists("hold") and df.context().loops["outer"] == 1:
        time.sleep(0.005)
    x["log"].append([*df.context().loops.values(), os.urandom(1000)])
    return x

def merge(x, results):
    return {"log": x["log"] + [line for result in results for line in result["log"][len(x["log"]):]]}

inner = df.ForLoopPipeline(work, 2)
p = df.WhileLoopPipeline([work, df.ParallelPipeline([inner, inner], merge)], lambda i, x: i < 30, name="outer")
if sys.argv[1] == "cramped":
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    if sys.argv[1] == "resume":
        run = df.resume(p, "r", store="runs.db")
    else:
        run = df.run(p, {"log": []}, store="runs.db", run_id="r")
except df.DataflowError as error:
    sys.exit(f"{type(error).__name__}: {error}")
print([line[:-1] for line in run.value["log"]])
"""
EXPECTED = str([line for i in range(30) for line in ([i], [i, 0], [i, 1], [i, 0], [i, 1])])


class CallSite:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def start(self, mode):
        command = [sys.executable, "-c", PROGRAM, mode]
        pipe = subprocess.PIPE
        self.processes.append(subprocess.Popen(command, cwd=self.folder, stdout=pipe, stderr=pipe, text=True))
        return self.processes[-1]

    def calls(self):
        path = self.folder / "calls"
        return path.read_text().split() if path.exists() else []

    def repeats(self):
        return [key for key, count in Counter(self.calls()).items() for _ in range(count - 1)]

    def status(self):
        return df.list_runs(self.folder / "runs.db")[0].status

    def finish(self):
        output, errors = self.start("resume").communicate(timeout=60)
        assert (output.strip(), errors) == (EXPECTED, "")


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.fixture
def site(tmp_path):
    site = CallSite(tmp_path)
    yield site
    for process in site.processes:
        process.kill()
        process.communicate()


def killed_in_second_pass(site):
    (site.folder / "hold").touch()
    process = site.start("run")
    until(lambda: len(site.calls()) == 6)
    assert site.status() == "running"
    process.kill()
    process.wait()


def test_after_kill_9_only_the_operator_in_flight_repeats(site):
    killed_in_second_pass(site)
    in_flight = site.calls()[-1]
    assert site.status() == "interrupted"
    (site.folder / "hold").unlink()
    site.finish()
    assert site.repeats() == [in_flight]


def test_kills_at_any_moment_lose_nothing(site):
    moments = sorted(random.Random(5).sample(range(1, 130), 6))
    for number, moment in enumerate(moments):
        process = site.start("resume" if number else "run")
        until(lambda moment=moment: len(site.calls()) >= moment)
        process.kill()
        process.wait()
    site.finish()
    assert len(site.repeats()) <= 2 * len(moments)  # At most two branches are in flight.


def test_of_racing_resumers_one_runs_and_the_rest_execute_nothing(site):
    killed_in_second_pass(site)
    racers = [site.start("resume") for _ in range(4)]
    until(lambda: sum(racer.poll() is not None for racer in racers) == 3)
    (site.folder / "hold").unlink()
    outcomes = sorted((out or errors).strip().partition(":")[0] for out, errors in (r.communicate() for r in racers))
    assert outcomes == ["RunBusyError"] * 3 + [EXPECTED]
    assert len(site.repeats()) == 1


def test_ctrl_c_leaves_the_run_resumable(site):
    (site.folder / "hold").touch()
    process = site.start("run")
    until(lambda: len(site.calls()) == 6)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert site.status() == "stopped"
    (site.folder / "hold").unlink()
    site.finish()
    assert len(site.repeats()) == 1


def test_a_disk_with_no_room_loses_nothing_that_was_committed(site):
    errors = site.start("cramped").communicate(timeout=60)[1]
    assert errors.startswith("StoreError") and "disk has room" in errors
    assert 2 < len(site.calls()) < 150
    site.finish()
    assert len(site.repeats()) <= 2


def test_ctrl_c_in_a_fork_waits_for_the_branches_and_keeps_their_work(store):
    calls, interrupted, threads = [], threading.Event(), threading.active_count()

    def on_interrupt(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def work(x):
        calls.append(df.context().key)
        if df.context().i == 1 and df.context().branch == (0,):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait(20)
            time.sleep(0.1)
        return x + 1

    pipeline = df.MapPipeline(df.ForLoopPipeline(work, 5), range)
    before = signal.signal(signal.SIGINT, on_interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            df.run(pipeline, 3, store=store, run_id="r")
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(calls) < 15 and threading.active_count() == threads
    assert df.resume(pipeline, "r", store=store).value == [5, 6, 7]
    assert len(calls) == len(set(calls)) == 15
