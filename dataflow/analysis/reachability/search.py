"""Go through the instructions of each function that is entered, until no variable gains a value."""

from __future__ import annotations

import ast
import builtins
import importlib.util
import sys
import types
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from dataflow.analysis.ir import ITEM, Code, Instruction, Op, Storage, Variable
from dataflow.analysis.ir.chains import is_attribute, is_prim, per_code
from dataflow.analysis.lower.annotations import named_types
from dataflow.analysis.lower.pipelines import callables
from dataflow.analysis.lower.python import code_of
from dataflow.analysis.reachability import objects
from dataflow.analysis.reachability.calls import RESULT, Calls
from dataflow.analysis.reachability.heap import BASES, is_a_class
from dataflow.analysis.reachability.objects import held, is_a
from dataflow.analysis.reachability.values import NOTHING, Arguments, Bound, Frame, Made, Super, Value, Values, union
from dataflow.errors import DataflowError
from dataflow.graph import Graph
from dataflow.syntax.known import Live
from dataflow.syntax.live import LiveReader, own_attributes
from dataflow.syntax.trees import last_name, walk

_STARRED = "<import all>"


class Reached(NamedTuple):
    """`functions` are those of `codes` that are in memory, and `graphs` those of the pipelines that are run by hand."""

    codes: set[Code]
    functions: list[object]
    graphs: list[Graph]


def reached_from(graph: Graph, reader: LiveReader) -> Reached:
    """Return what a live graph's operators and guards may run."""
    search = _Search(reader)
    graphs = search.run(graph)
    frames = sorted(search.calls.frames, key=lambda frame: _place(frame.code))
    functions = dict.fromkeys(frame.function for frame in frames if frame.function)
    graphs.sort(key=lambda one: (one.position or (), one.name))
    return Reached({frame.code for frame in frames}, [function.value for function in functions], graphs)


def _place(code: Code) -> tuple[str, int]:
    return code.module.path if code.module else "", getattr(code.node, "lineno", 0)


