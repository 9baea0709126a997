"""Search one loop for a pass that costs something, and that no limiter holds."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from functools import cached_property

from dataflow.analysis.facts.summaries import data_slice
from dataflow.analysis.ir import Block, Loop, Op
from dataflow.analysis.ir.chains import base_of, tested
from dataflow.analysis.limiters import defaults
from dataflow.analysis.limiters.exits import Exits
from dataflow.analysis.limiters.limiter import Limiter
from dataflow.analysis.limiters.path_search import PathSearch
from dataflow.analysis.limiters.slices import Pass, local_stores
from dataflow.analysis.limiters.work_lists import WorkLists
from dataflow.analysis.roles import Recursion, Roles
from dataflow.analysis.roles.control_dependence import dominators, place_of
from dataflow.analysis.roles.loop_bodies import name_of
from dataflow.analysis.roles.name_hints import counts_attempts, counts_failures
from dataflow.analysis.roles.recursion import calls_again


class Runaway:
    """A pass costs something if it runs one of `spending`: by default, the blocks that call a model or back off."""

    def __init__(self, roles: Roles, loop: Loop | Recursion, spending: Collection[Block] | None = None) -> None:
        blocks = loop.blocks if isinstance(loop, Loop) else loop.code.blocks
        again = () if isinstance(loop, Loop) else tuple(calls_again(loop.code, loop.cycle))
        self._roles, self._pass = roles, Pass(roles.program, roles.name_graph, blocks, again)
        self._spending = roles.spending(blocks) if spending is None else spending
        self._waiting = roles.waiting(blocks) if spending is None else ()
        self._path_search = PathSearch(blocks, {call.block for call in again})

    @cached_property
    def limiters(self) -> dict[Limiter, Block]:
        """Each limiter that an exit depends on, with the block of the pass that tests it."""
        return dict(Exits(self._pass, self._path_search, WorkLists(self._roles.models, self._pass)).limiters())

    def path(self, counts: Callable[[Limiter], bool]) -> list[Block] | None:
        """Return a pass that costs something and can repeat for ever, for all the limiters that count."""
        tests: dict[Block, list[Limiter]] = {}
        for limiter, block in self.limiters.items():
            for where in (block, *dict(limiter.switches)) if counts(limiter) else ():
                tests.setdefault(where, []).append(limiter)
        # Where some calls stand behind a cap, the others are taken for side paths, such as a resumed run's first.
        caps = {block for block, found in tests.items() if self._is_own(block) and any(map(_is_a_cap, found))}
        capped = {block for block in self._spending if not caps.isdisjoint(dominators(block))} if caps else ()
        return self._path_search.endless(tests, capped or self._spending, self._waiting)

    def is_exact(self, limiter: Limiter) -> bool:
        """Whether a witness knows better than this guess. It does not know what a library or a source will do."""
        is_counted = limiter.kind == "count" or (limiter.kind == "length" and limiter.test.data in ("eq", "ne"))
        # It may take an inner loop for one that never runs, and a limit that is fetched for one that keeps rising.
        is_fetched = any(
            base_of(one).op is Op.CALL and name_of(one) != "len" for one in limiter.limit if one in self._pass
        )
        return is_counted and not is_fetched and self._is_own(self.limiters[limiter])

    def switched_off(self, limiter: Limiter) -> str:
        # A test that ends the loop where it skips the limiter switches nothing off.
        skips = [(one, side) for one, side in limiter.switches if not self._leaves(one, 1 - side)]
        # What a helper is given, and does not count with, is as likely the pass's data.
        read = {place_of(one) for one in data_slice([limiter.test])}
        skips = [(one, side) for one, side in skips if one.code is self._pass.code or _parameters(one) <= read]
        return defaults.switched_off(self._pass.program, replace(limiter, switches=skips))

    def _leaves(self, branch: Block, side: int) -> bool:
        return branch in self._pass.blocks and self._path_search.ends(branch, side, raising=False)

    def may_be_no_limit(self, limiter: Limiter) -> bool:
        return defaults.may_be_no_limit(self._pass.program, limiter)

    def _is_own(self, block: Block) -> bool:
        return self._pass.is_direct(block.end)


def _parameters(branch: Block) -> set[Hashable]:
    """Return the parameters that a branch tests themselves, and not for their attributes."""
    test = tested(branch.end)[0]
    values = test.args if test.op is Op.PRIM else [test]
    return {one.data for one in values if any(store.args[0].op is Op.PARAM for store in local_stores(one))}


def _is_a_cap(limiter: Limiter) -> bool:
    name = limiter.counter
    return limiter.kind == "count" and not (limiter.resets or counts_failures(name) or counts_attempts(name))
