"""How the CPU time to write DOT and Mermaid grows with a graph: `python benchmarks/drawing.py`."""

from functools import partial

from measuring import best_of, table

import dataflow

SIZES = (5_000, 10_000, 20_000)


def work(x):
    return x


def straight(nodes):
    return dataflow.SequentialPipeline([work] * nodes)


def loops(nodes):
    """A loop for every ten nodes."""
    return dataflow.SequentialPipeline(
        [dataflow.WhileLoopPipeline([work] * 9, lambda i, x: i < 5 and not x["ok"]) for _ in range(nodes // 10)]
    )


def write(pipeline, format):
    return getattr(dataflow.draw(pipeline), format)


if __name__ == "__main__":
    rows = []
    for shape, format in [(straight, "dot"), (loops, "dot"), (loops, "mermaid")]:
        times = best_of(3, {size: partial(write, shape(size), format) for size in SIZES})
        rows.append([shape.__name__, format, *(f"{times[size]:.2f} s" for size in SIZES)])
    title = "CPU time from a pipeline to text, compiling included. Graphs this large get no verdicts by default."
    table(title, ["Graph", "Format", *(f"{size:,} nodes" for size in SIZES)], rows)