class _Search:
    def __init__(self, reader: LiveReader) -> None:
        self.calls = Calls(reader)
        self._heap, self._reader = self.calls.heap, reader
        self._values: dict[Instruction, Values] = {}  # Of the frame in hand.
        self._packages: dict[Code, str] = {}  # Of the files that have not been imported.

    def run(self, graph: Graph) -> list[Graph]:
        graphs, compiled, stale = [graph], 0, self._heap.stale
        stale[None] = None  # It stands for the graphs' own calls.
        while stale:
            del stale[frame := next(iter(stale))]
            self.calls.begin(frame)
            if frame is None:
                self.calls.call(held(func for one in graphs for func in callables(one)), Arguments((NOTHING,)))
            else:
                self._values = {}
                skipped = _for_a_script(frame.code)
                for step in frame.code.instructions:
                    if getattr(step.node, "lineno", 0) not in skipped:
                        self._values[step] = self._evaluate(frame, step)
            for pipeline in list(self.calls.pipelines)[compiled:]:
                compiled += 1
                with suppress(DataflowError):  # Running it fails in the same way, before any loop.
                    graphs.append(pipeline.value._own_graph())
                    for func in callables(graphs[-1]):
                        self._reader.admit(func)
                    stale[None] = None
            if not stale:
                self._trust_annotations()
        return graphs[1:]

    def _of(self, *steps: Instruction) -> Values:
        return union(self._values.get(step, NOTHING) for step in steps)

    def _evaluate(self, frame: Frame, step: Instruction) -> Values:
        heap, args = self._heap, step.args
        match step.op:
            case Op.PARAM:
                return self._parameter(frame, step)
            case Op.LOAD:
                return self._load(frame, step)
            case Op.STORE if type(step.data) is Variable:
                heap.write(self._of(args[0]), *self._place(frame, step.data))
            case Op.STORE:
                for owner in self._of(args[0]):
                    heap.write(self._of(args[-1]), owner, step.data)
            case Op.NEW:
                heap.write(self._of(*args), Made(step), ITEM)
                return frozenset({Made(step)})
            case Op.CLOSURE:
                for parameter in step.data.body.parameters if args else ():
                    if parameter.data.default is not None:
                        heap.write(self._of(args[parameter.data.default]), frame.function, parameter)
                return frozenset({Frame(step.data, frame.function)})
            case Op.CALL:
                return self._call(frame, step)
            case Op.PRIM:
                return self._primitive(frame, step)
            case Op.SUSPEND if step.data == "await":
                return self._of(*args)
            case Op.SUSPEND | Op.RETURN:
                heap.write(self._of(*args), frame, RESULT)
        return NOTHING

    def _parameter(self, frame: Frame, step: Instruction) -> Values:
        found, parameter = self._heap.read(frame.function, step), step.data
        if frame.function and frame.function.value.__code__.co_name == frame.code.name:
            found |= held([objects.defaults(frame.function.value).get(parameter.name)])
        return found

    def _trust_annotations(self) -> None:
        """Give each parameter that nothing is known of, such as a pipeline's value, the classes of its annotation."""
        guesses = []
        for frame in list(self.calls.frames):
            self.calls.begin(frame)
            unknown = (one for one in frame.code.body.parameters if one.data.annotation)
            for step in (one for one in unknown if not self._parameter(frame, one)):
                for first, *rest in filter(None, named_types(step.data.annotation)):
                    classes = filter(is_a_class, reduce(self._attribute, rest, self._global(frame, first)))
                    guesses += [(Made(one), frame, step) for one in classes if isinstance(one, Live | Frame)]
        for made, frame, step in guesses:
            self._heap.write(frozenset({made}), frame.function, step)

    def _place(self, frame: Frame, variable: Variable) -> tuple[object, object]:
        if variable.storage is Storage.MEMBER:
            return Frame(variable.owner, frame.function), variable.name
        if variable.storage is Storage.GLOBAL:
            return Frame(variable.owner), variable.name
        return frame.function, variable

    def _load(self, frame: Frame, step: Instruction) -> Values:
        if is_attribute(step):
            return self._attribute(self._of(step.args[0]), step.data)
        if step.data is ITEM:
            owners, key = self._of(step.args[0]), step.args[1]
            if is_prim(step.args[0], "unpack"):
                return owners
            return self._heap.items(self._special(owners, "__getitem__"), _constant(key))
        variable: Variable | None = step.data
        found = NOTHING
        while variable is not None:
            if variable.storage is Storage.GLOBAL:
                return found | self._global(frame, variable.name)
            found |= self._heap.read(*self._place(frame, variable))
            if frame.function and variable.storage is Storage.CELL:
                found |= held([objects.captured(frame.function.value).get(variable.name)])
            variable = variable.fallback
        return found

    def _global(self, frame: Frame, name: str) -> Values:
        module = Frame(frame.code.top)
        found = self._heap.read(module, name) | self._attribute(self._heap.read(module, _STARRED), name)
        namespace = frame.function.value.__globals__ if frame.function else {}
        return found | held([namespace[name] if name in namespace else None if found else vars(builtins).get(name)])

    def _attribute(self, owners: Values, name: str) -> Values:
        found = []
        for owner in owners:
            found.append(self._heap.attribute(owner, name))
            if not found[-1] and (package := self._package(owner)):
                found.append(self._import(f"{package}.{name}"))
        return union(found)

    def _package(self, module: Value) -> str:
        if isinstance(module, Frame):
            return self._packages.get(module.code, "")
        if isinstance(module, Live) and is_a(module, types.ModuleType):
            return own_attributes(module.value).get("__package__") or ""
        return ""

    def _special(self, owners: Values, method: str) -> Values:
        """Return what a special method gives, for the objects that have one; and the others as they are."""
        plain = (one for one in owners if not self._heap.is_a_container(one))
        methods = union(self._heap.attribute(one, method) for one in plain)
        return owners | self.calls.call(methods, Arguments())

    def _primitive(self, frame: Frame, step: Instruction) -> Values:
        heap, values = self._heap, self._of(*step.args)
        match step.data:
            case "import":
                name, level = step.args[0].data, step.args[1].data
                namespace = frame.function.value.__globals__ if frame.function else {}
                package = namespace.get("__package__") or self._packages.get(frame.code.top)
                with suppress(ImportError):
                    return self._import(importlib.util.resolve_name("." * level + name, package))
            case "import all":
                heap.write(values, Frame(frame.code.top), _STARRED)
            case "class":
                (cls,) = self._of(step.args[0].args[0])
                heap.write(heap.items(self._of(step.args[1])), cls, BASES)
                return frozenset({cls})
            case "iter" | "aiter":
                return self._special(values, f"__{step.data}__")
            case "next" | "anext":
                return heap.items(values)
            case "unpack":
                return values | heap.items(values)
            case "append" | "extend" | "merge":
                added = self._of(step.args[1])
                for container in self._of(step.args[0]):
                    heap.write(added if step.data == "append" else heap.items(added), container, ITEM)
            case "tuple" | "add" | "iadd" | "or" | "ior":
                return values
        return NOTHING

    def _import(self, name: str) -> Values:
        """Return a module. One of the user's that is not imported yet is read from its file."""
        if name in sys.modules:
            return held([sys.modules[name]])
        path = objects.source_of(name)
        module = self._reader.read_file(path) if path else None
        if module is None:
            return NOTHING
        frame = Frame(code_of(module.scope))
        self._packages[frame.code] = name if module.parts[-1] == "__init__" else name.rpartition(".")[0]
        self.calls.enter(frame, Arguments())
        return frozenset({frame})

    def _call(self, frame: Frame, step: Instruction) -> Values:
        callee, *args = step.args
        callees, given = self._of(callee), self._arguments(args, step.data)
        if callee.op is Op.CLOSURE:  # A class body, or a comprehension.
            return self.calls.enter(Frame(callee.data, frame.function), given)
        if callees == {Live(super)} and len(args) == 2:
            after = _class_name(frame.code)
            return frozenset(Super(after, one) for one in self._of(args[1]) if not isinstance(one, Bound | Super))
        if callees == {Live(getattr)} and len(args) > 1:
            named = (self._heap.attribute(one, name) for one in self._of(args[0]) for name in self._names(one, args[1]))
            return union([*named, self._of(*args[2:])])
        if _is_a_decorator(step):  # It is taken to wrap the function, and not to call it now.
            return given.values
        owners = self._of(callee.args[0]) if is_attribute(callee) else NOTHING
        if containers := list(filter(self._heap.is_a_container, owners)):
            key = _constant(args[0]) if args else None
            found = union(self.calls.on_a_container(one, callee.data, given, key) for one in containers)
            return found | self.calls.call(frozenset(filter(self.calls.is_read, callees)), given)
        return self.calls.call(callees, given) if callees else self.calls.hand_over(given)

    def _arguments(self, args: Sequence[Instruction], roles: Sequence[str]) -> Arguments:
        positional: list[Values] = []
        keywords: dict[str, Values] = {}
        spread: list[Values] = []
        for arg, role in zip(args, roles, strict=True):
            if role in ("*", "**") or (spread and not role):
                spread.append(self._heap.items(self._of(arg)) if role else self._of(arg))
            elif role:
                keywords[role] = self._of(arg)
            else:
                positional.append(self._of(arg))
        return Arguments(tuple(positional), keywords, union(spread))

    def _names(self, owner: Value, name: Instruction) -> Iterable[str]:
        """Return the attributes that `getattr` may ask for: a computed name may be any public one that fits."""
        if type(whole := _constant(name)) is str:
            return [whole]
        parts = name.args if is_prim(name, "concat", "add") and name.args else (name,)
        prefix, suffix = (str(_constant(part) or "") for part in (parts[0], parts[-1]))
        fitting = (one for one in self._heap.names(owner) if one.startswith(prefix) and one.endswith(suffix))
        return [one for one in fitting if prefix or not one.startswith("_")]


def _constant(step: Instruction) -> object:
    return step.data if step.op is Op.CONST else None


def _class_name(code: Code) -> str:
    return code.name if code.kind == "class" or code.parent is None else _class_name(code.parent)


def _is_a_decorator(call: Instruction) -> bool:
    if len(call.args) != 2:
        return False
    given = call.args[1]
    while given.op is Op.CALL and len(given.args) == 2:
        given = given.args[1]
    return bool(getattr(given.node, "decorator_list", None))


@per_code
def _for_a_script(code: Code) -> set[int]:
    """Return the lines under a module's `if __name__ == "__main__"`, which importing it does not run."""
    tests = (one for one in code.node.body if isinstance(one, ast.If)) if code.kind == "module" else ()
    found = (one for one in tests if "__name__" in map(last_name, walk([one.test])))
    return {line for one in found for line in range(one.lineno, (one.body[-1].end_lineno or 0) + 1)}
