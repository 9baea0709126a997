"""The code that runs between the passes of a loop that it set going: a generator's consumer, or a task's starter."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from dataflow.analysis.effects import Effects
from dataflow.analysis.summaries import Summary, summarise, summary_of
from dataflow.analysis.symbolic.fates import Fate, fate_of, homes_of, layout_of
from dataflow.syntax.scopes import Scope
from dataflow.syntax.trees import last_name

_EXHAUSTERS = frozenset("list tuple set frozenset dict sorted sum min max any all join extend".split())
_WRAPPERS = frozenset("enumerate zip iter aiter islice chain tqdm closing aclosing".split())
_STARTERS = frozenset("create_task ensure_future start_soon run_coroutine_threadsafe Thread submit".split())


@dataclass
class Consumers:
    """`code` runs while a generator is suspended, and `items` is what it does with what is yielded.

    The generator `escapes` if it is also kept or handed on, so that other code may consume it.
    """

    code: list[Summary] = field(default_factory=list)
    items: Fate = field(default_factory=Fate)
    escapes: bool = False


def consumers_of(effects: Effects, generator: Scope) -> Consumers:
    if ("consumers",) not in generator.memo:
        found = generator.memo["consumers",] = Consumers()
        sources = [generator]  # With each function that relays its items, or returns it.
        for source in sources:
            callers = effects.callers_of(source)
            found.escapes |= source.name.startswith("__")
            for scope in dict.fromkeys((*callers.sure, *callers.maybe)):
                for mention in summary_of(scope).mentions.get(source.name, ()):
                    if _note(effects, found, scope, mention.call) and scope not in sources:
                        sources.append(scope)
    consumers: Consumers = generator.memo["consumers",]
    return consumers


def _note(effects: Effects, found: Consumers, scope: Scope, call: ast.Call | None) -> bool:
    """Add the code that consumes what a call gives. Return whether the scope's own callers consume it in turn."""
    if call is None:
        found.escapes = True
        return False
    parents = layout_of(scope).parents
    user = parents.get(call)
    while isinstance(user, ast.Call) and last_name(user) not in _EXHAUSTERS:
        found.escapes |= last_name(user) not in _WRAPPERS
        user = parents.get(user)
    code: list[ast.AST]
    target: ast.expr | None
    match user:
        case ast.Call() | ast.Expr():
            return False
        case ast.Return() | ast.YieldFrom():
            return True
        case ast.For() | ast.AsyncFor():
            code, target = list(user.body), user.target
        case ast.withitem(optional_vars=target):
            code = list(getattr(parents[user], "body", ()))
        case ast.comprehension(target=target):
            code = [*user.ifs, *(part for part in ast.iter_child_nodes(parents[user]) if part is not user)]
        case _:
            found.escapes = True
            code, target = _after(scope, call), None
    found.code.append(summarise(scope, code, with_own=True))
    for part in getattr(target, "elts", [target]):
        for home in homes_of(part, scope):
            found.items.absorb(fate_of(effects, scope, home))
    return scope.is_generator


def beside(starter: Scope, task: Scope) -> Summary | None:
    """Return what a function goes on to do once it has started another as a task or thread, if it does that."""
    key = ("beside", task)
    if key not in starter.memo:
        mentions = summary_of(starter).mentions
        calls = [one.call for name in _STARTERS & mentions.keys() for one in mentions[name] if one.call]
        starts = [call for call in calls if any(one.node in ast.walk(call) for one in mentions.get(task.name, ()))]
        first = min(starts, key=lambda call: call.lineno, default=None)
        starter.memo[key] = first and summarise(starter, _after(starter, first), with_own=True)
    found: Summary | None = starter.memo[key]
    return found


def _after(scope: Scope, node: ast.expr) -> list[ast.AST]:
    return [statement for statement in scope.statements if statement.lineno > (node.end_lineno or 0)]
