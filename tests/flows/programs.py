"""Random functions that use all of Python's statements, and the means to run one plainly and as a flow.

Every helper is a function of its arguments alone, and logs its call with the exception that is being handled.
"""

import ast
import linecache
import random
import sys
from contextlib import contextmanager

import dataflow as df

NUMBERS = ["a", "b", "c", "__p"]
LISTS = ["xs", "ys"]
ERRORS = ["KeyError", "ValueError", "StopIteration", "Heavy"]
CAUGHT = [*ERRORS, "Exception", "(KeyError, NameError)", "UnboundLocalError", "BaseException", "LookupError"]


class Heavy(Exception):
    """An error that cannot be stored."""

    def __init__(self, *args):
        super().__init__(*args)
        self.response = (None for _ in ())


def told(error, depth=0):
    """Return all that can be seen of an exception but its traceback."""
    if error is None or depth > 3:
        return None
    inner = [told(one, depth + 1) for one in getattr(error, "exceptions", ())]
    links = told(error.__cause__, depth + 1), told(error.__context__, depth + 1), error.__suppress_context__
    return type(error).__name__, str(error), inner, *links


def answer_to(question):
    return len(repr(question)) % 3


def helpers(log):
    def h(tag, value=0, *rest, **named):
        log(("h", tag, repr((value, rest, named)), told(sys.exception())))
        return value

    async def ah(tag, value=0):
        return h(tag, value)

    def risky(tag, value, error):
        if h(tag, value) % 2:
            raise error(tag)
        return value

    def items(tag, count):
        try:
            yield from (h(tag, index) for index in range(count))
        except GeneratorExit:
            return

    async def async_items(tag, count):
        for index in range(count):
            yield h(tag, index)

    class Managed:
        def __init__(self, tag, swallows):
            self.tag, self.swallows = tag, swallows

        def __enter__(self):
            return h(self.tag, 1)

        def __exit__(self, kind, error, trace):
            return h(self.tag, self.swallows, told(error))

        async def __aenter__(self):
            return self.__enter__()

        async def __aexit__(self, *details):
            return self.__exit__(*details)

    def ask(question):
        log(("ask", repr(question)))
        return answer_to(question)

    return {**locals(), "Heavy": Heavy}


