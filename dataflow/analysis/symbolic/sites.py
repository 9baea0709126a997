"""What the code behind a call is like: worth opening, counting something, or just asking the outside."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from dataflow.analysis.symbolic.effects import Effects
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.summaries import PURE_BUILTINS, summarise, summary_of
from dataflow.syntax.known import Expression, External, options
from dataflow.syntax.names import Names
from dataflow.syntax.scopes import Scope, per_scope
from dataflow.syntax.trees import last_name

_DEPTH = 2
_SMALL = 30  # Statements.
_LOCAL_METHODS = frozenset(dir(str) + dir(list) + dir(dict) + dir(set))


class Nature(NamedTuple):
    """Of a function and those that it calls: whether any steps a lasting counter, raises on a
    comparison, or runs unseen code."""

    counts: bool = False
    caps: bool = False
    asks: bool = False


class Sites:
    """These answers steer the search and admit witnesses. No proof rests on them."""

    def __init__(self, effects: Effects) -> None:
        self.effects = effects
        self.names = effects.names
        self._natures: dict[tuple[Scope, int], Nature] = {}

    def forget(self) -> None:
        """Drop all that was worked out. What a failure left half done must not go into another proof."""
        self.names.project.forget()
        self.names = Names(self.names.project)
        self.effects = Effects(self.names)
        self._natures.clear()

    def scopes(self, site: Site) -> list[Scope]:
        """Return the visible functions that a call may enter."""
        named = self.names.classes.named(site.name) if site.name else ()
        return [scope for target in (*site.targets, *named) for scope in self.effects.scopes_of(target)]

    def may_fail(self, site: Site) -> bool:
        """Whether a call surely can raise, as it runs unseen code."""
        known = [scope for target in site.targets for scope in self.effects.scopes_of(target)]
        return not known or any(self._nature(scope, _DEPTH).asks for scope in known)

    def worth_opening(self, site: Site) -> bool:
        """Whether a call's result may turn on something that a proof could use."""
        return site.openable and any(map(self._is_informative, self.scopes(site)))

    def _is_informative(self, scope: Scope) -> bool:
        size = len(scope.statements)
        if size > 2 * _SMALL:
            return False
        nature = self._nature(scope, _DEPTH)
        if _returns_at_limit(scope):
            return True
        if not nature.asks:
            return size <= _SMALL or nature.counts
        returned = [s.value for s in scope.statements if isinstance(s, ast.Return) and s.value]
        flags = all(isinstance(value, ast.Constant | ast.Compare | ast.BoolOp | ast.UnaryOp) for value in returned)
        parts = [part for value in returned for part in (value.elts if isinstance(value, ast.Tuple) else [value])]
        parameters = {parameter.arg for parameter in scope.parameters}
        passed_back = any(getattr(getattr(part, "left", part), "id", None) in parameters for part in parts)
        constant = flags and len({ast.dump(value) for value in returned}) <= 1
        return passed_back or (
            size <= _SMALL and (constant or _has_cap(scope) or (flags and (nature.counts or orders(scope.node))))
        )

    def is_of_middling_size(self, site: Site) -> bool:
        """Whether a call that writes a tracked field is small enough to open for that."""
        return site.openable and all(len(scope.statements) <= 6 * _SMALL for scope in self.scopes(site))

    def may_cap(self, site: Site) -> bool:
        """Whether a call may raise because a limit was reached."""
        scopes = [scope for target in site.targets for scope in self.effects.scopes_of(target)]
        return any(self._nature(scope, _DEPTH).caps or _raises_at_limit(scope, arguments=True) for scope in scopes)

    def is_outside(self, site: Site) -> bool:
        """Whether a call's result is fairly taken for an outside answer."""
        known = [scope for target in site.targets for scope in self.effects.scopes_of(target)]
        if not known:
            # One like-named method that counts may well be the one that is meant.
            named = self.scopes(site) if site.name and len(self.names.project.having("methods", site.name)) < 3 else []
            return not any(
                _has_cap(scope) and (summary_of(scope).counts or len(scope.statements) <= 3) for scope in named
            )
        if self.worth_opening(site):
            return False
        natures = [self._nature(scope, _DEPTH) for scope in known]
        return any(nature.asks for nature in natures) and not any(_has_cap(scope) for scope in known)

    def callees(self, scope: Scope) -> Iterator[Scope | None]:
        """Yield the functions that a function plainly calls, and None for each call of unseen code."""
        if ("callees",) not in scope.memo:
            found: dict[Scope | None, None] = {}
            for call in summary_of(scope).calls:
                known = self.names.resolve(call.func, scope)
                found.update(dict.fromkeys(self.effects.scopes_of(known)))
                local = _LOCAL_METHODS if isinstance(call.func, ast.Attribute) else PURE_BUILTINS
                if last_name(call) not in local and any(isinstance(o, External | Expression) for o in options(known)):
                    found[None] = None
            scope.memo["callees",] = list(found)
        yield from scope.memo["callees",]

    def nature(self, scope: Scope) -> Nature:
        return self._nature(scope, _DEPTH)

    def _nature(self, scope: Scope, depth: int) -> Nature:
        if (scope, depth) not in self._natures:
            summary = summary_of(scope)
            found = [Nature(summary.counts, _raises_at_limit(scope), is_stub(scope))]
            for callee in self.callees(scope):
                found.append(self._nature(callee, depth - 1) if callee and depth else Nature(asks=True))
            self._natures[scope, depth] = Nature(*map(any, zip(*found, strict=True)))
        return self._natures[scope, depth]


