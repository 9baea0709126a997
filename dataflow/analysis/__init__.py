"""Bound the loops of a graph.

`symbolic` walks the graph and the code on its nodes, and leaves each loop as a `logic.relation.Relation`.
`verdicts` decides one relation, by way of `proof`, `witness` and `cost`, and `reasons` puts that into words.
`rules` turn verdicts into findings.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dataflow.analysis.checker import Checker

__all__ = ["Checker"]


def __getattr__(name: str) -> Any:
    # The report's classes are imported by much that never proves anything.
    if name == "Checker":
        from dataflow.analysis.checker import Checker

        return Checker
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
