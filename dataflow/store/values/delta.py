"""The difference between two trees (see `codec`), as a patch whose size follows what changed.

A patch makes a new node from an old one. It is one of:

- `[LITERAL, tree]`
- `[TEXT, head, middle, tail]`: so many of the old text's first and last items, with `middle` between them
- `[MOVED, path, patch]`: a patch to the node at that path in the old tree instead
- `[LIST, piece...]`, where a piece is `[COPY, start, count]`, `[EDIT, index, patch]`, or a patch to nothing

>>> old, new = ["list", "a", "b", "c"], ["list", "b", "c", "d"]
>>> apply(old, diff(old, new)) == new
True
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

LITERAL, TEXT, MOVED, LIST, COPY, EDIT = range(6)

Patch = list[Any]

_TEXTS = (str, bytes)
_LONG_TEXT, _LONG_LIST = 64, 8
# These keep the time linear: searches of one list for an item that has shifted, and nodes seen in a
# search of the whole tree for one that has moved to another level.
_SEARCHES, _NODES = 64, 200


def diff(old: Any, new: Any) -> Patch:
    """Return the patch that turns `old` into `new`."""
    return [LIST, [COPY, 0, len(old)]] if type(old) is list and old == new else _Differ(old).patch(old, new)


class _Prefix:
    """The first `size` of some items. The versions of a list that only grows share them, as slices do in Go."""

    def __init__(self, items: list[Any]) -> None:
        self.items = items
        self.size = len(items)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        return self.items[slice(*index.indices(self.size)) if type(index) is slice else range(self.size)[index]]


def apply(root: Any, patch: Patch, *, draft: bool = False) -> Any:
    """Return the tree that `patch` makes of `root`, which is left as it is.

    A `draft` does not copy a long list to add to it. It serves only for more drafts, until it is given to `finish`.
    """

    def patched(old: Any, patch: Patch) -> Any:
        if patch[0] == LITERAL:
            return patch[1]
        if patch[0] == TEXT:
            return old[: patch[1]] + patch[2] + old[len(old) - patch[3] :]
        if patch[0] == MOVED:
            old = root
            for index in patch[1]:
                old = old[index]
            return patched(old, patch[2])
        grows = draft and type(old) in (list, _Prefix) and len(old) > _NODES and patch[1:2] == [[COPY, 0, len(old)]]
        new = []
        for piece in patch[1 + grows :]:
            if piece[0] == COPY:
                new += old[piece[1] : piece[1] + piece[2]]
            else:
                new.append(patched(old[piece[1]], piece[2]) if piece[0] == EDIT else patched(None, piece))
        if not grows:
            return new
        items = old.items if type(old) is _Prefix and old.size == len(old.items) else old[:]
        items += new
        return _Prefix(items)

    return patched(root, patch)


def finish(drafts: dict[Any, Any]) -> None:
    """Turn drafts into trees, in place."""
    seen: dict[int, tuple[Any, list[Any]]] = {}  # Branches share much of their parent's tree.

    def finished(node: Any) -> Any:
        if id(node) not in seen:
            tree = node if type(node) is list else node[:]
            for index, part in enumerate(tree):
                if type(part) in (list, _Prefix):
                    tree[index] = finished(part)
            seen[id(node)] = (node, tree)
        return seen[id(node)][1]

    drafts.update(zip(list(drafts), finished(list(drafts.values())), strict=True))


class _Differ:
    def __init__(self, root: Any) -> None:
        self._root = root

    def patch(self, old: Any, new: Any) -> Patch:
        opening = _opening(new)
        if opening is not None and opening != _opening(old) and opening in self._landmarks:
            path, old = self._landmarks[opening]
            return [MOVED, path, self.patch(old, new)]
        if type(new) is list:
            return self._list(old if type(old) is list else [], new)
        return _text(old, new) if opening is not None and type(old) is type(new) else [LITERAL, new]

    @cached_property
    def _landmarks(self) -> dict[Any, tuple[list[int], Any]]:
        """The long lists and texts near the top of the old tree, by how they begin."""
        found: dict[Any, tuple[list[int], Any]] = {}
        nodes: list[tuple[list[int], Any]] = [([], self._root)]
        for path, node in nodes:
            opening = _opening(node)
            if opening is not None and (opening not in found or len(found[opening][1]) < len(node)):
                found[opening] = (path, node)
            if type(node) is list and len(nodes) < _NODES and (len(node) <= _LONG_LIST or node[0] != "list"):
                nodes += [([*path, index], item) for index, item in enumerate(node[:_NODES])]
        return found

    def _list(self, old: list[Any], new: list[Any]) -> Patch:
        patch: Patch = [LIST]
        source = target = searches = 0
        # Each branch of a map starts from its parent's tree, and must not search all of the items in it.
        dwarfed = len(old) > _NODES + _SEARCHES * len(new)
        while target < len(new):
            item = new[target]
            if source < len(old) and (old[source] is item or old[source] == item):
                count = 1 if len(new) <= _LONG_LIST else 1 + _agreement(old, source + 1, new, target + 1)
                if len(patch) > 1 and patch[-1][0] == COPY and patch[-1][1] + patch[-1][2] == source:
                    patch[-1][2] += count
                else:
                    patch.append([COPY, source, count])
                source, target = source + count, target + count
                continue
            appended = source >= len(old) > _NODES
            if searches < _SEARCHES and not (appended or dwarfed) and type(item) in (list, *_TEXTS):
                searches += 1
                if item in old:
                    source = old.index(item)
                    continue
            change = self.patch(old[source] if source < len(old) else None, item)
            patch.append([EDIT, source, change] if source < len(old) and change[0] in (TEXT, LIST) else change)
            source, target = source + 1, target + 1
        # With at most a tag in common, the pieces would be larger than the list.
        if {piece[0] for piece in patch[2 if patch[1:2] == [[COPY, 0, 1]] else 1 :]} <= {LITERAL}:
            return [LITERAL, new]
        return patch


def _opening(node: Any) -> Any:
    """Return how a long list or text begins, which stays the same as it grows; `None` for any other node."""
    if type(node) is not list:
        return node[:_LONG_TEXT] if type(node) in _TEXTS and len(node) > _LONG_TEXT else None
    if len(node) <= _LONG_LIST:
        return None
    atoms: list[Any] = []
    stack = [node[1], node[0]]
    while stack and len(atoms) < 12:
        item = stack.pop()
        if type(item) is list:
            stack += item[:12][::-1]
        else:
            atoms.append(item[:_LONG_TEXT] if type(item) in _TEXTS else item)
    return tuple(atoms)


def _text(old: Any, new: Any) -> Patch:
    head = len(old) if new.startswith(old) else _agreement(old, 0, new, 0)
    tail = _agreement(old[max(head, len(old) - len(new)) :][::-1], 0, new[head:][::-1], 0)
    return [TEXT, head, new[head : len(new) - tail], tail] if head + tail > _LONG_TEXT // 4 else [LITERAL, new]


def _agreement(old: Any, source: int, new: Any, target: int) -> int:
    """Return for how many items two sequences agree from these places on, comparing slices and not items."""
    most = min(len(old) - source, len(new) - target)
    count, stride, growing = 0, 16, True
    while stride and count < most:
        end = min(count + stride, most)
        if old[source + count : source + end] == new[target + count : target + end]:
            count = end
            stride = stride * 8 if growing else stride
        else:
            stride, growing = (end - count) // 2, False
    return count
