"""The work of a scan that one process does: outline files, and then check them one at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from dataflow.analysis.report import FileError, LoopReport, Report
from dataflow.api.scan.dependencies import Answers, Dependencies
from dataflow.api.scan.garbage_collection import Collector
from dataflow.errors import DataflowError, tells_of_a_fault
from dataflow.graph import Graph
from dataflow.source.builder_names import building_words
from dataflow.source.notebooks import Notebook
from dataflow.syntax.modules import CONTENT, Module, Outline, Project

if TYPE_CHECKING:
    from dataflow.analysis.frameworks.schema import Runner

# Characters of source whose trees a scan may keep, among all its processes. A tree is 20 to 40 times its text.
TREE_BUDGET = 5_000_000


class Outlined(NamedTuple):
    """A file's outline, and the digest of the content that it was made from."""

    digest: bytes
    outline: Outline


class Checked(NamedTuple):
    """A file's report, and what it rests on; or None for that, if the report is not to be kept."""

    report: Report
    dependencies: Dependencies | None = None


class Scanner:
    """Holds the project. No method raises for a fault in one file: that becomes the file's error."""

    def __init__(self, share: float = 1.0) -> None:
        self.project = Project()
        self.answers = Answers(self.project)
        self._budget = TREE_BUDGET * share
        self._opened: dict[str, Module] = {}
        self._collector = Collector()

    def outline(self, path: str) -> Outlined | FileError:
        """Outline a file, and keep its tree for the second pass while there is room."""
        module = open_module(path, self.project)
        try:
            outline = module.outline
        except Exception as error:
            module.release()
            return file_error(path, error)
        self._opened[path] = module
        self.project.loaded.trim(self._budget)
        self._collector.pause()
        return Outlined(module.digest, outline)

    def adopt(self, outlines: Mapping[str, Outlined]) -> None:
        """Make a project of these files, whichever process or earlier scan outlined them."""
        for path, outlined in outlines.items():
            self._opened[path] = self.project.add(self._opened.get(path) or open_module(path, self.project))
            self._opened[path].adopt(*outlined)

    def check(
        self, path: str, model_calls: tuple[str, ...], runners: tuple[Runner, ...] = (), to_keep: bool = False
    ) -> Checked:
        """Check one file. Only trees outlive the call, so no result depends on what was checked before."""
        work = partial(self._check, self._opened[path], model_calls, runners)
        return self._recorded(work, to_keep=to_keep, spares_trees=True)

    def count(
        self,
        path: str,
        paths: tuple[str, ...],
        model_calls: tuple[str, ...],
        runners: tuple[Runner, ...],
        loops: list[LoopReport],
        to_keep: bool,
    ) -> Checked:
        """Work out the ceilings of some files that imports connect to the first, whose loops have been checked."""
        work = partial(self._count, self._opened[path], paths, model_calls, runners, loops)
        return self._recorded(work, to_keep=to_keep, spares_trees=False)

    def _recorded(self, work: Callable[[], tuple[Report, bool]], *, to_keep: bool, spares_trees: bool) -> Checked:
        """Do some work, and note what it rests on. With `spares_trees`, the files that it read are dropped last."""
        recorder = self.project.recorder
        (report, faulted), queries = recorder.record(work)
        dependencies = self.answers.dependencies(queries) if to_keep and not faulted else None
        recorder.asked.clear()
        self.project.forget()
        used = sorted(query[2] for query in queries if query[1] == CONTENT) if spares_trees else []
        self.project.loaded.trim(self._budget, filter(None, map(self._opened.get, used)))
        self._collector.pause()
        return Checked(report, dependencies)

    def _count(
        self,
        module: Module,
        paths: tuple[str, ...],
        model_calls: tuple[str, ...],
        runners: tuple[Runner, ...],
        loops: list[LoopReport],
    ) -> tuple[Report, bool]:
        from dataflow.analysis.ceilings.entry_points import Ceilings

        project = self.project.around(module)
        try:
            ceilings = Ceilings(project, model_calls, loops, graph_reader(project), runners=runners)
            found = ceilings.of_files(set(paths))
        except Exception as error:
            return Report(errors=[file_error(module.path, error, "the ceilings")]), True
        ceilings.dismantle()
        return Report(ceilings=found), ceilings.bounds.is_faulty

    def _check(self, module: Module, model_calls: tuple[str, ...], runners: tuple[Runner, ...]) -> tuple[Report, bool]:
        """Return the report, and whether there was a fault, which may be one of memory and not happen again."""
        from dataflow.analysis.frameworks.detection import libraries_for
        from dataflow.analysis.roles import may_hold_loops

        parts: list[Report] = []
        written, faulted = Report(), False
        module.note_use()
        try:
            libraries = libraries_for(module, self.project.around(module), runners)
            if libraries or may_hold_loops(module):
                from dataflow.analysis.checking.statements import check_module

                written, faulted = check_module(module, self.project.around(module), model_calls, libraries)
            while building_words(module) and not self._check_rest(module, model_calls, parts):
                faulted = True
                self.project.forget()  # What a fault left half worked out must not go into another proof.
            parts.append(Report(errors=cell_errors(module)))
        except Exception as error:
            return merged([written, *parts, Report(errors=[file_error(module.path, error)])]), True
        faulted = faulted or any(tells_of_a_fault(loop.reason) for part in parts for loop in part.loops)
        return merged([written, *parts]), faulted

    def _check_rest(self, module: Module, model_calls: tuple[str, ...], parts: list[Report]) -> bool:
        """Add a report for each graph that has none yet; stop at a fault, and return whether there was none."""
        from dataflow.analysis import Checker
        from dataflow.source.builds import built_graphs
        from dataflow.syntax.names import Names

        names = Names(self.project.around(module))
        checker = Checker(names, model_calls)
        for graph in islice(built_graphs(module, names), len(parts), None):
            try:
                parts.append(checker.check(graph))
            except Exception as error:
                parts.append(Report(errors=[file_error(module.path, error, graph.name)]))
                return False
            self._collector.pause()
        return True


