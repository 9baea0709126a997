"""One call of a flow: its locals, its open blocks, and how far its statement has got. It is the token's value.

The code of a statement calls the methods in the second half of the class.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any, NoReturn

from dataflow.graph.callees import Callee, Compiled, callee_of
from dataflow.graph.statements import Enter, Routine, Statement
from dataflow.runtime.flows.arguments import Args
from dataflow.runtime.flows.ask import CannotPause, ask, question_of
from dataflow.runtime.flows.blocks import Block, Cursor, Manager, Pending, is_positioned, iterator_of
from dataflow.runtime.signals import reraise
from dataflow.runtime.state_protocol import has_state

_UNBOUND_FREE = "cannot access free variable"
_CANNOT_PAUSE = (
    "cannot pause, as the flow was called directly, and not by a run or by one of a flow's own statements. "
    "Use `run = dataflow.run(flow, x)`, then `dataflow.resume(flow, run, answer=...)`."
)


class Suspension(BaseException):
    """Unwinds a statement that has come to a call of `ask`, of a flow or of a pipeline."""

    def __init__(self, point: int, func: Any, args: Args) -> None:
        self.point, self.func, self.given = point, func, args


def routine_of(flow: Compiled) -> Routine:
    graph = flow._graph
    enter = graph.nodes[graph.start].action
    assert isinstance(enter, Enter)
    return enter.routine


def activate(callee: Callee, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Activation:
    """Bind the arguments of a call. Wrong ones raise what Python would."""
    activation = Activation(callee)
    function, routine = activation.function, activation.routine
    binder = FunctionType(routine.binder, function.__globals__, function.__name__, function.__defaults__)
    binder.__kwdefaults__, binder.__qualname__ = function.__kwdefaults__, function.__qualname__
    values = binder(*callee.args, *args, **{**callee.kwargs, **kwargs})
    activation.assign(dict(zip(routine.parameters, values, strict=True)))
    return activation


def activate_on(callee: Callee, x: Any) -> Activation:
    return activate(callee, x.args, x.kwargs) if type(x) is Args else activate(callee, (x,), {})


class Activation:
    """A statement that is suspended goes on from `point`, with its `temporaries`; it waits for `callee`.

    Attributes:
        statement: The one that it has come to last, if any since it was made or loaded.
        suspensions: How often the statement has been suspended, which tells its questions apart.
        leaving: How control is leaving, between a jump and the block that it comes to.
        inherited: The exception that the flow's caller is handling.
        missing: Locals that the checkpoint that this was loaded from has nothing for.
        stateful: The objects with a state of their own that it has called, by id.
        can_pause: False in a direct call.
    """

    __slots__ = (
        *("_closure", "blocks", "callee", "can_pause", "cells", "function", "inherited", "leaving", "missing"),
        *("origin", "point", "routine", "stateful", "statement", "suspensions", "temporaries"),
    )

    def __init__(self, origin: Callee, cells: Mapping[str, CellType] | None = None) -> None:
        assert isinstance(origin.target, Compiled)
        self.origin = origin
        self.function = function = origin.target.__wrapped__
        self.routine = routine = routine_of(origin.target)
        self.cells = {name: CellType() for name in routine.variables} | dict(cells or {})
        known = self.cells | dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self._closure = tuple([known[name] if name in known else CellType() for name in routine.free])
        self.blocks: list[Block] = []
        self.temporaries: dict[int, Any] = {}
        self.point = self.suspensions = 0
        self.statement: Statement | None = None
        self.callee: Any = None
        self.leaving: Pending | None = None
        self.inherited: BaseException | None = None
        self.missing: set[str] = set()
        self.stateful: dict[int, Any] = {}
        self.can_pause = True

    def bound(self, names: Iterable[str] | None = None) -> dict[str, Any]:
        """Return the locals that have a value, or those of them among `names`."""
        found = {}
        wanted = self.cells if names is None else set(names)
        for name, cell in self.cells.items():
            if name in wanted:
                try:
                    found[name] = cell.cell_contents
                except ValueError:
                    continue
        return found

    def live(self, statement: Statement) -> frozenset[str]:
        return statement.live | statement.midway if self.point else statement.live

    def assign(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.cells[name].cell_contents = value
        self.missing.difference_update(values)

    def unbind(self, name: str) -> None:
        with suppress(ValueError):
            del self.cells[name].cell_contents

    @property
    def hold(self) -> int | None:
        """The index of the outermost block that cannot be stored."""
        for index, block in enumerate(self.blocks):
            if block.holds:
                return index
        return None

    @property
    def handled(self) -> BaseException | None:
        """What `sys.exception()` is here."""
        for block in reversed(self.blocks):
            if type(block) is Pending and block.why == "raise":
                error: BaseException = block.value
                return error
        return self.inherited

    def call(self, code: CodeType, point: int | None = None) -> Any:
        """Call a statement's code."""
        statement = FunctionType(code, self.function.__globals__, None, None, self._closure)
        return statement(self, self.temporaries, self.point if point is None else point)

    def arrive(self, statement: Statement) -> None:
        """Close and open blocks for the next statement."""
        if self.temporaries or self.suspensions:
            self.temporaries, self.point, self.suspensions, self.callee = {}, 0, 0, None
        self.statement = statement
        self.close(statement.depth - statement.opens)
        if statement.opens:
            self.blocks.append(self.leaving or Pending("next"))
        self.leaving = None

    def close(self, depth: int) -> None:
        while len(self.blocks) > depth:
            block = self.blocks.pop()
            if type(block) is Pending and block.name in self.cells:
                self.unbind(block.name)

    def save(self) -> Callable[[], None]:
        """Return what puts the activation back as it is now. The objects in it are not copied."""
        values, blocks, temporaries = self.bound(), list(self.blocks), dict(self.temporaries)
        progress = self.statement, self.point, self.suspensions, self.callee

        def restore() -> None:
            for name in self.cells.keys() - values.keys():
                self.unbind(name)
            self.assign(values)
            self.blocks, self.temporaries, self.leaving = list(blocks), dict(temporaries), None
            self.statement, self.point, self.suspensions, self.callee = progress

        return restore

    def __repr__(self) -> str:
        return f"<locals of {self.routine.name}: {self.bound()!r}>"

    # What follows is called by statements.

    anything = BaseException

    def gate(self, point: int, func: Any, is_awaited: bool = False) -> Any:
        """Return what a statement is to call in place of `func`: itself, unless the run must take the call over."""
        if func is ask:
            return partial(self._ask, point)
        owner = func.__self__ if type(func) is MethodType else func
        if has_state(type(owner)):
            self.stateful[id(owner)] = owner
        callee = callee_of(func)
        if callee is None:
            return func
        target, is_held = callee.target, self.hold is not None
        if isinstance(target, Compiled):
            if is_held or routine_of(target).is_async != is_awaited:
                return func
        elif is_held or not self.can_pause:
            return partial(target._awaited, *callee.args, **callee.kwargs) if is_awaited else func
        return partial(_suspend, point, func)

    def _ask(self, point: int, /, *args: Any, **kwargs: Any) -> NoReturn:
        question, hold = question_of(*args, **kwargs), self.hold
        if hold is None and self.can_pause:
            raise Suspension(point, ask, Args(question))
        frame = sys._getframe(1)
        fault = _CANNOT_PAUSE if hold is None else _held_by(self.blocks[hold])
        raise CannotPause(f"`ask` in `{self.routine.name}` ({frame.f_code.co_filename}:{frame.f_lineno}) {fault}")

    def in_frame(self, func: Any) -> Any:
        """Return what to call, with no arguments, for a builtin that would look at the statement's own frame."""
        if func is super:
            return self._super
        if func is locals or func is vars:
            return self._locals
        return (lambda: sorted(self._locals())) if func is dir else func

    def _locals(self) -> dict[str, Any]:
        found = self.bound()
        for name, cell in zip(self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True):
            with suppress(ValueError):
                found[name] = cell.cell_contents
        return found

    def _super(self) -> Any:
        known, code = self._locals(), self.function.__code__
        if not code.co_argcount:
            raise RuntimeError("super(): no arguments")
        if self.routine.parameters[0] not in known:
            raise RuntimeError("super(): arg[0] deleted")
        if "__class__" not in known:
            raise RuntimeError("super(): __class__ cell not found")
        return super(known["__class__"], known[self.routine.parameters[0]])

    def caught(self) -> BaseException:
        """Return what the statement raised. To it the locals are free variables, and Python's message says so."""
        error = sys.exception()
        assert error is not None
        trace = error.__traceback__
        is_here = type(error) is NameError and trace is not None and trace.tb_next is None and error is not self.handled
        if not is_here or not str(error).startswith(_UNBOUND_FREE) or getattr(error, "name", None) not in self.cells:
            return error
        if sys.version_info < (3, 12) and any(type(one) is Cursor for one in self.temporaries.values()):
            return error  # Until then a comprehension is a function, to which they are free too.
        name = getattr(error, "name", None)
        unbound = UnboundLocalError(f"cannot access local variable '{name}' where it is not associated with a value")
        unbound.__context__ = error.__context__
        return unbound.with_traceback(trace)

    def raise_if_unbound(self) -> None:
        if (error := self.caught()) is not sys.exception():
            self.temporaries[0] = error, error.__traceback__
            reraise(error)

    def retrace(self) -> None:
        """Take out of that error's traceback the frames that raised it."""
        error, trace = self.temporaries.pop(0)
        error.__traceback__ = trace

    def drop(self, *keys: int) -> None:
        for key in keys:
            self.temporaries.pop(key, None)

    def leave(self, why: str, value: Any) -> None:
        self.leaving = Pending(why, value)

    def hold_on(self) -> None:
        """Make all that the statement calls a part of its one step."""
        self.blocks.append(Block(None, holds=True))

    def go_on(self, remembered: tuple[str, ...]) -> str:
        """Leave the innermost block as control was leaving when it was opened. Only some ways matter further on."""
        block = self.blocks[-1]
        assert isinstance(block, Pending)
        self.leaving = block if block.why in remembered else None
        return block.why

    def handle(self, kind: Any, name: str | None) -> bool:
        """Return whether an `except` clause takes the pending exception, and bind its name if so."""
        block = self.blocks[-1]
        assert isinstance(block, Pending)
        try:
            raise
        except kind:
            if block.is_fatal:
                return False
        except BaseException:
            return False
        self.blocks[-1] = Pending("raise", block.value, name)
        if name in self.cells:
            self.assign({name: block.value})
        elif name is not None:
            self._bind_outside(name, block.value)
        return True

    def _bind_outside(self, name: str, value: Any) -> None:
        free = self.function.__code__.co_freevars
        if name in free:
            (self.function.__closure__ or ())[free.index(name)].cell_contents = value
        else:
            self.function.__globals__[name] = value

    def cursor(self, items: Any) -> Cursor:
        return Cursor(iterator_of(items))

    def iterate(self, items: Any, line: int, is_async: bool) -> None:
        if is_async and not hasattr(type(items), "__aiter__"):
            raise TypeError(f"'async for' requires an object with __aiter__ method, got {type(items).__name__}")
        iterator = aiter(items) if is_async else iterator_of(items)
        self.blocks.append(Cursor(iterator, line, holds=not is_positioned(iterator)))

    def match(self, subject: Any) -> None:
        self.blocks.append(Block(subject))

    def enter(self, manager: Any, line: int) -> None:
        enter, exit = _special(manager, "__enter__"), _special(manager, "__exit__")
        if enter is None or exit is None:
            with manager:  # For Python's own error.
                return
        self.blocks.append(Manager(enter(), line, exit))

    async def enter_async(self, manager: Any, line: int) -> None:
        enter, exit = _special(manager, "__aenter__"), _special(manager, "__aexit__")
        if enter is None or exit is None:
            async with manager:
                return
        self.blocks.append(Manager(await enter(), line, exit))

    def exit(self) -> bool:
        """Tell a context manager that its block has ended. Return false if an exception is to go on."""
        return self._is_over(self._exit())

    async def exit_async(self) -> bool:
        return self._is_over(await self._exit())

    def _exit(self) -> Any:
        manager, pending = self.blocks[-2:]
        assert isinstance(manager, Manager) and isinstance(pending, Pending)
        error = pending.value
        return manager.exit(*((type(error), error, error.__traceback__) if pending.why == "raise" else [None] * 3))

    def _is_over(self, is_swallowed: Any) -> bool:
        pending = self.blocks[-1]
        assert isinstance(pending, Pending)
        if pending.why != "raise":
            return True
        if not is_swallowed or pending.is_fatal:
            return False
        self.blocks[-1] = Pending("next")
        return True


def _suspend(point: int, func: Any, /, *args: Any, **kwargs: Any) -> NoReturn:
    raise Suspension(point, func, Args(*args, **kwargs))


def _special(value: Any, name: str) -> Any:
    """Look a method up as Python does for its own use: on the class alone."""
    for base in type(value).__mro__:
        if name in vars(base):
            found = vars(base)[name]
            return found.__get__(value, type(value)) if hasattr(type(found), "__get__") else found
    return None


def _held_by(block: Block) -> str:
    if type(block) is Manager:
        return f"cannot pause inside the `with` block of line {block.line}. Ask before the block or after it."
    if type(block) is Cursor:
        return (
            f"cannot pause inside the `for` of line {block.line}, whose {type(block.value).__name__} cannot be stored. "
            "Loop over a list: `for ... in list(...)`."
        )
    return f"cannot pause while a {type(block.value).__name__} is being handled. Ask after the handler."
