"""What the front ends for libraries have in common."""

from __future__ import annotations

import ast
from collections.abc import Hashable

from dataflow.graph import Graph, Position
from dataflow.source.evaluation.evaluator import Evaluator, Model
from dataflow.source.evaluation.values import Bound, Closure, Object, Site, Value, arms, constant
from dataflow.syntax import limits
from dataflow.syntax.modules import Scope
from dataflow.syntax.trees import last_name, targets


class GraphObject(Model):
    """Something that evaluated code builds, and that becomes a graph.

    `sites` are the calls that made and changed it, and `scopes` the functions that were running meanwhile.
    """

    def __init__(self, evaluator: Evaluator, site: Site) -> None:
        self.ev = evaluator
        self.site = site
        self.created_when = evaluator.path
        self.creators = frozenset(evaluator.stack)
        self.sites: list[Site] = [site]
        self.scopes: set[Scope] = set(evaluator.stack)

    def record_change(self, site: Site) -> None:
        self.sites.append(site)
        self.scopes.update(self.ev.stack)

    @property
    def anchor(self) -> Position:
        """A place in the one file that reports it."""
        return self.site.position

    def imprecision(self) -> tuple[int, ...]:
        """Count, gravest first, the things that a caller of the code that built it might know better."""
        raise NotImplementedError

    def signature(self) -> Hashable:
        """Return something that is equal for two graph objects only if they give the same graph."""
        raise NotImplementedError

    def absorb(self, other: GraphObject) -> None:
        """Take over what is known of the use of a graph object that this one replaces."""

    def graph(self) -> Graph | None:
        """Return its graph, or None if it has none of its own."""
        raise NotImplementedError

    def default_name(self) -> str:
        """Name it after the function that builds it, or else after its variable."""
        scope = self.site.frame.scope
        if scope.is_function:
            return scope.qualname
        for statement in scope.statements:
            for target, value in targets(statement):
                if value is not None and any(node is self.site.node for node in ast.walk(value)):
                    return last_name(target)
        return last_name(self.site.node)


def _family(method: Bound) -> Hashable:
    """Tell apart subclasses that share a method, unless they add nothing that it could call."""
    cls, owner = method.args[0].cls.scope, getattr(getattr(method.func, "scope", None), "parent", None)
    overrides = owner is not None and any(f".{name}" in owner.text for name in cls.bindings if name != "__init__")
    return cls if cls is not owner and overrides else None


def fingerprint(value: Value, depth: int = 0) -> Hashable:
    """Return what tells two values apart, leaving out which evaluation made them."""
    options = [arm for _, arm in arms(value)]
    if len(options) > 1:
        return tuple(fingerprint(arm, depth) for arm in options)
    if value is None or depth > limits.FINGERPRINT_DEPTH:
        return None
    if isinstance(value, Closure):
        near = value.frame.vars if value.frame.scope.is_function else {}
        used = {name: v for name, v in near.items() if name in value.scope.text and not isinstance(v, Model)}
        return value.scope, tuple(fingerprint(v, depth + 2) for v in (*used.values(), *value.defaults.values()))
    if isinstance(value, Bound):
        if value.method and isinstance(value.args[0], Object):
            return fingerprint(value.func, depth + 1), _family(value)
        return tuple(fingerprint(v, depth + 1) for v in (value.func, *value.args, *value.keywords.values()))
    if isinstance(value, GraphObject):
        return value.signature()
    if isinstance(value, Object):
        return value.cls
    if constant(value):
        return repr(value.value)
    parts = getattr(value, "items", None) or list(getattr(value, "entries", {}).values())
    return tuple(fingerprint(item.value, depth + 1) for item in parts), tuple(
        fingerprint(key, depth + 1) for key in getattr(value, "entries", ())
    )
