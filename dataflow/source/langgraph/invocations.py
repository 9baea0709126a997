"""What the visible calls of a compiled graph give it: start values and recursion limits."""

from __future__ import annotations

import ast

from dataflow.graph.channels import DEFAULT_RECURSION_LIMIT, Channel, RecursionLimit, Start
from dataflow.source.evaluation import objects
from dataflow.source.evaluation.conditions import ALWAYS
from dataflow.source.evaluation.importers import is_imported, users_of
from dataflow.source.evaluation.values import NONE, Object, Table, Type, Unknown, Value, arms, constant
from dataflow.source.langgraph.builders import SOME_LIMIT, Builder, Run
from dataflow.source.langgraph.node_values import RUNNING, Command
from dataflow.source.langgraph.schemas import is_dict, plain_value
from dataflow.syntax.known import Expression
from dataflow.syntax.trees import last_name

_EDITS = ("update_state", "aupdate_state", "bulk_update_state", "abulk_update_state")


def is_steered(builder: Builder) -> bool:
    """Whether a call may begin at any node or with an edited state, by a `Command` or after `update_state`."""
    given = (arm for run in builder.runs for _, arm in arms(run.input))
    if any(isinstance(one, Command) and {one.goto, one.update} - {None, NONE} for one in given):
        return True
    remembers = any(compiled.remembers for compiled in builder.compilations)
    return remembers and any(builder.ev.names.project.having("words", word) for word in _EDITS)


def arguments(builder: Builder, position: int | None, name: str) -> tuple[Expression, ...]:
    """Return what each visible call is given for a parameter."""
    calls = {run.site.node: run.site.frame.scope for run in builder.runs if last_name(run.site.node) in RUNNING}
    return tuple(
        Expression(given, scope)
        for call, scope in calls.items()
        if isinstance(call, ast.Call)
        for key, given in (*enumerate(call.args), *((one.arg, one.value) for one in call.keywords if one.arg))
        if key in (position, name)
    )


def starts(builder: Builder, channels: dict[str, Channel]) -> tuple[Start, ...]:
    """Return the input of each visible call; nothing, if the input of any is not known."""
    if any(compiled.is_subgraph for compiled in builder.compilations):
        return ()
    remembers = any(compiled.remembers for compiled in builder.compilations)
    accepted = set(channels)
    if builder.input_schema is not None:
        schema = builder.input_schema
        accepted &= set(objects.fields(builder.ev, schema)) if isinstance(schema, Type) else set()
    found = []
    for run in builder.runs:
        if run.input == NONE or isinstance(run.input, Command):
            continue  # It resumes an earlier call.
        given = _given(run.input, channels)
        if given is None:
            return ()
        accepted |= given.keys() if is_dict(builder.schema) else set()
        values = {key: plain for key, value in given.items() if key in accepted and (plain := plain_value(value))}
        absent = frozenset(channels.keys() - given.keys())
        if remembers:
            values, absent = {k: v for k, v in values.items() if not channels.get(k, Channel()).reducer}, frozenset()
        found.append(Start(run.site.position, values, absent))
    return tuple({(repr(start.values), start.absent): start for start in reversed(found)}.values())[::-1]


def _given(value: Value, channels: dict[str, Channel]) -> dict[str, Value] | None:
    if isinstance(value, Object):
        return dict.fromkeys(channels) | value.attributes
    if not isinstance(value, Table) or not all(constant(key, str) for key in value.entries):
        return None
    return {key.value: item.value if item.when is ALWAYS else None for key, item in value.entries.items()}


def recursion_limit(builder: Builder) -> RecursionLimit | None:
    """Return the highest explicit limit. It binds if it is compiled in, or if every call is seen and has one."""
    compiled = [(c.limit, c.site) for c in builder.compilations]
    built_in = bool(compiled) and all(limit for limit, _ in compiled)
    limits = [(run.limit, run.site) for run in builder.runs] + (compiled if built_in else [])
    given = [(limit, site) for limit, site in limits if limit is not None]
    if not given:
        return None
    if built_in and _is_set_elsewhere(builder, len({limit for limit, _ in given} - {SOME_LIMIT})):
        given.append((SOME_LIMIT, given[-1][1]))
        limits.append(given[-1])
    limit, site = max(given, key=lambda pair: pair[0].value if constant(pair[0], int) else DEFAULT_RECURSION_LIMIT - 1)
    if constant(limit) and not (constant(limit, int) and limit.value < DEFAULT_RECURSION_LIMIT):
        return None
    steps = limit.value if constant(limit) else limit.site.text if isinstance(limit, Unknown) else "recursion_limit"
    is_open = any(map(_is_shared, builder.runs)) or _is_returned_elsewhere(builder)
    all_seen = built_in or not (is_open or any(c.is_subgraph for c in builder.compilations))
    inputs = [arm for run in builder.runs for _, arm in arms(run.input)]
    resumed = any(given == NONE or isinstance(given, Command) for given in inputs) or (
        any(c.remembers for c in builder.compilations)
        and (built_in or not all(isinstance(given, Table | Object) for given in inputs))
    )
    return RecursionLimit(steps, site.position, len(given) == len(limits) and all_seen, resumed)


def _is_shared(run: Run) -> bool:
    """Whether a call reaches the graph by a way that is open to code elsewhere, which may set no limit."""
    node, module = run.site.node, run.site.frame.scope.module
    receiver = getattr(getattr(node, "func", None), "value", None)
    if isinstance(receiver, ast.Attribute):
        return not receiver.attr.startswith("_")
    name = last_name(receiver) if receiver else ""
    return bool(name) and run.site.frame.scope.owner(name).parent is None and is_imported(module, name)


def _is_returned_elsewhere(builder: Builder) -> bool:
    """Whether a function returns the graph, and another file may call that function."""
    own = {builder, *builder.compilations, *(compiled.builder for compiled in builder.compilations)}
    return any(any(users_of(scope)) for model, scope in builder.ev.returned if model in own)


def _is_set_elsewhere(builder: Builder, count: int) -> bool:
    """Whether the project sets a recursion limit in more places than the `count` that are known to be this graph's.

    A call's own limit takes the place of one that is compiled in, and a parent's is handed down to its subgraphs.
    """
    nodes = (
        n for module in builder.ev.names.project.having("words", "recursion_limit") for n in ast.walk(module.scope.node)
    )
    names = (node.arg if isinstance(node, ast.keyword) else getattr(node, "value", None) for node in nodes)
    return sum(name == "recursion_limit" for name in names) > count
