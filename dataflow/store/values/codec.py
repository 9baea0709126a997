"""Turn values into trees and back.

A tree is `None`, a string, bytes, a 64-bit integer, or a list `[tag, part...]` (see `forms`). The second
mention of a mutable object is `["ref", index...]`, the way from the root to the first, so what was one
object comes back as one. Two trees are `==` only if their values have the same types and order too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Any, Protocol

from dataflow.errors import CodecError, DataflowError
from dataflow.store.values import diagnostics, libraries
from dataflow.store.values.chunks import Chunk, Met, Path
from dataflow.store.values.chunks import Tree as Tree
from dataflow.store.values.fields import UNSET
from dataflow.store.values.forms import TRACKED, Codec, Form, form_for, form_of, form_of_constant
from dataflow.store.values.tracked import PAGE_ITEMS, VOLUME_PAGES, TrackedList, touch_ahead, watch

MAX_DEPTH = 200
EXTERNAL = "external"
_CHUNK_SIZES = (256, 64, 16)
# Chunks do not nest, so they are not made of fewer parts: a message with some fields must not keep its list from it.
_MANY_PARTS = 64


class Unstorable(Exception):
    """`path` leads from the root to the value at fault: each step is an index among parts, and its name."""

    def __init__(self, fault: str, culprit: Any = None) -> None:
        self.fault = fault
        self.culprit = culprit
        self.path: list[tuple[int, str]] = []

    def error(self, root: str, skip: int = 0) -> CodecError:
        """Return the error for a user who knows the value `skip` levels down as `root`."""
        names = [name for _, name in self.path[skip:]]
        error = CodecError(f"cannot store {root}{''.join(names[:20])}{'...' * (len(names) > 20)}: {self.fault}")
        error.__cause__ = self.__cause__
        return error


class Externals(Protocol):
    """Stands in for values that are found again, or made again, by the code that the run is resumed with.

    It is asked about a value that has no form, and about any other whose id is `pinned`.
    """

    @property
    def pinned(self) -> Collection[int]: ...

    def knows(self, value: Any) -> bool: ...

    def describe(self, value: Any) -> list[Any]:
        """Return the parts that are stored in a value's place."""


class _ListCache:
    """What an encoder knows of a `TrackedList`. Only the pages that are `awake` are read; the chunks of others rest."""

    def __init__(self, items: TrackedList[Any]) -> None:
        self.items = items
        self.touched = watch(items)
        self.size = 0
        self.awake: set[int] = set()
        self.volumes: list[Tree] = []


