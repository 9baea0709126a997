"""Follow one object through a project: back to where it may come from, and on to all that may hold it.

This is a points-to analysis on demand (Heintze and Tardieu, 2001), which ignores the order of statements, tells
attributes apart by name and class, and containers' items by key. It answers who may change a container, who may call
a function, and what a value may be. Where it has no rule for an instruction, the object *escapes* there.
"""

from dataflow.analysis.facts.points_to.queries import PointsTo
from dataflow.analysis.facts.points_to.result import ValueFlow

__all__ = ["PointsTo", "ValueFlow"]
