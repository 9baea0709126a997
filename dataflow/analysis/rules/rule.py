"""What a rule is."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dataflow.analysis.report import Finding, Severity

if TYPE_CHECKING:
    from dataflow.analysis.effects import Effects
    from dataflow.analysis.examined import Examined
    from dataflow.graph import Graph


@dataclass
class Subject:
    """A graph, its loops with their verdicts, and the nodes that a run can reach."""

    graph: Graph
    loops: list[Examined]
    reached: Set[str]
    effects: Effects


Check = Callable[[Subject], Iterator[Finding]]


@dataclass(frozen=True)
class Rule:
    name: str
    severity: Severity
    summary: str
    explanation: str
    check: Check


def rule(severity: Severity, text: str) -> Callable[[Check], Rule]:
    """Make a rule of a check, named after it. The text's first line is the summary, and the rest is Markdown."""

    def make(check: Check) -> Rule:
        summary, _, explanation = inspect.cleandoc(text).partition("\n\n")
        return Rule(check.__name__.replace("_", "-"), severity, summary, explanation, check)

    return make
