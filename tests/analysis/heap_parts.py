"""The pieces of source that `heap_programs` puts together. To cover a new spelling, add a row.

`$x` is the object at hand and `$y` its new name. `$f` is what a piece defines, perhaps in another module. `$body` is
code that changes `$t`. `$a` and `$b` are names that nothing else uses.
"""

from typing import NamedTuple


class Route(NamedTuple):
    """A way to make `$y` the same object as `$x`."""

    use: str
    define: str = ""


class Trigger(NamedTuple):
    """A way to run `$body` on `$x`. `prepare` comes before the loop, and does not run it; `fire` does."""

    fire: str
    define: str = ""
    prepare: str = ""


ROUTES = {
    "assignment": Route("$y = $x"),
    "chained assignment": Route("$a = $y = $x"),
    "annotated assignment": Route("$y: object = $x"),
    "or": Route("$y = None or $x"),
    "or on a default": Route("$y = $f($x)", "def $f(item, given=None):\n    return given or item"),
    "and": Route("$y = True and $x"),
    "conditional": Route("$y = $x if $x is not None else {}"),
    "if": Route("$y = None\nif $y is None:\n    $y = $x"),
    "cast": Route("$y = cast(object, $x)"),
    "typing.cast": Route("$y = typing.cast('object', $x)"),
    "match": Route("match $x:\n    case $y:\n        pass"),
    "match a sequence": Route("match [0, $x]:\n    case [_, $y]:\n        pass"),
    "match a mapping": Route("match {'it': $x}:\n    case {'it': object() as $y}:\n        pass"),
    "tuple target": Route("$a, $y = 0, $x"),
    "swap": Route("$a, $y = $x, None\n$a, $y = $y, $a"),
    "starred target": Route("$a, *$b = 0, $x\n$y = $b[0]"),
    "starred value": Route("($y,) = [*($x,)]"),
    "walrus": Route("if ($y := $x) is None:\n    pass"),
    "for target": Route("for $y in ($x,):\n    pass"),
    "with target": Route("with contextlib.nullcontext($x) as $y:\n    pass"),
    "exception": Route("try:\n    raise LookupError($x)\nexcept LookupError as $a:\n    $y = $a.args[0]"),
    "list": Route("$a = [$x]\n$y = $a[-1]"),
    "append and pop": Route("$a = []\n$a.append($x)\n$y = $a.pop()"),
    "copy of a list": Route("$y = ([$x] + [None])[:1].copy()[0]"),
    "dict": Route("$a = {'it': $x}\n$y = $a.get('it')"),
    "merged dict": Route("$y = {**dict(it=$x)}['it']"),
    "setdefault": Route("$y = {}.setdefault('it', $x)"),
    "deque": Route("$y = collections.deque([$x]).popleft()"),
    "iterator": Route("$y = next(iter([$x]))"),
    "dict values": Route("($y,) = {'it': $x}.values()"),
    "zip": Route("for $a, $y in zip('a', [$x]):\n    pass"),
    "chain": Route("$y = next(itertools.chain([], [$x]))"),
    "max": Route("$y = max([$x], key=id)"),
    "comprehension": Route("$y = [$a for $a in [$x]][0]"),
    "generator expression": Route("$y = next($a for $a in [$x])"),
    "yielded": Route("$y = next($f($x))", "def $f(item):\n    yield item"),
    "lambda": Route("$a = $x\n$y = (lambda: $a)()"),
    "default argument": Route("def $a(item=$x):\n    return item\n$y = $a()"),
    "returned": Route("$y = $f($x)", "def $f(item):\n    return item"),
    "returned from far down": Route(
        "$y = $f($x)",
        "def $a(item, levels):\n    return $a(item, levels - 1) if levels else item\n"
        "def $b(item):\n    return $a(item, 3)\ndef $f(item):\n    return $b(item)",
    ),
    "returned through five helpers": Route(
        "$y = $f($x)",
        "def ${a}_0(item):\n    return item\n"
        + "".join(f"def ${{a}}_{n + 1}(item):\n    return ${{a}}_{n}(item)\n" for n in range(3))
        + "def $f(item):\n    return ${a}_3(item)",
    ),
    "star arguments": Route("$y = $f(0, $x)", "def $f(*items):\n    return items[1]"),
    "keyword arguments": Route("$y = $f(it=$x)", "def $f(**items):\n    return items['it']"),
    "filled in by a helper": Route("$a = []\n$f($a, $x)\n$y = $a[0]", "def $f(found, item):\n    found.append(item)"),
    "closure": Route("$y = $f($x)()", "def $f(item):\n    def get():\n        return item\n    return get"),
    "global": Route(
        "$f($x)\n$y = $f()",
        "$a = None\ndef $f(item=None):\n    global $a\n    if item is not None:\n        $a = item\n    return $a",
    ),
    "mutable default": Route(
        "$f($x)\n$y = $f(None)", "def $f(item, seen=[]):\n    seen.append(item)\n    return seen[0]"
    ),
    "bound method": Route("$a = {'it': $x}.get\n$y = $a('it')"),
    "partial": Route("$y = functools.partial($f, $x)()", "def $f(item):\n    return item"),
    "itemgetter": Route("$y = operator.itemgetter(0)([$x])"),
    "attrgetter": Route("$y = operator.attrgetter('it')(types.SimpleNamespace(it=$x))"),
    "getattr": Route("$y = getattr(types.SimpleNamespace(it=$x), 'i' + 't')"),
    "field": Route("$y = $f($x).item", "class $f:\n    def __init__(self, item):\n        self.item = item"),
    "field set later": Route("$a = $f()\n$a.item = $x\n$y = $a.item", "class $f:\n    item = None"),
    "class field": Route("$f.item = $x\n$y = $f().item", "class $f:\n    item = None"),
    "dataclass field": Route("$y = $f($x).item", "@dataclasses.dataclass\nclass $f:\n    item: object"),
    "field of a copy": Route("$y = copy.copy(types.SimpleNamespace(it=$x)).it"),
    "property": Route(
        "$y = $f($x).item",
        "class $f:\n    def __init__(self, item):\n        self._item = item\n"
        "    @property\n    def item(self):\n        return self._item",
    ),
}

