"""The nodes of a plain function's graph: one handler for each of `dataflow.syntax.steps`."""

from __future__ import annotations

import ast
import builtins
import sys
from typing import TYPE_CHECKING, Any

from dataflow.analysis.logic.relation import Role
from dataflow.analysis.logic.terms import FALSE, TRUE, Term, add, and_, boolean, implies, ite, lt, or_
from dataflow.analysis.symbolic.handlers import Outcomes, follow, handles, select, split
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.scalars import amount, project
from dataflow.analysis.symbolic.values import NONE, Const, Items, Obj, Ref, Value, from_number, from_truth
from dataflow.graph import Edge, Node, On
from dataflow.syntax import steps
from dataflow.syntax.known import Class, External, Function, Instance, Known, Method, options
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import last_name, walk

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine

Edges = tuple[Edge, ...]
# The standard library's context managers that can swallow an exception.
_SWALLOWING = ("contextlib.ExitStack", "contextlib.AsyncExitStack", "unittest.", "test.", "asyncio.TaskGroup")


@handles(steps.Run)
def run(m: Machine, step: steps.Run, node: Node, edges: Edges) -> Outcomes:
    for statement in step.statements:
        m.statements.run(statement)
    return follow(m, edges)


@handles(steps.Test)
def test(m: Machine, step: steps.Test, node: Node, edges: Edges) -> Outcomes:
    condition = m.expressions.condition(step.test)
    if not isinstance(step.statement, ast.Assert):
        return split(m, edges, condition)
    condition = implies(m.assumption("`assert` statements are run: Python has no `-O`"), condition)
    if m.catching and (message := step.statement.msg):
        m.branch(condition, lambda: NONE, lambda: m.expressions.value(message))
    outcomes = split(m, edges, condition)
    for edge, state in outcomes:
        if edge.on is On.FALSE:
            state.error = Ref(External("builtins.AssertionError"))
    return outcomes


@handles(steps.Iterate)
def iterate(m: Machine, step: steps.Iterate, node: Node, edges: Edges) -> Outcomes:
    source = step.statement.iter
    start: Value = NONE
    if (
        isinstance(source, ast.Call)
        and len(source.args) == 1
        and not source.keywords
        and _is_builtin(m, source.func, "enumerate")
    ):
        source, start = source.args[0], Const(0)
    iterable = m.expressions.consumed(source) if not isinstance(source, ast.Starred) else m.expressions.widen(source)
    m.may_misuse(iterable)
    if hook := m.attributes.special(iterable, "__iter__"):
        iterable = m.calls.call(hook, [], {}, step.statement)
    m.state.vars[m.frame, (step.statement, "iterable")] = iterable
    m.state.vars[m.frame, (step.statement, "start")] = start
    return follow(m, edges)


@handles(steps.Advance)
def advance(m: Machine, step: steps.Advance, node: Node, edges: Edges) -> Outcomes:
    iterable = m.state.vars.get((m.frame, (step.statement, "iterable"))) or m.unknown()
    start = m.state.vars.get((m.frame, (step.statement, "start")), NONE)
    index = amount(m.walker.counter(node.loop))
    length = m.containers.length(iterable)
    if length is None:
        m.calls.resume(iterable)
        m.heap.interfere(Site((step.statement, "next")))
        m.may_raise(m.derived(iterable))
    more: Term = m.flag("has more", m.derived(iterable)) if length is None else lt(index, length)

    if length is None and isinstance(iterable, Obj) and iterable.home[0] == "var" and iterable.label:
        sized = m.assumption(f"`{iterable.label}` is a collection, and no iterator that can be used up")
        more = ite(sized, lt(index, m.operators.size(iterable)), more)

    def bind() -> Value:
        item = m.containers.item_at(iterable, index)
        m.statements.assign(
            step.statement.target, item if start is NONE else Items((from_number(add(amount(start), index)), item))
        )
        return NONE

    m.branch(more, bind, lambda: NONE)
    return split(m, edges, more)


