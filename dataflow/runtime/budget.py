"""Limits on a run, and the meter that holds it to them."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from numbers import Integral, Real
from time import monotonic
from typing import Literal, NamedTuple

from dataflow.errors import PipelineTypeError, PipelineValueError, RunError

StopReason = Literal["steps", "seconds", "cost", "tokens", "cancelled"]


@dataclass(frozen=True)
class Budget:
    """Stop a run, resumably, before the first step or metered request that finds one of these used up.

    `steps` counts operator calls. `cost` and `tokens` sum what `metered` clients and `context().spend` report.
    A budget is `per` "call" of `run` or `resume`, or `per` "run": kept with the run, and holding across resumes.
    """

    steps: int | None = None
    seconds: float | None = None
    cost: float | None = None
    tokens: int | None = None
    per: Literal["call", "run"] = "call"

    def __post_init__(self) -> None:
        for name, whole in (("steps", True), ("seconds", False), ("cost", False), ("tokens", True)):
            if getattr(self, name) is not None:
                require_amount(getattr(self, name), f"Budget: {name}", whole=whole)
        if self.per not in ("call", "run"):
            raise PipelineValueError(f"Budget: per must be 'call' or 'run', not {self.per!r}")


class Usage(NamedTuple):
    steps: int = 0
    seconds: float = 0.0
    cost: float = 0.0
    tokens: int = 0


class Meter:
    """What one call has used, and the `earlier` calls of its run. Any thread may use it.

    Attributes:
        reason: Why the call is stopping, once something has been refused.
        is_cancelled: Someone has asked for the run to stop, which leaves it nothing to spend.
        drops_a_budget: A budget for this call alone has replaced one that was kept with the run.
        fault: Why its budget cannot be kept, which fails the run.
    """

    def __init__(self, budget: Budget | None) -> None:
        self.budget = budget
        self.earlier = Usage()
        self.reason: StopReason | None = None
        self.is_cancelled = self.drops_a_budget = False
        self.fault: RunError | None = None
        self._steps = self._tokens = 0
        self._cost = 0.0
        self._began = monotonic()
        self._lock = threading.RLock()  # A finalizer may report spending at any moment.

    @property
    def lasting_budget(self) -> Budget | None:
        """The budget that a resume goes on under, unless it is given another."""
        return self.budget if self.budget is not None and self.budget.per == "run" else None

    def carry_over(self, earlier: Usage, lasting_budget: Budget | None) -> None:
        self.earlier, self.budget = earlier, self.budget or lasting_budget
        self.drops_a_budget = lasting_budget is not None and self.lasting_budget is None

    def total(self) -> Usage:
        """Return what the whole run has used."""
        return self._on_top_of(self.earlier)

    def seconds_left(self) -> float:
        if self.budget is None or self.budget.seconds is None:
            return float("inf")
        return float(self.budget.seconds) - self._counted().seconds

    def add(self, *, steps: int = 0, cost: float = 0.0, tokens: int = 0) -> None:
        with self._lock:
            self._steps += steps
            self._cost += cost
            self._tokens += tokens

    def take_step(self, *, is_limited: bool) -> StopReason | None:
        """Count a step, or return why there is none to be had. Unless it `is_limited`, any number is allowed."""
        with self._lock:
            reason = self.used_up(of_steps=is_limited)
            self._steps += reason is None
            return reason

    def used_up(self, *, of_steps: bool = False) -> StopReason | None:
        """Return which limit has been reached, if any."""
        budget = self.budget
        if self.is_cancelled:
            return "cancelled"
        if budget is None:
            return None
        used = self._counted()
        # Ten costs of 0.1 add up to a hair under 1.0, and must use up a budget of 1.0.
        if self.fault is not None or (budget.cost is not None and used.cost >= float(budget.cost) * (1 - 1e-12)):
            return "cost"
        if budget.tokens is not None and used.tokens >= budget.tokens:
            return "tokens"
        if budget.seconds is not None and used.seconds >= budget.seconds:
            return "seconds"
        return "steps" if of_steps and budget.steps is not None and used.steps >= budget.steps else None

    def _counted(self) -> Usage:
        return self._on_top_of(Usage() if self.lasting_budget is None else self.earlier)

    def _on_top_of(self, base: Usage) -> Usage:
        seconds = base.seconds + monotonic() - self._began
        return Usage(base.steps + self._steps, seconds, base.cost + self._cost, base.tokens + self._tokens)


def require_amount(value: object, name: str, *, whole: bool = False, least: int = 0) -> None:
    """Raise unless `value` is a number, or a whole one, that is at least `least`."""
    is_number = isinstance(value, Integral if whole else Real) or (not whole and type(value).__name__ == "Decimal")
    if isinstance(value, bool) or not is_number:
        raise PipelineTypeError(f"{name} must be {'an integer' if whole else 'a number'}, not {value!r}")
    if not float(value) >= least:  # type: ignore[arg-type]
        raise PipelineValueError(f"{name} must be {least} or more, not {value!r}")
