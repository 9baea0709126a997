"""`--args`: the arguments of a flow, as JSON."""

import inspect

import dataflow
from dataflow.api.compiling import as_graph
from dataflow.cli import targets
from dataflow.cli.mistakes import Mistake
from dataflow.cli.values import read_json
from dataflow.graph.statements import Enter


def read_arguments(given: str, target: str) -> dataflow.Args:
    """Return the arguments, once they are known to fit the target: a mistake must not leave a failed run behind."""
    value = read_json(given, "--args")
    if not isinstance(value, dict | list):
        raise Mistake("--args takes an object of keyword arguments, or an array of positional ones. For one, --input.")
    args = dataflow.Args(**value) if isinstance(value, dict) else dataflow.Args(*value)
    graph = as_graph(targets.load(target))
    start = graph.nodes[graph.start].action
    if not isinstance(start, Enter):
        raise Mistake(f"--args is for a flow, and {target} is none: it takes one value. Give that with --input.")
    signature = inspect.signature(start.func)
    try:
        signature.bind_partial(*args.args, **args.kwargs)  # A misspelt name says more than the one that it leaves out.
        signature.bind(*args.args, **args.kwargs)
    except TypeError as error:
        bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
        raise Mistake(f"--args does not fit {graph.name}{inspect.Signature(bare)}: {error}.") from None
    return args
