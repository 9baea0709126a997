"""What can be reached. Not networkx's: importing it takes longer than writing most diagrams."""

from collections.abc import Callable, Iterable


def reachable(starts: Iterable[str], targets: Callable[[str], Iterable[str]]) -> set[str]:
    """Return `starts` and all that they lead to. `targets` is asked once about each."""
    found: set[str] = set()
    frontier = list(starts)
    while frontier:
        if (name := frontier.pop()) not in found:
            found.add(name)
            frontier += targets(name)
    return found
