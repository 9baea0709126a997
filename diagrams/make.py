"""Draw the examples and the gallery into this folder: `make diagrams`."""

import runpy
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import dataflow

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples"
GALLERY = HERE / "gallery"
# These are read and not imported: they hold no pipeline, or need a package that may not be installed.
READ = ("agentscope_agents", "langgraph_agent", "plain_function", "recursion")


def load(path: Path, name: str = "pipeline") -> object:
    return runpy.run_path(str(path))[name]


def read(path: Path) -> dataflow.Diagram:
    """Draw a file as in a user's project. Here, `import dataflow` would have the whole library read with it."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(EXAMPLES / "chat_model.py", folder)
        return dataflow.draw(shutil.copy(path, folder))


def diagrams() -> Iterator[tuple[str, dataflow.Diagram]]:
    """Yield each diagram with the stem of its files."""
    sys.path.insert(0, str(EXAMPLES))
    try:
        for path in sorted([*EXAMPLES.glob("*.py"), *GALLERY.glob("*.py")]):
            if path.stem in READ:
                yield path.stem, read(path)
            elif "\npipeline = " in path.read_text(encoding="utf-8"):
                yield path.stem, dataflow.draw(load(path))
        yield "refund_agent", dataflow.draw(load(EXAMPLES / "refund_agent.py", "support"))
        yield "legend", dataflow.draw(load(EXAMPLES / "writer_critic.py"), legend=True)
    finally:
        sys.path.remove(str(EXAMPLES))
    yield "refine", dataflow.draw(load(GALLERY / "refine.py", "refine"))
    yield "left_to_right", dataflow.draw(load(GALLERY / "chinese_names.py"), direction="LR")

    book = load(GALLERY / "triple_nest.py")
    run = dataflow.run(book, {"gaps": False, "ok": False}, budget=dataflow.Budget(steps=17))
    # Times differ from one run to the next, and the file would never be up to date.
    yield "stopped_run", dataflow.draw(book, run=replace(run, node_seconds={}))


if __name__ == "__main__":
    for stem, diagram in diagrams():
        for ending in ("dot", "svg"):
            diagram.save(HERE / f"{stem}.{ending}")
        print(stem)
