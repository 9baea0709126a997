"""Define and call functions. A visible one is followed; a library's is modelled, or gives an unknown."""

from __future__ import annotations

import ast
from dataclasses import replace

from dataflow.source.evaluation import containers, objects, stdlib
from dataflow.source.evaluation.conditions import NEVER
from dataflow.source.evaluation.evaluator import Evaluator, Model
from dataflow.source.evaluation.values import (
    NONE,
    Arguments,
    Bound,
    Closure,
    Frame,
    Item,
    Items,
    Object,
    Selector,
    Site,
    Super,
    Table,
    Type,
    Unknown,
    Value,
    choose,
    constant,
)
from dataflow.syntax import limits
from dataflow.syntax.known import Constant, External
from dataflow.syntax.names import TRANSPARENT
from dataflow.syntax.trees import Def, last_name

_CACHES = frozenset({"cache", "lru_cache", "cached_property"})


def define(ev: Evaluator, node: Def | ast.Lambda, frame: Frame) -> Value:
    """Return what a `def` or lambda makes, with its decorators applied."""
    scope = frame.scope.child(node)
    # The defaults of a module's functions and of methods wait for a call, as most are never needed.
    eager = frame.scope.is_function or frame.inner or isinstance(node, ast.Lambda) or node not in frame.scope.body
    closure = Closure(scope, frame, {n: ev.value(v, frame) for n, v in scope.defaults.items()} if eager else {})
    ev.closures[scope] = closure
    found: Value = closure
    for decorator in reversed(getattr(node, "decorator_list", ())):
        name = last_name(decorator)
        if name == "wraps" and isinstance(decorator, ast.Call) and decorator.args:
            closure.wraps = ev.value(decorator.args[0], frame)
        elif name not in TRANSPARENT and name not in _CACHES:
            site = Site(decorator, frame)
            wrapper = ev.value(decorator, frame)
            made = ev.call(wrapper, Arguments(site, [found]))
            if not isinstance(made, Unknown):
                found = made
            elif isinstance(found, Closure):
                found = replace(found, wrappers=(*found.wrappers, wrapper))
    return found


def call(ev: Evaluator, callee: Value, arguments: Arguments) -> Value:
    """Return the result of a call, or None if it is not known."""
    match callee:
        case Closure():
            return _inline(ev, callee, arguments)
        case Bound():
            args, keywords = [*callee.args, *arguments.args], {**callee.keywords, **arguments.keywords}
            return ev.call(callee.func, replace(arguments, args=args, keywords=keywords))
        case Type():
            return objects.construct(ev, callee, arguments)
        case Object() if found := objects.member(ev, callee.cls, "__call__"):
            return ev.call(Bound(found[0], (callee,), method=True), arguments)
        case Model():
            return callee.call(ev, "__call__", arguments)
        case Selector():
            return _method(ev, callee.owner, callee.name, arguments)
        case Unknown(owner=Unknown() as owner, key=str(name)):
            return _method(ev, owner, name, arguments)
        case External(name):
            for library in ev.libraries:
                if made := library.call(ev, name, arguments):
                    return made
            if name.startswith(stdlib.PACKAGES):
                return stdlib.call(ev, name, arguments)
    ev.escape(arguments.values(), arguments.site)
    return ev.unknown(arguments.site, callee)


def _method(ev: Evaluator, owner: Value, name: str, arguments: Arguments) -> Value:
    match owner:
        case Model():
            return owner.call(ev, name, arguments)
        case Items() | Table():
            return containers.method(ev, owner, name, arguments)
        case Super(owner=Object() as this) if name == "__init__":
            objects.initialise_base(ev, this, arguments)
            return NONE
        case Super(owner=Object(base=Model() as base)):
            return base.call(ev, name, arguments)
        case Constant(value=None):
            ev.fail()
            return None
        case Unknown():
            for library in ev.libraries:
                if made := library.adopt(ev, owner, name, arguments):
                    return made
            if found := containers.method(ev, owner, name, arguments):
                return found
    if name in stdlib.STRING_METHODS and (constant(owner, str) or isinstance(owner, Unknown)):
        return stdlib.string_method(ev, owner, name, arguments)
    ev.escape(arguments.values(), arguments.site)
    return ev.unknown(arguments.site, owner)


