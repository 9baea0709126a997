"""Evaluate statements."""

from __future__ import annotations

import ast
from collections.abc import Callable

from dataflow.source.evaluation import containers, objects, operators
from dataflow.source.evaluation.conditions import ALWAYS, NEVER, Condition, TooComplex, undecided
from dataflow.source.evaluation.evaluator import Evaluator
from dataflow.source.evaluation.values import (
    NONE,
    Frame,
    Import,
    Items,
    Jumps,
    Site,
    Table,
    Type,
    Unknown,
    Value,
    choose,
)
from dataflow.syntax import limits
from dataflow.syntax.trees import last_name, statements, targets, walk


def run(ev: Evaluator, body: list[ast.stmt], frame: Frame) -> None:
    since = ev.path
    for statement in body:
        if ev.path is NEVER:
            return
        ev.simplify(since, Site(statement, frame))
        before = ev.path, ev.repeating, len(ev.loops)
        try:
            _statement(ev, statement, frame)
        except (TooComplex, RecursionError):
            ev.path, ev.repeating = before[:2]
            del ev.loops[before[2] :]
            if statement not in frame.scope.body:
                raise
            _give_up(ev, statement, frame)


def _give_up(ev: Evaluator, statement: ast.stmt, frame: Frame) -> None:
    """Forget whatever a statement that is too intricate could have changed or returned."""
    site = Site(statement, frame)
    names = [node for node in walk([statement]) if isinstance(node, ast.Name)]
    ev.escape([ev.holder(node.id, frame).vars.get(node.id) for node in names], site, containers_too=True)
    for node in names:
        if isinstance(node.ctx, ast.Store):
            ev.holder(node.id, frame).vars[node.id] = Unknown(Site(node, frame))
    ev.given_up.append(site)
    frame.is_vague |= any(isinstance(inner, ast.Return) for inner in statements([statement]))


def bind(ev: Evaluator, target: ast.expr, value: Value, frame: Frame) -> None:
    site = Site(target, frame)
    match target:
        case ast.Name():
            ev.assign(target.id, value, frame)
        case ast.Attribute():
            ev.each(ev.value(target.value, frame), lambda owner: objects.store(ev, owner, target.attr, value), site)
        case ast.Subscript():
            owner, key = ev.value(target.value, frame), ev.value(target.slice, frame)
            ev.each(owner, lambda o: ev.each(key, lambda k: containers.store(ev, o, k, value, site), site), site)
        case ast.Tuple() | ast.List():
            starred = False
            for index, part in enumerate(target.elts):
                starred |= isinstance(part, ast.Starred)
                item = ev.unknown(site, value) if starred else containers.nth(ev, value, index, Site(part, frame))
                bind(ev, part.value if isinstance(part, ast.Starred) else part, item, frame)


def repeat(
    ev: Evaluator, values: Value, site: Site, body: list[ast.stmt], one_pass: Callable[[Value], None]
) -> Condition:
    """Make a pass for each item, and one for all that are not known. Return the condition for a `break`."""
    jumps = Jumps()
    ev.loops.append(jumps)
    items = containers.members(ev, values, site)
    if ev.steps + len(items) > limits.EVALUATION_STEPS:
        items = containers.members(ev, ev.unknown(site), site)
    for item in items:
        outside, ev.path = ev.path & ~item.when, ev.path & item.when
        if ev.path is not NEVER:
            ev.repeating += item.many
            if item.many:
                _havoc_loop_variables(ev, body, site)
            one_pass(item.value)
            ev.repeating -= item.many
        ev.path |= outside | jumps.continued
        jumps.continued = NEVER
    ev.loops.pop()
    return jumps.broken


def _havoc_loop_variables(ev: Evaluator, body: list[ast.stmt], site: Site) -> None:
    """Forget the variables that earlier passes of a loop may have assigned."""
    names = {t.id: t for s in statements(body) for t, _ in targets(s) if isinstance(t, ast.Name)}
    later = undecided("a later pass", site.position)
    for name, target in names.items():
        old = ev.lookup(name, site.frame) if name in ev.holder(name, site.frame).vars else None
        if old is not None and not isinstance(old, Items | Table) and not containers.holds_model(old):
            ev.assign(name, choose([(later, ev.unknown(Site(target, site.frame))), (~later, old)]), site.frame)


