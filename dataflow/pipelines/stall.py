"""The setting that ends a loop which has stopped making progress."""

from __future__ import annotations

import reprlib
from dataclasses import dataclass
from typing import Any, Generic

from dataflow.errors import PipelineTypeError
from dataflow.graph.shapes import Detector, Guard
from dataflow.pipelines.base import PipelineBase, Subscriptable, caller_position
from dataflow.pipelines.operators import (
    Body,
    Predicate,
)
from dataflow.pipelines.validation import label_of, require_body, require_callable
from dataflow.runtime.stalls.detection import require_repeats
from dataflow.typevars import In


@dataclass(frozen=True)
class Stall(Subscriptable, Generic[In]):
    """A loop has stalled when `key(x)`, or a short cycle of keys, has come `repeats` times in a row.

    The default key is `x` itself, and a `key` that returns `None` exempts the pass. The body `then` gives the loop
    another chance. With none, or if the stall goes on, the loop ends with the exit "stalled".
    """

    repeats: int = 3
    key: Predicate[In] | None = None
    then: Body[In, Any] | None = None

    def __post_init__(self) -> None:
        place = f"Stall ({caller_position(self)})"
        object.__setattr__(self, "repeats", require_repeats(self.repeats, place))
        if self.key is not None:
            require_callable(self.key, "key", ["x"], lambda: place)
        if self.then is not None:
            require_body(self.then, "then", lambda: place)


def detector_of(pipeline: PipelineBase, stall: object) -> Detector | None:
    """Return the shape of a pipeline's `stall=`."""
    if stall is None:
        return None
    if not isinstance(stall, Stall):
        raise PipelineTypeError(
            f"{pipeline._place()}: stall must be a dataflow.Stall(repeats=, key=, then=), not {reprlib.repr(stall)}"
        )
    key = None if stall.key is None else Guard(stall.key, label_of(stall.key))
    return Detector(stall.repeats, key, None if stall.then is None else pipeline._body("the stall's then", stall.then))