class Writer:
    """Writes a class whose methods `f0`, `f1` and `f2` may each call those after it."""

    def __init__(self, seed, *, asks, uses_globals=True):
        self.random = random.Random(seed)
        self.asks, self.uses_globals = asks, uses_globals
        self.tags = 0
        self.count = self.random.choice([1, 1, 2, 3])
        self.awaiting = self.random.choice([0, 0, *range(self.count + 1)])  # So many of them are async.
        self.index, self.is_held, self.in_loop, self.in_group = 0, False, False, False

    def module(self):
        lines = ["G = 0", "class Base:", "    def base(self, v): return h('base', v + 1)", "class Agent(Base):"]
        for index in range(self.count):
            self.index = index
            head = f"{'async ' * self.is_async}def f{self.index}(self, a, xs=(), *rest, b=2, **named):"
            start = ["global G", "xs = xs or [a, 1]", f"ys = {self.pick('xs', '[3]')}", "g = lambda v=0: a + v"]
            start += [f"{name} = 1" for name in NUMBERS[2:] if self.chance(0.95)]
            end = f"return {self.pick('a, b, xs, ys, xs is ys', 'a', 'g(), xs', 'rest, named')}"
            lines += indent(["@flow", head, *indent([*start, *self.block(self.pick(1, 2, 2, 3)), end])])
        return "\n".join(lines) + "\n"

    @property
    def is_async(self):
        return self.index < self.awaiting

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, share):
        return self.random.random() < share

    def tag(self):
        self.tags += 1
        return self.tags

    @contextmanager
    def within(self, **flags):
        before = {name: getattr(self, name) for name in flags}
        vars(self).update(flags)
        yield
        vars(self).update(before)

    def number(self, depth=2, *, walrus=True):
        if not depth or self.chance(0.35):
            return self.pick(*NUMBERS, "0", "1", "2", *["G"] * self.uses_globals)

        def e():
            return self.number(depth - 1, walrus=walrus)

        def inner():
            return self.number(depth - 1, walrus=False)

        v = f"v{self.tag()}"

        def items():
            return self.pick(*LISTS, "range(2)", f"[{inner()}, 1]")

        forms = [
            *[lambda: f"h({self.tag()}, {e()})"] * 4,
            lambda: f"risky({self.tag()}, {e()}, {self.pick(*ERRORS)})",
            lambda: f"({e()} {self.pick('+', '-', 'and', 'or', '<', '==')} {e()})",
            lambda: f"({e()} and {e()} or {e()})",
            lambda: f"({e()} <= {e()} < {e()})",
            lambda: f"({e()} if {self.test(depth - 1, walrus)} else {e()})",
            lambda: f"h({self.tag()}, {e()}, *{self.pick(*LISTS)}, k={e()}, **{{'m': {e()}}})",
            lambda: f"h(*[{self.tag()}, {e()}], **{{'m': {e()}}}, k={e()})",
            lambda: f"len(h({self.tag()}, f'{{{self.pick(*LISTS)}!r}} {{{self.grow()}}} {{a:>{{h(0, 3)}}}}'))",
            lambda: f"h({self.tag()}, [*{self.pick(*LISTS)}, {self.grow()}, {e()}])[-1]",
            lambda: f"len(h({self.tag()}, {{{e()}: {e()}, **named, 7: {e()}}}))",
            lambda: f"len({self.pick(*LISTS)}[{e()}:{e()}])",
            lambda: f"sum([{inner()} + {v} for {v} in {items()}[:2] if {inner()}])",
            lambda: f"len({{{v}: {inner()} for {v} in {items()}[:2] for c in range({v} % 3)}})",
            lambda: f"[(b := {v}) for {v} in range(1 + h({self.tag()}, 1))][0]" if walrus else "b",
            lambda: f"sum(h({self.tag()}, v + b) for v in {items()}[:2])",
            lambda: f"g({e()})",
            lambda: f"(lambda v={e()}: v + b)()",
        ]
        if walrus:
            forms.append(lambda: f"super().base({e()})")
            forms.append(lambda: f"({self.pick('a', 'b')} := {e()})")
        if self.is_async:
            forms.append(lambda: f"(await ah({self.tag()}, {e()}))")
        if self.asks and not self.is_held:
            forms += [lambda: f"ask({e()})"] * 2
        if self.index + 1 < self.count and not (self.asks and self.is_held):
            later = self.random.randrange(self.index + 1, self.count)
            wait = "await " * (later < self.awaiting)
            forms += [lambda: f"len(repr({wait}self.f{later}({e()}, {self.pick(*LISTS)}, 5, b={e()})))"] * 2
        return self.pick(*forms)()

    def grow(self):
        return f"{self.pick(*LISTS)}.append(1)"

    def test(self, depth=2, walrus=True):
        left = self.number(depth, walrus=walrus)
        return self.pick(left, f"not {left}", f"({left} % 2 or not {self.number(depth, walrus=walrus)})")

    def block(self, depth):
        return [line for _ in range(self.pick(1, 1, 2, 3)) for line in self.statement(depth)]

    def suite(self, head, depth, **flags):
        with self.within(**flags):
            return [f"{head}:", *indent(self.block(depth - 1))]

    def statement(self, depth):
        if depth and self.chance(0.6):
            compound = self.if_, self.while_, self.for_, self.try_, self.try_, self.with_, self.match, self.group
            return self.pick(*compound)(depth)
        e, name, items = self.number, self.pick(*NUMBERS), self.pick(*LISTS)
        forms = [
            *[lambda: [f"{name} = {e()}"]] * 4,
            *[lambda: [f"h({self.tag()}, {e()}, {items})"]] * 2,
            lambda: [f"{name}: int = {e()}"],
            lambda: [f"{name} += {e()}"],
            lambda: [f"{items}.append({e()})"],
            lambda: [f"{items}[{e()} % 1] {self.pick('=', '+=')} {e()}"],
            lambda: [f"{name}, ({items}[h({self.tag()})], *_) = b, _ = {e()}, [{e()}, 2]", "b = 1"],
            lambda: [f"ys = {self.pick('xs', 'list(xs)')}"],
            lambda: [f"g = lambda v=0, w={e()}: h({self.tag()}, {name} + v + w)"],
            lambda: ["def g(v: int = 0) -> int:", f"    nonlocal {name}", f"    {name} += 1", f"    return {name} + v"],
            lambda: [f"if {self.test(1)}:", f"    {self.jump()}"],
            lambda: [f"assert {e()} or {e()} or b, {e()}"],
            lambda: [self.pick(f"del {name}", f"del {items}[h({self.tag()}, 9):]", "import math", "pass", self.jump())],
            lambda: [f"h({self.tag()}, sorted(name for name in locals() if name in 'abc'), eval('a'))"],
        ]
        if self.uses_globals:
            forms.append(lambda: [f"G += {e()}"])
        return self.pick(*forms)()

    def jump(self):
        raising = f"raise {self.pick(*ERRORS)}({self.number(1)})"
        jumps = [raising, f"{raising} from {self.pick('None', 'KeyError(0)')}", "raise"]
        if not self.in_group:
            jumps += [f"return {self.number(1)}", *["break", "continue"] * 3 * self.in_loop]
        return self.pick(*jumps)

    def otherwise(self, depth):
        return self.suite("else", depth) if self.chance(0.3) else []

    def if_(self, depth):
        others = self.suite(f"elif {self.test()}", depth) if self.chance(0.3) else []
        return self.suite(f"if {self.test()}", depth) + others + self.otherwise(depth)

    def while_(self, depth):
        n = f"n{self.tag()}"
        if self.chance(0.5):
            return [f"{n} = 0", *self.suite(f"while ({n} := {n} + 1) < 3 and {self.test(1)}", depth, in_loop=True)]
        head, *body = self.suite("while True", depth, in_loop=True)
        return [f"{n} = 0", head, f"    {n} += 1", f"    if {n} > 2: break", *body, *self.otherwise(depth)]

    def for_(self, depth):
        name = self.pick(*NUMBERS)
        heads = [
            f"for {name} in range({self.number(1)} % 3)",
            f"for {name} in {self.pick(*LISTS)}[:3]",
            f"for b, {name} in {self.pick('enumerate(xs[:2], 1)', 'zip(reversed(ys), (1, 2))')}",
        ]
        lazy = [f"for {name} in items({self.tag()}, 2)", f"for {name} in {{1: 0, 2: 0}}"]
        lazy += [f"async for {name} in async_items({self.tag()}, 2)"] * self.is_async
        head = self.pick(*heads, *heads, *lazy)
        return self.suite(head, depth, in_loop=True, is_held=self.is_held or head in lazy) + self.otherwise(depth)

    def try_(self, depth):
        lines = [*self.suite("try", depth), f"    risky({self.tag()}, {self.number(1)}, {self.pick(*ERRORS)})"]
        handlers = self.pick(0, 1, 1, 2)
        for index in range(handlers):
            head = self.pick(f"except {self.pick(*CAUGHT)}", f"except h(0, {self.pick(*CAUGHT)}) as e")
            lines += self.suite("except" if index and self.chance(0.3) else head, depth)
        lines += self.otherwise(depth) if handlers else []
        return lines + (self.suite("finally", depth) if not handlers or self.chance(0.3) else [])

    def group(self, depth):
        raising = f"    if {self.test(1)}: raise ExceptionGroup('both', [KeyError(1), ValueError(2)])"
        lines = [*self.suite("try", depth), raising]
        for kind in self.random.sample(ERRORS[:3], 2):
            lines += self.suite(f"except* {kind}", 1, is_held=True, in_loop=False, in_group=True)
        return lines

    def with_(self, depth):
        first = f"Managed({self.tag()}, {self.number(1)})" + self.pick("", " as c", " as ys[h(0)]" * (not self.asks))
        head = f"with {first}{self.pick('', '', f', Managed({self.tag()}, 0) as (a, b)', ', Managed(0, 1)')}"
        return self.suite(f"async {head}" if self.is_async and self.chance(0.5) else head, depth, is_held=True)

    def match(self, depth):
        patterns = ["(0, _)", "(1 | 2, [c, *_])", "(int(b), [])", "(c, _)"]
        lines = []
        for pattern in self.random.sample(patterns, 2):
            lines += self.suite(f"case {pattern}" + self.pick("", f" if {self.test(1)}"), depth)
        lines += self.suite("case _", depth) if self.chance(0.3) else []
        return [f"match {self.number(1)}, {self.pick(*LISTS)}:", *indent(lines)]


def indent(lines):
    return [f"    {line}" for line in lines]


def source_of(seed, **options):
    """Return a module that Python takes: it has its own rules for where `:=` and `await` may stand."""
    while True:
        text = Writer(seed, **options).module()
        try:
            compile(ast.parse(text), "generated", "exec")
        except SyntaxError:
            seed = f"{seed}'"
        else:
            return text


def load(text, log, *, as_flow, name="generated"):
    """Run a module as a notebook runs a cell, and return its namespace."""
    path = f"<{name}>"
    linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
    space = {**helpers(log), "__name__": __name__, "flow": lambda func: func}
    if as_flow:
        space.update(flow=df.flow, ask=df.ask)
    exec(compile(text, path, "exec"), space)
    return space
