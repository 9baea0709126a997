"""Write many diagrams into a folder, with an index that lists the dangerous loops first."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dataflow.errors import DrawError
from dataflow.render.diagram import Diagram
from dataflow.render.files import write_file
from dataflow.render.layout.engine import require_graphviz
from dataflow.render.overlays import AnnotatedGraph
from dataflow.render.scene.labels import ceiling_text, verdict_text
from dataflow.render.viewer.document import document, shown_path

_LONGEST_NAME = 200  # In bytes; most file systems allow 255.


def write_folder(
    graphs: Sequence[AnnotatedGraph], folder: Path, format: str, root: str, **options: Any
) -> tuple[Path, list[str]]:
    """Return the path of the index, and a message for each diagram that could not be written.

    Each graph gets a file, named for it and for its source's path under `root`. `options` is for `Diagram`.
    """
    if format not in ("dot", "mmd"):
        require_graphviz()
    names = [f"{stem}.{format}" for stem in _stems(graphs, root)]

    def save(annotated: AnnotatedGraph, name: str) -> str | None:
        try:
            Diagram([annotated], **options).save(folder / name)
        except DrawError as error:
            return f"{name}: {error}"
        return None

    # Graphviz runs in processes of its own, so threads are enough.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(save, graphs, names))
    drawn = [(annotated, name) for annotated, name, failed in zip(graphs, names, failures, strict=True) if not failed]
    drawn.sort(key=lambda entry: not any(verdict.problems for verdict in entry[0].verdicts.values()))
    rows = "\n".join(_row(annotated, name, root) for annotated, name in drawn)
    table = f"<table>\n<tr><th>Diagram<th>Loops<th>Source\n{rows}\n</table>" if drawn else "<p>There are no loops.</p>"
    index = folder / "index.html"
    write_file(index, document("Loops", f'<main class="index">\n<h1>Loops</h1>\n{table}\n</main>').encode())
    return index, [failure for failure in failures if failure]


def _stems(graphs: Sequence[AnnotatedGraph], root: str) -> Iterator[str]:
    """Yield file names that differ even where case does not count."""
    taken = {"index"}
    for graph, *_ in graphs:
        source = os.path.splitext(shown_path(graph.position.path, root))[0] if graph.position else ""
        words = (re.sub(r"[^\w.-]+", "_", part).strip("_.") for part in (*Path(source).parts, graph.name))
        base = ".".join(filter(None, words)).encode()[-_LONGEST_NAME:].decode(errors="ignore").lstrip(".") or "graph"
        stem, count = base, 1
        while stem.casefold() in taken:
            count += 1
            stem = f"{base}-{count}"
        taken.add(stem.casefold())
        yield stem


def _row(annotated: AnnotatedGraph, name: str, root: str) -> str:
    graph, verdicts = annotated.graph, annotated.verdicts
    loops = []
    for loop, verdict in verdicts.items():
        problems = "".join(f' <b class="danger">⚠ {escape(finding.rule)}</b>' for finding in verdict.problems)
        loops.append(f"{escape(loop.removeprefix(f'{graph.name}/'))}: {escape(verdict_text(verdict))}{problems}")
    loops += [escape(ceiling_text(annotated.ceiling))] if annotated.ceiling else []
    place = f"{shown_path(graph.position.path, root)}:{graph.position.line}" if graph.position else ""
    link = f'<a href="{quote(name)}">{escape(graph.name)}</a>'
    return f"<tr><td>{link}<td>{'<br>'.join(loops) or len(graph.loops)}<td><code>{escape(place)}</code>"