FUNCTION = "def $f($t):\n    $body"
GENERATOR = "def $f($t):\n    while True:\n        $body\n        yield"


def holding(header, result="None", more=""):
    """Return a class that keeps an object, and runs `$body` on it in the method with this header."""
    return (
        f"class $f:\n    def __init__(self, held):\n        self.held = held\n{more}"
        f"    {header}:\n        $t = self.held\n        $body\n        return {result}"
    )


def dunder(header, fire, result="None"):
    return Trigger(fire, holding(f"def {header}", result), "$y = $f($x)")


# These, and a method of the object itself, also advance counters.
PLAIN_TRIGGERS = {
    "inline": Trigger("$body"),
    "call": Trigger("$f($x)", FUNCTION),
    "call three deep": Trigger(
        "$f($x)", "def $a($t):\n    $body\ndef $b(item):\n    $a(item)\ndef $f(item):\n    $b(item)"
    ),
    "method of a holder": Trigger("$y.apply()", holding("def apply(self)"), "$y = $f($x)"),
    "generator resumed": Trigger("next($y)", GENERATOR, "$y = $f($x)"),
    "context manager": Trigger(
        "with $f($x):\n    $inside", "@contextlib.contextmanager\ndef $f($t):\n    $body\n    yield"
    ),
    "end of a context manager": Trigger(
        "with $f($x):\n    $inside",
        "@contextlib.contextmanager\ndef $f($t):\n    try:\n        yield\n    finally:\n        $body",
    ),
    "__exit__": Trigger(
        "with $f($x):\n    $inside",
        holding("def __exit__(self, *error)", "False", "    def __enter__(self):\n        return self\n"),
    ),
    "finally": Trigger("try:\n    $inside\nfinally:\n    $body"),
}

