"""Run a program against a model that counts its calls, for every sequence of answers or for many."""

import asyncio
import importlib
import inspect
import random
import sys
import threading
import types
from contextlib import contextmanager, suppress

YES, NO, FAIL = "yes", "", "fail"
RUNAWAY = 400


class Runaway(BaseException):
    pass


class Model:
    """It follows a script, and then asks `rest` for each answer."""

    def __init__(self):
        self._lock = threading.Lock()
        self.start([], lambda: NO)

    def start(self, script, rest):
        self.script, self.rest, self.calls = list(script), rest, 0

    def invoke(self, *_, **__):
        with self._lock:
            if self.calls == RUNAWAY:
                raise Runaway
            if self.calls == len(self.script):
                self.script.append(self.rest())
            answer = self.script[self.calls]
            self.calls += 1
        if answer == FAIL:
            raise ConnectionError
        return answer

    async def ainvoke(self, *_):
        return self.invoke()


def _thrice(function):
    return lambda *args, **options: [function(*args, **options) for _ in range(3)][-1]


@contextmanager
def imported(folder, name):
    """Import a program. Its `library`, which the checker cannot see, has the model and a decorator."""
    library = types.ModuleType("library")
    library.llm, library.thrice = Model(), _thrice
    before = set(sys.modules)
    sys.modules["library"] = library
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield importlib.import_module(name), library.llm
    finally:
        sys.dont_write_bytecode = writes
        sys.path.remove(str(folder))
        for added in set(sys.modules) - before:
            if added == "library" or str(folder) in (getattr(sys.modules[added], "__file__", None) or ""):
                del sys.modules[added]


def _calls(model, run, script, rest):
    model.start(script, rest)
    with suppress(Exception, Runaway):
        result = run()
        if inspect.iscoroutine(result):
            asyncio.run(result)
        elif inspect.isgenerator(result):
            list(result)
    return model.calls


def most_calls(model, run, tries=300, answers=(NO, YES, FAIL)):
    """Return the most calls that a run made, and whether every sequence of answers was tried."""
    most, script = 0, []
    for _ in range(tries):
        most = max(most, _calls(model, run, script, lambda: answers[0]))
        script = model.script[: model.calls]
        while script and script[-1] == answers[-1]:
            script.pop()
        if not script:
            return most, True
        script[-1] = answers[answers.index(script[-1]) + 1]
    chance = random.Random(0)
    for _ in range(tries // 4):
        weights = [chance.random() ** 3 for _ in answers]
        most = max(most, _calls(model, run, [], lambda weights=weights: chance.choices(answers, weights)[0]))
    return max(most, *(_calls(model, run, [], lambda one=one: one) for one in answers)), False
