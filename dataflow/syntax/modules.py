"""The files being read, and an index that answers questions about all of them without parsing them again."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Set
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from dataflow.graph import Position
from dataflow.syntax import files, skeletons
from dataflow.syntax.index import Index, index_of, key
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import ACCESSORS, CONSTRUCTORS, Def, last_name, statements, targets

_ONLY_WORDS = bytes(b if b > 127 or chr(b).isalnum() or chr(b) == "_" else ord(" ") for b in range(256))
_TEXTS_TO_A_TREE = 12  # In memory.
_SET_BY_NAME = re.compile(r"""setattr\((?<![\w.]setattr\()[^,\n]+, *["'](\w+)["']""")


class Words(Set[str]):
    """The distinct words of a text, in one string: a tenth of a set's memory, and quick to send."""

    def __init__(self, text: str) -> None:
        distinct = dict.fromkeys(text.encode(errors="replace").translate(_ONLY_WORDS).split())
        self._joined = f" {b' '.join(distinct).decode()} "

    def __contains__(self, word: object) -> bool:
        return f" {word} " in self._joined

    def __iter__(self) -> Iterator[str]:
        return iter(self._joined.split())

    def __len__(self) -> int:
        return len(self._joined.split())

    @classmethod
    def _from_iterable(cls, words: Iterable[Any], /) -> set[Any]:
        return set(words)


class Outline(NamedTuple):
    """The names in one file. It is small, so that workers can send it and every file's can be kept."""

    words: Set[str]
    methods: Set[str]
    properties: Set[str]
    bases: Set[str]  # With whatever is imported under another name, which may be one.
    # Attributes that are assigned: on `self` outside constructors, and on anything else.
    own_stores: Set[str]
    other_stores: Set[str]
    globals: Set[str]  # The names that it binds at the top, and `*` if there may be others.
    has_while: bool
    # What its imports may name, with a leading dot for each level: `from .a import b` gives `.a.b`.
    imports: tuple[str, ...]
    skeleton: skeletons.Skeleton
    names: Index


class Module:
    """One file. Its text and tree are loaded when first asked for."""

    def __init__(self, path: str, project: Project, load: Callable[[str], str] = files.read_text) -> None:
        self.path = path
        self.project = project
        self._load = load

    def __repr__(self) -> str:
        return f"<Module {self.path}>"

    @cached_property
    def text(self) -> str:
        text = self._load(self.path)
        self._weigh(len(text) // _TEXTS_TO_A_TREE)
        return text

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def tree(self) -> ast.Module:
        if "outline" not in vars(self):
            return files.parse(self.text, self.path)
        return skeletons.parse(self.text, self.lines, self.path, self.outline.skeleton, self._weigh)

    def _weigh(self, size: int) -> None:
        self.project.loaded[self] = self.project.loaded.get(self, 0) + size

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.tree, self, None)

    @cached_property
    def outline(self) -> Outline:
        return _outline(self.scope)

    @cached_property
    def parts(self) -> tuple[str, ...]:
        """The absolute path as the parts of a dotted name."""
        return tuple(os.path.splitext(os.path.abspath(self.path))[0].split(os.sep))

    def release(self) -> None:
        """Free the text and the tree, which are loaded again on demand. None of its scopes may be in use."""
        if "scope" in vars(self):
            self.scope.dismantle()
        for name in ("text", "lines", "tree", "scope"):
            self.__dict__.pop(name, None)
        self.project.loaded.pop(self, None)

    def position(self, node: ast.AST) -> Position:
        line, offset = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
        return Position(self.path, line, len(self.lines[line - 1].encode()[:offset].decode(errors="ignore")) + 1)

    def source(self, node: ast.expr | ast.stmt | ast.pattern) -> str:
        """Return a node's text as its author wrote it, or on one line if it spans several."""
        if node.end_lineno != node.lineno:
            return ast.unparse(node)
        return self.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode(errors="replace")


class Project:
    """The files that can be seen. `complete` is false while more may be added, as for live callables."""

    def __init__(self, *, complete: bool = True) -> None:
        self.complete = complete
        self.modules: dict[str, Module] = {}
        self.loaded: dict[Module, int] = {}  # What each file has in memory, in characters of parsed source.
        self.memos: dict[Scope, dict[Any, Any]] = {}
        self._indexes: dict[str, dict[str, list[Module]]] = {}
        self._parts: dict[Module, Project] = {}
        self._packages: dict[tuple[str, ...], bool] = {}
        self._by_last_part: dict[str, list[Module]] = {}

    def add(self, module: Module) -> Module:
        self.modules[module.path] = module
        if not module.path.endswith(".ipynb"):  # No import names a notebook.
            self._by_last_part.setdefault(_import_path(module)[-1], []).append(module)
        self._indexes.clear()
        self._parts.clear()
        return module

    def forget(self) -> list[Module]:
        """Drop what was worked out across files, which may depend on what was asked first. Return the files used."""
        used = list(dict.fromkeys(scope.module for scope in self.memos))
        for scope in self.memos:
            del scope.memo
        self.memos.clear()
        return used

    def around(self, module: Module) -> Project:
        """Return the files that imports connect to a module, in either direction. No others can meet its objects."""
        if not self._parts:
            for group in _connected(self):
                part = Project(complete=self.complete)
                part.loaded, part.memos = self.loaded, self.memos
                for member in group:
                    part.add(member)
                self._parts.update(dict.fromkeys(group, part))
        return self._parts[module]

    def having(self, field: str, name: str) -> list[Module]:
        """Return the modules that have `name` in the given field of their `Outline`."""
        index = self._indexes.get(field)
        if index is None:
            index = self._indexes[field] = {}
            for module in self.modules.values():
                for entry in getattr(module.outline, field):
                    index.setdefault(entry, []).append(module)
        return index.get(name, [])

    def units(self, table: str, name: str) -> list[tuple[Module, int]]:
        """Return the units that have `name` in the given table of their file's `Index`."""
        index = self._indexes.get(table)
        if index is None:
            index = self._indexes[table] = {}
            for module in self.modules.values():
                for entry in getattr(module.outline.names, table):
                    index.setdefault(entry, []).append(module)
        found = index.get(key(name), ())
        return [(module, line) for module in found for line in module.outline.names.units(table, name)]

    def find(self, importer: Module, name: str, level: int = 0) -> Module | None:
        """Return the module that `import name` means in `importer`, or None if it is not among the files."""
        parts = tuple(name.split(".")) if name else ()
        if level:
            parts = importer.parts[:-level] + parts
        found = [m for m in self._by_last_part.get(parts[-1], ()) if _import_path(m)[-len(parts) :] == parts]
        if not level:
            # A name is absolute only from a folder that is no package, or from beside a script.
            found = [m for m in found if self._is_root(_import_path(m)[: -len(parts)], importer, parts[0])]
        return max(found, key=lambda m: _nearness(m, importer), default=None)

    def _is_root(self, folder: tuple[str, ...], importer: Module, top: str) -> bool:
        if folder not in self._packages:
            self._packages[folder] = os.path.exists(os.sep.join((*folder, "__init__.py")))
        if not self._packages[folder]:
            return top not in sys.stdlib_module_names or folder == importer.parts[: len(folder)]
        return folder == importer.parts[:-1] and top not in sys.stdlib_module_names and top != importer.parts[-1]


def _connected(project: Project) -> list[list[Module]]:
    """Group the modules that share a top package, or that import one another."""
    leaders: dict[tuple[str, ...], tuple[str, ...]] = {}

    def leader(module: Module) -> tuple[str, ...]:
        parts = module.parts
        while parts[:-1] in packages:
            parts = parts[:-1]
        while parts in leaders:
            parts = leaders[parts]
        return parts

    packages = {module.parts[:-1] for module in project.modules.values() if module.parts[-1] == "__init__"}
    done = set()
    for module in project.modules.values():
        for imported in module.outline.imports:
            name = imported.lstrip(".")
            level, parts = len(imported) - len(name), name.split(".")
            for count in range(1, len(parts) + 1):
                asked = (module.parts[:-1], level, *parts[:count])
                if asked not in done and (found := project.find(module, ".".join(parts[:count]), level)):
                    ours, theirs = leader(module), leader(found)
                    leaders.update({ours: theirs} if ours != theirs else {})
                if module.parts[:-1] in packages:
                    done.add(asked)
            if level and (found := project.find(module, "", level)) and leader(found) != leader(module):
                leaders[leader(module)] = leader(found)
    groups: dict[tuple[str, ...], list[Module]] = {}
    for module in project.modules.values():
        groups.setdefault(leader(module), []).append(module)
    return list(groups.values())


def _nearness(left: Module, right: Module) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(left.parts, right.parts, strict=False)))


def _import_path(module: Module) -> tuple[str, ...]:
    return module.parts[:-1] if module.parts[-1] == "__init__" else module.parts


def _outline(top: Scope) -> Outline:
    tree, text = top.module.tree, top.text
    methods: set[str] = set()
    properties: set[str] = set()
    bases: set[str] = set()
    own: set[str] = set()
    other: set[str] = set()
    has_while = has_global = False
    imports: list[str] = []
    # Each scope's statements, whether it is a class, the name of its `self`, and whether it is a constructor.
    scopes: list[tuple[list[ast.stmt], bool, str, bool]] = [(tree.body, False, "", False)]
    for block, in_class, this, constructing in scopes:
        for statement in statements(block):
            kind = type(statement)
            if kind is ast.Expr or kind is ast.If or kind is ast.Return:
                continue
            if kind is ast.While:
                has_while = True
            elif kind is ast.Global:
                has_global = True
            elif isinstance(statement, ast.Import):
                imports += [alias.name for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom):
                package = "." * statement.level + (f"{statement.module}." if statement.module else "")
                imports += [package + alias.name for alias in statement.names]
                bases.update(alias.name for alias in statement.names if alias.asname)
            elif isinstance(statement, ast.ClassDef):
                bases.update(map(last_name, statement.bases))
                scopes.append((statement.body, True, this, False))
            elif isinstance(statement, Def):
                first = _first_parameter(statement) if in_class else this
                scopes.append((statement.body, False, first, in_class and statement.name in CONSTRUCTORS))
                if in_class:
                    is_property = not ACCESSORS.isdisjoint(map(last_name, statement.decorator_list))
                    (properties if is_property else methods).add(statement.name)
            else:
                for target, value in targets(statement):
                    if isinstance(target, ast.Attribute):
                        if not (isinstance(target.value, ast.Name) and target.value.id == this):
                            other.add(target.attr)
                        elif not constructing:
                            own.add(target.attr)
                    elif in_class and isinstance(target, ast.Name) and value and last_name(value) == "property":
                        properties.add(target.id)
    for alias in (s for s in tree.body if isinstance(s, ast.Assign) and isinstance(s.value, ast.Name | ast.Attribute)):
        if last_name(alias.targets[0]) in bases:
            bases.add(last_name(alias.value))
    if "setattr(" in text:
        other.update(_SET_BY_NAME.findall(text))
    named = {*top.bindings, *("*" if has_global else ())}
    skeleton = skeletons.skeleton_of(tree, text)
    return Outline(
        Words(text), methods, properties, bases, own, other, named, has_while, tuple(imports), skeleton, index_of(tree)
    )


def _first_parameter(function: Def) -> str:
    parameters = function.args.posonlyargs + function.args.args
    if not parameters or any(last_name(d) in ("staticmethod", "classmethod") for d in function.decorator_list):
        return ""
    return parameters[0].arg
