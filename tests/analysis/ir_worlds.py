"""What a program sees of the world when it is run twice, by CPython and as ir.

Each effect is logged and draws on one seeded stream, so two runs stay alike only while their effects come in one order.
"""

import contextlib
import inspect
import random
import types
import warnings
from collections import deque
from dataclasses import dataclass

from dataflow.analysis.ir.interpreter import CannotInterpret, run
from dataflow.analysis.lower.python import code_of
from dataflow.syntax.modules import Module, Project

CALM = 7  # The first effects bind the globals, and never fail.


def lower(text):
    return code_of(Module("app.py", Project(), lambda _: text).scope)


def by_cpython(text, namespace):
    with warnings.catch_warnings(action="ignore"):
        code = compile(text, "app.py", "exec")
    exec(code, namespace)


def by_interpreter(text, namespace):
    given = namespace.get("__builtins__", {})
    run(lower(text), namespace, given.get("__import__", __import__))


class Stop(BaseException):
    pass


class Red(Exception):
    pass


class Blue(Exception):
    pass


@dataclass
class Pair:
    left: object
    right: object
    ONE = 1


def show(value, depth=3):
    """Return what two runs should agree on: no addresses, and no messages of CPython's."""
    kind = type(value)
    if kind is Probe or value is None or kind in (bool, int, float, str, bytes):
        return value.bit_length() if kind is int and abs(value) > 2**999 else repr(value)
    if not depth:
        return kind.__name__
    if kind in (list, tuple, deque):
        return [kind.__name__, len(value), *[show(item, depth - 1) for item in list(value)[-8:]]]
    if kind is set:
        return sorted(str(show(item, depth - 1)) for item in value)
    if kind is dict:
        return [(show(key, depth - 1), show(item, depth - 1)) for key, item in list(value.items())[-12:]]
    if kind is slice:
        return show(("slice", value.start, value.stop, value.step), depth)
    if kind in (Red, Blue, AssertionError):
        return kind.__name__, show(value.args, depth - 1), type(value.__cause__).__name__
    if kind is UnboundLocalError:  # Which of the two a comprehension raises depends on the version.
        return "NameError"
    return value.__name__ if issubclass(kind, type) else kind.__name__


class World:
    fuse = 600  # Effects.

    def __init__(self, seed, failures=0.01):
        self.random = random.Random(seed)
        self.log = []
        self.failures = failures
        self.last_truth = None
        self._waiting = deque()
        self._started = []

    def note(self, what, *values):
        """Log an effect, and return a new probe or raise."""
        if len(self.log) >= self.fuse:
            raise Stop
        self.log.append((what, *map(show, values)))
        if len(self.log) > CALM and self.random.random() < self.failures:
            raise self.random.choice((Red, Blue))(len(self.log))
        return Probe(self, len(self.log))

    def attempt(self, action, *args):
        """Log how something ends."""
        try:
            self.log.append(("gave", show(action(*args))))
        except CannotInterpret:
            raise
        except BaseException as error:
            self.log.append(("raised", show(error)))

    def names(self):
        """Return the globals of a generated program."""

        class Base:
            def __init_subclass__(cls, **keywords):
                self.note("subclass", cls, keywords)

            def __getattr__(_, name):
                return self.note("missing", name)

            def base(instance):
                return self.note("base", instance)

        def decorator(value):
            self.note("decorator", value)
            return lambda definition: (self.note("decorated", value, definition.__name__), definition)[1]

        def members(cls):
            return {name: value for name, value in vars(cls).items() if not name.endswith("__")}

        methods = {name: getattr(self, name) for name in ("keep", "later", "hold", "drive", "data")}
        classes = {"Red": Red, "Blue": Blue, "Pair": Pair, "Base": Base}
        return {"__name__": "app", "t": self.note, "decorator": decorator, "members": members, **methods, **classes}

    def data(self, depth=2):
        if not depth or self.random.random() < 0.2:
            return self.random.choice((0, 1, None, True, "s"))
        first, second = self.data(depth - 1), self.data(depth - 1)
        return self.random.choice(([first, second], (first,), [], {"k": first, "m": second}, Pair(first, second)))

    def keep(self, closure):
        """Take a function or generator, to run when its variables have moved on."""
        self._waiting.append(self.hold(closure))
        return self.note("keep")

    def later(self):
        if not self._waiting:
            return self.note("idle")
        closure = self._waiting.popleft()
        return self.drive(closure() if callable(closure) else closure)

    def hold(self, value):
        """Keep a generator alive: when it is collected is no part of the ir."""
        if isinstance(value, types.GeneratorType | types.CoroutineType | types.AsyncGeneratorType):
            self._started.append(value)
        return value

    def drive(self, value):
        """Take a generator or coroutine to its end, now and then throwing into it or closing it."""
        self.hold(value)
        if inspect.isasyncgen(value):
            with contextlib.suppress(StopAsyncIteration):
                self._finish(value.asend(None))
                while self.random.random() < 0.9:
                    self._finish(value.athrow(Red()) if self.random.random() < 0.1 else value.asend(self.note("send")))
                self._finish(value.aclose())
        elif inspect.isgenerator(value) or inspect.iscoroutine(value):
            self._finish(value, closing=0.03)
        return self.note("driven", value)

    def _finish(self, steps, closing=0.0):
        try:
            item = steps.send(None)
            while (draw := self.random.random()) >= closing:
                item = steps.throw(Blue()) if draw > 0.95 else steps.send(self.note("yielded", item))
            steps.close()
        except StopIteration as stop:
            self.note("returned", stop.value)

    def end(self):
        """Run what was kept, and return the log. Then blow the fuse, and unwind whatever is suspended."""
        while self._waiting:
            self.attempt(self.later)
        log, self.log = self.log, [None] * self.fuse
        for value in self._started:
            for _ in range(20):
                with contextlib.suppress(Stop, Exception):
                    value.athrow(Stop()).throw(Stop()) if inspect.isasyncgen(value) else value.throw(Stop())
                if not any(getattr(value, f"{prefix}_frame", None) for prefix in ("gi", "cr", "ag")):
                    break
        return log


