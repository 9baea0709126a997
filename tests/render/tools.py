"""Pipelines to draw, readers of what was drawn, and the outside programs that the tests need."""

import json
import os
import re
import textwrap
from collections import Counter
from xml.etree import ElementTree

import pytest

import dataflow as df
from dataflow.render.layout.engine import run_graphviz

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD_NAMES = [
    "<lambda>",
    "<b>bold</b>",
    'say "hi"',
    "it's",
    "back\\slash \\n \\N \\l",
    "ends with \\",
    '\\"',
    "a:b",
    "&amp; &#65; &",
    "{a|b} [c] (d)",
    "two\nlines",
    "</script><!--",
    "end",
    "subgraph",
    "graph",
    "node",
    "click n1 call x()",
    "direction LR",
    "style a fill:#f00;",
    "a --> b",
    "%% no comment",
    "#35; #quot;",
    "**stars** _under_ `ticks` ~~no~~",
    "__init__",
    "1. first",
    "- item",
    "> quote",
    "[link](there) www.example.test",
    "$$x$$",
    "fa:fa-user",
    "写作者",
    "🤖 robot",
]


class Agent:
    def __init__(self, name):
        self.name = name

    def __call__(self, x):
        return x


def refine(**options):
    body = [Agent("writer"), Agent("critic")]
    return df.WhileLoopPipeline(body, lambda i, x: i < 5 and not x["ok"], name="refine", **options)


def named_everywhere(names):
    """Return a pipeline in which each name is a loop's, an operator's and an edge's."""
    cases = {name: df.ForLoopPipeline(Agent(name), 2, name=name) for name in names}
    return df.SwitchPipeline(lambda x: x, cases)


def write(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def need(found, what):
    """Return an outside tool, or skip the test: except in CI, which must have them all."""
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
    return found


def graph_edges(graph):
    return Counter((edge.source, edge.target, edge.back) for edge in graph.edges)


def parse_dot(dot):
    """Return the nodes, clusters and edges as Graphviz itself reads them."""
    parsed = json.loads(run_graphviz(dot, "json0"))
    parts = {part["_gvid"]: part for part in parsed["objects"]}
    for edge in parsed["edges"]:
        edge["tail"], edge["head"] = parts[edge["tail"]]["name"], parts[edge["head"]]["name"]
    clusters = {part["name"]: part for part in parts.values() if part["name"].startswith("cluster_")}
    for cluster in clusters.values():
        cluster["nodes"] = {parts[index]["name"] for index in cluster["nodes"]}
    nodes = {part["name"]: part for part in parts.values() if part["name"] not in clusters}
    return nodes, clusters, parsed["edges"]


def mermaid_edges(text):
    found = re.findall(r"^ +(\w+) (-->|-\.->|==>)(?:\|.*\|)? (\w+)$", text, re.MULTILINE)
    return Counter((source, target, line == "-.->") for source, line, target in found)


def svg_labels(svg, kind):
    """Return the text of each node, edge or cluster of an SVG."""
    groups = [group for group in ElementTree.fromstring(svg).iter(f"{SVG}g") if group.get("class") == kind]
    return ["\n".join(text.text.replace("\xa0", " ").strip() for text in g.iter(f"{SVG}text")) for g in groups]
