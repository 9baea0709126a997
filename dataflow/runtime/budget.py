"""Limits on one call of `run` or `resume`."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real

from dataflow.errors import PipelineTypeError, PipelineValueError


@dataclass(frozen=True)
class Budget:
    """Stop a run, resumably, before the first operator call that finds one of these used up.

    `steps` counts operator calls, and `cost` sums what operators report with `context().spend`.
    """

    steps: int | None = None
    seconds: float | None = None
    cost: float | None = None

    def __post_init__(self) -> None:
        for name, whole in (("steps", True), ("seconds", False), ("cost", False)):
            if getattr(self, name) is not None:
                require_amount(getattr(self, name), f"Budget: {name}", whole=whole)


def allows(budget: Budget, steps: int, seconds: float, cost: float) -> bool:
    """Return whether another operator may be called after this much was used."""
    return (
        (budget.steps is None or steps < budget.steps)
        and (budget.seconds is None or seconds < budget.seconds)
        # Ten costs of 0.1 add up to a hair under 1.0, and must use up a budget of 1.0.
        and (budget.cost is None or cost < float(budget.cost) * (1 - 1e-12))
    )


def require_amount(value: object, name: str, *, whole: bool = False, least: int = 0) -> None:
    """Raise unless `value` is a number, or a whole one, that is at least `least`."""
    is_number = isinstance(value, Integral if whole else Real) or (not whole and type(value).__name__ == "Decimal")
    if isinstance(value, bool) or not is_number:
        raise PipelineTypeError(f"{name} must be {'an integer' if whole else 'a number'}, not {value!r}")
    if not float(value) >= least:  # type: ignore[arg-type]
        raise PipelineValueError(f"{name} must be {least} or more, not {value!r}")
