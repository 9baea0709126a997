"""Draw a flow, a pipeline, a graph, or what the files under a path hold."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from dataflow.errors import DrawValueError, SourceError
from dataflow.runtime import Run

if TYPE_CHECKING:
    from dataflow.render.diagram import Diagram


def draw(
    target: object,
    *,
    run: Run | None = None,
    direction: str = "TB",
    legend: bool = False,
    check: bool | None = None,
    fold: bool = True,
    name: str | None = None,
) -> Diagram:
    """Return the diagram of a flow, a pipeline, a `Graph`, or a file or folder, which is read and never run.

    Args:
        run: A run of this pipeline, whose counts, times and stopping place to show.
        direction: Where the flow goes: "TB" (top to bottom), "LR", "BT" or "RL".
        legend: Add a key to the shapes and lines.
        check: Head each loop with its verdict. No operator or guard is called for it. By default this is
            done unless the graph has more than 30 loops or 2,000 nodes.
        fold: Fold a plain function down to its loops, exits and calls, a flow down to its own statements,
            and each `Step` of a pipeline into its node or a frame.
        name: Of the graphs and functions under a path, draw only those of this name.
    """
    from dataflow.api.annotating import annotate_live, annotate_path, nothing_to_draw
    from dataflow.render.diagram import Diagram

    if isinstance(target, str | bytes | os.PathLike):
        if run is not None:
            raise DrawValueError("a run is drawn on its pipeline, not on a path. Pass the pipeline itself.")
        path = os.fsdecode(target)
        graphs, errors = annotate_path(path, check=check, name=name)
        if errors:
            raise SourceError("\n".join(f"{error.path}: {error.message}" for error in errors))
        if not graphs:
            raise nothing_to_draw(path)
    else:
        graphs = [annotate_live(target, run=run, check=check, name=name)]
    return Diagram(graphs, direction=direction, legend=legend, fold=fold)
