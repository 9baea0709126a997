"""A diagram, in whichever format is asked for."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from dataflow.errors import DrawValueError, NoGraphvizError
from dataflow.render.files import write_file
from dataflow.render.formats.dot import write_dot
from dataflow.render.formats.mermaid import write_mermaid
from dataflow.render.formats.names import DIRECTIONS, format_of, require_format
from dataflow.render.layout.picture import Picture
from dataflow.render.overlays import AnnotatedGraph
from dataflow.render.scene.builder import build_scene
from dataflow.render.scene.legend import legend as legend_scene
from dataflow.render.scene.model import Scene
from dataflow.render.viewer.page import Page, make_page
from dataflow.syntax.live import LiveReader


class Diagram:
    """The picture of a graph, or of several side by side. `dataflow.draw` makes one."""

    def __init__(
        self,
        graphs: Sequence[AnnotatedGraph],
        *,
        direction: str = "TB",
        legend: bool = False,
        fold: bool = True,
    ) -> None:
        self._graphs = tuple(graphs)
        self._direction = str(direction).upper()
        if self._direction not in DIRECTIONS:
            raise DrawValueError(f"direction must be one of {', '.join(DIRECTIONS)}, not {direction!r}")
        self._legend = legend
        self._fold = fold
        self._reader = LiveReader()

    def __repr__(self) -> str:
        return f"<Diagram of {', '.join(repr(annotated.graph.name) for annotated in self._graphs)}>"

    @cached_property
    def dot(self) -> str:
        """The diagram as Graphviz's DOT."""
        return write_dot(self._scene, self._direction)

    @cached_property
    def mermaid(self) -> str:
        """The diagram as a Mermaid flowchart."""
        return write_mermaid(self._scene, self._direction)

    @cached_property
    def svg(self) -> str:
        """The diagram as SVG. This needs Graphviz."""
        return self._picture.svg()

    @cached_property
    def html(self) -> str:
        """The diagram as one interactive page that loads nothing. This needs Graphviz."""
        return self._page.html()

    def render(self, format: str) -> bytes:
        """Return the diagram in a format, which is named as its file ending is."""
        require_format(format)
        if format in ("png", "pdf"):
            return self._picture.image(format)
        text: str = getattr(self, "mermaid" if format == "mmd" else format)
        return text.encode()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the diagram in the format that the file's ending names. A failure leaves the file as it was."""
        target = Path(path)
        write_file(target, self.render(format_of(target)))
        return target

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """Show the diagram in a notebook; without Graphviz, as Mermaid, which Jupyter draws itself."""
        try:
            return {"image/svg+xml": self.svg}
        except NoGraphvizError:
            return {"text/markdown": f"```mermaid\n{self.mermaid}```"}

    def _repr_svg_(self) -> str | None:
        return self._repr_mimebundle_().get("image/svg+xml")

    @cached_property
    def _scene(self) -> Scene:
        scene = build_scene(self._graphs, self._reader, self._fold)
        if self._legend:
            scene.include(legend_scene(with_run=any(annotated.trace for annotated in self._graphs)))
        return scene

    @cached_property
    def _page(self) -> Page:
        return make_page(self._scene, self.svg, self._graphs, self._reader)

    @cached_property
    def _picture(self) -> Picture:
        return Picture(self._scene, self._direction)
