"""Which variable a name means, by Python's rules of scope."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from dataflow.analysis.ir import Code, Storage, Variable
from dataflow.analysis.lower.symbol_table import SymbolTable, mangle


class Enclosing(NamedTuple):
    """What a function sees of the scopes around it. `private` is the class that its names are mangled for."""

    cells: Mapping[str, Variable]
    private: str = ""
    is_bound: Callable[[Variable], bool] = lambda variable: True


class Symbols:
    """The names of one body."""

    def __init__(self, code: Code, enclosing: Enclosing) -> None:
        self._code = code
        self._outer = enclosing.cells
        self.table = table = SymbolTable(code.node, enclosing.private)
        self.private = table.private
        if code.kind != "module":
            code.variables.update({name: self._own(name) for name in table.own})
        declared = {name: global_variable(code, name) for name in table.globals}
        self._visible = {**self._outer, **code.variables, **declared} if code.kind != "module" else {}
        # What a function or comprehension within sees. A class shows it nothing of its own.
        self._inherited = self._visible
        if code.kind == "class":
            self._inherited = {name: cell for name, cell in self._outer.items() if name != "__class__"}

    def mangle(self, name: str) -> str:
        return mangle(name, self.private)

    def variable(self, name: str) -> Variable:
        if self.private:
            name = mangle(name, self.private)
        return self._visible.get(name) or global_variable(self._code, name)

    def inside(self, is_bound: Callable[[Variable], bool]) -> Enclosing:
        """Return what a function that is defined here sees."""
        return Enclosing(self._inherited, self.private, is_bound)

    @property
    def is_in_class(self) -> bool:
        """Whether `__class__` means anything here."""
        code = self._code.parent
        while code is not None and code.kind != "class":
            code = code.parent
        return code is not None

    @contextmanager
    def comprehension(self, table: SymbolTable) -> Iterator[None]:
        """Give a comprehension that is lowered in place its own variables."""
        before = self._visible, self._inherited
        own = {name: self._local(name, table) for name in table.own if name != ".0"}
        self._visible = self._inherited = {**self._inherited, **own}
        yield
        self._visible, self._inherited = before

    @contextmanager
    def type_parameters(self, node: Any) -> Iterator[list[Variable]]:
        """Make variables for the type parameters of a `def` or `class`, which only its header and body see."""
        before = self._visible, self._inherited
        names = [parameter.name for parameter in node.type_params]
        cells = [Variable(self.mangle(name), Storage.CELL, self._code) for name in names]
        private = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else self.private
        self._visible = {**self._visible, **{cell.name: cell for cell in cells}}
        self._inherited = {**self._inherited, **{mangle(n, private): c for n, c in zip(names, cells, strict=True)}}
        yield cells
        self._visible, self._inherited = before

    def _own(self, name: str) -> Variable:
        if self._code.kind == "function":
            return self._local(name, self.table)
        member = Variable(name, Storage.MEMBER, self._code)
        member.fallback = global_variable(self._code, name)
        return member

    def _local(self, name: str, table: SymbolTable) -> Variable:
        return Variable(name, Storage.CELL if name in table.shared else Storage.LOCAL, self._code)


def global_variable(code: Code, name: str) -> Variable:
    """Return a variable of the module that holds some code. A builtin is one that nothing binds."""
    variables = code.top.variables
    return variables.get(name) or variables.setdefault(name, Variable(name, Storage.GLOBAL, code.top))
