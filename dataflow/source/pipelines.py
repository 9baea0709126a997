"""Read our own pipelines, and those of `agentscope.pipelines`, into the shapes that live ones have."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Set
from dataclasses import replace
from typing import Any, NamedTuple

from dataflow.errors import DataflowError, PipelineValueError
from dataflow.graph import Graph, Kind
from dataflow.graph.actions import Attempt, Call, Fail, Question, Split, placeholder
from dataflow.graph.gaps import UNKNOWN_OPERATORS, Gap, ReadPipeline
from dataflow.graph.lowering import lower
from dataflow.graph.shapes import (
    Branch,
    Chain,
    Detector,
    ForkJoin,
    Goto,
    Guard,
    Leaf,
    Limit,
    Policy,
    Repeat,
    Route,
    Select,
    Shape,
    Target,
    Terminal,
    Wiring,
)
from dataflow.source.builder_names import CLASSIC, FUNCTIONS, PARAMETERS, PIPELINE_WORDS
from dataflow.source.evaluation import containers, objects
from dataflow.source.evaluation.conditions import NEVER, Condition
from dataflow.source.evaluation.describing import Describer, label
from dataflow.source.evaluation.evaluator import Evaluator, Model, name_node
from dataflow.source.evaluation.values import (
    NONE,
    Arguments,
    Choice,
    Item,
    Items,
    Object,
    Site,
    Table,
    Unknown,
    Value,
    arms,
    constant,
)
from dataflow.source.graph_objects import GraphObject, fingerprint
from dataflow.syntax.known import Constant, Expression, External

# The attributes that decide how often a loop runs.
SETTINGS = ("max_loop", "condition_func", "break_func", "loop_body_operators", "stall")
_WIRES = {
    "add": ("name", "body"),
    "edge": ("a", "b"),
    "route": ("a", "func", "targets", "default"),
    "limit": ("a", "max_loop", "then"),
}
_STALL = {"repeats": Constant(3), "key": NONE, "then": NONE}
_PLACEHOLDER = External("dataflow.placeholder")


class _Wire(NamedTuple):
    method: str
    given: dict[str, Value]
    when: Condition
    site: Site
    many: bool


class _Unreadable(Exception):
    """Part of a pipeline's structure is not known."""


class _Stall(Model):
    """A call of `Stall`, which cannot be changed afterwards. `items` tell it from another."""

    def __init__(self, arguments: Arguments) -> None:
        self.site = arguments.site
        given = {**dict(zip(_STALL, arguments.args, strict=False)), **arguments.keywords}
        self.given = {name: given.get(name, default) for name, default in _STALL.items()}
        self.items = [Item(value) for value in self.given.values()]

    def attribute(self, name: str) -> Value:
        return self.given.get(name)


class Pipeline(GraphObject):
    """A call of a pipeline's constructor, or of its function form."""

    def __init__(self, evaluator: Evaluator, kind: str, arguments: Arguments, graph_objects: list[GraphObject]) -> None:
        super().__init__(evaluator, arguments.site)
        self._graph_objects = graph_objects
        graph_objects.append(self)
        self.kind = kind
        self.open = arguments.open
        self.given = {**dict(zip(PARAMETERS[kind], arguments.args, strict=False)), **arguments.keywords}
        self.wires: list[_Wire] = []

    def call(self, evaluator: Evaluator, method: str, arguments: Arguments) -> Value:
        if self.kind != "Topology" or method not in _WIRES:
            return None
        given = {**dict(zip(_WIRES[method], arguments.args, strict=False)), **arguments.keywords}
        self.wires.append(_Wire(method, given, evaluator.path, arguments.site, evaluator.repeating > 0))
        self.record_change(arguments.site)
        return self

    def copied(self, site: Site) -> Value:
        made = Pipeline(self.ev, self.kind, Arguments(site, [], self.given, self.open), self._graph_objects)
        made.wires += self.wires
        return made

    def attribute(self, name: str) -> Value:
        if name != "participants":
            return self.given.get(_parameter(name))
        if whole := self.given.get("operators") or self.given.get("branches"):
            return whole
        bodies = [body for key, body in self.given.items() if key.endswith(("body", "body_operators"))]
        bodies += [wire.given.get("body") for wire in self.wires if wire.method == "add"]
        return Items(self.site, [Item(body) for body in bodies]) if bodies else None

    def assign(self, evaluator: Evaluator, name: str, value: Value) -> None:
        name = _parameter(name)
        if name in self.given or name in (*PARAMETERS[self.kind], "max_loop", "on_max_loop", "stall", "retries"):
            # It may have run before the change, so both values count.
            earlier = evaluator.question((self, name, value), self.site)
            self.given[name] = Choice([(earlier, self.given.get(name, NONE)), (~earlier, value)])

    def parts(self) -> list[Pipeline]:
        """Return the pipelines that are its bodies."""
        values = [*self.given.values(), *(value for wire in self.wires for value in wire.given.values())]
        values += [v.given["then"] for v in self.ev.reachable(values, deep=False) if isinstance(v, _Stall)]
        hidden = {id(v.base) for v in self.ev.reachable(values, deep=False) if _overrides(self.ev, v)}
        return [v for v in self.ev.reachable(values, deep=False) if isinstance(v, Pipeline) and id(v) not in hidden]

    def imprecision(self) -> tuple[int, ...]:
        guards = [self.given.get(name) for name in ("condition_func", "break_func", "case_operators", "stall")]
        guards += [value for wire in self.wires for name, value in wire.given.items() if name != "max_loop"]
        return (sum(isinstance(guard, Unknown) and guard.given for guard in guards),)

    def signature(self) -> Hashable:
        key = ("signature", self)
        if key not in self.ev.memo:
            self.ev.memo[key] = None  # Ends a pipeline that contains itself.
            values = [*self.given.values(), *(value for wire in self.wires for value in wire.given.values())]
            self.ev.memo[key] = hash((tuple(site.node for site in self.sites), tuple(map(fingerprint, values))))
        found: Hashable = self.ev.memo[key]
        return found

    def graph(self) -> Graph:
        name: Value = self.given.get("name")
        title = name.value if constant(name, str) else self.default_name()
        shapes = _Shapes(self)
        try:
            graph = lower(self, shapes.describe, title)
        except DataflowError as error:
            shapes.gaps.append(Gap(self.site.position, str(error)))
            graph = lower(self, lambda _: shapes.opaque(self, self.site), title)
        return replace(graph, context=ReadPipeline(tuple(shapes.gaps)))


