"""What a piece of work has asked of a project. Its result holds for as long as the answers stay the same."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

# Plain data: the part of the project that was asked (see `Project.around`), the kind of question, and its arguments.
Query = tuple[Any, ...]


class Recorder:
    """One for a project and all its parts. `Module` and `Project` add to `asked` at each use."""

    def __init__(self) -> None:
        self.asked: set[Query] = set()

    def record(self, work: Callable[..., T], *arguments: Any) -> tuple[T, tuple[Query, ...]]:
        """Return the result of a call and its questions, which are also those of any recording that it is part of."""
        outer, self.asked = self.asked, set()
        try:
            return work(*arguments), tuple(self.asked)
        finally:
            outer |= self.asked
            self.asked = outer
