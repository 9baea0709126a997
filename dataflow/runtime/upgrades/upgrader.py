"""Move an unfinished run's tokens to their places in code that has changed, or say which has none.

Nothing here changes the run that it is given: it makes new dumps, which a resume then commits in one entry.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, NoReturn

from dataflow.errors import ResumeError
from dataflow.graph.callees import Callee, Compiled, callee_of
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.state.keys import Keys, Place
from dataflow.runtime.state.program import LinkedNode, Program, describe
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.serialization import Dump, Structures, called_by
from dataflow.runtime.state.structure import Structure, digest_of, structure_of
from dataflow.runtime.state.tokens import Branch
from dataflow.runtime.upgrades.matching import Matching
from dataflow.runtime.upgrades.options import Upgrade


class _Level(NamedTuple):
    """A token's place in one graph, before and after. `counters` has the new name of each that is open."""

    digest: str | None
    at: LinkedNode
    counters: dict[str, str]
    before: Place
    node: str
    passes: list[int]


class Upgrader:
    """Moves one run. A graph is known by the digest that it had, which for the run's own is `None`.

    `held` has, by the id of a flow's activation, the locals that were live in the old code. `branches` has the
    new place of each branch.
    """

    def __init__(self, upgrade: Upgrade, run: RunState, structure: Structure, called: Structures, keys: Keys) -> None:
        self.upgrade, self._run, self._keys = upgrade, run, keys
        self._structures: dict[str | None, Structure] = {None: structure}
        self._structures.update(called.items())
        self.matchings: dict[tuple[str | None, str], tuple[Matching, Program]] = {}
        self.held: dict[int, dict[str, Any]] = {}
        self.branches: dict[Branch, Branch] = {(): ()}
        self.root = self._matching(None, run.program)

    @property
    def has_changed(self) -> bool:
        return not all(matching.is_same for matching, _ in self.matchings.values())

    def linked_node(self, digest: str | None, program: Program, node: str) -> LinkedNode:
        """Return where a node is now."""
        matching = self._matching(digest, program)
        if node not in matching.nodes:
            self._refuse_lost(matching, program, node)
        return program.nodes[matching.nodes[node]]

    def _refuse_lost(self, matching: Matching, program: Program, node: str) -> NoReturn:
        opener = next((one for one, closer in matching.old.closers.items() if closer == node), node)
        place, structure = matching.old.describe(opener), matching.old.structure
        if found := matching.namesakes(opener):
            listing = ", ".join(f"{one!r} ({program.nodes[one].node.position})" for one in found[:5])
            self.refuse(
                f"it stands at {place}, and it is ambiguous whether that is now {listing}",
                f"Say which with Upgrade(renamed={{{opener!r}: {found[0]!r}}}).",
            )
        role, name, _ = structure.nodes[opener]
        old = structure.vertices.get(opener) or (name if role in ("statement", "cap") else structure.labels[opener])
        self.refuse(
            f"it stands at {place}, which {program.graph.name!r} no longer has",
            "Keep it until the run has passed it. If it, or a function that it calls, has a new name, give "
            f"Upgrade(renamed={{old: new}}) or --renamed OLD=NEW, with the function's names or with {old!r}.",
        )

    def totals(self, edge_counts: Sequence[int], seconds: Mapping[str, float]) -> tuple[list[int], dict[str, float]]:
        """Return the counts and times of the edges and nodes that are still there."""
        counts = [0] * len(self._run.graph.edges)
        for before, now in self.root.edges.items():
            counts[now] += edge_counts[before]
        return counts, {self.root.nodes[node]: spent for node, spent in seconds.items() if node in self.root.nodes}

    def refuse(self, fault: str, mend: str = "Keep that part as it was until the run has left it.") -> NoReturn:
        raise ResumeError(f"run {self._run.id!r} cannot be upgraded: {fault}. {mend}")

    def move(self, dumps: Mapping[Branch, Dump]) -> tuple[dict[Branch, Dump], Structures, Keys]:
        """Return the tokens in their new places, the structures that they name, and the run's keys from now on."""
        moved: dict[Branch, Dump] = {}
        stacks: dict[Branch, list[_Level]] = {}
        branches = self.branches
        for branch in sorted(dumps):
            callers: list[_Level] = []
            digest, program = None, self._run.program
            if branch:
                *callers, fork = stacks[branch[:-1]]
                digest, program = fork.digest, fork.at.program
                branches[branch] = (*branches[branch[:-1]], self._branch(fork, branch[-1]))
                if branches[branch] in moved:
                    self.refuse(f"two of the branches that it has begun are now one branch of {describe(fork.at.node)}")
            moved[branches[branch]], stacks[branch] = self._token(dumps[branch], callers, digest, program)
        called = {digest_of(program.graph): matching.new.structure for matching, program in self.matchings.values()}
        if not self.has_changed:
            return moved, called, self._keys
        keys, kept = Keys(self._keys.upgrades + 1, self._names()), {}
        for branch, stack in stacks.items():
            now = [
                Place(keys.name(digest_of(one.at.program.graph), one.at.node.id), one.passes, one.before.suspensions)
                for one in stack
            ]
            kept[keys.of(now, branches[branch])] = self._keys.of([one.before for one in stack], branch)
        return moved, called, keys._replace(kept={now: before for now, before in kept.items() if now != before})

    def _matching(self, digest: str | None, program: Program) -> Matching:
        if (key := (digest, program.node_prefix + digest_of(program.graph))) not in self.matchings:
            matching = Matching(self._structures[digest], structure_of(program.graph), self.upgrade.renamed)
            if matching.old.is_flow != matching.new.is_flow:
                old, new = ("flow", "pipeline") if matching.old.is_flow else ("pipeline", "flow")
                self.refuse(f"it stands in a {old}, and {program.graph.name!r} is a {new}")
            self.matchings[key] = matching, program
        return self.matchings[key][0]

    def _token(
        self, dumped: Dump, callers: list[_Level], digest: str | None, program: Program
    ) -> tuple[Dump, list[_Level]]:
        values, fork, asked, node, counters, ended, frames, *rest = dumped
        calls, left, stack = rest[0] if rest else [], iter(values), list(callers)
        places: list[Dump] = []
        values = []
        callee = callee_of(getattr(program.graph.nodes[program.graph.start].action, "func", None))
        levels: list[Dump] = [[node, counters, frames, digest], *calls]
        for depth, (at, opened, steps, called) in enumerate(levels):
            if depth:
                callee = called_by(stack[-1].at, values[-1])
                program = self._run.link(callee, stack[-1].at)
            values += islice(left, 2 * len(steps))
            value, matching = next(left), self._matching(called, program)
            has_begun = depth < len(calls) or bool(asked or fork) or bool(steps and steps[-1][0] == at)
            linked_node = self._place(called, program, at, has_begun)
            names, now = self._counters(matching, at, linked_node, opened)
            frames = []
            for opener, before, failures in steps:
                step = self.linked_node(called, program, opener)
                frames.append([step.node.id, self._counters(matching, opener, step, before)[1], failures])
            if type(value) is Activation:
                assert callee is not None
                value = self._activation(value, callee, matching, at, linked_node)
            values.append(value)
            places.append([linked_node.node.id, now, frames, digest_of(program.graph)])
            name = self._keys.name(matching.old.structure.digest(), at)
            passes = [count for counter, count in opened.items() if counter not in matching.old.limits]
            was = Place(name, passes, value.suspensions if type(value) is Activation else 0)
            passes = [count for counter, count in now.items() if counter in program.graph.loops]
            stack.append(_Level(called, linked_node, names, was, at, passes))
        (node, counters, frames, _), *calls = places
        moved = [values, fork, asked, node, counters, self._ended(ended), frames, calls, None]
        for histories in rest[2:]:
            moved.append([list(filter(None, (_history(row, stack) for row in rows))) for rows in histories])
        return moved, stack

    def _place(self, digest: str | None, program: Program, node: str, has_begun: bool) -> LinkedNode:
        """Return where a token goes on, which must be inside the same steps and forks."""
        matching, linked_node = self._matching(digest, program), self.linked_node(digest, program, node)
        before = [self.linked_node(digest, program, one).node.id for one in matching.old.around[node]]
        now, at = list(matching.new.around[linked_node.node.id]), linked_node.node.id
        # A node that has yet to begin can be come to by way of a step that now opens with it.
        while not has_begun and len(now) > len(before) and matching.new.forward[now[-1]] == [(at, "")]:
            if matching.new.nodes[now[-1]][0] != "step":
                break
            at = now.pop()
        if now != before:
            odd = next((one for one in [*now, *before] if (one in now) != (one in before)), now[-1] if now else at)
            how = "is now" if odd in now else "is no longer"
            self.refuse(f"it stands at {matching.old.describe(node)}, which {how} inside {matching.new.describe(odd)}")
        return program.nodes[at]

    def _counters(
        self, matching: Matching, node: str, at: LinkedNode, counters: Mapping[str, int]
    ) -> tuple[dict[str, str], dict[str, int]]:
        """Return the new names of a token's counters, and the counters. A new loop or limit counts from here."""
        if matching.is_same:
            return {name: name for name in counters}, dict(counters)
        old, new, graph = matching.old, matching.new, at.program.graph
        loops, opened = list(graph.enclosing(at.node.loop))[::-1], [one for one in counters if one not in old.limits]
        names = {name: matching.counters[name] for name in old.limits if name in counters and name in matching.counters}
        for name in opened:
            before = [one for one in opened if old.stem(one) == old.stem(name)]
            now = [one for one in loops if new.stem(one) == old.stem(name)]
            if self.upgrade.renamed.get(name) in now:
                names[name] = self.upgrade.renamed[name]
            elif len(before) == len(now):
                names[name] = now[before.index(name)]
            else:
                fault = f"it is ambiguous which of {now} that is" if now else "that loop is no longer around it"
                self.refuse(
                    f"it stands at {old.describe(node)}, in pass {counters[name]} of loop {name!r}, and {fault}",
                    f"If the loop has another name, give Upgrade(renamed={{{name!r}: ...}}).",
                )
        for name in (old.limits & counters.keys()) - names.keys():
            namesakes = [one for one in new.limits - set(names.values()) if new.stem(one) == old.stem(name)]
            if namesakes:
                self.refuse(f"it has counted against the limit {name!r}, and it is ambiguous which that is now")
        # A token that stands just behind a new limit's gate is the first arrival.
        passed = {
            name
            for edge in graph.edges
            if edge.target == at.node.id
            for name in edge.counters
            if edge.counters[name] == "step"
        }
        fresh = {name: int(name in passed) for name in sorted(new.limits)} | dict.fromkeys(loops, 0)
        return names, fresh | {names[name]: count for name, count in counters.items() if name in names}

    def _branch(self, fork: _Level, index: int) -> int:
        matching = self._matching(fork.digest, fork.at.program)
        if matching.is_same or fork.at.action.items is not None:
            return index
        nodes = matching.old.branches(fork.node)[index]
        now = {matching.nodes[node] for node in nodes if node in matching.nodes}
        found = [place for place, inside in enumerate(matching.new.branches(fork.at.node.id)) if inside & now]
        if len(found) != 1:
            first = matching.old.forward[fork.node][index][0]
            self.linked_node(fork.digest, fork.at.program, first)
            self.refuse(f"branch {index} of {matching.old.describe(fork.node)} has begun, and is no longer one branch")
        return found[0]

    def _activation(self, old: Activation, callee: Callee, matching: Matching, node: str, at: LinkedNode) -> Activation:
        """Return a flow's locals for its new code, once its open blocks are known to fit."""
        depth = getattr(at.action, "depth", 0)
        if matching.old.blocks(node) != matching.new.blocks(at.node.id) or len(old.blocks) != depth:
            self.refuse(
                f"it stands at {matching.old.describe(node)}, around which the `for`, `match`, `except` or `finally` "
                f"blocks have changed: it is now {at.node.id!r}"
            )
        if id(old) in self.held or old.origin.target is callee.target:  # It was loaded for this code, or runs it.
            return old
        assert isinstance(old.origin.target, Compiled)
        was = old.origin.target._graph.nodes[node].action
        if old.point and getattr(was, "shape", None) != at.action.shape:
            self.refuse(f"it stands in the middle of {describe(at.node)}, whose form has changed")
        new = Activation(callee, old.cells)
        new.missing = old.missing | (new.cells.keys() - old.cells.keys())
        new.blocks, new.temporaries, new.callee = list(old.blocks), dict(old.temporaries), old.callee
        new.point, new.suspensions = old.point, old.suspensions
        self.held[id(new)] = old.bound(getattr(was, "live", None))
        return new

    def _ended(self, ended: Mapping[str, Any]) -> dict[str, Any]:
        names, gone = self.root.counters, {loop for _, _, loop in self.root.old.nodes.values()}
        return {names.get(name, name): end for name, end in ended.items() if name in names or name not in gone}

    def _names(self) -> dict[str, Mapping[str, str]]:
        names = dict(self._keys.names)
        for matching, program in self.matchings.values():
            if matching.is_same:
                continue
            old, new, digest = matching.old, matching.new, matching.old.structure.digest()
            # A node that has gone to another loop may come round with counters that it has had before.
            kept = {
                now: self._keys.name(digest, before)
                for before, now in matching.nodes.items()
                if old.scope(before)[0] == new.scope(now)[0]
            }
            every = {node: kept.get(node, f"{node}~{self._keys.upgrades + 1}") for node in new.nodes}
            names[digest_of(program.graph)] = {node: name for node, name in every.items() if name != node}
        return names


def _history(row: Dump, stack: list[_Level]) -> Dump | None:
    depth, counter, *rest = row
    names = stack[depth].counters if depth < len(stack) else {}
    return row if counter is None else [depth, names[counter], *rest] if counter in names else None
