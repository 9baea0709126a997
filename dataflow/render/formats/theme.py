"""The colours, each with its counterpart for a dark page. None of them is ever the only signal."""

from typing import NamedTuple

from dataflow.render.scene.model import Arrow, Box, Role, Scene, Tone

PAPER = "#ffffff"
INK = "#1f2328"
LINE = "#57606a"
FAINT = "#6e7781"
UNREACHED = "#afb8c1"
RED = "#cf222e"
VIOLET = "#8250df"


class Paint(NamedTuple):
    stroke: str
    fill: str


_OPERATOR = Paint("#0969da", "#ddf4ff")
_DECISION = Paint(LINE, PAPER)
_TERMINAL = Paint(LINE, "#eaeef2")
ROLES: dict[Role, Paint] = {
    "start": _TERMINAL,
    "end": _TERMINAL,
    "operator": _OPERATOR,
    "code": _OPERATOR,
    "auxiliary": Paint(UNREACHED, PAPER),
    "guard": _DECISION,
    "break": _DECISION,
    "switch": _DECISION,
    "fork": _TERMINAL,
    "join": _TERMINAL,
    "latch": _TERMINAL,
    "ask": Paint(VIOLET, "#fbefff"),
}
TONES: dict[Tone, Paint] = {
    "plain": Paint(LINE, "#f6f8fa"),
    "unknown": Paint(LINE, "#f6f8fa"),
    "proved": Paint("#1a7f37", "#f0fbf3"),
    "caution": Paint("#9a6700", "#fffbe6"),
    "danger": Paint(RED, "#fff5f4"),
    "step": Paint(_OPERATOR.stroke, PAPER),
    "group": Paint(FAINT, PAPER),
}
_DARK = {
    PAPER: "#0d1117",
    INK: "#e6edf3",
    LINE: "#9da7b3",
    FAINT: "#8b949e",
    UNREACHED: "#545d68",
    RED: "#ff7b72",
    VIOLET: "#d2a8ff",
    "#0969da": "#58a6ff",
    "#ddf4ff": "#10294b",
    "#eaeef2": "#2a313c",
    "#fbefff": "#2b1d47",
    "#f6f8fa": "#161b22",
    "#1a7f37": "#56d364",
    "#f0fbf3": "#0f1f17",
    "#9a6700": "#e3b341",
    "#fffbe6": "#221c0e",
    "#fff5f4": "#271315",
}


def box_paint(box: Box) -> Paint:
    stroke, fill = Paint(UNREACHED, PAPER) if box.unreached else ROLES[box.role]
    return Paint(VIOLET if box.stopped else RED if box.flagged else stroke, fill)


def arrow_colour(arrow: Arrow, scene: Scene) -> str:
    if arrow.flagged:
        return RED
    if arrow.unreached:
        return UNREACHED
    return LINE if arrow.repeats is None else TONES[scene.frames[arrow.repeats].tone].stroke


def dark_style() -> str:
    """Return CSS that repaints an SVG, paper and all, for a reader who prefers the dark."""
    rules = (
        f'.dataflow [{part}="{light}"]{{{part}:{dark}}}' for light, dark in _DARK.items() for part in ("fill", "stroke")
    )
    return f"@media (prefers-color-scheme:dark){{{''.join(rules)}}}"
