"""Which values a witness may pick: those that only outside answers and settings went into."""

from __future__ import annotations

from collections.abc import Hashable

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import Sort
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.sites import Sites
from dataflow.analysis.symbolic.values import RAISES, Const, Head, Obj, Origin, Var, arms


class Raises(Var):
    """Whether something fails. If a witness may not pick that, it takes it that nothing does."""

    def __init__(self, sites: Sites, origin: Origin) -> None:
        super().__init__(RAISES, Sort.BOOL, origin)
        self._sites = sites

    @property
    def role(self) -> Role:
        # Asked late: the causes are not all known until the walk is over.
        return self._role if is_free(self._sites, self.origin) else Role.LIKELY

    @role.setter
    def role(self, role: Role) -> None:
        self._role = role


def is_free(sites: Sites, origin: Origin, visiting: frozenset[Head] = frozenset()) -> bool:
    """Whether a witness may pick a value."""
    return origin.role in (Role.GIVEN, Role.OUTSIDE) and all(
        _is_outside(sites, cause, visiting) for cause in origin.causes
    )


def _is_outside(sites: Sites, cause: Hashable, visiting: frozenset[Head]) -> bool:
    if isinstance(cause, Site):
        return sites.is_outside(cause)
    if not isinstance(cause, Head):
        return False
    if cause in visiting:
        return True
    assigned = [arm for arm in arms(cause.next) if arm is not cause.value and not isinstance(arm, Const)]
    origins = [
        Origin(Role.OUTSIDE, 0, frozenset({a.head})) if a.head else a.origin for a in assigned if isinstance(a, Obj)
    ]
    return len(origins) == len(assigned) > 0 and all(
        origin.role is Role.OUTSIDE
        and not (origin.causes and origin.causes <= visiting | {cause})
        and is_free(sites, origin, visiting | {cause})
        for origin in origins
    )