TRIGGERS = {
    **PLAIN_TRIGGERS,
    "call by keyword": Trigger("$f(**{'$t': $x})", FUNCTION),
    "lambda": Trigger("$y()", FUNCTION, "$y = lambda: $f($x)"),
    "partial": Trigger("$y()", FUNCTION, "$y = functools.partial($f, $x)"),
    "bound method": Trigger("$y()", holding("def apply(self)"), "$y = $f($x).apply"),
    "method by name": Trigger("getattr($y, 'app' + 'ly')()", holding("def apply(self)"), "$y = $f($x)"),
    "methodcaller": Trigger("operator.methodcaller('apply')($y)", holding("def apply(self)"), "$y = $f($x)"),
    "static method": Trigger("$f.apply($x)", "class $f:\n    @staticmethod\n    def apply($t):\n        $body"),
    "constructor": Trigger("$f($x)", "class $f:\n    def __init__(self, $t):\n        $body"),
    "callback": Trigger("$y($f, $x)", FUNCTION, "def $y(callback, item):\n    callback(item)"),
    "callback of unseen code": Trigger("$y.publish()", FUNCTION, "$y = Bus()\n$y.subscribe(lambda: $f($x))"),
    "list of hooks": Trigger("for $a in $y:\n    $a($x)", FUNCTION, "$y = []\n$y.append($f)"),
    "table of tools": Trigger("$y['tidy']($x)", FUNCTION, "$y = {'tidy': $f, 'show': id}"),
    "registry": Trigger(
        "$f('tidy', $x)",
        "$a = {}\ndef $b(function):\n    $a['tidy'] = function\n    return function\n"
        "@$b\ndef ${b}_tool($t):\n    $body\ndef $f(name, item):\n    $a[name](item)",
    ),
    "decorator": Trigger(
        "$f($x)",
        "def $a(function):\n    @functools.wraps(function)\n    def wrapper($t):\n        $body\n"
        "        return function($t)\n    return wrapper\n@$a\ndef $f(item):\n    return None",
    ),
    "decorator applied": Trigger(
        "@$f($x)\ndef $a():\n    pass", "def $f($t):\n    $body\n    return lambda function: function"
    ),
    "patched method": Trigger(
        "$y.apply($x)", FUNCTION, "class $a:\n    def apply(self, item):\n        pass\n$y = $a()\n$y.apply = $f"
    ),
    "default value": Trigger("def $a(item=$f($x)):\n    pass", FUNCTION),
    "property": Trigger("$a = $y.level", holding("@property\n    def level(self)", "0"), "$y = $f($x)"),
    "descriptor": Trigger(
        "$a = $y.level", holding("def __get__(self, instance, owner)", "0"), "class $b:\n    level = $f($x)\n$y = $b()"
    ),
    "__call__": dunder("__call__(self)", "$y()"),
    "__getitem__": dunder("__getitem__(self, key)", "$a = $y[0]"),
    "__setitem__": dunder("__setitem__(self, key, value)", "$y[0] = 1"),
    "__getattr__": dunder("__getattr__(self, name)", "$a = $y.missing"),
    "__bool__": dunder("__bool__(self)", "if $y:\n    pass", "True"),
    "__len__": dunder("__len__(self)", "len($y)", "0"),
    "__eq__": dunder("__eq__(self, other)", "$a = 1 in [$y]", "False"),
    "__hash__": dunder("__hash__(self)", "$a = {$y: 1}", "0"),
    "__contains__": dunder("__contains__(self, item)", "$a = 1 in $y", "False"),
    "__radd__": dunder("__radd__(self, other)", "$a = 1 + $y", "0"),
    "__str__": dunder("__str__(self)", "$a = f'{$y}'", "''"),
    "__iter__": dunder("__iter__(self)", "$a = [*$y]", "iter(())"),
    "generator sent to": Trigger("$y.send(None)", GENERATOR, "$y = $f($x)"),
    "generator walked": Trigger("for $a in $y:\n    break", GENERATOR, "$y = $f($x)"),
    "generator expression": Trigger("next($y)", FUNCTION, "$y = ($f($x) for $a in itertools.repeat(0))"),
    "comprehension": Trigger("[$f($a) for $a in [$x]]", FUNCTION),
    "class body": Trigger("class $a:\n    $body"),
    "call in a class body": Trigger("class $a:\n    done = $f($x)", FUNCTION),
    "__init_subclass__": Trigger(
        "class $a($f, $t=$x):\n    pass", "class $f:\n    def __init_subclass__(cls, $t):\n        $body"
    ),
    "sorted": Trigger("sorted([$x], key=$f)", FUNCTION),
    "map": Trigger("list(map($f, [$x]))", FUNCTION),
    "lazy map": Trigger("next($y)", FUNCTION, "$y = map($f, itertools.repeat($x))"),
    "eval": Trigger("eval('act(item)', {'act': $f, 'item': $x})", FUNCTION),
    "exit stack": Trigger("with contextlib.ExitStack() as $a:\n    $a.callback($f, $x)", FUNCTION),
}

