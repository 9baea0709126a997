"""Find the cap that an endless loop's author wrote, and tell how the witness gets round it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from dataflow.analysis.logic.terms import Sort, Term, cases, linear, sub, subterms
from dataflow.analysis.purposes import words
from dataflow.analysis.rules.subject import Cap, Excerpt, Flaw
from dataflow.analysis.symbolic.loops import Comparison, as_run
from dataflow.analysis.symbolic.scalars import NUMERIC, amount, kinds
from dataflow.analysis.symbolic.values import Const, Value, Var, variables
from dataflow.analysis.witness.recurrence import Witness
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import statements, targets, walk

_COUNTS = frozenset(
    "attempt attempts retry retries tries try step steps turn turns round rounds iteration iterations iter "
    "iters loop loops revision revisions failures errors calls budget remaining left depth".split()
)
_VAGUE_COUNTS = frozenset({"i", "n", "k", "count", "counter", "cnt", "num"})
_LIMITS = frozenset({"max", "limit", "cap", "maximum"})


@dataclass
class DefeatedCap:
    """`steps` and `resets` are the statements that write the counter, where they stand beside the test."""

    comparison: Comparison
    counter: str
    flaw: Flaw
    named_as_cap: bool
    in_handler: bool
    steps: list[ast.stmt]
    resets: list[ast.stmt]

    def plain(self) -> Cap:
        module, node = self.comparison.scope.module, self.comparison.node
        step, reset = (
            Excerpt(module.source(found[0]), module.position(found[0])) if found else None
            for found in (self.steps, self.resets)
        )
        return Cap(self.counter, self.flaw, Excerpt(module.source(node), module.position(node)), step, reset)


def find_defeated_cap(witness: Witness) -> DefeatedCap | None:
    found = [cap for comparison in as_run(witness.system.relation).comparisons for cap in _as_cap(witness, comparison)]
    return min(found, key=lambda cap: (cap.in_handler, not cap.named_as_cap, cap.flaw is Flaw.STILL), default=None)


def _as_cap(witness: Witness, comparison: Comparison) -> Iterator[DefeatedCap]:
    node, scope = comparison.node, comparison.scope
    if len(node.ops) > 1 or not _decides(witness, comparison):
        return
    in_a_helper = as_run(witness.system.relation).frame.scope not in (scope, None)
    if in_a_helper and any("overridden" in var.data for var in witness.system.variables):
        return  # The witness may go by way of an override, and never meet this cap.
    sides = [(node.left, comparison.left), (node.comparators[0], comparison.right)]
    for (counter_node, counter), (limit_node, limit) in (sides, sides[::-1]):
        if isinstance(counter_node, ast.Constant) or not (_is_number(counter) and _is_number(limit)):
            continue
        if witness.system.depends(witness.system.theory.rewrite(amount(limit))) != (False, False):
            continue
        text = scope.module.source(counter_node)
        said, limit_said = words(text), words(scope.module.source(limit_node))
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
            loop = _loop_statement(witness, scope)
            writes = [
                (s, v)
                for s in statements(loop.body if loop else [])
                for t, v in targets(s)
                if scope.module.source(t) == text
            ]
            resets = [statement for statement, value in writes if isinstance(value, ast.Constant)]
            steps = [statement for statement, _ in writes if statement not in resets]
            handlers = [part for part in walk(loop.body if loop else []) if isinstance(part, ast.ExceptHandler)]
            in_handler = any(node in walk(handler.body) for handler in handlers)
            yield DefeatedCap(
                comparison, text, flaw, bool(said & _COUNTS or limit_said & _LIMITS), in_handler, steps, resets
            )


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


def _loop_statement(witness: Witness, scope: Scope) -> ast.While | None:
    run = as_run(witness.system.relation)
    statement = getattr(run.graph.nodes[run.loop.header].action, "statement", None)
    return statement if isinstance(statement, ast.While) and run.frame.scope is scope else None


def _decides(witness: Witness, comparison: Comparison) -> bool:
    """Whether a comparison is there to end the loop."""
    run = as_run(witness.system.relation)
    loop = _loop_statement(witness, comparison.scope)
    if loop is not None and comparison.node in walk([loop.test]):
        return True
    for statement in comparison.scope.statements:
        if isinstance(statement, ast.If | ast.While) and comparison.node in walk([statement.test]):
            last = [block[-1] for block in (statement.body, statement.orelse) if block]
            if isinstance(statement, ast.While):
                return False
            if any(isinstance(end, ast.Break | ast.Return | ast.Raise) for end in last) and loop is not None:
                return not any(
                    statement in statements(inner.body) and isinstance(last[0], ast.Break)
                    for inner in statements(loop.body)
                    if isinstance(inner, ast.While | ast.For)
                )
            if not any(isinstance(end, ast.Continue | ast.Return | ast.Raise | ast.Assign) for end in last):
                return False
    if comparison.outcome.op == "const":
        return run.frame.scope is None
    tests = {term for term in subterms([comparison.outcome]) if term.op in ("le", "eq")}
    return not tests.isdisjoint(
        subterms([run.exits, *(var.next() for var in witness.system.heads if var.sort is Sort.BOOL)])
    )
