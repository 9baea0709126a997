"""Random programs, each with one capped loop that calls a model, and a write that may or may not undo the cap.

The form of the loop, the places of its counter and limit, the write, the aliases that it goes through and what sets it
off are chosen apart from one another. Nothing here knows whether the cap holds: `heap_runs` finds that out.

`python -m tests.analysis.heap_programs SEED` prints a program.
"""

import random
import re
import sys
from dataclasses import dataclass, field, replace
from string import Template

from tests.analysis import heap_parts as parts

MARK = "  # the loop"
MODULES = ("store", "tools", "app")  # Each imports only from those before it.
NESTED = "run"  # In place of a module: inside the function that holds the loop.
LIBRARIES = "asyncio collections contextlib copy dataclasses functools heapq itertools operator sys types typing"
FORMS = {
    "while": 8,
    "while True": 4,
    "for count": 1,
    "for count, by its variable": 1,
    "for range": 1,
    "for iter": 1,
    "for list": 2,
    "recursion, depth passed": 2,
    "recursion, depth kept": 2,
}
# What makes a write harmless: it goes to another object, or it is not made while the loop runs.
ELSEWHERE = ["a copy", "a twin", "alias rebound"]
OUT_OF_TIME = ["never fired", "before the loop", "after the loop", "no write"]


@dataclass(frozen=True)
class Program:
    """`app.main()` runs it. `lines` are those in `app` of the loop's keyword, or of each `def` of its recursion."""

    modules: dict[str, str]
    lines: tuple[int, ...]
    features: tuple[str, ...]

    def write(self, folder):
        for name, text in self.modules.items():
            (folder / f"{name}.py").write_text(text)

    def __str__(self):
        files = [f"# ---- {name}.py\n{text}" for name, text in self.modules.items()]
        return "\n".join([f"# {'; '.join(self.features)}", f"# loop at {self.lines} of app.py", *files])


@dataclass
class Class:
    name: str
    module: str
    base: str = ""
    fields: list[str] = field(default_factory=list)  # The body of `__init__`.
    members: list[str] = field(default_factory=list)

    def text(self):
        init = [block("def __init__(self):", *self.fields)] if self.fields else []
        return block(f"class {self.name}({self.base}):" if self.base else f"class {self.name}:", *init, *self.members)


@dataclass(frozen=True)
class Place:
    """Where a number is kept. `root` is how the loop's function names the object that `path` leads from to its holder.

    `kind` is `literal`, `local`, `global`, `attribute`, `item` (of a dict), `index` or `length` (of a list). The
    `path` of a global is its module, if that is not `app`.
    """

    kind: str
    key: str = ""
    root: str = "None"
    path: str = ""
    twin: str = ""  # Makes another object like the root.
    cls: Class | None = None  # The root's.
    holder: str = "instance"  # Of an attribute; or `class`, `module`, `property`.
    has_default: bool = False  # It reads as 0 once removed.
    views: tuple["Place", ...] = ()  # Other ways to the same number.

    @property
    def is_name(self):
        return self.kind in ("local", "global")

    def target(self, root):
        if self.is_name or self.kind == "literal":
            return self.key
        return root + self.path + {"attribute": f".{self.key}", "length": ""}.get(self.kind, f"[{self.key}]")

    def read(self, root=None):
        root = root or self.root
        if self.kind == "item" and self.has_default:
            return f"{root}{self.path}.get({self.key}, 0)"
        return f"len({self.target(root)})" if self.kind == "length" else self.target(root)

    def declaration(self):
        return {"local": f"nonlocal {self.key}", "global": f"global {self.key}"}.get(self.kind, "")


def join(*pieces):
    return "\n".join(piece for piece in pieces if piece)


def block(header, *pieces):
    return join(header, *(f"    {line}" for line in (join(*pieces) or "pass").split("\n")))