# These make the function that holds the loop a coroutine or a generator.
SUSPENDING_TRIGGERS = {
    "await": Trigger("await $f($x)", f"async {FUNCTION}"),
    "gather": Trigger("await asyncio.gather($f($x))", f"async {FUNCTION}"),
    "call_soon": Trigger("asyncio.get_running_loop().call_soon($f, $x)\nawait asyncio.sleep(0)", FUNCTION),
    "task": Trigger(
        "await asyncio.sleep(0)",
        "async def $f($t):\n    while True:\n        $body\n        await asyncio.sleep(0)",
        "$y = asyncio.create_task($f($x))",
    ),
    "consumer": Trigger("yield functools.partial($f, $x)", FUNCTION),
    "consumer of the object": Trigger("yield $x"),
}

# Ways to give the place `$p` the value `$v`. Where it has a holder, that is `$h`, and `$k` is its key there.
STORES = {
    "assign": "$p = $v",
    "assign in a tuple": "$p, $a = $v, None",
    "assign by for": "for $p in [$v]:\n    pass",
    "assign by with": "with contextlib.nullcontext($v) as $p:\n    pass",
}
NAME_STORES = {"assign by walrus": "($p := $v)", "assign by match": "match $v:\n    case $p:\n        pass"}
GLOBAL_STORES = {"exec": "exec('$p = $v', globals())"}
ATTRIBUTE_STORES = {
    "setattr": "setattr($h, '$k', $v)",
    "setattr of a computed name": "for $a in '$k'.split():\n    setattr($h, $a, $v)",
    "setattr by partial": "functools.partial(setattr, $h)('$k', $v)",
    "exec": "exec('it.$k = value', {'it': $h, 'value': $v})",
}
INSTANCE_STORES = {"__setattr__": "object.__setattr__($h, '$k', $v)"}
ITEM_STORES = {
    "setitem": "operator.setitem($h, $k, $v)",
    "__setitem__": "$a = $h.__setitem__\n$a($k, $v)",
    "computed key": "for $a in [$k]:\n    $h[$a] = $v",
}
DICT_STORES = {
    "update": "$h.update({$k: $v})",
    "update by pairs": "dict.update($h, [($k, $v)])",
    "|=": "$a = $h\n$a |= {$k: $v}",
}
# For a key that is read with a default.
DICT_REMOVALS = {"clear": "$h.clear()", "pop": "$h.pop($k, None)", "del": "if $k in $h:\n    del $h[$k]"}
ATTRIBUTE_REMOVALS = {"del": "if '$k' in vars($h):\n    del $h.$k", "pop from vars": "vars($h).pop('$k', None)"}
GROWTHS = {
    "append": "$h.append(0)",
    "extend": "$h.extend([0, 0])",
    "insert": "$h.insert(len($h), 0)",
    "+=": "$a = $h\n$a += [0]",
    "assign a slice": "$h[len($h):] = [0]",
    "bound append": "$a = $h.append\n$a(0)",
    "list.append": "list.append($h, 0)",
    "iadd": "operator.iadd($h, [0])",
    "heappush": "heapq.heappush($h, 0)",
    "+ makes a new list": "$a = $h\n$a = $a + [0]",
}
SHRINKINGS = {
    "clear": "$h.clear()",
    "pop": "if $h:\n    $h.pop()",
    "del a slice": "del $h[:]",
    "assign a slice": "$h[:] = []",
    "*=": "$a = $h\n$a *= 0",
    "bound clear": "$a = $h.clear\n$a()",
}

# Ways for one module to get at `$f` of the module `$m`: the import, and the name that it gives.
IMPORTS = {
    "import": ("import $m", "$m.$f"),
    "import as": ("import $m as $a", "$a.$f"),
    "import as, spaced": ("import $m  as  $a", "$a.$f"),
    "from import": ("from $m import $f", "$f"),
    "from import as": ("from $m import (  # renamed\n    $f as $a,\n)", "$a"),
    "star import": ("from $m import *", "$f"),
}
