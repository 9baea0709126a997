"""A body with a policy: what it is given, what is kept of it, and what happens when it fails."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypedDict, Unpack, overload

from dataflow.errors import PipelineTypeError, PipelineValueError
from dataflow.graph.actions import Attempt
from dataflow.graph.shapes import Policy, Shape
from dataflow.pipelines.base import PipelineBase
from dataflow.pipelines.operators import (
    AnyBody,
    AnyOperator,
    Body,
    MaybeAwaitable,
    Operator,
    UncheckedBody,
    UntypedBody,
)
from dataflow.pipelines.validation import label_of
from dataflow.runtime.budget import require_amount
from dataflow.runtime.state.program import can_time_out, timeout_error
from dataflow.typevars import In, Out


class _Options(TypedDict, total=False):
    name: str | None
    retries: int
    retry_on: type[Exception] | tuple[type[Exception], ...]
    backoff: float
    timeout: float | None


class Step(PipelineBase[In, Out]):
    """Yield `output(x, body(input(x)))`, trying the body again if it fails.

    `retries` counts extra attempts, each given the same object with no rollback. The first comes
    `backoff` seconds after the failure, and each later wait is twice the last. `timeout` is the seconds
    that one attempt may take; it cancels async work, and is refused for sync work.
    """

    @overload
    def __init__(
        self: Step[Any, Any],
        body: UntypedBody[In],
        *,
        input: AnyOperator | None = None,
        output: None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self, body: Body[In, Out], *, input: None = None, output: None = None, **options: Unpack[_Options]
    ) -> None: ...

    @overload
    def __init__(
        self, body: Operator[Any, Out], *, input: Operator[In, Any], output: None = None, **options: Unpack[_Options]
    ) -> None: ...

    @overload
    def __init__(
        self,
        body: AnyBody,
        *,
        input: Operator[In, Any] | None = None,
        output: Callable[[In, Any], MaybeAwaitable[Out]],
        **options: Unpack[_Options],
    ) -> None: ...

    @overload
    def __init__(
        self: Step[Any, Any],
        body: UncheckedBody[In],
        *,
        input: AnyOperator | None = None,
        output: Callable[[Any, Any], Any] | None = None,
        **options: Unpack[_Options],
    ) -> None: ...

    def __init__(  # type: ignore[misc]
        self,
        body: AnyBody,
        *,
        name: str | None = None,
        input: Callable[[Any], Any] | None = None,
        output: Callable[[Any, Any], Any] | None = None,
        retries: int = 0,
        retry_on: type[Exception] | tuple[type[Exception], ...] = Exception,
        backoff: float = 0,
        timeout: float | None = None,
    ) -> None:
        super().__init__(name=name)
        self.body = body
        self.input = input
        self.output = output
        self.retries = retries
        self.retry_on = retry_on
        self.backoff = backoff
        self.timeout = timeout
        self.participants = [body]
        self._shape()

    def _shape(self) -> Shape:
        body, place = self._body("body", self.body), self._place()
        self._optional("input", self.input, "x")
        self._optional("output", self.output, "x", "result")
        require_amount(self.retries, f"{place}: retries", whole=True)
        require_amount(self.backoff, f"{place}: backoff")
        errors = tuple(self.retry_on) if isinstance(self.retry_on, tuple | list) else (self.retry_on,)
        if not all(isinstance(error, type) and issubclass(error, BaseException) for error in errors):
            raise PipelineTypeError(
                f"{place}: retry_on must be an exception class or a tuple of them, not {self.retry_on!r}"
            )
        if self.timeout is not None:
            self._check_timeout(place)
        timeout = None if self.timeout is None else float(self.timeout)
        attempt = Attempt(self.input, int(self.retries), errors, float(self.backoff), timeout)
        return Policy(body, attempt, self.output, self.name, self._position)

    def _check_timeout(self, place: str) -> None:
        require_amount(self.timeout, f"{place}: timeout")
        if not self.timeout:
            raise PipelineValueError(f"{place}: timeout must be more than 0. For no timeout, leave it out.")
        # Operators inside nested pipelines are tested when a run starts.
        for operator in [self.body] if callable(self.body) else self.body:
            if not isinstance(operator, PipelineBase) and not can_time_out(operator):
                raise timeout_error(place, label_of(operator))
