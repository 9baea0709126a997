"""Say in a few lines what each visit of a stored run did to the value. Trees are compared, so no class is needed."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dataflow.errors import CodecError
from dataflow.runtime.flows.descriptions import STORED, shown
from dataflow.runtime.timeline import moments
from dataflow.store import Store
from dataflow.store.values.codec import Tree, decode

_MOST_LINES = 8
_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200
_BRIEF.maxlevel, _BRIEF.maxdict = 3, 8
_NOTHING: Any = object()


def changes(store: Store, run_id: str) -> list[list[str]]:
    """Return the lines for each of `run.steps`. Of visits that share a commit, the last to work has the change."""
    found: list[list[str]] = []
    latest: dict[tuple[tuple[int, ...], int], Tree] = {}
    for moment in moments(store, run_id):
        lines: list[str] = []
        if moment is not None and (moment.is_new or not latest):
            key = moment.branch, moment.depth
            before = latest.get(key, latest.get((moment.branch[:-1], moment.depth), _NOTHING))
            lines = list(islice(_differences("x", before, moment.value_tree), _MOST_LINES + 1))
            lines[_MOST_LINES:] = ["..."] * len(lines[_MOST_LINES:])
            latest[key] = moment.value_tree
            if not moment.branch:  # Its branches and calls are over, and the next must not be compared with them.
                latest = {other: tree for other, tree in latest.items() if not other[0] and other[1] <= moment.depth}
        found.append(lines)
    return found


def _differences(name: str, old: Tree, new: Tree) -> Iterator[str]:
    if old is new or old == new:
        return
    if (now := _locals(new)) is not None:  # A local that is left out is dead, which is no change.
        before = _locals(old) or {}
        for local, value in now.items():
            yield from _differences(local, before.get(local, _NOTHING), value)
        return
    tag = new[0] if type(old) is list and type(new) is list and old[0] == new[0] else ""
    if tag in ("list", "tracked"):
        was, items = _items(old), _items(new)
        if items[: len(was)] == was:
            yield f"{name} += {_text(['list', *items[len(was) :]])}"
            return
        if len(was) == len(items):
            for index, pair in enumerate(zip(was, items, strict=True)):
                yield from _differences(f"{name}[{index}]", *pair)
            return
    elif tag == "dict" or tag.startswith("record "):
        before, now = _fields(name, old), _fields(name, new)
        for field, value in now.items():
            yield from _differences(field, before.get(field, _NOTHING), value)
        yield from (f"del {field}" for field in before if field not in now)
        return
    elif type(old) is str and type(new) is str and old and new.startswith(old):
        yield f"{name} += {_text(new[len(old) :])}"
        return
    yield f"{name} = {_text(new)}"


def _locals(tree: Tree) -> dict[str, Tree] | None:
    if type(tree) is not list or tree[:2] != ["external", "locals"]:
        return None
    values, states = tree[3:5]
    return {
        name: value for name, value, state in zip(values[1::2], values[2::2], states, strict=True) if state == STORED
    }


def _items(tree: Tree) -> list[Tree]:
    return tree[1:] if tree[0] == "list" else [item for volume in tree[1:] for page in volume[1:] for item in page[1:]]


def _fields(name: str, tree: Tree) -> dict[str, Tree]:
    pairs = zip(tree[1::2], tree[2::2], strict=False)
    if tree[0] == "dict":
        return {f"{name}[{_text(key)}]": value for key, value in pairs}
    return {f"{name}.{key}": value for key, value in pairs if not str(key).startswith("__")}


def _text(tree: Tree) -> str:
    try:
        return _BRIEF.repr(decode(_unshared(tree), {}, to_show=True, external=shown))
    except CodecError:
        return "..."


def _unshared(tree: Tree) -> Tree:
    """A part of a tree cannot follow its references, which lead from the root."""
    if type(tree) is not list:
        return tree
    return "<shared>" if tree[0] == "ref" else [_unshared(part) for part in tree]
