"""Tell syntax that a later Python added from a mistake.

Each later form is rewritten as an older one, on the same lines. If the result parses, the version was the only
obstacle. The result is never analysed: it has lost its strings.
"""

import ast
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

Version = tuple[int, int]

_STRING_OR_COMMENT = r"""\#[^\n]*|(?:\b(?P<prefix>[rR]?[bBfFtT]|[bBfFtT]?[rR]|[uU]))?(?P<quote>'''|\"\"\"|['"])"""
_IN_CODE = re.compile(_STRING_OR_COMMENT)
_IN_FIELD = re.compile(_STRING_OR_COMMENT + r"|[()\[\]{}:]|!(?!=)")
_IN_TEXT = re.compile(r"""\\N\{[^{}'"]*\}|\\[^{}]|['"{}\n]""")
_IN_RAW_TEXT = re.compile(r"""\\[^{}]|['"{}\n]""")
_CONVERSION = re.compile(r"![rsa](?:\s|#[^\n]*)*(?=[:}])")

_STATEMENT = r"(?:^|(?<=[;:]))[ \t]*"
_GENERIC = re.compile(rf"(?:\b(?:def|class)|{_STATEMENT}type)[ \t]+\w+[ \t]*(?=\[)", re.MULTILINE)
_ALIAS = re.compile(rf"{_STATEMENT}(type[ \t]+)\w+(?:\s|\\\n)*=", re.MULTILINE)
_LAZY = re.compile(rf"{_STATEMENT}(lazy[ \t]+)(?:import|from)\b", re.MULTILINE)
_EXCEPT = re.compile(r"^[ \t]*except\b[ \t]*\*?", re.MULTILINE)
_UNPACKING = re.compile(r"[(\[{]\s*(\*\*?)")
# Python 2 wrote `except Error, error:`, which 3.14 would take for two classes.
_PYTHON_2_HANDLER = re.compile(r"[^,]+,\s*(?:_*[a-z]\w*|\w)\s*")


class Feature(NamedTuple):
    """One use of syntax that came with `version`."""

    version: Version
    name: str
    line: int


def newer_feature(text: str) -> Feature | None:
    """Return the first use of the latest syntax in a text that this Python lacks, or None if there is none.

    Raises:
        SyntaxError: The text has such syntax, and also this mistake, which no Python would accept.
    """
    rewriter = _Rewriter(text)
    try:
        older = rewriter.rewritten()
    except (SyntaxError, RecursionError, MemoryError):
        return None
    lacking = [feature for feature in rewriter.features if feature.version > sys.version_info[:2]]
    if not lacking:
        return None
    ast.parse(older)
    return max(lacking, key=lambda feature: (feature.version, -feature.line))


