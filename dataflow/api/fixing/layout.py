"""A file's syntax tree with its tokens: where a line can be put, and how the author would have written it."""

import ast
import io
import re
import tokenize
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, count, takewhile
from typing import NamedTuple

from dataflow.api.fixing.documents import Document
from dataflow.api.fixing.edits import Edit, Point, insertion
from dataflow.api.scan.comments import ignored_rules
from dataflow.syntax import files
from dataflow.syntax.trees import Def, dotted

Loop = ast.While | ast.For | ast.AsyncFor
Block = Def | ast.ClassDef | ast.Module

# These count only on the first lines of a file.
_PREAMBLE = re.compile(r"#!|\s*#.*coding[:=]")
_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT)


class Indents(NamedTuple):
    header: str
    body: str
    unit: str


class Layout:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.lines = document.lines
        self.tree = files.parse(document.text, document.path)
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self._tokens = list(tokenize.generate_tokens(io.StringIO(document.text).readline))
        self._comments = {
            token.start[0]
            for token in self._tokens
            if token.type == tokenize.COMMENT and not token.line[: token.start[1]].strip()
        }

    def nodes_at(self, line: int) -> list[ast.stmt | ast.expr]:
        """Return what starts on a line, outermost first."""
        return [node for node in self._parents if isinstance(node, ast.stmt | ast.expr) and node.lineno == line]

    def parent(self, node: ast.AST) -> ast.AST:
        return self._parents[node]

    def around(self, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Yield each node that holds this one, out to its scope, with the child of it that leads here."""
        while True:
            parent = self._parents[node]
            yield parent, node
            if isinstance(parent, Block):
                return
            node = parent

    def scope(self, node: ast.AST) -> Block:
        return next(parent for parent, _ in self.around(node) if isinstance(parent, Block))

    def start(self, node: ast.stmt | ast.expr | ast.keyword) -> Point:
        return self._point(node.lineno, node.col_offset)

    def end(self, node: ast.stmt | ast.expr | ast.keyword) -> Point:
        return self._point(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def tokens_from(self, point: Point) -> Iterator[tokenize.TokenInfo]:
        """Yield the tokens from a point on, less comments and indentation."""
        first = bisect_left(self._tokens, point, key=lambda token: Point(*token.start))
        return (token for token in self._tokens[first:] if token.type not in _LAYOUT)

    def tokens_between(self, start: Point, end: Point) -> Iterator[tokenize.TokenInfo]:
        return takewhile(lambda token: token.start < end, self.tokens_from(start))

    def indent(self, line: int) -> str:
        text = self.lines[line - 1]
        return text[: len(text) - len(text.lstrip(" \t\f"))].rpartition("\f")[2]

    def starts_its_line(self, node: ast.stmt | ast.expr | ast.keyword) -> bool:
        line, column = self.start(node)
        return not self.lines[line - 1][:column].strip()

    def indents(self, loop: Loop) -> Indents:
        header = self.indent(loop.lineno)
        if self._opening(loop)[1].type != tokenize.NEWLINE:
            return Indents(header, header + self.unit, self.unit)
        body = self.indent(loop.body[0].lineno)
        return Indents(header, body, body.removeprefix(header))

    def above(self, statement: ast.stmt, lines: Iterable[str]) -> Edit:
        """Put lines before a statement, and before the comments that speak of it."""
        return insertion(Point(self.first_line(statement), 0), indented(lines, self.indent(statement.lineno)))

    def first_line(self, statement: ast.stmt) -> int:
        """Return the first of the comment lines that belong to a statement, or else its own."""
        first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
        indent = self.indent(first)
        for line in range(first - 1, self.document.place_of(first)[1] - 1, -1):
            text = self.lines[line - 1]
            if (text.strip() and line not in self._comments) or (line <= 2 and _PREAMBLE.match(text)):
                break
            # An ignore comment speaks of the next code, however far below.
            if (line == first - 1 and text.startswith(indent + "#")) or ignored_rules(f"{text}\npass\n"):
                first = line
        return first

    def at_the_top(self, loop: Loop, lines: Iterable[str]) -> Edit:
        """Put lines at the start of a loop's body."""
        colon, following = self._opening(loop)
        indent = self.indents(loop).body
        text = indented(lines, indent)
        if following.type == tokenize.NEWLINE:
            return insertion(Point(following.start[0] + 1, 0), text)
        return Edit(Point(*colon.end), Point(*following.start), f"\n{text}{indent}")

    def fresh_name(self, scope: Block, wanted: list[str], taken: Iterable[str]) -> str:
        """Return a name that a scope does not so much as mention, and that nothing outside it will pick up."""
        lines = self.lines if isinstance(scope, ast.Module) else self.lines[scope.lineno - 1 : scope.end_lineno]
        used = {*re.findall(r"\w+", "\n".join(lines)), *taken}
        # `import *` passes over private names; enums and data models pass over special ones.
        form = "_{}" if isinstance(scope, ast.Module) else "__{}__" if isinstance(scope, ast.ClassDef) else "{}"
        names = map(form.format, chain(wanted, (f"{wanted[0]}_{number}" for number in count(2))))
        return next(name for name in names if name not in used)

    def imported(self, node: ast.expr) -> set[str]:
        """Return the full dotted names that the file's imports may give to a name or an attribute of one."""
        root, dot, rest = dotted(node).partition(".")
        found = set()
        for statement in self._parents:
            if isinstance(statement, ast.Import):
                named = (one for one in statement.names if (one.asname or one.name.partition(".")[0]) == root)
                found |= {one.name if one.asname else root for one in named}
            elif isinstance(statement, ast.ImportFrom):
                named = (one for one in statement.names if (one.asname or one.name) in (root, "*"))
                package = "." * statement.level + (statement.module or "")
                found |= {f"{package}.{root if one.name == '*' else one.name}" for one in named}
        return {name + dot + rest for name in found}

    def quoted(self, words: str) -> str:
        return self._quote + words + self._quote

    @cached_property
    def unit(self) -> str:
        """One level of indentation."""
        return next((token.string for token in self._tokens if token.type == tokenize.INDENT), "    ")

    @cached_property
    def _quote(self) -> str:
        strings = (token.string for token in self._tokens if token.type == tokenize.STRING)
        quotes = Counter(text[-1] for text in strings if not text.endswith(text[-1] * 3))
        return "'" if quotes["'"] > quotes['"'] else '"'

    def _opening(self, loop: Loop) -> tuple[tokenize.TokenInfo, tokenize.TokenInfo]:
        """Return the colon that ends a loop's header, and the token after it."""
        tokens = self.tokens_from(self.end(loop.test if isinstance(loop, ast.While) else loop.iter))
        return next(token for token in tokens if token.string == ":"), next(tokens)

    def _point(self, line: int, offset: int) -> Point:
        return Point(line, len(self.lines[line - 1].encode()[:offset].decode()))


def indented(lines: Iterable[str], indent: str) -> str:
    return "".join(f"{indent}{line}\n" if line else "\n" for line in lines)
