"""Describe, for a store, the locals of a flow and those of their values that have no stored form.

A description is a kind and some parts, which `loading` takes. A *level* counts the calls from the run's own graph. A
value is described only by way of flows whose locals are stored before it or around it, since they are loaded in order.
"""

from __future__ import annotations

import itertools
import reprlib
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType, CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple, get_args, get_origin

from dataflow.errors import CodecError
from dataflow.graph.callees import Compiled
from dataflow.graph.statements import Enter
from dataflow.runtime.current import Context
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.flows.addresses import SCALARS, Address, Surroundings, attribute, with_parts
from dataflow.runtime.flows.asking import ask
from dataflow.runtime.flows.blocks import Block, Cursor, Pending, sequence_of
from dataflow.runtime.flows.closures import namesakes
from dataflow.runtime.flows.contexts import KeptContext
from dataflow.runtime.flows.descriptions import DEAD, RAISED, STORED, UNBOUND
from dataflow.runtime.flows.resources import Recipe
from dataflow.runtime.program import statement_at
from dataflow.runtime.tokens import Site, Token
from dataflow.store import generics
from dataflow.store.classes import loaded
from dataflow.store.codec import Encoder, Tree, Unstorable
from dataflow.store.forms import Codec

Parts = list[Any]

_SHARED = (list, dict, set)
_RANGE_ITERATOR: Any = type(iter(range(0)))


class Postponed(Exception):
    """The token holds an exception, or part of a statement, that cannot be stored. It soon will not."""

    def __init__(self, error: CodecError, is_brief: bool) -> None:
        self.error = error
        self.is_brief = is_brief


class _Level(NamedTuple):
    site: Site
    activation: Activation
    surroundings: Surroundings


