"""What a file's report rests on: the questions that its check asked of the project, and their answers."""

from collections.abc import Iterable
from typing import NamedTuple

from dataflow.syntax.files import digest
from dataflow.syntax.modules import CONTENT, Project
from dataflow.syntax.queries import Query


class Dependencies(NamedTuple):
    queries: tuple[Query, ...]
    answers: bytes  # One digest for all of them, as a single answer may list most of the files.


class Answers:
    """Answers the questions of any number of reports, each once. The project must have all its files."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._digests: dict[Query, bytes] = {}

    def dependencies(self, queries: Iterable[Query]) -> Dependencies | None:
        """Return None if one is about a file that is gone, or that changed while it was in use."""
        asked = tuple(queries)
        try:
            return Dependencies(asked, digest(b"".join(map(self._digest, asked))))
        except LookupError:
            return None

    def are_current(self, dependencies: Dependencies) -> bool:
        return self.dependencies(dependencies.queries) == dependencies

    def _digest(self, query: Query) -> bytes:
        if query not in self._digests or query[1] == CONTENT:  # A file may be found to have changed since.
            self._digests[query] = digest(ascii(self._project.answer(query)).encode())
        return self._digests[query]
