"""Describe objects in memory, and find the source of live functions, without running any of their code."""

from __future__ import annotations
import __future__

import ast
import builtins
import contextlib
import enum
import functools
import inspect
import linecache
import sys
import sysconfig
import types
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, cast

from dataflow.errors import SourceError
from dataflow.graph.callees import Compiled
from dataflow.syntax import limits
from dataflow.syntax.known import (
    Constant,
    External,
    Function,
    Known,
    Live,
    Member,
    Method,
    Partial,
    Property,
)
from dataflow.syntax.modules import Module, Project, Scope
from dataflow.syntax.trees import Def, FunctionNode, walk

_PLAIN = (type(None), bool, int, float, str, bytes)
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")})
_FLAGS = __future__.annotations.compiler_flag
_CACHE = type(functools.cache(id))
_METHODS = (staticmethod, classmethod)
_MISSING = object()

# By first line: the code of each function, and the line and column of its syntax.
_Functions = dict[int, list[tuple[types.CodeType, tuple[int, int]]]]


class LiveReader:
    """Describes live objects. The files of the functions that it reads make up `project`."""

    def __init__(self) -> None:
        self.project = Project(complete=False)
        self._names: dict[int, list[tuple[str, Scope | None, str]]] = {}
        self._values: dict[str, dict[int, object]] = {}
        self.namespaces: dict[str, dict[str, Any]] = {}  # The globals of each file's functions.
        self._packages: set[str] = set()
        self._admitted: dict[int, object] = {}
        self._enums: dict[str, dict[type, int]] = {}
        self._scopes: dict[tuple[str, int], tuple[types.CodeType, Scope | None]] = {}
        self._compiled: dict[tuple[str, int, int], _Functions] = {}

    def admit(self, value: Any) -> None:
        """Read the package of this callable, even if it is installed: libraries are otherwise unseen code."""
        while type(value) in (functools.partial, types.MethodType):
            value = value.func if type(value) is functools.partial else value.__func__
        value = as_written(value)
        name = value.__module__ if type(value) is types.FunctionType else type(value).__module__
        package = str(name).partition(".")[0]
        if package == "dataflow":  # A default guard is read, but not the whole library behind it.
            self._admitted[id(value)] = value
        elif package not in sys.stdlib_module_names:
            self._packages.add(package)

    def load(self, callables: Iterable[object]) -> None:
        """Read the files of some callables, and of the code that they refer to: it may write what they read."""
        queue: list[Any] = [value for value in callables if not isinstance(value, Known)]
        for value in queue:
            self.admit(value)
        seen: set[int] = set()
        for value in queue:
            if id(value) in seen or len(self.project.modules) >= limits.LIVE_MODULES:
                continue
            seen.add(id(value))
            kind = type(value)
            if issubclass(kind, Compiled):
                self.describe(value)
                queue.append(as_written(value))
            elif kind in (types.FunctionType, _CACHE):
                if not isinstance(known := self.describe(value), Function):
                    continue
                if known.live is not value:
                    queue.append(known.live)
                else:
                    self._note_variables(value, seen)
                    queue += (value.__defaults__ or ()) + tuple(_contents(value.__closure__ or ()))
                    queue += [] if id(value.__globals__) in seen else list(value.__globals__.values())
                    seen.add(id(value.__globals__))
            elif kind is types.MethodType:
                queue += (value.__func__, value.__self__)
            elif kind is types.BuiltinMethodType:
                self._note(value.__self__, "method", None, value.__name__)
            elif kind is functools.partial:
                queue += (value.func, *value.args, *value.keywords.values())
                if type(func := as_written(value.func)) is types.FunctionType:
                    positional = zip(func.__code__.co_varnames, value.args, strict=False)
                    self._note_arguments(func.__code__, {**dict(positional), **value.keywords})
            elif kind is types.GeneratorType and value.gi_frame:
                self._note_arguments(value.gi_code, value.gi_frame.f_locals)
            elif kind is types.ModuleType or issubclass(kind, type):
                if isinstance(self.describe(value), Live):
                    queue += [*vars(value).values(), *getattr(value, "__bases__", ())]
            elif kind in (*_METHODS, property):
                queue.append(value.fget if kind is property else value.__func__)
            elif kind in (list, tuple, dict) and len(value) <= limits.LIVE_ITEMS:
                queue += value.values() if kind is dict else value
            elif kind is types.SimpleNamespace or (kind not in _PLAIN and not self._is_library(kind.__module__)):
                queue += [kind, *own_attributes(value).values()]
                for name, held in own_attributes(value).items():
                    self._note(held, "attr", None, name)

    def _note(self, held: object, kind: str, scope: Scope | None, name: str) -> None:
        self._names.setdefault(id(as_written(held)), []).append((kind, scope, name))
        if kind in ("var", "attr"):
            self._values.setdefault(name, {})[id(held)] = held

    def values_of(self, name: str) -> Iterable[object]:
        """Return what `load` met in the variables and attributes of a name."""
        return self._values.get(name, {}).values()

    def scope_of_class(self, cls: type) -> Scope | None:
        """Return the statement that made a class, if a method or its name tells which that is."""
        if self._is_library(cls.__module__):
            return None
        for held in vars(cls).values():
            held = held.fget if type(held) is property else held.__func__ if type(held) in _METHODS else held
            held = as_written(held)
            if type(held) is not types.FunctionType or not held.__qualname__.startswith(cls.__qualname__):
                continue
            scope = self.scope_of(held.__code__) if held.__globals__.get("__name__") == cls.__module__ else None
            if scope and scope.parent and scope.parent.is_class and scope.parent.name == cls.__name__:
                return scope.parent
        module = self.project.modules.get(getattr(sys.modules.get(cls.__module__), "__file__", None) or "")
        inside = module.scope.descendants(cls.__name__) if module else ()
        found = [one for one in inside if one.is_class and one.qualname == cls.__qualname__.replace(".<locals>", "")]
        return found[0] if len(found) == 1 else None

    def _note_variables(self, function: types.FunctionType, seen: set[int]) -> None:
        scope = self.scope_of(function.__code__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            for held in _contents([cell]):
                self._note(held, "var", scope, name)
        for name, held in () if id(function.__globals__) in seen else function.__globals__.items():
            self._note(held, "var", None, name)
        self.namespaces.setdefault(function.__code__.co_filename, function.__globals__)

    def _note_arguments(self, code: types.CodeType, arguments: dict[str, Any]) -> None:
        if not is_installed(code.co_filename):
            for name, held in arguments.items():
                self._note(held, "argument", self.scope_of(code), name)

    def names_of(self, value: object) -> list[tuple[str, Scope | None, str]]:
        """Return where `load` met an object: as a `var` that a function sees, an `attr`, a `method`'s owner, or
        an `argument` that a partial or a suspended generator holds."""
        return self._names.get(id(value), [])

    def describe(self, value: Any) -> Known:
        """Return what is known of an object. A description, as a graph read from a file holds, is its own."""
        kind = type(value)
        if issubclass(kind, Known):
            return cast(Known, value)
        if kind in _PLAIN:
            return Constant(value)
        if issubclass(kind, enum.Enum):
            namesakes = self._enums.setdefault(kind.__name__, {})
            return _member(value, namesakes.setdefault(kind, len(namesakes)))
        if kind is tuple and len(value) <= limits.LIVE_ITEMS and all(type(item) in _PLAIN for item in value):
            return Constant(value)
        if issubclass(kind, Compiled):
            return self._flow(value)
        if kind is types.MethodType:
            return Method(self.describe(value.__func__), self.describe(value.__self__))
        if kind is functools.partial:
            keywords = {name: self.describe(item) for name, item in value.keywords.items()}
            return Partial(self.describe(value.func), tuple(map(self.describe, value.args)), keywords)
        if kind is types.FunctionType:
            is_admitted = id(value) in self._admitted
            if not is_admitted and self._is_library(value.__globals__.get("__name__"), value.__code__.co_filename):
                maker = f"{value.__globals__.get('__name__')}.{value.__code__.co_qualname.partition('.<')[0]}"
                return self._wrapped(value, maker) or External(f"{value.__module__}.{value.__qualname__}")
            scope = self.scope_of(value.__code__)
            return Function(scope, live=value) if scope else Live(value)
        if kind is types.BuiltinFunctionType and type(value.__self__) in (types.ModuleType, type(None)):
            return External(f"{value.__module__}.{value.__name__}")
        if kind is types.ModuleType and self._is_library(value.__name__):
            return External(value.__name__)
        if issubclass(kind, type) and self._is_library(value.__module__):
            return External(f"{value.__module__}.{value.__qualname__}")
        return (kind is _CACHE and self._wrapped(value, "functools.lru_cache")) or Live(value)

    def _flow(self, flow: Compiled) -> Known:
        """Return a flow's function. Its file may not show that it is one, as a notebook's cell does not."""
        known = self.describe(as_written(flow))
        if isinstance(known, Function):
            names = {loop.position.line: name for name, loop in flow._graph.loops.items() if loop.position}
            known.scope.module.flows[known.scope.node] = names
        return known

    def _wrapped(self, wrapper: object, decorator: str) -> Function | None:
        """Return the visible function under a library's decorator, as its source would describe it."""
        wrapped = own_attributes(wrapper).get("__wrapped__")
        inner = self.describe(wrapped) if wrapped is not wrapper else None
        return replace(inner, wrappers=(*inner.wrappers, External(decorator))) if isinstance(inner, Function) else None

    def variable(self, function: types.FunctionType, name: str) -> tuple[object, Known] | None:
        """Return the cell or namespace that holds a function's free variable, and its value now."""
        if name in function.__code__.co_freevars and function.__closure__:
            cell = function.__closure__[function.__code__.co_freevars.index(name)]
            try:
                return cell, self.describe(cell.cell_contents)
            except ValueError:
                return None
        for namespace in (function.__globals__, vars(builtins)):
            if name in namespace:
                return namespace, self.describe(namespace[name])
        return None

    def member(self, cls: type, name: str) -> Known | None:
        """Return what a class defines under `name`: methods unbound, and wrapped as `Method` if class methods."""
        found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), _MISSING)
        if found is _MISSING or type(found) in (types.MemberDescriptorType, types.WrapperDescriptorType):
            return None
        if type(found) is staticmethod:
            return Partial(self.describe(found.__func__))
        if type(found) is classmethod:
            return Method(self.describe(found.__func__), Live(cls))
        if type(found) is property:
            return Property(self.describe(found.fget), found.fset and self.describe(found.fset))
        kind = type(as_written(found))
        if kind not in (types.FunctionType, types.MethodDescriptorType) and hasattr(kind, "__get__"):
            return Property(Live(found), Live(found))
        return self.describe(found)

    def attribute(self, value: object, name: str) -> Known | None:
        """Return what an object holds under `name` now."""
        found = inspect.getattr_static(value, name, _MISSING)
        if type(found) is types.MemberDescriptorType:
            try:
                found = found.__get__(value)
            except (AttributeError, TypeError):
                return None
        return None if found is _MISSING else self.describe(found)

    def scope_of(self, code: types.CodeType) -> Scope | None:
        """Return the syntax of a function, if its file can be found and still compiles to that very code."""
        key = (code.co_filename, id(code))
        if key not in self._scopes:
            try:
                self._scopes[key] = code, self._locate(code)
            except (SourceError, SyntaxError, RecursionError):
                self._scopes[key] = code, None
        return self._scopes[key][1]

    def read_file(self, path: str) -> Module | None:
        """Return a file that has not been imported, unless it is a library's or cannot be read."""
        if path in self.project.modules or is_installed(path):
            return self.project.modules.get(path)
        module = Module(path, self.project)
        with contextlib.suppress(SourceError):
            return self.project.add(module) if module.scope.body else None
        return None

    def _is_library(self, module: object, path: str | None = None) -> bool:
        path = path or getattr(sys.modules.get(str(module)), "__dict__", {}).get("__file__") or ""
        package = str(module).partition(".")[0]
        if package in self._packages:
            return False
        is_builtin = not path.endswith(".py") and package in sys.stdlib_module_names
        return is_builtin or package == "dataflow" or is_installed(path)

    def _locate(self, code: types.CodeType) -> Scope | None:
        module = self.project.modules.get(code.co_filename)
        if module is None:
            linecache.checkcache(code.co_filename)
            text = "".join(linecache.getlines(code.co_filename))
            module = Module(code.co_filename, self.project, lambda _: text)
            if not module.scope.body:
                return None
            self.project.add(module)
        # A notebook compiles each statement of a cell alone, which gives other bytecode than a module does.
        alone = next((i for i, s in enumerate(module.scope.body) if code.co_firstlineno <= (s.end_lineno or 0)), -1)
        for part in (-1, alone):
            key = (module.path, part, code.co_flags & _FLAGS)
            if key not in self._compiled:
                self._compiled[key] = _compile_functions(module, part, key[2])
            twins = [at for twin, at in self._compiled[key].get(code.co_firstlineno, ()) if _same(twin, code)]
            if twins:
                # Lambdas on one line that compile alike differ at most in spelling.
                column = max((column or 0 for _, _, column, _ in code.co_positions()), default=0)
                return _scope_at(module.scope, max(twins, key=lambda at: (at[1] <= column, at)))
        return None


