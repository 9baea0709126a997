"""A `Context` that a flow has kept in a local, after a resume."""

from __future__ import annotations

from typing import Any

from dataflow.runtime.executor.context import context
from dataflow.runtime.names import ByLoop
from dataflow.runtime.state.tokens import Branch


class KeptContext:
    """It describes the visit that it was made in, and for the rest stands for the run as it now goes."""

    def __init__(self, i: int | None, loops: dict[str, int], branch: Branch, run_id: str, key: str) -> None:
        self.i, self.loops, self.branch, self.run_id, self.key = i, ByLoop(loops), branch, run_id, key

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(context(), name)