@handles(steps.Enter)
def enter(m: Machine, step: steps.Enter, node: Node, edges: Edges) -> Outcomes:
    manager = m.expressions.value(step.item.context_expr)
    m.calls.resume(manager)
    m.heap.interfere(Site((step.item, "enter")))
    m.may_raise(m.origin(Role.OUTSIDE))
    m.state.vars[m.frame, step.item] = manager
    if step.item.optional_vars is not None:
        hook = m.attributes.special(manager, "__enter__")
        entered = m.calls.call(hook, [], {}, step.item) if hook else m.unknown(m.derived(manager))
        if isinstance(entered, Obj) and isinstance(manager, Obj) and not hook:
            m.aliases.join(entered.home, manager.home)
        m.statements.assign(step.item.optional_vars, entered)
    return follow(m, edges)


@handles(steps.Leave)
def leave(m: Machine, step: steps.Leave, node: Node, edges: Edges) -> Outcomes:
    expression = step.item.context_expr
    maker = m.names.resolve(expression.func if isinstance(expression, ast.Call) else expression, m.scope)
    if maker == External("contextlib.suppress") and isinstance(expression, ast.Call):
        return _handled(m, edges, _takes(m, ast.Tuple(expression.args)))
    manager = m.state.vars.get((m.frame, step.item))
    known = manager.known if isinstance(manager, Obj) and manager.known else maker
    verdicts = {_swallows(m, option, step.method) for option in options(known)}
    role = Role.OUTSIDE if verdicts == {True} else Role.WIDENED
    return _handled(m, edges, FALSE if verdicts == {False} else m.flag("swallows", m.origin(role)))


def _swallows(m: Machine, manager: Known, method: str) -> bool | None:
    """Whether a context manager, or what makes one, visibly swallows exceptions; None if that cannot be seen."""
    if isinstance(manager, External):
        standard = manager.name.partition(".")[0] in sys.stdlib_module_names and manager.is_foreign
        return False if standard and not manager.name.startswith((*_SWALLOWING, "contextlib.suppress")) else None
    if isinstance(manager, Method):
        manager = manager.func
    if isinstance(manager, Function) and manager.scope.is_generator:
        tries = [s for s in manager.scope.statements if isinstance(s, ast.Try | ast.TryStar | ast.With | ast.AsyncWith)]
        around = [s for s in tries if any(isinstance(part, ast.Yield) for part in walk(s.body))]
        if any(not isinstance(handler.body[-1], ast.Raise) for s in around for handler in getattr(s, "handlers", ())):
            return True
        plain = all(isinstance(s, ast.Try) for s in around) and not any(
            isinstance(s, ast.Return | ast.Break | ast.Continue) for s in manager.scope.statements
        )
        return False if plain else None
    if isinstance(manager, Class):
        manager = Instance(manager, exact=True)
    members = m.names.classes.members(manager, method)
    scopes = [scope for member in members if member for scope in m.effects.scopes_of(member)]
    returned = [s.value for scope in scopes for s in scope.statements if isinstance(s, ast.Return) and s.value]
    if any(isinstance(value, ast.Constant) and value.value for value in returned):
        return True
    return False if scopes and all(isinstance(value, ast.Constant) for value in returned) else None


@handles(steps.Catch)
def catch(m: Machine, step: steps.Catch, node: Node, edges: Edges) -> Outcomes:
    handler = step.handler
    if step.group and not handler.body:
        outcomes = split(m, edges, m.flag("more in the group"))
        for edge, state in outcomes:
            state.error = m.unknown() if edge.on is On.TRUE else None
        return outcomes
    outcomes = _handled(m, edges, m.flag("in the group") if step.group else _takes(m, handler.type))
    for edge, state in outcomes:
        if edge.on is On.TRUE and handler.name:
            m.state = state
            m.variables.store(handler.name, m.unknown(m.origin(Role.OUTSIDE)))
    return outcomes


def _handled(m: Machine, edges: Edges, condition: Term) -> Outcomes:
    outcomes = split(m, edges, condition)
    for edge, state in outcomes:
        if edge.on is On.TRUE:
            state.error = None
    return outcomes


def _takes(m: Machine, types: ast.expr | None) -> Term:
    """Return the condition for a handler of these types to take the exception in flight."""
    if types is None:
        return TRUE
    nodes = types.elts if isinstance(types, ast.Tuple) else [types]
    wanted = [m.names.resolve(part, m.scope) for part in nodes]
    if External("builtins.BaseException") in wanted:
        return TRUE

    def one(error: Value) -> Term:
        if not isinstance(error, Ref):
            return m.flag(
                "is caught", m.origin(Role.OUTSIDE if m.derived(error).role is Role.OUTSIDE else Role.WIDENED)
            )
        answers = [_is_subclass(m, error.known, cls) for cls in wanted]
        return m.flag("is caught") if None in answers and True not in answers else boolean(True in answers)

    return project(m.state.error or m.unknown(), one)


