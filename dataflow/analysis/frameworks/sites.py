"""Find the calls that the table has a row for, and the calls that run what they make."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from dataflow.analysis.facts.abstract_values import AbstractValue, is_open
from dataflow.analysis.facts.program import Program
from dataflow.analysis.facts.uses import TooCommon, codes_with, direct_call
from dataflow.analysis.frameworks.detection import last_name, trigger_names
from dataflow.analysis.frameworks.schema import Library, Row
from dataflow.analysis.frameworks.value_tracing import ValueTracer
from dataflow.analysis.frameworks.values import Value
from dataflow.analysis.ir import ITEM, Code, Instruction, Op
from dataflow.analysis.ir.chains import is_attribute, users
from dataflow.syntax.modules import Module


class Site(NamedTuple):
    """`name` is the callee's, in its library. `partial` is the call of `functools.partial` that gave the callee."""

    call: Instruction
    name: str
    library: Library
    row: Row
    partial: Value | None = None

    @property
    def made(self) -> Value:
        return Value("object", self.name, self.call)

    @property
    def is_a_class(self) -> bool:
        return last_name(self.name)[:1].isupper()


class Sites:
    def __init__(self, program: Program, libraries: Sequence[Library]) -> None:
        self._program, self._libraries = program, libraries
        self._names = {last_name(call) for one in libraries for row in one.rows for call in row.calls.split()}

    def in_file(self, module: Module) -> list[Site]:
        """Return them in source order."""
        project = self._program.uses.project
        names = [name for library in self._libraries for name in trigger_names(module, project, library)]
        index = module.outline.names
        # A name that one of these is imported as or assigned to, or a `partial` of it, stands for it.
        names += [alias for name in names for alias in index.aliases.get(name, ())]
        if "partial" in index.mentions and names:
            names += module.outline.globals
        if any(last_name(base) in names for bases in index.classes.values() for base in bases.split()):
            names.append("super")
        codes = dict.fromkeys(code for name in names for code in codes_with(module, "mentions", name))
        calls = (step for code in codes for step in code.instructions if step.op is Op.CALL)
        found = [site for call in calls if (site := self.at(call))]
        # A `finally` block is lowered once for each way into it.
        distinct = {(site.call.node, site.row.calls): site for site in reversed(found)}
        return sorted(distinct.values(), key=lambda site: (site.call.node.lineno, site.call.node.col_offset))

    def at(self, call: Instruction) -> Site | None:
        try:
            for name, partial in self._callees(call):
                if found := self.row_for(name):
                    return Site(call, name, *found, partial)
        except TooCommon:
            pass
        return None

    def row_for(self, name: str) -> tuple[Library, Row] | None:
        rows = ((library, row) for library in self._libraries for row in library.rows)
        return next(((library, row) for library, row in rows if _is_about(row, library, name)), None)

    def is_an_agents(self, name: str) -> bool:
        """Whether a dotted name is from one of the agent frameworks."""
        return any(is_from(library, name) for library in self._libraries if library.origin == "framework")

    def _callees(self, call: Instruction) -> Iterator[tuple[str, Value | None]]:
        callee, tracer = call.args[0], ValueTracer(self._program, view="callers")
        if is_attribute(callee) and callee.data not in self._names and callee.data != "__init__":
            # It is of interest only as an object that is kept in an attribute, and run by calling it.
            is_kept = "__call__" in self._names and self._program.uses.units("stores", callee.data)
            if not is_kept and not any(
                one.kind == "module" for one in self._program.resolver.abstract_values(callee.args[0])
            ):
                return
        if (names := tracer.names(callee)) and "functools.partial()" not in names:
            yield from ((name, None) for name in names)
            return
        avals = self._program.resolver.abstract_values(callee)
        yield from ((name, None) for aval in avals for name in self._own_names(aval))
        if not (names or is_open(avals)) or (callee.op is Op.LOAD and callee.data is ITEM):
            return
        if is_attribute(callee) and callee.data in self._names:
            owners = tracer.values(callee.args[0])
            yield from ((f"{one.data}().{callee.data}", None) for one in owners if one.kind == "object")
            return
        for one in tracer.values(callee):
            if one.kind == "object" and one.data == "functools.partial" and one.at and one.at.args[1:]:
                yield from ((name, one) for name in tracer.names(one.at.args[1]))
            elif one.kind == "object":
                yield f"{one.data}()", None

    def _own_names(self, callee: AbstractValue) -> Iterator[str]:
        """Yield the names of a function whose source is seen, as a declared runner's may be."""
        code: Code | None = callee.of if callee.kind in ("function", "method", "class") else None
        if code is not None and code.module is not None:
            parts = [part for part in code.module.parts if part != "__init__"]
            for library in (one for one in self._libraries if not one.release and one.packages in parts):
                yield ".".join([*parts[parts.index(library.packages) :], code.qualname])


def is_from(library: Library, name: str) -> bool:
    return name.startswith(tuple(f"{package}." for package in library.packages.split()))


def _is_about(row: Row, library: Library, name: str) -> bool:
    if not is_from(library, name):
        return False
    if not library.release:  # It is declared by the name that it is imported by, which may not be where it is defined.
        wanted = row.calls.split(".")
        tail = wanted[-2:] if wanted[1:] and wanted[-2][:1].isupper() else wanted[-1:]
        return not name.endswith("()") and name.replace("()", "").split(".")[-len(tail) :] == tail
    # What comes before a row's name is a module, and not another of the library's objects.
    module, called, rest = name.partition("()")
    parts = module.split(".")
    tails = (".".join(parts[start:]) + called + rest for start in range(1, len(parts)))
    return any(fnmatchcase(tail, call) for tail in tails for call in row.calls.split())


class MethodCalls(NamedTuple):
    calls: list[Instruction]
    is_complete: bool  # No other can be made by the project's code.
    handed: list[Instruction]  # The calls that give the object to a library.


def method_calls(program: Program, made: Instruction) -> MethodCalls:
    """Return the calls of the methods of the object that an instruction makes."""
    flow = program.points_to.onward(made)
    calls, is_complete = [], flow.is_complete
    for alias in flow.aliases:
        for user in users(alias):
            if is_attribute(user):
                calls += [call for call in users(user) if direct_call(user, call)]
                is_complete &= not any(one.op is Op.CALL and not direct_call(user, one) for one in users(user))
            elif user.op is Op.PRIM and user.data == "or":  # It is a part of a chain.
                is_complete = False
    return MethodCalls(calls, is_complete, list(flow.handed))