class Probe:
    """A value that allows every operation, and logs it."""

    def __init__(self, world, number):
        vars(self).update(_world=world, _number=number)

    def __repr__(self):
        return f"v{self._number}"

    def __hash__(self):
        return 10**6 + self._number

    def __bool__(self):
        # Versions of CPython differ on whether `(a and b) or c` asks `a` twice, so twice running counts as once.
        world = self._world
        if world.last_truth is None or world.last_truth[:2] != (self._number, len(world.log)):
            world.note("truth", self)
            world.last_truth = self._number, len(world.log), world.random.random() < 0.55
        return world.last_truth[2]

    def __getattr__(self, name):
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        return self._world.note("get", self, name)

    def __call__(self, /, *args, **keywords):
        return self._world.note("call", self, args, keywords)

    def __format__(self, specification):
        return repr(self._world.note("format", self, specification))

    def keys(self):
        return [f"key{self._world.note('keys', self)!r}"]

    def __iter__(self):
        self._world.note("iter", self)
        return Items(self._world)

    __aiter__ = __iter__

    def __await__(self):
        return self._world.note("resumed", (yield self._world.note("await", self)))

    def __exit__(self, kind, error, traceback):
        return self._world.note("exit", self, show(error), kind is type(error), traceback is None)

    __aexit__ = __exit__


def _logged(name):
    return lambda self, *args: self._world.note(name, self, *args)


_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift or xor and".split()
_OTHERS = "lt le gt ge eq ne neg pos invert contains getitem setitem delitem setattr delattr enter aenter".split()
for _name in (*_OTHERS, *(prefix + name for name in _BINARY for prefix in ("", "r", "i"))):
    setattr(Probe, f"__{_name}__", _logged(_name))


class Items:
    def __init__(self, world):
        self.world, self.left = world, world.random.choice((0, 1, 2, 2, 2, 2, 2, 3))

    def __iter__(self):
        return self

    def __next__(self, end=StopIteration):
        item = self.world.note("next")
        self.left -= 1
        if self.left < 0:
            raise end
        return item

    def __aiter__(self):
        return self

    async def __anext__(self):
        await self.world.note("anext")
        return self.__next__(StopAsyncIteration)


def trace(text, execute, seed):
    """Run a generated program, and return its effects, its outcome and its globals."""
    world = World(seed)
    namespace = world.names()
    world.attempt(execute, text, namespace)
    world.attempt(lambda: world.drive(namespace["main"]()))
    left = {name: show(value) for name, value in namespace.items() if not name.endswith("__")}
    return [*world.end(), left]
