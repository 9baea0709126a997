"""Put a verdict into words: its reason, and its witness as lines of source."""

from __future__ import annotations

from collections.abc import Iterator

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.reasons import no_limit_found, quote, remark
from dataflow.analysis.report import Remark
from dataflow.analysis.rules.subject import Cap
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.loops import LoopRun, as_run, walked
from dataflow.analysis.symbolic.origins import is_free
from dataflow.analysis.symbolic.scalars import amount
from dataflow.analysis.witness.recurrence import Witness
from dataflow.graph import Edge, Kind, Node, Position
from dataflow.syntax.known import Known
from dataflow.syntax.live import source_text

_MAX_REMARKS = 8


def obstacle(run: LoopRun) -> str:
    """Say what the prover could not see through."""
    machine = run.m
    compared = (amount(side) for one in run.comparisons if one.may_be_a_cap for side in (one.left, one.right))
    for var in run.sources([run.counted, *compared]):
        place, writer = machine.interference.rivals.get(var, ("", None))
        if place and writer:
            return f"`{place}` may be changed by way of `{writer.qualname}`, which may be called at any time"
    closed = [
        var for var in run.sources() if var.origin.role is not Role.HEAD and not is_free(machine.sites, var.origin)
    ]
    sites = [cause for var in closed for cause in var.origin.causes if isinstance(cause, Site) and cause.text]
    sites += [site for site in run.sites if machine.sites.may_cap(site)]
    if sites:
        site = min(sites, key=lambda site: (site.position or Position("", 0), site.text))
        line = f" (line {site.position.line})" if site.position else ""
        return f"it turns on what `{site.text}` does{line}, which could not be followed"
    if any(var.data == "swallows" for var in closed):
        return "a `with` statement may swallow an exception, and skip the rest of its block"
    return no_limit_found(run)


def taken_edges(witness: Witness) -> list[Edge]:
    return list(
        {id(edge): edge for guard, edge in as_run(witness.system.relation).trail if witness.holds(guard)}.values()
    )


def witness_remarks(witness: Witness, cap: Cap | None) -> list[Remark]:
    """Return the cycle that can repeat: what the outside answers, which way each test goes, and what the cap does."""
    run = as_run(witness.system.relation)
    answered = {
        cause for var in walked(witness.system.inputs) if var.origin.role is Role.OUTSIDE for cause in var.origin.causes
    }
    answers = [
        remark(
            site.position or _node_position(run, site),
            f"{quote(site.text)} can keep answering so that the tests go this way",
        )
        for site, guard in run.sites.items()
        if site in answered and witness.holds(guard) and site.text
    ]
    path = [found for edge in taken_edges(witness) for found in _on_edge(run, edge)]
    path = list(dict.fromkeys([*answers[:2], *path]))
    path = path if len(path) <= _MAX_REMARKS else [*path[: _MAX_REMARKS // 2], *path[-_MAX_REMARKS // 2 :]]
    if cap is not None:
        path.append(remark(cap.comparison.position, cap.message))
    return path or [remark(run.loop.position, "every pass comes back here")]


def _node_position(run: LoopRun, site: Site) -> Position | None:
    node = run.graph.nodes.get(site.key[0]) if isinstance(site.key, tuple) else None
    return node.position if node else run.loop.position


def _on_edge(run: LoopRun, edge: Edge) -> Iterator[Remark]:
    node = run.graph.nodes[edge.source]
    if node.kind in (Kind.CONDITION, Kind.SWITCH):
        text, position = guard_source(run, node)
        answer = f"gives {edge.label}" if node.kind is Kind.SWITCH else f"is {edge.on}"
        yield remark(position, f"{quote(text)} {answer}")


def guard_source(run: LoopRun, node: Node) -> tuple[str, Position | None]:
    """Return what a guard says, or else its name, and where it is written."""
    func = getattr(node.action, "func", None)
    if not isinstance(func, Known):
        return node.label, node.position
    scope = next(run.m.effects.scopes_of(func), None)
    return source_text(func) or node.label, scope.module.position(scope.node) if scope else node.position