def _parameter(attribute: str) -> str:
    return f"{attribute}s" if attribute.endswith("_body_operator") else attribute


def _overrides(ev: Evaluator, value: Value) -> bool:
    return isinstance(value, Object) and objects.member(ev, value.cls, "__call__") is not None


class Pipelines:
    """The library of pipelines. It collects those that evaluated code makes."""

    packages: tuple[str, ...] = ("dataflow", "agentscope")
    words: Set[str] = PIPELINE_WORDS | {"Topology"}

    def __init__(self, graph_objects: list[GraphObject]) -> None:
        self.graph_objects = graph_objects

    def constant(self, name: str) -> Value:
        last = self._member(name)
        if last in ("START", "END"):
            return Constant(Terminal(last))
        return _PLACEHOLDER if last == "placeholder" else None

    def call(self, evaluator: Evaluator, name: str, arguments: Arguments) -> Value:
        last = self._member(name)
        if last == "Stall" and name.startswith("dataflow.") and not arguments.open:
            return _Stall(arguments)
        kind = FUNCTIONS.get(last, last)
        if kind not in (PARAMETERS if name.startswith("dataflow.") else CLASSIC):
            return None
        made = Pipeline(evaluator, kind, arguments, self.graph_objects)
        return evaluator.unknown(arguments.site) if last in FUNCTIONS else made

    def adopt(self, evaluator: Evaluator, owner: Unknown, method: str, arguments: Arguments) -> Value:
        return None

    def _member(self, name: str) -> str:
        return name.rpartition(".")[2] if name.startswith(("dataflow.", "agentscope.pipelines.")) else ""