class _Rewriter:
    """Empties the strings first, so that what is left can be searched with patterns."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.features: list[Feature] = []

    def rewritten(self) -> str:
        code, _ = self._code(0, _IN_CODE)
        for edits in (self._type_parameters, self._keywords, self._handlers, self._unpackings):
            pieces: list[str] = []
            done = 0
            for start, end, replacement in sorted(edits(code)):
                pieces += (code[done:start], replacement)
                done = end
            code = "".join([*pieces, code[done:]])
        return code

    def _note(self, version: Version, name: str, code: str, offset: int) -> None:
        self.features.append(Feature(version, name, code.count("\n", 0, offset) + 1))

    def _code(self, start: int, tokens: re.Pattern[str]) -> tuple[str, int]:
        """Return code without its comments and with empty strings, and where it ends: a field's at `!`, `:` or `}`."""
        pieces, depth = [], 0
        while token := tokens.search(self.text, start):
            pieces.append(self.text[start : token.start()])
            start = token.end()
            if token["quote"]:
                start = self._string(token)
                pieces.append('"""' + "\n" * self.text.count("\n", token.start(), start) + '""" ')
            elif token[0] in "!:}" and not depth:
                return "".join(pieces), token.start()
            elif token[0][0] != "#":
                depth += (token[0] in "([{") - (token[0] in ")]}")
                pieces.append(token[0])
        return "".join([*pieces, self.text[start:]]), len(self.text)

    def _string(self, opening: re.Match[str]) -> int:
        """Return where a string ends."""
        prefix, quote = (opening["prefix"] or "").lower(), opening["quote"]
        fields: list[str] = []
        end = self._literal(opening.end(), prefix, quote, fields)
        if "t" in prefix:
            self._note((3, 14), "a t-string", self.text, opening.start())
        elif fields and not _parses(self.text[opening.start() : end]):
            # Before 3.12, a field could hold none of these, nor formats three deep.
            barred = rf"{quote}|[\\#\n]|![rsa]\s|:.*\{{.*:.*\{{"
            if any(re.search(barred, field) for field in fields):
                self._note((3, 12), "an f-string in the form of PEP 701", self.text, opening.start())
        return end

    def _literal(self, at: int, prefix: str, quote: str, fields: list[str], *, is_format: bool = False) -> int:
        """Return the end of a string's text, or of a field's format. Add the source of its fields to `fields`."""
        text, has_fields = self.text, "f" in prefix or "t" in prefix
        while token := (_IN_RAW_TEXT if "r" in prefix else _IN_TEXT).search(text, at):
            mark, at = token[0], token.end()
            if is_format and mark == "}":
                return at
            if text.startswith(quote, token.start()):
                if is_format:
                    break
                return token.start() + len(quote)
            if mark == "\n" and len(quote) == 1:
                break
            if has_fields and mark in "{}":
                if text.startswith(mark, at) and not is_format:
                    at += 1
                elif mark == "}":
                    break
                else:
                    at = self._field(at, prefix, quote)
                    fields.append(text[token.end() : at])
        raise SyntaxError("a string is not closed")

    def _field(self, start: int, prefix: str, quote: str) -> int:
        """Return where a replacement field ends."""
        expression, at = self._code(start, _IN_FIELD)
        expression = expression.strip().removesuffix("=")
        if not expression or not (_parses(f"({expression})") or _parses(f"({expression},)")):
            raise SyntaxError("a field holds no expression")
        if conversion := _CONVERSION.match(self.text, at):
            at = conversion.end()
        if self.text.startswith(":", at):
            return self._literal(at + 1, prefix, quote, [], is_format=True)
        if not self.text.startswith("}", at):
            raise SyntaxError("a field is not closed")
        return at + 1

    def _type_parameters(self, code: str) -> Iterator[tuple[int, int, str]]:
        for match in _GENERIC.finditer(code):
            outermost, end = _outermost(code, match.end() + 1)
            # Without their stars, they are written as a function's parameters are.
            parameters = re.sub(r"(^|[,=])\s*\*\*?", r"\1", code[match.end() + 1 : end])
            if parameters.strip() and _parses(f"def _({parameters}): pass"):
                self._note((3, 12), "a list of type parameters", code, match.end())
                if "=" in outermost:
                    self._note((3, 13), "a default for a type parameter", code, match.end())
                yield match.end(), end + 1, " \\\n" * code.count("\n", match.end(), end)

    def _keywords(self, code: str) -> Iterator[tuple[int, int, str]]:
        for pattern, version, name in ((_ALIAS, (3, 12), "a `type` statement"), (_LAZY, (3, 15), "a lazy import")):
            for match in pattern.finditer(code):
                self._note(version, name, code, match.start(1))
                yield *match.span(1), ""

    def _handlers(self, code: str) -> Iterator[tuple[int, int, str]]:
        for match in _EXCEPT.finditer(code):
            classes, end = _outermost(code, match.end(), until=":")
            if "," in classes and not re.search(r"\bas\b", classes) and not _PYTHON_2_HANDLER.fullmatch(classes):
                self._note((3, 14), "`except A, B` without brackets", code, match.end())
                yield match.end(), end, f"({code[match.end() : end]})"

    def _unpackings(self, code: str) -> Iterator[tuple[int, int, str]]:
        for match in _UNPACKING.finditer(code):
            if re.match(r"[^,]*\bfor\b", _outermost(code, match.end())[0]):
                self._note((3, 15), "unpacking in a comprehension", code, match.start(1))
                yield *match.span(1), ""


def _outermost(code: str, start: int, until: str = "") -> tuple[str, int]:
    """Return the code up to `until` or an unmatched bracket, less what is in brackets; and where it ends."""
    kept: list[str] = []
    depth = 0
    for end in range(start, len(code)):
        character = code[end]
        if not depth and character in f")]}}{until}":
            return "".join(kept), end
        if not depth:
            kept.append(character)
        depth += (character in "([{") - (character in ")]}")
    raise SyntaxError("a bracket is not closed")


def _parses(code: str) -> bool:
    try:
        ast.parse(code)
    except (SyntaxError, ValueError):
        return False
    return True
