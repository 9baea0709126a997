"""Lay a scene out, and paint it."""

import re
from collections.abc import Iterator

from dataflow.errors import DrawError
from dataflow.render import limits
from dataflow.render.formats import theme
from dataflow.render.formats.dot import Draft, write_draft, write_pinned
from dataflow.render.layout.compaction import compact
from dataflow.render.layout.connectors import rows_passed, with_connectors
from dataflow.render.layout.engine import run_graphviz
from dataflow.render.layout.faults import Faults
from dataflow.render.layout.plan import Plan, read_plan
from dataflow.render.layout.routing import Router, latch_of
from dataflow.render.scene.model import Arrow, Box, Scene

# Whether a latch is joined to its header, and how to draft: in the order in which they are tried.
_DRAFTS = [
    (False, Draft(skips_arms=True)),
    (False, Draft()),
    (True, Draft(skips_arms=True, is_reversed=True)),
    (False, Draft(room=1.8, is_reversed=True)),
    (True, Draft(room=1.8)),
    (False, Draft(room=1.8, skips_arms=True, is_guided=False)),
]
# The most arrows to route for one picture, over all its drafts.
_EFFORT = 120
# Shared among the nodes of a large picture: each pass of Graphviz's network simplex takes time with their number.
_SIMPLEX_EFFORT = 1_000_000
_ADVICE = "Draw a part, or save .dot or .mmd."
_PADDING = 29  # In points, both sides together.


class Picture:
    """A scene with its places chosen, so that every image of it is the same. `faults` is None if not counted."""

    def __init__(self, scene: Scene, direction: str) -> None:
        if len(scene.boxes) > limits.IMAGE_NODES:
            raise DrawError(
                f"the diagram has {len(scene.boxes):,} nodes, and an image holds at most {limits.IMAGE_NODES:,}. "
                + _ADVICE
            )
        best = _best_plan(scene, direction) if len(scene.arrows) <= limits.ROUTED_EDGES else None
        self.faults = None if best is None else best[0]
        self._source = (
            _graphviz_layout(scene, direction) if best is None else write_pinned(scene, best[1].pins(scene), direction)
        )

    def image(self, kind: str) -> bytes:
        return run_graphviz(self._source, kind, pinned=True, dpi=self._resolution() if kind == "png" else None)

    def _resolution(self) -> int:
        """Return the finest resolution at which a bitmap can hold the picture."""
        bounds = re.search(r'^\t+(?:graph \[)?(?:.* )?bb="0,0,([\d.e+]+),([\d.e+]+)"', self._source, re.MULTILINE)
        assert bounds is not None
        for dpi in limits.PNG_RESOLUTIONS:
            width, height = (round((float(side) + _PADDING) * dpi / 72) for side in bounds.groups())
            if max(width, height) <= limits.PNG_SIDE and width * height <= limits.PNG_PIXELS:
                return dpi
        raise DrawError(
            f"to be readable, this PNG would be {width:,} by {height:,} pixels. The limit is {limits.PNG_SIDE:,} a "
            f"side and {limits.PNG_PIXELS:,} in all. Save .svg or .html, which can be zoomed, or draw a part."
        )

    def svg(self) -> str:
        text = self.image("svg").decode()
        text = re.sub(r"<!--.*?-->\n?", "", text[text.index("<svg") :], flags=re.DOTALL)
        opening, _, rest = text.partition(">")
        # The spaces around a label keep it off its edge, and a browser would drop them.
        style = f".dataflow text{{white-space:pre}}{theme.dark_style()}"
        return f'{opening} class="dataflow" xml:space="preserve">\n<style>{style}</style>{rest}'


def _graphviz_layout(scene: Scene, direction: str) -> str:
    """Return DOT with Graphviz's own places and routes, for a scene that is too large to route here."""
    lengths = rows_passed(scene)
    if sum(lengths) > limits.ROWS_PASSED or max(lengths, default=0) > limits.LONGEST_EDGE:
        scene = with_connectors(scene)
    passed = sum(rows_passed(scene))
    if passed > limits.MOST_ROWS_PASSED:
        raise DrawError(
            f"the diagram is too tangled to lay out: its edges go past {passed:,} rows of nodes in all, "
            f"and the limit is {limits.MOST_ROWS_PASSED:,}. {_ADVICE}"
        )
    boxes = len(scene.boxes)
    passes = max(_SIMPLEX_EFFORT / (boxes + passed) / boxes, 0.01)
    return run_graphviz(write_draft(scene, direction, Draft(passes=passes)), "dot").decode()


def _best_plan(scene: Scene, direction: str) -> tuple[Faults, Plan] | None:
    best = None
    for faults, plan in _plans(scene, direction):
        if best is None or faults.cost < best[0].cost:
            best = faults, plan
        if not faults.cost:
            break
    return best


def _plans(scene: Scene, direction: str) -> Iterator[tuple[Faults, Plan]]:
    """Yield routed plans. Graphviz works by heuristics, so another order or more room may give a better one."""
    for returns, draft in _DRAFTS[: max(1, _EFFORT // max(len(scene.arrows), 1))]:
        try:
            output = run_graphviz(write_draft(_scaffold(scene, returns), direction, draft), "json")
            plans = [read_plan(output, direction, len(scene.arrows)) for _ in range(2)]
        except (DrawError, KeyError, ValueError):
            # Graphviz gave up on this draft, or on an edge of it. If it cannot work at all, painting will say why.
            continue
        for side, plan in zip((1, 0), plans, strict=True):
            router = Router(scene, plan)
            router.route(side)
            compact(plan)
            yield router.total(), plan


def _scaffold(scene: Scene, returns: bool) -> Scene:
    """Return the scene with each loop's back-edges led to a latch. `returns` joins that to the header."""
    boxes, arrows = dict(scene.boxes), []
    for arrow in scene.arrows:
        if arrow.repeats is not None:
            latch = latch_of(arrow.repeats)
            boxes[latch] = Box(latch, "latch", (), arrow.repeats)
            arrow = arrow._replace(target=latch, repeats=None)
        arrows.append(arrow)
    for frame in scene.frames.values():
        if returns and frame.header and latch_of(frame.id) in boxes:
            arrows.append(Arrow(latch_of(frame.id), frame.header, repeats=frame.id))
    return Scene((), boxes, arrows, scene.frames)
