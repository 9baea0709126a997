"""Find what a TARGET on the command line means: a path to read, or an object to import."""

import importlib
import os
import sys
from contextlib import redirect_stdout
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from itertools import takewhile
from pathlib import Path
from types import ModuleType
from typing import Any

import dataflow
from dataflow.cli.errors import CommandError
from dataflow.errors import did_you_mean
from dataflow.graph.callees import is_flow


def resolve(target: str) -> Path | Any:
    """Return the path that `target` is, or else import the pipeline that it names."""
    if os.path.lexists(target):
        return Path(target)
    if not _names_an_object(target):
        raise CommandError(
            f"{target}: no such file or folder. A flow or a pipeline is named as FILE.py:NAME or MODULE:NAME."
        )
    return load(target)


def load(target: str) -> Any:
    """Import the flow, pipeline, graph or operator that `FILE.py:NAME` or `MODULE:NAME` names."""
    found = load_object(target, "pipeline")
    if not callable(found) and not _is_pipeline(found):
        raise CommandError(f"{target} is of type {type(found).__name__}, not a pipeline.")
    return found


def load_object(target: str, kind: str = "object") -> Any:
    if not _names_an_object(target):
        raise CommandError(f"{target} names no {kind}. Write FILE.py:NAME or MODULE:NAME.")
    place, _, name = target.rpartition(":")
    with redirect_stdout(sys.stderr):  # What a program prints as it is imported is no part of a command's output.
        found: Any = _import(place)
    for part in name.split("."):
        if not hasattr(found, part):
            known = [key for key, value in getattr(found, "__dict__", {}).items() if _is_pipeline(value)]
            hint = did_you_mean(part, dir(found)) or (f" It has {', '.join(known)}." if known else "")
            raise CommandError(f"{place} has no {name!r}.{hint}")
        found = getattr(found, part)
    return found


def user_traceback(error: BaseException) -> str:
    """Return an exception as Python would print it, less the frames of dataflow and of the importer."""
    import traceback

    ours = (os.path.dirname(dataflow.__file__) + os.sep, os.path.dirname(importlib.__file__) + os.sep, "<frozen ")
    summary = traceback.TracebackException.from_exception(error)
    parts: list[traceback.TracebackException | None] = [summary]
    for part in parts:
        if part is not None:
            part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(ours)]
            parts += [part.__cause__, part.__context__, *(part.exceptions or ())]
    return "".join(summary.format()).rstrip()


def _is_pipeline(value: object) -> bool:
    return isinstance(value, dataflow.PipelineBase | dataflow.Graph) or is_flow(value)


def _names_an_object(target: str) -> bool:
    place, _, name = target.rpartition(":")
    return bool(place) and all(part.isidentifier() for part in name.split("."))


def _import(place: str) -> ModuleType:
    is_file = place.endswith(".py") or os.path.isfile(place)
    if is_file and not os.path.isfile(place):
        raise CommandError(f"{place}: no such file.")
    # As `python FILE` and `python -m MODULE` do, so that the program finds its neighbours.
    sys.path.insert(0, os.path.dirname(os.path.abspath(place)) if is_file else os.getcwd())
    try:
        return _import_file(place) if is_file else importlib.import_module(place)
    except dataflow.DataflowError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise CommandError(f"no module named {place!r}. For a file, write FILE.py:NAME.") from None
        raise CommandError(f"importing {place} failed:\n{user_traceback(error)}") from None


def _is_package(folder: Path) -> bool:
    return folder.name.isidentifier() and (folder / "__init__.py").is_file()


def _import_file(place: str) -> ModuleType:
    path = os.path.abspath(place)
    name = Path(place).stem
    packages = list(takewhile(_is_package, Path(path).parents))
    if packages and name.isidentifier() and place.endswith(".py"):
        # Under its full name, so that its relative imports work; unless that name means another package.
        sys.path.insert(0, str(packages[-1].parent))
        top = sys.modules.get(packages[-1].name)
        if top is None or str(packages[-1]) in getattr(top, "__path__", ()):
            dotted = ".".join([*(folder.name for folder in reversed(packages)), name])
            return importlib.import_module(dotted.removesuffix(".__init__"))
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == path:
            return sys.modules[name]
        name += "_"  # The file shares its name with a module that is in use.
    loader = SourceFileLoader(name, path)
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
