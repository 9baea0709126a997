"""The arguments of one call of `run` or `resume`, checked."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dataflow.errors import PipelineTypeError, PipelineValueError, ResumeError
from dataflow.graph import Graph
from dataflow.runtime.budget import Budget
from dataflow.runtime.observers.base import Observer
from dataflow.runtime.results import Run
from dataflow.runtime.resume.snapshots import Missing
from dataflow.runtime.upgrades.options import Upgrade, as_upgrade
from dataflow.store import pinned


@dataclass
class Job:
    """Start a run on `x` or, if it `resumes`, go on with the run `earlier` or the stored run `run_id`."""

    graph: Graph
    x: Any = None
    budget: Budget | None = None
    store: str | os.PathLike[str] | None = None
    run_id: str | None = None
    codec: Any = None
    observers: Sequence[Observer] = ()
    metadata: Mapping[str, Any] | None = None
    deps: Any = None
    resumes: bool = False
    earlier: Run | None = None
    answer: Any = Missing.ANSWER
    answers: Mapping[str, Any] | None = None
    upgrade: Upgrade | bool | None = None

    def __post_init__(self) -> None:
        if self.budget is not None and not isinstance(self.budget, Budget):
            raise PipelineTypeError(f"budget must be a dataflow.Budget(steps=, seconds=, cost=), not {self.budget!r}")
        if not isinstance(self.observers, Sequence) or not all(isinstance(each, Observer) for each in self.observers):
            raise PipelineTypeError(f"observers must be a list, such as [dataflow.Tracing()], not {self.observers!r}")
        require_id(self.run_id)
        as_upgrade(self.upgrade)
        if self.resumes and self.store is None and self.earlier is None:
            raise ResumeError(f"to resume run {self.run_id!r} by its id, give the store= that it was started with")
        if self.metadata is not None:
            from dataflow.store.metadata import encode

            encode(self.metadata)  # Refused alike with a store and without.
        self.store = pinned(self.store)


def require_id(run_id: object) -> None:
    if run_id is not None and not isinstance(run_id, str):
        raise PipelineTypeError(f"a run's id is a string, not {run_id!r}")
    if run_id is not None and not (run_id and run_id.isprintable()):
        raise PipelineValueError(f"a run's id must be printable and not empty, unlike {run_id!r}")
