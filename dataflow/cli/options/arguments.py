"""The input of one run: `--input`, or a flow's `--args`."""

import inspect
from typing import Any

import dataflow
from dataflow.api.compiling import as_graph
from dataflow.cli import targets
from dataflow.cli.errors import CommandError
from dataflow.cli.values import read_json
from dataflow.graph.statements import Enter


def read_input(target: str, given: str | None, args: str | None) -> Any:
    """Return what to run a target on, once that is known to fit its parameters."""
    x = _read_args(args) if args is not None else None if given is None else read_json(given, "--input")
    graph = as_graph(targets.load(target))
    start = graph.nodes[graph.start].action
    if not isinstance(start, Enter):
        if args is not None:
            raise CommandError(
                f"--args is for a flow, and {target} is none: it takes one value. Give that with --input."
            )
        return x
    signature = inspect.signature(start.func)
    if isinstance(x, dataflow.Args):
        fault, subject, mend = _misfit(signature, x), "--args does not fit", ""
    else:
        fault = _misfit(signature, dataflow.Args(x)) if x is not None or _misfit(signature, dataflow.Args()) else ""
        subject, mend = "cannot call", " Give its arguments with --args JSON."
    if fault:
        bare = inspect.Signature([one.replace(annotation=one.empty) for one in signature.parameters.values()])
        raise CommandError(f"{subject} {graph.name}{bare}: {fault}.{mend}")
    return x


def _read_args(given: str) -> dataflow.Args:
    value = read_json(given, "--args")
    if not isinstance(value, dict | list):
        raise CommandError(
            "--args takes an object of keyword arguments, or an array. Give a lone argument with --input."
        )
    return dataflow.Args(**value) if isinstance(value, dict) else dataflow.Args(*value)


def _misfit(signature: inspect.Signature, args: dataflow.Args) -> str:
    try:
        signature.bind_partial(*args.args, **args.kwargs)  # A misspelt name says more than the one that it leaves out.
        signature.bind(*args.args, **args.kwargs)
    except TypeError as error:
        return str(error)
    return ""
