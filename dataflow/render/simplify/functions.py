"""Fold a function's graph down to its loops, exits and calls.

The rules are those of structural analysis (Sharir, 1980): a sequence becomes one block, and so does a
branch whose arms meet again. They are applied in stages, each bolder than the last, until the graph
fits a screen. No stage drops a *main* loop (a `while`, a recursion, or a `for` that a check lists), or
the last way from one block to another.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from dataflow.graph import Graph, Kind, Node, On
from dataflow.graph.builder import DanglingEdge, GraphBuilder
from dataflow.render.simplify.blocks import Block, Link, make_blocks
from dataflow.render.simplify.reachability import reachable
from dataflow.render.simplify.summaries import Line, Weight, summary
from dataflow.render.text import WIDTH, clip
from dataflow.syntax import steps
from dataflow.syntax.modules import Scope

# A diagram of this many nodes can be read on one screen.
SCREENFUL = 14


class Folded(NamedTuple):
    """The action of a folded node: the nodes that it stands for, and whether it is a single test."""

    nodes: tuple[Node, ...]
    decides: bool


class Stage(IntEnum):
    """What is folded, besides what the stages before it fold."""

    STRAIGHT = 0  # Straight-line code, and branches that call nothing.
    OUTSIDE = 1  # Branches and `for` loops that lie outside every main loop.
    BRANCHES = 2  # Branches that meet again, unless one arm changes what an exit tests.
    INNER = 3  # The other `for` loops inside a main loop, and the last steps before an exit.
    EXITS = 4  # Tests, which move onto the edges that leave their block.


def is_function(graph: Graph) -> bool:
    return isinstance(graph.context, Scope) and any(
        isinstance(node.action, steps.Run | steps.Test | steps.Recur) for node in graph.nodes.values()
    )


def fold(
    graph: Graph, witnesses: Sequence[frozenset[str]], listed: Set[str] = frozenset()
) -> tuple[Graph, list[frozenset[str]]]:
    """Return the folded graph. `witnesses` names the loops whose witness takes each edge, before and after."""
    folder = _Folder(graph, make_blocks(graph, witnesses), listed)
    for stage in Stage:
        folder.reduce(stage)
        if len(folder.blocks) <= SCREENFUL:
            break
    folder.thin_exceptions()
    return _rebuild(graph, folder.blocks, folder.headers)


class _Folder:
    def __init__(self, graph: Graph, blocks: dict[str, Block], listed: Set[str]) -> None:
        self.graph = graph
        self.main = {name for name, loop in graph.loops.items() if loop.origin != "for" or name in listed}
        self.blocks = blocks
        self.stage = Stage.STRAIGHT
        self.headers = {loop.header: name for name, loop in graph.loops.items() if loop.header in blocks}
        self.sources: dict[str, Counter[str]] = {name: Counter() for name in blocks}
        for block in blocks.values():
            links, block.links = block.links, []
            self.relink(block, links)

    def reduce(self, stage: Stage) -> None:
        self.stage = stage
        self.dissolve_for_loops()
        self.drop_unreached()
        rules = [self.join_sequence, self.join_branches, self.bypass, self.pass_on]
        for active in (rules, [*rules, self.join_exits]):
            changed = True
            while changed:
                changed = False
                for block in reversed(list(self.blocks.values())):
                    while block.id in self.blocks and self.is_free(block) and any(rule(block) for rule in active):
                        changed = True

    def relink(self, block: Block, links: Iterable[Link]) -> None:
        """Give a block its links. Unless it is a test, those that lead to the same place become one."""
        merged: dict[object, Link] = {}
        for link in links:
            key = (link.goal, link.caught, link.on if block.test else None)
            if (twin := merged.get(key)) is not None:
                words = twin.words if twin.words == link.words else _either(twin, link)
                link = twin._replace(words=words, witnesses=twin.witnesses | link.witnesses)
            merged[key] = link
        for link in block.links:
            self.sources[link.target] -= Counter([block.id])
        block.links = list(merged.values())
        for link in block.links:
            self.sources[link.target][block.id] += 1

    def remove(self, block: Block) -> None:
        self.relink(block, [])
        del self.blocks[block.id]

    def absorb(self, block: Block, other: Block) -> None:
        block.nodes += other.nodes
        block.lines += other.lines
        self.remove(other)

    def is_free(self, block: Block) -> bool:
        return block.id not in self.headers and block.id not in (self.graph.start, self.graph.end)

    def follower(self, block: Block, link: Link) -> Block | None:
        """Return the block that a link leads to, if it is in the same loop and nothing else leads there."""
        other = self.blocks[link.target]
        return other if self.is_free(other) and other.loop == block.loop and len(self.sources[other.id]) == 1 else None

    def in_main_loop(self, loop: str | None) -> bool:
        return not self.main.isdisjoint(self.graph.enclosing(loop))

    def join_sequence(self, block: Block) -> bool:
        ways = block.ways
        other = self.follower(block, ways[0]) if len(ways) == 1 and not block.test else None
        if other is None or other.test or len(other.ways) != 1 or self.sources[other.id][block.id] > 1:
            return False
        # Calls in a `try` stay apart from calls outside it.
        mine, theirs = ({link.goal for link in each.links if link.caught} for each in (block, other))
        if mine != theirs and block.weight and other.weight and self.stage < Stage.INNER:
            return False
        self.relink(block, [link for link in block.links if link.caught] + other.links)
        self.absorb(block, other)
        return True

    def join_branches(self, block: Block) -> bool:
        """Fold a block together with the arms, handlers too, that all go on to one place."""
        arms: dict[Link, Block] = {}
        onward: dict[Link, Link] = {}
        for link in block.links:
            arm = self.follower(block, link)
            if arm is not None and not arm.test and len(arm.ways) == 1:
                arms[link] = arm
            onward[link] = link.then(arms[link].ways[0]) if link in arms else link
        goals = {onward[link].goal for link in block.ways}
        meeting = [link for link in block.links if onward[link].goal in goals]
        if len(goals) != 1 or (len(meeting) < 2 and not block.test):
            return False
        taken = list(dict.fromkeys(arms[link] for link in meeting if link in arms))
        weight = max((each.weight for each in [*taken, block]), default=Weight.OTHER)
        # Arms that leave in different ways meet only in a `finally` block.
        jumps = {tuple(word for word in onward[link].words if word in ("break", "return")) for link in meeting}
        if not self.may_fold(block, weight if len(jumps) == 1 or not block.loop else Weight.PROGRESS):
            return False
        witnesses = frozenset().union(*(onward[link].witnesses for link in meeting))
        target, repeats = goals.pop()
        joined = Link(target, On.NEXT, jumps.pop() if len(jumps) == 1 else (), repeats, witnesses)
        others = [link for link in block.links if link not in meeting]
        self.demote(block)
        self.relink(block, [joined, *others, *(link for arm in taken for link in arm.links if link.caught)])
        for arm in taken:
            self.absorb(block, arm)
        return True

    def may_fold(self, block: Block, weight: Weight) -> bool:
        if not self.in_main_loop(block.loop):
            return not weight or self.stage >= Stage.OUTSIDE
        return not weight or self.stage >= (Stage.EXITS if weight is Weight.PROGRESS else Stage.BRANCHES)

    def bypass(self, block: Block) -> bool:
        """Let the links into a block that says nothing pass it by."""
        ways, sources = block.ways, self.sources[block.id]
        if block.test or len(ways) != 1:
            return False
        way = ways[0]
        is_last = block.loop is not None and block.loop not in self.graph.enclosing(self.blocks[way.target].loop)
        is_idle = not block.weight and (self.stage >= Stage.OUTSIDE or len(block.lines) <= is_last)
        if not (is_idle or (is_last and self.stage >= Stage.INNER)):
            return False
        # A handler must keep some way into it, and a witness its own.
        if any(link.caught and (link.witnesses or self.is_only_way(block, link)) for link in block.links):
            return False
        if way.repeats is not None and (sources.total() > 1 or (block.lines and way.target in sources)):
            return False
        for source in [self.blocks[name] for name in sources]:
            self.relink(source, [link.then(way) if link.target == block.id else link for link in source.links])
        self.remove(block)
        return True

    def is_only_way(self, block: Block, link: Link) -> bool:
        others = (self.blocks[name] for name in self.sources[link.target] if name != block.id)
        return not any(way.goal == link.goal for other in others for way in other.links if way.caught)

    def pass_on(self, block: Block) -> bool:
        """Drop a handler that only raises again, for other handlers to catch."""
        sources = [self.blocks[name] for name in self.sources[block.id]]
        into = [link for source in sources for link in source.links if link.target == block.id]
        if block.test or len(block.ways) < 2 or any(link.on is not On.RAISE for link in block.ways):
            return False
        if not all(link.caught for link in into):
            return False
        for source in sources:
            links = [link for link in source.links if link.target != block.id]
            for link in (link for link in source.links if link.target == block.id):
                links += [link.then(way)._replace(words=way.words[1:] or way.words) for way in block.ways]
            self.relink(source, links)
        self.remove(block)
        return True

    def join_exits(self, block: Block) -> bool:
        """Fold in a block that only this one leads to, and write the tests of both on the links."""
        if self.stage < (Stage.EXITS if self.in_main_loop(block.loop) else Stage.BRANCHES):
            return False
        if self.in_main_loop(block.loop) and len(self.blocks) <= SCREENFUL:
            return False
        other = next(filter(None, (self.follower(block, link) for link in block.links)), None)
        if other is None:
            return False
        for each in (block, other):
            self.demote(each)
        links = []
        for link in block.links:
            if link.target != other.id:
                links.append(link)
            else:
                links += [way if way.words or len(other.ways) > 1 else link.then(way) for way in other.links]
        self.relink(block, links)
        self.absorb(block, other)
        return True

    def demote(self, block: Block) -> None:
        """Make a test an ordinary block, whose links say what it asked."""
        if block.test is None:
            return
        test, block.test = block.test, None
        position = block.nodes[0].position
        if not block.lines:
            block.lines = [Line(position.line if position else 0, clip(test, WIDTH), Weight.OTHER)]
        said = {"true": clip(test, 52), "false": "otherwise"}
        block.links = [link._replace(words=tuple(said.get(word, word) for word in link.words)) for link in block.links]

    def dissolve_for_loops(self) -> None:
        """Turn each `for` loop that holds no main loop into a branch: its back-edges go where its end goes."""
        loops = self.graph.loops
        holds_main = {name for loop in self.main for name in self.graph.enclosing(loop)}
        for header, name in reversed(list(self.headers.items())):
            if name in holds_main or self.stage < (Stage.INNER if self.in_main_loop(name) else Stage.OUTSIDE):
                continue
            done = next(link for link in self.blocks[header].links if link.on is On.FALSE)._replace(words=())
            del self.headers[header]
            for block in self.blocks.values():
                if block.loop == name:
                    block.loop = loops[name].parent
                if any(link.repeats == name for link in block.links):
                    self.relink(block, [link.then(done) if link.repeats == name else link for link in block.links])

    def drop_unreached(self) -> None:
        ends = [self.graph.start, self.graph.end]
        reached = reachable(ends, lambda name: (link.target for link in self.blocks[name].links))
        for block in [block for block in self.blocks.values() if block.id not in reached]:
            self.remove(block)
            self.headers.pop(block.id, None)

    def thin_exceptions(self) -> None:
        """Let one link stand for all that lead to a handler: a witness's, else that of the weightiest block."""
        best: dict[object, tuple[tuple[bool, bool, int], Block]] = {}
        for block in self.blocks.values():
            for link in block.links:
                call = max((line.weight for line in block.lines if line.weight < Weight.PROGRESS), default=0)
                merit = (bool(link.witnesses), block.loop is not None, call)
                if link.caught and (link.goal not in best or merit > best[link.goal][0]):
                    best[link.goal] = merit, block
        for block in self.blocks.values():
            self.relink(block, [x for x in block.links if not x.caught or x.witnesses or best[x.goal][1] is block])


