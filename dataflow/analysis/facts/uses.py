"""Where a project uses a name. Only the functions that the index lists for it are lowered."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Literal, NamedTuple

from dataflow.analysis import limits
from dataflow.analysis.ir import Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, is_prim, named, per_code, users
from dataflow.analysis.lower.python import code_of
from dataflow.syntax.index import TOP
from dataflow.syntax.modules import Module, Project

_DEFS = (ast.FunctionDef, ast.AsyncFunctionDef)
_INERT = (ast.Expression, ast.Constant, ast.Name, ast.Load, ast.Lambda, ast.arguments, ast.arg, ast.Compare, ast.cmpop)

Unit = tuple[Module, int]
ReflectionKind = Literal["load", "store", "namespace", "variables", "exec"]
# All that lets code get at an attribute or a variable without naming it.
_REFLECTIVE: dict[str, ReflectionKind] = {
    **dict.fromkeys(("getattr", "__getattribute__", "attrgetter", "methodcaller", "getmembers"), "load"),
    **dict.fromkeys(("setattr", "delattr", "__setattr__", "__delattr__"), "store"),
    **dict.fromkeys(("vars", "__dict__", "__globals__", "f_globals", "f_locals", "cell_contents"), "namespace"),
    **dict.fromkeys(("globals", "locals"), "variables"),
    **dict.fromkeys(("exec", "eval"), "exec"),
}
_BUILTINS = frozenset({"getattr", "setattr", "delattr", "vars", "globals", "locals", "exec", "eval"})


class Access(NamedTuple):
    """A load or store of an attribute. `receiver` is None if it may be any object; `name`, if it is computed."""

    instruction: Instruction
    receiver: Instruction | None
    value: Instruction | None = None
    name: Instruction | None = None


class Reflection(NamedTuple):
    kind: ReflectionKind
    word: str
    access: Access


class TooCommon(Exception):
    """More functions use a name than are worth opening."""


class OutOfReadingSteps(Exception):
    """A loop has used up its share of the work of reading the project."""


class Uses:
    """`checked_module` is the file that is being checked, if one is."""

    def __init__(self, project: Project, checked_module: Module | None = None) -> None:
        self.project, self.checked_module = project, checked_module
        self.steps = 0
        self.is_cut_short = False  # Seen code was taken for unseen, which will do for a guess and not for a verdict.
        self._last_step = math.inf
        self._units: dict[tuple[str, str], Sequence[Unit]] = {}
        self._named: dict[tuple[str, str], list[Instruction]] = {}
        self._reflections: dict[tuple[str, ...], dict[Module, list[int]]] = {}
        self._variables: dict[Variable, list[Instruction]] = {}
        self._assignments: dict[Variable, list[Instruction]] = {}

    @contextmanager
    def within(self, steps: int) -> Iterator[None]:
        """Allow so many steps in resolving names and classes. Nothing half worked out is kept if they run out."""
        self._last_step = self.steps + steps
        try:
            yield
        finally:
            self._last_step = math.inf

    def spend(self) -> None:
        self.steps += 1
        if self.steps > self._last_step:
            raise OutOfReadingSteps

    def units(self, table: str, name: str) -> Sequence[Unit]:
        if (table, name) not in self._units:
            self._units[table, name] = self.project.units(table, name)
        return self._units[table, name]

    def codes(self, table: str, name: str, limit: int | None = limits.UNITS_PER_NAME) -> Iterator[Code]:
        units = self.units(table, name)
        if limit is not None and len(units) > limit:
            raise TooCommon(name)
        for module, line in units:
            yield from codes_of(module, line)

    def count(self, name: str) -> int:
        """Return how many units mention a name."""
        return len(self.units("mentions", name))

    def named(self, name: str, table: str = "mentions") -> list[Instruction]:
        """Return the instructions that have a name, in the units that a table of the index lists for it."""
        if (table, name) not in self._named:
            if table == "mentions" and self.count(name) > limits.UNITS_PER_NAME:
                raise TooCommon(name)
            codes = self.codes(table, name, None)
            self._named[table, name] = [found for code in codes for found in named(code).get(name, ())]
        return self._named[table, name]

    def stores(self, name: str) -> Iterator[Access]:
        """Yield each assignment and deletion of an attribute."""
        return stores_among(self.named(name, "stores"), name)

    def of_variable(self, variable: Variable) -> list[Instruction]:
        """Return each access to a variable by its own name."""
        if variable.storage is Storage.LOCAL or variable.storage is Storage.MEMBER:
            return accesses(variable.owner).get(variable, [])
        if variable not in self._variables:
            codes = variable.owner.nested() if variable.storage is Storage.CELL else _in_file(variable, "mentions")
            self._variables[variable] = [found for code in codes for found in _accesses(code, variable)]
        return self._variables[variable]

    def assignments(self, variable: Variable) -> list[Instruction]:
        """Return the stores and deletions among those."""
        if variable not in self._assignments:
            self._assignments[variable] = self._find_assignments(variable)
        return self._assignments[variable]

    def _find_assignments(self, variable: Variable) -> list[Instruction]:
        if variable.storage is not Storage.GLOBAL:
            return [found for found in self.of_variable(variable) if found.op is not Op.LOAD]
        codes = dict.fromkeys([*codes_of(_module(variable.owner), TOP), *_in_file(variable, "stores")])
        return [found for code in codes for found in accesses(code).get(variable, ()) if found.op is not Op.LOAD]

    def reflecting(self, kinds: tuple[ReflectionKind, ...]) -> dict[Module, list[int]]:
        """Return the units that may have some kinds of reflection, by file."""
        if kinds not in self._reflections:
            # A function of any kind but `load` that is handed on counts as `exec`.
            words = [
                word
                for word, kind in _REFLECTIVE.items()
                if kind in kinds or ("exec" in kinds and (kind in ("store", "variables") or word == "vars"))
            ]
            found = self._reflections[kinds] = {}
            for module, line in dict.fromkeys(unit for word in words for unit in self.units("mentions", word)):
                found.setdefault(module, []).append(line)
        return self._reflections[kinds]

    def reflections_of(self, kinds: tuple[ReflectionKind, ...], files: Iterable[Module]) -> Iterator[Reflection]:
        lines = self.reflecting(kinds)
        codes = (code for module in files for line in lines.get(module, ()) for code in codes_of(module, line))
        return (found for code in codes for found in reflections_in(code) if found.kind in kinds)

    @cached_property
    def traces_all(self) -> bool:
        """Whether so few units use reflection that each is traced."""
        units = {unit for word in _REFLECTIVE for unit in self.units("mentions", word)}
        return self.checked_module is None or len(units) <= limits.TRACED_REFLECTIONS

    def reflections_beside(self, code: Code) -> list[Reflection]:
        """Return those in one file."""
        return file_reflections(code.top)


def loads_among(instructions: Iterable[Instruction], name: str) -> Iterator[Access]:
    for instruction in instructions:
        if is_attribute(instruction):
            yield Access(instruction, instruction.args[0])
        elif _by_name(instruction, name) == "getattr":
            yield Access(instruction, instruction.args[1])


def stores_among(instructions: Iterable[Instruction], name: str) -> Iterator[Access]:
    for instruction in instructions:
        args = instruction.args
        if instruction.op is not Op.LOAD and type(instruction.data) is str:
            yield Access(instruction, args[0], args[1] if args[1:] else None)
        elif _by_name(instruction, name) in ("setattr", "delattr"):
            yield Access(instruction, args[1], args[3] if args[3:] else None)


def codes_of(module: Module, line: int) -> Sequence[Code]:
    """Return the code in one unit of a file's index."""
    top = code_of(module.scope)
    outside, functions = _units(top)
    return outside if line == TOP else [code for function in functions.get(line, ()) for code in _nested(function)]