def is_stub(scope: Scope) -> bool:
    """Whether a method only stands in for what a subclass will write."""
    body = [s for s in scope.body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
    if not body or all(isinstance(statement, ast.Pass) for statement in body):
        return True
    first = body[0]
    unimplemented = isinstance(first, ast.Raise) and first.exc and last_name(first.exc) == "NotImplementedError"
    return bool(unimplemented) or "abstractmethod" in scope.decorators


def _compared(node: ast.AST) -> Iterator[ast.expr]:
    """Yield the operands of the comparisons that may be of numbers."""
    for part in ast.walk(node):
        if isinstance(part, ast.Compare):
            sides = (part.left, *part.comparators)
            textual = any(isinstance(side, ast.Constant) and type(side.value) is not int for side in sides)
            if isinstance(part.ops[0], ast.Lt | ast.LtE | ast.Gt | ast.GtE) or (
                isinstance(part.ops[0], ast.Eq | ast.NotEq) and not textual
            ):
                yield from sides


def orders(node: ast.AST) -> bool:
    return any(_compared(node))


def _has_cap(scope: Scope) -> bool:
    """Whether a function is small, and compares or steps something: a budget, not a source of answers."""
    return len(scope.statements) <= _SMALL // 3 and (summary_of(scope).counts or orders(scope.node))


def _raises_at_limit(scope: Scope, *, arguments: bool = False) -> bool:
    """Whether a function raises or exits on comparing a count: one that its file steps, or one of its `arguments`."""
    given = {parameter.arg for parameter in scope.parameters if arguments}
    for statement in scope.statements if summary_of(scope).raises else ():
        if isinstance(statement, ast.If | ast.Assert):
            sides = [part for side in _compared(statement.test) for part in (getattr(side, "left", side),)]
            if any(getattr(side, "id", None) in given or _is_stepped(side, scope) for side in sides) and (
                isinstance(statement, ast.Assert)
                or isinstance(statement.body[-1], ast.Return)
                or summarise(scope, [*statement.body, *statement.orelse]).raises
            ):
                return True
    return False


@per_scope
def _returns_at_limit(scope: Scope) -> bool:
    """Whether a function steps a lasting count, and returns early on comparing one."""
    tests = (s.test for s in scope.statements if isinstance(s, ast.If) and isinstance(s.body[-1], ast.Return))
    sides = (side for test in tests for side in _compared(test) if not isinstance(side, ast.Name | ast.Constant))
    return summary_of(scope).counts and any(_is_stepped(side, scope) for side in sides)


def _is_stepped(node: ast.expr, scope: Scope) -> bool:
    key = (
        node.slice
        if isinstance(node, ast.Subscript)
        else node.args[0]
        if isinstance(node, ast.Call) and node.args
        else None
    )
    name = key.value if isinstance(key, ast.Constant) else last_name(node)
    text = scope.text if isinstance(node, ast.Name) and scope.owner(node.id) is scope else scope.module.text
    step = rf"{re.escape(str(name))}(['\"]?\]|\[\w+\])?\s*([+-]=|(=|['\"]:)[^=\n]*[+-] ?1\b)"
    return bool(name) and re.search(step, text) is not None
