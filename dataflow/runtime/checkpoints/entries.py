"""Convert between a run and the headers and entries of its log."""

from __future__ import annotations

from dataflow.runtime.budget import Budget, Meter, Usage
from dataflow.runtime.checkpoints.loading import Loader
from dataflow.runtime.resume.snapshots import Snapshot
from dataflow.runtime.state.keys import Keys
from dataflow.runtime.state.program import Program
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.structure import Structure, require_same, structure_of
from dataflow.runtime.upgrades.options import Upgrade
from dataflow.runtime.upgrades.upgrader import Upgrader
from dataflow.store.log import NO_LIMITS, RUN_VERSION, Change, Entry, Header, Limits, Replay
from dataflow.store.values.forms import Codec

_LARGEST = 2**63 - 1  # Of the integers in a record.


def snapshot_of(
    stored: Replay, run: RunState, codec: Codec, upgrade: Upgrade | None = None, *, runs_code: bool = False
) -> Snapshot:
    """Return where a stored run stands, with its values rebuilt. Only if it `runs_code` are resources made."""
    structure, keys = stored_structure(stored.header), Keys(*stored.changes[-1].keys) if stored.changes else Keys()
    if upgrade is None:
        require_same(structure, run.graph, run.id)
    called = {digest: stored_structure(header) for digest, header in stored.called.items()}
    upgrader = None if upgrade is None else Upgrader(upgrade, run, structure, called, keys)
    loader = Loader(run, codec, called, upgrader, runs_code=runs_code)
    totals = *spending_of(stored), stored.edge_counts, stored.node_seconds
    dumps = loader.dumps(stored.trees)
    snapshot = Snapshot(structure, dumps, called, stored.info.status, *totals, keys, stored.migrations)
    snapshot.is_provisional = loader.has_externals and not runs_code
    return snapshot.upgraded(run, upgrade, upgrader)


def spending_of(stored: Replay) -> tuple[Usage, Budget | None]:
    usage = Usage(stored.steps, stored.seconds, stored.cost, stored.tokens)
    return usage, None if stored.limits == NO_LIMITS else Budget(*stored.limits, per="run")


def stored_structure(header: Header) -> Structure:
    labels = dict(zip(header.nodes, header.labels.values(), strict=True))  # A called pipeline's have a prefix.
    return Structure(header.nodes, header.edges, labels, header.vertices)


def change_of(run: RunState, upgrader: Upgrader, states: dict[str, str]) -> Change:
    count, names, kept = run.keys
    keys = count, {digest: dict(nodes) for digest, nodes in names.items()}, dict(kept)
    change = Change(run.graph.name, header_of(run.program), {}, {}, {}, states, keys)
    for matching, program in upgrader.matchings.values():
        if matching.is_same:
            continue
        old, prefix = matching.old.structure, program.node_prefix
        for node, label in old.labels.items():
            change.nodes[prefix + node] = prefix + matching.nodes.get(node, f"{node}~was{count}"), {}
            if node not in matching.nodes:
                change.labels[change.nodes[prefix + node][0]] = label
        for before, now in matching.edges.items():
            change.nodes[prefix + old.edges[before][0]][1][before] = now
        prefix = program.loop_prefix
        change.counters |= {prefix + before: prefix + now for before, now in matching.counters.items() if before != now}
    return change


def totals_entry(meter: Meter) -> Entry:
    steps, seconds, cost, tokens = meter.total()
    return Entry(cost=cost, usage=(steps, seconds, min(tokens, _LARGEST)))


def limits_of(budget: Budget | None) -> Limits:
    if budget is None:
        return NO_LIMITS
    steps, tokens = (None if limit is None else min(int(limit), _LARGEST) for limit in (budget.steps, budget.tokens))
    seconds, cost = (None if limit is None else float(limit) for limit in (budget.seconds, budget.cost))
    return steps, seconds, cost, tokens


def header_of(program: Program) -> Header:
    labels = {linked_node.id: linked_node.node.label for linked_node in program.nodes.values()}
    nodes, edges, _, vertices = structure_of(program.graph)
    return Header(RUN_VERSION, nodes, edges, labels, vertices)
