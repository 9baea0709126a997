"""Write the map of a project as one HTML file, with the page of each of its graphs inside it."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from dataflow.errors import DrawError
from dataflow.render import limits
from dataflow.render.diagram import Diagram
from dataflow.render.layout.engine import require_graphviz
from dataflow.render.project.model import Location, ProjectMap
from dataflow.render.scene.labels import ceiling_text, verdict_text, verdict_tone
from dataflow.render.viewer.document import asset, document, json_script, shown_path

_BODY = '<main id="overview" class="map"></main>\n<main id="item" hidden></main>\n'
_SPENDERS = ("agent", "retry")


def write_map(project: ProjectMap, progress: Callable[[str, int, int], None] | None = None, **options: Any) -> str:
    """Return the page. `options` is for `Diagram`."""
    require_graphviz()
    excerpts: dict[tuple[tuple[int, str], ...], int] = {}  # The loops of one function share one.

    def place(location: Location) -> dict[str, Any]:
        lines = location.excerpt and tuple(location.excerpt.lines)
        source = excerpts.setdefault(lines, len(excerpts)) if lines else None
        return {"place": location.text, "line": location.line, "source": source}

    facts = {
        "name": project.name,
        "entry": [
            place(entry.location)
            | {"name": entry.name, "graph": entry.graph, "loops": list(entry.loops)}
            | {"ceiling": entry.ceiling and ceiling_text(entry.ceiling)}
            | {"endless": bool(entry.ceiling and entry.ceiling.calls is None)}
            | {"reason": entry.ceiling and entry.ceiling.reason}
            for entry in project.entry_points
        ],
        "loop": [
            place(loop.location)
            | {"name": loop.name, "graph": loop.graph, "role": loop.role, "spends": loop.role in _SPENDERS}
            | {"verdict": verdict_text(loop.verdict), "tone": verdict_tone(loop.verdict)}
            | {"reason": loop.verdict.reason, "assumes": list(loop.verdict.assumes)}
            | {"witness": [[shown_path(path), line, text] for path, line, text in loop.verdict.witness]}
            for loop in project.loops
        ],
        "finding": [
            place(found.location) | found.finding._asdict() | {"loop": found.loop, "graph": found.graph}
            for found in project.findings
        ],
        "errors": list(project.errors),
        "sources": list(excerpts),
        "pictures": _pictures(project, progress, options),
        "viewer": asset("viewer/page.js"),
    }
    body = _BODY + json_script("project", facts)
    title = f"{project.name}: entry points, loops and findings"
    return document(
        title, body, asset("project/map.js"), style=asset("project/map.css"), framed_script=asset("viewer/page.js")
    )


def _pictures(
    project: ProjectMap, progress: Callable[[str, int, int], None] | None, options: dict[str, Any]
) -> dict[int, dict[str, str]]:
    """Return the body of each graph's page, or why there is none."""
    wanted = [index for index in dict.fromkeys(_by_importance(project)) if index is not None]
    drawn, left_out = wanted[: limits.MAP_PICTURES], wanted[limits.MAP_PICTURES :]
    excuse = f"A map holds {limits.MAP_PICTURES} pictures. To see this one, draw its file or its folder."
    pictures = {index: {"missing": excuse} for index in left_out}

    def draw(index: int) -> dict[str, str]:
        try:
            return {"body": Diagram([project.graphs[index]], **options)._page.body}
        except DrawError as error:
            return {"missing": f"There is no picture: {error}"}

    # Graphviz runs in processes of its own, so threads are enough.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for done, (index, picture) in enumerate(zip(drawn, pool.map(draw, drawn), strict=True), 1):
            pictures[index] = picture
            if progress:
                progress("Drawing", done, len(drawn))
    return pictures


def _by_importance(project: ProjectMap) -> Iterator[int | None]:
    yield from (found.graph for found in project.findings)
    yield from (loop.graph for loop in project.loops if loop.role in _SPENDERS)
    yield from (entry.graph for entry in project.entry_points)
    yield from (loop.graph for loop in project.loops)
