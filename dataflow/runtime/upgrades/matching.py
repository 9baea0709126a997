"""Find the nodes of a graph as it was in the graph as it is.

A pipeline's ids are mere numbers, and a flow's shift when a namesake is added, so nodes go by name. Namesakes are told
apart by their text, by where they nest, and then by the matched nodes before and after them. What is still in doubt is
left unmatched.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property

from dataflow.runtime.state.structure import Structure

OPENERS, CLOSERS = ("step", "fork", "map"), ("end of step", "join")
_COUNTING = ("cap", "stall test")
_REPEAT = re.compile(r"#\d+$")
# Such a name says too little to be matched with no neighbour in common.
_NAMELESS = re.compile(r"<lambda>|\(\.\.\.\)|[\w*-]+\[\]")


class Side:
    """One of the two graphs, with its names as the other would have them."""

    def __init__(self, structure: Structure, renamed: Mapping[str, str], other: Structure) -> None:
        self.structure, self.nodes, self._renamed = structure, structure.nodes, renamed
        # Format 1 has no vertices.
        self.vertices = {node: renamed.get(name, name) for node, name in structure.vertices.items() if other.vertices}
        self._sizes = Counter((self.nodes[node][0], name) for node, name in self.vertices.items())
        self.start, *_, self.end = self.nodes
        self.is_flow = self.start.endswith("/(start)")
        self.limits = {name for role, name, loop in self.nodes.values() if role == "cap" and name != loop}
        self.forward: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self.backward: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for source, target, on, key in structure.edges:
            if on != "raise":  # A new `try` gives one to each statement in it.
                self.forward[source].append((target, ""))
                self.backward[target].append((source, f"{on} {key}"))
        # The steps and forks around each node, outermost first. A node that closes one is still inside it.
        self.around: dict[str, tuple[str, ...]] = {}
        self.closers: dict[str, str] = {}
        opened: tuple[str, ...] = ()
        for node, (role, _, _) in self.nodes.items():
            self.around[node] = opened
            if role in OPENERS:
                opened += (node,)
            elif role in CLOSERS:
                self.closers[opened[-1]], opened = node, opened[:-1]
        self._names = {node: self._name(node) for node in self.nodes}

    def name(self, node: str) -> tuple[str, str]:
        return self._names[node]

    def _name(self, node: str) -> tuple[str, str]:
        role, name, _ = self.nodes[node]
        if role in _COUNTING:
            return role, self.stem(name)
        if role == "statement":
            return role, _statement_name(self._path(node)[-1], self._renamed)
        label = "" if role in ("start", "end", *CLOSERS) else self.structure.labels[node]
        label = self._renamed.get(label, label)
        return role, f"{self.vertices[node]}: {label}" if node in self.vertices else label

    def sole_name(self, node: str) -> tuple[str, str] | None:
        """Return the name of a topology's vertex, with the role, if it has only this node in that role."""
        name = self.nodes[node][0], self.vertices.get(node, "")
        return name if self._sizes[name] == 1 else None

    def stem(self, counter: str) -> str:
        """Return a counter's own name, which outlasts a change to what is around it."""
        last = _REPEAT.sub("", self._renamed.get(counter, counter)).rpartition("/")[2]
        name = last.removesuffix(".limit")
        return self._renamed.get(name, name).rpartition("/")[2] + last[len(name) :]

    def scope(self, node: str) -> tuple[str, ...]:
        loop = self.nodes[node][2]
        return (self.stem(loop) if loop else "", *(self._path(node)[:-1] if self.nodes[node][0] == "statement" else ()))

    def blocks(self, node: str) -> list[str]:
        """Return the statements around one of a flow's that keep something while they are open."""
        return [word for word in self._path(node)[:-1] if word in ("for", "with", "except", "finally")]

    def neighbours(self, node: str, known: Mapping[str, str], *, ahead: bool) -> frozenset[tuple[str, str]]:
        """Return the nearest `known` nodes on each way from a node, or to it with the outcome that leads here."""
        links = self.forward if ahead else self.backward
        gap = self._gap(node, known, links)
        return frozenset((known[other], outcome) for each in gap for other, outcome in links[each] if other in known)

    def rivals(self, node: str, known: Mapping[str, str]) -> int:
        """Count the namesakes that no `known` node sets apart from a node."""
        gap = self._gap(node, known, self.forward) | self._gap(node, known, self.backward)
        return sum(self.name(other) == self.name(node) for other in gap)

    def _gap(self, node: str, known: Mapping[str, str], links: Mapping[str, list[tuple[str, str]]]) -> set[str]:
        seen, queue = {node}, [node]
        for each in queue:
            for other, _ in links[each]:
                if other not in known and other not in seen:
                    seen.add(other)
                    queue.append(other)
        return seen

    def branches(self, fork: str) -> list[set[str]]:
        """Return the nodes of each branch of a fork."""
        found = []
        for entry, _ in self.forward[fork]:
            queue, seen = [entry], {entry, self.closers[fork]}
            for node in queue:
                fresh = {target for target, _ in self.forward[node]} - seen
                seen |= fresh
                queue += fresh
            found.append(set(queue))
        return found

    def describe(self, node: str) -> str:
        role, name, loop = self.nodes[node]
        label = name if role in _COUNTING else self.structure.labels[node]
        named = f"{'the cap of' if role == 'cap' else f'the {role}'} {label!r}"
        named += f" of {self.structure.vertices[node]!r}" if node in self.structure.vertices else ""
        return f"{named} ({node})" + (f" in loop {loop!r}" if loop else "")

    def _path(self, node: str) -> list[str]:
        return _REPEAT.sub("", self._renamed.get(node, node)).split("/")[1:] or [node]


