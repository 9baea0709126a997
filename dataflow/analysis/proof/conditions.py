"""Find a condition on a loop's settings under which it ends: a cap that `None` or -1 switches off."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from dataflow.analysis.logic.solver import Solver
from dataflow.analysis.logic.terms import ZERO, Sort, Term, and_, eq, le, linear, lt, not_, number, scale
from dataflow.analysis.proof.naming import Namer
from dataflow.analysis.proof.ranking import numeric_measures
from dataflow.analysis.proof.system import System, Theory, assumptions
from dataflow.analysis.proof.termination import Attempt, Proof, by_clock, by_ranking, prove
from dataflow.analysis.symbolic.loops import LoopRun
from dataflow.analysis.symbolic.scalars import BOOL_TAG, INF_TAG, NONE_TAG, amount, has_tag, is_number, tag
from dataflow.analysis.symbolic.values import Choice, Obj, Role, Truth, Value, arms, variables

_MAX_SETTINGS = 6


class Clause(NamedTuple):
    """A claim about one setting: as Python, as a term, and as a test of a constant."""

    text: str
    term: Term
    accepts: Callable[[Any], bool] = lambda value: True


@dataclass
class Conditional:
    """`off_by_default` tells a setting whose default fails its clause, as in "`limit` is None"."""

    proof: Proof
    clauses: list[str]
    off_by_default: str = ""


@dataclass
class _Setting:
    name: str
    value: Value | None
    clauses: list[Clause]  # Weakest first.


def find_condition(solver: Solver, run: LoopRun) -> Conditional | None:
    system = Theory(solver, assumptions(run)).system(run)
    attempts: list[Attempt] = [by_ranking] if numeric_measures(system) else []
    attempts += [by_clock] if any(var.origin.role is Role.CLOCK for var in system.inputs) else []
    limits, switches = _settings(system) if attempts else ([], [])
    for attempt in attempts:

        def works(chosen: dict[int, Clause], attempt: Attempt = attempt) -> bool:
            theory = Theory(solver, system.theory.assumed, and_(*(clause.term for clause in chosen.values())))
            proof = attempt(theory, run)
            return proof is not None and _is_a_cap(proof)

        # Every limit at its strongest, and at most one switch; then as little of that as will do.
        strongest = {index: setting.clauses[-1] for index, setting in enumerate(limits)}
        settings = limits + switches
        trials: list[dict[int, Clause]] = [{}] if limits else []
        trials += [{len(limits) + i: c} for i, s in enumerate(switches) for c in s.clauses]
        chosen = next((both for trial in trials if works(both := strongest | trial)), None)
        if chosen is None:
            continue
        for index in list(strongest):
            others = {key: clause for key, clause in chosen.items() if key != index}
            weaker = [others] * bool(others) + [others | {index: clause} for clause in settings[index].clauses[:-1]]
            chosen = next((trial for trial in weaker if works(trial)), chosen)
        proof = prove(solver, run, attempt, and_(*(clause.term for clause in chosen.values())))
        if proof is not None:
            off = (text for index, clause in chosen.items() for text in _defaults_that_fail(settings[index], clause))
            return Conditional(proof, [f"`{clause.text}`" for clause in chosen.values()], next(off, ""))
    return None


def _is_a_cap(proof: Proof) -> bool:
    """A condition under which the loop never gets going is true, and tells nobody anything."""
    system = proof.system
    if not system.solver.satisfiable(system.initially(and_(system.premise, system.back))):
        return False
    counts = proof.ranking is not None and any(not measure.flag for measure in proof.ranking.measures)
    return counts or (proof.ranking is None and proof.passes is None)


def _settings(system: System) -> tuple[list[_Setting], list[_Setting]]:
    """Return the named numbers and the other named values that are fixed for the loop and that it tests."""
    namer, rewrite = Namer(system, changing=True), system.theory.rewrite
    fixed = set(system.fixed)
    values: dict[Value, str] = {}
    for var in system.fixed:
        if var.subject and var.subject[1] != "len" and var.loop is None and (name := namer.object(var.subject[0])):
            values.setdefault(var.subject[0], name)
    for value, name in namer.values.items():
        unnamed = isinstance(value, Choice) and any(arm not in values for arm in arms(value) if isinstance(arm, Obj))
        if (unnamed or isinstance(value, Truth)) and not fixed.isdisjoint(variables([tag(value), amount(value)])):
            values.setdefault(value, name)
    counted = {var for m in numeric_measures(system) for var in variables([system.initially(m.term), m.change])}
    counted |= {var for atom in system.atoms if _has_clock(atom) for var in variables([atom])}
    constant = Namer(system)

    def is_fixed(value: Value) -> bool:
        return constant.object(value) is not None

    limits, switches = [], []
    for value, name in values.items():
        if not isinstance(value, Truth) and not counted.isdisjoint(variables([amount(value)])):
            limits.append(
                _Setting(name, value, [c._replace(term=rewrite(c.term)) for c in _limit_clauses(system, name, value)])
            )
        elif is_fixed(value) and (system.run.frame.scope is not None or not name.startswith(("x[", "x."))):
            # A pipeline's `x` is data that its operators fill in, and no setting.
            switches.append(
                _Setting(name, value, [c._replace(term=rewrite(c.term)) for c in _switch_clauses(system, name, value)])
            )
    limits += [_Setting("", None, [clause]) for clause in _start_clauses(system, namer)]
    return limits[:_MAX_SETTINGS], switches[:_MAX_SETTINGS]


def _has_clock(term: Term) -> bool:
    return any(var.origin.role is Role.CLOCK for var in variables([term]))


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _limit_clauses(system: System, name: str, value: Value) -> Iterator[Clause]:
    numeric, size = is_number(value), amount(value)
    yield Clause(f"{name} is not None", not_(has_tag(value, NONE_TAG)), lambda v: v is not None)
    if any(math.inf in arm.defaults() for arm in arms(value) if isinstance(arm, Obj)):
        yield Clause(f"{name} != math.inf", not_(has_tag(value, INF_TAG)), lambda v: v != math.inf)
    yield Clause(f"isinstance({name}, (int, float))", numeric, _is_finite)
    yield Clause(f"{name} >= 0", and_(numeric, le(ZERO, size)), lambda v: _is_finite(v) and v >= 0)
    yield Clause(f"{name} > 0", and_(numeric, lt(ZERO, size)), lambda v: _is_finite(v) and v > 0)


def _switch_clauses(system: System, name: str, value: Value) -> Iterator[Clause]:
    for setting in (False, True):
        term = and_(has_tag(value, BOOL_TAG), eq(amount(value), number(int(setting))))
        yield Clause(f"{name} is {setting}", term, lambda v, setting=setting: bool(v) is setting)  # type: ignore[misc]
    yield Clause(f"{name} is None", has_tag(value, NONE_TAG), lambda v: not v)


def _start_clauses(system: System, namer: Namer) -> Iterator[Clause]:
    """A count that is tested for equality has to start on the near side of its target."""
    equalities = {atom.args[0] for atom in system.atoms if atom.op == "eq"}
    for measure in numeric_measures(system):
        start = system.initially(measure.term)
        if {measure.term, scale(measure.term, -1)} & equalities and start.op == "sum" and start.sort <= Sort.PRESUMED:
            offset, parts = linear(start)
            if (offset not in (0, -1) or len(list(parts)) > 1) and (text := namer.term(start)):
                yield Clause(f"{text} >= 0", le(ZERO, start))


def _defaults_that_fail(setting: _Setting, clause: Clause) -> Iterator[str]:
    objs = [arm for arm in arms(setting.value) if isinstance(arm, Obj)] if setting.value else []
    for obj in objs if len(objs) == 1 else ():
        yield from (f"`{setting.name}` is {default!r}" for default in obj.defaults() if not clause.accepts(default))
