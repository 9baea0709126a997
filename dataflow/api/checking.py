"""Bound the loops of a flow, a pipeline, a graph, or the files under a path."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from dataflow.errors import SettingsError

if TYPE_CHECKING:
    from dataflow.analysis.report import Ceiling, Report
    from dataflow.api.scan.settings import Settings
    from dataflow.graph import Graph
    from dataflow.syntax.names import Names


def check(target: object, *, cache: bool = True, max_calls: int | None = None) -> Report:
    """Return the verdict on each loop of a flow, a pipeline, a `Graph`, a file or a folder.

    No operator or guard is called, and no file is imported or run. `[tool.dataflow]` and `# dataflow: ignore`
    comments hold as they do on the command line. The results for a file or folder are kept in the user's cache
    folder, unless `cache` is false; the report is the same either way. A function that can make more than `max_calls`
    model calls is a finding.
    """
    if max_calls is not None and (type(max_calls) is not int or max_calls < 0):
        raise SettingsError(f"max_calls must be a whole number, 0 or more, not {max_calls!r}.")
    if not isinstance(target, str | bytes | os.PathLike):
        from dataflow.api.compiling import as_graph

        return check_graph(as_graph(target), max_calls=max_calls)
    from dataflow.api.scan.first_pass import list_files
    from dataflow.api.scan.scanning import scan

    return scan(list_files([os.fsdecode(target)]), cache=cache, max_calls=max_calls)


def check_graph(graph: Graph, names: Names | None = None, *, max_calls: int | None = None) -> Report:
    """Check a graph that was read with `names`, or else a live one, under its file's settings and comments."""
    from dataflow.analysis import Checker
    from dataflow.api.scan.postprocessing import finish
    from dataflow.api.scan.settings import SettingsFinder

    settings = SettingsFinder().of(graph.position.path if graph.position else os.curdir)
    report = Checker(names, model_calls=settings.model_calls).check(graph)
    report = replace(report, ceilings=graph_ceilings(graph, names, settings, report))
    return finish(report, lambda _: settings, live=names is None, max_calls=max_calls)


def graph_ceilings(graph: Graph, names: Names | None, settings: Settings, checked: Report) -> list[Ceiling]:
    """Return the ceiling of a function or a pipeline, whether or not anything calls it."""
    from dataflow.analysis.ceilings.entry_points import Ceilings
    from dataflow.analysis.checking.flows import NO_SOURCE, is_a_flow, source_of
    from dataflow.analysis.lower.pipelines import callables
    from dataflow.analysis.lower.python import code_of
    from dataflow.analysis.report import Ceiling
    from dataflow.api.scan.scanner import graph_reader
    from dataflow.graph.channels import StateModel
    from dataflow.syntax.live import LiveReader
    from dataflow.syntax.modules import Scope

    context, (model_calls, runners) = graph.context, settings.for_a_check
    if isinstance(context, StateModel):
        return []
    if names is not None:  # The graphs of one folder are drawn one after another.
        if (key := f"ceilings {model_calls} {runners}") not in names.shared:
            names.shared[key] = Ceilings(names.project, model_calls, read=graph_reader(names.project), runners=runners)
        ceilings = names.shared[key]
    elif isinstance(context, Scope):
        ceilings = Ceilings(
            context.module.project, model_calls, read=graph_reader(context.module.project), runners=runners
        )
    else:
        reader = LiveReader()
        reader.load(callables(graph))
        if is_a_flow(graph) and graph.position and (context := source_of(graph, reader)) is None:
            return [Ceiling(graph.name, *graph.position[:2], None, NO_SOURCE)]
        ceilings = Ceilings(reader.project, model_calls, reader=reader, runners=runners)
    ceilings.bounds.learn(checked.loops)
    found = ceilings.of_function(code_of(context)) if isinstance(context, Scope) else ceilings.of_pipeline(graph)
    return [found] if found else []
