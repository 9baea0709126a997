"""`# dataflow: ignore[rule]`, which silences findings about one loop and leaves its verdict as it is."""

import io
import re
import tokenize
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from dataflow.analysis.report import Finding
from dataflow.api.scan.settings import suggestion

_IGNORE = re.compile(r"#\s*dataflow\s*:\s*ignore(?:\s*\[(?P<rules>[^\]]*)\]|(?![\w-]|\s*[\[(]))")
_EVERY_RULE = "*"
_LAYOUT = {tokenize.NL, tokenize.INDENT, tokenize.DEDENT}


def unsilenced(findings: Iterable[Finding], text: str) -> list[Finding]:
    """Return the findings that no comment in their file's text silences."""
    ignored = ignored_rules(text)
    kept = []
    for finding in findings:
        rules = ignored.get(finding.line, set())
        if finding.rule not in rules and _EVERY_RULE not in rules:
            kept.append(replace(finding, help=finding.help + _misspelt(rules)) if rules else finding)
    return kept


def _misspelt(rules: set[str]) -> str:
    from dataflow.analysis.rules import RULES

    unknown = sorted(rules - RULES.keys())
    return "".join(f" (The comment names no rule {name!r}. {suggestion(name, RULES, 'rules')})" for name in unknown)


def ignored_rules(text: str) -> dict[int, set[str]]:
    """Return the rules that comments silence on each line.

    A comment on a line of its own speaks of the next code. Any other speaks of its own line and, because
    formatters move comments, of the lines whose brackets it follows and of the `while` whose test it is in.
    """
    found: dict[int, set[str]] = {}
    if not _IGNORE.search(text):
        return found
    waiting: set[str] = set()
    opened: list[int] = []
    closed: list[int] = []
    first: tokenize.TokenInfo | None = None
    code_line = 0
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            line = token.start[0]
            if token.type == tokenize.COMMENT:
                rules = _rules_in(token.string)
                if first is not None and (first.string == "while" or not opened):
                    found.setdefault(first.start[0], set()).update(rules)
                if line != code_line:
                    waiting |= rules
                    continue
                for covered in (line, *closed):
                    found.setdefault(covered, set()).update(rules)
            elif token.type == tokenize.NEWLINE:
                first = None
            elif token.type not in _LAYOUT:
                first = first or token
                if line != code_line:
                    closed = []
                code_line = token.end[0]
                if waiting:
                    found.setdefault(line, set()).update(waiting)
                    waiting = set()
                if token.type == tokenize.OP and token.string in "([{":
                    opened.append(line)
                elif token.type == tokenize.OP and token.string in ")]}" and opened:
                    closed.append(opened.pop())
    return {line: rules for line, rules in found.items() if rules}


def _rules_in(comment: str) -> set[str]:
    named = [_EVERY_RULE if match["rules"] is None else match["rules"] for match in _IGNORE.finditer(comment)]
    return set(" ".join(named).replace(",", " ").split())
