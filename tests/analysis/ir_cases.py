"""Run a case of the verdict tests against a scripted world, with a fuse in every loop and function."""

import ast
import asyncio
import builtins
import datetime
import inspect
import itertools
import queue
import random
import sys
import time
import types
from unittest import mock

from tests.analysis.checking import PRELUDE
from tests.analysis.ir_worlds import World, show
from tests.analysis.test_while_traps import Bus, split

FUSED = (ast.While, ast.For, ast.AsyncFor, ast.FunctionDef, ast.AsyncFunctionDef)
DEEPEST = 25  # Calls in a row with no pass of a loop between. An interpreted call takes several frames.


def fused(source):
    """Return a module that reports its variables on each pass of a loop, and each call."""
    tree = ast.parse(PRELUDE + source)
    for node in ast.walk(tree):
        if isinstance(node, FUSED):
            node.body[:0] = ast.parse(f"tick({node.lineno}, {'None' if hasattr(node, 'args') else 'locals()'})").body
    return ast.unparse(tree)


class Script(World):
    """Stands in for all that would differ between two runs, wait, or leave the process."""

    fuse = 120

    def __init__(self, modules, execute, seed):
        super().__init__(seed, failures=0.02 * seed)
        self.seed, self.sources, self.execute = seed, modules, execute
        self.calls = 0
        clock = itertools.count(1000.0, 0.25).__next__

        class Moment(datetime.datetime):
            @classmethod
            def now(cls):
                return datetime.datetime(2020, 1, 1) + datetime.timedelta(seconds=clock())

        class Line(queue.Queue):
            def get(self):
                return super().get(block=False)

        def like(module, **changes):
            return types.SimpleNamespace(**(vars(module) | changes))

        def thread(target, args=(), **_):
            return types.SimpleNamespace(start=lambda: target(*args), join=lambda: None)

        async def sleep(_):
            await asyncio.sleep(0)

        def run(main):
            with asyncio.Runner() as runner:
                runner.get_loop().set_exception_handler(lambda *_: None)  # The fuse ends tasks that nothing awaits.
                return runner.run(main)

        outside = {"ask": self.ask, "llm": self.note("llm"), "log": lambda *args: self.note("log", *args) and None}
        settings = types.SimpleNamespace(limit=3)
        self.fakes = {
            "outside": types.SimpleNamespace(**outside, Bus=Bus, Holder=types.SimpleNamespace, settings=settings),
            "time": like(time, time=clock, monotonic=clock, perf_counter=clock, sleep=self.note),
            "datetime": like(datetime, datetime=Moment),
            "random": random.Random(seed),
            "queue": like(queue, Queue=Line),
            "threading": types.SimpleNamespace(Thread=thread),
            "asyncio": like(asyncio, sleep=sleep, run=run),
        }
        given = {"tick": self.tick, "open": self.note, "print": self.note, "input": self.ask, "__import__": self.load}
        self.builtins = vars(builtins) | given | {"Bus": Bus, "Holder": types.SimpleNamespace}

    def ask(self, *args, **keywords):
        probe = self.note("ask", args, keywords)
        return self.random.choice((probe, probe, probe, "more", "", 1)) if self.seed else "more"

    def tick(self, line, variables):
        self.calls = self.calls + 1 if variables is None else 0
        if self.calls > DEEPEST:
            raise RecursionError
        # The ir leaves the name of `except ... as` bound where only `locals()` could tell.
        shown = [item for item in (variables or {}).items() if not isinstance(item[1], BaseException)]
        self.note(line, *sorted(item for item in shown if not item[0].startswith("__")))

    def load(self, name, *args):
        if name in self.sources:
            if name not in sys.modules:
                module = sys.modules[name] = types.ModuleType(name)
                vars(module)["__builtins__"] = self.builtins
                self.execute(self.sources[name], vars(module))
            return sys.modules[name]
        if name in self.fakes:
            return self.fakes[name]
        if name.partition(".")[0] in (*sys.stdlib_module_names, "pydantic"):
            return __import__(name, *args)
        raise ModuleNotFoundError(name)

    def call(self, function):
        """Call something with made-up arguments."""
        parameters = inspect.signature(function).parameters.values()
        wanted = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
        probes = [self.note("argument") for _ in wanted]
        result = function(*[self.random.choice((p, p, 4, [3, 1, 2])) if self.seed else p for p in probes])
        self.drive(result)
        return result

    def call_methods(self, cls):
        instance = self.call(cls)
        for name, member in vars(cls).items():
            if inspect.isfunction(member) and not name.startswith("_") and member.__module__ == "app":
                self.attempt(self.call, getattr(instance, name))


def trace_case(case, execute, seed):
    """Return the effects of a case's driver or, if it has none, of calling all that it defines."""
    modules, driver = split(case, "")
    script = Script({name: fused(source) for name, source in modules.items()}, execute, seed)
    with mock.patch.dict(sys.modules):
        for name in modules:
            sys.modules.pop(name, None)
        script.attempt(script.load, "app")
        namespace = vars(sys.modules["app"])
        if driver:
            script.attempt(exec, driver, namespace)
        for node in [] if driver else reversed(ast.parse(modules["app"]).body):
            if callable(value := namespace.get(getattr(node, "name", None))):
                script.attempt(script.call_methods if isinstance(value, type) else script.call, value)
        left = {name: show(value) for name, value in namespace.items() if not name.endswith("__")}
        return [*script.end(), left]
