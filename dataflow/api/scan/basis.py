"""What a file's report rests on: the questions that its check asked of the project, and their answers."""

from collections.abc import Iterable
from typing import NamedTuple

from dataflow.syntax.files import digest
from dataflow.syntax.modules import CONTENT, Project
from dataflow.syntax.questions import Question


class Basis(NamedTuple):
    questions: tuple[Question, ...]
    answers: bytes  # One digest for all of them, as a single answer may list most of the files.


class Answers:
    """Answers the questions of any number of reports, each once. The project must have all its files."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._digests: dict[Question, bytes] = {}

    def basis(self, questions: Iterable[Question]) -> Basis | None:
        """Return None if one is about a file that is gone, or that changed while it was in use."""
        asked = tuple(questions)
        try:
            return Basis(asked, digest(b"".join(map(self._digest, asked))))
        except LookupError:
            return None

    def hold(self, basis: Basis) -> bool:
        return self.basis(basis.questions) == basis

    def _digest(self, question: Question) -> bytes:
        if question not in self._digests or question[1] == CONTENT:  # A file may be found to have changed since.
            self._digests[question] = digest(ascii(self._project.answer(question)).encode())
        return self._digests[question]
