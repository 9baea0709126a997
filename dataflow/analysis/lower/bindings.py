"""Load, store and delete variables, and mark each use that may find its variable unbound.

This is definite assignment, worked out while lowering: only the way back to a loop's header is not known yet.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable
from functools import partial

from dataflow.analysis.ir import Instruction, Op, Storage, Variable
from dataflow.analysis.ir.builder import Builder
from dataflow.analysis.lower.symbols import Symbols

_ALWAYS_BOUND = frozenset({*dir(builtins), "__file__", "__module__", "__qualname__"})


class Bindings:
    """Each variable of this code has a bit in `Builder.bound`. For any other, the code around is asked."""

    def __init__(self, builder: Builder, symbols: Symbols, is_bound_outside: Callable[[Variable], bool]) -> None:
        self.b = builder
        self._is_bound_outside = is_bound_outside
        self._bits: dict[Variable, int] = {}
        table = symbols.table
        self._unbound_here = table.deleted | table.caught
        self._unbound_within = table.unbound_within if builder.code.kind == "function" else set()
        for name in self._unbound_here:
            builder.maybe_deleted |= self._bit(symbols.variable(name))

    def load(self, variable: Variable) -> Instruction:
        b = self.b
        if self.is_bound(variable):
            return b.emit(Op.LOAD, (), variable)
        value = b.emit(Op.LOAD, (), variable, may_be_unbound=True)
        if variable.fallback is None:
            b.bound |= self._bit(variable)
        return value

    def store(self, variable: Variable, value: Instruction) -> None:
        self.b.emit(Op.STORE, (value,), variable)
        self.b.bound |= self._bit(variable)

    def delete(self, variable: Variable) -> None:
        bit = self._bit(variable)
        self.b.emit(Op.DELETE, (), variable, may_be_unbound=not self.b.bound & bit)
        self.b.bound &= ~bit

    def unbind(self, variable: Variable) -> None:
        """Leave a variable unbound, whether or not it was."""
        self.store(variable, self.b.const(None))
        self.b.emit(Op.DELETE, (), variable)
        self.b.bound &= ~self._bit(variable)

    def is_bound(self, variable: Variable) -> bool:
        """Whether a load here is sure to find a value."""
        if self.b.bound & self._bits.get(variable, 0):
            return True
        if variable.storage is Storage.LOCAL:
            return False
        variable = variable.fallback or variable
        if variable.storage is Storage.GLOBAL and variable.name in _ALWAYS_BOUND:
            return True
        return variable.owner is not self.b.code and self._stays_bound(0, variable)

    def from_here_on(self) -> Callable[[Variable], bool]:
        """Return a test of whether a function that is defined here is sure to find a variable bound."""
        return partial(self._stays_bound, self.b.bound)

    def _stays_bound(self, bound: int, variable: Variable) -> bool:
        if variable.owner is not self.b.code:
            return variable.name not in self._unbound_here and self._is_bound_outside(variable)
        if variable.storage is Storage.GLOBAL:
            # Assumed: a function runs once its module has bound what it reads, and no other function deletes that.
            bound |= self.b.bound
        return bool(bound & ~self.b.maybe_deleted & self._bits.get(variable, 0))

    def _bit(self, variable: Variable) -> int:
        bit = self._bits.get(variable, 0)
        if not bit and variable.owner is self.b.code and variable.name not in self._unbound_within:
            bit = self._bits[variable] = 1 << len(self._bits)
        return bit
