"""What a rule is."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from dataflow.analysis.report import Finding, Severity
from dataflow.analysis.rules.subject import Subject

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
