"""Seeded programs that nest every form of statement and expression. `ir_worlds` has the names that they call."""

import random
import sys
import warnings
from typing import NamedTuple

# Few, so that scopes fight over them. In `class K`, `__p` is `_K__p`.
NAMES = ("a", "b", "c", "e", "__p", "_K__p")
OPERATORS = ("+", "-", "*", "@", "/", "//", "%", "**", "<<", ">>", "|", "^", "&")
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=", "is", "is not", "in", "not in")
CAUGHT = ("Red", "Blue", "(Red, Blue)", "Exception", "NameError", "BaseException", "t(0, Red) and Red")
HAS_TYPE_PARAMETERS = sys.version_info >= (3, 12)


class Place(NamedTuple):
    """What may be written at some point of a program."""

    calls: list  # Of the functions defined so far.
    kind: str = "module"
    depth: int = 3
    readable: tuple = NAMES
    writable: tuple = NAMES
    deletable: tuple = NAMES
    walrus: tuple = NAMES
    enclosing: tuple = ()
    awaits: bool = False
    yields: bool = False
    in_loop: bool = False
    in_method: bool = False
    may_reraise: bool = False
    is_outermost: bool = True  # No caller has caught anything.

    def deeper(self, **changes):
        return self._replace(depth=self.depth - 1, **changes)


def program(seed):
    writer = Writer(seed)
    while True:
        text = writer.module()
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(text, "app.py", "exec")
        except SyntaxError:  # Some rules of `nonlocal` and `:=` are easier to test than to keep.
            continue
        return text


def indent(lines):
    return [f"    {line}" for line in lines]


