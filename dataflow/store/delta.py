"""The difference between two trees (see `codec`), as a patch whose size follows what changed.

A patch is `[LITERAL, tree]`, or `[SPLICE, piece...]`, which builds a list, string or bytes from the old one.
A piece is `[COPY, start, count]`, `[EDIT, index, patch]` or `[LITERAL, item]`.

>>> old, new = ["list", "a", "b", "c"], ["list", "b", "c", "d"]
>>> apply(old, diff(old, new)) == new
True
"""

from __future__ import annotations

from typing import Any

LITERAL, SPLICE, COPY, EDIT = range(4)

Patch = list[Any]

_SHORT_TEXT = 64
# Each search for a moved item reads the old list, so their number is held to keep the time linear.
_SEARCHES = 64


def diff(old: Any, new: Any) -> Patch:
    """Return the patch that turns `old` into `new`."""
    if type(old) is type(new):
        if type(new) is list:
            return _diff_lists(old, new)
        if isinstance(new, str | bytes) and len(new) > _SHORT_TEXT:
            return _diff_texts(old, new)
    return [LITERAL, new]


def apply(old: Any, patch: Patch) -> Any:
    """Return the tree that `patch` makes of `old`, which is left as it is."""
    if patch[0] == LITERAL:
        return patch[1]
    pieces = patch[1:]
    if type(old) is not list:
        return old[:0].join(old[p[1] : p[1] + p[2]] if p[0] == COPY else p[1] for p in pieces)
    new = []
    for piece in pieces:
        if piece[0] == COPY:
            new += old[piece[1] : piece[1] + piece[2]]
        else:
            new.append(apply(old[piece[1]], piece[2]) if piece[0] == EDIT else piece[1])
    return new


def _diff_lists(old: list[Any], new: list[Any]) -> Patch:
    patch: Patch = [SPLICE]
    source = target = searches = 0
    while target < len(new):
        item = new[target]
        if source < len(old) and (old[source] is item or old[source] == item):
            count = 1 + _agreement(old, source + 1, new, target + 1)
            patch.append([COPY, source, count])
            source, target = source + count, target + count
            continue
        if searches < _SEARCHES and isinstance(item, list | str | bytes):
            searches += 1
            if item in old:
                source = old.index(item)
                continue
        change = diff(old[source], item) if source < len(old) else [LITERAL, item]
        patch.append(change if change[0] == LITERAL else [EDIT, source, change])
        source, target = source + 1, target + 1
    # With only a tag in common, the pieces would be larger than the list.
    if len(patch) > 1 and patch[1] in ([COPY, 0, 1], [LITERAL, new[0]]) and all(p[0] == LITERAL for p in patch[2:]):
        return [LITERAL, new]
    return patch


def _diff_texts(old: Any, new: Any) -> Patch:
    head = len(old) if new.startswith(old) else _agreement(old, 0, new, 0)
    tail = _agreement(old[head:][::-1], 0, new[head:][::-1], 0)
    if head + tail < _SHORT_TEXT // 2:
        return [LITERAL, new]
    return [SPLICE, [COPY, 0, head], [LITERAL, new[head : len(new) - tail]], [COPY, len(old) - tail, tail]]


def _agreement(old: Any, source: int, new: Any, target: int) -> int:
    """Return for how many items two sequences agree from these places on, comparing slices and not items."""
    most = min(len(old) - source, len(new) - target)
    count, stride, growing = 0, 1, True
    while stride and count < most:
        end = min(count + stride, most)
        if old[source + count : source + end] == new[target + count : target + end]:
            count = end
            stride = stride * 4 if growing else stride
        else:
            stride, growing = (end - count) // 2, False
    return count
