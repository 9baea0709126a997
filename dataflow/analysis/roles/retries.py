"""The handlers and branches that mean "it failed, try again", and the loops that are there for them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from dataflow.analysis.ir import Block, Instruction, Loop, Op
from dataflow.analysis.ir.chains import is_prim, users
from dataflow.analysis.roles.libraries import BUSY
from dataflow.analysis.roles.loop_bodies import calls_in, can_be_left, each_pass_meets, name_of, repeated
from dataflow.analysis.roles.name_hints import counts_attempts, sleeps, words
from dataflow.syntax.index import head_of
from dataflow.syntax.trees import dotted, last_name, statements, targets, walk

# Exceptions that say "not yet" or "not this one", which is no failure.
_EXPECTED = re.compile(
    r"Interrupt|BlockingIO|FileExists|Empty|Full|Stop(Async)?Iteration|Want|Cancel|Unicode"
    r"|^(Key|Index|Attribute|Type|Import|ModuleNotFound|Lookup)Error$"
)
_SIGNALS = re.compile("^(Reload|Restart|Switch)(?!.*Error)")
_STOPPED = re.compile("Interrupt|Cancel|Abort")
_COUNTERS = frozenset({"range", "trange", "count", "repeat"})
_TAKES = frozenset("read readline next pop popleft fetchone".split())
_POSITIONS = frozenset("offset pos position index cursor".split())
_OK = 200


def failures(loop: Loop) -> list[Block]:
    """Return the first blocks of the handlers and branches from which a loop goes round because something failed."""
    again = set(repeated(loop))
    return [block for block in failures_in(loop.blocks, loop.node) if block in again]


def restarts_on_a_signal(loop: Loop) -> bool:
    """Whether a loop goes round only on an exception such as `Reload`, which tells of nothing that went wrong."""
    signals = {start for clause, start in _all_clauses(loop.blocks) if all(map(_SIGNALS.search, _caught(clause)))}
    return bool(signals) and each_pass_meets(loop, signals, raising=True)


def failures_in(blocks: Iterable[Block], around: ast.AST) -> Iterator[Block]:
    """The same among any blocks, wherever they lead. `around` is the loop or function that holds them."""
    for block in blocks:
        end = block.end
        if end.op is Op.BRANCH and (refused := _refusal(end.args[0])) is not None:
            yield block.targets[not refused]
        first = block.instructions[0]
        if is_prim(first, "caught") and isinstance(first.node, ast.Try):
            for clause, start in _clauses(first):
                if _is_a_failure(clause) and not _moves_on(clause, first.node, around):
                    yield start


def _clauses(caught: Instruction) -> Iterator[tuple[ast.ExceptHandler, Block]]:
    """Yield each clause of a `try`, with its first block."""
    if any(user.op is Op.STORE and "%" in str(user.data) for user in users(caught)):
        return  # It is on its way to `finally`.
    tests = {user.node: user for user in users(caught) if is_prim(user, "matches")}
    otherwise = caught.block
    for clause in caught.node.handlers:
        if clause in tests:
            start, otherwise = users(tests[clause])[0].block.targets
            yield clause, start
        elif clause.type is None:
            yield clause, otherwise


def interruptions(blocks: Iterable[Block]) -> Iterator[Block]:
    """Yield the first blocks of the handlers that only a person or a caller sets off."""
    for clause, start in _all_clauses(blocks):
        if all(map(_STOPPED.search, _caught(clause))):
            yield start


def _all_clauses(blocks: Iterable[Block]) -> Iterator[tuple[ast.ExceptHandler, Block]]:
    for first in (block.instructions[0] for block in blocks):
        if is_prim(first, "caught") and isinstance(first.node, ast.Try):
            yield from _clauses(first)


def _caught(clause: ast.ExceptHandler) -> list[str]:
    """Return the last names of the classes that a handler takes."""
    return [last_name(one) for one in getattr(clause.type, "elts", [clause.type])] if clause.type else ["BaseException"]


def _refusal(test: Instruction) -> bool | None:
    """Return the outcome of a test that means a bad HTTP status, if it is of one."""
    if is_prim(test, "truth", "not"):
        inner = _refusal(test.args[0])
        return inner if inner is None or test.data == "truth" else not inner
    if not is_prim(test, "eq", "ne", "in", "ge", "gt", "lt"):
        return None
    subject, other = test.args if test.args[0].op is not Op.CONST or test.data not in ("eq", "ne") else test.args[::-1]
    name = name_of(subject).rpartition(".")[2]
    if not words(name) & {"status", "code"}:
        return None
    values = {one.data for one in (other, *other.args) if one.op is Op.CONST and type(one.data) is int}
    is_named = other.op is Op.LOAD and words(name_of(other)) & {"retry", "retryable", "retriable", "transient", "many"}
    if values & BUSY or is_named or (test.data in ("ge", "lt") and values == {400}):
        return test.data not in ("ne", "lt")
    return test.data == "ne" if values == {_OK} and test.data in ("eq", "ne") else None


def _is_a_failure(clause: ast.ExceptHandler) -> bool:
    """Whether a handler is for things going wrong, and not for one error number that means "not yet"."""
    if any(getattr(node, "attr", "") in ("errno", "winerror") for node in walk(clause.body)):
        return False
    return not all(map(_EXPECTED.search, _caught(clause)))


def _moves_on(clause: ast.ExceptHandler, attempt: ast.Try, around: ast.AST) -> bool:
    """Whether a handler goes on to the next thing to try, such as the next block of a file, or goes on waiting."""
    nodes = list(walk(attempt.body))
    called = {last_name(node) for node in nodes if isinstance(node, ast.Call)}
    is_timeout = clause.type is not None and "Timeout" in last_name(clause.type)
    if is_timeout and (
        called & {"wait", "result"} or ("wait_for" in called and called & {"get", "recv", "receive", "readline"})
    ):
        return True
    body = getattr(around, "body", [])
    if any(isinstance(statement, ast.Assign) and last_name(statement.value) in _TAKES for statement in body):
        return True
    tried = {node.id for node in nodes if isinstance(node, ast.Name)}
    return any(
        words(last_name(target)) & _POSITIONS
        or (isinstance(value, ast.Name | ast.Subscript) and dotted(value) != clause.name and dotted(target) in tried)
        for statement in statements(clause.body)
        for target, value in targets(statement)
    )


def may_retry(head: str, calls: str, is_left: bool) -> bool:
    """Whether the row of a `for` allows that it retries or polls."""
    if not calls:
        return False
    return _names_attempts(head) or (is_left and (_counts(head) or any(map(sleeps, calls.split()))))


def _counts(head: str) -> bool:
    source, *rest = head.split()
    return source.rpartition(".")[2] in _COUNTERS and "len" not in rest


def _names_attempts(head: str) -> bool:
    source = head.partition(" ")[0]
    return counts_attempts(head) if _counts(head) else bool(words(source) & {"retry", "retrying"}) and "attempt" in head


def repeats(loop: Loop) -> bool:
    """Whether a `for` does one thing again and again, and walks no data."""
    return _counts(head_of(loop.node))


def is_named_a_retry(loop: Loop) -> bool:
    if isinstance(loop.node, ast.While):
        return any(counts_attempts(last_name(node)) for node in walk([loop.node.test]))
    return _names_attempts(head_of(loop.node))


def tries_again(loop: Loop) -> bool:
    """Whether a `for` is left on success, and goes round after a failure or a pause."""
    if is_named_a_retry(loop):
        return can_be_left(loop) or not repeats(loop) or bool(failures(loop))
    if not can_be_left(loop):
        return False
    pauses = [call for call in calls_in(loop.blocks) if sleeps(name_of(call)) and call.block.loop is loop]
    item = {node.id for node in walk([loop.node.target]) if isinstance(node, ast.Name)}
    if not repeats(loop):  # Then it must walk a list of delays.
        return any(name_of(arg) in item for call in pauses for arg in call.args[1:])
    return bool(pauses) or (not _indexes(loop, item) and any(block.loop is loop for block in failures(loop)))


def _indexes(loop: Loop, item: set[str]) -> bool:
    """Whether the count picks what is tried, so that no pass repeats another."""
    attempts = (one for one in statements(loop.node.body) if isinstance(one, ast.Try))
    parts = (node.slice for one in attempts for node in walk(one.body) if isinstance(node, ast.Subscript))
    return any(isinstance(node, ast.Name) and node.id in item for node in walk(parts))
