"""What a diagram shows, in no particular format. Text is already wrapped, and not yet escaped."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dataflow.graph import Node, Position
from dataflow.render.overlays import Trace, Verdict

# A latch is never shown: it is where a loop's back-edges gather while an image is laid out.
Role = Literal[
    "latch", "start", "end", "operator", "code", "auxiliary", "guard", "break", "switch", "fork", "join", "ask"
]
Tone = Literal["plain", "proved", "caution", "danger", "unknown", "step", "group"]
Lines = tuple[str, ...]


class Box(NamedTuple):
    """A node. `nodes` are those of the graph that it stands for; an `unreached` one was not, or cannot be, reached."""

    id: str
    role: Role
    lines: Lines
    frame: str | None = None
    nodes: tuple[Node, ...] = ()
    flagged: bool = False
    unreached: bool = False
    stopped: bool = False
    label: Lines = ()  # The lines, less what is said of a run.


class Arrow(NamedTuple):
    """An edge. A back-edge names the frame that it `repeats`; `leaves` is the outermost frame that it exits.

    `witnesses` are the frames whose witness takes it, and it is `flagged` if one of them has a finding.
    """

    source: str
    target: str
    lines: Lines = ()
    repeats: str | None = None
    leaves: str | None = None
    raises: bool = False
    witnesses: frozenset[str] = frozenset()
    flagged: bool = False
    unreached: bool = False


class Frame(NamedTuple):
    """A loop, a `Step` of several nodes, or a group around one of several graphs."""

    id: str
    lines: Lines
    tone: Tone
    parent: str | None = None
    header: str | None = None
    name: str = ""
    position: Position | None = None
    verdict: Verdict | None = None


@dataclass
class Scene:
    """Frames are listed outer before inner."""

    title: Lines = ()
    boxes: dict[str, Box] = field(default_factory=dict)
    arrows: list[Arrow] = field(default_factory=list)
    frames: dict[str, Frame] = field(default_factory=dict)
    has_ceiling: bool = False  # The title gives one.
    trace: Trace | None = None  # The run that it shows, by its own boxes and arrows.
    counters: dict[str, str] = field(default_factory=dict)  # The name of each counter that the edges show.

    def around(self, frame: str | None) -> Iterator[str]:
        """Yield a frame and those around it, innermost first."""
        while frame is not None:
            yield frame
            frame = self.frames[frame].parent

    def include(self, other: "Scene") -> None:
        """Add another scene, whose ids differ from this one's."""
        self.boxes.update(other.boxes)
        self.arrows += other.arrows
        self.frames.update(other.frames)
