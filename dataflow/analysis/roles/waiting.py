"""Loops whose passes are paced from outside: by requests, by a consumer or a source of data, or by the clock."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from dataflow.analysis.ir import Block, Instruction, Loop
from dataflow.analysis.roles.loop_bodies import calls_in, can_be_left, each_pass_meets, name_of
from dataflow.analysis.roles.name_hints import sleeps, words
from dataflow.syntax.trees import dotted, last_name, statements, targets, walk

_RECEIVES = frozenset("recv recvfrom receive accept consume dequeue blpop brpop lpop rpop xread".split())
_QUEUES = frozenset("queue q inbox mailbox channel jobs requests events consumer".split())
_LIFETIMES = frozenset(
    "running stop stopped stopping shutdown closed closing alive cancelled terminated quit exit".split()
)
_SERVERS = frozenset("serve forever daemon listen listener heartbeat".split())
_STATES = frozenset({"status", "state"})
_LOOKS = frozenset({"retrieve", "poll", "refresh", "reload", "describe"})
_CLOCKS = frozenset("time monotonic perf_counter now utcnow".split())


def serves(loop: Loop, *, has_agent: bool) -> bool:
    """Whether a `while` waits for work, or runs until someone else tells it to stop."""
    test, ends = loop.node.test, can_be_left(loop)
    if each_pass_meets(loop, receiving(loop.blocks)):
        return True
    pauses = _pauses(loop)
    # An agent that is meant to finish is no service for having a way to cancel it.
    is_paced = each_pass_meets(loop, pauses) if has_agent else bool(pauses)
    if _awaits_a_signal(loop) or words(loop.header.code.name) & _SERVERS:
        return is_paced or not (has_agent and ends)
    # It does a chore now and then, for ever or for as long as a setting is on.
    is_setting = isinstance(test, ast.Attribute) and test.attr not in _assigned(loop)
    return (is_setting or isinstance(test, ast.Constant)) and is_paced and not ends


def _assigned(loop: Loop) -> set[str]:
    return {last_name(target) for statement in statements(loop.node.body) for target, _ in targets(statement)}


def _awaits_a_signal(loop: Loop) -> bool:
    assigned, variables = _assigned(loop), loop.header.code.variables
    for part in walk([loop.node.test]):
        # What the loop itself gets anew, as in `response.stop_reason`, is nobody's signal.
        if isinstance(part, ast.Attribute | ast.Name) and assigned.isdisjoint(dotted(part).split(".")):
            name = last_name(part)
            is_shared = isinstance(part, ast.Attribute) or name not in variables or loop.header.code.kind == "module"
            if name == "is_set" or (is_shared and name != "is_alive" and words(name) & _LIFETIMES):
                return True
    return False


def receiving(blocks: Iterable[Block]) -> set[Block]:
    """Return those that wait for a request."""
    return {call.block for call in calls_in(blocks) if _receives(call)}


def _receives(call: Instruction) -> bool:
    name = name_of(call)
    owner, _, method = name.rpartition(".")
    takes = words(method) & {"get", "poll", "take", "next"} and words(owner.rpartition(".")[2]) & _QUEUES
    is_keyless = method == "get" and owner.endswith("s") and not call.data  # As in `commands.get()`.
    is_instant = "" in call.data or "nowait" in method
    return bool(
        words(method) & _RECEIVES
        or name == "select.select"
        or (name == "asyncio.wait" and "return_when" in call.data)
        or (takes and not is_instant)
        or is_keyless
    )


def drains(loop: Loop) -> bool:
    """Whether a `while` is a `for` written out, or a generator whose consumer takes as much as it wants."""
    node, code = loop.node, loop.header.code
    if any(last_name(part) == "empty" for part in walk([node.test])):
        return True
    nexts = {call.block for call in calls_in(loop.blocks) if name_of(call).endswith(("anext", "__anext__"))}
    if each_pass_meets(loop, nexts):
        return True
    handlers = {block.handler.instructions[0].node for block in loop.blocks if block.handler and block.loop is loop}
    clauses = (clause for one in handlers if isinstance(one, ast.Try) for clause in one.handlers)
    if any(one.type and last_name(one.type) in ("StopIteration", "StopAsyncIteration") for one in clauses):
        return True
    exits = any(isinstance(statement, ast.Break | ast.Return) for statement in statements(node.body))
    return code.body.is_generator and isinstance(node.test, ast.Constant) and not exits


def _pauses(loop: Loop) -> set[Block]:
    return {call.block for call in calls_in(loop.blocks) if sleeps(name := name_of(call)) or name.endswith(".wait")}


def polls(loop: Loop) -> bool:
    """Whether a loop pauses between looks at something, or runs against a clock."""
    if _pauses(loop):
        return True
    calls = list(calls_in(loop.blocks))
    if any(name_of(call).endswith((".is_alive", ".poll", ".done")) for call in calls):
        return True
    waits = (call for call in calls if name_of(call).endswith((".get", ".result", ".join")))
    return any(call.data == ("timeout",) for call in waits) or has_a_deadline(loop)


def watches(loop: Loop) -> bool:
    """Whether a loop pauses, and asks again for the status of something that runs elsewhere."""
    tests = [one.test for one in statements([loop.node]) if isinstance(one, ast.While | ast.If)]
    tests += [one.subject for one in statements([loop.node]) if isinstance(one, ast.Match)]
    if not any(words(last_name(node)) & _STATES and "code" not in words(last_name(node)) for node in walk(tests)):
        return False
    looks = (words(name_of(call).rpartition(".")[2]) for call in calls_in(loop.blocks))
    return any(said & _LOOKS or (said & {"get", "check"} and _pauses(loop)) for said in looks)


def has_a_deadline(loop: Loop) -> bool:
    tests = [one.test for one in statements([loop.node]) if isinstance(one, ast.While | ast.If)]
    return any(
        last_name(node) == "deadline" or (type(node) is ast.Call and last_name(node) in _CLOCKS) for node in walk(tests)
    )
