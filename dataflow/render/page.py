"""Write a scene as one HTML file that holds its picture, its facts and its script."""

import base64
import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from html import escape
from importlib import resources
from typing import Any, NamedTuple

from dataflow.render.captions import verdict_text
from dataflow.render.excerpts import Excerpt, Excerpts
from dataflow.render.notes import Subject, Trace
from dataflow.render.scene import Box, Frame, Scene
from dataflow.render.text import printable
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
        return document(self.title, self.body, asset("page.js"))


def make_page(scene: Scene, svg: str, subjects: Sequence[Subject], reader: LiveReader) -> Page:
    excerpts = Excerpts(subjects, reader)
    only = subjects[0] if len(subjects) == 1 else None
    facts = {
        "nodes": {name: _node(box, excerpts, only.calls if only else {}) for name, box in scene.boxes.items()},
        "edges": [[arrow.source, arrow.target, sorted(arrow.witnesses)] for arrow in scene.arrows],
        "loops": {name: _loop(frame, excerpts) for name, frame in scene.frames.items() if frame.name},
        "run": _run(scene.trace, scene.counters) if scene.trace else None,
    }
    title = " ".join(scene.title) or f"{len(subjects)} graphs"
    reason = f"\n<p>{escape(only.ceiling.reason)}</p>" if only and only.ceiling and only.ceiling.reason else ""
    return Page(title, _BODY.format(svg=svg, title=escape(title), reason=reason, facts=json_script("facts", facts)))


def json_script(name: str, facts: Mapping[str, Any]) -> str:
    # With no `<` in it, nothing that a user wrote can close the element.
    data = json.dumps(facts, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script id="{name}" type="application/json">{data}</script>'


def document(title: str, body: str, script: str = "", *, style: str = "", framed_script: str = "") -> str:
    """Return a page that is forbidden to load anything, or to run any script but its own and that of its frames."""
    digests = (hashlib.sha256(text.encode()).digest() for text in (script, framed_script) if text)
    allowed = " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests) or "'none'"
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src {allowed}"
    return printable(
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        f"<title>{escape(title)}</title>\n<style>\n{asset('page.css')}{style}</style>\n</head>\n<body>\n{body}\n"
        + (f"<script>{script}</script>\n" if script else "")
        + "</body>\n</html>\n"
    )


def shown_path(path: str, root: str = "") -> str:
    """Return a path from `root` or the working folder, or else its last part: a page is made to be passed on."""
    base, full = os.path.join(os.path.abspath(root), ""), os.path.abspath(path)
    return full.removeprefix(base) if full.startswith(base) else os.path.basename(path)


def asset(name: str) -> str:
    return resources.files("dataflow.render").joinpath(name).read_text(encoding="utf-8")


def _source(excerpt: Excerpt | None) -> dict[str, Any] | None:
    return None if excerpt is None else {"path": shown_path(excerpt.path), "lines": excerpt.lines}


def _node(box: Box, excerpts: Excerpts, calls: Mapping[str, int | None]) -> dict[str, Any]:
    label = (
        box.nodes[0].label if len(box.nodes) == 1 and box.role == "operator" else "\n".join(box.caption or box.lines)
    )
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
        "findings": [alert._asdict() for alert in verdict.alerts],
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