class Encoder:
    """Encodes the successive states of one value."""

    def __init__(self, codec: Codec, externals: Externals | None = None) -> None:
        self._codec = codec
        self._externals = externals
        self._pinned = () if externals is None else externals.pinned
        self._forms: dict[type, Form] = {}
        self._met: Met = {}
        self._refs: list[Path] = []
        self._in_page = False
        self._forget_all()

    def _forget_all(self) -> None:
        # Chunks are kept by place: the path of their first item.
        self._chunks: dict[Path, Chunk] = {}
        self._earlier: dict[Path, Chunk] = {}
        self._resting: dict[Path, Chunk] = {}
        self._homes: dict[int, Path] = {}  # The place of the chunk that holds each object, by id.
        self._list_caches: dict[Path, _ListCache] = {}
        self._opened: set[Path] = set()  # The books that this pass has met.
        self._disturbed: set[Path] = set()  # The resting chunks with an object that this pass has met elsewhere.

    def encode(self, value: Any) -> Tree:
        """Return the tree of a value, or raise `Unstorable`."""
        try:
            while True:
                tree = self._pass(value)
                if not self._disturbed:
                    return tree
        except BaseException as error:
            self._forget_all()
            if isinstance(error, RecursionError):
                raise Unstorable("it is nested too deeply. Flatten it.") from None
            raise
        finally:
            self._met, self._earlier, self._refs, self._in_page = {}, {}, [], False

    def has_met(self, value: Any) -> bool:
        """Return whether the value that is being encoded has mentioned a mutable object so far."""
        return id(value) in self._met or (id(value) in self._homes and self._chunked(id(value)) is not None)

    def _pass(self, value: Any) -> Tree:
        """Return the tree of a value, which is right unless a resting chunk was disturbed."""
        self._earlier, self._chunks = self._chunks, {}
        self._met, self._refs, self._opened, self._disturbed = {}, [], set(), set()
        for path, cache in self._list_caches.items():
            touched = cache.touched.copy()  # Another branch may be adding to it.
            cache.touched -= touched
            self._wake(path, touched)
        tree = self._tree(value, ())
        for path in self._list_caches.keys() - self._opened:
            self._close(path)
        self._disturbed = {place for place in self._disturbed if place in self._resting}
        for place, chunk in self._earlier.items():
            if self._chunks.get(place) is not chunk:
                self._forget(chunk)
        for place in self._disturbed:
            self._forget(self._resting.pop(place))
            self._list_caches[place[:-3]].awake.add((place[-3] - 1) * VOLUME_PAGES + place[-2] - 1)
        if self._list_caches and not self._disturbed:
            self._rest()
        return tree

    def _tree(self, value: Any, path: Path) -> Tree:
        cls = type(value)
        if value is None or cls is bytes or (cls is int and -(2**63) <= value < 2**63):
            return value
        if cls is str and (value.isascii() or _is_unicode(value)):
            return value
        form = self._external() if id(value) in self._pinned else self._forms.get(cls) or self._form(value)
        if form.mutable:
            key = id(value)
            if (key in self._met or key in self._homes) and (first := self._first_mention(key)) is not None:
                if path[: len(first)] == first:
                    raise Unstorable("it contains itself. Break the cycle, or give its class a codec=.")
                self._refs.append(first)
                return ["ref", *first]
            self._met[key] = (path, value, form)
        if len(path) > MAX_DEPTH:
            raise Unstorable(f"it is nested more than {MAX_DEPTH} deep. Flatten it.")
        if form is TRACKED:
            return self._tracked(value, path)
        try:
            parts = form.split(value)
        except CodecError as error:
            raise Unstorable(f"{error}.") from None
        except Exception as error:
            raise Unstorable(f"encoding it raised {error!r}") from error
        tree = [form.tag]
        try:
            if len(parts) >= _MANY_PARTS and not self._in_page:
                for size in _CHUNK_SIZES:
                    for start in range(len(tree) - 1, len(parts) - size + 1, size):
                        self._chunk(parts[start : start + size], tree, path)
            for part in parts[len(tree) - 1 :]:
                is_plain = part is None or (type(part) is str and part.isascii())
                tree.append(part if is_plain else self._tree(part, (*path, len(tree))))
        except Unstorable as problem:
            if isinstance(value, defaultdict) and problem.culprit is value.default_factory is not None:
                raise Unstorable(diagnostics.no_factory(value)) from None
            problem.path.insert(0, (len(tree) - 1, _part_name(form, parts, len(tree) - 1)))
            raise
        return tree

    def _tracked(self, items: TrackedList[Any], path: Path) -> Tree:
        """Return `[tag, volume...]`, where only the pages that are awake, and their volumes, are new."""
        size = len(items)
        is_kept = size >= PAGE_ITEMS and not self._in_page
        if not is_kept:
            cache = _ListCache(items)  # It is read whole, or a chunk around it watches it.
        else:
            if path in self._list_caches and self._list_caches[path].items is not items:
                self._close(path)
            cache = self._list_caches[path] = self._list_caches.get(path) or _ListCache(items)
            self._opened.add(path)
        pages, volumes = _count(size, PAGE_ITEMS), _count(size, PAGE_ITEMS * VOLUME_PAGES)
        # The last full page is always read: a step often keeps hold of what it has just added.
        end = range(max(min(size, cache.size) // PAGE_ITEMS - 1, 0), _count(max(size, cache.size), PAGE_ITEMS))
        if is_kept:
            self._wake(path, end)
        cache.size, cache.awake = size, {page for page in (*cache.awake, *end) if page < pages}
        del cache.volumes[volumes:]
        cache.volumes += [["list"]] * (volumes - len(cache.volumes))
        for volume in {page // VOLUME_PAGES for page in cache.awake}:
            cache.volumes[volume] = cache.volumes[volume][: 1 + pages - volume * VOLUME_PAGES]  # The old tree stays.
        for page in sorted(cache.awake):
            volume, index = divmod(page, VOLUME_PAGES)
            cache.volumes[volume][index + 1 : index + 2] = [self._page(items, page, path)]
        return [TRACKED.tag, *cache.volumes]

    def _page(self, items: TrackedList[Any], page: int, path: Path) -> Tree:
        start, place, tree = page * PAGE_ITEMS, _page_place(path, page), ["list"]
        parts = list.__getitem__(items, slice(start, start + PAGE_ITEMS))
        in_page = self._in_page
        try:
            if len(parts) == PAGE_ITEMS and not in_page:
                self._in_page = True
                self._chunk(parts, tree, place[:-1])
            else:
                for part in parts:
                    tree.append(self._tree(part, (*place[:-1], len(tree))))
        except Unstorable as problem:
            problem.path.insert(0, (start + len(tree) - 1, f"[{start + len(tree) - 1}]"))
            raise
        self._in_page = in_page
        return tree

    def _wake(self, path: Path, pages: Iterable[int]) -> None:
        for page in pages:
            self._list_caches[path].awake.add(page)
            if (place := _page_place(path, page)) in self._resting:
                self._earlier[place] = self._resting.pop(place)

    def _close(self, path: Path) -> None:
        self._wake(path, range(_count(self._list_caches[path].size, PAGE_ITEMS)))
        del self._list_caches[path]

    def _rest(self) -> None:
        """Put to rest the pages that nothing else in the value refers to: only their list leads to them."""
        for path, cache in self._list_caches.items():
            shared = {(*first[: len(path) + 2], 1) for first in self._refs}
            for page in list(cache.awake):
                if (place := _page_place(path, page)) in self._chunks and place not in shared:
                    self._resting[place] = self._chunks.pop(place)
                    cache.awake.remove(page)

    def _forget(self, chunk: Chunk) -> None:
        for key in chunk.met:
            if key in self._homes and self._chunked(key) is None:
                del self._homes[key]

    def _first_mention(self, key: int) -> Path | None:
        if key in self._met:
            return self._met[key][0]
        if self._homes[key] in self._resting:
            self._disturbed.add(self._homes[key])
        return self._chunked(key)

    def _chunked(self, key: int) -> Path | None:
        chunk = self._chunks.get(self._homes[key])
        return chunk.met[key][0] if chunk is not None and key in chunk.met else None

    def _chunk(self, items: list[Any], tree: list[Tree], path: Path) -> None:
        start = len(tree)
        place = (*path, start)
        chunk = self._earlier.get(place)
        if chunk is not None and chunk.holds(items) and self._is_unshared(chunk):
            self._chunks[place] = chunk
            tree += chunk.trees
            return
        known, refs, inner = len(self._met), len(self._refs), len(self._chunks) + len(self._opened)
        for item in items:
            tree.append(self._tree(item, (*path, len(tree))))
        # Chunks do not nest, and a reference out of one could go stale while the chunk stays the same.
        if len(self._chunks) + len(self._opened) == inner and all(first >= place for first in self._refs[refs:]):
            met = dict(islice(reversed(self._met.items()), len(self._met) - known))
            # What stands in for a value depends on all that came before it.
            if self._externals is None or all(form.tag != EXTERNAL for _, _, form in met.values()):
                self._chunks[place] = Chunk(items, tree[start:], met)
                self._homes.update(dict.fromkeys(met, place))

    def _is_unshared(self, chunk: Chunk) -> bool:
        """Return whether a chunk's objects are still met nowhere else, and stored as themselves."""
        return self._met.keys().isdisjoint(chunk.met.keys()) and (
            not self._pinned or chunk.met.keys().isdisjoint(self._pinned)
        )

    def _form(self, value: Any) -> Form:
        cls = type(value)
        constant = form_of_constant(value)
        form = form_of(cls, self._codec)
        # A codec comes first, except for the factories of defaultdicts.
        if constant is not None and (cls is type or form is None or not form.tag.startswith("codec ")):
            return constant
        if form is None and self._externals is not None and self._externals.knows(value):
            return self._external()
        if form is None:
            raise Unstorable(diagnostics.no_form(value), value)
        if not libraries.has_sentinels(cls):
            self._forms[cls] = form
        return form

    def _external(self) -> Form:
        return Form(EXTERNAL, self._describe, list, True)

    def _describe(self, value: Any) -> list[Any]:
        assert self._externals is not None
        touch_ahead(value)
        return self._externals.describe(value)


def decode(
    tree: Tree, codec: Codec, *, to_show: bool = False, external: Callable[[list[Any]], Any] | None = None
) -> Any:
    """Return the value of a tree. If it is only `to_show`, text stands in for what cannot be rebuilt here.

    `external` takes the parts that `Externals` described, in the order in which their trees end.
    """
    forms: dict[str, Form] = {} if external is None else {EXTERNAL: Form(EXTERNAL, list, external)}
    built: dict[Path, Any] = {}

    def value_of(tree: Tree, path: Path) -> Any:
        tag = tree[0]
        if tag == "ref":
            return built[tuple(tree[1:])]
        parts = tree[1:]
        for index, part in enumerate(parts):
            if type(part) is list:
                parts[index] = value_of(part, (*path, index + 1))
        try:
            if tag not in forms:
                forms[tag] = form_for(tag, codec)
            value = forms[tag].build(parts)
        except Exception:
            if not to_show:
                raise
            value = f"<{_first_line(tag).rpartition(':')[2]} {parts}>"
        built[path] = value
        return value

    try:
        return value_of(tree, ()) if type(tree) is list else tree
    except DataflowError:
        raise
    except Exception as error:
        raise CodecError(
            f"a stored value cannot be rebuilt: {error!r}. Resume with the classes and the codec as they were."
        ) from error


def fingerprint(value: Any, codec: Any) -> bytes:
    """Return bytes that tell a value from any other, and are the same in every process."""

    def text(tree: Tree) -> str:
        if type(tree) is not list:
            return ascii(tree)
        # A batch finds its runs by this, so it leaves out the notes that only help to rebuild a value.
        tag, *rest = tree[:-2] if tree[0].startswith("record ") and tree[-2:-1] == [UNSET] else tree
        parts = [ascii(_first_line(rest[0]))] if tag == "model" else list(map(text, rest))
        return f"{_first_line(tag)}({','.join(sorted(parts) if tag in ('set', 'frozenset') else parts)})"

    try:
        return text(Encoder(require_codec(codec)).encode(value)).encode()
    except Unstorable as problem:
        raise problem.error("x") from problem.__cause__


def require_codec(codec: Any) -> Codec:
    """Return `codec=` checked."""
    if codec is None:
        return {}
    if isinstance(codec, Mapping) and all(isinstance(cls, type) and _is_pair(pair) for cls, pair in codec.items()):
        return codec
    raise CodecError(f"codec must map classes to pairs of functions, {{Class: (encode, decode)}}, not {codec!r}")


def _count(size: int, unit: int) -> int:
    return -(-size // unit)


def _page_place(path: Path, page: int) -> Path:
    volume, index = divmod(page, VOLUME_PAGES)
    return (*path, volume + 1, index + 1, 1)


def _first_line(address: str) -> str:
    return address.partition("\n")[0]


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, tuple | list) and len(pair) == 2 and all(map(callable, pair))


def _is_unicode(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _part_name(form: Form, parts: list[Any], index: int) -> str:
    if form.layout == "items":
        return f"[{index}]"
    if form.layout == "keys":
        return f"[{parts[index - 1]!r}]" if index % 2 else " (a key or attribute of it)"
    return f".{parts[index - 1]}" if form.layout == "attributes" else ""
