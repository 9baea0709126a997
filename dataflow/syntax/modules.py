"""The files being read, and an index that answers questions about all of them without parsing them again.

Every use of a file's content and every question about the project is recorded, though it be served from memory.
A kept report is trusted on that record, so a new way to learn about other files must be recorded too, and have
its case in `Project.answer`.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Set
from functools import cached_property, wraps
from itertools import takewhile
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from dataflow.errors import SourceError
from dataflow.graph import Position
from dataflow.syntax import files, lazy_parsing
from dataflow.syntax.index import Index, index_of, key
from dataflow.syntax.queries import Query, Recorder
from dataflow.syntax.scopes import LexicalScope
from dataflow.syntax.trees import ACCESSORS, CONSTRUCTORS, Def, ScopeNode, last_name, statements, targets
from dataflow.syntax.unwrapping import Flows, unwrap

T = TypeVar("T")

CONTENT = "content"  # The kind of question that any use of a file is.

_LIBRARY = tuple(os.path.abspath(__file__).split(os.sep)[:-2])
_PACKAGE = "\0"  # Before the name of a part that is one package. No path has it.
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
    skeleton: lazy_parsing.Skeleton
    names: Index


class Module:
    """One file. Its text and tree are loaded when first asked for, by `load` or else from disk."""

    max_bytes = files.MAX_BYTES

    def __init__(self, path: str, project: Project, load: Callable[[str], str] | None = None) -> None:
        self.path = path
        self.project = project
        self.digest = b""  # Of the content that it was first seen to have.
        self.has_changed = False  # Whether it was read again, and had other content or none.
        self._load = load
        self._use = ("", CONTENT, path)

    def __repr__(self) -> str:
        return f"<Module {self.path}>"

    @property
    def text(self) -> str:
        self.note_use()
        return self._text

    @property
    def lines(self) -> list[str]:
        self.note_use()
        return self._lines

    @property
    def tree(self) -> ast.Module:
        self._unwrap()
        return self._tree

    @property
    def scope(self) -> Scope:
        self._unwrap()
        return self._scope

    @property
    def flows(self) -> Flows:
        """The functions that are flows. In the tree they have no decorator to say so."""
        self._unwrap()
        return self._unwrapped[0]

    def _unwrap(self) -> None:
        self.note_use()
        self.project.recorder.asked.update(self._unwrapped[1])

    @cached_property
    def _unwrapped(self) -> tuple[Flows, tuple[Query, ...]]:
        """An outline is made without this, as it may take other files to tell whose decorator one is."""

        def find(importer: Module, name: str, level: int) -> Scope | None:
            found = self.project.find(importer, name, level)
            return found._scope if found else None

        return self.project.recorder.record(unwrap, self._scope, find)

    @property
    def outline(self) -> Outline:
        self.note_use()
        return self._outline

    def note_use(self) -> None:
        """Record that the work in hand rests on this file's content."""
        self.project.recorder.asked.add(self._use)

    def read(self) -> bytes:
        """Return the file's bytes as they are on disk now."""
        self.note_use()
        digest = b""
        try:
            data = files.read_bytes(self.path, self.max_bytes)
            digest = files.digest(data)
        finally:
            self._saw(digest)
        return data

    def adopt(self, digest: bytes, outline: Outline) -> None:
        """Take an outline that was made elsewhere, of the content that has this digest."""
        self._saw(digest)
        vars(self)["_outline"] = outline

    def _saw(self, digest: bytes) -> None:
        self.digest = self.digest or digest
        self.has_changed |= digest != self.digest

    @cached_property
    def _text(self) -> str:
        text = self._load(self.path) if self._load else files.decode(self.read())
        self._weigh(len(text) // _TEXTS_TO_A_TREE)
        return text

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    @cached_property
    def _tree(self) -> ast.Module:
        if "_outline" in vars(self):
            return lazy_parsing.parse(self._text, self._lines, self.path, self._outline.skeleton, self._weigh)
        tree = files.parse(self._text, self.path)
        self._weigh(len(self._text))
        return tree

    @cached_property
    def _scope(self) -> Scope:
        return Scope(self._tree, self, None)

    @cached_property
    def _outline(self) -> Outline:
        return _outline(self._scope, self._tree)

    def _weigh(self, size: int) -> None:
        self.project.loaded.add(self, size)

    @cached_property
    def parts(self) -> tuple[str, ...]:
        """The absolute path as the parts of a dotted name."""
        return tuple(os.path.splitext(os.path.abspath(self.path))[0].split(os.sep))

    def release(self) -> None:
        """Free the text and the tree, which are loaded again on demand. None of its scopes may be in use."""
        if "_scope" in vars(self):
            self._scope.dismantle()
        for name in ("_text", "_lines", "_tree", "_scope", "_unwrapped"):
            self.__dict__.pop(name, None)
        self.project.loaded.remove(self)

    def position(self, node: ast.AST) -> Position:
        line, offset = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
        return Position(self.path, line, len(self.lines[line - 1].encode()[:offset].decode(errors="ignore")) + 1)

    def source(self, node: ast.expr | ast.stmt | ast.pattern) -> str:
        """Return a node's text as its author wrote it, or on one line if it spans several."""
        if node.end_lineno != node.lineno:
            return ast.unparse(node)
        return self.lines[node.lineno - 1].encode()[node.col_offset : node.end_col_offset].decode(errors="replace")


class Scope(LexicalScope[Module]):
    """A scope in one of a project's files, with what has been worked out about it."""

    def __init__(self, node: ScopeNode, module: Module, parent: Scope | None) -> None:
        super().__init__(node, module, parent)
        self._kept: dict[Any, Any] = {}

    @cached_property
    def memo(self) -> dict[Any, Any]:
        """For what others work out about it with the help of other files, until the project forgets."""
        return self.module.project.memos.setdefault(self, {})

    def dismantle(self) -> None:
        """Break the cycles among this scope and those within, so that freeing them takes no garbage collection."""
        scopes = [self]
        for scope in scopes:
            scopes += scope._children.values()
            for kept, _ in scope._kept.values() if scope is self else ():
                if hasattr(kept, "dismantle"):
                    kept.dismantle()
            vars(scope).clear()


def per_scope(work: Callable[[Scope], T]) -> Callable[[Scope], T]:
    """Keep the results of a function that looks at nothing but a scope's own file."""

    @wraps(work)
    def kept(scope: Scope) -> T:
        recorder = scope.module.project.recorder
        if work not in scope._kept:
            scope._kept[work] = recorder.record(work, scope)
        found: T
        found, asked = scope._kept[work]
        recorder.asked.update(asked)  # A result from memory rests on all that it did when it was new.
        scope.module.note_use()
        return found

    return kept


class Loaded:
    """What each file has in memory, in characters of parsed source."""

    def __init__(self) -> None:
        self._sizes: OrderedDict[Module, int] = OrderedDict()
        self._total = 0

    def add(self, module: Module, size: int) -> None:
        self._sizes[module] = self._sizes.get(module, 0) + size
        self._total += size

    def remove(self, module: Module) -> None:
        self._total -= self._sizes.pop(module, 0)

    def trim(self, budget: float, used: Iterable[Module] = ()) -> None:
        """Release the least recently used files until the rest fit. `used` are the latest."""
        for module in used:
            if module in self._sizes:
                self._sizes.move_to_end(module)
        while self._total > budget:
            next(iter(self._sizes)).release()


class Project:
    """The files that can be seen. `complete` is false while more may be added, as for live callables."""

    def __init__(self, *, complete: bool = True) -> None:
        self.complete = complete
        self.loaded = Loaded()
        self.memos: dict[Scope, dict[Any, Any]] = {}
        self.recorder = Recorder()
        self._name = ""  # A part is known by the path of its first file.
        self._modules: dict[str, Module] = {}
        self._indexes: dict[str, dict[str, list[Module]]] = {}
        self._size: int | None = None
        self._imported: dict[str, tuple[str, ...]] = {}
        self._others: dict[str, bytes | SourceError] = {}  # The files that are no source, as they were first read.
        self._tops: dict[Module, Project] = {}
        self._parts: dict[Module, Project] = {}
        self._packages: dict[tuple[str, ...], bool] = {}
        self._by_name: dict[tuple[str, ...], list[Module]] = {}  # Under each ending of its dotted name.

    @property
    def modules(self) -> Mapping[str, Module]:
        self._note("modules")
        return self._modules

    def add(self, module: Module) -> Module:
        self._modules[module.path] = module
        if not module.path.endswith(".ipynb"):  # No import names a notebook.
            name = _import_path(module)
            for start in range(len(name)):
                self._by_name.setdefault(name[start:], []).append(module)
        self._indexes.clear()
        self._size = None
        self._imported.clear()
        self._parts.clear()
        self._tops.clear()
        return module

    def forget(self) -> None:
        """Drop what was worked out across files, which may depend on what was asked first."""
        for scope in self.memos:
            del scope.memo
        self.memos.clear()

    def around(self, module: Module) -> Project:
        """Return the files that imports connect to a module, in either direction. No others can meet its objects."""
        self._note("around", module.path)
        if not self._parts:
            self._parts = self._divided(_connected(self), "")
        return self._parts[module]

    def package_of(self, module: Module) -> Project:
        """Return the files of a module's top package, or the module alone if it is in none."""
        self._note("package", module.path)
        if not self._tops:
            groups: dict[tuple[str, ...], list[Module]] = {}
            for member, top in _top_packages(self._modules.values()).items():
                groups.setdefault(top, []).append(member)
            self._tops = self._divided(groups.values(), _PACKAGE)
        return self._tops[module]

    def _divided(self, groups: Iterable[list[Module]], mark: str) -> dict[Module, Project]:
        parts: dict[Module, Project] = {}
        for group in groups:
            part = Project(complete=self.complete)
            part.loaded, part.memos, part.recorder = self.loaded, self.memos, self.recorder
            part._name, part._packages, part._others = mark + group[0].path, self._packages, self._others
            for member in group:
                part.add(member)
            parts.update(dict.fromkeys(group, part))
        return parts

    def having(self, field: str, name: str) -> list[Module]:
        """Return the modules that have `name` in the given field of their `Outline`."""
        self._note("having", field, name)
        return self._index(field).get(name, [])

    def units(self, table: str, name: str) -> list[tuple[Module, int]]:
        """Return the units that have `name` in the given table of their file's `Index`."""
        self._note("units", table, name)
        found = self._index(f"names.{table}").get(key(name), ())
        return [(module, line) for module in found for line in module._outline.names.units(table, name)]

    def has_more_units_than(self, count: int) -> bool:
        self._note("size", count)
        if self._size is None:
            self._size = sum(len(module._outline.names.lines) for module in self._modules.values())
        return self._size > count

    def imported(self, packages: str) -> tuple[str, ...]:
        """Return those of some packages, given with spaces between, that are imported and are not among the files."""
        self._note("imported", packages)
        if packages not in self._imported:
            wanted, found = tuple(f"{name}." for name in packages.split()), set[str]()
            for module in self._modules.values():
                for name in (name for name in module._outline.imports if f"{name}.".startswith(wanted)):
                    names = (one[:-1] for one in wanted if f"{name}.".startswith(one) and one[:-1] not in found)
                    found.update(
                        [one for one in names if not self._find(module, one, 0) or self._is_beside(module, one)]
                    )
            self._imported[packages] = tuple(sorted(found))
        return self._imported[packages]

    def is_beside(self, importer: Module, name: str) -> bool:
        """Whether a name is that of another module of the importer's package. Only a script imports it so."""
        self._note("beside", importer.path, name)
        return self._is_beside(importer, name)

    def _is_beside(self, importer: Module, name: str) -> bool:
        folder = importer.parts[:-1]
        return folder in self._by_name and (*folder, name) in self._by_name

    def has_file(self, path: str) -> bool:
        """Whether there is anything at a path."""
        self.recorder.asked.add(("", "exists", path))
        return os.path.lexists(path)

    def file(self, path: str) -> bytes:
        """Return the content of a file that is no source, such as a lock file."""
        self.recorder.asked.add(("", "file", path))
        if isinstance(found := self._other(path), SourceError):
            raise found
        return found

    def _other(self, path: str) -> bytes | SourceError:
        if path not in self._others:
            try:
                self._others[path] = files.read_bytes(path, files.MAX_LOCK_BYTES)
            except SourceError as error:
                self._others[path] = error
        return self._others[path]

    def find(self, importer: Module, name: str, level: int = 0) -> Module | None:
        """Return the module that `import name` means in `importer`, or None if it is not among the files."""
        self._note("find", importer.path, name, level)
        found = self._find(importer, name, level)
        if found is not None:
            found.note_use()
        return found

    def answer(self, query: Query) -> object:
        """Answer a recorded question in plain data. Raise `LookupError` if its file is gone, or has changed in use."""
        name, *asked = query
        part = self.around(first := self._modules[name.removeprefix(_PACKAGE)]) if name else self
        part = part.package_of(first) if name.startswith(_PACKAGE) else part
        match asked:
            case [kind, path] if kind == CONTENT and not self._modules[path].has_changed:
                return self._modules[path].digest
            case ["modules"]:
                return list(part.modules)
            case ["around", path]:
                return part.around(self._modules[path])._name
            case ["package", path]:
                return part.package_of(self._modules[path])._name
            case ["having", field, word]:
                return [module.path for module in part.having(field, word)]
            case ["units", table, word]:
                return [(module.path, line) for module, line in part.units(table, word)]
            case ["size", count]:
                return part.has_more_units_than(count)
            case ["imported", packages]:
                return part.imported(packages)
            case ["beside", path, word]:
                return part.is_beside(self._modules[path], word)
            case ["exists", path]:
                return os.path.lexists(path)
            case ["file", path]:
                return files.digest(data) if isinstance(data := self._other(path), bytes) else str(data)
            case ["find", path, dotted, level]:
                found = part.find(self._modules[path], dotted, level)
                return found and found.path
        raise LookupError(query)

    def _note(self, *query: object) -> None:
        self.recorder.asked.add((self._name, *query))

    def _index(self, field: str) -> dict[str, list[Module]]:
        if field not in self._indexes:
            index: dict[str, list[Module]] = {}
            entries = attrgetter(field)
            for module in self._modules.values():
                for entry in entries(module._outline):
                    if entry in index:
                        index[entry].append(module)
                    else:
                        index[entry] = [module]
            self._indexes[field] = index
        return self._indexes[field]

    def _find(self, importer: Module, name: str, level: int) -> Module | None:
        parts = tuple(name.split(".")) if name else ()
        found = self._by_name.get(importer.parts[:-level] + parts if level else parts)
        if found and not level:
            # A name is absolute only from a folder that is no package, or from beside a script.
            found = [m for m in found if self._is_root(_import_path(m)[: -len(parts)], importer, parts[0])]
        if not found or (_is_this_library(found[0]) and not _is_this_library(importer)):
            return None
        return found[0] if len(found) == 1 else max(found, key=lambda m: _shared_prefix(m, importer))

    def _is_root(self, folder: tuple[str, ...], importer: Module, top: str) -> bool:
        if folder not in self._packages:
            self._packages[folder] = os.path.exists(os.sep.join((*folder, "__init__.py")))
        if not self._packages[folder]:
            return top not in sys.stdlib_module_names or folder == importer.parts[: len(folder)]
        return folder == importer.parts[:-1] and top not in sys.stdlib_module_names and top != importer.parts[-1]


def _is_this_library(module: Module) -> bool:
    """In a clone, dataflow's own source is beside the code that uses it. It is a library all the same."""
    return module.parts[: len(_LIBRARY)] == _LIBRARY


def _top_packages(modules: Collection[Module]) -> dict[Module, tuple[str, ...]]:
    packages = {module.parts[:-1] for module in modules if module.parts[-1] == "__init__"}
    tops = {module: module.parts for module in modules}
    for module in modules:
        while tops[module][:-1] in packages:
            tops[module] = tops[module][:-1]
    return tops


def _connected(project: Project) -> list[list[Module]]:
    """Group the modules that share a top package, or that import one another."""
    leaders: dict[tuple[str, ...], tuple[str, ...]] = {}

    def leader(module: Module) -> tuple[str, ...]:
        top = tops[module]
        while top in leaders:
            leaders[top] = leaders.get(leaders[top], leaders[top])  # Path halving.
            top = leaders[top]
        return top

    modules = project._modules.values()
    packages = {module.parts[:-1] for module in modules if module.parts[-1] == "__init__"}
    tops = _top_packages(modules)
    done = set()
    for module in modules if len(set(tops.values())) > 1 else ():
        folder = module.parts[:-1]
        for imported in module._outline.imports:
            if folder in packages and (folder, imported) in done:
                continue
            done.add((folder, imported))
            name = imported.lstrip(".")
            level, parts = len(imported) - len(name), name.split(".")
            for count in range(not level, len(parts) + 1):
                found = project._find(module, ".".join(parts[:count]), level)
                if found and (ours := leader(module)) != (theirs := leader(found)):
                    leaders[ours] = theirs
    groups: dict[tuple[str, ...], list[Module]] = {}
    for module in modules:
        groups.setdefault(leader(module), []).append(module)
    return list(groups.values())


def _shared_prefix(left: Module, right: Module) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(left.parts, right.parts, strict=False)))


def _import_path(module: Module) -> tuple[str, ...]:
    return module.parts[:-1] if module.parts[-1] == "__init__" else module.parts


def _outline(top: Scope, tree: ast.Module) -> Outline:
    text = top.text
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
    skeleton = lazy_parsing.skeleton_of(tree, text)
    return Outline(
        Words(text), methods, properties, bases, own, other, named, has_while, tuple(imports), skeleton, index_of(tree)
    )


def _first_parameter(function: Def) -> str:
    parameters = function.args.posonlyargs + function.args.args
    if not parameters or any(last_name(d) in ("staticmethod", "classmethod") for d in function.decorator_list):
        return ""
    return parameters[0].arg
