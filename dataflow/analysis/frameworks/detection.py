"""Which of the table's libraries a file may use. It reads outlines alone, so other files cost next to nothing."""

from __future__ import annotations

from collections.abc import Iterable

from dataflow.analysis.frameworks.schema import Library, Runner
from dataflow.analysis.frameworks.table import LIBRARIES, declared
from dataflow.syntax.index import TOP
from dataflow.syntax.modules import Module, Project

_CALLED = "__call__"
_PACKAGES = " ".join(library.packages for library in LIBRARIES)


def last_name(call: str) -> str:
    """Return what a call is written as: `run` for `Agent().run`, and `__call__` for `Agent()`."""
    return _CALLED if call.endswith("()") else call.rpartition(".")[2]


def libraries_in(project: Project, runners: Iterable[Runner] = ()) -> list[Library]:
    """Return those that some file imports. An object that is made there may be run in any other."""
    imported = project.imported(_PACKAGES)
    found = [one for one in LIBRARIES if any(package in imported for package in one.packages.split())]
    return [*found, *map(declared, runners)]


def trigger_names(module: Module, project: Project, library: Library) -> list[str]:
    """Return the names in a file by which it may start one of a library's loops."""
    mentions = module.outline.names.mentions
    calls = [call for row in library.rows for call in row.calls.split()]
    names = dict.fromkeys(map(last_name, calls))
    # An object that is run by calling it has no method's name to go by, but only those that it may be kept under.
    for cls in (call.removesuffix("()") for call in calls if call.endswith("()")):
        names |= dict.fromkeys(name for name in mentions if cls.lower() in name.lower())
        for other in project.having("names.mentions", cls):
            index = other.outline.names
            names |= dict.fromkeys(sorted(other.outline.globals) if TOP in index.units("mentions", cls) else ())
            names |= dict.fromkeys(name for name, units in index.stores.items() if units & index.mentions[cls])
    return [name for name in names if name in mentions]


def libraries_for(module: Module, project: Project, runners: Iterable[Runner] = ()) -> list[Library]:
    """Return the project's libraries if a file may start a loop of any, and else none."""
    found = libraries_in(project, runners)
    return found if any(trigger_names(module, project, one) for one in found) else []