def _inline(ev: Evaluator, closure: Closure, arguments: Arguments) -> Value:
    scope, site = closure.scope, arguments.site
    if not _is_followed(ev, closure, arguments):
        ev.escape(arguments.values(), site, containers_too=True)
        return None
    cached = not _CACHES.isdisjoint(scope.decorators) and not arguments.values()
    if cached and ("result", scope) in ev.memo:
        return ev.memo["result", scope]
    frame = Frame(scope, closure.frame, ev.path, late=ev.late)
    _pass(ev, closure, arguments, frame)
    if scope.is_generator:
        frame.yields = Items(site, [], created_when=ev.path)
    ev.entered[scope] += 1
    ev.stack.append(scope)
    loops, ev.loops = ev.loops, []
    try:
        ev.run(scope.body, frame)
    finally:
        ev.stack.pop()
        ev.loops = loops
    if frame.is_vague:
        ev.path = frame.created_when
        return None
    returns = [*frame.returns, (ev.path, NONE)]
    for when, _ in returns:
        ev.path |= when
    if ev.path.weight > frame.created_when.weight + limits.WIDENING_PATHS:
        ev.path = frame.created_when
    if ev.path is NEVER or "abstractmethod" in scope.decorators:
        ev.path = frame.created_when  # It only raises, so it is meant to be overridden.
        return Unknown(site, given=True)
    result = frame.yields or choose(returns)
    if not ev.late:
        ev.returned.update((one, scope) for one in ev.reachable([result], deep=False) if isinstance(one, Model))
    if cached:
        ev.memo["result", scope] = result
    return result


def _is_followed(ev: Evaluator, closure: Closure, arguments: Arguments) -> bool:
    if ev.stack.count(closure.scope) > 1 or len(ev.stack) >= limits.CALL_DEPTH or ev.steps > limits.CALL_STEPS:
        return False
    if (
        len(ev.stack) < (limits.UNRELATED_DEPTH // 2 if ev.late else limits.UNRELATED_DEPTH)
        and ev.steps < limits.UNRELATED_STEPS
    ):
        return True
    if any(word in closure.scope.text for library in ev.libraries for word in library.words):
        return True
    if ev.late:
        return len(closure.scope.statements) < limits.SMALL_FUNCTION and ev.steps < limits.UNRELATED_STEPS
    near = [*arguments.values(), *closure.frame.vars.values()]
    small = len(closure.scope.statements) < limits.SMALL_FUNCTION and (
        ev.steps < 3 * limits.UNRELATED_STEPS or len(ev.stack) < limits.UNRELATED_DEPTH
    )
    return small or any(isinstance(value, Model) for value in ev.reachable(near))


def _pass(ev: Evaluator, closure: Closure, arguments: Arguments, frame: Frame) -> None:
    """Bind the parameters. One that an open call may have given is unknown, whatever its default."""
    scope = closure.scope
    assert isinstance(scope.node, Def | ast.Lambda)
    spec = scope.node.args
    positional = spec.posonlyargs + spec.args
    keywords = dict(arguments.keywords)
    for index, parameter in enumerate(positional + spec.kwonlyargs):
        name = parameter.arg
        value = arguments.args[index] if index < min(len(positional), len(arguments.args)) else keywords.pop(name, None)
        if value is None and name in scope.defaults and not arguments.open:
            value = closure.defaults.get(name) or ev.value(scope.defaults[name], closure.frame)
        frame.vars[name] = value or _parameter(parameter, frame)
        if parameter.annotation:
            objects.declare(frame.vars[name], Site(parameter.annotation, closure.frame))
    if spec.vararg:
        rest = [Item(value) for value in arguments.args[len(positional) :]]
        more = containers.members(ev, _parameter(spec.vararg, frame), arguments.site) if arguments.open else []
        frame.vars[spec.vararg.arg] = Items(arguments.site, rest + more, "tuple")
    if spec.kwarg:
        table = frame.vars[spec.kwarg.arg] = Table(arguments.site, created_when=ev.path)
        if arguments.open:
            containers.update(ev, table, _parameter(spec.kwarg, frame), arguments.site)
        table.entries.update({Constant(name): Item(value) for name, value in keywords.items()})


def _parameter(parameter: ast.arg, frame: Frame) -> Unknown:
    return Unknown(Site(ast.copy_location(ast.Name(parameter.arg, ast.Load()), parameter), frame), given=True)
