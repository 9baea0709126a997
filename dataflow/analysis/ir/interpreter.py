"""Run the ir on real objects, so that tests can compare it with CPython.

It takes the ir at its word: a closure captures only cells, and only what `may_raise` reaches a handler.

The ir does not say where a handler ends, so `sys.exception()` and `__context__` are not set, and `handled` gives what
a caller caught last. A metaclass's `__prepare__` sees a class's members only once the body has run.
"""

from __future__ import annotations

import ast
import builtins
import types
import typing
from collections.abc import Callable
from functools import partial
from typing import Any

from dataflow.analysis.ir.ops import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.primitives import DONE, OPERATIONS
from dataflow.analysis.ir.wrappers import docstring, function_of, qualname

_SUSPENDED, _ENDED = object(), object()


class CannotInterpret(BaseException):
    """The ir has no meaning here. It is no `Exception`, so that the program being run does not catch it."""


def run(code: Code, namespace: dict[str, Any], importer: Callable[..., Any] = builtins.__import__) -> None:
    """Run a module in a namespace, as `exec` would. `importer` is called as `__import__` is."""
    Frame(code, _Module(namespace, importer), {}, types.CellType(), {}).advance()


class _Module:
    def __init__(self, namespace: dict[str, Any], importer: Callable[..., Any]) -> None:
        self.globals = namespace
        self.importer = importer
        given = namespace.setdefault("__builtins__", builtins)
        self.builtins: dict[str, Any] = given if isinstance(given, dict) else vars(given)
        self.running: list[Frame] = []