def fill(template, **values):
    """Substitute the values, indenting each as deep as the line that it goes into."""
    lines = []
    for line in template.split("\n"):
        margin = line[: len(line) - len(line.lstrip())]
        lines.append(Template(line).substitute(values).replace("\n", f"\n{margin}"))
    return "\n".join(lines)


def bound_names(code):
    function = compile(block("async def scope():", code), "<scope>", "exec").co_consts[0]
    return [*dict.fromkeys(function.co_varnames + function.co_cellvars)]


class Builder:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.count = 0
        self.features = []
        self.imports = {module: [] for module in MODULES}
        self.definitions = {module: [] for module in MODULES}
        self.classes = []
        self.made_as = {}  # `NEW_Name` in the text stands for this class, or for the last subclass of it.
        self.agent = None  # The class whose method holds the loop, if any.
        self.instance = None
        self.caller = []  # In `main`. Each name that it binds is passed on.
        self.before = []
        self.after = []
        self.declared = {}  # For names that the loop's body assigns.
        self.consumer = "pass"

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, topic, options):
        """Choose from a list, or from the keys of a table, and record the choice."""
        choice = self.rng.choice(list(options))
        self.features.append(f"{topic}: {choice}")
        return choice

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def scratch(self):
        return {"a": self.fresh("tmp"), "b": self.fresh("tmp")}

    def refer(self, name, module, user="app"):
        if module in (user, NESTED):
            return name
        statement, spelling = parts.IMPORTS[self.pick("import", parts.IMPORTS)]
        values = {"m": module, "f": name, "a": self.fresh("imported")}
        self.imports[user].append(fill(statement, **values))
        return fill(spelling, **values)

    def define(self, module, text):
        (self.before if module == NESTED else self.definitions[module]).append(text)

    def new_class(self, stem, module, base=""):
        self.classes.append(Class(self.fresh(stem), module, base))
        return self.classes[-1]

    def subclass(self, cls):
        """Return a new subclass, which the program then makes in place of `cls`."""
        child = self.new_class("Custom", "app", self.made_as[cls.name])
        self.made_as[cls.name] = child.name
        return child

    # Places

    def bind(self, stem, value):
        """Name a new object in the loop's function, in its caller or in its module."""
        name = self.fresh(stem)
        home = self.pick("made in", ["function", "function", "caller", "module"])
        {"function": self.before, "caller": self.caller, "module": self.definitions["app"]}[home].append(
            f"{name} = {value}"
        )
        return name

    def owner(self):
        """Return the place of an attribute, still without its key, on an instance. Places may share the instance."""
        if not self.instance or self.chance(0.3):
            is_self = not self.agent and self.chance(0.5)
            cls = self.new_class(*(("Agent", "app") if is_self else ("State", self.rng.choice(["app", "store"]))))
            self.made_as[cls.name] = self.refer(cls.name, cls.module)
            self.agent = cls if is_self else self.agent
            twin = f"NEW_{cls.name}()"
            self.instance = Place("attribute", root="self" if is_self else self.bind("state", twin), twin=twin, cls=cls)
        return self.instance

    def place(self, role, value, kinds):
        kind, key = self.pick(role, kinds), self.fresh(role)
        has_default = value == 0 and self.chance(0.4)
        match kind:
            case "local" | "parameter":
                (self.before if kind == "local" else self.caller).append(f"{key} = {value}")
                return Place("local", key)
            case "global":
                self.define("app", f"{key} = {value}")
                module = Place("attribute", key, "sys.modules[__name__]", holder="module")
                views = replace(module, twin=f"types.SimpleNamespace({key}=0)"), Place("item", repr(key), "globals()")
                return Place("global", key, views=(views[0], replace(views[1], twin=f"{{{key!r}: 0}}")))
            case "global of another module":
                self.define("store", f"{key} = {value}")
                alias = self.fresh("shared")
                self.imports["app"] += ["import store", f"import store as {alias}"]
                place = Place("attribute", key, "store", twin=f"types.SimpleNamespace({key}=0)", holder="module")
                return replace(place, views=(replace(place, root=alias), Place("global", key, path="store")))
            case "dict item":
                literal = f"{{{key!r}: {value}}}"
                return Place("item", repr(key), self.bind("table", literal), twin=literal, has_default=has_default)
            case "list item":
                return Place("index", "0", self.bind("cells", f"[{value}]"), twin=f"[{value}]")
            case "list length":
                return Place("length", root=self.bind("items", str([0] * value)), twin=str([0] * value))
            case "class attribute":
                cls = self.new_class("Quota", self.rng.choice(["app", "store"]))
                cls.members.append(f"{key} = {value}")
                name = self.refer(cls.name, cls.module)
                return Place("attribute", key, name, twin=f"{name}()", holder="class")
        return self.place_on_instance(kind, key, value, has_default)

    def place_on_instance(self, kind, key, value, has_default):
        place, part = replace(self.owner(), key=key), self.fresh("part")
        cls = place.cls
        match kind:
            case "attribute":
                cls.fields.append(f"self.{key} = {value}")
                return place
            case "attribute with a class default":
                cls.members.append(f"{key} = {value}")
                name = self.refer(cls.name, cls.module)
                on_class = Place("attribute", key, name, twin=place.twin, holder="class")
                return replace(place, has_default=value == 0, views=(on_class,) if value else ())
            case "property":
                cls.fields.append(f"self._{key} = {value}")
                cls.members.append(f"@property\ndef {key}(self):\n    return self._{key}")
                cls.members.append(f"@{key}.setter\ndef {key}(self, value):\n    self._{key} = value")
                return replace(place, holder="property", views=(replace(place, key=f"_{key}"),))
            case "nested object":
                config = self.fresh("Config")
                self.definitions[cls.module].insert(0, f"@dataclasses.dataclass\nclass {config}:\n    {key}: int")
                cls.fields.append(f"self.{part} = {config}({value})")
                return replace(place, path=f".{part}")
            case "nested dict":
                cls.fields.append(f"self.{part} = {{{key!r}: {value}}}")
                return replace(place, kind="item", key=repr(key), path=f".{part}", has_default=has_default)
            case "nested list length":
                cls.fields.append(f"self.{part} = {[0] * value}")
                return replace(place, kind="length", path=f".{part}")
        raise ValueError(kind)

    # Aliases and triggers

    def aliased(self, source, routes, module="app"):
        """Return code for `module` that takes an object along so many routes, and the object's last name."""
        code = []
        for _ in range(routes):
            route = parts.ROUTES[self.pick("route", parts.ROUTES)]
            home = self.rng.choice(["app", "tools"]) if module == "app" else module
            name, alias = self.fresh("carry"), self.fresh("alias")
            if route.define:
                self.define(home, fill(route.define, f=name, **self.scratch()))
                name = self.refer(name, home, module)
            code.append(fill(route.use, f=name, x=source, y=alias, **self.scratch()))
            source = alias
        return join(*code), source

    def triggered(self, name, place, argument, change, inside="pass"):
        """Return code that runs `change(the object's name, the module)` on `argument`, by the trigger of this name."""
        if name in ("method", "override"):
            return self.as_method(name, place.cls, argument, change)
        trigger = {**parts.TRIGGERS, **parts.SUSPENDING_TRIGGERS}[name]
        values = {"x": argument, "y": self.fresh("handle"), "t": self.fresh("target"), "inside": inside}
        if name == "consumer of the object":
            self.consumer = change("given", "app")
        elif not trigger.define:
            values["body"] = change(argument, "app")
            if name == "class body":
                values["body"] = join(place.declaration(), values["body"])
            elif place.is_name:
                self.declared[place.declaration()] = place
        else:
            homes = {"local": [NESTED], "global": [place.path] if place.path else [NESTED, "app"]}
            home = self.rng.choice(homes.get(place.kind, [NESTED, "app", "app", "tools"]))
            body = join(place.declaration(), change(values["t"], "app" if home == NESTED else home))
            function = self.fresh("act")
            self.define(home, fill(trigger.define, f=function, body=body, **values, **self.scratch()))
            values["f"] = self.refer(function, home)
        self.before.append(fill(trigger.prepare, **values, **self.scratch()))
        self.consumer = "given()" if name == "consumer" else self.consumer
        return fill(trigger.fire, **values, **self.scratch())

    def as_method(self, name, cls, argument, change):
        method = self.fresh("act")
        if name == "override":
            cls.members.append(block(f"def {method}(self):"))
            cls = self.subclass(cls)
        cls.members.append(block(f"def {method}(self):", change("self", cls.module)))
        return f"{argument}.{method}()"

    # The cap

    def step(self, counter, amount, ask):
        """Return the code of a pass that asks the model and moves the counter."""

        def change(root, _):
            if counter.kind == "length":
                return f"{counter.target(root)}.{'append(0)' if amount > 0 else 'pop()'}"
            if counter.has_default or self.chance(0.2):
                return f"{counter.target(root)} = {counter.read(root)} {'+-'[amount < 0]} {abs(amount)}"
            return f"{counter.target(root)} {'+-'[amount < 0]}= {abs(amount)}"

        methods = ["method"] * 4 + ["override", "overridden"] if counter.cls else []
        how = self.pick("step", [*["inline"] * 10, *["call"] * 2, *parts.PLAIN_TRIGGERS, *methods])
        code = self.triggered("method" if how == "overridden" else how, counter, counter.root, change, ask)
        if how == "overridden":
            method = code.rpartition(".")[2].removesuffix("()")
            body = f"super().{method}()" if self.pick("override", ["calls super", "forgets"]) == "calls super" else ""
            self.subclass(counter.cls).members.append(block(f"def {method}(self):", body))
        if "$inside" in parts.TRIGGERS.get(how, parts.Trigger("")).fire:
            return code
        return join(code, ask) if self.chance(0.75) else join(ask, code)

    def test(self, counter, operator, limit, in_reach):
        """Return an expression that is true while the cap allows a pass. `in_reach`: a closure sees the counter."""
        ways = ["inline"] * 4 + ["helper"] + ["closure"] * in_reach + ["method", "property"] * bool(counter.cls)
        how, name = self.pick("test", ways), self.fresh("has_room")
        shown = limit.read()
        if how == "property" and (limit.kind == "literal" or limit.root == counter.root):
            room = f"{counter.read('self')} {operator} {limit.read('self')}"
            counter.cls.members.append(f"@property\ndef {name}(self):\n    return {room}")
            return f"{counter.root}.{name}"
        if how in ("method", "property"):
            counter.cls.members.append(f"def {name}(self, most):\n    return {counter.read('self')} {operator} most")
            return f"{counter.root}.{name}({shown})"
        if how == "closure":
            self.define(NESTED, f"def {name}():\n    return {counter.read()} {operator} {shown}")
            return f"{name}()"
        if how == "helper":
            home = self.rng.choice(["app", "tools"])
            used, given = ("held", counter.key) if counter.is_name else (counter.read("held"), counter.root)
            self.define(home, f"def {name}(held, most):\n    return {used} {operator} most")
            return f"{self.refer(name, home)}({given}, {shown})"
        return f"{counter.read()} {operator} {shown}"

    # The write

    def store(self, place, root, upward, restart):
        """Return a statement that moves a place up or down, or back to `restart` if that is not None."""
        holder, key, kind = root + place.path, place.key, place.kind
        if kind == "length":
            table = parts.GROWTHS if upward else parts.SHRINKINGS
            return fill(table[self.pick("write", table)], h=holder, **self.scratch())
        is_reset = restart is not None and self.chance(0.6)
        value = restart if is_reset else f"{place.read(root)} {'-+'[upward]} 2"
        target = place.target(root)
        if kind == "attribute" and place.holder in ("instance", "module") and self.chance(0.25):
            spelling = self.pick("namespace", ["vars($h)", "$h.__dict__"])
            holder, key, kind = fill(spelling, h=holder), repr(key), "item"
            target = f"{holder}[{key}]"
        table = dict(parts.STORES)
        table |= parts.NAME_STORES if place.is_name else {}
        table |= parts.GLOBAL_STORES if kind == "global" else {}
        table |= parts.ATTRIBUTE_STORES if kind == "attribute" else {}
        table |= parts.INSTANCE_STORES if kind == "attribute" and place.holder in ("instance", "property") else {}
        table |= parts.ITEM_STORES if kind in ("item", "index") else {}
        table |= parts.DICT_STORES if kind == "item" else {}
        if place.has_default and kind == place.kind:
            table |= parts.DICT_REMOVALS if kind == "item" else parts.ATTRIBUTE_REMOVALS
        elif not is_reset and kind == place.kind:
            table["augment"] = f"$p {'-+'[upward]}= 2"
        how = self.pick("write", [*table, *["assign"] * 3])
        return fill(table[how], p=target, v=str(value), h=holder, k=key, **self.scratch())

    def misdirect(self, place, harm):
        """Return the object that the write starts from, and the place as it is from there."""
        if harm == "a twin":
            return place.twin, place
        if harm != "a copy":
            is_near = place.path and self.chance(0.5)
            return (place.root + place.path, replace(place, path="", cls=None)) if is_near else (place.root, place)
        if place.holder in ("module", "class"):
            return f"types.SimpleNamespace({place.key}={place.read()})", place
        if place.cls:  # A shallow copy still shares what is nested in it.
            return f"copy.{self.pick('copy', ['copy', 'deepcopy'])}({place.root})", place
        ways = ["dict($h)", "{**$h}"] if place.kind == "item" else ["list($h)", "$h[:]"]
        return fill(self.pick("copy", [*ways, "$h.copy()"]), h=place.root), place

    def write(self, place, upward, restart, may_suspend):
        """Add a write that works against the cap, or only seems to. Return the part of it that goes in the loop."""
        place = self.rng.choice([place, place, *place.views])
        harmless = ["no declaration", *OUT_OF_TIME] if place.is_name else ELSEWHERE + OUT_OF_TIME
        harm = self.pick("harm", ["meant"] if self.chance(0.6) else harmless)
        if harm == "no write":
            return ""
        source, place = ("None", place) if place.is_name else self.misdirect(place, harm)
        if not place.is_name:
            source = self.lead_to(source, place, harm)
        triggers = [*parts.TRIGGERS, *["inline", "call"] * 6, *["method", "override"] * 4 * bool(place.cls)]
        if may_suspend and harm in ("meant", *ELSEWHERE):
            triggers += [name for name in parts.SUSPENDING_TRIGGERS if "object" not in name or not place.is_name] * 2
        if harm == "no declaration" or (place.kind == "global" and place.path):
            triggers = [name for name in triggers if name in parts.TRIGGERS and parts.TRIGGERS[name].define]
        trigger = self.pick("trigger", triggers)

        def change(root, module):
            if harm == "no declaration":
                return f"{place.key} = 0"
            is_direct = place.is_name or trigger == "class body" or self.chance(0.7)
            code, root = self.aliased(root, 0 if is_direct else 1, module)
            return join(code, self.store(place, root, upward, restart))

        fire = self.triggered(trigger, Place("item") if harm == "no declaration" else place, source, change)
        if harm in ("before the loop", "after the loop"):
            (self.before if harm == "before the loop" else self.after).append(fire)
        if harm in OUT_OF_TIME:
            return ""
        when = self.pick("when", ["always"] * 4 + ["on an answer"] * 4 + ["once"] * (trigger != "task"))
        if when == "once":
            self.before.append("chances = [1]")
            return block("if chances:", "chances.pop()", fire)
        return block("if reply == 'again':", fire) if when == "on an answer" else fire

    def lead_to(self, source, place, harm):
        """Give an object other names before the loop, and return the last."""
        if source != place.root + place.path and source != place.root:
            name = self.fresh("other")
            self.before.append(f"{name} = {source}")
            source = name
        elif source in bound_names(join(*self.caller)) and self.chance(0.3):
            code, source = self.aliased(source, 1)
            self.caller.append(code)
        code, source = self.aliased(source, self.rng.choice([0, 1, 1, 1, 2, 3]))
        self.before.append(code)
        if harm == "alias rebound":
            name = self.fresh("other")
            is_near = place.cls is None and place.twin.startswith("NEW_")
            self.before += [f"{name} = {source}", f"{name} = {f'copy.deepcopy({name})' if is_near else place.twin}"]
            return name
        return source

    # The loop

    def ask(self, leave, may_continue):
        """Return the call of the model, with what is done about its answer."""
        call = "reply = llm.invoke('next')"
        ways = ["plain"] * 4 + ["caught"] + ["caught, continue", "continue"] * may_continue
        how = self.pick("ask", ways)
        if how.startswith("caught"):
            handler = f"except {self.rng.choice(['OSError', 'Exception'])}:"
            call = join(block("try:", call), block(handler, "reply = 'again'" if how == "caught" else "continue"))
        done = block("if reply == 'done':", leave) if self.chance(0.8) else ""
        return join(call, done, block("if reply == 'skip':", "continue") if how == "continue" else "")

    def loop(self):
        form = self.pick("form", self.rng.choices(list(FORMS), list(FORMS.values())))
        is_recursion = form.startswith("recursion")
        leave = "return" if is_recursion else self.rng.choice(["break", "break", "return"])
        ask = self.ask(leave, may_continue=not is_recursion)
        most = self.rng.randint(2, 3 if is_recursion else 6)
        lists = ["list length", "nested list length"]
        kinds = ["local", "local", "global", "global of another module", "dict item", "list item", "class attribute"]
        kinds += ["attribute"] * 3 + ["attribute with a class default", "property", "nested object", "nested dict"]
        kinds += lists
        if form == "for list":
            tasks = self.place("limit", most, lists)
            walked = fill(
                self.pick("walk", ["$h"] * 4 + ["enumerate($h)", "iter($h)", "$h[:]"]), h=tasks.target(tasks.root)
            )
            return block(f"for task in {walked}:{MARK}", ask, self.write(tasks, True, None, True))

        is_own = form in ("for range", "for count, by its variable", "recursion, depth passed")
        is_down = not is_own and self.chance(0.2)
        counter = Place("local", "turn") if is_own else self.place("counter", most if is_down else 0, kinds)
        if is_down or (not is_own and self.chance(0.3)):
            limit = Place("literal", "0" if is_down else str(most))
        else:
            limit = self.place("limit", most, [*kinds, "parameter", "parameter"])
        if limit.kind == "literal" or (not is_own and self.chance(0.6)):
            write = self.write(counter, is_down, most if is_down else 0, not is_recursion)
        else:
            write = self.write(limit, True, None, not is_recursion)
        if form == "for range":
            return block(f"for turn in range({limit.read()}):{MARK}", ask, write)

        operator = ">" if is_down else self.rng.choice(["<", "<", "<", "<="])
        room = self.test(counter, operator, limit, in_reach=not is_own)
        if form.startswith("while") and not is_down and self.chance(0.08):
            self.caller.append(f"cap_off = {self.pick('switch', ['False', 'True'])}")
            room = f"cap_off or {room}"
        size = 1 if counter.kind == "length" else self.rng.choice([1, 1, 1, 2])
        body = join(ask if is_own else self.step(counter, -size if is_down else size, ask), write)
        if form == "while":
            return block(f"while {room}:{MARK}", body)
        if form == "for iter":
            return block(f"for _ in iter(lambda: {room}, False):{MARK}", body)
        body = join(block(f"if not ({room}):", leave), body)
        if is_recursion:
            return self.recursion(body, is_passed=is_own)
        header = "while True" if form == "while True" else f"for {'turn' if is_own else '_'} in itertools.count()"
        return block(f"{header}:{MARK}", body)

    def recursion(self, body, is_passed):
        """Define the functions of a recursion, and return its first call."""
        cells = [text for text, place in self.declared.items() if place.kind == "local"]
        has_cell = cells or any("nonlocal" in code for code in self.before)
        home = NESTED if has_cell or self.chance(0.2) else "app"
        visible = [*bound_names(join(*self.caller, *self.before)), "self"] if home == "app" else []
        needed = [name for name in visible if re.search(rf"(?<![\w.]){name}\b", body)]
        is_method = home == "app" and self.agent and ("self" in needed or self.chance(0.5))
        needed = [name for name in needed if name != "self" and f"global {name}" not in self.declared]
        names = ["solve", "revise"] if self.pick("recursion", ["direct", "direct", "mutual"]) == "mutual" else ["solve"]

        def call(name, depth):
            return f"{'self.' if is_method else ''}{name}({', '.join(needed + [depth] * bool(is_passed and depth))})"

        onward = call(names[-1], "turn + 1")
        if is_passed:
            how = self.pick("depth", ["passed on"] * 5 + ["two calls", "dropped on an answer", "kept on an answer"])
            if how == "two calls":
                onward = join(onward, onward)
            elif how != "passed on":
                other = call(names[-1], "" if how.startswith("dropped") else "turn")
                onward = join(block("if reply == 'again':", f"return {other}"), onward)
        parameters = ", ".join(["self"] * bool(is_method) + needed + ["turn=0"] * is_passed)
        bodies = [join(*self.declared, body, onward), f"return {call('solve', 'turn')}"]
        for name, text in zip(names, bodies, strict=False):
            function = block(f"def {name}({parameters}):{MARK}", text)
            if is_method:
                self.agent.members.append(function)
            else:
                self.define(home, function)
        return call("solve", "")

    # The program

    def build(self):
        loop = self.loop()
        declarations = [text for text, place in self.declared.items() if place.kind == "global"]
        passed = [name for name in bound_names(join(*self.caller)) if not name.startswith(("tmp", "_"))]
        is_async, is_generator = (bool(re.search(rf"^ *{word} ", loop, re.MULTILINE)) for word in ("await", "yield"))
        header = f"{'async ' * is_async}def run({', '.join(['self'] * bool(self.agent) + passed)}):"
        run = block(header, *declarations, *self.before, loop, *self.after)
        (self.agent.members if self.agent else self.definitions["app"]).append(run)
        start = f"{f'NEW_{self.agent.name}().' if self.agent else ''}run({', '.join(passed)})"
        if is_generator:
            start = block(f"for given in {start}:", self.consumer)
        self.define("app", block("def main():", *self.caller, f"asyncio.run({start})" if is_async else start))
        modules = {name: text for name in MODULES if (text := self.module(name))}
        lines = [number for number, line in enumerate(modules["app"].split("\n"), 1) if line.endswith(MARK)]
        modules["app"] = modules["app"].replace(MARK, "")
        return Program(modules, tuple(lines), tuple(dict.fromkeys(self.features)))

    def module(self, name):
        pieces = [cls.text() for cls in self.classes if cls.module == name] + self.definitions[name]
        if not pieces:
            return ""
        text = re.sub(r"NEW_(\w+)", lambda found: self.made_as[found[1]], "\n\n".join(pieces))
        imports = [f"import {library}" for library in LIBRARIES.split() if re.search(rf"(?<![\w.]){library}\.", text)]
        imports += ["from typing import cast"] * bool(re.search(r"(?<![\w.])cast\(", text))
        imports += [f"from outside import {unseen}" for unseen in ("Bus", "llm") if re.search(rf"\b{unseen}\b", text)]
        return join(*imports, *dict.fromkeys(self.imports[name]), f"\n{text}\n")


def make_program(seed):
    return Builder(seed).build()


if __name__ == "__main__":
    print(make_program(int(sys.argv[1])))
