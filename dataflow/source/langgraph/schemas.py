"""Read a graph's state: its channels, and the values and limits that visible calls give it."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, Literal

from dataflow.graph.channels import DEFAULT_RECURSION_LIMIT, Builtin, Channel, RecursionLimit, Start, View
from dataflow.source.evaluation import objects
from dataflow.source.evaluation.conditions import ALWAYS
from dataflow.source.evaluation.describing import Describer
from dataflow.source.evaluation.evaluator import Evaluator
from dataflow.source.evaluation.values import (
    NONE,
    Bound,
    Closure,
    Frame,
    Items,
    Object,
    Site,
    Table,
    Type,
    Unknown,
    Value,
    arms,
    constant,
)
from dataflow.source.langgraph.builders import Builder, Run
from dataflow.source.langgraph.parts import Command
from dataflow.syntax.classes import annotated_types
from dataflow.syntax.known import Class, Constant, Expression, External
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import dotted, last_name

Style = Literal["keys", "attributes", "model", "unknown"]

_MAX_ALIASES = 8
_KINDS = {"int": "int", "float": "float", "bool": "bool", "str": "str", "list": "list", "dict": "dict", "set": "set"}
_KINDS |= {"sequence": "list", "mapping": "dict"}
_MANAGED = {"RemainingSteps": Builtin.REMAINING_STEPS, "IsLastStep": Builtin.IS_LAST_STEP}
_MESSAGES = {"messages": Channel(Builtin.MESSAGES, "list")}
_PLAIN_BASES = ("TypedDict", "BaseModel", "Generic", "builtins.dict", "builtins.object", "ABC")
_MESSAGE_BASES = ("MessagesState", "AgentState", "AgentStatePydantic", "CopilotKitState")


class Schemas:
    """The channels of one graph. Each class that a node or router takes its state as adds its own."""

    def __init__(self, ev: Evaluator, describer: Describer) -> None:
        self.ev = ev
        self.describer = describer
        self.channels: dict[str, Channel] = {}
        self.closed = True

    def add(self, schema: Value) -> View:
        """Add the channels of a schema, and return how a node that takes it sees the state."""
        others, closed = self.channels, self.closed
        self.channels, self.closed = {}, True
        style = self._read(schema)
        keys = frozenset(self.channels) if self.closed else None
        self.closed &= closed
        self.channels |= {name: c for name, c in others.items() if c.reducer or not self.channels.get(name, c).reducer}
        if not isinstance(schema, Type):
            return View(style, keys)
        bases = self.ev.names.classes.ancestry(schema.scope)
        if style == "attributes" and any(str(base).endswith("BaseModel") for base in bases):
            style = "model"
        changed = {name for base in bases if isinstance(base, Scope) for name in _validated(base)}
        return View(style, keys, Class(schema.scope), frozenset(self.channels if "*" in changed else changed))

    def _read(self, schema: Value) -> Style:
        if is_dict(schema):
            self.closed = False
            return "keys"
        if isinstance(schema, Table) and isinstance(schema.site.node, ast.Dict):
            for key, node in zip(schema.site.node.keys, schema.site.node.values, strict=True):
                if isinstance(key, ast.Constant):
                    self._channel(str(key.value), node, schema.site.frame, None)
            return "keys"
        if isinstance(schema, External):
            return self._unseen(schema.name)
        if not isinstance(schema, Type):
            self.closed = False
            return "unknown"
        bases = [base for base in self.ev.names.classes.ancestry(schema.scope) if isinstance(base, str)]
        for name, (statement, frame) in objects.fields(self.ev, schema).items():
            self._channel(name, statement.annotation, frame, objects.default_of(self.ev, statement, frame))
        styles = [self._unseen(base) for base in bases if not base.endswith(_PLAIN_BASES)]
        if "keys" in styles or any(base.endswith(("TypedDict", "builtins.dict")) for base in bases):
            return "keys"
        return "attributes" if objects.is_record(self.ev, schema) or not styles else "unknown"

    def _unseen(self, name: str) -> Style:
        if name.endswith(_MESSAGE_BASES) and name.startswith(("langgraph.", "langchain.", "copilotkit.")):
            self.channels = _MESSAGES | self.channels
            return "attributes" if name.endswith("Pydantic") else "keys"
        self.closed = False
        return "unknown"

    def _channel(self, name: str, annotation: ast.expr, frame: Frame, default: Value) -> None:
        annotation, frame = expanded(self.ev, annotation, frame)
        while isinstance(annotation, ast.Subscript) and last_name(annotation) in ("Required", "NotRequired"):
            annotation, frame = expanded(self.ev, annotation.slice, frame)
        reducer: Any = _MANAGED.get(last_name(annotation))
        metadata: list[tuple[ast.expr, Frame]] = []
        for _ in range(_MAX_ALIASES):
            if isinstance(annotation, ast.Subscript) and last_name(annotation) == "Annotated":
                first, *rest = getattr(annotation.slice, "elts", [annotation.slice])
                metadata[:0] = [(part, frame) for part in rest]
                annotation, frame = expanded(self.ev, first, frame)
        if metadata:
            # A reducer counts only in the last place, but a class of channel does in any.
            found = [self._reducer(self.ev.value(*pair), Site(*pair)) for pair in metadata]
            reducer = Builtin.OPAQUE if Builtin.OPAQUE in found else found[-1]
        named = {last_name(node).lower() for node in annotated_types(annotation)}
        kind = _KINDS.get(min(named)) if len(named) == 1 else None
        optional = any(word in ast.unparse(annotation) for word in ("Optional[", "| None", "None |", ", None]"))
        if name not in self.channels or (reducer and not self.channels[name].reducer):
            declared = Expression(annotation, frame.scope)
            self.channels[name] = Channel(reducer, kind, optional, _plain(default), declared)

    def _reducer(self, value: Value, site: Site) -> Any:
        if isinstance(value, External):
            last = value.name.rpartition(".")[2]
            if value.name.startswith("operator.") and last in ("add", "concat", "__add__"):
                return Builtin.ADD
            return Builtin.MESSAGES if last == "add_messages" else value if last in ("max", "min") else Builtin.OPAQUE
        if isinstance(value, Closure | Bound):
            return self.describer.known(value, site)
        if constant(value) or last_name(site.node) in ("Field", "SkipValidation", "Doc"):
            return None
        return Builtin.MESSAGES if dotted(site.node) == "add_messages" else Builtin.OPAQUE


def is_dict(schema: Value) -> bool:
    return schema in (External("builtins.dict"), External("typing.Dict"))


def _validated(cls: Scope) -> Iterator[str]:
    """Yield the fields that may not be as they were stored when the state is made into an instance; `*` for all."""
    if not any(word in cls.text for word in ("populate_by_name", "validate_by_name")):
        yield from ["*"] if "alias_generator" in cls.text else []
        yield from _fields_with(cls, ("alias", "validation_alias"))
    yield from _fields_with(cls, ("AfterValidator", "BeforeValidator", "PlainValidator", "WrapValidator"))
    methods = list(cls.descendants())
    found = [
        scope
        for scope in methods
        if scope.name in ("__init__", "__post_init__", "model_post_init") or "validator" in " ".join(scope.decorators)
    ]
    for scope in found:
        for node in ast.walk(scope.node):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                yield node.attr
            elif isinstance(node, ast.Attribute):
                found += [method for method in methods if method.name == node.attr and method not in found]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def _fields_with(cls: Scope, words: tuple[str, ...]) -> Iterator[str]:
    """Yield the fields whose declarations call one of some names, or give one as a keyword."""
    for field in cls.body if any(word in cls.text for word in words) else ():
        if isinstance(field, ast.AnnAssign):
            calls = [node for node in ast.walk(field) if isinstance(node, ast.Call)]
            if any(name in words for call in calls for name in (last_name(call), *(k.arg for k in call.keywords))):
                yield last_name(field.target)


def expanded(ev: Evaluator, annotation: ast.expr, frame: Frame) -> tuple[ast.expr, Frame]:
    """Return an annotation with its quotes taken off, or what its alias stands for."""
    for _ in range(_MAX_ALIASES):
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            try:
                parsed = ast.parse(annotation.value.strip(), mode="eval").body
            except (SyntaxError, ValueError):
                break
            for part in ast.walk(parsed):
                ast.copy_location(part, annotation)
            annotation = parsed
            continue
        alias = annotation.value if isinstance(annotation, ast.Subscript) else annotation
        found = ev.names.resolve(alias, frame.scope) if isinstance(alias, ast.Name | ast.Attribute) else None
        if not isinstance(found, Expression):
            break
        if isinstance(found.node, ast.Name):  # It was imported.
            name, owner = found.node.id, found.scope.owner(found.node.id)
            values = [binding.value for binding in owner.bindings.get(name, ())]
        else:
            name, owner, values = last_name(alias), found.scope, [found.node]
        if len(values) != 1 or not isinstance(values[0], ast.Subscript | ast.BinOp):
            break
        annotation, frame = values[0], ev.holder(name, frame) if owner.parent else ev.frame_of(owner)
    return annotation, frame


def literals(ev: Evaluator, annotation: ast.expr, frame: Frame) -> list[Value] | None:
    """Return the values that a `Literal` or an enum allows, or None for any other annotation."""
    annotation, frame = expanded(ev, annotation, frame)
    if isinstance(annotation, ast.Constant) and annotation.value is None:
        return [NONE]
    parts: list[ast.expr] = []
    if isinstance(annotation, ast.BinOp):
        parts = [annotation.left, annotation.right]
    elif isinstance(annotation, ast.Subscript):
        parts = getattr(annotation.slice, "elts", [annotation.slice])
        if last_name(annotation) == "Literal":
            found = ev.value(ast.copy_location(ast.List(parts, ast.Load()), annotation), frame)
            values = [item.value for item in found.items]
            return values if all(map(constant, values)) else None
        parts = parts if last_name(annotation) in ("Union", "Optional") else []
    elif isinstance(cls := ev.value(annotation, frame), Type):
        return objects.enum_members(ev, cls)
    options = [literals(ev, part, frame) for part in parts]
    return [value for option in options for value in option or ()] if parts and all(options) else None


def _plain(value: Value) -> Constant | None:
    """Return a value that a cap or a counter may be made of. An empty list is the empty tuple."""
    if isinstance(value, Items) and not value.items and value.kind == "list":
        return Constant(())
    return value if constant(value, (int, float, type(None))) else None


def starts(builder: Builder, channels: dict[str, Channel]) -> tuple[Start, ...]:
    """Return the input of each visible call; nothing, if the input of any is not known."""
    if any(compiled.is_subgraph for compiled in builder.compilations):
        return ()
    remembers = any(compiled.remembers for compiled in builder.compilations)
    accepted = set(channels)
    if builder.input_schema is not None:
        schema = builder.input_schema
        accepted &= set(objects.fields(builder.ev, schema)) if isinstance(schema, Type) else set()
    found = []
    for run in builder.runs:
        if run.input == NONE or isinstance(run.input, Command):
            continue  # It resumes an earlier call.
        given = _given(run.input, channels)
        if given is None:
            return ()
        accepted |= given.keys() if is_dict(builder.schema) else set()
        values = {key: plain for key, value in given.items() if key in accepted and (plain := _plain(value))}
        absent = frozenset(channels.keys() - given.keys())
        if remembers:
            values, absent = {k: v for k, v in values.items() if not channels.get(k, Channel()).reducer}, frozenset()
        found.append(Start(run.site.position, values, absent))
    return tuple({(repr(start.values), start.absent): start for start in reversed(found)}.values())[::-1]


def _given(value: Value, channels: dict[str, Channel]) -> dict[str, Value] | None:
    if isinstance(value, Object):
        return dict.fromkeys(channels) | value.attributes
    if not isinstance(value, Table) or not all(constant(key, str) for key in value.entries):
        return None
    return {key.value: item.value if item.when is ALWAYS else None for key, item in value.entries.items()}


def recursion_limit(builder: Builder) -> RecursionLimit | None:
    """Return the highest explicit limit. It binds if it is compiled in, or if every call is seen and has one."""
    compiled = [(c.limit, c.site) for c in builder.compilations]
    built_in = bool(compiled) and all(limit for limit, _ in compiled)
    limits = [(run.limit, run.site) for run in builder.runs] + (compiled if built_in else [])
    given = [(limit, site) for limit, site in limits if limit is not None]
    if not given:
        return None
    limit, site = max(given, key=lambda pair: pair[0].value if constant(pair[0], int) else DEFAULT_RECURSION_LIMIT - 1)
    if constant(limit) and not (constant(limit, int) and limit.value < DEFAULT_RECURSION_LIMIT):
        return None
    steps = limit.value if constant(limit) else limit.site.text if isinstance(limit, Unknown) else "recursion_limit"
    all_seen = built_in or not (any(map(_is_shared, builder.runs)) or any(c.is_subgraph for c in builder.compilations))
    inputs = [arm for run in builder.runs for _, arm in arms(run.input)]
    resumed = any(given == NONE or isinstance(given, Command) for given in inputs) or (
        any(c.remembers for c in builder.compilations)
        and (built_in or not all(isinstance(given, Table | Object) for given in inputs))
    )
    return RecursionLimit(steps, site.position, len(given) == len(limits) and all_seen, resumed)


def _is_shared(run: Run) -> bool:
    """Whether a call reaches the graph by a way that is open to code elsewhere, which may set no limit."""
    node, module = run.site.node, run.site.frame.scope.module
    receiver = getattr(getattr(node, "func", None), "value", None)
    if isinstance(receiver, ast.Attribute):
        return not receiver.attr.startswith("_")
    name = last_name(receiver) if receiver else ""
    if not name or run.site.frame.scope.owner(name).parent is not None:
        return False
    stem = module.parts[-2] if module.parts[-1] == "__init__" else module.parts[-1]
    others = (other for other in module.project.having("words", name) if other is not module)
    return any(path.endswith(f"{stem}.{name}") for other in others for path in other.outline.imports)