def as_written(value: Any) -> Any:
    """Return the function that a flow was compiled from, and anything else as it is."""
    return value.__wrapped__ if issubclass(type(value), Compiled) else value


def is_installed(path: str) -> bool:
    """Whether a file is of the standard library, or of a package that is installed beside it."""
    return path.startswith(_LIBRARIES)


def source_text(func: Any, reader: LiveReader | None = None) -> str | None:
    """Return what a guard says, if it is a lambda or a function of one `return`. It may be live or known."""
    if not isinstance(func, Known):
        reader = reader or LiveReader()
        reader.admit(func)
        func = reader.describe(func)
    if isinstance(func, Method):
        func = func.func
    if not isinstance(func, Function):
        return None
    body = [s for s in func.scope.body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))]
    if len(body) == 1 and isinstance(body[0], ast.Return) and body[0].value is not None:
        return func.scope.module.source(body[0].value)
    return None


def own_attributes(value: object) -> dict[str, Any]:
    """Return an object's `__dict__`, past any `__getattribute__` of its own."""
    try:
        found: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found


def _contents(cells: Iterable[types.CellType]) -> Iterator[object]:
    for cell in cells:
        with contextlib.suppress(ValueError):
            yield cell.cell_contents


def _member(value: enum.Enum, namesake: int) -> Known:
    plain = value._value_
    if type(plain) in (str, int) and isinstance(value, type(plain)):
        return Constant(plain)
    plain = plain if type(plain) in _PLAIN else (value._name_,)
    return Constant(Member(type(value).__name__, plain, value._name_, namesake))