class Saver:
    """Encodes the successive states of one token."""

    def __init__(self, codec: Codec) -> None:
        self.pinned: dict[int, Callable[[], Parts]] = {}
        self._encoder = Encoder(codec, self)
        self._levels: list[_Level] = []
        self._visible: list[_Level] = []
        self._is_of_a_flow = False
        self._addresses: dict[int, tuple[int, Address]] = {}
        # The cells that stored closures have, by id. Their variables are stored, live or not.
        self._captured: dict[int, CellType] = {}
        self._left_out: set[int] = set()
        self._recipes: dict[int, Recipe] = {}

    def encode(self, token: Token, dumped: Any) -> Tree:
        """Return the tree of a token's dump, or raise `Unstorable`."""
        flows = [site for site in token.sites() if type(site.value) is Activation]
        self._levels = [_Level(site, site.value, Surroundings(site.value.origin)) for site in flows]
        graph = token.run.graph
        self._is_of_a_flow = bool(flows) or type(graph.nodes[graph.start].action) is Enter
        self._recipes = token.run.resources.recipes.copy() if flows else {}
        deps = [(steps, one) for steps, one in with_parts(token.run.deps) if type(one) not in SCALARS] if flows else []
        try:
            while True:
                self.pinned.clear()
                self.pinned.update({id(one): partial(list, ("deps", steps)) for steps, one in deps})
                self.pinned.update({key: partial(_resource, recipe) for key, recipe in self._recipes.items()})
                self.pinned.update({id(level.activation): partial(self._locals, level) for level in self._levels})
                self._visible, self._left_out = [], set()
                for level in self._levels:
                    if token.floor is not None and level.site.depth <= token.floor.depth:
                        self._reveal(level)
                tree = self._encoder.encode(dumped)
                if self._left_out.isdisjoint(self._captured):
                    return tree
        finally:
            self._levels, self._visible = [], []
            self.pinned.clear()

    def knows(self, value: Any) -> bool:
        return self._is_of_a_flow and self._describer(value) is not None

    def describe(self, value: Any) -> Parts:
        describer = self.pinned.get(id(value)) or self._describer(value)
        if describer is None:  # It was known when a neighbour of it was last looked at.
            return [object()]
        return describer()

    def _describer(self, value: Any) -> Callable[[], Parts] | None:
        kind = type(value)
        if kind is CellType:
            return partial(self._cell, value)
        if isinstance(value, BaseException):
            return partial(_exception, value)
        parts = self._ours(value) or self._named(value) or self._made_by_a_flow(value) or self._addressed(value)
        parts = parts or _composed(value) or _made_by_a_helper(value)
        return None if parts is None else lambda: parts

    def _reveal(self, level: _Level) -> None:
        """Let values be described by way of a flow, and pin those that must not be copied."""
        site, activation, around = level
        self._visible.append(level)

        def pin(objects: Iterator[tuple[Address, Any]]) -> None:
            for address, value in objects:
                if type(value) not in SCALARS:
                    self.pinned.setdefault(id(value), partial(list, ("address", site.depth, address)))

        if site.caller is None or type(site.caller.value) is not Activation:
            pin(around.given())
        if activation.point:  # `log.append(ask(...))` must go on to change the real `log`.
            pin(self._outside(level, site.at.action.paths))
        for address, value in self._outside(level, activation.routine.paths):
            if type(value) in _SHARED:
                self.pinned.setdefault(id(value), partial(_shared, site.depth, address, value))

    def _outside(self, level: _Level, paths: Any) -> Iterator[tuple[Address, Any]]:
        """A `self` that is stored by value in the caller is no more outside than any other argument."""
        origin, routine = level.activation.origin, level.activation.routine
        has_self = origin.is_method and id(origin.args[0]) in self.pinned
        return level.surroundings.mentioned(path for path in paths if has_self or path[0] not in routine.parameters)

    def _locals(self, level: _Level) -> Parts:
        activation = level.activation
        self.pinned.update({id(block): partial(_block, block) for block in activation.blocks})
        if not any(level is seen for seen in self._visible):
            self._reveal(level)
        statement = statement_at(level.site.at)
        live, bound = activation.live(statement) if statement else (), activation.bound()
        values, states = dict.fromkeys(activation.cells), ""
        for name, cell in activation.cells.items():
            if name not in bound:
                states += DEAD if name in activation.missing else UNBOUND
            elif name in live or id(cell) in self._captured:
                value = bound[name]
                is_text = type(value) in SCALARS and id(value) in self._recipes
                values[name] = _Text(self._recipes[id(value)]) if is_text else value
                states += STORED
            else:
                self._left_out.add(id(cell))
                states += STORED if statement and name in statement.deleted else DEAD
        progress = None
        if activation.point and statement:
            progress = [statement.shape, activation.point, activation.suspensions]
            progress += [activation.temporaries, activation.callee]
        return ["locals", level.site.depth, values, states, list(activation.blocks), progress]

    def _cell(self, cell: CellType) -> Parts:
        for site, activation, _ in self._levels:
            for name, own in activation.cells.items():
                if own is cell:
                    self._captured[id(cell)] = cell
                    return ["local", site.depth, name]
        for site, activation, _ in self._visible:
            function = activation.function
            for name, own in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                if own is cell:
                    return ["free", site.depth, name]
        with suppress(ValueError):
            return ["cell", cell.cell_contents]
        return ["cell"]

    def _ours(self, value: Any) -> Parts | None:
        if type(value) is Cursor:  # That of a comprehension.
            return _block(value)
        if type(value) is Context or type(value) is KeptContext:
            return ["context", value.i, dict(value.loops), value.branch, value.run_id, value.key]
        if type(value) is _Text:
            return _resource(value.recipe)
        return ["ask"] if value is ask else None

    def _named(self, value: Any) -> Parts | None:
        """Describe a module, or a function or a class by its name. The flow's own module may be `__main__` or not."""
        if type(value) is ModuleType:
            return self._addressed(value) or (["module", value.__name__] if value.__name__ in sys.modules else None)
        if value is ...:
            return ["name", "builtins:Ellipsis"]
        is_class = issubclass(type(value), type)
        if not is_class and not issubclass(type(value), FunctionType | BuiltinMethodType | Compiled):
            return None
        name = value.__qualname__
        for site, _, around in self._visible:
            if "." not in name and around.function.__globals__.get(name) is value and around.at((name,)) is value:
                return ["address", site.depth, (name,)]
        if loaded(f"{value.__module__}:{name}") is value:
            return self._addressed(value) or ["name", f"{value.__module__}:{name}"]
        makers = [level.activation.function.__qualname__ for level in self._levels]
        if is_class and not any(name.startswith(f"{maker}.<locals>.") for maker in makers):
            return self._addressed(value) or ["class", generics.address_of(value)]
        return None

    def _made_by_a_flow(self, value: Any) -> Parts | None:
        for site, activation, _ in self._visible if type(value) is FunctionType else ():
            if parts := _closure(value, activation.origin.target, ["flow", site.depth]):
                return parts
        return None

    def _addressed(self, value: Any) -> Parts | None:
        if id(value) in self._addresses:
            depth, address = self._addresses[id(value)]
            if any(site.depth == depth and around.at(address) is value for site, _, around in self._visible):
                return ["address", depth, address]
        if _composed(value) is not None:
            return None  # These are made afresh too often to search for each.
        for site, _, around in self._visible:
            address = around.search().get(id(value), ())
            if address and around.at(address) is value:
                self._addresses[id(value)] = site.depth, address
                return ["address", site.depth, address]
        return None


