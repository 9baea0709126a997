"""Which code can make a given write.

The search runs backwards, from the few functions that hold the write to those that can call them. It
starts from the project's index of words, so it parses only files that spell the name in question.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from dataflow.analysis.symbolic.summaries import ANY_ATTRIBUTE, Mention, Summary, Write, summary_of
from dataflow.syntax.known import (
    Class,
    Expression,
    External,
    Function,
    Instance,
    Known,
    Method,
    Partial,
    Property,
    options,
)
from dataflow.syntax.modules import Module
from dataflow.syntax.names import TRANSPARENT, Names
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import ACCESSORS, CONSTRUCTORS

_THREADS = frozenset("Thread Timer submit run_in_executor to_thread apply_async add_job signal".split())
_MAX_REACH = 30
_MAX_NAMESAKES = 3  # Files that define a method.
_MAX_FILES = 20  # Files that have its name.
_MEMBER = re.compile(r"""(\.\s*|(attr|attr__)\([^()]*["'])\Z""")
_OWN_MEMBER = re.compile(r"(?<![\w.])self\.\Z")


@dataclass
class Reach:
    """The functions that can lead to a write.

    `loose` is one of them that is handed about as a value, so that any call at all may run it. `doubt` is a
    writer whose callers were not all followed: there are too many, or they call a name that many classes have.
    """

    scopes: set[Scope] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    loose: Scope | None = None
    doubt: Scope | None = None
    threaded: bool = False  # One of them is handed to a thread, a pool or a signal.


@dataclass
class _Callers:
    """`sure` callers name the function; `maybe` ones call a like-named method of an unknown object."""

    sure: list[Scope] = field(default_factory=list)
    maybe: list[Scope] = field(default_factory=list)
    loose: bool = False
    threaded: bool = False


class Effects:
    """Answers for one project, and keeps its answers."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self._writers: dict[tuple[Write, Scope | None], list[Scope]] = {}
        self._callers: dict[Scope, _Callers] = {}
        self._changers: dict[object, bool] = {}
        self._reach: dict[object, Reach] = {}
        self._drivers: dict[frozenset[Scope], dict[Scope, list[Scope]]] = {}

    def writers(self, write: Write, cls: Scope | None = None) -> list[Scope]:
        """Return the functions that hold a write; for an attribute, on objects that `cls` can describe."""
        if (write, cls) not in self._writers:
            self._writers[write, cls] = [s.scope for s in self._suspects(write, cls) if self.makes(s, write, cls)]
        return self._writers[write, cls]

    def makes(self, summary: Summary, write: Write, cls: Scope | None) -> bool:
        """Whether the summarised code can make the write on an object that exists already."""
        classes = summary.writes.get(write, set())
        if None in classes and write != ANY_ATTRIBUTE:
            return True
        if summary.scope.name in CONSTRUCTORS and not self._reconstructs(summary.scope):
            return False
        if cls is None:
            return bool(classes) and write != ANY_ATTRIBUTE
        return any(through and self.names.classes.related(through, cls) for through in classes)

    def reach(self, writes: tuple[Write, ...], cls: Scope | None, own: frozenset[Scope]) -> Reach:
        """Return what can lead to any of the writes while the functions in `own` are being analysed.

        Those functions and their callers are taken not to be running a second time at once: they count
        only where a call plainly names them.
        """
        key = (writes, cls, own)
        if key not in self._reach:
            # Code that sets attributes by computed names nearly always loads or copies: it counts only if called.
            found = {
                writer: write != ANY_ATTRIBUTE for write in reversed(writes) for writer in self.writers(write, cls)
            }
            self._reach[key] = self._search(found, own, cls)
        return self._reach[key]

    def changes_arguments(self, write: Write, own: frozenset[Scope]) -> bool:
        """Whether a function that is handed about changes an item of a container that it is given."""
        if (write, own) not in self._changers:
            modules = dict.fromkeys(sorted((scope.module for scope in own), key=lambda module: module.path))
            scopes = [scope for module in modules for scope in module.scope.descendants()]
            scopes += self.mentioning(write[1]) if isinstance(write[1], str) and write[1].isidentifier() else ()
            found = (s.scope for s in _with_lambdas(scopes) if write in s.writes or ("item", None) in s.writes)
            self._changers[write, own] = any(scope not in own and self.callers_of(scope).loose for scope in found)
        return self._changers[write, own]

    def scopes_of(self, known: Known, depth: int = 4) -> Iterator[Scope]:
        """Yield the functions that calling `known` enters at once, with those that they wrap."""
        for option in options(known) if depth else ():
            inner: Iterable[Known | None] = ()
            match option:
                case Function():
                    yield option.scope
                    inner = [*option.wrappers, *(k for k in option.captured.values() if isinstance(k, Function))]
                case Method() | Partial():
                    inner = [option.func]
                case Property():
                    inner = [option.getter, option.setter]
                case Class():
                    inner = [self.names.classes.member(option.scope, name) for name in CONSTRUCTORS]
                case Instance():
                    inner = self.names.classes.members(option, "__call__")
            for part in filter(None, inner):
                yield from self.scopes_of(part, depth - 1)

    def mentioning(self, word: str, near: Iterable[Scope] | None = None) -> Iterator[Scope]:
        """Yield the scopes whose text has a word: anywhere, or in the files of some functions and of their classes."""
        modules = self.names.project.having("words", word)
        if near is not None:
            nearby = {m for s in near for m in (self._kin(s.parent) if s.parent and s.parent.is_class else [s.module])}
            modules = [module for module in modules if module in nearby]
        return self._mentioning(word, modules)

    def _search(self, writers: dict[Scope, bool], own: frozenset[Scope], cls: Scope | None) -> Reach:
        found = Reach()
        drivers = self._drivers_of(own) if writers else {}
        # Each function, whether every call between it and the write is sure, and the function that holds the write.
        queue = [(writer, sure, writer) for writer, sure in writers.items()]
        seen = set(writers.items())
        near = {*(scope.module for scope in own), *(self._kin(cls) if cls and writers else ())}
        for scope, sure, writer in queue:
            found.scopes.add(scope)
            if scope in drivers:
                onward = [(caller, False) for caller in drivers[scope]]
            elif found.loose and scope.module not in near:
                # No proof can count on the place any more. The rest only tells a witness which calls to avoid.
                found.names.update([] if self._is_common(scope) else [scope.name])
                onward = []
            elif len(found.scopes) > len(writers) + _MAX_REACH:
                found.doubt, onward = found.doubt or writer, []
            else:
                common = self._is_common(scope)
                callers = self.callers_of(scope)
                # What a constructor does to its own new object is nothing to an object that exists.
                sure &= cls is None or scope.name not in CONSTRUCTORS or self._reconstructs(scope) or scope is writer
                found.names.update([] if common else [scope.name])
                found.doubt = found.doubt or (writer if common else None)
                if sure and callers.loose and self._is_about(scope, own):
                    found.loose = found.loose or scope
                    found.threaded |= callers.threaded
                elif sure and callers.loose:
                    found.doubt = found.doubt or writer
                onward = [(caller, sure) for caller in callers.sure] + [(caller, False) for caller in callers.maybe]
            queue += [(*entry, writer) for entry in onward if entry not in seen]
            seen.update(onward)
        return found

    def _is_about(self, scope: Scope, own: frozenset[Scope]) -> bool:
        """Whether a function may exist. Where files are missing, an inner one does only if its maker runs."""
        if self.names.project.complete or scope.parent is None or not scope.parent.is_function:
            return True
        return scope.parent in own

    def _is_common(self, scope: Scope) -> bool:
        """Whether a method's name says nothing about an unknown object's class."""
        is_method = scope.parent is not None and scope.parent.is_class and scope.name not in CONSTRUCTORS
        having = self.names.project.having
        return is_method and (
            len(having("methods", scope.name)) > _MAX_NAMESAKES or len(having("words", scope.name)) > _MAX_FILES
        )

    def _drivers_of(self, own: frozenset[Scope]) -> dict[Scope, list[Scope]]:
        """Return some functions and those that surely lead to them, each with its own sure callers."""
        if own not in self._drivers:
            found = self._drivers[own] = {}
            queue = [(scope, 0) for scope in sorted(own, key=lambda s: (s.module.path, getattr(s.node, "lineno", 0)))]
            for scope, files in queue:
                if scope not in found:
                    # Calls within a file are followed all the way up, and those between files for two steps.
                    found[scope] = (
                        self._find_callers(scope, typed=True).sure
                        if files < 2 and len(found) < _MAX_REACH + len(own)
                        else []
                    )
                    queue += [(caller, files + (caller.module is not scope.module)) for caller in found[scope]]
        return self._drivers[own]

    def _suspects(self, write: Write, cls: Scope | None) -> Iterator[Summary]:
        what, name = write
        project = self.names.project
        if isinstance(name, tuple) and name[0] == "var" and name[1] is not None:
            return (summary for summary in _with_lambdas(name[1].descendants()) if summary.scope is not name[1])
        if name is None:
            if what == "var":
                return _with_lambdas(self.mentioning("globals"))
            words, modules = ("setattr", "__setattr__", "__dict__", "vars"), self._kin(cls) if cls else []
            return _with_lambdas(scope for word in words for scope in self._mentioning(word, modules))
        word = name[-1] if isinstance(name, tuple) else str(name)
        if what == "var":
            modules = [module for module in project.having("words", word) if "global" in module.outline.words]
            return (summary for summary in _with_lambdas(self._mentioning(word, modules)) if summary.scope.parent)
        if what != "attr" and name[0] == "var":  # type: ignore[index]
            # A file that does not bind the name has no such global. A notebook's cells share theirs.
            binding = {*project.having("globals", word), *project.having("globals", "*")}
            modules = [module for module in project.having("words", word) if module in binding or not project.complete]
            return _with_lambdas(self._mentioning(word, modules))
        modules = project.having("words", word)
        if what == "attr":
            plain = {*project.having("own_stores", word), *project.having("other_stores", word), *self._reinitialisers}
            reflective = {*project.having("words", "setattr"), *project.having("words", "__setattr__")}
            quoted = (f'"{word}"', f"'{word}'")
            modules = [
                module for module in modules if module in plain or (module in reflective and _has(module, quoted))
            ]
        return _with_lambdas(self._mentioning(word, modules, member_of=cls or True, stored=what == "attr"))

    def _kin(self, cls: Scope) -> list[Module]:
        """Return the modules in which `self` may be an instance of a class."""
        if ("kin",) not in cls.memo:
            classes = self.names.classes
            bases = (base for member in classes.family(cls) for base in classes.ancestry(member))
            cls.memo["kin",] = list(dict.fromkeys(base.module for base in bases if isinstance(base, Scope)))
        found: list[Module] = cls.memo["kin",]
        return found

    @cached_property
    def _reinitialisers(self) -> list[Module]:
        """Return the modules that run a constructor again on an object that exists."""
        having = self.names.project.having
        return [m for m in having("words", "__init__") if "self.__init__(" in m.text] + having("methods", "__new__")

    def _reconstructs(self, constructor: Scope) -> bool:
        reuses = constructor.parent is not None and "__new__" in constructor.parent.bindings  # As a singleton does.
        return reuses or f"self.{constructor.name}(" in constructor.module.text

    def _mentioning(
        self, word: str, modules: Iterable[Module], member_of: Scope | bool = False, *, stored: bool = False
    ) -> Iterator[Scope]:
        """Yield the scopes that have a word. A member must follow a dot or be quoted, and not be another class's."""
        pattern = re.compile(rf"{re.escape(word)}\b{'(?![.([])' * stored}")  # What is looked into is not assigned.
        for module in modules:
            found: dict[Scope, None] = {}
            line, offset = 1, 0
            foreign = isinstance(member_of, Scope) and module not in self._kin(member_of)
            for match in pattern.finditer(module.text):
                before = module.text[max(0, match.start() - 48) : match.start()]
                if member_of and (not _MEMBER.search(before) or (foreign and _OWN_MEMBER.search(before))):
                    continue
                if not (before[-1:].isalnum() or before[-1:] == "_"):
                    line += module.text.count("\n", offset, match.start())
                    offset = match.start()
                    scope = module.scope.around(line)
                    found[scope] = None
                    if scope.parent and line <= scope.body[0].lineno and f"def {word}" not in module.lines[line - 1]:
                        found[scope.parent] = None  # A default value, which the enclosing scope evaluates.
            yield from found

    def callers_of(self, scope: Scope) -> _Callers:
        if scope not in self._callers:
            self._callers[scope] = self._find_callers(scope, typed=self._is_common(scope))
        return self._callers[scope]

    def _find_callers(self, scope: Scope, *, typed: bool = False) -> _Callers:
        """With `typed`, a method is looked for only in the files that name its class, which is where sure calls are."""
        found = _Callers()
        if scope.parent is None or scope.is_class:
            return found
        in_class = scope.parent.is_class
        constructs = in_class and scope.name in CONSTRUCTORS
        # Syntax calls special methods without naming them, and a decorator may have registered a function.
        special = scope.name == "<lambda>" or (scope.name.startswith("__") and scope.name.endswith("__"))
        special |= "deleter" in scope.decorators
        found.loose = (special and not constructs) or (not in_class and not TRANSPARENT.issuperset(scope.decorators))
        if special and not constructs:
            return found
        words = [scope.name]
        if constructs:
            words = [cls.name for cls in self.names.classes.family(scope.parent)]
            words += [scope.name] if self._reconstructs(scope) else []
        local = scope.parent.is_function or words == ["__init__"]
        for word in words:
            modules = [scope.module] if local or word == "__init__" else self.names.project.having("words", word)
            if typed and in_class:
                family = self.names.classes.family(scope.parent)
                naming = {module for cls in family for module in self.names.project.having("words", cls.name)}
                modules = [module for module in modules if module in naming or module in self._kin(scope.parent)]
            if (constructs or not in_class) and len(modules) > _MAX_FILES:
                # To call it by this name, a file has to import it from its module or its package.
                sources = scope.module.parts[-3:]
                modules = [m for m in modules if m is scope.module or _may_import(m, {word, *sources})]
            found.loose |= not in_class and any(f"{word} as " in module.text for module in modules)
            for summary in _with_lambdas(self._mentioning(word, modules, in_class and not constructs and scope.parent)):
                for mention in summary.mentions.get(word, ()):
                    self._note(found, scope, summary.scope, mention, constructs)
        # A class body may keep a method under another name, or in a table.
        found.loose |= in_class and any(
            isinstance(m.node, ast.Name) and m.kept and ACCESSORS.isdisjoint(scope.decorators)
            for m in summary_of(scope.parent).mentions.get(scope.name, ())
        )
        if in_class and "getattr" in scope.parent.text:
            found.maybe += [s.scope for s in _with_lambdas(scope.parent.descendants()) if s.dispatches]
        return found

    def _note(self, found: _Callers, callee: Scope, caller: Scope, mention: Mention, constructs: bool) -> None:
        known = self.names.resolve(mention.node, caller)
        sure = callee in self.scopes_of(known)
        in_class = callee.parent is not None and callee.parent.is_class
        if not sure and self._is_common(callee):
            return
        if not sure:
            vague = any(
                isinstance(option, Expression) or (isinstance(option, External) and not option.is_foreign)
                for option in options(known)
            )
            # Only a live project has names that resolve across notebook cells, or not at all.
            fits = in_class == isinstance(mention.node, ast.Attribute) or not self.names.project.complete
            unseen = isinstance(known, External) and not self.names.project.complete
            if not fits or not (vague or unseen):
                return
        (found.sure if sure else found.maybe).append(caller)
        if mention.call is None:
            accessor = not ACCESSORS.isdisjoint(callee.decorators)
            found.loose |= not accessor and mention.kept
            found.threaded |= mention.kept and not _THREADS.isdisjoint(summary_of(caller).mentions)
        elif not mention.at_once:
            # The body of a coroutine or generator runs later, whenever something drives it.
            found.loose |= sure and (isinstance(callee.node, ast.AsyncFunctionDef) or callee.is_generator)


def _may_import(module: Module, names: set[str]) -> bool:
    return any(not names.isdisjoint(name.split(".")) or name.endswith("*") for name in module.outline.imports)


def _has(module: Module, texts: Iterable[str]) -> bool:
    return any(text in module.text for text in texts)


def _with_lambdas(scopes: Iterable[Scope]) -> Iterator[Summary]:
    queue = list(dict.fromkeys(scopes))
    for scope in queue:
        summary = summary_of(scope)
        queue += summary.lambdas
        yield summary
