"""Decide which code to evaluate, so that each pipeline and state graph in a file is built once and whole.

A file's own code goes first, from the outermost callers in. A builder that other files call too is then
evaluated alone, with unknown arguments; if its structure depends on those, it is evaluated from its callers.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from functools import cache

from dataflow.errors import fault
from dataflow.graph import Graph, Position
from dataflow.graph.channels import StateModel, View
from dataflow.graph.gaps import Gap, ReadPipeline
from dataflow.graph.networks import Link, lower_network
from dataflow.graph.shapes import Terminal
from dataflow.source import pipelines
from dataflow.source.builder_names import LANGGRAPH_WORDS, WIRING, building_words
from dataflow.source.evaluation import objects
from dataflow.source.evaluation.conditions import TooComplex
from dataflow.source.evaluation.interpreter import Interpreter
from dataflow.source.evaluation.values import Arguments, Bound, Closure, Object, Site, Type
from dataflow.source.graph_objects import GraphObject
from dataflow.source.langgraph import library
from dataflow.source.langgraph.builders import Builder
from dataflow.source.langgraph.node_values import RUNNING
from dataflow.syntax import limits
from dataflow.syntax.modules import Module, Scope
from dataflow.syntax.names import Names
from dataflow.syntax.trees import CONSTRUCTORS, last_name, targets, walk

# A function to evaluate and, for a method, the class of its object.
_Root = tuple[Scope, Scope | None]


def built_graphs(module: Module, names: Names, *, as_called: bool = False) -> Iterator[Graph]:
    """Yield the graph of each pipeline and `StateGraph` that a file wires. One that fails is only a gap.

    A proof must hold for any caller of a helper. With `as_called`, which is for pictures, a helper's pipelines are
    those that the file's own calls build, and its parameters do not show as operators.
    """
    words = building_words(module)
    if not words:
        return
    session = _Session(module, names, words)
    try:
        graph_objects = session.graph_objects_of_module(as_called)
    except Exception as error:
        # What was built so far may lack edges or calls, so none of it can be proved.
        module.project.forget()
        scope = next(iter(session.wiring), module.scope)
        is_state_graph = not words.isdisjoint(LANGGRAPH_WORDS | WIRING)
        yield _unread(scope.qualname, module.position(scope.node), error, is_state_graph=is_state_graph)
        return
    for graph_object in graph_objects:
        try:
            graph = graph_object.graph()
        except Exception as error:
            module.project.forget()
            graph = _unread(
                graph_object.default_name(),
                graph_object.anchor,
                error,
                is_state_graph=isinstance(graph_object, Builder),
            )
        if graph is not None:
            yield graph


def _unread(name: str, position: Position, error: Exception, *, is_state_graph: bool) -> Graph:
    """Return an empty graph with a gap that says why there is no more."""
    gaps = (Gap(position, "its wiring depends on too many tests" if isinstance(error, TooComplex) else fault(error)),)
    links = [Link(Terminal.START, Terminal.END)]
    if is_state_graph:
        return lower_network(name, {}, links, position, "langgraph", StateModel({}, View("unknown"), False, gaps=gaps))
    return lower_network(name, {}, links, position, "pipeline", ReadPipeline(gaps))


class _Session:
    def __init__(self, module: Module, names: Names, words: set[str]) -> None:
        self.module = module
        self.names = names
        self.graph_objects: list[GraphObject] = []
        self.ev = Interpreter(names, [library.LangGraph(self.graph_objects), pipelines.Pipelines(self.graph_objects)])
        self.called = cache(_called)
        self.instances: dict[Scope, Object] = {}
        self.tried: set[_Root] = set()
        self.scopes = [scope for scope in module.scope.descendants() if scope.is_function]
        for scope in module.scope.descendants():
            aliases = (b.value for found in scope.bindings.values() for b in found if isinstance(b.value, ast.alias))
            words |= {alias.asname for alias in aliases if alias.asname and alias.name in words}
        words |= {s.name for s in module.scope.descendants() if s.is_class and not words.isdisjoint(_bases(s))}
        self.wiring = [s for s in self.scopes if any(w in s.text for w in words) and self.called(s) & words]

    def graph_objects_of_module(self, as_called: bool) -> list[GraphObject]:
        self.ev.execute(self.module.scope)
        users = self._users()
        inner = {name for scope in users for name in self.called(scope) if name != scope.name}
        for scope in sorted(users, key=lambda scope: _name(scope) in inner):
            if not self.ev.entered[scope]:
                self._run(scope)
        for scope in self.wiring:
            if not (as_called and self._builds_pipelines(scope)):
                self._generalise(scope)
        for scope in self.wiring:
            self._complete(scope)
        for scope in self.wiring:
            self._specialise(scope)
        nested = {
            part for p in self.graph_objects if isinstance(p, pipelines.Pipeline) for part in p.parts() if part is not p
        }
        found: dict[Hashable, GraphObject] = {}
        for graph_object in self.graph_objects:
            if (
                graph_object.anchor.path == self.module.path
                and graph_object not in nested
                and not self._is_superseded(graph_object)
            ):
                kept = found.setdefault(graph_object.signature(), graph_object)
                if kept is not graph_object:
                    kept.absorb(graph_object)
        return sorted(found.values(), key=lambda graph_object: graph_object.anchor)

    def _builds_pipelines(self, scope: Scope) -> bool:
        return all(
            isinstance(graph_object, pipelines.Pipeline)
            for graph_object in self.graph_objects
            if scope in graph_object.creators
        )

    def _users(self) -> list[Scope]:
        """Return the file's functions that wire or change a graph, lead to that, or may call a compiled one."""
        found = dict.fromkeys(self.wiring)
        setting = (scope for scope in self.scopes if any(f".{name} " in scope.text for name in pipelines.SETTINGS))
        found |= dict.fromkeys(scope for scope in setting if _assigns(scope, pipelines.SETTINGS))
        for _ in range(limits.BUILDER_LEVELS):
            words = {_name(scope) for scope in found}
            found |= dict.fromkeys(s for s in self.scopes if any(w in s.text for w in words) and self.called(s) & words)
        if "compile" in self.module.outline.words:
            holders = _graph_names(self.module, {_name(scope) for scope in found} | {"compile"})
            for scope in (scope for scope in self.scopes if any(holder in scope.text for holder in holders)):
                is_run = any(f"{holder}.{method}(" in scope.text for holder in holders for method in RUNNING)
                if is_run or _handed(scope) & holders:
                    found[scope] = None
        return list(found)

    def _run(self, scope: Scope, cls: Scope | None = None) -> list[GraphObject]:
        """Evaluate a function with unknown arguments, a method on an instance of `cls`; return what that made."""
        ev, count, parent = self.ev, len(self.graph_objects), scope.parent
        if parent is None:
            ev.execute(scope)
        elif (scope, cls or parent) not in self.tried:
            self.tried.add((scope, cls or parent))
            outer = parent.parent if parent.is_class and parent.parent else parent
            if outer.is_function and not ev.entered[outer]:
                self._run(outer)
            with ev.isolated():
                self._call(scope, parent, cls or parent)
        return self.graph_objects[count:]

    def _call(self, scope: Scope, parent: Scope, cls: Scope) -> None:
        ev = self.ev
        site = Site(scope.node, ev.frame_of(parent))
        callee: object = None
        if parent.is_class:
            entered = ev.entered[scope]
            owner = objects.type_of(ev, cls)
            this = owner if not scope.receiver or "classmethod" in scope.decorators else self._instance(owner, site)
            if ev.entered[scope] > entered:
                return
            objects.member(ev, Type(parent, objects.type_of(ev, parent).frame), scope.name)
            callee = ev.closures.get(scope)
            callee = Bound(callee, (this,), method=True) if callee and scope.receiver else callee
        else:
            if scope not in ev.closures:
                ev.define(scope.node, site.frame)  # type: ignore[arg-type]
            callee = ev.closures[scope]
        if isinstance(callee, Closure | Bound):
            ev.call(callee, Arguments(site, open=True))

    def _instance(self, cls: Type, site: Site) -> Object:
        if cls.scope not in self.instances:
            made = objects.construct(self.ev, cls, Arguments(site, open=True))
            made = made if isinstance(made, Object) else Object(cls, site)
            made.attributes = {name: v for name, v in made.attributes.items() if self.ev.is_final(name, v)}
            made.exact = len(self.names.classes.family(cls.scope)) == 1
            self.instances[cls.scope] = made
        return self.instances[cls.scope]

    def _generalise(self, scope: Scope) -> None:
        """Put one build with unknown arguments in the place of those with known ones, where those are not all."""
        assert scope.parent is not None
        made = [graph_object for graph_object in self.graph_objects if scope in graph_object.creators]
        name = scope.parent.name if scope.parent.is_class else scope.name
        shared = any(other is not self.module for other in self.module.project.having("words", name))
        if not made or not scope.parameters:
            return
        is_handed = not scope.receiver and any(name in _handed(one) for one in self.module.scope.descendants(name))
        if not (shared or is_handed or self.ev.entered[scope] > 1):
            return
        made = [
            graph_object
            for graph_object in made
            if not any(self._overrides(cls, scope) for cls in _owners(graph_object))
        ]
        general = self._run(scope)
        if any(any(graph_object.imprecision()) for graph_object in general):
            self._drop(general)
            return
        for graph_object in general:
            sites = {site.node for site in graph_object.sites}
            same = [
                p for p in made if p.site.node is graph_object.site.node and {site.node for site in p.sites} <= sites
            ]
            for special in same:
                graph_object.absorb(special)
            self._drop(same)

    def _complete(self, scope: Scope) -> None:
        """Evaluate a function from its callers and for its subclasses, while alone it gives only part of a graph."""
        frontier: list[_Root] = [(scope, None)]
        roots, seen = list(self._variants(scope)), {scope}
        for _ in range(limits.BUILDER_LEVELS + 1):
            partial = [
                p
                for p in self.graph_objects
                if scope in p.scopes and any(p.imprecision()) and not self._is_superseded(p)
            ]
            if not any(graph_object.anchor.path == self.module.path for graph_object in partial):
                return
            for root, cls in roots:
                self._run(root, cls)
            callers = (caller for callee, cls in frontier for caller in self._callers(callee, cls))
            frontier = roots = list(dict.fromkeys(caller for caller in callers if caller[0] not in seen))[
                : limits.BUILDER_CALLERS
            ]
            seen.update(root for root, _ in roots)

    def _specialise(self, scope: Scope) -> None:
        """Evaluate a method for each subclass that replaces something that it may use, unless that has been done."""
        made = [p for p in self.graph_objects if scope in p.scopes and p.anchor.path == self.module.path]
        done = {cls for graph_object in made for cls in _owners(graph_object)}
        for root, cls in self._variants(scope) if made else ():
            if cls and cls not in done and self._overrides(cls, scope):
                self._run(root, cls)

    def _overrides(self, cls: Scope, method: Scope) -> bool:
        """Whether a class inherits a method, and replaces a member that the method's own class uses."""
        ancestry, base = self.names.classes.ancestry, method.parent
        if base is None or base not in ancestry(cls):
            return False
        added = [one for one in ancestry(cls) if isinstance(one, Scope) and one not in ancestry(base)]
        names = {name for one in added for name in one.bindings if name not in CONSTRUCTORS}
        return any(f".{name}" in base.text for name in names)

    def _is_superseded(self, graph_object: GraphObject) -> bool:
        """Whether the code that built a graph object has also built one that is more complete."""
        sites = {site.node for site in graph_object.sites}
        return any(
            other.imprecision() < graph_object.imprecision()
            for other in self.graph_objects
            if graph_object.scopes <= other.scopes and any(site.node in sites for site in other.sites)
        )

    def _variants(self, scope: Scope) -> Iterator[_Root]:
        """Yield a method with each subclass that inherits it."""
        if scope.parent is not None and scope.receiver:
            for cls in self.names.classes.family(scope.parent)[1 : limits.BUILDER_CALLERS + 1]:
                yield scope, cls

    def _callers(self, callee: Scope, cls: Scope | None) -> Iterator[_Root]:
        """Yield the scopes that call a function by name: a method's own class and its bases first."""
        parent, name = callee.parent, _name(callee)
        if parent is None:
            return
        inherited: list[_Root] = []
        if parent.is_class and name == callee.name:
            for member in [cls] if cls else self.names.classes.family(parent)[: limits.BUILDER_CALLERS]:
                for base in self.names.classes.ancestry(member):
                    methods = base.descendants(name) if isinstance(base, Scope) and name in base.text else ()
                    inherited += [(m, member) for m in methods if m.parent is base and name in self.called(m)]
        yield from inherited
        # Without its class, a base's method would lead on to the graph of every other subclass.
        known = {method for method, _ in inherited}
        if len(self.module.project.having("methods", name)) > 1:
            return  # Many classes have a method of this name.
        modules = self.module.project.having("words", name)
        for module in sorted(modules, key=lambda module: "test" in module.parts[-1])[: limits.BUILDER_CALLERS]:
            for scope in module.scope.descendants(name):
                if not scope.is_class and scope not in known and name in self.called(scope):
                    yield scope, None

    def _drop(self, graph_objects: list[GraphObject]) -> None:
        self.graph_objects[:] = [
            graph_object for graph_object in self.graph_objects if graph_object not in graph_objects
        ]