def _compile_functions(module: Module, part: int, flags: int) -> _Functions:
    """Compile a file, or one of its statements, and return its functions' code and places by first line."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(module.text)
        if part >= 0:
            tree.body = [tree.body[part]]
        # A code object knows its line and not its column, so give each lambda lines of its own.
        places: dict[int, tuple[int, tuple[int, int]]] = {}
        free = len(module.lines) + 1
        functions = [
            (node, (node.lineno, node.col_offset)) for node in ast.walk(tree) if isinstance(node, FunctionNode)
        ]
        for node, place in functions:
            if isinstance(node, Def):
                first = min(part.lineno for part in (node, *node.decorator_list))
                places[first] = first, place
            else:
                # Its body moves with it, as where lines change has a bearing on the bytecode.
                places[free] = place[0], place
                ast.increment_lineno(node, free - node.lineno)
                free = (node.end_lineno or free) + 1
        root = compile(tree, module.path, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    found: _Functions = {}
    for code in _nested(root):
        if code.co_firstlineno in places:
            line, place = places[code.co_firstlineno]
            found.setdefault(line, []).append((code, place))
    return found


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield constant
            yield from _nested(constant)


def _same(left: types.CodeType, right: types.CodeType) -> bool:
    fields = ("co_name", "co_code", "co_names", "co_varnames", "co_freevars", "co_argcount", "co_kwonlyargcount")
    if any(getattr(left, name) != getattr(right, name) for name in fields):
        return False
    return len(left.co_consts) == len(right.co_consts) and all(
        type(a) is type(b) and (_same(a, b) if isinstance(a, types.CodeType) else a == b)
        for a, b in zip(left.co_consts, right.co_consts, strict=True)
    )


def _scope_at(top: Scope, place: tuple[int, int]) -> Scope | None:
    """Return the scope of the function that begins at a line and column."""
    if "scopes by place" not in top.memo:
        found: dict[tuple[int, int], Scope] = {}
        scopes = [top]
        for scope in scopes:
            for node in walk(scope.body):
                if isinstance(node, FunctionNode | ast.ClassDef):
                    scopes.append(scope.child(node))
                    found[node.lineno, node.col_offset] = scopes[-1]
        top.memo["scopes by place"] = found
    by_place: dict[tuple[int, int], Scope] = top.memo["scopes by place"]
    return by_place.get(place)
