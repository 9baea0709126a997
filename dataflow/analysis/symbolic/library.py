"""Builtins and the standard library, as far as loops depend on them. Each model is a method with `@_models`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from dataflow.analysis.logic.terms import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Sort,
    Term,
    and_,
    eq,
    floor,
    implies,
    ite,
    le,
    lt,
    modulo,
    not_,
    number,
    or_,
    scale,
    total,
)
from dataflow.analysis.summaries import PURE_BUILTINS
from dataflow.analysis.symbolic.aliases import ELEMENT
from dataflow.analysis.symbolic.heap import CONTENTS
from dataflow.analysis.symbolic.log import Site
from dataflow.analysis.symbolic.scalars import (
    BOOL_TAG,
    NONE_TAG,
    NUMERIC,
    amount,
    has_tag,
    is_number,
    is_only,
    is_text,
    kinds,
    project,
)
from dataflow.analysis.symbolic.values import (
    NONE,
    Const,
    Curried,
    Items,
    Number,
    Obj,
    Origin,
    Ref,
    Role,
    Span,
    Value,
    Var,
    arms,
    from_number,
    from_truth,
    objects,
)
from dataflow.syntax.known import Class, External, Instance

if TYPE_CHECKING:
    from dataflow.analysis.symbolic.machine import Machine


class Call(NamedTuple):
    name: str
    args: Sequence[Value]
    keywords: Mapping[str, Value]
    node: Hashable


_Model = Callable[["Library", Call], Value | None]
_MODELS: dict[str, _Model] = {}

CLOCKS = [f"time.{clock}{unit}" for clock in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")]
CLOCKS += ["timeit.default_timer", "datetime.datetime.now", "datetime.datetime.utcnow", "anyio.current_time"]
CLOCKS += [f"asyncio.{loop}().time" for loop in ("get_event_loop", "get_running_loop")]
_SECONDS: dict[str, int | Fraction] = {
    "days": 86400,
    "seconds": 1,
    "microseconds": Fraction(1, 10**6),
    "milliseconds": Fraction(1, 1000),
}
_SECONDS |= {"minutes": 60, "hours": 3600, "weeks": 604800}
# Functions of their arguments alone: their results are no outside answers.
_PURE_MODULES: tuple[str, ...] = (
    "re.",
    "math.",
    "json.loads",
    "json.dumps",
    "string.",
    "textwrap.",
    "itertools.",
    "posixpath.",
    "bisect.bisect",
    "struct.",
)
_PURE_MODULES += tuple(f"os.path.{name}" for name in ("dirname", "basename", "split", "join", "normpath"))
_MUTATING_MODULES = (
    "operator.",
    "_operator.",
    "builtins.list.",
    "builtins.dict.",
    "builtins.set.",
    "builtins.object.",
    "heapq.",
    "bisect.insort",
    "random.shuffle",
)


_CHOOSY = frozenset({"len", "range", "abs", "divmod", "dict", "list", "tuple", "sorted", "set", "datetime.timedelta"})


def _models(*names: str) -> Callable[[_Model], _Model]:
    def register(model: _Model) -> _Model:
        _MODELS.update((name if "." in name else f"builtins.{name}", model) for name in names)
        return model

    return register


class Library:
    def __init__(self, machine: Machine) -> None:
        self.m = machine
        self._objects: dict[str, Obj] = {}

    def call(self, call: Call) -> Value | None:
        """Return a call's result, or None if it is to be treated as any other unseen code."""
        m = self.m
        name = call.name.replace("_heapq.", "heapq.").replace("_collections.", "collections.")
        name = "dataflow.context" if name.startswith("dataflow.") and name.endswith(".context") else name
        if name.removeprefix("builtins.") in _CHOOSY:
            m.may_reject(*call.args)
        if name in _MODELS and (value := _MODELS[name](self, call._replace(name=name))) is not None:
            return value
        operands = [*call.args, *call.keywords.values()]
        if name.startswith("dataflow.") or name.endswith("operator.methodcaller"):
            # A pipeline that is run by hand calls operators, which may do anything to what they can reach.
            m.heap.clobber(None, (*CONTENTS, "attr", "var"))
            return m.unknown()
        if name.startswith(_MUTATING_MODULES):
            for obj in objects(operands[:1]):
                m.heap.clobber(obj, (*CONTENTS, "attr"))
            result = m.unknown()
            m.escapes.into_library("builtins", operands, result)
            return result
        pure = name.startswith(_PURE_MODULES) or name.removeprefix("builtins.") in PURE_BUILTINS | {"iter", "next"}
        if pure and not m.calls.runs_code(operands):
            m.may_raise(m.derived(*operands))
            result = m.unknown(m.derived(*operands))
            result.home = ELEMENT if name.startswith(("builtins.", "itertools.")) else result.home
            if name == "builtins.next":
                m.heap.interfere(Site((call.node, "next")))
                m.throw(m.flag("is used up", result.origin) if len(operands) == 1 else FALSE, "StopIteration")
            result.known = External(f"{name}()") if External(f"{name}()").is_foreign else None
            return result
        return None

    def as_object(self, value: Value) -> Value:
        """Return a library's variable, such as `signal.SIGINT`, as an object that is the same each time."""
        if not (isinstance(value, Ref) and isinstance(value.known, External)):
            return value
        name = value.known.name
        if name not in self._objects:
            self._objects[name] = Obj(Origin(Role.GIVEN, 0), ("object", value.known))
            self._objects[name].label = name
        return Const(sys.maxsize) if name == "sys.maxsize" else self._objects[name]

    def is_instance(self, value: Value, classes: Value) -> Term:
        if isinstance(classes, Items):
            names = {getattr(getattr(item, "known", None), "name", "") for item in classes.items}
            numeric = is_number(value) if names >= {"builtins.int", "builtins.float"} else FALSE
            return or_(numeric, *(self.is_instance(value, item) for item in classes.items))
        if not isinstance(classes, Ref):
            return self.m.flag("is an instance", self.m.derived(value))
        return project(value, lambda arm: self._is_instance(arm, classes))

    def _is_instance(self, value: Value, cls: Ref) -> Term:
        name = cls.known.name.removeprefix("builtins.") if isinstance(cls.known, External) else ""
        if name in ("str", "bool"):
            return is_text(value) if name == "str" else has_tag(value, BOOL_TAG)
        found = kinds(value)
        if name in ("int", "float", "list", "dict", "tuple", "set") and found is not None and "object" not in found:
            matching = {"int", "bool"} if name == "int" else {name}
            if found <= matching or (found.isdisjoint(matching) and not isinstance(value, Number)):
                return TRUE if found <= matching else FALSE
        known = value.known if isinstance(value, Obj) and isinstance(cls.known, Class) else None
        made_by = known.cls if isinstance(known, Instance) and known.exact else None
        bases = self.m.names.classes.ancestry(made_by.scope) if isinstance(made_by, Class) else []
        if isinstance(cls.known, Class) and cls.known.scope in bases:
            return TRUE
        if name == "int" and isinstance(value, Obj) and value.sort <= Sort.PRESUMED:
            return is_number(value)
        holds = self.m.operators.truth(self.m.objects.field(value, ("pure", "isinstance", cls.known)))
        if name in ("int", "float"):
            return and_(holds, is_number(value) if name == "int" else TRUE)
        return holds if name in ("object", "types.NoneType") else and_(holds, not_(has_tag(value, NONE_TAG)))

    @_models("len")
    def _len(self, call: Call) -> Value | None:
        def one(arm: Value) -> Value:
            if hook := self.m.objects.special(arm, "__len__"):
                return self.m.calls.call(hook, [], {}, call.node)
            return from_number(self.m.containers.length(arm) or self.m.operators.size(arm))

        return self.m.each(call.args[0], one) if len(call.args) == 1 else None

    @_models("range")
    def _range(self, call: Call) -> Value | None:
        args = [Const(0), *call.args] if len(call.args) == 1 else list(call.args)
        step = args[2] if len(args) == 3 else Const(1)
        if len(args) < 2 or not (isinstance(step, Const) and type(step.value) is int and step.value):
            return None
        start, stop = (floor(self.m.operators.amount(arg)) for arg in args[:2])
        return Span(start, stop, step.value)

    @_models("min", "max")
    def _extreme(self, call: Call) -> Value | None:
        plain = len(call.args) > 1 and not call.keywords
        return self.m.operators.extreme(list(call.args), greatest=call.name.endswith("max")) if plain else None

    @_models("abs")
    def _abs(self, call: Call) -> Value | None:
        if len(call.args) != 1 or self.m.operators.is_infinite(call.args[0]) is not FALSE:
            return None
        term = self.m.operators.amount(call.args[0])
        return from_number(ite(lt(term, ZERO), scale(term, -1), term))

    @_models("int", "math.floor", "math.ceil", "round")
    def _whole(self, call: Call) -> Value | None:
        if len(call.args) != 1 or call.keywords:
            return None
        value, origin = call.args[0], self.m.derived(*call.args)
        other = Var("integer", Sort.INT, origin)
        term = amount(value)
        down, up = floor(term), scale(floor(scale(term, -1)), -1)
        if not is_only(value, NUMERIC):
            self.m.may_raise(origin)
        if call.name.endswith("round"):
            other.facts = implies(is_number(value), and_(le(down, other), le(other, up)))
            return Number(other)
        whole = (
            up if call.name.endswith("ceil") else down if call.name.endswith("floor") else ite(lt(term, ZERO), up, down)
        )
        return from_number(ite(is_number(value), whole, other))

    @_models("float")
    def _float(self, call: Call) -> Value | None:
        value = call.args[0] if call.args else Const(0)
        if isinstance(value, Const):
            try:
                return Const(float(value.value))
            except (TypeError, ValueError, OverflowError):
                return None
        if self.m.operators.is_infinite(value) is not FALSE:
            return value
        origin = self.m.derived(value)
        if not is_only(value, NUMERIC):
            if self.m.loop is not None:
                self.m.notes["`float()` gives no NaN"] = None
            self.m.may_raise(origin)
        return Number(
            ite(
                is_number(value),
                self.m.operators.rounded(amount(value)),
                Var("float", Sort.REAL, origin),
            )
        )

    @_models("bool")
    def _bool(self, call: Call) -> Value | None:
        return from_truth(self.m.operators.truth(call.args[0], call.node)) if call.args else Const(False)

    @_models("divmod")
    def _divmod(self, call: Call) -> Value | None:
        if len(call.args) != 2 or not isinstance(call.args[1], Const) or type(call.args[1].value) is not int:
            return None
        term, divisor = self.m.operators.amount(call.args[0]), call.args[1].value
        return (
            Items((from_number(floor(scale(term, Fraction(1, divisor)))), from_number(modulo(term, divisor))))
            if divisor
            else None
        )

    @_models("str", "repr")
    def _str(self, call: Call) -> Value | None:
        if call.name.endswith("str") and len(call.args) == 1 and is_only(call.args[0], {"str"}):
            return call.args[0]
        return self.m.unknown(self.m.derived(*call.args), "str")

    @_models("print")
    def _print(self, call: Call) -> Value | None:
        return NONE

    @_models("list", "tuple", "sorted", "set", "frozenset", "collections.deque")
    def _collection(self, call: Call) -> Value | None:
        kind = {"sorted": "list", "frozenset": "set"}.get(short := call.name.rpartition(".")[2], short)
        if self.m.calls.runs_code([*call.args, *call.keywords.values()]):
            return None
        size = self.m.containers.length(call.args[0]) if call.args else ZERO
        capped = kind == "deque" and (len(call.args) > 1 or "maxlen" in call.keywords)
        if size is not None and call.args and (kind == "set" or capped):
            size = self.m.containers.count(high=size)
        if call.args and size is None:
            self.m.may_raise(self.m.derived(*call.args))
        made = self.m.containers.make(call.node, "object" if capped else kind, size, *call.args)
        made.known = External(f"{call.name}()")
        return made

    @_models("dict")
    def _dict(self, call: Call) -> Value | None:
        containers = self.m.containers
        named = containers.mapping(call.node, {("key", key): value for key, value in call.keywords.items()})
        if not call.args:
            return named
        # Pairs in a list are no mapping, though they answer `in` as one does.
        pairs = any(kind != "dict" for kind in kinds(call.args[0]) or ()) or any(
            obj.home[0] == "value" for obj in objects(call.args)
        )
        return (
            containers.make(call.node, "dict", None, *call.args)
            if pairs
            else containers.overlay(call.node, [call.args[0], named])
        )

    @_models("types.SimpleNamespace")
    def _namespace(self, call: Call) -> Value | None:
        made = self.m.objects.fresh(call.node, "object")
        for name, value in call.keywords.items():
            self.m.heap.write(made, ("attr", name), value)
        return made

    @_models("copy.copy")
    def _copy(self, call: Call) -> Value | None:
        hooked = self.m.names.project.having("methods", "__copy__")
        return self.m.containers.copy(call.node, call.args[0]) if call.args and not hooked else None

    @_models("dataclasses.replace")
    def _replace(self, call: Call) -> Value | None:
        changes = {("attr", name): value for name, value in call.keywords.items()}
        project = self.m.names.project
        reruns = project.having("methods", "__post_init__") or any(
            "init=" in m.text for m in project.having("words", "init")
        )
        return self.m.containers.copy(call.node, call.args[0], changes) if call.args and not reruns else None

    @_models("typing.cast")
    def _cast(self, call: Call) -> Value | None:
        return call.args[1] if len(call.args) == 2 else None

    @_models("functools.partial")
    def _partial(self, call: Call) -> Value | None:
        return Curried(call.args[0], tuple(call.args[1:]), call.keywords) if call.args else None

    @_models("isinstance")
    def _isinstance(self, call: Call) -> Value | None:
        return from_truth(self.is_instance(*call.args)) if len(call.args) == 2 else None

    @_models("getattr", "hasattr")
    def _getattr(self, call: Call) -> Value | None:
        m = self.m
        if len(call.args) < 2:
            return None
        owner, name = call.args[:2]
        if not (isinstance(name, Const) and isinstance(name.value, str)):
            answered = m.derived(owner).role is Role.OUTSIDE
            found = m.unknown(m.derived(owner) if answered else None)
            found.label = "getattr(...)"
            m.calls.dispatched.add(found)
            return found
        missing = m.objects.field(owner, ("attr", f"<lacks {name.value}>"))
        lacks = or_(has_tag(owner, NONE_TAG), m.operators.truth(missing))
        if m.effects.writers(("attr", name.value)):
            lacks = m.flag("lacks the attribute")
        if call.name.endswith("hasattr"):
            return from_truth(not_(lacks))
        if len(call.args) == 2:
            return m.objects.get(owner, name.value, call.node)
        return m.branch(lacks, lambda: call.args[2], lambda: m.objects.get(owner, name.value, call.node))

    @_models("setattr", "delattr")
    def _setattr(self, call: Call) -> Value | None:
        if len(call.args) == 3 and isinstance(call.args[1], Const):
            self.m.objects.set(call.args[0], str(call.args[1].value), call.args[2], call.node)
            return NONE
        for obj in objects(call.args[:1]):
            self.m.heap.clobber(obj, ("attr",))
        if any(isinstance(arm, Ref) for arg in call.args[:1] for arm in arms(arg)):
            self.m.heap.clobber(None, ("attr", "var"))
        return NONE

    @_models("vars")
    def _vars(self, call: Call) -> Value | None:
        return self.m.objects.get(call.args[0], "__dict__", call.node) if call.args else self._exec(call)

    @_models("exec", "eval", "globals", "locals")
    def _exec(self, call: Call) -> Value | None:
        if len(call.args) > 1:
            return None
        # The code may be a literal in plain sight, and can reach whatever this scope can.
        self.m.heap.clobber(None, (*CONTENTS, "attr", "var"))
        return self.m.unknown(self.m.derived(*call.args))

    @_models("sys.exit", "os._exit", "exit", "quit", "os.abort")
    def _exit(self, call: Call) -> Value | None:
        self.m.throw(TRUE, "SystemExit")
        return NONE

    @_models(*CLOCKS)
    def _clock(self, call: Call) -> Value | None:
        return Number(Var("clock", Sort.REAL, self.m.origin(Role.CLOCK)))

    @_models("datetime.timedelta")
    def _timedelta(self, call: Call) -> Value | None:
        parts = dict(zip(_SECONDS, call.args, strict=False)) | dict(call.keywords)
        if not parts.keys() <= _SECONDS.keys():
            return None
        return Number(total((self.m.operators.amount(value), _SECONDS[unit]) for unit, value in parts.items()))

    @_models("random.randint", "random.randrange", "random.uniform", "random.random")
    def _random(self, call: Call) -> Value | None:
        whole = "rand" in call.name.rpartition(".")[2].removesuffix("random")
        var = Var("random", Sort.INT if whole else Sort.REAL, self.m.origin(Role.OUTSIDE))
        ends = [self.m.operators.amount(arg) for arg in call.args[:2]] or [ZERO, ONE]
        low, high = ends if len(ends) == 2 else (ZERO, ends[0])
        below = lt(var, high) if call.name.endswith("randrange") else le(var, high)
        var.facts = implies(le(total(((low, 1),), 1), high), and_(le(low, var), below))
        return Number(var)

    @_models("heapq.heappush", "heapq.heappop")
    def _heap(self, call: Call) -> Value | None:
        heap = call.args[0] if call.args else None
        if not isinstance(heap, Obj):
            return None
        if pushing := call.name.endswith("push"):
            self.m.heap.keep(heap, None, call.args[-1])
        else:
            self.m.throw(eq(self.m.operators.size(heap), ZERO), "IndexError")
        self.m.containers.resize(heap, ONE if pushing else number(-1))
        self.m.heap.clobber(heap, ("key",))
        return NONE if pushing else self.m.containers.element(heap)

    @_models("dataflow.context")
    def _context(self, call: Call) -> Value | None:
        m = self.m
        counter = m.state.vars.get((m.root, ("counter", m.walker.node.loop))) if m.root.scope is None else None
        return m.objects.fresh(call.node, "object", lambda field: counter if field == ("attr", "i") else None)
