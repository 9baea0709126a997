"""Rebuild what `saving` described, by way of the code that a run is resumed with."""

from __future__ import annotations

import itertools
import logging
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial, reduce
from importlib import import_module
from operator import or_
from types import CellType, FunctionType, UnionType
from typing import Any

from dataflow.errors import CodecError, ResumeError
from dataflow.graph import Position
from dataflow.graph.callees import Callee, Compiled, callee_of
from dataflow.graph.shapes import Structured
from dataflow.runtime.checkpoints import exceptions
from dataflow.runtime.checkpoints.composites import named
from dataflow.runtime.checkpoints.contexts import KeptContext
from dataflow.runtime.flows.activation import Activation
from dataflow.runtime.flows.addresses import MISSING, Address, Environment, follow, spelled
from dataflow.runtime.flows.ask import ask
from dataflow.runtime.flows.blocks import Block, Cursor, Pending, iterator_of
from dataflow.runtime.flows.closures import namesakes
from dataflow.runtime.flows.descriptions import DEAD, RAISED, STORED
from dataflow.runtime.flows.resources import Recipe, as_they_were
from dataflow.runtime.state.program import LinkedNode, Program, describe
from dataflow.runtime.state.run_state import RunState
from dataflow.runtime.state.serialization import CALLS, NODE, Dump, Structures, called_by, link
from dataflow.runtime.state.tokens import Branch
from dataflow.runtime.state_protocol import state_methods
from dataflow.runtime.upgrades.upgrader import Upgrader
from dataflow.store.values import generics
from dataflow.store.values.classes import remember_class
from dataflow.store.values.codec import Tree, decode
from dataflow.store.values.forms import Codec

_ITERATORS: dict[str, Callable[..., Any]] = {
    **{maker.__name__: maker for maker in (reversed, enumerate, zip, map, filter)},
    **{maker.__name__: maker for maker in (type(iter(deque([0]))), type(reversed(deque([0]))))},
    "iter": lambda *given: iterator_of(*given) if len(given) == 1 else iter(*given),
}


class Placeholder:
    """Stands for what only the user's code can give, in a run that is only being read."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self._name = name
        self.make = cache(make)

    def __repr__(self) -> str:
        return f"<{self._name}>"


@dataclass
class _Call:
    """One open call. Its parts are found as they are needed, by which time its callers' locals are loaded."""

    node: str
    digest: str | None = None
    callee: Callee | None = None
    program: Program | None = None
    activation: Activation | None = None
    cells: dict[str, CellType] | None = None


