"""Generate programs of three files that call a model through helpers, loops, retries, recursion and callbacks.

A *plain* program repeats each call as often as its caps allow, and each branch in it is the model's free choice, so
its ceiling must be met. The others also leave early, test their settings, and do what must cost them their ceiling.
"""

import random
from textwrap import indent

TOOLS = """
def persist(work, times):
    for _ in range(times):
        work()

def repeat(times):
    def decorate(function):
        def wrapper(*args, **options):
            for _ in range(times):
                function(*args, **options)
        return wrapper
    return decorate

def drain(items):
    for item in items:
        pass
"""
HEAD = "import functools\nfrom library import llm, thrice\nfrom tools import drain, persist, repeat\n"
ASK = 'llm.invoke("go")'


def block(head, body):
    return f"{head}:\n{indent(body, '    ')}"


class Program:
    """`files` has `app.py`, whose `main(n, m)` calls the rest."""

    def __init__(self, seed, *, is_plain):
        self.chance, self.is_plain = random.Random(seed), is_plain
        self.callees = []  # Each gives a call of an earlier definition, from a function that gives a cap.
        self.count = 0
        self.settings = ["n"]
        helpers = "\n".join(self.definition() for _ in range(self.chance.randint(1, 2)))
        own = "\n".join(self.definition() for _ in range(self.chance.randint(0, 1)))
        self.settings = ["n", "m"]
        main = block(f"def main(n={self.chance.randint(1, 3)}, m=2)", f"{self.body(2)}{self.call()}")
        self.files = {
            "tools.py": TOOLS,
            "helpers.py": f"{HEAD}LIMIT = {self.chance.randint(1, 2)}\n{helpers}",
            "app.py": f"{HEAD}from helpers import *\n{own}\n{main}",
        }

    def pick(self, plain, others=()):
        return self.chance.choice([*plain, *plain] + ([] if self.is_plain else [*others]))

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def cap(self):
        one = self.chance.choice(self.settings)
        plain = ["1", "2", "LIMIT", one, one, f"{one} + 1"]
        return self.pick(plain, ["0", f"{one} - 1", f"3 - {one}", f"min({one}, 2)", f"({one} or 2)", f"{one} // 2"])

    def call(self):
        if self.callees and self.chance.random() < 0.6:
            return self.chance.choice(self.callees)() + "\n"
        return f"{ASK}\n"

    def body(self, depth, *, in_loop=False):
        return "".join(self.statement(depth, in_loop) for _ in range(self.chance.choice((1, 1, 2))))

    def statement(self, depth, in_loop):
        if not depth or self.chance.random() < 0.25:
            return self.call()
        plain = [self.for_loop, self.while_loop, self.branch, self.expression, self.retry]
        return self.pick(plain, [self.leave, self.leave, self.guard, self.change, self.escape])(depth - 1, in_loop)

    def for_loop(self, depth, _):
        cap = self.cap()
        heads = [
            f"_ in range({cap})",
            f"_ in range(1, {cap} + 1)",
            f"_, _ in enumerate(range({cap}))",
            '_ in ("a", "b")',
        ]
        head = self.pick(heads, [f"_ in range(0, {cap}, 2)", f"_ in {ASK}[:2]", f"_ in {ASK}"])
        rest = block("else", self.call()) if self.chance.random() < 0.2 else ""
        return block(f"for {head}", self.body(depth, in_loop=True)) + rest

    def while_loop(self, depth, _):
        count, cap, body = self.name("count"), self.cap(), self.body(depth, in_loop=True)
        step = f"{count} += 1\n"
        body = body if self.is_plain else f"{ASK}\n{body}"  # The model stops a loop that does not end.
        plain = [
            f"{count} = 0\n" + block(f"while {count} < {cap}", step + body),
            f"{count} = {cap}\n" + block(f"while {count} > 0", f"{count} -= 1\n{body}"),
            f"{count} = 0\n" + block(f"while not {ASK} and {count} < {cap}", step + body),
            f"{count} = 0\n" + block("while True", block(f"if {count} >= {cap}", "break\n") + step + body),
        ]
        others = [
            f"{count} = 0\n" + block(f"while {count} < {cap}", body + step),
            f"{count} = 0\n" + block(f"while {cap} <= 0 or {count} < {cap}", step + body),
            f"{count} = 0\n" + block("while True", self.call() + step + block(f"if {count} > {cap}", "break\n") + body),
            block(f"while not {ASK}", body),
        ]
        return self.pick(plain, others)

    def branch(self, depth, in_loop):
        return block(f"if {ASK}", self.body(depth, in_loop=in_loop)) + block("else", self.body(depth, in_loop=in_loop))

    def expression(self, *_):
        call, cap = self.call().strip(), self.cap()
        plain = [
            f"[{call} for _ in range({cap})]",
            f"drain({call} for _ in range({cap}))",
            f"persist(lambda: {call}, {cap})",
            f"persist(llm.invoke, times={cap})",
            f"{call} if {ASK} else {self.call().strip()}",
            f"[{{'run': lambda: {call}}}][0]['run']()" if not self.callees else call,
        ]
        return self.pick(plain, [f"{ASK} and {call}", f"any({call} for _ in range({cap}))"]) + "\n"

    def retry(self, *_):
        tried = block("try", f"{ASK}\nbreak\n") + block("except ConnectionError", "pass\n")
        return block(f"for _ in range({self.cap()})", tried)

    def leave(self, _, in_loop):
        way = self.chance.choice(["return", "raise ValueError", *["break", "continue"] * in_loop])
        test = self.chance.choice([ASK, f"{self.cap()} > 1"])
        return block(f"if {test}", self.call() * self.chance.randint(0, 2) + f"{way}\n")

    def guard(self, depth, in_loop):
        handler = block("except Exception", self.body(depth, in_loop=in_loop))
        final = block("finally", self.call())
        return block("try", self.body(depth + 1, in_loop=in_loop)) + self.chance.choice(
            [handler, final, handler + final]
        )

    def change(self, *_):
        one = self.chance.choice(self.settings)
        change = self.chance.choice(
            [f"{one} += 1\n", f"{one} = 3\n", f"{one} = len({ASK})\n", f"{one} = {self.cap()}\n"]
        )
        return block(f"if {ASK}", change) if self.chance.random() < 0.5 else change

    def escape(self, *_):
        call = self.call().strip()
        ways = [
            f"thrice(lambda: {call})()",
            f"list(map(lambda _: {call}, 'ab'))",
            f"sorted('ab', key=lambda _: {call})",
        ]
        return self.chance.choice(ways) + "\n"

    def definition(self):
        self.settings = ["n"]
        return self.chance.choice([self.function, self.function, self.generator, self.recursion, self.agent])()

    def function(self):
        name, default = self.name("helper"), self.chance.randint(1, 2)
        decorator = self.pick(["", "", "@repeat(2)\n"], ["@thrice\n", "@functools.lru_cache\n"])
        text = decorator + block(f"def {name}(n={default})", self.body(2))
        forms = [f"{name}()", f"{name}(CAP)", f"{name}(n=CAP)", f"functools.partial({name}, CAP)()"]
        self.offer(forms, [f"{name}(*[CAP])", f"{name}(**dict(n=CAP))", f"[{name}][0](CAP)"])
        return text

    def generator(self):
        name = self.name("turns")
        text = block(f"def {name}(n)", block(f"for _ in range({self.cap()})", f"yield {self.call()}"))
        self.offer([f"list({name}(CAP))", f"drain({name}(CAP))"], [f"next({name}(CAP), None)"])
        return text

    def recursion(self):
        name, own = self.name("plan"), self.call()
        again = f"{name}(n, depth - 1)\n"
        inner = self.pick(
            [again, again * 2, block("for _ in range(2)", again), block(f"if {ASK}", again)],
            [
                f"{name}(n + 1, depth - 1)\n",
                block(f"if {ASK}", f"{name}(n, depth)\n"),
                block("for _ in range(n)", again),
            ],
        )
        stop = block("if depth <= 0", "return\n")
        text = block(f"def {name}(n, depth=2)", self.pick([stop + own, own + stop]) + inner)
        self.offer([f"{name}(CAP)", f"{name}(1, CAP)"])
        return text

    def agent(self):
        name, self.settings = self.name("Agent"), ["self.steps"]
        step = block("def step(self)", self.body(1))
        self.settings = ["self.steps", "n"]
        work = block("def work(self, n=1)", block(f"for _ in range({self.cap()})", "self.step()\n"))
        text = block(f"class {name}", block("def __init__(self, steps=2)", "self.steps = steps\n") + step + work)
        if not self.is_plain and self.chance.random() < 0.5:
            self.settings = ["self.steps"]
            text += block(f"class Sub{name}({name})", block("def step(self)", f"super().step()\n{self.body(1)}"))
            self.offer([f"Sub{name}(CAP).work()"])
        self.offer([f"{name}().work(CAP)", f"{name}(CAP).work()", f"{name}(steps=CAP).step()"])
        return text

    def offer(self, plain, others=()):
        self.callees.append(lambda: self.pick(plain, others).replace("CAP", self.cap()))
