"""Find the cap that an endless loop's author wrote, and tell how the witness gets round it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from dataflow.analysis.logic.terms import Sort, Term, cases, linear, sub, subterms
from dataflow.analysis.rules.subject import Cap, Excerpt, Flaw
from dataflow.analysis.symbolic.loops import Comparison, as_run
from dataflow.analysis.symbolic.scalars import NUMERIC, amount, kinds
from dataflow.analysis.symbolic.values import Const, Value, Var, variables
from dataflow.analysis.witness.recurrence import Witness
from dataflow.syntax.trees import walk

_COUNTS = frozenset(
    "attempt attempts retry retries tries try step steps turn turns round rounds iteration iterations iter "
    "iters loop loops revision revisions failures errors calls budget remaining left depth".split()
)
_VAGUE_COUNTS = frozenset({"i", "n", "k", "count", "counter", "cnt", "num"})
_LIMITS = frozenset({"max", "limit", "cap", "maximum"})


def find_defeated_cap(witness: Witness) -> Cap | None:
    found = [cap for comparison in as_run(witness.system.relation).comparisons for cap in _as_cap(witness, comparison)]
    return min(found, key=lambda one: (not one[1], one[0].flaw is Flaw.STILL))[0] if found else None


def _as_cap(witness: Witness, comparison: Comparison) -> Iterator[tuple[Cap, bool]]:
    """Yield each way to read a comparison as a cap, and whether its names say that it is one."""
    node, scope = comparison.node, comparison.scope
    if len(node.ops) > 1 or not _decides(witness, comparison):
        return
    sides = [(node.left, comparison.left), (node.comparators[0], comparison.right)]
    for (counter_node, counter), (limit_node, limit) in (sides, sides[::-1]):
        if isinstance(counter_node, ast.Constant) or not (_is_number(counter) and _is_number(limit)):
            continue
        if witness.system.depends(witness.system.theory.rewrite(amount(limit))) != (False, False):
            continue
        text = scope.module.source(counter_node)
        said, limit_said = _words(text), _words(scope.module.source(limit_node))
        flaw = _flaw(witness, comparison, counter, limit)
        if flaw is Flaw.STILL:
            # Any two fixed numbers look like this, so it takes a name or a literal start to make one a counter.
            literal = isinstance(counter, Const) and type(counter.value) is int and counter.value in (0, 1)
            counts = (
                said & (_COUNTS | _VAGUE_COUNTS) and not said & _LIMITS and not text.isupper() and "len" not in said
            )
            if not (counts or (literal and isinstance(counter_node, ast.Name) and not text.isupper())):
                continue
            if isinstance(limit, Const) and limit.value == 0 and not said & _COUNTS:
                continue
        if flaw is not None:
            excerpt = Excerpt(scope.module.source(node), scope.module.position(node))
            yield Cap(text, flaw, excerpt), bool(said & _COUNTS or limit_said & _LIMITS)


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def _is_number(value: Value) -> bool:
    found = kinds(value)
    return found is None or (bool(found & NUMERIC) and found != {"bool"})


def _flaw(witness: Witness, comparison: Comparison, counter: Value, limit: Value) -> Flaw | None:
    system = witness.system
    rewrite = system.theory.rewrite
    term = rewrite(amount(counter))
    equality = isinstance(comparison.node.ops[0], ast.Eq | ast.NotEq)
    if system.depends(term) == (False, False):
        return None if equality else Flaw.STILL
    heads = [var for var in variables(cases(term)) if var.loop is system.relation and var.sort is not Sort.BOOL]
    if len(heads) != 1 or not all(_is_step_of(case, heads[0]) for case in cases(term)):
        return None
    head = heads[0]
    following = cases(rewrite(head.next()))
    steps = [step.data for case in following if (step := sub(case, head)).op == "const" and step.data]
    is_length = head.aspect == "len"
    if not steps or is_length or not all(_is_step_of(case, head) for case in following):
        return None
    distance = sub(rewrite(amount(limit)), rewrite(head.entry()))
    if distance.op == "const" and distance.data * steps[0] <= 0:
        return None
    moved = witness.moves.get(head)
    if moved == 0:
        return (
            Flaw.RESET if any(case.op == "const" for case in following) or min(steps) * max(steps) < 0 else Flaw.SKIPPED
        )
    return None if moved is None else Flaw.OVERSHOT if equality else Flaw.IGNORED


def _is_step_of(term: Term, head: Var) -> bool:
    """Whether a term is a constant, or the variable and a constant."""
    return list(linear(term)[1]) in ([], [(head, 1)])


def _decides(witness: Witness, comparison: Comparison) -> bool:
    """Whether a comparison is there to end the loop."""
    run = as_run(witness.system.relation)
    for statement in comparison.scope.statements:
        if isinstance(statement, ast.If | ast.While) and comparison.node in walk([statement.test]):
            last = [block[-1] for block in (statement.body, statement.orelse) if block]
            if isinstance(statement, ast.While):
                return False
            if not any(isinstance(end, ast.Continue | ast.Return | ast.Raise | ast.Assign) for end in last):
                return False
    if comparison.outcome.op == "const":
        return True
    tests = {term for term in subterms([comparison.outcome]) if term.op in ("le", "eq")}
    return not tests.isdisjoint(
        subterms([run.exits, *(var.next() for var in witness.system.heads if var.sort is Sort.BOOL)])
    )
