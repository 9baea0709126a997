"""The table of models, by dotted name. A model returns None to have its call treated as any other."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from dataflow.analysis.symbolic.values import Value

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine


class Call(NamedTuple):
    name: str
    args: Sequence[Value]
    keywords: Mapping[str, Value]
    node: Hashable


Model = Callable[["Machine", Call], Value | None]
MODELS: dict[str, Model] = {}


def models(*names: str) -> Callable[[Model], Model]:
    """Register a model. A name with no dot is a builtin's."""

    def register(model: Model) -> Model:
        MODELS.update((name if "." in name else f"builtins.{name}", model) for name in names)
        return model

    return register
