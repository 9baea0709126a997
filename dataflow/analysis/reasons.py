"""Put a verdict into words."""

from __future__ import annotations

from collections.abc import Callable

from dataflow.analysis.cost.bounds import find_bound
from dataflow.analysis.cost.expressions import show
from dataflow.analysis.logic.relation import Relation, Var, variables
from dataflow.analysis.logic.terms import linear
from dataflow.analysis.proof.ranking import Measure
from dataflow.analysis.proof.termination import Proof
from dataflow.analysis.report import Remark
from dataflow.analysis.verdicts import Outcome
from dataflow.graph import Position

_MAX_TEXT = 70


def remark(position: Position | None, message: str) -> Remark:
    return Remark(position.path if position else "", position.line if position else 0, message)


def quote(text: str) -> str:
    text = " ".join(text.split())
    return f"`{text if len(text) <= _MAX_TEXT else text[: _MAX_TEXT - 1] + '…'}`"


def no_limit_found(relation: Relation) -> str:
    """Return the reason for `unknown` where nothing in particular is to blame."""
    heads = list(dict.fromkeys(_name(var) for var in variables([relation.back]) if var.loop is relation))[:3]
    subject = f"nothing was found that limits {' or '.join(heads)}" if heads else "no counter was found"
    return f"{subject}, and no outside answers that keep it going"


def reason(outcome: Outcome, flaw: str = "", obstacle: Callable[[Relation], str] = no_limit_found) -> str:
    """`flaw` says how a witness gets round the cap. `obstacle` is asked about an `unknown` that has none."""
    if outcome.remark and outcome.verdict == "conditional":
        return outcome.remark
    return _reason(outcome, flaw, obstacle) + outcome.remark


def _reason(outcome: Outcome, flaw: str, obstacle: Callable[[Relation], str]) -> str:
    match outcome.verdict:
        case "bounded" | "conditional" | "timed":
            return "it is never entered" if outcome.proof is None else _why_it_ends(outcome, outcome.proof)
        case "infinite":
            return f"no pass can reach an exit{f': {flaw}' if flaw else ''}"
        case "unbounded":
            return flaw or "whether it ends is up to outside answers, and nothing caps it"
    return outcome.obstacle or (obstacle(outcome.relation) if outcome.relation else "it could not be followed")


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
    is_unnamed = outcome.bound is None and outcome.has_entry_bound
    on_entry = find_bound(ranking, changing=True) if is_unnamed and ranking.alone else None
    return f"{text}; the bound is `{show(on_entry)}` as it is on entry" if on_entry else text


def _movement(measure: Measure) -> str:
    names = [_name(var) for var in measure.heads if var.aspect != "type"] or [_name(measure.heads[0])]
    if measure.flag:
        return f"{names[0]} changes for good"
    parts = [(part, weight) for part, weight in linear(measure.term)[1] if measure.system.depends(part)[0]]
    if len(parts) > 1:
        return f"{' and '.join(dict.fromkeys(names))} move"
    return f"{names[0]} {'falls' if parts[0][1] > 0 else 'rises'}"


def _name(var: Var) -> str:
    return f"`{var.label}`" if var.label else "a counter"
