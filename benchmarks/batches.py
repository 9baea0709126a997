"""Throughput and memory of batches: python -m benchmarks.batches

It starts the servers that the tests use, on 127.0.0.1.
"""

import asyncio
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

import dataflow
from benchmarks.measuring import table
from tests.servers import Postgres, local_cluster

RUNS, WAIT, WORKERS = 10_000, 0.05, 64
IDEAL = WORKERS / WAIT


def wait(x):
    time.sleep(WAIT)
    return x + 1


async def await_(x):
    await asyncio.sleep(WAIT)
    return x + 1


class Agent:
    def __init__(self):
        self.memory = [{"role": "system", "content": "Be brief."}]

    def __call__(self, x):
        self.memory.append(x)
        return wait(x)


def cpu_seconds(servers):
    """Of this process, its children and the servers' processes, with those of their children that have ended."""
    roots = [psutil.Process(), *map(psutil.Process, servers)]
    total = 0
    for process in {each for root in roots for each in [root, *root.children(recursive=True)]}:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def row(name, results, *servers):
    cpu, start = cpu_seconds(servers), time.perf_counter()
    values = results()
    rate = RUNS / (time.perf_counter() - start)
    cpu = cpu_seconds(servers) - cpu
    assert values == list(range(1, RUNS + 1)), name
    return name, f"{rate:,.0f}", f"{rate / IDEAL:.0%}", f"{1000 * cpu / RUNS:.2f}"


def batch(operator, **options):
    return lambda: [run.value for run in dataflow.run_many(operator, range(RUNS), progress=False, **options)]


def throughput(folder):
    with ThreadPoolExecutor(WORKERS) as pool:
        yield row("`ThreadPoolExecutor.map`, no dataflow", lambda: list(pool.map(wait, range(RUNS))))
    yield row("Local", batch(wait, workers=WORKERS))
    yield row("Local, an agent copied for each input", batch(Agent(), workers=WORKERS))
    yield row("Local, async", batch(await_, workers=WORKERS))
    yield row("Local, SQLite", batch(wait, workers=WORKERS, store=folder / "runs.db"))
    with Postgres() as server:
        yield row("Local, PostgreSQL", batch(wait, workers=WORKERS, store=server.new_store()), server.pid())
        with local_cluster(2, WORKERS // 2) as client:
            yield row("Dask's `client.map`, no dataflow", lambda: client.gather(client.map(wait, range(RUNS))))
            yield row("Dask", batch(wait, client=client))
            yield row("Dask, PostgreSQL", batch(wait, client=client, store=server.new_store()), server.pid())


def peak_memory(folder, lines):
    """The command reports its own peak: what `wait4` gives starts from this process's."""
    with open(folder / "inputs.jsonl", "w") as inputs:
        inputs.writelines(f'"{n:01000}"\n' for n in range(lines))
    script = (
        "import sys, dataflow.cli; dataflow.cli.main(standalone_mode=False); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0], file=sys.stderr)"
    )
    command = [sys.executable, "-c", script, "run", "dataflow:placeholder", "--inputs", folder / "inputs.jsonl", "-q"]
    kilobytes = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True).stderr
    return f"{lines:,}", f"{int(kilobytes) / 1024:.1f}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        rows = list(throughput(Path(temporary)))
        heads = ["", "Runs a second", "Of the ideal", "ms of CPU a run"]
        table(f"{RUNS:,} runs that wait {WAIT} s, {WORKERS} at once", heads, rows)
        rows = [peak_memory(Path(temporary), lines) for lines in (1_000, 100_000)]
        table("dataflow run --inputs, with 1 KB a line", ["Lines", "Peak MiB"], rows)