class _Shapes:
    """Unfolds the bodies of one outermost pipeline."""

    def __init__(self, root: Pipeline) -> None:
        self.ev = root.ev
        self.within = (
            root.created_when & ~root.ev.raised
            if root.created_when & ~root.ev.raised is not NEVER
            else root.created_when
        )
        self.describer = Describer(self.ev, self.within)
        self.site = root.site
        self.gaps: list[Gap] = []

    def describe(self, body: Value) -> Shape:
        if isinstance(body, Shape):
            return body
        options = arms(body, self.within) or arms(body)
        if len(options) > 1:
            return self._either(options[0][0], options[0][1], Choice(options[1:]))
        body = options[0][1]
        if isinstance(body, Object) and isinstance(body.base, Pipeline) and not _overrides(self.ev, body):
            body = body.base
        if isinstance(body, Pipeline):
            self.site = body.site
            try:
                return self._pipeline(body)
            except _Unreadable as error:
                self.gaps.append(Gap(error.args[0].position, error.args[1]))
                return self.opaque(body, body.site)
        if isinstance(body, Items):
            items = [item for item in body.items if item.when & self.within is not NEVER]
            if not items:
                return Leaf("empty body", Fail(PipelineValueError, "No operators provided"))
            return Chain([self._item(item, body.site) for item in items])
        return Leaf("placeholder", Call(placeholder)) if body == _PLACEHOLDER else self.opaque(body, self.site)

    def opaque(self, body: Value, site: Site) -> Leaf:
        name = body.kind if isinstance(body, Pipeline) else label(body, site)
        return Leaf(name, Call(self.describer.known(body, site)))

    def _item(self, item: Item, site: Site) -> Value:
        if item.many:
            # It may stand for no operator or for many, so nothing that it does can be counted on.
            inner = [v for v in self.ev.reachable([item.value], deep=False) if isinstance(v, Pipeline)]
            each = Leaf(f"each of {site.text}", Call(Expression(name_node(UNKNOWN_OPERATORS), site.frame.scope)))
            if isinstance(item.value, Unknown) and not inner:
                return each
            return Chain([each, self._either(self.ev.question(item, site), item.value, _PLACEHOLDER), each])
        return item.value if self.within.implies(item.when) else self._either(item.when, item.value, _PLACEHOLDER)

    def _either(self, when: Condition, then: Value, otherwise: Value) -> Shape:
        tests = [test.text for test in when.tests() if test not in self.within.tests()]
        guard = Guard(Expression(name_node("<builder>"), self.site.frame.scope), f"built with {', '.join(tests)}")
        return Branch(guard, then, otherwise)

    def _guard(self, func: Value, site: Site) -> Guard:
        return Guard(self.describer.known(func, site), label(func, site))

    def _plain(self, value: Value, site: Site, default: Any = None) -> Any:
        """Return a number or None as it is, and anything else as a description."""
        if value is None:
            return default
        known = self.describer.known(value, site)
        return known.value if constant(known, (int, float, type(None))) else known  # type: ignore[attr-defined]

    def _pipeline(self, pipeline: Pipeline) -> Shape:
        site, get = pipeline.site, pipeline.given.get
        place: dict[str, Any] = {"name": get("name").value if constant(get("name"), str) else None}  # type: ignore[union-attr]
        place["position"] = site.position
        needed = PARAMETERS[pipeline.kind][: 1 if pipeline.kind in _ONE_NEEDED else 2]
        if pipeline.kind != "Topology" and (pipeline.open or not all(map(get, needed))):
            raise _Unreadable(site, f"the arguments of this {pipeline.kind} are not known")

        def plain(name: str, default: Any = None) -> Any:
            return self._plain(get(name), site, default)

        def optional(name: str) -> Value:
            return None if get(name, NONE) == NONE else get(name)

        match pipeline.kind:
            case "SequentialPipeline":
                return Chain([get("operators")], **place)
            case "IfElsePipeline":
                bodies = get("if_body_operators"), get("else_body_operators", _PLACEHOLDER)
                return Branch(self._guard(get("condition_func"), site), *bodies, **place)
            case "SwitchPipeline":
                cases = self._mapping(get("case_operators"), site)
                default = get("default_operators", _PLACEHOLDER)
                return Select(self._guard(get("condition_func"), site), cases, default, **place)
            case "ForLoopPipeline" | "WhileLoopPipeline":
                cap = plain("max_loop")
                if pipeline.kind == "ForLoopPipeline":
                    place["stop"] = get("break_func") and self._guard(get("break_func"), site)
                    if cap is None or isinstance(cap, float):
                        return Leaf("bad max_loop", Fail(TypeError, "max_loop must be an integer"))
                else:
                    place["condition"] = self._guard(get("condition_func") or self._never(site), site)
                place["stall"] = self._detector(get("stall", NONE), site)
                return Repeat(get("loop_body_operators"), cap, on_cap=optional("on_max_loop"), **place)
            case "Step":
                errors = plain("retry_on", Exception)
                attempt = Attempt(plain("input"), plain("retries", 0), errors, plain("backoff", 0), plain("timeout"))
                return Policy(get("body"), attempt, plain("output"), **place)
            case "ParallelPipeline" | "MapPipeline":
                copy = plain("copy", External("copy.deepcopy"))
                split = Split(plain("items"), copy, plain("max_workers"), plain("max_items"))
                items = [Item(get("body"))] if get("body") else containers.members(self.ev, get("branches"), site)
                return ForkJoin(
                    [self._item(item, site) for item in items] or [_PLACEHOLDER], split, plain("merge"), **place
                )
            case "Ask":
                question = Question(plain("question"), plain("apply"))
                return Leaf(place["name"] or "ask", question, Kind.ASK, site.position)
        return Wiring(*self._wires(pipeline), **place)

    def _detector(self, stall: Value, site: Site) -> Detector | None:
        """Return one detector that may do whatever any of the values of a `stall=` does."""
        options = arms(stall, self.within) or arms(stall)
        if all(option == NONE for _, option in options):
            return None

        def field(name: str) -> Value:
            found = []
            for when, option in options:
                if isinstance(option, _Stall):
                    found += arms(option.given[name], when)
                else:
                    found.append((when, NONE if option == NONE else self.ev.unknown(site, option)))
            if all(value == NONE for _, value in found):
                return None
            found = [(when, _PLACEHOLDER if value == NONE else value) for when, value in found]
            return found[0][1] if len(found) == 1 else Choice(found)

        key = field("key")
        repeats = field("repeats")
        return Detector(
            repeats.value if constant(repeats, int) else "several", key and self._guard(key, site), field("then")
        )

    def _never(self, site: Site) -> Value:
        """Return the default condition of a while loop, as a function that the prover can read."""
        node = ast.parse("lambda i, x: False", mode="eval").body
        for part in ast.walk(node):
            ast.copy_location(part, site.node)
        found = self.ev.value(node, site.frame)
        found.name = Constant("never_run")
        return found

    def _mapping(self, table: Value, site: Site) -> dict[Any, Value]:
        entries = containers.entries(self.ev, table) if isinstance(table, Table) else None
        if entries is None or not all(constant(key) for key, _ in entries):
            raise _Unreadable(site, "the keys of this mapping are not known")
        return {key.value: item.value for key, item in entries}

    def _wires(self, topology: Pipeline) -> tuple[dict[str, Any], dict[Target, Goto | Route], dict[str, Limit]]:
        bodies: dict[str, Any] = {}
        ways: dict[Target, list[tuple[Condition, Goto | Route]]] = {}
        limits: dict[str, Limit] = {}
        for wire in topology.wires:
            site, get = wire.site, wire.given.get
            if wire.when & self.within is NEVER:
                continue
            if wire.many:
                raise _Unreadable(site, "it is wired in a loop over something that is not known")
            name = _target(get("name") or get("a"), site)
            if wire.method == "add":
                earlier = bodies.get(str(name))
                bodies[str(name)] = (
                    Choice([(wire.when, get("body")), (~wire.when, earlier)]) if earlier else get("body")
                )
            elif wire.method == "edge":
                options = arms(get("b"), wire.when)
                ways.setdefault(name, []).extend((when, Goto(_target(b, site), site.position)) for when, b in options)
            elif wire.method == "route":
                targets = {key: _target(value, site) for key, value in self._mapping(get("targets"), site).items()}
                default = None if get("default", NONE) == NONE else _target(get("default"), site)
                route = Route(self._guard(get("func"), site), targets, default, site.position)
                ways.setdefault(name, []).append((wire.when, route))
            elif not self.within.implies(wire.when):
                raise _Unreadable(site, "this limit is set only under a condition")
            else:
                then = _target(get("then", Constant(Terminal.END)), site)
                stall = self._detector(get("stall", NONE), site)
                limits[str(name)] = Limit(self._plain(get("max_loop"), site), then, site.position, stall)
        chosen = {name: self._way(options, topology.site) for name, options in ways.items()}
        named = {*chosen, *limits, *(limit.then for limit in limits.values())}
        for way in chosen.values():
            named.update(
                [way.target] if isinstance(way, Goto) else [*way.targets.values(), way.default or Terminal.END]
            )
        if odd := (named - {*bodies, *Terminal}) | ({*bodies, Terminal.START} - {*chosen}):
            raise _Unreadable(
                topology.site, f"{min(map(str, odd))} is not both added and wired in the code that is seen"
            )
        return bodies, chosen, limits

    def _way(self, options: list[tuple[Condition, Goto | Route]], site: Site) -> Goto | Route:
        """Return the one way out of a node, or a route among the plain edges that the builder chose from."""
        if len(options) == 1:
            return options[0][1]
        targets = {index: way.target for index, (_, way) in enumerate(options) if isinstance(way, Goto)}
        if len(targets) < len(options):
            raise _Unreadable(site, "a node has one route or another, under a condition")
        branch = self._either(options[0][0], None, None)
        assert isinstance(branch, Branch)
        return Route(branch.guard, targets, None, options[-1][1].position)


_ONE_NEEDED = ("SequentialPipeline", "WhileLoopPipeline", "Step", "ParallelPipeline", "Ask")


def _target(value: Value, site: Site) -> Target:
    if not constant(value, (str, Terminal)):
        raise _Unreadable(site, "the name of a node is not known")
    found: Target = value.value
    return found
