"""Know a finding again by the code that it is about, wherever that has moved to and however it is laid out.

Baselines and code scanning services store fingerprints, so the way that one is made must not change.
"""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from dataflow.analysis.report import Finding
from dataflow.api.scan.scanner import open_module
from dataflow.errors import SourceError
from dataflow.source.notebooks import Notebook
from dataflow.syntax.modules import Project
from dataflow.syntax.trees import Def, dotted

RUNAWAY = "runaway"

# Which of these fires depends on how much the checker can prove, and so on its release.
_RUNAWAY_RULES = frozenset({"defeated-cap", "no-exit", "unbounded-loop", "no-cap", "optional-cap"})
_NOT_CODE = frozenset({"ctx", "kind", "type_comment", "type_ignores"})
_TOP = "<module>"
_REPEATING = ast.While | ast.For | ast.AsyncFor | Def


class Identity(NamedTuple):
    """`fingerprint` covers the kind and the whole statement, and `header` only what opens the statement."""

    scope: str
    kind: str
    header: str
    fingerprint: str


def is_runaway(finding: Finding) -> bool:
    return finding.rule in _RUNAWAY_RULES and finding.severity != "note"


def kind_of(finding: Finding) -> str:
    return RUNAWAY if is_runaway(finding) else finding.rule


class Identifier:
    """Identifies findings, and reads each file once."""

    def __init__(self) -> None:
        self._statements = cache(_statements)

    def identify(self, finding: Finding) -> Identity:
        top, *rest = self._statements(finding.path)
        holders = [one for one in rest if one.cell == finding.cell and one.first <= finding.line <= one.last]
        if not holders or f"`{_TOP}`" in finding.message:
            return _identity(top, kind_of(finding))
        # In `while x: step()`, a finding is about the loop.
        opened = (one for one in holders if one.keyword == finding.line and isinstance(one.node, _REPEATING))
        return _identity(next(opened, holders[-1]), kind_of(finding))

    def count(self, path: str, identity: Identity) -> int:
        """Return how many statements of a file have the fingerprint."""
        alike = (one for one in self._statements(path) if _header(one.node) == identity.header)
        return sum(_identity(one, identity.kind).fingerprint == identity.fingerprint for one in alike)


class _Statement(NamedTuple):
    node: ast.AST
    scope: str
    cell: int | None = None
    first: int = 0
    keyword: int = 0  # Later than the first line, after decorators.
    last: int = 0


def _statements(path: str) -> list[_Statement]:
    """Return the module, and then its statements, each before those inside it."""
    module = open_module(path, Project())
    try:
        found = [_Statement(module.tree, _TOP)]
    except SourceError:  # Code that was typed at a prompt has no file.
        return [_Statement(ast.Module([], []), _TOP)]
    stack: list[tuple[ast.AST, str]] = [(module.tree, "")]
    while stack:
        node, scope = stack.pop()
        if isinstance(node, Def | ast.ClassDef):
            scope = f"{scope}.{node.name}".lstrip(".")
        if isinstance(node, ast.stmt):
            start = min(one.lineno for one in [node, *getattr(node, "decorator_list", ())])
            cell, first = module.locate(start) if isinstance(module, Notebook) else (None, start)
            keyword, last = (line - start + first for line in (node.lineno, node.end_lineno or start))
            found.append(_Statement(node, scope or _TOP, cell, first, keyword, last))
        stack += [(child, scope) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)][::-1]
    return found


def _identity(statement: _Statement, kind: str) -> Identity:
    digest = hashlib.sha256(" ".join([kind, *_canonical(statement.node)]).encode())
    return Identity(statement.scope, kind, _header(statement.node), digest.hexdigest()[:20])


def _header(node: ast.AST) -> str:
    """Describe a statement by its keyword and its first names, which no release of Python prints differently."""
    if isinstance(node, Def | ast.ClassDef):
        return f"{'class' if isinstance(node, ast.ClassDef) else 'def'} {node.name}"
    parts = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    names = [dotted(part) for part in parts] if not isinstance(node, ast.While) else _names(node.test)
    keyword = "while" if isinstance(node, ast.While) else "for" if isinstance(node, ast.For | ast.AsyncFor) else ""
    return " ".join(filter(None, [keyword, *names]))


def _names(test: ast.expr) -> list[str]:
    if isinstance(test, ast.Constant):
        return [str(bool(test.value))]
    return list(dict.fromkeys(node.id for node in ast.walk(test) if isinstance(node, ast.Name)))


def _canonical(root: ast.AST) -> Iterator[str]:
    """Spell out a tree without what a formatter changes: docstrings, and the white space in strings.

    `ast.dump` would not do, as each release of Python adds fields. Those are empty in code that older ones read.
    A function's own name is left out, so that it can be renamed.
    """
    stack: list[object] = [root]
    own = root.name if isinstance(root, Def) else None
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Constant):
            value = node.value
            yield ascii(value.split() if isinstance(value, str) else hex(value) if type(value) is int else value)
        elif isinstance(node, ast.AST):
            fields = [(name, _parts(value)) for name, value in ast.iter_fields(node) if name not in _NOT_CODE]
            yield f"{type(node).__name__}({','.join(f'{name}:{len(parts)}' for name, parts in fields if parts)})"
            stack += [part for _, parts in fields for part in parts][::-1]
        elif node != own:
            yield ascii(node)


def _parts(value: object) -> list[object]:
    if not isinstance(value, list):
        return [] if value is None else [value]
    return [part for part in value if not _says_nothing(part)]


def _says_nothing(node: object) -> bool:
    """Whether it is a docstring, or an empty piece of an f-string, which only some releases of Python give."""
    match node:
        case ast.Expr(ast.Constant(str())) | ast.Constant(""):
            return True
    return False