def graph_reader(project: Project) -> Callable[[Module], Iterator[Graph]]:
    def read(module: Module) -> Iterator[Graph]:
        from dataflow.source.builds import built_graphs
        from dataflow.syntax.names import Names

        return built_graphs(module, Names(project))

    return read


def open_module(path: str, project: Project) -> Module:
    """Return the module of a source file or a notebook, as yet unread."""
    return (Notebook if path.endswith(".ipynb") else Module)(path, project)


def cell_errors(module: Module) -> list[FileError]:
    """Return an error for each cell of a notebook that is not valid Python."""
    skipped = module.skipped if isinstance(module, Notebook) else {}
    return [FileError(module.path, f"cell {cell}: {cause}") for cell, cause in skipped.items()]


def file_error(path: str, error: Exception, graph: str = "") -> FileError:
    """Say why a file, or one graph in it, could not be checked."""
    subject = f"`{graph}` " if graph else ""
    if isinstance(error, DataflowError):
        return FileError(path, f"{subject}cannot be checked: {error}" if graph else str(error))
    if isinstance(error, RecursionError):
        return FileError(path, f"{subject}is nested too deeply to check")
    if isinstance(error, MemoryError):
        return FileError(path, f"{subject}needs more memory to check than there is")
    return FileError(path, f"{subject}could not be checked, through a fault in dataflow: {error!r}")


def merged(parts: list[Report]) -> Report:
    """Return one report that holds them all. A label's calls are the most that any one graph makes."""
    calls: dict[str, int | None] = {}
    for part in parts:
        for label, most in part.calls.items():
            before = calls.get(label, 0)
            calls[label] = None if most is None or before is None else max(most, before)
    # One builder gives a state graph for each subclass or caller, often with the very same verdicts.
    loops = (loop for part in parts for loop in part.loops)
    return Report(
        list({repr(loop) if loop.origin == "langgraph" else id(loop): loop for loop in loops}.values()),
        list({repr(finding): finding for part in parts for finding in part.findings}.values()),
        list(dict.fromkeys(error for part in parts for error in part.errors)),
        calls,
        [ceiling for part in parts for ceiling in part.ceilings],
    )