def _either(one: Link, other: Link) -> tuple[str, ...]:
    """Return the words for two links that have become one."""
    if not one.words or not other.words:
        return ()
    return tuple(word for word in dict.fromkeys(one.words + other.words) if word != "otherwise")


def _link_label(link: Link, source: str) -> str:
    """Return the tests on a link, and the jumps that the label of its `source` does not show."""
    jumps = [word for word in link.words if word in ("break", "continue", "return", "raise")]
    tests = [word for word in link.words if word not in jumps]
    if not tests and source.rpartition("\n")[2].partition(" ")[0] in jumps:
        return ""
    tests[1:] = [f"or {test}" if test.startswith("if ") and tests[0].startswith("if ") else test for test in tests[1:]]
    if len(tests) > 2:
        tests = [*tests[:2], f"+ {len(tests) - 2} more"]
    return ": ".join(filter(None, ("\n".join(tests), ", ".join(jumps))))


def _rebuild(graph: Graph, blocks: dict[str, Block], headers: dict[str, str]) -> tuple[Graph, list[frozenset[str]]]:
    builder = GraphBuilder(graph.name, graph.position)
    loops: dict[str | None, str | None] = {None: None}
    for name in headers.values():
        loop = graph.loops[name]
        builder.loop = loops[loop.parent]
        loops[name] = builder.open_loop(name, loop.position, loop.origin)

    ids = {graph.start: builder.start}
    for block in blocks.values():
        if block.id not in (graph.start, graph.end):
            builder.loop = loops[block.loop]
            label = clip(block.test, 2 * WIDTH - 4) if block.test else summary(block.lines)
            action = Folded(tuple(block.nodes), bool(block.test))
            ids[block.id] = builder.add(_kind(block), label, action, block.nodes[0].position)
    for header, name in headers.items():
        builder.close_loop(str(loops[name]), ids[header], [ids[header]])
    builder.loop = None

    witnesses: list[frozenset[str]] = []
    exits: list[DanglingEdge] = []
    for block in blocks.values():
        is_switch = block.id != graph.start and _kind(block) is Kind.SWITCH
        for link in block.links:
            on = On.RAISE if link.caught else link.on if block.test or link.on is On.RAISE else On.NEXT
            on = On.NEXT if block.id == graph.start else on
            label = _link_label(link, builder.nodes[ids[block.id]].label)
            edge = DanglingEdge(ids[block.id], On.CASE if is_switch else on, on if is_switch else None, label)
            if link.target == graph.end:
                exits.append(edge)
            else:
                builder.connect([edge], ids[link.target], repeats=loops[link.repeats])
                witnesses.append(link.witnesses)
    return builder.finish(exits, graph.context), witnesses + [frozenset()] * len(exits)


def _kind(block: Block) -> Kind:
    """Return the plainest kind of node that may have a block's outcomes."""
    outcomes = [On.RAISE if link.caught else link.on for link in block.links]
    if len(set(outcomes)) < len(outcomes):
        return Kind.SWITCH
    if block.test:
        return Kind.CONDITION if On.TRUE in outcomes else Kind.SWITCH
    return Kind.OPERATOR if len([on for on in outcomes if on is not On.RAISE]) <= 1 else Kind.SWITCH
