"""The arguments of a flow, as one input."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(init=False, repr=False)
class Args:
    """`run(f, Args(1, b=2))` runs the flow as `f(1, b=2)`."""

    __module__ = "dataflow"  # A store names the class, so its name must outlast this file's.

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs

    def __repr__(self) -> str:
        return f"Args({', '.join([*map(repr, self.args), *(f'{key}={item!r}' for key, item in self.kwargs.items())])})"
