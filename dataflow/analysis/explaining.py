"""Put a verdict into words: its reason, and its witness as lines of source."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from dataflow.analysis.caps import DefeatedCap
from dataflow.analysis.logic.terms import linear
from dataflow.analysis.proof.bounds import find_bound
from dataflow.analysis.proof.ranking import Measure
from dataflow.analysis.proof.system import everything
from dataflow.analysis.proof.termination import Proof
from dataflow.analysis.proof.witness import Witness, is_free
from dataflow.analysis.prover import Outcome
from dataflow.analysis.report import Remark
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.loops import LoopRun
from dataflow.analysis.symbolic.scalars import amount
from dataflow.analysis.symbolic.values import Role, Var, variables
from dataflow.graph import Edge, Kind, Node, On, Position
from dataflow.syntax import steps
from dataflow.syntax.live import source_text

_MAX_REMARKS = 8
_MAX_TEXT = 70


def remark(position: Position | None, message: str) -> Remark:
    return Remark(position.path if position else "", position.line if position else 0, message)


def quote(text: str) -> str:
    text = " ".join(text.split())
    return f"`{text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 1] + '…'}`"


def reason(outcome: Outcome, cap: DefeatedCap | None) -> str:
    if outcome.remark and outcome.verdict == "conditional":
        return outcome.remark
    return _reason(outcome, cap) + outcome.remark


def _reason(outcome: Outcome, cap: DefeatedCap | None) -> str:
    match outcome.verdict:
        case "bounded" | "conditional" | "timed":
            return "it is never entered" if outcome.proof is None else _why_it_ends(outcome, outcome.proof)
        case "infinite":
            return f"no pass can reach an exit{f': {cap.message}' if cap else ''}"
        case "unbounded":
            return cap.message if cap else "whether it ends is up to outside answers, and nothing caps it"
    return outcome.obstacle or (_obstacle(outcome.run) if outcome.run else "it could not be followed")


def _why_it_ends(outcome: Outcome, proof: Proof) -> str:
    ranking = proof.ranking
    if outcome.bound == 0:
        return "its test is false from the start"
    if outcome.bound == 1:
        return "it never makes a second pass"
    if ranking is None:
        return (
            "it leaves once a clock has passed a fixed time"
            if proof.passes is None
            else "every path through it was followed to its end"
        )
    measures = (
        ranking.measures[:1] if ranking.alone else [m for m in ranking.measures if not m.flag] or ranking.measures
    )
    moves = list(dict.fromkeys(map(_movement, measures)))
    text = f"on every pass {' or '.join(moves)}" if moves else "it cannot come round"
    text += "" if all(measure.flag for measure in measures) else ", towards a limit"
    on_entry = find_bound(ranking, changing=True) if outcome.bound is None and ranking.alone else None
    return f"{text}; the bound is `{on_entry}` as it is on entry" if on_entry else text


def _movement(measure: Measure) -> str:
    names = [_name(var) for var in measure.heads if not (var.subject and var.subject[1] == "type")] or [
        _name(measure.heads[0])
    ]
    if measure.flag:
        return f"{names[0]} changes for good"
    parts = [(part, weight) for part, weight in linear(measure.term)[1] if measure.system.depends(part)[0]]
    if len(parts) > 1:
        return f"{' and '.join(dict.fromkeys(names))} move"
    return f"{names[0]} {'falls' if parts[0][1] > 0 else 'rises'}"


def _name(var: Var) -> str:
    if var.subject is not None and var.subject[1] != "len":
        return f"`{var.subject[0].label}`" if var.subject[0].label else "a counter"
    return f"`{var.data}`" if var.data else "a counter"


def _obstacle(run: LoopRun) -> str:
    """Say what the prover could not see through."""
    machine = run.m
    unread = [
        label
        for node, label in machine.unread.items()
        if run.loop.name in run.graph.enclosing(run.graph.nodes[node].loop)
    ]
    if unread:
        return f"the source of the guard `{unread[0]}` cannot be read"
    compared = (amount(side) for one in run.comparisons if one.may_be_a_cap for side in (one.left, one.right))
    for var in everything(run, [run.counted, *compared]):
        place, writer = machine.interference.rivals.get(var, ("", None))
        if place and writer:
            return f"`{place}` may be changed by way of `{writer.qualname}`, which may be called at any time"
    closed = [
        var for var in everything(run) if var.origin.role is not Role.HEAD and not is_free(machine.sites, var.origin)
    ]
    sites = [cause for var in closed for cause in var.origin.causes if isinstance(cause, Site) and cause.text]
    sites += [site for site in run.sites if machine.sites.may_cap(site)]
    if sites:
        site = min(sites, key=lambda site: (site.position or Position("", 0), site.text))
        line = f" (line {site.position.line})" if site.position else ""
        return f"it turns on what `{site.text}` does{line}, which could not be followed"
    if any(var.data == "swallows" for var in closed):
        return "a `with` statement may swallow an exception, and skip the rest of its block"
    heads = list(dict.fromkeys(_name(var) for var in variables([run.back]) if var.loop is run))[:3]
    subject = f"nothing was found that limits {' or '.join(heads)}" if heads else "no counter was found"
    return f"{subject}, and no outside answers that keep it going"


def taken_edges(witness: Witness) -> list[Edge]:
    return list({id(edge): edge for guard, edge in witness.system.run.trail if witness.holds(guard)}.values())


def witness_remarks(witness: Witness, cap: DefeatedCap | None) -> list[Remark]:
    """Return the cycle that can repeat: what the outside answers, which way each test goes, and what the cap does."""
    run = witness.system.run
    answered = {
        cause for var in witness.system.inputs if var.origin.role is Role.OUTSIDE for cause in var.origin.causes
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
    if run.frame.scope is not None:
        path = sorted(
            [*path, *answers[:2]],
            key=lambda found: (found.path != run.graph.position.path if run.graph.position else 0, found.line),
        )
    else:
        path = [*answers[:2], *path]
    path = list(dict.fromkeys(path))
    path = path if len(path) <= _MAX_REMARKS else [*path[: _MAX_REMARKS // 2], *path[-_MAX_REMARKS // 2 :]]
    if cap is not None:
        path.append(remark(cap.comparison.scope.module.position(cap.comparison.node), cap.message))
    return path or [remark(run.loop.position, "every pass comes back here")]


def _node_position(run: LoopRun, site: Site) -> Position | None:
    node = run.graph.nodes.get(site.key[0]) if isinstance(site.key, tuple) else None
    return node.position if node else run.loop.position


def _on_edge(run: LoopRun, edge: Edge) -> Iterator[Remark]:
    node = run.graph.nodes[edge.source]
    match node.action:
        case steps.Run(statements) if (
            edge.on is not On.RAISE and isinstance(statements[-1], ast.Continue) and run.frame.scope
        ):
            yield remark(run.frame.scope.module.position(statements[-1]), "`continue` goes back to the top")
        case steps.Test(test) if edge.on is not On.RAISE and run.frame.scope and not isinstance(test, ast.Constant):
            if node.id != run.loop.header:
                yield remark(node.position, f"{quote(run.frame.scope.module.source(test))} is {edge.on}")
        case steps.Catch() if edge.on is On.TRUE:
            yield remark(node.position, f"{quote(node.label)} takes an exception, which can come every time")
        case steps.Leave() if edge.on is On.TRUE:
            yield remark(node.position, "this swallows an exception, and the rest of the block is skipped")
        case steps.Case() if edge.on is On.TRUE:
            yield remark(node.position, f"{quote(node.label)} matches")
        case _ if run.frame.scope is None and node.kind in (Kind.CONDITION, Kind.BREAK, Kind.SWITCH):
            text, position = guard_source(run, node)
            yield remark(
                position, f"{quote(text)} {f'gives {edge.label}' if node.kind is Kind.SWITCH else f'is {edge.on}'}"
            )


def guard_source(run: LoopRun, node: Node) -> tuple[str, Position | None]:
    """Return what a guard says, or else its name, and where it is written."""
    func = getattr(node.action, "func", None)
    if func is None:
        return node.label, node.position
    known = run.m.names.live.describe(func)
    scope = next(run.m.effects.scopes_of(known), None)
    return source_text(known) or node.label, scope.module.position(scope.node) if scope else node.position
