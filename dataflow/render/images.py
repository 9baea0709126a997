"""Lay a scene out, and paint it."""

import re

from dataflow.errors import DrawError
from dataflow.render import theme
from dataflow.render.dot import Tuning, write_dot
from dataflow.render.engine import run_graphviz
from dataflow.render.scene import Scene

MAX_BOXES = 5000


class Layout:
    """A scene with its places chosen, so that every image of it shows the same picture."""

    def __init__(self, scene: Scene, direction: str) -> None:
        if len(scene.boxes) > MAX_BOXES:
            raise DrawError(
                f"the diagram has {len(scene.boxes):,} nodes, and an image holds at most {MAX_BOXES:,}. "
                "Draw a part, or save .dot or .mmd."
            )
        self.source = write_dot(scene, direction, Tuning(named=True, guides=True))

    def image(self, kind: str) -> bytes:
        return run_graphviz(self.source, kind, *(["-Gdpi=144"] if kind == "png" else []))

    def svg(self) -> str:
        text = self.image("svg").decode()
        text = re.sub(r"<!--.*?-->\n?", "", text[text.index("<svg") :], flags=re.DOTALL)
        opening, _, rest = text.partition(">")
        return f'{opening} class="dataflow">\n<style>{theme.dark_style()}</style>{rest}'