def _statement_name(key: str, renamed: Mapping[str, str]) -> str:
    """
    >>> _statement_name("write+len()", {"write": "compose"}), _statement_name("if(ok)", {}), _statement_name("if()", {})
    ('compose+len()', 'if(ok)', 'if[]')
    """
    if re.fullmatch(r"(if|while|for|in|return|raise|break|continue|except\*?|finally|match|case|end-of-\w+)\(\)", key):
        return f"{key[:-2]}[]"
    key = renamed.get(key, key)
    return re.sub(r"[\w.]+", lambda found: renamed.get(found[0], found[0]), key)


def _has_shifted(old: Structure, new: Structure) -> bool:
    """Return whether a statement or a vertex has taken another's id, as when one is added and a later one removed."""
    before, now = ({node: (side.labels[node], side.vertices.get(node)) for node in side.nodes} for side in (old, new))
    named = [node for node, (role, _, _) in old.nodes.items() if role == "statement" or node in old.vertices]
    edited = [node for node in named if before[node] != now[node]]
    return not {before[node] for node in edited}.isdisjoint(now[node] for node in edited)


class Matching:
    """`nodes` has the new id of each old node that is certain. `renamed` may also map one id to another."""

    def __init__(self, old: Structure, new: Structure, renamed: Mapping[str, str]) -> None:
        self.is_same = old.is_like(new) and not _has_shifted(old, new)
        self.old, self.new = Side(old, {} if self.is_same else renamed, new), Side(new, {}, old)
        self.nodes = {node: node for node in old.nodes} if self.is_same else {}
        if not self.is_same:
            self.nodes = {self.old.start: self.new.start, self.old.end: self.new.end}
            for before, now in renamed.items():
                is_a_pair = before in old.nodes and now in new.nodes and old.nodes[before][0] == new.nodes[now][0]
                if is_a_pair and now not in self.nodes.values():
                    self._join(before, now)
            self._match()

    def namesakes(self, node: str) -> list[str]:
        """Return the new nodes that an unmatched one might be."""
        taken, name = set(self.nodes.values()), self.old.name(node)
        return [other for other in self.new.nodes if other not in taken and self.new.name(other) == name]

    @cached_property
    def counters(self) -> dict[str, str]:
        """The new name of each loop and limit that is certain."""
        votes: defaultdict[str, set[str]] = defaultdict(set)
        for before, now in self.nodes.items():
            (role, *old), (_, *new) = self.old.nodes[before], self.new.nodes[now]
            for one, other in list(zip(old, new, strict=True))[role not in _COUNTING :]:
                if one and other and self.old.stem(one) == self.new.stem(other):
                    votes[one].add(other)
        return {name: found.pop() for name, found in votes.items() if len(found) == 1}

    @cached_property
    def edges(self) -> dict[int, int]:
        """The new index of each edge that still joins the same nodes."""
        if self.is_same:
            return {index: index for index in range(len(self.old.structure.edges))}
        places = {edge: index for index, edge in enumerate(self.new.structure.edges)}
        moved = ((self.nodes.get(a, ""), self.nodes.get(b, ""), on, key) for a, b, on, key in self.old.structure.edges)
        return {index: places[edge] for index, edge in enumerate(moved) if edge in places}

    def _match(self) -> None:
        def by_name(side: Side, node: str) -> Hashable:
            return None if _NAMELESS.fullmatch(side.name(node)[1]) else side.name(node)

        def by_text(side: Side, node: str) -> Hashable:
            return (side.name(node), side.structure.labels[node]) if side.is_flow else None

        def by_nested_text(side: Side, node: str) -> Hashable:
            return by_text(side, node) and (by_text(side, node), side.scope(node))

        def by_loop(side: Side, node: str) -> Hashable:
            return (side.name(node), side.scope(node)) if by_name(side, node) and side.nodes[node][2] else None

        def by_break(side: Side, node: str) -> Hashable:
            """A loop has one, whatever its function is called."""
            return side.scope(node) if side.nodes[node][0] == "break" else None

        for key in by_name, Side.sole_name, by_text, by_nested_text, by_loop:
            self._pair(key)
        while self._pair(self._between()) or self._pair_lone() or self._pair(self._between(), in_order=True):
            pass
        self._pair(by_break)

    def _known(self) -> dict[Side, Mapping[str, str]]:
        return {self.old: dict(self.nodes), self.new: {node: node for node in self.nodes.values()}}

    def _between(self) -> Callable[[Side, str], Hashable]:
        known = self._known()
        return lambda side, node: (
            side.name(node),
            side.rivals(node, known[side]),
            side.neighbours(node, known[side], ahead=False),
            side.neighbours(node, known[side], ahead=True),
        )

    def _pair_lone(self) -> bool:
        """Match a node that has no namesake, if it has kept the neighbours on one side."""
        known, count = self._known(), len(self.nodes)
        for (before, *more), (now, *others) in self._groups(Side.name):
            is_alone = not more and not others
            if is_alone and any(
                self.old.neighbours(before, known[self.old], ahead=ahead)
                == self.new.neighbours(now, known[self.new], ahead=ahead)
                for ahead in (False, True)
            ):
                self._join(before, now)
        return len(self.nodes) > count

    def _pair(self, key: Callable[[Side, str], Hashable], *, in_order: bool = False) -> bool:
        """Match the nodes that are alone with their key or, `in_order`, as many on both sides."""
        count = len(self.nodes)
        for old, new in self._groups(key):
            if len(old) == len(new) and (in_order or len(old) == 1):
                for before, now in zip(old, new, strict=True):
                    self._join(before, now)
        return len(self.nodes) > count

    def _groups(self, key: Callable[[Side, str], Hashable]) -> Iterable[tuple[list[str], list[str]]]:
        groups: defaultdict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for index, (side, matched) in enumerate(self._known().items()):
            for node, (role, _, _) in side.nodes.items():
                if node not in matched and role not in CLOSERS and (found := key(side, node)) is not None:
                    groups[found][index].append(node)
        return [group for group in groups.values() if all(group)]

    def _join(self, before: str, now: str) -> None:
        self.nodes[before] = now
        if before in self.old.closers:
            self.nodes[self.old.closers[before]] = self.new.closers[now]
