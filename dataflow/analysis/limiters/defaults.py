"""Whether a limiter is off when the caller says nothing."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import Any

from dataflow.analysis.facts.defaults import defaults_of, is_no_limit
from dataflow.analysis.facts.program import Program
from dataflow.analysis.ir import Instruction, Op
from dataflow.analysis.ir.chains import is_prim, tested
from dataflow.analysis.ir.ops import ORDERINGS
from dataflow.analysis.limiters.limiter import Limiter
from dataflow.analysis.roles.control_dependence import is_temporary, place_of
from dataflow.analysis.roles.loop_bodies import name_of


def switched_off(program: Program, limiter: Limiter) -> str:
    """Say which default switches a limiter off, as in "`limit` is None", or nothing."""
    for branch, side in limiter.switches:
        test, truth = tested(branch.end)
        for setting, default in _defaults(program, test.args if test.op is Op.PRIM else [test]):
            outcome = _outcome(test, setting, default)
            if outcome is not None and (outcome == truth) == bool(side):
                return _worded(setting, default)
    for setting, default in _defaults(program, _extent(limiter)):
        if is_no_limit(default) or ((not default or default == -1) and may_be_no_limit(program, limiter)):
            return _worded(setting, default)
    return ""


def may_be_no_limit(program: Program, limiter: Limiter) -> bool:
    """Whether a limit is infinity or `sys.maxsize` in some case, as in `limit or sys.maxsize`."""
    if any(name_of(one) == "min" for one in _extent(limiter)):
        return False
    values = (
        value for one in _extent(limiter) for value in defaults_of(program, program.fast_points_to, one, every=True)
    )
    return any(map(is_no_limit, values))


def _extent(limiter: Limiter) -> list[Instruction]:
    return [*limiter.limit, *limiter.start]


def _defaults(program: Program, values: Iterable[Instruction]) -> Iterator[tuple[Instruction, Any]]:
    for value in values:
        if (place := place_of(value)) is not None and not is_temporary(place):
            yield from ((value, default) for default in defaults_of(program, program.fast_points_to, value))


def _outcome(test: Instruction, setting: Instruction, default: Any) -> bool | None:
    """Return what a test gives for one value of a setting, if that can be told."""
    if test is setting:
        return bool(default)
    if not is_prim(test, "is", "eq", "ne", *ORDERINGS) or not any(one.op is Op.CONST for one in test.args):
        return None
    operands = (default if one is setting else one.data for one in test.args)
    try:
        return bool(getattr(operator, "eq" if test.data == "is" else test.data)(*operands))
    except TypeError:
        return None


def _worded(setting: Instruction, default: Any) -> str:
    return f"`{setting.text}` is {'`sys.maxsize`' if type(default) is int and is_no_limit(default) else repr(default)}"
