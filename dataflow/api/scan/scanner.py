"""The work of a scan that one process does: outline files, and then check them one at a time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from dataflow.analysis.report import FileError, Report
from dataflow.errors import DataflowError
from dataflow.source.notebooks import Notebook
from dataflow.source.reading import graphs_in, may_hold_graphs
from dataflow.syntax.modules import Module, Outline, Project
from dataflow.syntax.names import Names

# Characters of source whose trees a scan may keep, among all its processes. A tree is 20 to 40 times its text.
TREE_BUDGET = 7_000_000
# New objects between two automatic collections. At Python's own figure, walking trees takes longer than parsing.
_COLLECT_AFTER = 1_000_000
_NEVER = 1_000_000_000  # What outlives the check of a file is trees, and those are freed without the collector.


class Scanner:
    """Holds the project. No method raises for a fault in one file: that becomes the file's error."""

    def __init__(self, share: float = 1.0) -> None:
        self.project = Project()
        self._budget = TREE_BUDGET * share

    def outline(self, path: str) -> Outline | FileError:
        module = open_module(path, self.project)
        try:
            return module.outline
        except Exception as error:
            return file_error(path, error)
        finally:
            module.release()

    def adopt(self, outlines: dict[str, Outline]) -> None:
        """Make a project of these files, whichever process outlined them."""
        for path, outline in outlines.items():
            self.project.add(open_module(path, self.project)).outline = outline

    def candidates(self, paths: list[str]) -> list[str]:
        """Return those of the paths that may hold a graph, or a cell that cannot be read."""
        modules = (self.project.modules[path] for path in paths if path in self.project.modules)
        return [module.path for module in modules if isinstance(module, Notebook) or may_hold_graphs(module)]

    def check(self, path: str, model_calls: tuple[str, ...]) -> Report:
        """Check one file. Only trees outlive the call, so no result depends on what was checked before."""
        module = self.project.modules[path]
        parts: list[Report] = []
        try:
            while not self._check_rest(module, model_calls, parts):
                self._tidy()  # What a fault left half worked out must not go into another proof.
            parts.append(Report(errors=cell_errors(module)))
        except Exception as error:
            parts.append(Report(errors=[file_error(path, error)]))
        self._tidy()
        return merged(parts)

    def _check_rest(self, module: Module, model_calls: tuple[str, ...], parts: list[Report]) -> bool:
        """Add a report for each graph that has none yet; stop at a fault, and return whether there was none."""
        from dataflow.analysis import Checker

        names = Names(self.project.around(module))
        checker = Checker(names, model_calls)
        for graph in islice(graphs_in(module, names), len(parts), None):
            try:
                parts.append(checker.check(graph))
            except Exception as error:
                parts.append(Report(errors=[file_error(module.path, error, graph.name)]))
                return False
            gc.collect(0)
        return True

    def _tidy(self) -> None:
        loaded = self.project.loaded
        for module in self.project.forget():
            loaded[module] = loaded.pop(module)
        size = sum(loaded.values())
        gc.collect(1)
        for module in list(loaded):  # The least recently used come first.
            if size <= self._budget:
                break
            size -= loaded[module]
            module.release()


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
        [error for part in parts for error in part.errors],
        calls,
    )


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Have the garbage collector run seldom, unless the caller or another thread has seen to that."""
    before = gc.get_threshold()
    raised = 0 < before[0] < _COLLECT_AFTER
    if raised:
        gc.set_threshold(_COLLECT_AFTER, _NEVER, _NEVER)
    try:
        yield
    finally:
        if raised:
            gc.set_threshold(*before)
