"""Which functions of a file mention which names, so that a question about one name opens few functions.

The walk goes by the fields of nodes and knows no statement, so no spelling can hide a name from it. It also
notes what each function and loop calls, as that is spelt.
"""

from __future__ import annotations

import ast
import math
from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import Any, NamedTuple

from dataflow.syntax import inheritance
from dataflow.syntax.trees import Def, dotted, last_name

TOP = 0  # The unit of all that stands outside function bodies.
COMPUTED_CLASS = "<computed class>"  # Filed under `defines`: its bases may be classes that it does not name.
LOCAL = "<local>"  # The owner of a function that is defined within a function.

# Plain tuples, which are quick to keep on disk. Calls are dotted names with spaces between; `&` marks one that is
# only handed to a call. A function has its line, its class, its calls, and those of them that are in handlers.
FunctionRow = tuple[int, str, str, str]
# A `for` has its line, the name and line of its function, its calls, the names in its head, and whether it may be left.
ForRow = tuple[int, str, int, str, str, bool]

_NOTED = frozenset(
    {ast.For, ast.AsyncFor, ast.While, ast.Break, ast.Return, ast.ExceptHandler, ast.Import, ast.ImportFrom}
    | {ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef}
)
_PATH_END = 40  # Characters. The end of a URL says what it is for, and a string may be a whole picture.
_RUNNERS = ("to_thread", "run_in_executor", "submit", "partial", "run_sync", "map", "Thread", "retry", "backoff")
_BY_NAME = frozenset({"getattr", "setattr", "delattr"})
_NO_NAMES = frozenset({"ctx", "op", "ops", "annotation", "returns", "type_comment", "type_ignores", "kind"})
_fields: dict[type, tuple[str, ...]] = {}


class Index(NamedTuple):
    """A unit is the body of an outermost `def`, known by that `def`'s line. Each table gives a set of units as bits."""

    lines: tuple[int, ...]
    mentions: dict[str, int]  # Identifiers, and strings that could be one.
    stores: dict[str, int]  # Attributes that are assigned or deleted, and names that are declared `global`.
    defines: dict[str, int]  # Names of functions and classes.
    own: dict[str, int]  # The attributes that a method touches only on its `self`.
    extends: dict[str, int]  # The names in the bases of classes.
    aliases: dict[str, list[str]]  # The names that may stand for what each name does.
    functions: dict[str, list[FunctionRow]]  # At any depth, by name.
    classes: dict[str, str]  # The bases of each.
    imported: dict[str, str]  # The dotted name behind each name that an import binds, with a dot for each level.
    paths: str  # The strings that could be part of a URL, one a line.
    whiles: tuple[int, ...]
    fors: tuple[ForRow, ...]

    def units(self, table: str, name: str) -> list[int]:
        """Return the lines of the units that have a name in a table."""
        bits = getattr(self, table).get(key(name), 0)
        found = []
        while bits:
            found.append(self.lines[(bits & -bits).bit_length() - 1])
            bits &= bits - 1
        return found


def key(name: str) -> str:
    """Return what a name is filed under: a private name has one key, mangled or not."""
    return name if name.endswith("__") else name.rpartition("__")[2]


def index_of(tree: ast.Module) -> Index:
    lines = [TOP]
    tables: tuple[dict[str, int], ...] = ({}, {}, {}, {}, {})
    units: list[Any] = [tree]
    statements: list[list[ast.ClassDef]] = []  # Of each unit.
    calls: list[ast.Call] = []
    noted: list[Any] = []
    methods: set[ast.stmt] = set()
    for place, unit in enumerate(units):
        start, first_call = len(noted), len(calls)
        functions: list[ast.FunctionDef | ast.AsyncFunctionDef] | None = None if place else []
        found = _names(unit.body, functions, calls, noted, unit in methods)
        statements.append([node for node in noted[start:] if type(node) is ast.ClassDef and node.bases])
        making = [] if found[0].isdisjoint(inheritance.CLASS_MAKERS) else calls[first_call:]
        bases = inheritance.extended(statements[place], making) if statements[place] or making else ()
        for table, names in zip(tables, (*found, bases), strict=True):
            for name in names:
                filed = key(name) if "__" in name else name
                table[filed] = table.get(filed, 0) | 1 << place
        methods = methods if place else _methods(noted)
        for function in functions or ():
            lines.append(function.lineno)
            units.append(function)
    mentions, stores, defines, own, extends = tables
    paths = "\n".join(dict.fromkeys(str(node.value)[-_PATH_END:] for node in noted if type(node) is ast.Constant))
    noted.sort(key=lambda node: node.lineno)
    spelt = _Calls(calls, defines)
    rows, fors = _rows(noted, spelt)
    classes: dict[str, str] = {}
    for node in noted:
        if type(node) is ast.ClassDef:
            classes[node.name] = " ".join([*classes.get(node.name, "").split(), *map(dotted, node.bases)])
    whiles = tuple(node.lineno for node in noted if type(node) is ast.While)
    imported = _imported(noted)
    for place, unit in enumerate(units):
        if statements[place] and inheritance.computes_a_base(unit, statements[place], classes.keys() | imported.keys()):
            defines[COMPUTED_CLASS] = defines.get(COMPUTED_CLASS, 0) | 1 << place
    aliases = inheritance.aliases(tree, (node for node in noted if type(node) is ast.ImportFrom))
    return Index(
        tuple(lines), mentions, stores, defines, own, extends, aliases, rows, classes, imported, paths, whiles, fors
    )


