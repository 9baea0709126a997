"""Fit any text into a label: measured in columns, wrapped, and with nothing invisible in it."""

import re
import unicodedata

WIDTH = 40
# Graphviz refuses a string of more than 16 KB, and an escape takes up to five bytes a character.
MAX_CHARACTERS = 2000

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\ud800-\udfff\ufffe\uffff]")
_BREAKS_AFTER = frozenset("_./,([{-")
_JOINER = "\u200d"


def printable(text: str) -> str:
    """Return text with control characters, which XML cannot hold, spelled as Python spells them."""
    text = text.replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def columns(text: str) -> int:
    """Return the width of a line: Chinese and emoji count double, and accents nothing."""
    return len(text) if text.isascii() else sum(map(_columns, text))


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1].rstrip()}…"


def wrap(text: str, width: int = WIDTH) -> tuple[str, ...]:
    """Return the lines of a label, broken at a space where there is one, else after punctuation.

    >>> wrap("summarise_the_findings and stop", 16)
    ('summarise_the_', 'findings and', 'stop')
    """
    if len(text) <= width and text.isascii() and text.isprintable():
        return (text,)
    lines = []
    for line in clip(printable(text), MAX_CHARACTERS).split("\n"):
        while columns(line) > width:
            cut = _cut(line, width)
            lines.append(line[:cut].rstrip(" "))
            line = line[cut:].lstrip(" ")
        lines.append(line)
    return tuple(lines)


def _columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def _cut(line: str, width: int) -> int:
    end = used = 0
    while (used := used + _columns(line[end])) <= width:
        end += 1
    early = range(end, end // 3, -1)
    spaces = (at for at in early if line[at] == " ")
    marks = (at for at in early if line[at - 1] in _BREAKS_AFTER)
    whole = (at for at in early if line[at - 1] != _JOINER and _columns(line[at]))
    return next(spaces, 0) or next(marks, 0) or next(whole, end)
