"""What the nodes of a pipeline do.

Wherever a field holds a callable or a number, a graph that was read from a file holds a description
of one instead (see `dataflow.syntax.known`).
"""

from typing import Any, NamedTuple


def placeholder(x: Any = None) -> Any:
    """Return the input: the body that does nothing."""
    return x


class Call(NamedTuple):
    """Call `func(x)`, or `func(i, x)` where `counter` names `i`.

    On an operator the result is the new value; on any other node it picks the edge.
    """

    func: Any
    counter: str | None = None


class Cap(NamedTuple):
    """Test `i < limit`, where `counter` names `i`."""

    counter: str
    limit: Any


class Detect(NamedTuple):
    """Add `func(x)`, or else `x`, to a history that lasts as long as `counter`, and look for a stall in it.

    It takes the case `RECOVER` at a stall, if it has that case, and `STALLED` if not or if the stall goes on.
    While the counter is at `start` no pass has ended, and it does nothing.
    """

    counter: str
    start: int
    repeats: Any
    func: Any = None


RECOVER, STALLED = "stall", "stalled"


class Fail(NamedTuple):
    """Raise `error(message)`: a mistake that matters only if a run reaches it."""

    error: type[Exception]
    message: str


class Attempt(NamedTuple):
    """Open a step: keep `x`, go on with `input(x)`, and start again from here on a failure."""

    input: Any = None
    retries: Any = 0
    retry_on: Any = Exception
    backoff: Any = 0
    timeout: Any = None


class Conclude(NamedTuple):
    """Close the step that node `opener` opened, with `output(x, result)` or else the result."""

    opener: str
    output: Any = None


class Split(NamedTuple):
    """Send a copy of `x` along each edge or, given `items`, each of `items(x)` along the only one."""

    items: Any = None
    copy: Any = None
    max_workers: Any = None
    max_items: Any = None


class Merge(NamedTuple):
    """Wait for the branches of node `opener`, then go on with `func(x, results)` or else the results."""

    opener: str
    func: Any = None


class Question(NamedTuple):
    """Pause with `question(x)`, and resume with `apply(x, answer)` or else the answer."""

    question: Any
    apply: Any = None