def codes_with(module: Module, table: str, name: str) -> Iterator[Code]:
    """Yield the code in those units of one file that a table of its index lists for a name."""
    return (code for line in module.outline.names.units(table, name) for code in codes_of(module, line))


@per_code
def _units(top: Code) -> tuple[list[Code], dict[int, list[Code]]]:
    outside, functions = [top], dict[int, list[Code]]()
    for code in outside:
        for child in code.body.children:
            (functions.setdefault(child.node.lineno, []) if isinstance(child.node, _DEFS) else outside).append(child)
    return outside, functions


@per_code
def _nested(code: Code) -> list[Code]:
    return list(code.nested())


def _module(code: Code) -> Module:
    assert code.module is not None
    return code.module


def _in_file(variable: Variable, table: str) -> Iterable[Code]:
    return codes_with(_module(variable.owner), table, variable.name)


def _accesses(code: Code, variable: Variable) -> Iterator[Instruction]:
    found = accesses(code)
    yield from found.get(variable, ())
    if code.kind == "class" and (member := code.variables.get(variable.name)) and member.fallback is variable:
        yield from (access for access in found.get(member, ()) if access.op is Op.LOAD)


def _by_name(call: Instruction, name: str) -> str:
    """Return the function that a call such as `getattr(x, "name")` is of."""
    if call.op is not Op.CALL or len(call.args) < 3 or type(call.args[0].data) is not Variable:
        return ""
    return str(call.args[0].data.name) if call.args[2].op is Op.CONST and call.args[2].data == name else ""


