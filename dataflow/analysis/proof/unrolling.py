"""Count passes exactly, by unrolling the loop until it cannot come round."""

from __future__ import annotations

from dataflow.analysis.logic.terms import FALSE, TRUE, ZERO, Term, and_, both, eq, or_
from dataflow.analysis.proof.system import System


class Unrolling:
    def __init__(self, system: System) -> None:
        self.system = system
        self._passes = system.passes()
        self._alive = [TRUE]  # For each n, that the loop has come round n times.
        self._counted: list[Term] = []

    def _extend(self, count: int) -> None:
        while len(self._counted) < count:
            if self._alive[-1] is FALSE:
                self._counted.append(FALSE)
                self._alive.append(FALSE)
                continue
            step = next(self._passes)
            premise, counted, back = map(step.rename, (self.system.premise, self.system.counted, self.system.back))
            self._counted.append(both(self._alive[-1], and_(premise, counted)))
            self._alive.append(both(self._alive[-1], and_(premise, back)))

    def can_count(self, count: int) -> bool:
        """Whether that many passes may count. One that begins at a side entry does not."""
        by_header = eq(self.system.initially(self.system.side_entry), ZERO)
        self._extend(count + (by_header is not TRUE))
        aside = FALSE if by_header is TRUE else self._counted[count]
        return self.system.solver.satisfiable(or_(and_(by_header, self._counted[count - 1]), aside))

    def most(self, limit: int) -> int:
        """Return the most passes, given that there are at most `limit`."""
        low, high = 0, limit
        if limit and self.can_count(limit):
            return limit
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.can_count(middle) else (low, middle)
        return low

    def bound(self, limit: int) -> int | None:
        """Return the most passes if the loop always ends within `limit`, and else None."""
        count = 1
        while not self.system.has_huge_floats:
            self._extend(count)
            if not self.system.solver.satisfiable(self._alive[count]):
                return self.most(count)
            if count >= limit:
                break
            count = min(count * 2, limit)
        return None
