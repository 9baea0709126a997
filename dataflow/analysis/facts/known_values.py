"""What a pipeline's callables and settings stand for, whether they were read from a file or are objects in memory."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator

from dataflow.analysis.facts.abstract_values import (
    ANYTHING,
    NO_SOURCE,
    AbstractValue,
    AbstractValues,
    builtin,
    constant,
    external,
    is_open,
    union,
)
from dataflow.analysis.facts.library import canonical
from dataflow.analysis.ir import Code, Instruction, Op, Storage, Variable
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.lower.symbols import global_variable
from dataflow.syntax import known
from dataflow.syntax.live import LiveReader
from dataflow.syntax.modules import Scope


class KnownValues:
    def __init__(self, reader: LiveReader, resolve: Callable[[Instruction], AbstractValues]) -> None:
        self.reader, self._resolve = reader, resolve

    def abstract_values(self, value: known.Known) -> AbstractValues:
        match value:
            case known.Constant(plain):
                return (constant(plain),)
            case known.External(name):
                return (external(canonical(name)),)
            case known.Namespace(module):
                return (AbstractValue("module", module),)
            case known.Function(scope, wrappers=()):
                return (AbstractValue("function", code_of(scope)),)
            case known.Method(known.Function(scope, wrappers=())):
                return (AbstractValue("method", code_of(scope)),)
            case known.Class(scope):
                return (AbstractValue("class", code_of(scope), True),)
            case known.Instance(cls, exact):
                return tuple(
                    AbstractValue("instance", c.of, exact) if c.kind == "class" else c
                    for c in self.abstract_values(cls)
                )
            case known.Either(options):
                return union(map(self.abstract_values, options))
            case known.Expression():
                return union(map(self._resolve, self.instructions(value))) or ANYTHING
            case known.Live(held):
                return self._live(held)
        return ANYTHING

    def under(self, name: str) -> AbstractValues:
        """Return what the variables and attributes of that name hold in memory."""
        return union(self.abstract_values(self.reader.describe(held)) for held in self.reader.values_of(name))

    def of_global(self, variable: Variable) -> AbstractValues:
        """Return what a module's variable holds in memory, or nothing if that is not known."""
        found = self.abstract_values(now) if (now := self.global_now(variable)) else ()
        return () if is_open(found) else found

    def global_now(self, variable: Variable) -> known.Known | None:
        module = variable.owner.module
        namespace = self.reader.namespaces.get(module.path, {}) if module and variable.storage is Storage.GLOBAL else {}
        return self.reader.describe(namespace[variable.name]) if variable.name in namespace else None

    def instructions(self, expression: known.Expression) -> Iterator[Instruction]:
        """Yield the instruction that gives an expression's value."""
        found = [one for one in code_of(expression.scope).instructions if one.node is expression.node]
        if found and found[-1].op not in (Op.BRANCH, Op.JUMP):
            yield found[-1]

    def variables(self, scope: Scope | None, name: str) -> Iterator[Variable]:
        """Yield the variable that a function sees under a name; with no function, each module's."""
        if scope is None:
            yield from (global_variable(code_of(m.scope), name) for m in self.reader.project.modules.values())
            return
        code: Code | None = code_of(scope)
        while code is not None and code.body and (code.kind != "function" or name not in code.variables):
            code = code.parent
        if code is not None:
            yield code.variables[name]

    def class_code(self, cls: type) -> Code | None:
        """Return the statement that made a class in memory, if its file is read and has one of that name."""
        scope = self.reader.scope_of_class(cls)
        return code_of(scope) if scope else None

    def _live(self, held: object) -> AbstractValues:
        kind = type(held)
        if kind in (list, dict, set, tuple, frozenset):
            return (builtin(kind.__name__),)
        if isinstance(held, type):
            code = self.class_code(held)
            return (AbstractValue("class", code, True),) if code else ANYTHING
        if isinstance(held, types.ModuleType):
            module = self.reader.project.modules.get(vars(held).get("__file__") or "")
            return (AbstractValue("module", module),) if module else ANYTHING
        if isinstance(held, types.FunctionType):
            return (NO_SOURCE,)
        if code := self.class_code(kind):
            return (AbstractValue("instance", code, True),)
        described = self.reader.describe(kind)
        if isinstance(described, known.External) and not callable(held):
            return (external(f"{canonical(described.name)}()"),)
        is_standard = isinstance(described, known.External) and kind.__module__ in ("builtins", "operator", "functools")
        is_ours = kind.__module__.partition(".")[0] == "dataflow"
        return ANYTHING if is_standard else (external(f"{'dataflow' if is_ours else '<no source>'}.{kind.__name__}()"),)
