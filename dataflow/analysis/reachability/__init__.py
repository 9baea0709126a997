"""Which code a live pipeline's callables may run, found without running any.

This is a points-to analysis in Andersen's style that starts from objects in memory. It ignores the order of
statements, and would rather miss a function than take in a wrong one. Like `roles`, it picks what is listed and
never touches a verdict.

Start at `search`. `values` is what a variable may hold, and `objects` looks into what is in memory.
"""

from dataflow.analysis.reachability.search import Reached, reached_from

__all__ = ["Reached", "reached_from"]