class _Text:
    """Stands for a resource that is text, which the encoder would store unasked."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe


def _block(block: Block) -> Parts:
    if type(block) is Pending:
        return ["pending", block.why, block.value, block.name]
    if type(block) is Cursor and type(block.value) is _RANGE_ITERATOR:  # The commonest, so it has the least parts.
        _, (numbers,), index = block.value.__reduce__()
        left = numbers[index:]
        return ["range", left.start, left.stop, left.step, block.line]
    return ["cursor" if type(block) is Cursor else "subject", block.value, block.line]


def _resource(recipe: Recipe) -> Parts:
    return ["resource", recipe.factory, recipe.args, dict(recipe.kwargs)]


def _shared(depth: int, address: Address, value: Any) -> Parts:
    return ["shared", depth, address, value.copy()]


def _exception(error: BaseException) -> Parts:
    """All is kept but the traceback."""
    fields = {}
    for base in type(error).__mro__:
        for name, member in vars(base).items():
            if type(member) is MemberDescriptorType and not name.startswith("__"):
                with suppress(AttributeError):
                    fields[name] = member.__get__(error)
    fields = {name: value for name, value in fields.items() if value is not None}
    chain = [error.__cause__, error.__context__, error.__suppress_context__]
    return ["exception", {RAISED: [type(error), error.args, fields, dict(vars(error)), *chain]}]


def _composed(value: Any) -> Parts | None:
    """Describe an object that is put together from others."""
    kind = type(value)
    if kind is partial:
        return ["partial", value.func, value.args, value.keywords]
    if kind is MethodType:
        owner = value.__self__
        for base in (*type(owner).__mro__, *(owner.__mro__ if isinstance(owner, type) else ())):
            for name, member in vars(base).items():
                if value.__func__ is (member.__func__ if type(member) is classmethod else member):
                    return ["method", owner, base.__qualname__, name]
    if kind in (MethodType, BuiltinMethodType) and type(value.__self__) not in (ModuleType, type(None)):
        return ["method", value.__self__, None, value.__name__]
    if kind is itertools.count:  # It alone cannot be asked where it stands, from Python 3.14 on.
        numbers = repr(value).removeprefix("count(").removesuffix(")").split(", ")
        with suppress(ValueError):
            return ["count", *[float(number) if "." in number else int(number) for number in numbers]]
    elif isinstance(value, Iterator) and kind.__module__ in ("builtins", "collections", "_collections"):
        with suppress(TypeError):
            reduced: Any = value.__reduce__()
            maker, arguments, *state = reduced
            return ["iterator", maker.__name__, [*map(sequence_of, arguments)], state]
    elif (origin := get_origin(value)) is not None:
        return ["subscript", origin, get_args(value)]
    elif kind.__module__ == "typing" and loaded(name := f"typing:{attribute(value, '_name')}") is value:
        return ["name", name]
    return None


def _made_by_a_helper(value: Any) -> Parts | None:
    if type(value) is not FunctionType or ".<locals>." not in value.__code__.co_qualname:
        return None
    name = f"{value.__globals__.get('__name__')}:{value.__code__.co_qualname.partition('.<locals>.')[0]}"
    maker = loaded(name)
    return _closure(value, maker, ["helper", maker]) if isinstance(maker, FunctionType | Compiled) else None


def _closure(func: FunctionType, maker: Any, home: Parts) -> Parts | None:
    code = func.__code__
    same_name = namesakes(maker, code.co_qualname)
    if code not in same_name:
        return None
    cells = dict(zip(code.co_freevars, func.__closure__ or (), strict=True))
    names = [func.__name__, func.__qualname__, func.__doc__]
    rest = [func.__defaults__, func.__kwdefaults__, dict(func.__annotations__), dict(vars(func))]
    return ["closure", *home, code.co_qualname, same_name.index(code), len(same_name), cells, *names, *rest]


def explain(problem: Unstorable, token: Token, values: list[Any]) -> CodecError | None:
    """Return the error for a fault in the locals of a flow, if that is where it is; or raise `Postponed`."""
    steps = [index for index, _ in problem.trail]
    if len(steps) < 3 or steps[0] != 0 or type(activation := values[steps[1]]) is not Activation:
        return None
    site = next(site for site in token.sites() if site.value is activation)
    position, flow = site.at.node.position, activation.routine.name
    assert position is not None
    culprit = problem.culprit
    if steps[2] == 2:
        name = list(activation.cells)[steps[3] // 2]
        lines = activation.routine.bound_at.get(name, (position.line,))
        line = max((line for line in lines if line < position.line), default=lines[0])
        inside = "".join(step for _, step in problem.trail[4:24])
        if inside == "" and culprit is not None and "codec={" in problem.fault and "encrypted" not in problem.fault:
            codec = problem.fault[problem.fault.index("codec={") :]
            problem.fault = (
                f"{reprlib.repr(culprit)} is a {type(culprit).__qualname__}, which has no stored form. To have it made "
                f"again on resume, write `{name} = dataflow.resource(factory, ...)`; to store it, give {codec}"
            )
        else:
            problem.fault += " What is made by `dataflow.resource(factory, ...)` is made again on resume instead."
        subject = (
            f"the local `{name}{inside}` of `{flow}` ({position.path}:{line}), which is live at line {position.line}"
        )
    elif steps[2] == 4:
        subject = f"what the statement around {position} loops over, matches, handles or returns, in `{flow}`"
    else:
        subject = f"what the statement at {position} has evaluated so far, in `{flow}`"
    error = CodecError(f"cannot store {subject}: {problem.fault}")
    error.__cause__ = problem.__cause__
    is_raised = any(step == f"[{RAISED!r}]" for _, step in problem.trail)
    if is_raised or steps[2] == 5:
        is_handling = any(type(one.value) is Activation and one.value.handled is not None for one in token.sites())
        raise Postponed(error, is_brief=is_handling or steps[2] == 5)
    return error
