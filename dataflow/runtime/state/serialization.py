"""Turn tokens into plain lists and back: that is what an unfinished `Run` holds, and what a store keeps.

A dump is `[values, fork, asked, node, counters, ended, frames]`, for the outermost graph that the token has a place in.
Inside a call, or where it asks in a flow or after an upgrade, it goes on with `calls, key`: the `[node, counters,
frames, digest]` of each graph that was called, and the key of the question. What was called is found in its caller.
A token that has stall histories has those two, and then `histories`: its own, and those that each frame began with.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

from dataflow.errors import ResumeError
from dataflow.graph.callees import Callee, callee_of
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.stalls.detection import Histories, History, Watcher
from dataflow.runtime.state.program import STATEMENT, LinkedNode, Program, describe
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.structure import Structure, digest_of, require_same
from dataflow.runtime.state.tokens import Branch, CallSite, Frame, OpenFork, Token

Dump = list[Any]
# Where the tree of a dump has these.
VALUES, NODE, FRAMES, CALLS = 1, 4, 7, 8
# The structures of the graphs that were called, by digest.
Structures = Mapping[str, Structure]


def dump(token: Token) -> Dump:
    """Return a token, less its branches.

    The outermost `x` always comes first, so that a store finds it where it was a step ago.
    """
    values: Dump = []
    places: list[Dump] = []
    sites = token.sites(token.floor)
    for site in sites:
        values += [value for frame in site.frames for value in (frame.kept, frame.given)]
        values.append(site.value)
        frames = [[frame.opener.node.id, frame.counters, frame.failures] for frame in site.frames]
        places.append([site.at.node.id, site.counters, frames])
    fork = None if token.fork is None else [token.fork.items]
    if (
        fork and token.at.node.kind == "join"
    ):  # A token that is merging waits at its fork again, with every branch done.
        places[-1][0] = token.at.action.opener
    (node, counters, frames), *calls = places
    dumped = [values, fork, token.asked, node, counters, token.ended, frames]
    histories = [token.histories, *(frame.histories for site in sites for frame in site.frames)]
    has_own_key = token.site is not None or token.at.op == STATEMENT or token.run.keys.upgrades
    if calls or any(histories) or (token.asked and has_own_key):
        calls = [[*place, digest_of(site.at.program.graph)] for place, site in zip(calls, sites[1:], strict=True)]
        dumped += [calls, token.key() if token.asked else None]
    if any(histories):
        dumped.append([[[*watcher, *history] for watcher, history in each.items()] for each in histories])
    return dumped


def restore(run: RunState, dumps: Mapping[Branch, Dump], structures: Structures) -> Token:
    """Return the root of the tokens that were dumped."""
    tokens: dict[Branch, Token] = {}
    for branch in sorted(dumps):
        values, fork, asked, node, counters, ended, frames, *rest = dumps[branch]
        token = tokens[branch[:-1]].spawn(branch[-1], None) if branch else Token(run, run.program.nodes[node], None)
        left, histories = iter(values), map(_histories, rest[2] if rest[2:] else repeat(()))
        own = next(histories)
        places: list[Dump] = [[node, counters, frames, None], *(rest[0] if rest else ())]
        for at, opened, steps, digest in places:
            if digest is not None:
                token.push(link(run, token.at, called_by(token.at, token.value), digest, structures), None)
            nodes = token.at.program.nodes
            token.frames = [
                Frame(nodes[opener], next(left), next(left), dict(c), next(histories), n) for opener, c, n in steps
            ]
            token.at, token.value, token.counters = nodes[at], next(left), dict(opened)
            if type(token.value) is Activation and token.site and type(token.site.value) is Activation:
                token.value.inherited = token.site.value.handled
        token.fork = None if fork is None else OpenFork(fork[0])
        token.asked, token.ended, token.histories = list(asked), dict(ended), own
        tokens[branch] = token
    return tokens[()]


def _histories(rows: Iterable[Dump]) -> Histories:
    return {Watcher(*row[:3]): History(*row[3:]) for row in rows}


def called_by(at: LinkedNode, value: Any) -> Callee:
    """Return what a node that waits for a call has called."""
    func = value.callee if at.op == STATEMENT else getattr(at.action, "func", None)
    callee = callee_of(func)
    if callee is None:
        raise ResumeError(
            f"the run stands inside a flow or a pipeline that {describe(at.node)} called, and that now calls {func!r}. "
            "Keep that call until the run has left it."
        )
    return callee


def link(run: RunState, at: LinkedNode, callee: Callee, digest: str, structures: Structures) -> Program:
    """Return the program of a call that is open, which must have the structure that it had."""
    program = run.link(callee, at)
    require_same(structures[digest], program.graph, run.id)
    return program


def called_graphs(sites: list[CallSite]) -> dict[str, Program]:
    """Return by digest the programs that a token's dump names."""
    return {digest_of(site.at.program.graph): site.at.program for site in sites[1:]}
