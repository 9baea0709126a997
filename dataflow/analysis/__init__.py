"""Bound the loops of a function or a graph. Data goes through these packages in order:

`ir` is a small language of blocks and instructions, and `lower` turns Python and graphs into it.
`facts` works out what holds of the whole project, and `roles` guesses what each loop is for.
`frameworks` reads the caps of the loops that libraries run. `limiters` guesses what holds one that has no proof.
`encode` makes a loop into a transition relation, written in the formulas of `logic`.
`proof` shows that it ends, `witness` that it need not, and `cost` how many passes it can make.
`checking` takes each loop through those steps to its report, and `rules` turn verdicts into findings.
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