def _name(scope: Scope) -> str:
    """Return the name by which a function is called: a constructor's is its class's."""
    return scope.parent.name if scope.name in CONSTRUCTORS and scope.parent else scope.name


def _bases(cls: Scope) -> list[str]:
    return [last_name(base) for base in getattr(cls.node, "bases", ())]


def _assigns(scope: Scope, attributes: tuple[str, ...]) -> bool:
    assigned = (target for statement in scope.statements for target, _ in targets(statement))
    return any(isinstance(target, ast.Attribute) and target.attr in attributes for target in assigned)


def _called(scope: Scope) -> set[str]:
    found = set()
    for node in walk(scope.body):
        if isinstance(node, ast.Call):
            found.add(last_name(node.func))
        elif isinstance(node, ast.Lambda):
            found |= _called(scope.child(node))
    return found


def _handed(scope: Scope) -> set[str]:
    """Return the names and attributes that a scope reads, other than to call them."""
    nodes = list(walk(scope.body))
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    read = (node for node in nodes if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load))
    found = {last_name(node) for node in read if node not in callees}
    return found.union(*(_handed(scope.child(node)) for node in nodes if isinstance(node, ast.Lambda)))


def _owners(graph_object: GraphObject) -> set[Scope]:
    """Return the classes of the objects whose methods built a graph object."""
    receivers = (site.frame.vars.get(site.frame.scope.receiver or "") for site in graph_object.sites)
    return {one.cls.scope for one in receivers if isinstance(one, Object)}


def _graph_names(module: Module, creators: set[str]) -> set[str]:
    """Return the names that a file gives to the results of some functions, and those functions' own."""
    found = set(creators)
    for node in ast.walk(module.scope.node):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            calls = (last_name(part.func) for part in ast.walk(node.value) if isinstance(part, ast.Call))
            if not creators.isdisjoint(calls):
                found.update(map(last_name, node.targets if isinstance(node, ast.Assign) else [node.target]))
    return found
