"""Read a graph's state: its channels, and how each schema shows them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any, Literal

from dataflow.graph.channels import Builtin, Channel, View
from dataflow.source.evaluation import objects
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
    Value,
    constant,
)
from dataflow.syntax import limits
from dataflow.syntax.classes import annotated_types
from dataflow.syntax.known import Class, Constant, Expression, External
from dataflow.syntax.modules import Scope
from dataflow.syntax.trees import dotted, last_name

Style = Literal["keys", "attributes", "model", "unknown"]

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
        self.styles: set[str] = set()
        self._defaults: dict[str, Constant] = {}  # The first that each key was given.

    def add(self, schema: Value) -> View:
        """Add the channels of a schema, and return how a node that takes it sees the state."""
        others, closed = self.channels, self.closed
        self.channels, self.closed = {}, True
        style = self._read(schema)
        keys = frozenset(self.channels) if self.closed else None
        declared = frozenset(self.channels)
        defaults = {name: one.default for name, one in self.channels.items() if one.default is not None}
        self.closed &= closed
        for name in declared & others.keys():
            if others[name].default != self.channels[name].default and "keys" not in (style, *self.styles):
                others[name] = others[name]._replace(default=None)
                self.channels[name] = self.channels[name]._replace(default=None)
        self.styles.add(style)
        self.channels |= {name: c for name, c in others.items() if c.reducer or not self.channels.get(name, c).reducer}
        if not isinstance(schema, Type):
            return View(style, keys, declared=declared)
        bases = self.ev.names.classes.ancestry(schema.scope)
        if style == "attributes" and any(str(base).endswith("BaseModel") for base in bases):
            style = "model"
        changed = {name for base in bases if isinstance(base, Scope) for name in _validated(base)}
        changed |= {name for name in declared if name.startswith("_") and style == "model"}  # It is no field.
        # A default is never stored. Until a key is written, each snapshot has its own class's, made anew.
        remade = dict(self._made_defaults(schema)) if style in ("attributes", "model") else {}
        changed |= {name for name, is_steady in remade.items() if not is_steady}
        changed |= {name for name, default in defaults.items() if self._defaults.setdefault(name, default) != default}
        validated = frozenset(self.channels if "*" in changed else changed)
        return View(style, keys, Class(schema.scope), validated, declared=declared, remade=frozenset(remade))

    def _made_defaults(self, schema: Type) -> Iterator[tuple[str, bool]]:
        """Yield each field whose default comes from a factory, and whether that gives equal values each time."""
        for name, (statement, frame) in objects.fields(self.ev, schema).items():
            has_a_factory = any(getattr(node, "arg", None) == "default_factory" for node in ast.walk(statement))
            if has_a_factory and not self.channels[name].has_a_start:
                made = objects.default_of(self.ev, statement, frame)
                parts = (part for part in self.ev.reachable([made]) if part is not None)
                yield name, bool(made) and all(isinstance(part, Constant | Items | Table | Object) for part in parts)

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
        # Only a dataclass or a model is made anew for each node. Any other class just names the keys of a dict.
        return "attributes" if objects.is_record(self.ev, schema) else "unknown" if styles else "keys"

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
        for _ in range(limits.TYPE_ALIASES):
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
            self.channels[name] = Channel(reducer, kind, optional, plain_value(default), declared)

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
        yield from ["*"] if _may_change_any_field(scope) else []
        for node in ast.walk(scope.node):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                yield node.attr
            elif isinstance(node, ast.Attribute):
                found += [method for method in methods if method.name == node.attr and method not in found]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value


def _may_change_any_field(method: Scope) -> bool:
    """Whether a validator does not name its fields, or takes the whole state and may give back another."""
    for decorator in getattr(method.node, "decorator_list", ()):
        name, given = last_name(decorator), getattr(decorator, "args", ())
        if name in ("field_validator", "validator") and not all(isinstance(one, ast.Constant) for one in given):
            return True
        if name in ("model_validator", "root_validator"):
            whole = {one.arg for one in method.parameters}
            nodes = [node for statement in method.body for node in ast.walk(statement)]
            returned = (node.value for node in nodes if isinstance(node, ast.Return))
            calls = (node for node in nodes if isinstance(node, ast.Call) and last_name(node) != "isinstance")
            handed = (one for call in calls for one in (*call.args, *(keyword.value for keyword in call.keywords)))
            assigned = (node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
            is_kept = all(getattr(one, "id", None) in whole for one in returned)
            return not is_kept or any(getattr(one, "id", None) in whole for one in (*handed, *assigned))
    return False


def _fields_with(cls: Scope, words: tuple[str, ...]) -> Iterator[str]:
    """Yield the fields whose declarations call one of some names, or give one as a keyword."""
    for field in cls.body if any(word in cls.text for word in words) else ():
        if isinstance(field, ast.AnnAssign):
            calls = [node for node in ast.walk(field) if isinstance(node, ast.Call)]
            if any(name in words for call in calls for name in (last_name(call), *(k.arg for k in call.keywords))):
                yield last_name(field.target)


def expanded(ev: Evaluator, annotation: ast.expr, frame: Frame) -> tuple[ast.expr, Frame]:
    """Return an annotation with its quotes taken off, or what its alias stands for."""
    for _ in range(limits.TYPE_ALIASES):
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


def plain_value(value: Value) -> Constant | None:
    """Return a value that a cap or a counter may be made of. An empty list is the empty tuple."""
    if isinstance(value, Items) and not value.items and value.kind == "list":
        return Constant(())
    return value if constant(value, (int, float, type(None))) else None