@per_code
def file_reflections(top: Code) -> list[Reflection]:
    module = _module(top)
    lines = dict.fromkeys(line for word in _REFLECTIVE for line in module.outline.names.units("mentions", word))
    return [found for line in lines for code in codes_of(module, line) for found in reflections_in(code)]


@per_code
def reflections_in(code: Code) -> list[Reflection]:
    found: list[Reflection] = []
    for word in sorted(_REFLECTIVE.keys() & named(code).keys()):
        for load in named(code)[word]:
            if load.op is Op.LOAD and _is_the_real_one(load, word):
                found += _reflections(load, word, _REFLECTIVE[word])
    return found


def _is_the_real_one(load: Instruction, word: str) -> bool:
    """Tell `builtins.eval` from `model.eval`, and `attrgetter(...)` from the import that binds it."""
    if not is_attribute(load):
        return True
    owner = load.args[0]
    if word in _BUILTINS:
        imports = [owner] if type(owner.data) is not Variable else _stored(owner.data)
        return any(is_prim(one, "import") and one.args[0].data == "builtins" for one in imports) or (
            type(owner.data) is Variable and owner.data.name == "__builtins__"
        )
    renamed = (user.op is not Op.STORE or getattr(user.data, "name", "") != word for user in users(load))
    return not is_prim(owner, "import") or any(renamed)


def only_computes(source: Instruction) -> bool:
    """Whether `eval` is given a constant expression that calls and assigns nothing, and names no variable."""
    if source.op is not Op.CONST or type(source.data) is not str:
        return False
    try:
        nodes = list(ast.walk(ast.parse(source.data.strip(), mode="eval")))
    except (SyntaxError, ValueError):
        return False
    parameters = {node.arg for node in nodes if isinstance(node, ast.arg)}
    is_closed = all(node.id in parameters for node in nodes if isinstance(node, ast.Name))
    return is_closed and all(isinstance(node, _INERT) for node in nodes)


def _stored(variable: Variable) -> list[Instruction]:
    return [store.args[0] for store in accesses(variable.owner).get(variable, ()) if store.op is Op.STORE]


def _reflections(load: Instruction, word: str, kind: ReflectionKind) -> Iterator[Reflection]:
    if kind == "namespace" and word != "vars":
        yield Reflection(kind, word, Access(load, load.args[0] if word == "__dict__" and load.args else None))
        return
    for user in users(load):
        if user.op is not Op.CALL or user.args[0] is not load or "*" in user.data:
            # It is handed on, and may be applied to anything.
            yield Reflection("load" if kind == "load" else "exec", word, Access(load, None))
            continue
        args = list(user.args[1:])
        if word.startswith("__") and load.args and len(args) == (2 if word == "__setattr__" else 1):
            owner = load.args[0]
            is_super = owner.op is Op.CALL and len(owner.args) == 3 and is_prim(owner.args[1], "own class")
            args.insert(0, owner.args[2] if is_super else owner)
        if word in ("attrgetter", "methodcaller"):
            yield from (Reflection(kind, word, Access(user, None, None, name)) for name in args)
        elif word == "vars" and not args:
            yield Reflection("variables", "locals", Access(user, None))
        elif kind in ("load", "store", "namespace") and args:
            name, value, *_ = (*args[1:], None, None)
            is_plain = word in _BUILTINS and name is not None and name.op is Op.CONST and str(name.data).isidentifier()
            if not is_plain or is_attribute(load):
                yield Reflection(kind, word, Access(user, args[0], value if kind == "store" else None, name))
        elif kind == "variables" or (kind == "exec" and not (word == "eval" and args and only_computes(args[0]))):
            yield Reflection(kind, word, Access(user, args[1] if args[1:] else None))


def direct_call(callee: Instruction, user: Instruction) -> bool:
    return user.op is Op.CALL and user.args[0] is callee


def is_only_called(value: Instruction) -> bool:
    return bool(users(value)) and all(direct_call(value, user) for user in users(value))


@per_code
def star_imports(top: Code) -> list[Instruction]:
    """Return the modules whose public names a module takes."""
    return [one.args[0] for one in top.instructions if is_prim(one, "import all")]