def _methods(noted: list[Any]) -> set[ast.stmt]:
    """Return the functions that stand right in a class, and take its instance as `self`."""
    return {
        node
        for cls in noted
        for node in (cls.body if type(cls) is ast.ClassDef else ())
        if isinstance(node, Def)
        and [one.arg for one in (*node.args.posonlyargs, *node.args.args)][:1] == ["self"]
        and "staticmethod" not in map(last_name, node.decorator_list)
    }


def _names(
    body: list[Any], functions: list[Any] | None, calls: list[ast.Call], noted: list[Any], is_method: bool
) -> tuple[set[str], ...]:
    """Return a unit's names for each table. Given `functions`, collect those and leave their bodies out."""
    mentions: set[str] = set()
    stores: set[str] = set()
    defines: set[str] = set()
    own: set[str] = set()
    variables: set[str] = set()
    nodes = list(body)
    for node in nodes:
        kind = type(node)
        if kind is ast.Name:
            variables.add(node.id)
            if node.id == "self" and type(node.ctx) is not ast.Load:
                is_method = False
        elif kind is ast.Attribute:
            if type(node.ctx) is not ast.Load:
                stores.add(node.attr)
            if type(node.value) is ast.Name and node.value.id == "self":
                own.add(node.attr)
            # Every constructor has `super().__init__`, so that is looked for in a class's family.
            elif node.attr != "__init__" or getattr(getattr(node.value, "func", None), "id", "") != "super":
                mentions.add(node.attr)
            nodes.append(node.value)
        elif kind is ast.Constant:
            if type(node.value) is str and node.value.isidentifier():
                mentions.add(node.value)
            elif node.value == math.inf:
                mentions.add("inf")
            elif type(node.value) is str and ("/" in node.value or ":" in node.value) and " " not in node.value:
                noted.append(node)
        elif kind is ast.Call:
            calls.append(node)
            if name := _constant_name(node):
                stores.update(() if node.func.id == "getattr" else (name,))
            else:
                nodes.append(node.func)
            if node.args and type(text := getattr(node.args[0], "value", None)) is str and " " not in text:
                mentions.add(text.rpartition(".")[2])  # As in `patch("package.name")`.
            nodes += node.args
            nodes += node.keywords
        elif kind is str:
            mentions.update(node.split("."))
            is_method = is_method and node != "self"  # An inner function, a pattern or the like binds it anew.
        elif kind is list:
            nodes += node
        elif isinstance(node, ast.AST):
            if kind not in _fields:
                _fields[kind] = tuple(field for field in kind._fields if field not in _NO_NAMES)
            fields = _fields[kind]
            if kind in _NOTED:
                noted.append(node)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                defines.add(node.name)
                fields = tuple(field for field in fields if field != "name")
                if functions is not None and not isinstance(node, ast.ClassDef):
                    functions.append(node)
                    fields = ("args", "decorator_list")
            elif isinstance(node, ast.Global):
                stores.update(node.names)
            for field in fields:
                if child := getattr(node, field, None):
                    nodes.append(child)
    only_own = set(map(key, own)).difference(map(key, mentions)) if is_method else set()
    return mentions | own | variables, stores, defines, only_own