def _is_subclass(m: Machine, raised: Known, handled: Known) -> bool | None:
    if raised == handled and raised != External("?"):
        return True
    bases: list[Scope | str] = [raised.name] if isinstance(raised, External) else ["?"]
    if isinstance(raised, Class):
        bases = m.names.classes.ancestry(raised.scope)
    foreign = [_builtin_class(base) for base in bases if isinstance(base, str)]
    if isinstance(handled, Class):
        return True if handled.scope in bases else None if "?" in bases else False
    target = _builtin_class(handled.name) if isinstance(handled, External) else None
    if target is not None and any(base and issubclass(base, target) for base in foreign):
        return True
    return False if target is not None and all(foreign) else None


def _builtin_class(name: str) -> Any:
    found = getattr(builtins, name.removeprefix("builtins."), None) if name.startswith("builtins.") else None
    return found if isinstance(found, type) else None


def _is_builtin(m: Machine, node: ast.expr, name: str) -> bool:
    return last_name(node) == name and m.names.resolve(node, m.scope) == External(f"builtins.{name}")


@handles(steps.Defer)
def defer(m: Machine, step: steps.Defer, node: Node, edges: Edges) -> Outcomes:
    m.state.vars[m.frame, (step.statement, "why")] = Const(step.why)
    if m.state.error is not None:
        m.state.vars[m.frame, (step.statement, "error")] = m.state.error
        m.state.error = None
    return follow(m, edges)


@handles(steps.Resume)
def resume(m: Machine, step: steps.Resume, node: Node, edges: Edges) -> Outcomes:
    why = m.state.vars.pop((m.frame, (step.statement, "why")))
    error = m.state.vars.pop((m.frame, (step.statement, "error")), None)
    outcomes = select(m, edges, why)
    for edge, state in outcomes:
        if edge.key == "raise":
            state.error = error or m.unknown()
    return outcomes


@handles(steps.Subject)
def subject(m: Machine, step: steps.Subject, node: Node, edges: Edges) -> Outcomes:
    value = m.expressions.value(step.statement.subject)
    m.state.vars[m.frame, step.statement] = value
    return follow(m, edges)


@handles(steps.Case)
def case(m: Machine, step: steps.Case, node: Node, edges: Edges) -> Outcomes:
    value, guard = m.state.vars.get((m.frame, step.statement)) or m.unknown(), step.case.guard
    bindings: dict[str, Value] = {}
    matches = _matches(m, step.case.pattern, value, bindings)

    def bind() -> Value:
        for name, bound in bindings.items():
            m.variables.store(name, bound)
        return from_truth(m.expressions.condition(guard) if guard else TRUE)

    return split(m, edges, m.operators.truth(m.branch(matches, bind, lambda: Const(False))))


def _matches(m: Machine, pattern: ast.pattern, value: Value, bindings: dict[str, Value]) -> Term:
    match pattern:
        case ast.MatchValue():
            return m.operators.equal(value, m.expressions.value(pattern.value))
        case ast.MatchSingleton():
            return m.operators.compare(ast.Is(), value, Const(pattern.value), pattern)
        case ast.MatchAs():
            bindings.update({pattern.name: value} if pattern.name else {})
            return _matches(m, pattern.pattern, value, bindings) if pattern.pattern else TRUE
        case ast.MatchOr() if not any(getattr(part, "name", None) for part in walk([pattern])):
            return or_(*(_matches(m, part, value, bindings) for part in pattern.patterns))
        case ast.MatchSequence() if isinstance(value, Items) and not any(
            isinstance(p, ast.MatchStar) for p in pattern.patterns
        ):
            pairs = zip(pattern.patterns, value.items, strict=False)
            return and_(
                boolean(len(value.items) == len(pattern.patterns)), *(_matches(m, p, v, bindings) for p, v in pairs)
            )
    for part in walk([pattern]):
        if name := getattr(part, "name", None) or getattr(part, "rest", None):
            bindings[name] = m.unknown(m.derived(value))
            if isinstance(value, Obj) and isinstance(bound := bindings[name], Obj):
                m.aliases.join(bound.home, value.home)
    return m.flag("matches", m.derived(value))
