"""Which counters a picture shows, and what it calls them.

Every loop has a counter, but the edges show only one that a test in the picture reads, under the name that the test
gives it. A `while` statement, a flow and a state graph count with variables of their own, which are drawn as written.
"""

import re
from collections.abc import Mapping
from typing import Any

from dataflow.graph import Graph
from dataflow.graph.actions import Call, Cap
from dataflow.syntax.known import Function, Known, Method
from dataflow.syntax.live import LiveReader

PASS = "pass"  # No variable can have this name.


def counter_names(graph: Graph, sources: Mapping[str, str], reader: LiveReader) -> dict[str, str]:
    """Return the name of each counter that is shown. `sources` has the text of each guard, by its node."""
    named: dict[str, str] = {}
    capped: dict[str, str] = {}
    others: set[str] = set()  # The names that mean something else.
    for node in graph.nodes.values():
        action, words = node.action, _variables(sources.get(node.id, ""))
        if isinstance(action, Cap):
            capped[action.counter] = node.label.removesuffix(f" < {action.limit}")
            words = _variables(str(action.limit))
        elif isinstance(action, Call) and action.counter and (name := _first_parameter(action.func, reader)) in words:
            named[action.counter] = name
            words.remove(name)
        others |= words
    return {counter: PASS if name in others else name for counter, name in capped.items()} | named


def _variables(source: str) -> set[str]:
    return set(re.findall(r"""(?<![\w."'])[^\W\d]\w*(?![\w"'])""", source))


def _first_parameter(func: Any, reader: LiveReader) -> str:
    known = func if isinstance(func, Known) else reader.describe(func)
    function, bound = (known.func, 1) if isinstance(known, Method) else (known, 0)
    parameters = function.scope.parameters[bound:] if isinstance(function, Function) else []
    return parameters[0].arg if parameters else ""
