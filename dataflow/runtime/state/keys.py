"""Name a visit, for `context().key` and for a question."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Place(NamedTuple):
    """A token's part in a key, for one graph: its node, the passes of its loops, and the calls that it has made."""

    node: str
    passes: Iterable[int]
    suspensions: int = 0


class Keys(NamedTuple):
    """What keeps the keys of a run that was upgraded as they were, and those of its new nodes unlike any before.

    Attributes:
        upgrades: How often its graphs have changed.
        names: By the digest of a graph, what stands in a key for each node that its id does not stand for.
        kept: The keys that tokens had at the last change, by those that they would have now. Both lack the run's id.
    """

    upgrades: int = 0
    names: Mapping[str, Mapping[str, str]] = {}
    kept: Mapping[str, str] = {}

    def name(self, digest: str, node: str) -> str:
        return self.names.get(digest, {}).get(node, node)

    def of(self, places: Iterable[Place], branch: tuple[int, ...]) -> str:
        """Without its back-edges a graph is acyclic, so no other visit of the run has the same."""
        parts = []
        for node, passes, suspensions in places:
            i = ".".join(map(str, passes))
            parts.append(node + (i and f":i{i}") + (f":c{suspensions}" if suspensions else ""))
        b = ".".join(map(str, branch))
        key = ">".join(parts) + (b and f":b{b}")
        return self.kept.get(key, key)