class Loader:
    """Decodes the tokens of one run. Only if it `runs_code` does it make resources, or read a property.

    With an `upgrader`, values are rebuilt for the code as it is, while the dumps still name the nodes as they were.
    """

    def __init__(
        self, run: RunState, codec: Codec, structures: Structures, upgrader: Upgrader | None, *, runs_code: bool = False
    ) -> None:
        self._upgrader = upgrader
        self._renamed = {} if upgrader is None else upgrader.upgrade.renamed
        self._run, self._codec, self._structures, self._runs_code = run, codec, structures, runs_code
        self._calls: list[_Call] = []
        self._classes: list[type] = []  # Nothing else may hold those that flows have made, until their values do.
        self.has_externals = False

    def dumps(self, trees: Mapping[Branch, Tree]) -> dict[Branch, Dump]:
        stacks: dict[Branch, list[_Call]] = {}
        found = {}
        for branch, tree in sorted(trees.items()):
            if branch:
                *callers, forked = stacks[branch[:-1]]
                first = _Call(
                    tree[NODE], forked.digest, forked.callee, self._program(len(callers), stacks[branch[:-1]])
                )
            else:
                func = getattr(self._run.graph.nodes[self._run.graph.start].action, "func", None)
                callers, first = [], _Call(tree[NODE], None, callee_of(func), self._run.program)
            places = decode(tree[CALLS], {}) if len(tree) > CALLS else []
            self._calls = stacks[branch] = [*callers, first, *(_Call(node, digest) for node, *_, digest in places)]
            found[branch] = decode(tree, self._codec, external=self._build)
            self._program(len(self._calls) - 1)
        return found

    def _program(self, level: int, calls: Sequence[_Call] = ()) -> Program:
        calls = calls or self._calls
        call = calls[level]
        if call.program is None:
            caller = calls[level - 1]
            at = self._linked_node(caller, self._program(level - 1, calls))
            if caller.activation is not None and type(caller.activation.callee) is Placeholder:
                caller.activation.callee = caller.activation.callee.make()
            call.callee = called_by(at, caller.activation)
            assert call.digest is not None
            if self._upgrader is None:
                call.program = link(self._run, at, call.callee, call.digest, self._structures)
            else:
                call.program = self._run.link(call.callee, at)
                self._linked_node(call, call.program)
        return call.program

    def _linked_node(self, call: _Call, program: Program) -> LinkedNode:
        if self._upgrader is None:
            return program.nodes[call.node]
        return self._upgrader.linked_node(call.digest, program, call.node)

    def _rename(self, name: Any) -> Any:
        return self._renamed.get(name, name) if type(name) is str else name

    def _callee(self, level: int) -> Callee:
        self._program(level)
        callee = self._calls[level].callee
        assert callee is not None
        return callee

    def _build(self, parts: list[Any]) -> Any:
        self.has_externals = True
        build = getattr(self, f"_load_{parts[0]}", None)
        if build is None:
            raise CodecError(f"the run holds a value of the kind {parts[0]!r}, which this dataflow lacks. Upgrade it.")
        return build(*parts[1:])

    def _load_locals(
        self, level: int, values: dict[str, Any], states: str, blocks: list[Block], progress: tuple[Any, ...] | None
    ) -> Activation:
        call = self._calls[level]
        activation = call.activation = Activation(self._callee(level), call.cells)
        call.cells = activation.cells
        held = dict(zip(values, states, strict=True))
        activation.assign({name: values[name] for name in activation.cells if held.get(name) == STORED})
        activation.missing = {name for name in activation.cells if held.get(name, DEAD) == DEAD}
        activation.blocks = blocks
        if self._upgrader is not None:
            self._upgrader.held[id(activation)] = {name: values[name] for name in values if held[name] == STORED}
        at = self._linked_node(call, self._program(level))
        if progress is not None:
            shape, activation.point, activation.suspensions, activation.temporaries, activation.callee = progress
            if shape != at.action.shape:
                raise _changed(f"it stands in the middle of {describe(at.node)}, whose form has changed")
        return activation

    def _load_local(self, level: int, name: str) -> CellType:
        call = self._calls[level]
        call.cells = call.cells if call.cells is not None else {}
        return call.cells.setdefault(name, CellType())

    def _load_free(self, level: int, name: str) -> CellType:
        function = Environment(self._callee(level)).function
        if name not in function.__code__.co_freevars:
            raise _changed(f"it holds a function that uses the variable `{name}` around `{function.__name__}`")
        cell: CellType = function.__closure__[function.__code__.co_freevars.index(name)]
        return cell

    def _load_cell(self, *contents: Any) -> CellType:
        return CellType(*contents)

    def _load_pending(self, why: str, value: Any, name: str | None) -> Pending:
        return Pending(why, value, name)

    def _load_cursor(self, iterator: Any, line: int) -> Cursor:
        return Cursor(iterator, line)

    def _load_range(self, start: int, stop: int, step: int, line: int) -> Cursor:
        return Cursor(iter(range(start, stop, step)), line)

    def _load_subject(self, value: Any, line: int) -> Block:
        return Block(value, line)

    def _load_context(self, *fields: Any) -> KeptContext:
        return KeptContext(*fields)

    def _load_ask(self) -> Any:
        return ask

    def _load_address(self, level: int, address: Address) -> Any:
        around = Environment(self._callee(level))
        if around.at(renamed := tuple(map(self._rename, address))) is not MISSING:
            address = renamed
        name = spelled(address)

        def find() -> Any:
            found = around.at(address, runs_code=True)
            if found is MISSING:
                raise _changed(f"it holds the object that `{around.routine.name}` found as `{name}`, and there is none")
            return found

        found = around.at(address)
        is_lost = around.at(address[:1]) is MISSING
        return found if found is not MISSING else find() if self._runs_code or is_lost else Placeholder(name, find)

    def _load_deps(self, _: None, steps: Address) -> Any:
        name = spelled(("deps", *steps))

        def find() -> Any:
            found = MISSING if self._run.deps is None else follow(self._run.deps, steps, runs_code=True)
            if found is MISSING:
                raise ResumeError(f"the run holds `context().{name}`, which is never stored. Give deps= again.")
            return found

        return find() if self._runs_code else Placeholder(name, find)

    def _load_part(self, resource: Any, steps: Address) -> Any:
        name = spelled(("resource", *steps))

        def find() -> Any:
            found = follow(_made(resource), steps, runs_code=True)
            if found is MISSING:
                raise _changed(f"it holds `{name}`, which the resource has not got when it is made again")
            return found

        return find() if self._runs_code else Placeholder(name, find)

    def _load_shared(self, place: list[Any], stored: Any) -> Any:
        """Be one object with what is found outside again, if that loses nothing."""
        with suppress(Exception):
            found = self._build(place)
            if type(found) is type(stored) and (found == stored or vars(found) == vars(stored)):
                return found
        return stored

    def _load_resource(
        self, factory: Any, args: tuple[Any, ...], kwargs: dict[str, Any], cells: Any, *state: Tree
    ) -> Any:
        def make() -> Any:
            with as_they_were(cells):
                made = _made(factory)(*map(_made, args), **{name: _made(value) for name, value in kwargs.items()})
            if saved and (methods := state_methods(made)):
                methods[1](*saved)
            self._run.resources.add(made, Recipe(factory, args, kwargs, cells))
            return made

        saved = [decode(tree, self._codec) for tree in state]
        if not self._runs_code:
            return Placeholder(f"resource {getattr(factory, '__name__', factory)}", make)
        try:
            return make()
        except Exception as error:
            name = getattr(factory, "__qualname__", factory)
            raise ResumeError(f"a resource cannot be made again: {name} raised {error!r}") from error

    def _load_progress(self, *progress: Any) -> tuple[Any, ...]:
        return progress

    def _load_prelude(self, level: int, modules: list[str], classes: list[str]) -> int:
        """Do again those `import` and `class` statements of the flow's own that it had done."""
        around = Environment(self._callee(level))
        for name in (name for name in around.modules() if name in modules):
            with suppress(ImportError):  # It matters only if something of it is held, which then says so.
                import_module(name)
        scratch = Activation(around.callee)
        imported = {name: around.at((name,)) for name in around.routine.imports}
        scratch.assign({name: value for name, value in imported.items() if value is not MISSING})
        for name, code in around.routine.classes.items():
            if name in classes and scratch.call(code) is None:
                self._classes.append(made := scratch.bound()[name])
                remember_class(made)
        return level

    def _load_module(self, name: str) -> Any:
        if name not in sys.modules:
            raise CodecError(f"the run holds the module {name}, which is not loaded. Import it first.")
        return sys.modules[name]

    def _load_name(self, name: str) -> Any:
        module, _, path = self._rename(name).partition(":")
        if (found := named(f"{module}:{'.'.join(map(self._rename, path.split('.')))}") or named(name)) is None:
            raise CodecError(f"the run holds {name}, and nothing of that name is loaded. Import its module first.")
        return found

    def _load_class(self, address: str) -> type:
        return generics.class_at(address)

    def _load_subscript(self, origin: Any, arguments: tuple[Any, ...]) -> Any:
        return (
            reduce(or_, arguments)
            if origin is UnionType
            else origin[arguments[0] if len(arguments) == 1 else arguments]
        )

    def _load_partial(self, func: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if type(func) is Placeholder:
            return Placeholder(f"partial of {func!r}", lambda: partial(func.make(), *args, **keywords))
        return partial(func, *args, **keywords)

    def _load_method(self, owner: Any, home: str | None, name: str) -> Any:
        if type(owner) is Placeholder:
            return Placeholder(f"{name} of {owner!r}", lambda: self._load_method(owner.make(), home, name))
        name = self._rename(name) if hasattr(type(owner), self._rename(name)) else name
        for base in type(owner).__mro__:
            if base.__qualname__ == home and name in vars(base):
                return vars(base)[name].__get__(owner, type(owner))
        return getattr(owner, name)

    def _load_count(self, *numbers: float) -> Any:
        return itertools.count(*numbers)

    def _load_iterator(self, maker: str, arguments: list[Any], state: list[Any]) -> Any:
        if any(type(one) is Placeholder for one in arguments):
            return Placeholder("iterator", lambda: self._load_iterator(maker, [*map(_made, arguments)], state))
        iterator = _ITERATORS[maker](*arguments)
        if state and state[0] is not None:
            iterator.__setstate__(*state)
        return iterator

    def _load_exception(self, held: dict[str, list[Any]]) -> BaseException:
        kind, *rest = held[RAISED]
        return exceptions.build([_made(kind), *rest])

    def _load_omitted(self, kind: str) -> exceptions.Omitted:
        return exceptions.Omitted(kind)

    def _load_match(self, pattern: Any, text: Any, start: int, end: int) -> Any:
        return pattern.match(text, start, end)

    def _load_logger(self, name: str | None) -> logging.Logger:
        return logging.getLogger(name)

    def _load_pipeline(self, kind: Any, position: tuple[Any, ...] | None, settings: dict[str, Any]) -> Structured:
        kind = _made(kind)
        if not issubclass(kind, Structured):
            raise CodecError(f"the run holds a {kind.__qualname__} as a pipeline, which that class is not")
        pipeline: Structured = object.__new__(kind)
        vars(pipeline).update(settings, _position=position and Position(*position))
        return pipeline

    def _load_flow(self, level: int, func: FunctionType) -> Compiled:
        maker = self._callee(level).target
        assert isinstance(maker, Compiled)
        return maker._compiled(func)

    def _load_closure(
        self, home: str, maker: Any, name: str, index: int, count: int, cells: dict[str, CellType], *rest: Any
    ) -> FunctionType:
        maker = self._callee(maker).target if home == "flow" else maker
        same_name = namesakes(maker, ".".join(map(self._rename, name.split(".")))) or namesakes(maker, name)
        if len(same_name) != count or not cells.keys() >= set(same_name[index].co_freevars):
            raise _changed(
                f"it holds the function `{name}`, which is gone, has a new namesake, or uses other variables"
            )
        code, space = same_name[index], (maker.__wrapped__ if isinstance(maker, Compiled) else maker).__globals__
        func = FunctionType(code, space, None, None, tuple(cells[name] for name in code.co_freevars))
        func.__name__, func.__qualname__, func.__doc__, func.__defaults__, func.__kwdefaults__ = rest[:5]
        func.__annotations__, func.__dict__ = rest[5:]
        return func


def _made(value: Any) -> Any:
    return value.make() if type(value) is Placeholder else value


def _changed(fault: str) -> ResumeError:
    return ResumeError(
        f"the run does not fit the code: {fault}. Resume with that part as it was or, if it only has another name, "
        "with upgrade=Upgrade(renamed={old: new}), or --renamed OLD=NEW."
    )
