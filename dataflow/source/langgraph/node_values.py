"""What nodes are made of, and what they return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from dataflow.graph.channels import Builtin
from dataflow.source.evaluation import objects
from dataflow.source.evaluation.evaluator import Evaluator, Model
from dataflow.source.evaluation.values import NONE, Arguments, Bound, Closure, Object, Site, Value, arms
from dataflow.syntax.known import Constant

RUNNING = frozenset(["invoke", "ainvoke", "stream", "astream", "astream_events", "astream_log", "batch", "abatch"])
DECORATING = frozenset({"with_config", "with_retry", "with_types", "with_listeners", "with_fallbacks"})


@dataclass(eq=False)
class Command(Model):
    site: Site
    goto: Value
    update: Value
    to_parent: bool


@dataclass(eq=False)
class Send(Model):
    site: Site
    node: Value


@dataclass(eq=False)
class Retries(Model):
    """A `RetryPolicy`."""

    site: Site
    attempts: int | None


@dataclass(eq=False)
class Prebuilt(Model):
    """A node from the library, which calls `tools` and appends to the channel `key`."""

    site: Site
    kind: Builtin
    name: Value
    tools: Value
    key: str
    retries: bool = False
    is_extended: bool = False  # It has a state or hooks of the author's, and so may write any key.

    def call(self, evaluator: Evaluator, method: str, arguments: Arguments) -> Value:
        if method in RUNNING:
            note_a_run(evaluator, self)
        self.retries |= method == "with_retry"
        return self if method in DECORATING else None

    def visible_tools(self, evaluator: Evaluator) -> list[Value]:
        return [tool for tool in evaluator.reachable([self.tools], deep=False) if isinstance(tool, Closure | Bound)]

    def handoffs(self, evaluator: Evaluator) -> list[Command]:
        """Return what each of its tools returns that a library has made for handing over to another agent."""
        return [tool for tool in evaluator.reachable([self.tools], deep=False) if isinstance(tool, Command)]


@dataclass(eq=False)
class Runnable(Model):
    """A function in a wrapper that only calls it."""

    site: Site
    func: Value
    name: Value
    retries: bool = False

    def call(self, evaluator: Evaluator, method: str, arguments: Arguments) -> Value:
        self.retries |= method == "with_retry"
        if method in ("invoke", "ainvoke"):
            return evaluator.call(self.func, Arguments(arguments.site, arguments.args[:1], open=True))
        return self if method in DECORATING - {"with_fallbacks"} else None


def note_a_run(evaluator: Evaluator, graph: Model) -> None:
    graphs_run(evaluator).append(graph)


def graphs_run(evaluator: Evaluator) -> list[Model]:
    """Return the compiled graphs and prebuilt agents that evaluated code has called so far."""
    found: list[Model] = evaluator.memo.setdefault("graphs run", [])
    return found


def unwrapped(value: Value) -> Value:
    """Return the callable behind a node or router."""
    if isinstance(value, Object) and isinstance(value.base, Prebuilt):
        return value.base if not any(value.cls.scope.bindings.keys() - {"__init__"}) else value
    return value.func if isinstance(value, Runnable) else value


def attempts_of(keywords: Mapping[str, Value], action: Value) -> int | None:
    """Return the most calls that one run of a node makes, or None if its retry policy cannot be read."""
    if getattr(action, "retries", False):
        return None
    policy = keywords.get("retry_policy", keywords.get("retry", NONE))
    if policy == NONE:
        return 1
    return policy.attempts if isinstance(policy, Retries) else None


def has_a_stand_in(evaluator: Evaluator, value: Value) -> bool:
    """Whether tenacity returns a callback's result in place of a function's, once that has failed too often."""
    found = signature_of(evaluator, value)
    decorators = getattr(found[0].scope.node, "decorator_list", ()) if found else ()
    return any(word.arg == "retry_error_callback" for call in decorators for word in getattr(call, "keywords", ()))


def name_of(value: Value) -> Value:
    """Return the name that `add_node` gives to a node that it is handed alone, or None."""
    if isinstance(value, Runnable | Prebuilt):
        return value.name or name_of(unwrapped(value))
    if isinstance(value, Object):
        return Constant(value.cls.scope.name)
    if isinstance(value, Bound) and not value.method:
        return name_of(value.func) if not value.args and not value.keywords else Constant("partial")
    return objects.name_of(value) or getattr(value, "name", None)


def signature_of(evaluator: Evaluator, value: Value) -> tuple[Closure, int] | None:
    """Return the function whose annotations LangGraph reads, and how many of its parameters are bound."""
    value = arms(unwrapped(value))[0][1]  # Of a function and its async twin, it reads the first.
    if isinstance(value, Object) and (found := objects.member(evaluator, value.cls, "__call__")):
        value = Bound(found[0], (value,), method=True)
    bound = 0
    if isinstance(value, Bound) and value.method:
        value, bound = value.func, 1
    while isinstance(value, Closure) and isinstance(value.wraps, Closure):
        value = value.wraps
    return (value, bound) if isinstance(value, Closure) else None
