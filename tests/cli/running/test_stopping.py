"""Budgets and SIGTERM on the command line."""

import json
import signal
import subprocess
import sys

import pytest

import dataflow as df
from tests.projects import command, write

APP = """
import asyncio, os, signal, threading
import dataflow as df

def buy(x):
    df.context().spend(tokens=10)
    return x + 1

def blocks(x):
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait(60)

async def swallows(x):
    try:
        os.kill(os.getpid(), signal.SIGTERM)
        await asyncio.sleep(60)
    except asyncio.CancelledError:
        return "interrupted"

shop = df.ForLoopPipeline(buy, 5)
plain, awaiting = df.SequentialPipeline([buy, blocks]), df.SequentialPipeline([buy, swallows])
"""


def start(*arguments, ctrl_c=signal.default_int_handler):
    handler = "signal.SIG_IGN" if ctrl_c is signal.SIG_IGN else "signal.default_int_handler"
    script = f"import signal; signal.signal(signal.SIGINT, {handler}); from dataflow.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("ctrl_c", [signal.default_int_handler, signal.SIG_IGN])
@pytest.mark.parametrize("name", ["plain", "awaiting"])
def test_sigterm_stops_a_run_and_says_how_to_go_on(project, name, ctrl_c):
    write({"stopping.py": APP})
    ended = start("run", f"stopping.py:{name}", "--input", "0", "--store", "runs.db", "--run-id", "r", ctrl_c=ctrl_c)
    assert (ended.returncode, ended.stdout) == (143, "")
    assert ended.stderr.endswith(f"To go on: dataflow resume stopping.py:{name} r --store runs.db\n")
    assert df.list_runs("runs.db")[0].status == "stopped"


def test_sigterm_stops_a_batch(project):
    write({"stopping.py": APP, "in.jsonl": "0\n"})
    ended = start("run", "stopping.py:awaiting", "--inputs", "in.jsonl", "--store", "runs.db")
    assert ended.returncode == 143
    assert "give the same command again" in ended.stderr


def test_a_budget_is_kept_with_the_run(project):
    write({"stopping.py": APP})
    store = "--store", "runs.db"
    command("run", "stopping.py:shop", "--input", "0", *store, "--run-id", "r", "--max-tokens=20", "--budget-per=run")
    assert "resume with --max-tokens N --budget-per run" in command("resume", "stopping.py:shop", "r", *store).stderr
    assert "stopped at buy (tokens), 20 tokens" in command("runs", "show", "r", *store).stdout
    shown = json.loads(command("runs", "show", "r", *store, "--format", "json").stdout)
    assert (shown["tokens"], shown["stop_reason"]) == (20, "tokens")
    assert "needs a limit" in command("resume", "stopping.py:shop", "r", *store, "--budget-per=run").stderr
    assert command("resume", "stopping.py:shop", "r", *store, "--max-tokens=50", "--budget-per=run").stdout == "5\n"
