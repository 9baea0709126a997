"""Run Graphviz: the system's `dot`, or else the copy that pygraphviz carries."""

import importlib.util
import shutil
import subprocess
import sys

from dataflow.errors import DrawError, NoGraphvizError
from dataflow.render.limits import GRAPHVIZ_SECONDS

# In a process of its own, like `dot`, so that a crash or an endless layout cannot take the caller with it.
_PYGRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog=sys.argv[2], args=" ".join(sys.argv[3:])))
"""


def require_graphviz() -> str | None:
    """Return the path of `dot`, or `None` if pygraphviz will stand in for it."""
    program = shutil.which("dot")
    if program is None and importlib.util.find_spec("pygraphviz") is None:
        raise NoGraphvizError(
            "an image or a page needs Graphviz, and there is no `dot` on the PATH. Install Graphviz "
            "(`apt install graphviz`, `brew install graphviz`), or `pip install pygraphviz`, which the extra "
            "`agent-dataflow[render]` brings. The .dot and .mmd formats need neither."
        )
    return program


def run_graphviz(source: str, kind: str, pinned: bool = False, dpi: int | None = None) -> bytes:
    """Lay DOT out, unless it is `pinned` already, and return it in one of Graphviz's output formats."""
    program = require_graphviz()
    layout = "nop2" if pinned else "dot"
    options = [f"-Gdpi={dpi}"] if dpi else []
    command = (
        [program, f"-T{kind}", f"-K{layout}"] if program else [sys.executable, "-P", "-c", _PYGRAPHVIZ, kind, layout]
    )
    try:
        done = subprocess.run(
            [*command, *options], input=source.encode(), capture_output=True, timeout=GRAPHVIZ_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise DrawError(
            f"Graphviz found no layout in {GRAPHVIZ_SECONDS} seconds, which is the limit. "
            "Draw a part, or save .dot or .mmd."
        ) from None
    except OSError as error:
        raise DrawError(f"{command[0]} could not be started: {error.strerror}") from None
    if done.returncode or not done.stdout:
        said = done.stderr.decode(errors="replace").strip().splitlines() or [f"exit status {done.returncode}"]
        raise DrawError(f"Graphviz could not write {kind}: {said[-1]}")
    return done.stdout
