"""Draw a graph: DOT, Mermaid, images and an interactive page.

`scenery` turns a graph and the notes on it into a `Scene`, which says what to show and not how.
Each format is written from that scene, so all of them speak one visual language.
"""

from dataflow.render.diagram import Diagram
from dataflow.render.notes import Alert, Subject, Trace, Verdict

__all__ = ["Alert", "Diagram", "Subject", "Trace", "Verdict"]
