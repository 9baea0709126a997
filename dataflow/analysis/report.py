"""What a check found: plain data, with the same names as its JSON."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Verdict = Literal["bounded", "conditional", "timed", "unbounded", "infinite", "unknown"]
Severity = Literal["error", "warning", "note"]
Role = Literal["agent", "retry", "poll", "interactive", "service", "data"]

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Remark:
    """A line of source, and what happens there: a step of a witness, or a place related to a finding."""

    path: str
    line: int
    message: str
    cell: int | None = None  # In a notebook, the cell within which `line` counts.


@dataclass(frozen=True)
class Remedy:
    """How to cap a library's loop: its row's `fix`, and the spans of its call and of a constant that is no cap."""

    template: str
    call: tuple[int, int, int, int]
    switch: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class LoopReport:
    """The verdict on one loop. `cycle` holds the ids of the graph's nodes that the witness passes.

    `limit` is the test of a count, a clock or a budget that an `unknown` loop's exit depends on, as it is written.
    `keyword` is that of a flow's loop.
    """

    name: str
    path: str
    line: int
    origin: str
    verdict: Verdict
    bound: int | str | None = None
    reason: str = ""
    assumes: list[str] = field(default_factory=list)
    witness: list[Remark] = field(default_factory=list)
    cycle: list[str] = field(default_factory=list)
    cell: int | None = None
    role: Role = "data"
    limit: str | None = ""
    remedy: Remedy | None = field(default=None, repr=False)
    keyword: str = field(default="", repr=False)


@dataclass(frozen=True)
class Finding:
    """Something that the author would want to change. `label` is what to write under the line."""

    rule: str
    severity: Severity
    path: str
    line: int
    column: int
    message: str
    help: str
    related: list[Remark] = field(default_factory=list)
    label: str = ""
    cell: int | None = None


@dataclass(frozen=True)
class Ceiling:
    """The most model calls that one call of a function can make: a number, or Python source over its settings.

    Where `calls` is None, `reason` says what is to blame. `by_default` is its value with each setting at its default.
    `reaches` has the path and line of each function between it and a model, itself too. A top level's line is 0.
    """

    function: str
    path: str
    line: int
    calls: int | str | None
    reason: str = ""
    cell: int | None = None
    by_default: int | None = None
    reaches: tuple[tuple[str, int], ...] = field(default=(), repr=False, compare=False)


@dataclass(frozen=True)
class FileError:
    """A file that could not be checked, and why."""

    path: str
    message: str


@dataclass(frozen=True)
class Report:
    """Verdicts and findings. `calls` is the most calls of each operator in one run, where there is a most."""

    loops: list[LoopReport] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    errors: list[FileError] = field(default_factory=list)
    calls: dict[str, int | None] = field(default_factory=dict)
    ceilings: list[Ceiling] = field(default_factory=list)

    @property
    def version(self) -> int:
        return FORMAT_VERSION

    @property
    def ok(self) -> bool:
        """Whether there is no warning, no error and no unreadable file."""
        return not self.errors and all(finding.severity == "note" for finding in self.findings)

    def to_dict(self) -> dict[str, Any]:
        """Return the report as `--format json` prints it."""
        return {"version": FORMAT_VERSION, **asdict(self, dict_factory=_public)}


def _public(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Leave out what only pictures, rules, fixes and the text format use."""
    private = ("by_default", "cycle", "keyword", "label", "limit", "reaches", "remedy")
    return {name: value for name, value in fields if name not in private}
