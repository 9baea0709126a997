"""No modules import each other in a circle, even under `TYPE_CHECKING` or inside a function."""

import ast
from pathlib import Path

import networkx as nx
import pytest

import dataflow


def import_graph(package):
    """Return a graph with an edge from each module under a folder to each of those that it imports."""
    files = {}
    for path in package.rglob("*.py"):
        parts = path.relative_to(package.parent).with_suffix("").parts
        files[".".join(parts).removesuffix(".__init__")] = path
    graph = nx.DiGraph()
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                anchor = path.relative_to(package.parent).parts[: -node.level] if node.level else ()
                base = ".".join(filter(None, [*anchor, node.module]))
                imported = [f"{base}.{alias.name}" if f"{base}.{alias.name}" in files else base for alias in node.names]
            else:
                continue
            graph.add_edges_from((module, name) for name in imported if name in files and name != module)
    return graph


def circles(graph):
    """Return the shortest circle through each import that is in one."""
    found = set()
    for component in nx.strongly_connected_components(graph):
        for source, target in graph.subgraph(component).edges:
            path = nx.shortest_path(graph, target, source)
            first = path.index(min(path))
            found.add(" -> ".join([*path[first:], *path[: first + 1]]))
    return sorted(found)


def test_no_modules_import_each_other():
    graph = import_graph(Path(dataflow.__file__).parent)
    assert "dataflow.api.checking" in graph
    found = circles(graph)
    assert not found, "\n".join(found)


@pytest.mark.parametrize(
    "back",
    [
        "import top.old.a",
        "from top.old import a",
        "from .old.a import name",
        "if TYPE_CHECKING:\n    from top.old.a import name",
        "def late():\n    from .old import a",
    ],
)
def test_a_circle_is_found_however_it_is_closed(back, tmp_path):
    package = tmp_path / "top"
    (package / "old").mkdir(parents=True)
    (package / "old" / "a.py").write_text("from .. import new")
    (package / "new.py").write_text(back)
    assert circles(import_graph(package)) == ["top.new -> top.old.a -> top.new"]
