"""What a call enters, and what it gives back."""

from __future__ import annotations

import functools
import types
from typing import Any

from dataflow.analysis.facts.library import Effect, canonical, effect_of
from dataflow.analysis.ir import ITEM
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.reachability import objects
from dataflow.analysis.reachability.heap import FIELDS, Heap, is_a_class
from dataflow.analysis.reachability.objects import held, is_a
from dataflow.analysis.reachability.values import NOTHING, Arguments, Bound, Frame, Made, Value, Values, union
from dataflow.graph.shapes import Structured
from dataflow.syntax.known import Function, Live
from dataflow.syntax.live import LiveReader, as_written, is_installed, own_attributes

RESULT = "<result>"

_CALLS_ITEMS = (Effect.UNSEEN, Effect.UNKNOWN, Effect.PIPELINE)


class Calls:
    """`frames` are those that have been entered, and `pipelines` those that are run by hand."""

    def __init__(self, reader: LiveReader) -> None:
        self.heap = Heap(self.call)
        self.frames: dict[Frame, None] = {}
        self.pipelines: dict[Live, None] = {}
        self._reader = reader
        self._results: dict[tuple[Value, Arguments], Values] = {}

    def begin(self, frame: Frame | None) -> None:
        """Say whose calls follow."""
        self.heap.reader = frame
        self._results.clear()

    def call(self, callees: Values, given: Arguments) -> Values:
        found = []
        for callee in callees:
            if (callee, given) not in self._results:
                self._results[callee, given] = NOTHING  # Wrappers may hold one another.
                self._results[callee, given] = self._call(callee, given)
            found.append(self._results[callee, given])
        return union(found)

    def hand_over(self, given: Arguments, effect: Effect = Effect.UNSEEN) -> Values:
        """Unseen code may call what it is given with the rest of it, and give back any of that."""
        if effect is Effect.READS:
            return NOTHING
        values = given.values
        inside = self.heap.items(values) if effect in _CALLS_ITEMS else values
        callees = frozenset(value for value in inside if self._is_callable(value))
        return values | self.call(callees, Arguments(spread=self._data(given)))

    def _data(self, given: Arguments) -> Values:
        return frozenset(value for value in given.values if not self._is_callable(value))

    def _is_callable(self, value: Value) -> bool:
        """A class that is handed over is taken to be looked at, and not called."""
        if isinstance(value, Made):
            return bool(self.heap.attribute(value, "__call__"))
        return not is_a_class(value) and (not isinstance(value, Live) or callable(value.value))

    def enter(self, frame: Frame, given: Arguments) -> Values:
        if frame not in self.frames:
            self.frames[frame] = self.heap.stale[frame] = None
        positional, keywords = list(given.positional), dict(given.keywords)
        for parameter in frame.code.body.parameters:
            name, kind = parameter.data.name, parameter.data.kind
            if kind in ("*", "**"):
                values = union([*(positional if kind == "*" else keywords.values()), given.spread])
            elif positional and kind != "keyword":
                values = positional.pop(0)
            else:
                values = keywords.pop(name, given.spread)
            self.heap.write(values, frame.function, parameter)
        return self.heap.read(frame, RESULT)

    def _run(self, frame: Frame, given: Arguments, *receiver: Values) -> Values:
        """In an installed package only `self` is followed: everything would soon flow everywhere in a framework."""
        if not _is_installed(frame):
            return self.enter(frame, given.after(*receiver))
        self.enter(frame, Arguments(receiver))
        return self.hand_over(given)

    def _call(self, callee: Value, given: Arguments) -> Values:
        if isinstance(callee, Bound):
            return self._method(callee, given)
        if isinstance(callee, Live | Frame) and is_a_class(callee):
            return self._construct(callee, given)
        if isinstance(callee, Frame):
            return self.enter(callee, given) if callee.code.kind == "function" else NOTHING
        if isinstance(callee, Live):
            target = callee.value
            if frame := self._frame_of(callee):
                return self._run(frame, given)
            if is_a(callee, functools.partial):
                keywords = {**{name: held([one]) for name, one in target.keywords.items()}, **given.keywords}
                positional = (*(held([one]) for one in target.args), *given.positional)
                return self.call(held([target.func]), Arguments(positional, keywords, given.spread))
            if is_a(callee, types.FunctionType, types.BuiltinFunctionType) or "__wrapped__" in own_attributes(target):
                return self._unseen(callee, given)
        return self.call(self.heap.attribute(callee, "__call__"), given)

    def is_read(self, method: Value) -> bool:
        """Whether a value is a method whose source is read."""
        return isinstance(method, Bound) and self._frame_of(method.function) is not None

    def _frame_of(self, callee: Live | Frame) -> Frame | None:
        """Return the frame of a function whose source is read."""
        if isinstance(callee, Frame):
            return callee
        function = as_written(callee.value)
        if type(function) is not types.FunctionType or _package(function) == "dataflow":
            return None
        known = self._reader.describe(callee.value)
        if isinstance(known, Function) and known.live is function:
            return Frame(code_of(known.scope), Live(function))
        return None

    def _method(self, method: Bound, given: Arguments) -> Values:
        function, receiver = method.function, method.receiver
        with_receiver = given.after(frozenset({receiver}))
        if frame := self._frame_of(function):
            return self._run(frame, given, frozenset({receiver}))
        assert isinstance(function, Live)
        if not is_a(function, types.FunctionType):
            if own_attributes(function.value):  # A decorator's object, and no builtin method.
                return self.call(frozenset({function}), with_receiver)
            return self.hand_over(given, _effect(function.value))
        code = function.value.__code__
        if isinstance(receiver, Live) and is_a(receiver, Structured) and _package(function.value) == "dataflow":
            if code.co_name == "__call__":
                self.pipelines[receiver] = None
            return NOTHING
        # A library's base class calls the methods that it names: `__call__` leads to a subclass's `reply`.
        named = union(self.heap.attribute(receiver, name) for name in dict.fromkeys(objects.names_in(code)))
        hooks = frozenset(filter(self._is_callable, self.heap.items(named)))
        wrapped = self.call(_wrapped(function.value), with_receiver)
        handed = self.hand_over(given, _effect(function.value))
        return wrapped | handed | self.call(hooks, Arguments(spread=self._data(given)))

    def _unseen(self, callee: Live, given: Arguments) -> Values:
        inner = _wrapped(callee.value)
        return self.call(inner, given) if inner else self.hand_over(given, _effect(callee.value))

    def _construct(self, cls: Live | Frame, given: Arguments) -> Values:
        scope = self._reader.scope_of_class(cls.value) if isinstance(cls, Live) else None
        if isinstance(cls, Live) and (scope is None or is_installed(scope.module.path)):
            return self.hand_over(given, _effect(cls.value))
        made = Made(cls)
        read = frozenset(filter(self.is_read, self.heap.attribute(made, "__init__")))
        self.call(read | self.heap.attribute(made, "__post_init__"), given)
        if not read:
            self.heap.write(union([*given.positional, given.spread]), made, FIELDS)
            for name, values in given.keywords.items():
                self.heap.write(values, made, name)
        return frozenset({made})

    def on_a_container(self, container: Value, method: str, given: Arguments, key: object) -> Values:
        """Return the result of a method of a builtin container. `key` is its first argument, if constant."""
        own = frozenset({container})
        if method in ("get", "pop", "popleft", "popitem", "setdefault"):
            return self.heap.items(own, key) | given.values
        added = self.heap.items(given.values) if method in ("extend", "update") else given.values
        self.heap.write(added, container, ITEM)
        return own


def _wrapped(wrapper: Any) -> Values:
    """Return the functions that a decorator's result may stand in for."""
    if "__wrapped__" in (own := own_attributes(wrapper)):
        return held([own["__wrapped__"]])
    inside = objects.captured(wrapper).values() if type(wrapper) is types.FunctionType else ()
    return frozenset(one for one in held(filter(callable, inside)) if not is_a_class(one))


def _is_installed(frame: Frame) -> bool:
    return frame.code.module is not None and is_installed(frame.code.module.path)


def _package(function: types.FunctionType) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


def _effect(callee: Any) -> Effect:
    """Return what a function or class that is not read does with its arguments."""
    if issubclass(type(callee), type):
        return effect_of(canonical(f"{objects.namespace(callee).get('__module__', 'builtins')}.{callee.__name__}"))
    if type(callee) in (types.FunctionType, types.BuiltinFunctionType):
        return effect_of(canonical(f"{callee.__module__}.{callee.__qualname__}"))
    return Effect.PASSES
