"""How time and memory grow: of a run with its passes, of compiling with the nodes, and of a check with the code.

python benchmarks/scaling.py
python benchmarks/scaling.py checker
"""

import argparse
import gc
import tempfile
import tracemalloc
from itertools import pairwise
from pathlib import Path

from measuring import best_of, table

import dataflow


def step(x):
    return x


def peak(call, passes):
    loop = dataflow.WhileLoopPipeline([step, step], lambda i, x: i < passes)
    tracemalloc.start()
    call(loop)
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return most


def memory():
    rows = []
    for name, call in {"`p(x)`": lambda loop: loop(), "`dataflow.run`": dataflow.run}.items():
        peak(call, 10)
        few, many = peak(call, 1_000), peak(call, 1_000_000)
        rows.append([name, f"{few:,}", f"{many:,}", f"{many / few:.2f}"])
    table("Peak bytes allocated", ["", "1,000 passes", "1,000,000 passes", "ratio"], rows)


def sequence(nodes):
    return dataflow.SequentialPipeline([step] * nodes)


def loops(nodes):
    return dataflow.SequentialPipeline([dataflow.ForLoopPipeline([step, step], 3, step) for _ in range(nodes // 4)])


def ring(nodes):
    names = [f"node{number}" for number in range(nodes)]
    topology = dataflow.Topology().edge(dataflow.START, names[0])
    for name in names:
        topology.add(name, step)
    for name, following in pairwise(names):
        topology.edge(name, following)
    return topology.route(names[-1], step, {True: names[0]}, dataflow.END)


def compiling():
    sizes = [500, 5_000, 50_000]
    rows = []
    for name, make in {"one sequence": sequence, "loops in a row": loops, "a topology in a ring": ring}.items():
        compilers = {size: make(size).compile for size in sizes}
        for collector, switch in ("off", gc.disable), ("on", gc.enable):
            switch()
            each = [seconds / size for size, seconds in best_of(3, compilers).items()]
            rows.append([name, collector, *(f"{seconds * 1e6:.0f}" for seconds in each), f"{each[-1] / each[0]:.1f}"])
    table(
        "Microseconds to compile a node",
        ["", "garbage collector", *(f"{size:,} nodes" for size in sizes), "largest / smallest"],
        rows,
    )


AGENT = """
class Agent{number}:
    def __init__(self, limit):
        self.turns, self.limit = 0, limit

    def step(self, task):
        self.turns += 1
        return llm.invoke(task)

    def run(self, task):
        while self.turns < self.limit:
            if self.step(task) == "done":
                break
"""
SMALL_LOOP = """
    tries{number} = 0
    while tries{number} < 3:
        tries{number} += 1
        if llm.invoke(task) == "done":
            break
"""
BRANCH = """
        elif reply == "tool{number}":
            turns += 1
            task = llm.invoke("result {number}")
"""
DISPATCH = """
def run(task):
    turns = 0
    while turns < 10:
        reply = llm.invoke(task)
        if reply == "done":
            break
{branches}
        else:
            turns += 1
"""


def repeated(template, count, start=0):
    return "".join(template.format(number=number) for number in range(start, start + count))


# For each shape: the smaller size, and the texts of its files at a size.
SHAPES = {
    "files of five agents": (40, lambda count: [repeated(AGENT, 5, 5 * number) for number in range(count)]),
    "agents in one file": (200, lambda count: [repeated(AGENT, count)]),
    "loops in one function": (200, lambda count: ["def run(task):" + repeated(SMALL_LOOP, count)]),
    "`elif` branches in one loop": (30, lambda count: [DISPATCH.format(branches=repeated(BRANCH, count))]),
}


def checked(texts, rounds):
    """Return the least CPU time and memory of a check in one process, and how many of the loops it proved."""
    from commands import UNCACHED, measure  # The runtime's tables do without psutil.

    with tempfile.TemporaryDirectory() as scratch:
        for number, text in enumerate(texts):
            Path(scratch, f"part{number}.py").write_text(f"from outside import llm\n{text}")
        costs = [measure([*UNCACHED, "--jobs", "1"], scratch) for _ in range(rounds)]
    loops = costs[0].report["loops"]
    proved = f"{sum(loop['verdict'] == 'bounded' for loop in loops):,} of {len(loops):,}"
    return min(cost.cpu for cost in costs), min(cost.megabytes for cost in costs), proved


def growth(small, large, fixed):
    """Return the ratio, and the ratio of what is left without the fixed cost, where enough is left to measure."""
    net = f"{(large - fixed) / (small - fixed):.1f}" if small > 1.1 * fixed else "-"
    return f"{large / small:.1f} ({net})"


def checking(rounds, scale):
    fixed_cpu, fixed_memory, _ = checked([repeated(AGENT, 1)], rounds)
    rows = []
    for name, (count, make) in SHAPES.items():
        count = max(1, round(count * scale))
        (cpu, memory, _), (more_cpu, more_memory, proved) = (checked(make(n), rounds) for n in (count, 10 * count))
        times = f"{cpu:.2f} s, {more_cpu:.2f} s", growth(cpu, more_cpu, fixed_cpu)
        memories = f"{memory:.0f} MB, {more_memory:.0f} MB", growth(memory, more_memory, fixed_memory)
        rows.append([f"{count:,} and {10 * count:,} {name}", proved, *times, *memories])
    title = f"Ten times the code. In brackets: less the {fixed_cpu:.2f} s and {fixed_memory:.0f} MB that one loop takes"
    table(title, ["", "Proved", "CPU", "Ratio", "Memory", "Ratio"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", nargs="?", choices=["runtime", "checker"], default="runtime")
    parser.add_argument("--rounds", type=int, default=3, help="take the least of this many checks")
    parser.add_argument("--scale", type=float, default=1, help="multiply the sizes of the checked code by this")
    options = parser.parse_args()
    if options.what == "checker":
        checking(options.rounds, options.scale)
    else:
        memory()
        compiling()
