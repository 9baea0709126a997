"""Make an instance of a visible class."""

from __future__ import annotations

import ast
import dataclasses
from typing import TYPE_CHECKING

from dataflow.analysis.logic.relation import ABSENT_TAG
from dataflow.analysis.symbolic.scalars import has_tag
from dataflow.analysis.symbolic.values import LEN, Const, Curried, Field, Obj, Value, choice
from dataflow.syntax.known import Class, Constant, External, Function, Instance, Known
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import last_name

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.calls import Arguments
    from dataflow.analysis.symbolic.machine import Machine

_DICT = External("builtins.dict")
_PLAIN_BASES = frozenset({"builtins.object", "abc.ABC", "typing.Generic", "pydantic.BaseModel"})


def is_unseen(base: Scope | str) -> bool:
    """Whether a base class is a library's that may have methods of any name, and call any."""
    return isinstance(base, str) and base not in _PLAIN_BASES and not base.endswith("Protocol")


def construct(m: Machine, cls: Class, given: Arguments) -> Value:
    instance = Instance(cls, exact=True)

    def member(name: str) -> Known | None:
        return m.names.classes.members(instance, name)[0]

    bases = m.names.classes.ancestry(cls.scope)
    if any(base.endswith("TypedDict") for base in bases if isinstance(base, str)):
        return m.calls.apply(m.variables.value_of(_DICT), given)
    if isinstance(member("__new__"), Function) or not _is_ordinary(bases):
        result = m.calls.closed(m.calls.site(given, (cls,)), given)
        result.known = Instance(cls)
        return result

    plain = all(base in _PLAIN_BASES for base in bases if isinstance(base, str))

    def initial(field: Field) -> Value | None:
        found = member(field[1]) if field[0] == "attr" and plain else None
        fixed = isinstance(found, Constant) and not m.names.project.having("other_stores", field[1])
        fixed = fixed and not m.names.is_set_by_name(cls.scope)
        return m.variables.value_of(found) if found and fixed else Const(1) if field == LEN and plain else None

    made = m.objects.fresh(given.node, "object", initial)
    made.known = instance
    if not plain:
        made.kinds = frozenset({"object", "list", "dict", "str", "int", "tuple"})
    init = member("__init__")
    if not isinstance(init, Function):
        m.may_reject(*given.spread)
        if "pydantic.BaseModel" in bases and not all(isinstance(value, Const) for value in given.values):
            m.may_raise(m.derived(*given.values))
        fields = None if given.spread else _fields(m, bases, given)
        if fields is None:
            made.initial = None
            for value in given.values:
                m.heap.keep(made, None, value)
        for name, value in (fields or {}).items():
            m.heap.write(made, ("attr", name), value)
        init, given = (
            member("__post_init__") or member("model_post_init"),
            dataclasses.replace(given, args=(), keywords={}),
        )
    if isinstance(init, Function):
        m.calls.apply(Curried(m.variables.value_of(init), (made,)), given)
    return made


def model_copy(m: Machine, original: Obj, given: Arguments) -> Value:
    """Evaluate pydantic's `original.model_copy(update=...)`."""
    update, heap = given.keywords.get("update"), m.state.heap
    if "deep" in given.keywords or given.spread:
        return m.unknown()
    made = m.containers.copy(given.node, original)
    if update is not None and isinstance(made, Obj) and (copied := made.initial) is not None:

        def initial(field: Field) -> Value | None:
            old = copied(field)
            if field[0] != "attr" or old is None:
                return old
            new = m.objects.field(update, ("key", field[1]), heap)
            return choice(has_tag(new, ABSENT_TAG), old, new)

        made.initial = initial
    return made


def _is_ordinary(bases: list[Scope | str]) -> bool:
    """Whether calling a class surely makes a new instance: no metaclass or decorator has a say."""
    for base in bases:
        if isinstance(base, str):
            if base.startswith("enum."):
                return False
        elif not {"dataclass", "final", "total_ordering"}.issuperset(base.decorators) or any(
            keyword.arg == "metaclass" and last_name(keyword.value) != "ABCMeta"
            for keyword in getattr(base.node, "keywords", ())
        ):
            return False
    return True


def _fields(m: Machine, bases: list[Scope | str], given: Arguments) -> dict[str, Value] | None:
    """Return what a generated constructor sets, or None if that is not known."""
    defaults: dict[str, Value | None] = {}
    scopes = [base for base in reversed(bases) if isinstance(base, Scope)]
    foreign = {base for base in bases if isinstance(base, str)} - _PLAIN_BASES
    is_model = "pydantic.BaseModel" in bases
    if foreign or any(
        word in scope.text
        for scope in scopes
        for word in ("validator", "alias", "InitVar", "init=", "kw_only", "KW_ONLY")
    ):
        return None
    for scope in scopes:
        for statement in scope.body if is_model or "dataclass" in scope.decorators else ():
            if isinstance(statement, ast.AnnAssign) and "ClassVar" not in ast.unparse(statement.annotation):
                defaults[last_name(statement.target)] = _default(m, statement.value, scope)
    values = dict(zip(defaults, given.args, strict=False)) | dict(given.keywords)
    return {name: values.get(name) or default or m.unknown() for name, default in defaults.items()}


def _default(m: Machine, node: ast.expr | None, scope: Scope) -> Value | None:
    if isinstance(node, ast.Call) and last_name(node).lower() == "field":
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        if isinstance(factory := keywords.get("default_factory"), ast.Name) and factory.id in ("list", "set"):
            return m.containers.sequence(node, factory.id, [])
        node = keywords.get("default", node.args[0] if node.args else None)
    known = m.names.resolve(node, scope) if node else None
    return m.variables.value_of(known) if isinstance(known, Constant) else None
