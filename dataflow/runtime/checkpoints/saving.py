"""Describe, for a store, the locals of a flow and those of their values that have no stored form.

A description is a kind and some parts, which `loading` takes. A *level* counts the calls from the run's own graph. A
value is described only by way of flows whose locals are stored before it or around it, since they are loaded in order.

An object that is also found outside the checkpoint must not come back as a mere copy. What a flow is given, and what
a waiting statement is about to use, is stored by its place alone. Other data is *shared*: it is stored with its place,
and comes back as what is found there if the two are equal.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import chain
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from dataflow.graph.callees import Compiled, callee_of
from dataflow.graph.statements import Enter
from dataflow.runtime.checkpoints import exceptions
from dataflow.runtime.checkpoints.composites import (
    describe_block,
    describe_closure,
    describe_composite,
    describe_helpers_closure,
    name_of,
)
from dataflow.runtime.checkpoints.contexts import KeptContext
from dataflow.runtime.checkpoints.external_objects import Locator, Place, Region
from dataflow.runtime.checkpoints.unstorable import is_in_an_exception
from dataflow.runtime.executor.context import Context
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.flows.addresses import SCALARS, Environment, parts_of, survey
from dataflow.runtime.flows.ask import ask
from dataflow.runtime.flows.blocks import Cursor
from dataflow.runtime.flows.descriptions import DEAD, RAISED, STORED, UNBOUND, Parts
from dataflow.runtime.flows.resources import Recipe
from dataflow.runtime.state.program import statement_at
from dataflow.runtime.state.tokens import CallSite, Token
from dataflow.runtime.state_protocol import has_state, state_methods
from dataflow.store.values import generics
from dataflow.store.values.codec import Encoder, Tree, Unstorable
from dataflow.store.values.forms import Codec, form_of

_FIXED = {*SCALARS, type(iter(range(0)))}


class _Level(NamedTuple):
    site: CallSite
    activation: Activation
    environment: Environment


class _Described:
    """Stands in a description for another, which is made when the encoder comes to it."""

    def __init__(self, parts: Callable[[], Parts]) -> None:
        self.parts = parts


class Saver:
    """Encodes the successive states of one token."""

    def __init__(self, codec: Codec) -> None:
        self.pinned: dict[int, Callable[[Any], Parts]] = {}
        self._codec = codec
        self._encoder = Encoder(codec, self)
        self._locator = Locator()
        self._is_data: dict[type, bool] = {}
        self._is_of_a_flow = self._has_objects = self._omits = False
        # The cells that stored closures have, by id. Their variables are stored, live or not.
        self._captured: dict[int, CellType] = {}
        self._reset()

    def _reset(self) -> None:
        self.pinned.clear()
        self._locator.forget_surveys()
        self._levels: list[_Level] = []
        self._visible: list[_Level] = []
        self._regions: dict[Any, Region] = {}
        self._recipes: dict[int, Recipe] = {}
        self._resources: list[Region] = []
        self._left_out: set[int] = set()
        self._on_trial: set[int] = set()

    def encode(self, token: Token, dumped: Any, *, can_wait: bool) -> Tree:
        """Return the tree of a token's dump, or raise `Unstorable`.

        An exception is stored without the attributes that cannot be, unless the commit `can_wait` for its handler.
        """
        self._omits = False
        try:
            while True:
                self._prepare(token)
                try:
                    tree = self._encoder.encode(dumped)
                except Unstorable as problem:
                    is_handling = any(level.activation.handled is not None for level in self._levels)
                    if self._omits or not is_in_an_exception(problem) or (can_wait and is_handling):
                        raise
                    self._omits = True
                else:
                    if self._left_out.isdisjoint(self._captured):
                        return tree
                self._reset()
        finally:
            self._reset()

    def knows(self, value: Any) -> bool:
        return self._is_of_a_flow and self._describer(value) is not None

    def describe(self, value: Any) -> Parts:
        if id(value) in self.pinned:
            return self.pinned[id(value)](value)
        describer = self._describer(value)
        assert describer is not None
        return describer()

    def _prepare(self, token: Token) -> None:
        run = token.run
        flows = [site for site in token.sites() if type(site.value) is Activation]
        self._is_of_a_flow = bool(flows) or type(run.graph.nodes[run.graph.start].action) is Enter
        if not flows:
            return
        self._levels = [_Level(site, site.value, Environment(site.value.origin)) for site in flows]
        self.pinned.update({id(level.activation): partial(self._locals, level) for level in self._levels})
        held = (chain(one.value.bound().values(), (block.value for block in one.value.blocks)) for one in flows)
        self._has_objects = len(flows) > 1 or any(type(one) not in _FIXED for one in chain.from_iterable(held))
        self._recipes = run.resources.recipes.copy()
        self.pinned.update(dict.fromkeys(self._recipes, self._resource))
        if run.deps is not None:
            region = self._regions["deps"] = Region.inside("deps", None, run.deps)
            for place, value in region.places(self._holds_data):
                (self._pin if len(place.address) < 2 else self._share)(place, value)
        self._resources = [Region.inside("part", value, value) for value in run.resources.alive()]
        for level in self._levels:
            if token.floor is not None and level.site.depth <= token.floor.depth:
                self._reveal(level)

    def _reveal(self, level: _Level) -> None:
        """Let values be described by way of a flow."""
        site, activation, around = level
        self._visible.append(level)
        is_given_by_code = site.caller is None or type(site.caller.value) is not Activation
        for address, value in around.given() if is_given_by_code else ():
            self._pin(Place("address", site.depth, address), value)
        # What a flow's caller has given it is found by way of that caller, or is stored there.
        given = [id(value) for _, value in around.given()]
        has_given = is_given_by_code or all(key in self.pinned for key in given)
        key = id(activation.function), *(given if has_given else ())
        if key not in self._regions:  # The calls of a recursion have the same environment.
            region = self._regions[key] = Region.around(site.depth, around, has_given=has_given)
            for place, value in region.places(self._holds_data) if self._has_objects else ():
                self._share(place, value)

    def _pin(self, place: Place, value: Any) -> None:
        if type(value) not in SCALARS and id(value) not in self._recipes:
            self.pinned[id(value)] = lambda _: place.parts()

    def _share(self, place: Place, value: Any) -> None:
        if id(value) not in self.pinned and self._is_mutable_data(value):
            self.pinned[id(value)] = partial(self._shared, place)

    def _shared(self, place: Place, value: Any) -> Parts:
        for step, part in parts_of(value):
            self._share(place.then(step), part)
        return ["shared", place.parts(), copy(value)]

    def _is_mutable_data(self, value: Any) -> bool:
        kind = type(value)
        if kind not in self._is_data:
            form = None if issubclass(kind, type | FunctionType | ModuleType) else form_of(kind, self._codec)
            self._is_data[kind] = form is not None and form.mutable and not form.tag.startswith("codec ")
        return self._is_data[kind]

    def _holds_data(self, value: Any) -> bool:
        return isinstance(value, tuple) or self._is_mutable_data(value) or has_state(type(value))

    def _locate(self, value: Any) -> Place | None:
        return self._locator.locate(value, [*self._regions.values(), *self._resources])

    def _locals(self, level: _Level, activation: Activation) -> Parts:
        self._reveal(level)
        self.pinned.update({id(block): describe_block for block in activation.blocks})
        statement = statement_at(level.site.at)
        live, bound = activation.live(statement) if statement else (), activation.bound()
        values, states = dict.fromkeys(activation.cells), ""
        for name, cell in activation.cells.items():
            if name not in bound:
                states += DEAD if name in activation.missing and name not in live else UNBOUND
            elif name in live or id(cell) in self._captured:
                value = bound[name]
                # The encoder asks nothing about text, and that may be a resource too.
                is_text = type(value) in SCALARS and id(value) in self._recipes
                values[name] = _Described(partial(self._resource, value)) if is_text else value
                states += STORED
            else:
                self._left_out.add(id(cell))
                states += STORED if statement and name in statement.deleted else DEAD
        routine, depth = activation.routine, level.site.depth
        head = _Described(partial(_prelude, level)) if routine.imports or routine.classes else depth
        progress = _Described(partial(self._progress, level)) if activation.point else None
        return ["locals", head, values, states, list(activation.blocks), progress]

    def _progress(self, level: _Level) -> Parts:
        """`log.append(ask(...))` must go on to change the real `log`, unless a local has that too."""
        activation, callee = level.activation, callee_of(level.activation.callee)
        operands = [*activation.temporaries.values(), activation.callee]
        operands += [one.__self__ for one in operands if type(one) in (MethodType, BuiltinMethodType)]
        for value in chain(operands, *([callee.args, callee.kwargs.values()] if callee else ())):
            is_new = type(value) not in SCALARS and not self._encoder.has_met(value)
            if is_new and self._is_mutable_data(value) and (place := self._locate(value)):
                self._pin(place, value)
        counts = level.site.at.action.shape, activation.point, activation.suspensions
        return ["progress", *counts, activation.temporaries, activation.callee]

    def _resource(self, value: Any) -> Parts:
        recipe = self._recipes[id(value)]
        # What it is made from cannot also be found by way of it.
        inputs = [((), one) for one in (*recipe.args, *recipe.kwargs.values(), *(one for _, one in recipe.cells))]
        taken = {id(one) for _, one in survey(inputs, self._holds_data)}
        for place, part in Region.inside("part", value, value).places(self._holds_data):
            if place.address and id(part) not in taken and not self._encoder.has_met(part):
                self._share(place, part)
        methods = state_methods(value)
        # A copy, since a state often is the very objects that were just marked as the resource's.
        state = [] if methods is None else [Encoder(self._codec).encode(methods[0]())]
        return ["resource", recipe.factory, recipe.args, dict(recipe.kwargs), list(recipe.cells), *state]

    def _describer(self, value: Any) -> Callable[[], Parts] | None:
        kind = type(value)
        if kind is _Described:
            described: Callable[[], Parts] = value.parts
            return described
        if kind is CellType:
            return partial(self._cell, value)
        parts = self._ours(value) or self._named(value) or self._made_by_a_flow(value)
        composite = None if parts else describe_composite(value)
        # Methods and iterators are made afresh too often to search for each.
        if parts is None and (composite is None or (callee_of(value) and kind is not MethodType)):
            parts = place.parts() if (place := self._locate(value)) else None
        parts = parts or composite or describe_helpers_closure(value)
        return None if parts is None else lambda: parts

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
        if isinstance(value, BaseException):
            parts = exceptions.split(value, self._can_store)
            return parts and ["exception", {RAISED: parts}]
        if type(value) is exceptions.Omitted:
            return ["omitted", vars(value)["_kind"]]
        if type(value) is Cursor:  # That of a comprehension.
            return describe_block(value)
        if type(value) is Context or type(value) is KeptContext:
            return ["context", value.i, dict(value.loops), value.branch, value.run_id, value.key]
        return ["ask"] if value is ask else None

    def _can_store(self, value: Any) -> bool:
        if not self._omits or type(value) in SCALARS:
            return True
        if id(value) in self._on_trial:  # It holds itself.
            return False
        self._on_trial.add(id(value))
        try:
            Encoder(self._codec, self).encode(value)
        except Unstorable:
            return False
        finally:
            self._on_trial.remove(id(value))
        return True

    def _named(self, value: Any) -> Parts | None:
        """Describe a module, a function or a class by its name."""
        kind = type(value)
        if kind is ModuleType:
            name: str = value.__name__
            return ["module", name] if sys.modules.get(name) is value else None
        if not issubclass(kind, type | FunctionType | BuiltinMethodType | Compiled):
            return None
        name = value.__qualname__
        for region in self._regions.values():
            if region.kind == "address" and name.isidentifier() and region.at((name,)) is value:
                return ["address", region.base, (name,)]
        if not issubclass(kind, type):
            return ["name", found] if (found := name_of(value)) else None
        for _, activation, _ in self._levels:
            own = name.removeprefix(f"{activation.function.__qualname__}.<locals>.")
            if own != name and own not in activation.routine.classes:
                return None
        place = self._locate(value) if "<locals>" in name else None
        return place.parts() if place else ["class", generics.address_of(value)]

    def _made_by_a_flow(self, value: Any) -> Parts | None:
        func = value.__wrapped__ if isinstance(value, Compiled) else value
        for site, activation, _ in self._visible if type(func) is FunctionType else ():
            if parts := describe_closure(func, activation.origin.target, ["flow", site.depth]):
                return parts if func is value else ["flow", site.depth, func]
        return None


def _prelude(level: _Level) -> Parts:
    """The modules that the flow has imported, and the classes that it has made, come before any value of theirs."""
    activation = level.activation
    modules = [name for name in level.environment.modules() if name in sys.modules]
    classes = [name for name in activation.routine.classes if name in activation.missing or activation.bound([name])]
    return ["prelude", level.site.depth, modules, classes]
