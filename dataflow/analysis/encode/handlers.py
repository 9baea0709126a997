"""What is raised, and which handler takes it."""

from __future__ import annotations

import builtins

from dataflow.analysis.encode.completion import functions_run
from dataflow.analysis.encode.encoding import Callee, Encoding, among
from dataflow.analysis.encode.frames import Site, site_of
from dataflow.analysis.encode.path_conditions import endings, merge
from dataflow.analysis.encode.raising import raises_unexpectedly
from dataflow.analysis.encode.values import (
    Const,
    Items,
    Symbol,
    Value,
    arms,
    choice,
    project,
)
from dataflow.analysis.facts.abstract_values import ANYTHING
from dataflow.analysis.ir import Op
from dataflow.analysis.ir.cfg import control_flow, raiser
from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import FALSE, TRUE, Term, or_


def caught(e: Encoding, site: Site) -> Value:
    frame, block = site.frame, site.block
    flow = control_flow(frame.code)
    unexpected = e.symbol(Role.OUTSIDE, site, site.instruction, ANYTHING)
    edges = flow.entries[block.number]
    found = merge(
        e,
        frame,
        edges,
        flow.dominator[block.number],
        lambda edge: _raised(e, site_of(frame, raiser(edge.source)), unexpected),
    )
    return found or unexpected


def _raised(e: Encoding, site: Site, unexpected: Value) -> Value:
    step = site.instruction
    if step.op is Op.RAISE:
        error = e.operand(site, 0)
        # Raising a class calls it, which may fail if it has a constructor.
        classes = [aval for aval in getattr(error, "avals", ()) if aval.kind == "class"]
        may_fail = any(e.program.classes.defines(cls, "__init__", "__new__") for cls in classes)
        is_plain = len(step.args) < 2 or not any(
            t.kind == "const" and t.of is not None for t in e.resolver.abstract_values(step.args[1])
        )
        return error if is_plain and not may_fail else choice(e.flag(site), unexpected, error)
    if not e.deep or not functions_run(e, step) or e.completes(site) is TRUE or not (found := e.callees(site)):
        return unexpected

    def leaf(callee: Callee) -> Value | None:
        frame = callee.frame
        uncaught = (one for one in frame.code.instructions if one.block.handler is None)
        inner = [site_of(frame, one) for one in uncaught if functions_run(e, one)]
        value = merge(
            e,
            frame,
            endings(frame, Op.RAISE),
            frame.code.blocks[0],
            lambda edge: e.value(frame, edge.source.end.args[0]),
        )
        if frame.code.is_deferred and value and any("Stop" in str(_superclasses(e, arm)) for arm in arms(value)):
            return unexpected  # Python makes a `RuntimeError` of it.
        for point in inner:
            if e.completes(point) is not TRUE:
                value = (
                    choice(e.flag(site), _raised(e, point, unexpected), value)
                    if value
                    else _raised(e, point, unexpected)
                )
        return value

    # Where the cap's own exception is on its way, another may yet come first.
    own = among(found, leaf) or unexpected
    return choice(
        lambda: or_(e.completes(site), raises_unexpectedly(e, site)),
        unexpected,
        own,
    )


def matches(e: Encoding, site: Site) -> Term:
    error, wanted = e.operand(site, 0), e.operand(site, 1)
    handlers = [item() for item in wanted.items] if type(wanted) is Items else [wanted]
    return project(error, lambda arm: or_(*(_is_caught(e, arm, handler, site) for handler in handlers)))


def _is_caught(e: Encoding, error: Value, handler: Value, site: Site) -> Term:
    wanted = handler.avals[0] if type(handler) is Symbol and len(handler.avals) == 1 else None
    name = wanted.of if wanted and wanted.kind == "external" else ""
    superclasses = _superclasses(e, error)
    if name == "builtins.BaseException":
        return TRUE
    if superclasses is not None and wanted is not None and wanted.kind in ("class", "external"):
        if wanted.of in superclasses or (
            name.startswith("builtins.") and getattr(builtins, name[9:], None) in superclasses
        ):
            return TRUE
        if wanted.kind == "class" or name.startswith("builtins."):
            return FALSE
    is_unexpected = type(error) is Symbol and error.role is Role.OUTSIDE
    return e.once(
        ("matches", error, handler),
        lambda: e.flag(getattr(error, "site", None) or site, Role.OUTSIDE if is_unexpected else Role.WIDENED),
    )


def _superclasses(e: Encoding, error: Value) -> list[object] | None:
    """Return all the classes that an exception is an instance of, if they are known."""
    if type(error) is Const and isinstance(error.value, type):
        return list(error.value.__mro__)
    aval = error.avals[0] if type(error) is Symbol and len(error.avals) == 1 else None
    if aval is None or aval.kind not in ("class", "instance", "external") or aval.detail in (False, "declared"):
        return None
    seen = [] if aval.kind == "external" else e.program.classes.order(aval.of)
    names = (
        [aval.of.removesuffix("()")]
        if aval.kind == "external"
        else [str(base.of) for base in e.program.classes.unseen_bases(aval.of)]
    )
    found = [
        getattr(builtins, name.removeprefix("builtins."), None) if name.startswith("builtins.") else None
        for name in names
    ]
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in found):
        return None
    return [*seen, *(base for cls in found for base in cls.__mro__)]  # type: ignore[union-attr]