def _constant_name(call: ast.Call) -> str:
    """Return the attribute that a call such as `getattr(x, "name")` is about. That is no reflection."""
    if isinstance(call.func, ast.Name) and call.func.id in _BY_NAME and len(call.args) > 1:
        name = call.args[1]
        if isinstance(name, ast.Constant) and isinstance(name.value, str) and name.value.isidentifier():
            return name.value
    return ""


class _Calls:
    """The spellings of a file's calls, by line."""

    def __init__(self, calls: list[ast.Call], defines: dict[str, int]) -> None:
        found = []
        for call in calls:
            func = call.func
            name = func.id if type(func) is ast.Name else dotted(func)
            found.append((call.lineno, name))
            runs = name.endswith(_RUNNERS)
            for given in [*call.args, *[one.value for one in call.keywords]] if call.keywords else call.args:
                if type(given) is ast.Name:
                    if runs or given.id in defines or given.id == "input":
                        found.append((call.lineno, f"&{given.id}"))
                elif type(given) is ast.Attribute and (runs or given.attr in defines):
                    found.append((call.lineno, f"&{dotted(given)}"))
        found.sort(key=itemgetter(0))
        self._lines = [line for line, _ in found]
        self._names = [name for _, name in found]

    def between(self, first: int, last: int) -> list[str]:
        return self._names[bisect_left(self._lines, first) : bisect_right(self._lines, last)]


def _rows(noted: list[Any], calls: _Calls) -> tuple[dict[str, list[FunctionRow]], tuple[ForRow, ...]]:
    """Return the rows of the functions and of the `for` statements, given the noted nodes in order."""
    exits = [node.lineno for node in noted if type(node) is ast.Break or type(node) is ast.Return]
    around: list[Any] = []
    owners: dict[Any, str] = {}
    inner: dict[Any, list[Any]] = {}
    handled: dict[Any, list[str]] = {}
    fors: list[ForRow] = []
    for node in noted:
        while around and around[-1].end_lineno < node.lineno:
            around.pop()
        kind, parent = type(node), around[-1] if around else None
        if kind is ast.ExceptHandler:
            handled.setdefault(parent, []).extend(calls.between(node.lineno, node.end_lineno))
        elif kind is ast.For or kind is ast.AsyncFor:
            first, last = node.body[0].lineno, node.body[-1].end_lineno
            is_left = bisect_left(exits, first) < bisect_right(exits, last)
            name, line = (parent.name, parent.lineno) if parent else ("", TOP)
            fors.append((node.lineno, name, line, _joined(calls.between(first, last)), head_of(node), is_left))
        elif kind is ast.ClassDef or kind is ast.FunctionDef or kind is ast.AsyncFunctionDef:
            if kind is not ast.ClassDef:
                owners[node] = parent.name if type(parent) is ast.ClassDef else LOCAL if parent else ""
            inner.setdefault(parent, []).append(node)
            around.append(node)
    rows: dict[str, list[FunctionRow]] = {}
    for node, owner in owners.items():
        own, first = [], node.body[0].lineno
        for child in inner.get(node, ()):
            own += calls.between(first, child.lineno - 1)
            first = child.end_lineno + 1
        own += calls.between(first, node.end_lineno)
        rows.setdefault(node.name, []).append((node.lineno, owner, _joined(own), _joined(handled.get(node, []))))
    return rows, tuple(fors)


def head_of(loop: ast.For | ast.AsyncFor) -> str:
    """Return the name of what a `for` walks, and then the other names in its head."""
    source = loop.iter
    parts = [loop.target, *getattr(loop.target, "elts", ()), *getattr(source, "args", ())]
    for part in parts:
        if isinstance(part, ast.BinOp):
            parts += (part.left, part.right)
    return " ".join([dotted(source) or "-", *filter(None, map(dotted, parts))])


def _joined(names: list[str]) -> str:
    return " ".join(dict.fromkeys(names))


def _imported(noted: list[Any]) -> dict[str, str]:
    found = {}
    for node in noted:
        if type(node) is ast.Import:
            for alias in node.names:
                top = alias.name.partition(".")[0]
                found[alias.asname or top] = alias.name if alias.asname else top
        elif type(node) is ast.ImportFrom:
            package = "." * node.level + (f"{node.module}." if node.module else "")
            found.update({alias.asname or alias.name: package + alias.name for alias in node.names})
    return found
