"""Write a scene as one HTML file that holds its picture, its facts and its script."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

from dataflow.render.overlays import AnnotatedGraph, Trace
from dataflow.render.scene.labels import verdict_text
from dataflow.render.scene.model import Box, Frame, Scene
from dataflow.render.viewer.document import asset, document, json_script, shown_path
from dataflow.render.viewer.excerpts import Excerpt, Excerpts
from dataflow.syntax.live import LiveReader

MAX_STEPS = 50_000

_BODY = """\
<main id="stage" aria-label="Diagram">{svg}</main>
<nav id="tools">
<button id="zoom-out" aria-label="Zoom out">&minus;</button>
<button id="zoom-in" aria-label="Zoom in">+</button>
<button id="fit">Fit</button>
</nav>
<aside>
<h1>{title}</h1>{reason}
<section id="run" hidden>
<h2>Run</h2>
<div class="stepper">
<button id="previous" aria-label="Previous step">&larr;</button>
<input id="position" type="range" min="0" value="0" aria-label="Step">
<button id="next" aria-label="Next step">&rarr;</button>
</div>
<div id="step" aria-live="polite"></div>
<div id="change" aria-live="polite"></div>
</section>
<section id="loops"></section>
<section id="details" aria-live="polite"></section>
</aside>
{facts}"""


class Page(NamedTuple):
    """The page of a diagram, less its style and its script."""

    title: str
    body: str

    def html(self) -> str:
        return document(self.title, self.body, asset("viewer/page.js"))


def make_page(scene: Scene, svg: str, graphs: Sequence[AnnotatedGraph], reader: LiveReader) -> Page:
    excerpts = Excerpts(graphs, reader)
    only = graphs[0] if len(graphs) == 1 else None
    facts = {
        "nodes": {name: _node(box, excerpts, only.calls if only else {}) for name, box in scene.boxes.items()},
        "edges": [[arrow.source, arrow.target, sorted(arrow.witnesses)] for arrow in scene.arrows],
        "loops": {name: _loop(frame, excerpts) for name, frame in scene.frames.items() if frame.name},
        "run": _run(scene.trace, scene.counters) if scene.trace else None,
    }
    title = " ".join(scene.title) or f"{len(graphs)} graphs"
    reason = f"\n<p>{escape(only.ceiling.reason)}</p>" if only and only.ceiling and only.ceiling.reason else ""
    return Page(title, _BODY.format(svg=svg, title=escape(title), reason=reason, facts=json_script("facts", facts)))


def _source(excerpt: Excerpt | None) -> dict[str, Any] | None:
    return None if excerpt is None else {"path": shown_path(excerpt.path), "lines": excerpt.lines}


def _node(box: Box, excerpts: Excerpts, calls: Mapping[str, int | None]) -> dict[str, Any]:
    label = box.nodes[0].label if len(box.nodes) == 1 and box.role == "operator" else "\n".join(box.label or box.lines)
    facts = {"label": label, "role": box.role, "loop": box.frame, "source": _source(excerpts.of_nodes(box.nodes))}
    return facts | {"calls": calls[label]} if box.role == "operator" and label in calls else facts


def _loop(frame: Frame, excerpts: Excerpts) -> dict[str, Any]:
    facts = {"name": frame.name, "tone": frame.tone, "source": _source(excerpts.at(frame.position))}
    if (verdict := frame.verdict) is None:
        return facts
    return facts | {
        "verdict": verdict_text(verdict),
        "reason": verdict.reason,
        "assumes": list(verdict.assumes),
        "witness": [[shown_path(path), line, message] for path, line, message in verdict.witness],
        "findings": [finding._asdict() for finding in verdict.findings],
    }


def _run(trace: Trace, counters: Mapping[str, str]) -> dict[str, Any]:
    visits = trace.visits()
    steps = [
        [node, list(counts.items()), list(branch), edge, round(seconds, 4)]
        for node, counts, branch, edge, seconds in visits[-MAX_STEPS:]
    ]
    skipped = len(visits) - len(steps)
    changes = trace.changes()[skipped : len(visits)]
    return {"status": trace.status, "names": counters, "skipped": skipped, "steps": steps, "changes": changes}
