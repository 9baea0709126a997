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
        fold: Fold a plain function down to its loops, exits and calls, and a flow down to its own statements.
        name: Of the graphs and functions under a path, draw only those of this name.
    """
    from dataflow.api.subjects import live_subject, nothing_to_draw, read_subjects
    from dataflow.render.diagram import Diagram

    if isinstance(target, str | bytes | os.PathLike):
        if run is not None:
            raise DrawValueError("a run is drawn on its pipeline, not on a path. Pass the pipeline itself.")
        path = os.fsdecode(target)
        subjects, errors = read_subjects(path, check=check, name=name)
        if errors:
            raise SourceError("\n".join(f"{error.path}: {error.message}" for error in errors))
        if not subjects:
            raise nothing_to_draw(path)
    else:
        subjects = [live_subject(target, run=run, check=check, name=name)]
    return Diagram(subjects, direction=direction, legend=legend, fold=fold)