def _statement(ev: Evaluator, statement: ast.stmt, frame: Frame) -> None:
    site = Site(statement, frame)
    match statement:
        case ast.Expr():
            ev.value(statement.value, frame)
        case ast.Assign():
            value = ev.value(statement.value, frame)
            for target in statement.targets:
                bind(ev, target, value, frame)
        case ast.AnnAssign(value=ast.expr() as node):
            value = ev.value(node, frame)
            objects.declare(value, Site(statement.annotation, frame))
            bind(ev, statement.target, value, frame)
        case ast.AugAssign():
            left, right = ev.value(statement.target, frame), ev.value(statement.value, frame)
            bind(ev, statement.target, operators.in_place(ev, statement.op, left, right, site), frame)
        case ast.Return():
            value = ev.value(statement.value, frame) if statement.value else NONE
            frame.returns.append((ev.path, value))
            ev.path = NEVER
        case ast.Raise():
            ev.fail()
        case ast.Break() if ev.loops:
            ev.loops[-1].broken, ev.path = ev.loops[-1].broken | ev.path, NEVER
        case ast.Continue() if ev.loops:
            ev.loops[-1].continued, ev.path = ev.loops[-1].continued | ev.path, NEVER
        case ast.If():
            _if(ev, statement, frame)
        case ast.For() | ast.AsyncFor() | ast.While():
            _loop(ev, statement, frame)
        case ast.Try() | ast.TryStar():
            _try(ev, statement, frame)
        case ast.With() | ast.AsyncWith():
            for item in statement.items:
                value = ev.value(item.context_expr, frame)
                if item.optional_vars:
                    bind(ev, item.optional_vars, ev.unknown(Site(item.context_expr, frame), value), frame)
            skipped = NEVER
            if any(last_name(item.context_expr) == "suppress" for item in statement.items):
                fails = undecided("an exception is suppressed", site.position)
                skipped, ev.path = ev.path & fails, ev.path & ~fails
            run(ev, statement.body, frame)
            ev.path |= skipped
        case ast.Match():
            _match(ev, statement, frame)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            ev.assign(statement.name, ev.define(statement, frame), frame)
        case ast.ClassDef():
            scope = frame.scope.child(statement)
            ev.types[scope] = Type(scope, frame)
            ev.assign(statement.name, ev.types[scope], frame)
        case ast.Import() | ast.ImportFrom():
            for alias in statement.names:
                name = alias.asname or alias.name.partition(".")[0]
                if len(frame.scope.bindings.get(name, ())) == 1:
                    frame.vars[name] = Import(statement, alias)
                elif name != "*":
                    ev.assign(name, ev.imported(statement, alias, frame.scope.module), frame)
        case ast.Delete():
            for target in statement.targets:
                if isinstance(target, ast.Subscript):
                    containers.remove(ev, ev.value(target.value, frame), ev.value(target.slice, frame), site)


def _if(ev: Evaluator, statement: ast.If, frame: Frame) -> None:
    after = NEVER
    while True:  # A long chain of `elif` would exhaust the stack.
        holds = ev.truth(ev.value(statement.test, frame), Site(statement.test, frame))
        otherwise, ev.path = ev.path & ~holds, ev.path & holds
        run(ev, statement.body, frame)
        after, ev.path = after | ev.path, otherwise
        if otherwise is NEVER or len(statement.orelse) != 1 or not isinstance(statement.orelse[0], ast.If):
            break
        statement = statement.orelse[0]
    run(ev, statement.orelse, frame)
    ev.path |= after


def _loop(ev: Evaluator, statement: ast.For | ast.AsyncFor | ast.While, frame: Frame) -> None:
    def one_pass(item: Value) -> None:
        if isinstance(statement, ast.While):
            ev.value(statement.test, frame)
        else:
            bind(ev, statement.target, item, frame)
        run(ev, statement.body, frame)

    site = Site(statement.test if isinstance(statement, ast.While) else statement.iter, frame)
    values = ev.unknown(site) if isinstance(statement, ast.While) else ev.value(statement.iter, frame)
    broken = repeat(ev, values, site, statement.body, one_pass)
    run(ev, statement.orelse, frame)
    ev.path |= broken


def _try(ev: Evaluator, statement: ast.Try | ast.TryStar, frame: Frame) -> None:
    """Follow the body, or else one handler. A guard of imports alone, or of a library's, is taken not to fire."""
    imports = [s for s in statement.body if isinstance(s, ast.Import | ast.ImportFrom)]
    others = [s for s in statement.body if s not in imports]
    is_needed = any(ev.is_a_library(getattr(s, "module", None) or s.names[0].name) for s in imports)
    only_imports = not others or (is_needed and all(isinstance(s, ast.Assign) for s in others))
    rest, after = ev.path, NEVER
    for handler in statement.handlers:
        caught = ast.unparse(handler.type) if handler.type else "an exception"
        missing = imports and ("ImportError" in caught or "ModuleNotFound" in caught or frame.scope.parent is None)
        if not (missing and only_imports) and not isinstance(handler.body[-1], ast.Raise):
            fails = undecided(f"{caught} is raised", frame.scope.module.position(handler))
            rest, ev.path = rest & ~fails, rest & fails
            _forget_passing_values(ev, statement.body, frame)
            run(ev, handler.body, frame)
            after |= ev.path
    ev.path = rest
    run(ev, statement.body + statement.orelse, frame)
    ev.path |= after
    run(ev, statement.finalbody, frame)


def _forget_passing_values(ev: Evaluator, body: list[ast.stmt], frame: Frame) -> None:
    """A variable that a body assigns twice may be left with the first value, which no path of the evaluator has."""
    seen: set[str] = set()
    for target in (one for statement in body for one, _ in targets(statement) if isinstance(one, ast.Name)):
        if target.id in seen and not containers.holds_model(ev.holder(target.id, frame).vars.get(target.id)):
            ev.assign(target.id, ev.unknown(Site(target, frame)), frame)
        seen.add(target.id)


def _match(ev: Evaluator, statement: ast.Match, frame: Frame) -> None:
    subject = ev.value(statement.subject, frame)
    after = NEVER
    for case in statement.cases:
        rest = ev.path
        ev.path &= _matches(ev, case.pattern, subject, frame)
        if case.guard and ev.path is not NEVER:
            holds = ev.truth(ev.value(case.guard, frame), Site(case.guard, frame))
            ev.path &= holds
        rest &= ~ev.path
        run(ev, case.body, frame)
        after, ev.path = after | ev.path, rest
    ev.path |= after


def _matches(ev: Evaluator, pattern: ast.pattern, subject: Value, frame: Frame) -> Condition:
    site = Site(pattern, frame)
    match pattern:
        case ast.MatchValue():
            return operators.equal(ev, subject, ev.value(pattern.value, frame), site)
        case ast.MatchAs(pattern=None):
            if pattern.name:
                ev.assign(pattern.name, subject, frame)
            return ALWAYS
        case ast.MatchOr():
            found = NEVER
            for option in pattern.patterns:
                found |= _matches(ev, option, subject, frame)
            return found
    return undecided(site.text, site.position)