class Frame:
    """One run of a body. Each instruction has a method of its op's name."""

    def __init__(
        self,
        code: Code,
        module: _Module,
        cells: dict[Variable, types.CellType],
        own_class: types.CellType,
        arguments: dict[str, Any],
    ) -> None:
        self.code = code
        self.result: Any = None
        self.request: tuple[str, Any] = ("", None)  # The kind and operand of the `SUSPEND` that it waits at.
        self._module = module
        self._cells = dict(cells)
        self._own_class = own_class
        self._arguments = arguments
        self._members: dict[str, Any] = {}
        self._new_class = types.CellType() if code.kind == "class" else own_class
        self._values: dict[Instruction, Any] = {}
        self._block, self._index = code.blocks[0], 0
        self._thrown: BaseException | None = None
        self._caught: BaseException | None = None

    def advance(self) -> bool:
        """Run until it suspends or ends, and return whether it suspended."""
        self._module.running.append(self)
        try:
            while True:
                instruction = self._block.instructions[self._index]
                try:
                    outcome = self._step(instruction)
                except BaseException as error:
                    handler = instruction.block.handler
                    if handler is None or not instruction.may_raise or isinstance(error, CannotInterpret):
                        raise
                    self._caught, self._block, self._index = error, handler, 0
                    continue
                if outcome is _SUSPENDED or outcome is _ENDED:
                    return outcome is _SUSPENDED
                self.send(outcome)
        finally:
            self._module.running.remove(self)

    def send(self, value: Any) -> None:
        """Give the current instruction its result, and move on."""
        block = self._block
        self._values[block.instructions[self._index]] = value
        self._index += 1
        if self._index == len(block.instructions):
            self._block, self._index = value, 0

    def throw(self, error: BaseException) -> None:
        """Have the instruction that it waits at raise."""
        if isinstance(error, StopAsyncIteration) and self._block.instructions[self._index].data == "anext":
            self.send(DONE)
        else:
            self._thrown = error

    def _step(self, instruction: Instruction) -> Any:
        if (error := self._thrown) is not None:
            self._thrown = None
            raise error
        args = [arg.data if arg.op is Op.CONST else self._values[arg] for arg in instruction.args]
        return _STEPS[instruction.op](self, instruction, *args)

    def _op_param(self, instruction: Instruction) -> Any:
        return self._arguments[instruction.data.name]

    def _op_prim(self, instruction: Instruction, *args: Any) -> Any:
        if instruction.data in OPERATIONS:
            return OPERATIONS[instruction.data](*args)
        if instruction.data == "caught" and isinstance(instruction.node, ast.TryStar):
            raise _refusal(instruction, "`except*` is lowered only as an approximation")
        return getattr(self, f"_prim_{instruction.data.replace(' ', '_')}")(*args)

    def _op_load(self, instruction: Instruction, *args: Any) -> Any:
        place = instruction.data
        if args:
            return args[0][args[1]] if place is ITEM else getattr(args[0], place)
        if place.storage is Storage.MEMBER or place.storage is Storage.GLOBAL:
            for names in (self._names(place), self._module.globals, self._module.builtins):
                if place.name in names:
                    return names[place.name]
        elif _is_filled(cell := self._cell(place)):
            return cell.cell_contents
        raise self._unbound(instruction)

    def _op_store(self, instruction: Instruction, *args: Any) -> None:
        place = instruction.data
        if place is ITEM:
            args[0][args[1]] = args[2]
        elif isinstance(place, str):
            setattr(args[0], place, args[1])
        elif place.storage is Storage.MEMBER or place.storage is Storage.GLOBAL:
            self._names(place)[place.name] = args[0]
        else:
            self._cell(place).cell_contents = args[0]

    def _op_delete(self, instruction: Instruction, *args: Any) -> None:
        place = instruction.data
        if place is ITEM:
            del args[0][args[1]]
        elif isinstance(place, str):
            delattr(args[0], place)
        elif place.storage is Storage.MEMBER or place.storage is Storage.GLOBAL:
            if self._names(place).pop(place.name, DONE) is DONE:
                raise self._unbound(instruction)
        elif _is_filled(cell := self._cell(place)):
            del cell.cell_contents
        else:
            raise self._unbound(instruction)

    def _op_new(self, instruction: Instruction, *args: Any) -> Any:
        items = zip(args[::2], args[1::2], strict=True) if instruction.data == "dict" else args
        return getattr(builtins, instruction.data)(items)

    def _op_closure(self, instruction: Instruction, *defaults: Any) -> Any:
        code: Code = instruction.data
        start = partial(Frame, code, self._module, {v: self._cell(v) for v in _captured(code)}, self._new_class)
        if code.kind == "class":
            return partial(_finished, start)
        return function_of(code, list(defaults), self._module.globals.get("__name__", ""), start)

    def _op_call(self, instruction: Instruction, callee: Any, *args: Any) -> Any:
        given = list(zip(instruction.data, args, strict=True))
        is_late = instruction.data[:1] == ("*",) and not {"", "*"} & set(instruction.data[1:])  # A lone `*`.
        positional: list[Any] = []
        keywords: dict[str, Any] = {}
        for role, value in [*given[1:], given[0]] if is_late else given:
            if role in ("", "*"):
                positional.extend(value if role else [value])
            else:
                keywords = dict(**keywords, **(value if role == "**" else {role: value}))
        # These builtins look at the frame that calls them.
        if callee is globals:
            return self._module.globals
        if (callee is locals or callee is vars) and not given:
            return self._locals()
        if (callee is exec or callee is eval) and len(positional) == 1:
            positional += self._module.globals, self._locals()
        return callee(*positional, **keywords)

    def _op_suspend(self, instruction: Instruction, value: Any) -> Any:
        self.request = instruction.data, value
        return _SUSPENDED

    def _op_havoc(self, instruction: Instruction, *args: Any) -> None:
        raise _refusal(instruction, f"{instruction.op.value} ({instruction.data}) has no one meaning")

    _op_choose = _op_havoc

    def _op_tick(self, instruction: Instruction) -> None:
        pass

    def _op_jump(self, instruction: Instruction) -> Any:
        return instruction.block.targets[0]

    def _op_branch(self, instruction: Instruction, condition: Any) -> Any:
        if type(condition) is not bool:
            raise _refusal(instruction, f"the condition {condition!r} is no bool")
        return instruction.block.targets[not condition]

    def _op_return(self, instruction: Instruction, value: Any) -> Any:
        self.result = value
        return _ENDED

    def _op_raise(self, instruction: Instruction, error: Any, *cause: Any) -> None:
        if cause:
            raise error from cause[0]
        raise error

    def _prim_anext(self, iterator: Any) -> Any:
        try:
            self.request = "await", anext(iterator)
        except StopAsyncIteration:
            return DONE
        return _SUSPENDED

    def _prim_caught(self) -> Any:
        return self._caught

    def _prim_handled(self) -> Any:
        errors = [frame._caught for frame in self._module.running[:-1] if frame._caught is not None]
        return errors[-1] if errors else RuntimeError("No active exception to reraise")

    def _prim_import(self, name: str, level: int, wanted: tuple[str, ...]) -> Any:
        # Only with some name wanted does `__import__` give the module itself, not its top package.
        module = self._module.importer(name, self._module.globals, None, wanted or ("__name__",), level)
        if missing := [part for part in wanted if part != "*" and not hasattr(module, part)]:
            raise ImportError(f"cannot import name {missing[0]!r} from {name!r}")
        return module

    def _prim_import_all(self, module: Any) -> None:
        public = getattr(module, "__all__", [name for name in vars(module) if not name.startswith("_")])
        self._module.globals.update({name: getattr(module, name) for name in public})

    def _prim_class(self, body: Frame, bases: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        code, members = body.code, body._members
        if annotations := {name: self._annotation(node) for name, node in code.body.annotations.items()}:
            members = {"__annotations__": annotations, **members}
        if any(
            step.op is Op.PRIM and step.data == "own class" for inner in code.nested() for step in inner.instructions
        ):
            members["__classcell__"] = body._new_class
        if parameters := getattr(code.node, "type_params", None):
            generic: Any = typing.Generic
            bases += (generic[tuple(map(typing.TypeVar, [parameter.name for parameter in parameters]))],)

        def fill(namespace: dict[str, Any]) -> None:
            for name, member in members.items():
                namespace[name] = member

        return types.new_class(code.name, bases, keywords, fill)

    def _prim_own_class(self) -> Any:
        return self._own_class.cell_contents

    def _annotation(self, node: ast.expr) -> Any:
        """Return what `dataclass` and its like should see. Whatever effects it has are in the ir, and are done."""
        if any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node)):
            return object
        try:
            return eval(ast.unparse(node), self._module.globals)
        except NameError:
            return ast.unparse(node)

    def _names(self, variable: Variable) -> dict[str, Any]:
        return self._members if variable.storage is Storage.MEMBER else self._module.globals

    def _cell(self, variable: Variable) -> types.CellType:
        if variable not in self._cells:
            if variable.owner is not self.code:
                raise CannotInterpret(f"{self.code.qualname} names `{variable}`, a local of {variable.owner.qualname}")
            self._cells[variable] = types.CellType()
        return self._cells[variable]

    def _locals(self) -> dict[str, Any]:
        if self.code.kind != "function":
            return self._members if self.code.kind == "class" else self._module.globals
        named = [(v.name, cell) for v, cell in self._cells.items() if v.owner.variables.get(v.name) is v]
        return {name: cell.cell_contents for name, cell in named if _is_filled(cell)}

    def _unbound(self, instruction: Instruction) -> BaseException:
        variable = instruction.data
        if not instruction.may_be_unbound:
            return _refusal(instruction, f"`{variable}` is unbound, and was taken to be bound")
        is_local = variable.owner is self.code and variable.storage in (Storage.LOCAL, Storage.CELL)
        return (UnboundLocalError if is_local else NameError)(f"name {variable.name!r} is not bound")


_STEPS: dict[Op, Callable[..., Any]] = {op: getattr(Frame, f"_op_{op.value}") for op in Op if op is not Op.CONST}


def _finished(start: Callable[[dict[str, Any]], Frame]) -> Frame:
    """Run the body of a class."""
    frame = start({})
    frame._members.update(__module__=frame._module.globals.get("__name__"), __qualname__=qualname(frame.code))
    if (text := docstring(frame.code)) is not None:
        frame._members["__doc__"] = text
    frame.advance()
    return frame


def _captured(code: Code) -> set[Variable]:
    inner = list(code.nested())
    places = [step.data for each in inner for step in each.instructions if isinstance(step.data, Variable)]
    return {place for place in places if place.storage is Storage.CELL and place.owner not in inner}


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()


def _refusal(instruction: Instruction, why: str) -> CannotInterpret:
    line = getattr(instruction.node, "lineno", "?")
    return CannotInterpret(f"cannot run line {line} of {instruction.code.qualname}: {why}")
