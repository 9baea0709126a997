"""A loop with its verdict, and what the rules want to know of it."""

from __future__ import annotations

import ast
from contextlib import suppress
from functools import cached_property

from dataflow.analysis.checking import explaining
from dataflow.analysis.checking.apparent_limits import apparent_limit_of, may_count_for_ever, without_maxsize
from dataflow.analysis.checking.deciding import Decision
from dataflow.analysis.checking.defeated_caps import DefeatedCap, find_defeated_cap
from dataflow.analysis.encode.encoding import TooLarge
from dataflow.analysis.encode.frames import Site
from dataflow.analysis.encode.path_conditions import guard
from dataflow.analysis.ir import Block, Loop
from dataflow.analysis.logic.relation import Relation
from dataflow.analysis.logic.solver import OutOfWork, Solver
from dataflow.analysis.logic.terms import and_, not_, or_
from dataflow.analysis.proof.system import Theory
from dataflow.analysis.reasons import remark
from dataflow.analysis.report import Remark, Role
from dataflow.analysis.roles import Recursion, Roles
from dataflow.analysis.roles.name_hints import counts_attempts, counts_failures
from dataflow.analysis.rules.subject import ApparentLimit, Cap, CheckedLoop, Flaw
from dataflow.graph import Position


class EncodedLoop(CheckedLoop):
    """Any loop that went through the ir."""

    def __init__(self, name: str, origin: str, position: Position | None, decision: Decision) -> None:
        super().__init__(name, origin, position, decision.outcome)
        self.encoder = decision.encoder

    @cached_property
    def defeated(self) -> DefeatedCap | None:
        witness = self.outcome.witness
        return find_defeated_cap(self.encoder, witness) if witness and self.encoder else None

    @cached_property
    def cap(self) -> Cap | None:
        return self.defeated.cap if self.defeated else None

    @cached_property
    def witness(self) -> list[Remark]:
        if self.outcome.witness is None or self.encoder is None:
            return []
        path = explaining.witness_remarks(self.encoder, self.outcome.witness, self.position)
        if self.cap is None:
            return path
        return [
            *(one for one in path if "comes back here" not in one.message),
            remark(self.cap.comparison.position, self.cap.message),
        ]

    @cached_property
    def taken(self) -> list[Block]:
        """The blocks of the pass that repeats."""
        witness = self.outcome.witness
        edges = explaining.taken_edges(self.encoder, witness) if witness and self.encoder else []
        return list(dict.fromkeys(edge.source for edge, _ in edges))

    def obstacle(self, relation: Relation) -> str:
        assert self.encoder is not None
        return explaining.obstacle(self.encoder, relation)


class StatementLoop(EncodedLoop):
    """A `while`, a `for`, or a function that calls itself."""

    def __init__(self, loop: Loop | Recursion, decision: Decision, roles: Roles) -> None:
        code = loop.header.code if isinstance(loop, Loop) else loop.code
        assert code.module is not None
        if isinstance(loop, Loop):
            super().__init__(loop.name, loop.origin, code.module.position(loop.node), decision)
        else:
            super().__init__(f"{code.qualname}/recursion", "recursion", code.module.position(code.node), decision)
        self.loop, self.roles, self._is_faulty = loop, roles, decision.is_faulty
        if self.outcome.proof is not None and may_count_for_ever(code.module) and self.role in ("agent", "retry"):
            self.outcome = without_maxsize(roles, loop, self.outcome)
        self.is_statement, self.has_tests = True, isinstance(loop, Loop)
        self.test_is_constant = isinstance(loop, Loop) and isinstance(getattr(loop.node, "test", None), ast.Constant)

    @cached_property
    def agent(self) -> str | None:
        return self.roles.agent(self.loop)

    @cached_property
    def waits_for_input(self) -> bool:
        return self.roles.waits_for_input(self.loop)

    @cached_property
    def is_duplicate(self) -> bool:
        return (
            isinstance(self.loop, Recursion)
            and len(self.loop.cycle) > 1
            and not self.roles.is_representative(self.loop)
        )

    @cached_property
    def role(self) -> Role:
        return self.roles.role(self.loop)

    @cached_property
    def apparent_limit(self) -> ApparentLimit:
        return ApparentLimit() if self._is_faulty else apparent_limit_of(self.roles, self.loop, self.outcome)

    @cached_property
    def retries(self) -> bool:
        relation, encoder, loop = self.outcome.relation, self.encoder, self.loop
        if not isinstance(loop, Loop):
            return self.roles.role(loop) == "retry"
        if relation is None or encoder is None or not (failures := self.roles.failures(loop)):
            return False
        with suppress(OutOfWork, TooLarge):
            failed = or_(*(guard(encoder, Site(encoder.root, block, 0), loop.header) for block in failures))
            system = Theory(Solver()).system(relation, [failed])
            without_failure = and_(system.premise, system.back, not_(system.theory.rewrite(failed)))
            twice = system.one_pass(dict(system.next)).rename(without_failure)
            return failed.op != "const" and not system.solver.satisfiable(without_failure, twice)
        return False

    @cached_property
    def cap(self) -> Cap | None:
        if self.defeated is None:
            return None
        found, cap = self.defeated, self.defeated.cap
        if found.is_in_handler and (cap.flaw is Flaw.RESET or (self.agent and not self.retries)):
            return None  # It counts failures, or failures in a row, and does that properly.
        if cap.flaw is Flaw.STILL and self.apparent_limit.limit == cap.comparison.text:
            return None  # A library keeps the count.
        if cap.flaw is Flaw.RESET and not found.is_always_stepped:
            return None  # It counts something in a row: a pass either adds to it or sets it back.
        if cap.flaw is Flaw.SKIPPED and self.role == "agent" and _counts_failures(cap) and not self._fails:
            return None
        return cap if self.agent or self.retries or (found.is_named_as_one and found.is_an_exit) else None

    @property
    def _fails(self) -> bool:
        """Whether something goes wrong in the pass that repeats."""
        return isinstance(self.loop, Loop) and not set(self.roles.failures(self.loop)).isdisjoint(self.taken)


def _counts_failures(cap: Cap) -> bool:
    return counts_failures(cap.counter) or counts_attempts(cap.counter)