def without(names, others):
    """Leave out some names, and whatever they may be mangled to or from."""
    return tuple(n for n in names if not any(n[-3:] == other[-3:] for other in others))


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, options, most):
        return tuple(self.random.sample(options, self.random.randint(0, min(most, len(options)))))

    def number(self):
        self.count += 1
        return self.count

    def note(self, *values):
        return f"t({', '.join([str(self.number()), *values])})"

    def module(self):
        place = Place([])
        lines = [f"{name} = {self.note()}" for name in (*NAMES, "_L__p")]
        main = self.function(place._replace(depth=self.pick(3, 3, 4)), "main", outermost=True)
        others = self.pick(self.statement, self.s_class, self.s_try)(place.deeper())
        return "\n".join([*lines, "try:", *indent(others), "except Exception: pass", *main, ""])

    def value(self, p):
        if p.depth <= 0 or self.chance(0.5):
            return self.pick(*p.readable) if p.readable and self.chance(0.6) else self.note()
        return self.pick(*EXPRESSIONS)(self, p.deeper())

    def values(self, p, most=3, star=0.2):
        return [f"{'*' * self.chance(star)}{self.value(p)}" for _ in range(self.random.randint(0, most))]

    def e_binary(self, p):
        return f"({self.value(p)} {self.pick(*OPERATORS)} {self.note(self.value(p))})"

    def e_unary(self, p):
        return self.note(f"{self.pick('-', '+', '~', 'not ')}{self.value(p)}", self.pick("-1", "-2.5", "b'x'", "..."))

    def e_boolean(self, p):
        parts = [f"{'not ' * self.chance(0.2)}{self.value(p)}" for _ in range(self.pick(2, 2, 3))]
        return f"({self.pick(' and ', ' or ').join(parts)})"

    def e_comparison(self, p):
        links = [f"{self.pick(*COMPARISONS)} {self.value(p)}" for _ in range(self.pick(1, 2, 3))]
        return f"({self.value(p)} {' '.join(links)})"

    def e_conditional(self, p):
        return f"({self.value(p)} if {self.value(p)} else {self.value(p)})"

    def e_walrus(self, p):
        return f"({self.pick(*p.walrus)} := {self.value(p)})" if p.walrus else self.note()

    def e_place(self, p):
        if self.chance(0.5):
            return f"{self.value(p)}.{self.pick('x', '__q', 'anext')}"
        bounds = ":".join(self.value(p) * self.chance(0.6) for _ in range(self.pick(2, 3)))
        return f"{self.value(p)}[{self.pick(self.value(p), bounds, f'{bounds}, *{self.value(p)}')}]"

    def e_call(self, p):
        keywords = [f"{self.pick(f'{name}=', '**')}{self.value(p)}" for name in self.some(("k", "__k", "m"), 3)]
        return f"{self.value(p)}({', '.join(self.values(p, star=0.4) + keywords)})"

    def e_display(self, p):
        if self.chance(0.3):
            pairs = [f"{self.pick(f'{self.note()}: ', '**')}{self.value(p)}" for _ in range(self.pick(0, 1, 2, 3))]
            return self.note(f"{{{', '.join(pairs)}}}")
        items = "".join(f"{item}, " for item in self.values(p))
        return self.note(self.pick(f"[{items}]", f"({items})", f"{{{self.note()}, *{self.note()}, {self.note()}}}"))

    def e_string(self, p):
        shown = self.note(*self.some(p.readable, 1))
        ending = self.pick("", "!r", "!s:>9", "!a", f":{{{self.note()}}}", "=")
        return self.note(f"f'<{{{shown}{ending}}}{{{self.note()}}}'")

    def e_lambda(self, p):
        names = self.some(NAMES[:5], 2)
        parameters = ", ".join(f"{name}={self.value(p)}" for name in names)
        own = names + self.some(NAMES, 1) * self.chance(0.3)
        inner = p._replace(
            depth=p.depth + 1, walrus=own if p.walrus else (), awaits=False, yields=False, in_method=False
        )
        text = f"(lambda {parameters}: {self.value(inner)})"
        return self.pick(f"{text}()", f"keep({text})", f"keep({text})")

    def e_comprehension(self, p):
        kind = self.pick("list", "list", "set", "dict", "generator", "generator")
        targets = [self.pick(*NAMES[:5]) for _ in range(self.pick(1, 1, 2))]
        if kind != "generator" and sys.version_info >= (3, 12):
            # CPython 3.12.1 and 3.13.0 let an inlined comprehension's target hide a variable from its siblings.
            targets = [f"z{self.number()}" for _ in targets]
        walrus = () if p.kind == "class" else without(p.walrus, targets)
        awaits = p.awaits or (kind == "generator" and self.chance(0.2))
        inner = p._replace(readable=tuple(dict.fromkeys((*p.readable, *targets))))
        inner = inner._replace(walrus=walrus, yields=False, awaits=awaits, in_method=False)
        clauses, source = [], p._replace(walrus=())
        for index, target in enumerate(targets):
            # A variable of a later clause is not read: the ir keeps its value from the evaluation before.
            here = inner._replace(readable=without(inner.readable, targets[index + 1 :]))
            target = self.pick(target, target, target, f"({target}, *_)", f"({target}, {self.note()}.x)")
            clauses.append(f"{'async ' * (awaits and self.chance(0.3))}for {target} in {self.value(source)}")
            clauses += [f"if {self.value(here)}" for _ in range(self.pick(0, 0, 1, 2))]
            source = here._replace(walrus=())
        item = self.pick(self.value, self.value, self.e_lambda, self.e_walrus)(inner)
        tail = " ".join(clauses)
        if kind == "generator":
            return f"{self.pick('drive', 'keep')}({item} {tail})"
        head = {"list": item, "set": self.note(item), "dict": f"{self.note(self.value(inner))}: {item}"}[kind]
        return self.note(f"[{head} {tail}]" if kind == "list" else f"{{{head} {tail}}}")

    e_comprehension_again = e_comprehension

    def e_suspend(self, p):
        forms = ["(await {})"] * p.awaits + ["(yield {})"] * p.yields
        forms += ["t(0, (yield from {}))", "(yield)"] * (p.yields and not p.awaits)
        return self.pick(*forms).format(self.value(p)) if forms else "later()"

    def e_own_call(self, p):
        if p.in_method and self.chance(0.7):
            return self.pick("super().base()", "t(0, __class__)", "t(0, (lambda: __class__)())", "self.__q")
        return self.pick(*p.calls) if p.calls and p.kind != "class" else "later()"

    def target(self, p, depth=2):
        if depth and self.chance(0.2):
            parts = [self.target(p, depth - 1), f"{'*' * self.chance(0.6)}{self.target(p, 0)}"]
            self.random.shuffle(parts)
            return self.pick("({}, {})", "[{}, {}]").format(*parts)
        return self.pick(*p.writable) if p.writable and self.chance(0.75) else self.e_place(p._replace(depth=1))

    def block(self, p, **changes):
        p = p.deeper(**changes)
        lines = [line for _ in range(self.pick(1, 1, 2)) for line in self.statement(p)]
        return indent(lines + self.leave(p) * self.chance(0.3))

    def statement(self, p):
        if p.depth > 0 and self.chance(0.6):
            return self.pick(*COMPOUND)(self, p)
        return [self.simple(p._replace(depth=2))]

    def simple(self, p):
        name = self.pick(*p.writable) if p.writable else f"{self.note()}.x"
        match self.random.randrange(13):
            case 0 | 1:
                return " = ".join([*(self.target(p) for _ in range(self.pick(1, 1, 2))), self.value(p)])
            case 2:
                return f"{self.target(p)}, {self.target(p)} = {self.value(p)}, {self.value(p)}"
            case 3:
                return f"{self.target(p, 0)} {self.pick(*OPERATORS)}= {self.note(self.value(p))}"
            case 4:
                return f"{self.target(p, 0)}: {self.pick('int', self.note())}{f' = {self.value(p)}' * self.chance(0.7)}"
            case 5:
                first, second = (self.target(p._replace(writable=p.deletable), 0) for _ in range(2))
                return self.pick(f"del {first}", f"del ({first}, [{second}])")
            case 6:
                return f"assert {self.value(p)} or {self.note()}{f', {self.value(p)}' * self.chance(0.5)}"
            case 7 if p.writable:
                forms = ["import os.path", f"from string import digits as {name}", f"import os.path as {name}"]
                return self.pick(*forms, "pass", *["from keyword import *"] * (p.kind == "module"))
            case 8 if HAS_TYPE_PARAMETERS and p.writable:
                return f"type {name} = {self.note()}; {name} = t(0, {name}.__name__)"
            case 9:
                return self.e_suspend(p)
            case 10:
                return self.note(*self.some(p.readable, 3))
        return self.note(self.pick(*EXPRESSIONS)(self, p))

    def leave(self, p):
        forms = [
            f"raise Red({self.number()})",
            "raise Blue",
            f"raise Blue({self.note()}) from {self.pick('Red', None)}",
        ]
        forms += ["raise StopIteration"] * self.chance(0.2) + ["raise"] * 2 * p.may_reraise
        forms += ["break", "continue"] * 3 * p.in_loop
        if p.kind == "function":
            forms += ["return", "return" if p.awaits and p.yields else f"return {self.value(p._replace(depth=1))}"] * 2
        return [f"{f'if {self.note()}: ' * self.chance(0.5)}{self.pick(*forms)}"]

    def test(self, p):
        return self.pick(self.value, self.e_boolean, self.e_comparison)(p._replace(depth=1))

    def otherwise(self, p):
        return ["else:", *self.block(p)] if self.chance(0.35) else []

    def s_if(self, p):
        lines = [f"if {self.pick(self.test(p), self.test(p), self.test(p), 0, 1)}:", *self.block(p)]
        if self.chance(0.3):
            lines += [f"elif {self.test(p)}:", *self.block(p)]
        return lines + self.otherwise(p)

    def s_while(self, p):
        head = [f"while {self.pick(self.test(p), self.test(p), self.test(p), True)}:", f"    {self.note()}"]
        return head + self.block(p, in_loop=True) + self.otherwise(p)

    def s_for(self, p):
        head = f"{'async ' * (p.awaits and self.chance(0.5))}for {self.target(p)} in {self.value(p._replace(depth=1))}:"
        return [head, *self.block(p, in_loop=True), *self.otherwise(p)]

    def s_try(self, p):
        lines, handlers = ["try:", *self.block(p)], self.some(CAUGHT, 2)
        for caught in handlers:
            name = self.pick(*p.deletable) if p.deletable and self.chance(0.6) else ""
            lines += [f"except {caught}{f' as {name}' * bool(name)}:", *self.block(p, may_reraise=True)]
        if is_bare := self.chance(0.2):
            lines += ["except:", *self.block(p, may_reraise=True)]
        if handlers or is_bare:
            lines += self.otherwise(p)
        if not (handlers or is_bare) or self.chance(0.4):
            lines += ["finally:", *self.block(p, may_reraise=p.may_reraise or p.is_outermost)]
        return lines

    s_try_again = s_try

    def s_with(self, p):
        managers = [self.note(self.value(p._replace(depth=1))) for _ in range(self.pick(1, 1, 2))]
        items = [f"{manager}{f' as {self.target(p)}' * self.chance(0.6)}" for manager in managers]
        return [f"{'async ' * (p.awaits and self.chance(0.5))}with {', '.join(items)}:", *self.block(p)]

    def s_match(self, p):
        lines = []
        for _ in range(self.pick(1, 2, 3)):
            pattern = self.pattern(list(self.some(without(p.writable, ["__p"]), 3)), 2)
            is_guarded = self.chance(0.3) or pattern.strip("(").startswith(("_", "a", "b", "c", "e"))
            lines += [f"case {pattern}{f' if {self.test(p)}' * is_guarded}:", *self.block(p)]
        return ["match data():", *indent(lines + ["case _:", *self.block(p)] * self.chance(0.3))]

    def pattern(self, names, depth):
        def part():
            return self.pattern(names, depth - 1)

        def name():
            return names.pop() if names else "_"

        match self.random.randrange(9) if depth else self.pick(0, 1, 1):
            case 0:
                return self.pick("0", "1", "None", "True", "'s'", "Pair.ONE", "0 | 1 | None")
            case 1:
                return name()
            case 2:
                return f"[{part()}, {part()}]"
            case 3:
                return self.pick("[{0}, *{1}]", "[*{1}, {0}]").format(part(), name())
            case 4:
                return f"{{'k': {part()}{f', **{names.pop()}' if names else ''}}}"
            case 5:
                return self.pick("Pair({}, {})", "Pair({}, right={})", "Pair(left={}, no={})").format(part(), part())
            case 6:
                return f"{self.pick('int', 'list', 'str', 'Red')}({part()})"
            case 7 if names:
                return f"({self.pattern([], depth - 1)} as {names.pop()})"
        return "([{0}, 0] | Pair({0}, 1) | {{'k': {0}}})".format(name())

    def scope(self, p, kind, parameters=(), **changes):
        """Return the place within a function or class, and its first lines."""
        own = self.some(without(NAMES, parameters), 3)
        shared = self.some(without(p.enclosing, own + parameters), 2)
        module = self.some(without(NAMES, own + parameters + shared), 1) * self.chance(0.4)
        lines = [f"{word} {', '.join(names)}" for word, names in (("nonlocal", shared), ("global", module)) if names]
        lines += [f"{name} = {self.note()}" for name in own if self.chance(0.9)]
        writable, enclosing = own + parameters + shared + module, p.enclosing
        if kind == "function":
            enclosing = without((*enclosing, *own, *parameters), (*module, "__p"))
        # The ir takes it that no function unbinds a global of another's.
        changes |= {"writable": writable, "walrus": writable, "deletable": without(writable, module)}
        fresh = {"awaits": False, "yields": False, "in_loop": False, "may_reraise": False, "is_outermost": False}
        inner = p._replace(kind=kind, enclosing=enclosing, calls=list(p.calls), **(fresh | changes))
        return inner, indent(lines)

    def decorators(self, p):
        return [f"@decorator({self.value(p._replace(depth=1))})" for _ in range(self.pick(0, 0, 0, 1, 2))]

    def type_parameters(self):
        return f"[{self.pick('a', 'b', '*c', '**e')}]" if HAS_TYPE_PARAMETERS and self.chance(0.2) else ""

    def function(self, p, name, outermost=False, is_method=False):
        names, small = self.some(NAMES[:5], 2), p._replace(depth=1)
        generic = self.type_parameters()
        parameters = [f"{n}{f': {self.note()}' * self.chance(0.2)} = {self.value(small)}" for n in names]
        if parameters:
            parameters.insert(1, self.pick("/", "*rest", "*" if names[1:] else "**more"))
        awaits, yields = self.chance(0.3), self.chance(0.3)
        changes = {"awaits": awaits, "yields": yields, "is_outermost": outermost, "in_method": is_method}
        inner, first = self.scope(p, "function", names, **changes)
        head = f"{'async ' * awaits}def {name}{generic}({', '.join(['self'] * is_method + parameters)}):"
        body = self.block(inner)
        if outermost:  # Go on after an exception, so that more of the program runs.
            body = [
                line
                for part in (body, self.block(inner))
                for line in indent(["try:", *part, "except Exception as error: t(0, error)"])
            ]
        return [*self.decorators(p), head, *first, *body, f"    {self.note(*self.some(NAMES, 3))}"]

    def s_def(self, p):
        name = f"f{self.number()}"
        lines = self.function(p, name)
        call = f"drive({name}({self.note() * self.chance(0.3)}))"
        p.calls.append(call)
        return [*lines, self.pick(call, call, f"keep({name})", f"for _ in hold({name}()): {self.note('_')}")]

    def s_class(self, p):
        name, small = self.pick("K", "K", "_K", "L", "_"), p._replace(depth=1, in_method=False)
        # Early releases of 3.12 go on mangling names after a generic class has ended.
        generic = self.type_parameters() * (sys.version_info >= (3, 13))
        base = self.pick("Base", "*[Base]", "Base, k=t(0)", "Base, **t(0)", f"(t(0, {self.value(small)}), Base)[1]")
        inner, first = self.scope(p, "class", in_method=False)
        lines = [*self.decorators(small), f"class {name}{generic}({'Base' if generic else base}):", *first]
        is_property = self.chance(0.3)
        method = ["@property"] * is_property + self.function(inner.deeper(), "method", is_method=True)
        lines += [*self.block(inner), *indent([*method, "t(0, __module__)"])]
        return [*lines, self.note(f"members({name})"), f"drive({name}().method{'()' * (not is_property)})"]


EXPRESSIONS = [method for name, method in vars(Writer).items() if name.startswith("e_")]
COMPOUND = [method for name, method in vars(Writer).items() if name.startswith("s_")]
