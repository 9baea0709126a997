"""Compile a function to its graph."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from dataflow.errors import PipelineValueError
from dataflow.flows.basic_blocks import introspects
from dataflow.flows.codegen import Assembler
from dataflow.flows.definitions import Definition, changed_source, find_definition
from dataflow.flows.liveness import live_variables
from dataflow.flows.lowering import Draft, lower
from dataflow.flows.scopes import access_path, awaits, bound_names, evaluated, mangled
from dataflow.flows.unsupported import refuse_unsupported
from dataflow.graph import Graph
from dataflow.graph.statements import AccessPath, Enter, Routine, Statement
from dataflow.runtime.flows.ask import ask
from dataflow.runtime.flows.closures import inner_code


def compile_function(func: FunctionType) -> Graph:
    """Return a function's graph. Its start has yet to be told which flow it begins."""
    try:
        return _Compiler(func, find_definition(func)).graph()
    except RecursionError:
        code = func.__code__
        raise PipelineValueError(
            f"{code.co_filename}:{code.co_firstlineno}: the flow `{code.co_name}` nests too deeply to compile. "
            "Split its longest expression into statements, or move a part into a helper."
        ) from None


class _Compiler:
    def __init__(self, func: FunctionType, definition: Definition) -> None:
        self.func, self.definition = func, definition
        self.body = definition.syntax.body
        self.assembler = Assembler(definition, func.__code__)
        self.variables = frozenset(self.assembler.variables)
        self.imports: dict[str, list[tuple[str, str | None, int]]] = {}
        for name, statement in self._imports():
            self.imports.setdefault(mangled(name, definition.owner), []).append(statement)
        # Tools such as pytest add to a function's code, and take nothing from it.
        if not _names(self.assembler.twin) <= _names(func.__code__):
            raise changed_source(func)

    def graph(self) -> Graph:
        refuse_unsupported(self.definition, self.is_ask)
        name = self.func.__code__.co_qualname.rpartition("<locals>.")[2]
        graph = lower(self.definition, name, self.is_ask)
        drafts = {node.id: node.action for node in graph.nodes.values() if isinstance(node.action, Draft)}
        codes = dict(zip(drafts, self.assembler.statements([one.body for one in drafts.values()]), strict=True))

        reads = {node: self._reads(draft, codes[node]) for node, draft in drafts.items()}
        writes = {node: self._locals(name for name, _ in bound_names(draft.binds)) for node, draft in drafts.items()}
        needs = {node: reads[node] | self._mentioned(draft.syntax, ast.Del) for node, draft in drafts.items()}
        live, bound = live_variables(graph, reads, writes), live_variables(graph, needs, writes)

        nodes = dict(graph.nodes)
        for node, draft in drafts.items():
            # A variable that the statement binds on its way, as `:=` does, is live once it is bound.
            later = reads[node].union(*(live[edge.target] for edge in graph.outgoing[node]))
            early = [name for name, at in bound_names(evaluated(*draft.syntax)) if at not in draft.binds]
            midway = later & self._locals(early)
            action = Statement(
                *(codes[node], draft.is_step, draft.depth, draft.opens, live[node], bound[node] - live[node], midway),
                *(draft.shape, draft.is_implied, draft.keyword),
            )
            nodes[node] = nodes[node]._replace(action=action)
        classes: dict[str, CodeType] = {}
        for node, draft in drafts.items():
            if draft.syntax and isinstance(made := draft.syntax[0], ast.ClassDef) and made.name in self.variables:
                is_closed = reads[node] <= {*self.imports, *classes, made.name} and not awaits(made)
                classes |= {made.name: codes[node]} if is_closed else {}
        routine = self._routine(name, list(codes.values()), classes)
        nodes[graph.start] = nodes[graph.start]._replace(action=Enter(None, routine))
        return replace(graph, nodes=MappingProxyType(nodes))

    def is_ask(self, call: ast.Call) -> bool:
        """Return whether a call is of `dataflow.ask`, as far as can be seen before it runs."""
        path = access_path(call.func)
        if path is None or (path[0] in self.variables and path[0] not in self.imports):
            return False
        if path[0] in self.imports:
            meant = [(module, *filter(None, [taken]), *path[1:]) for module, taken, _ in self.imports[path[0]]]
            return ("dataflow", "ask") in meant
        code, found = self.func.__code__, None
        if path[0] in code.co_freevars:
            with suppress(ValueError):
                found = (self.func.__closure__ or ())[code.co_freevars.index(path[0])].cell_contents
        else:
            found = self.func.__globals__.get(path[0], vars(builtins).get(path[0]))
        for name in path[1:]:
            is_ours = isinstance(found, ModuleType) and found.__name__ == "dataflow"
            found = ask if is_ours and name == "ask" else vars(found).get(name) if type(found) is ModuleType else None
        return found is ask

    def _routine(self, name: str, codes: list[CodeType], classes: dict[str, CodeType]) -> Routine:
        syntax, assembler = self.definition.syntax, self.assembler
        lines: dict[str, tuple[int, ...]] = dict.fromkeys(assembler.parameters, (syntax.lineno,))
        for variable, node in bound_names(evaluated(*self.body)):
            variable = mangled(variable, self.definition.owner)
            lines[variable] = (*lines.get(variable, ()), self.definition.position(node).line)
        return Routine(
            name=name,
            is_async=isinstance(syntax, ast.AsyncFunctionDef),
            binder=assembler.binder(),
            parameters=assembler.parameters,
            variables=assembler.variables,
            free=codes[0].co_freevars if codes else (),
            bound_at=lines,
            paths=self._paths(self.body),
            imports=self.imports,
            classes=classes,
            nested=tuple(inner for code in codes for inner in inner_code(code)),
        )

    def _locals(self, names: Iterable[str]) -> frozenset[str]:
        return self.variables.intersection(mangled(name, self.definition.owner) for name in names)

    def _mentioned(self, syntax: Iterable[ast.AST], context: type) -> frozenset[str]:
        return self._locals(n.id for n in evaluated(*syntax) if isinstance(n, ast.Name) and isinstance(n.ctx, context))

    def _reads(self, draft: Draft, code: CodeType) -> frozenset[str]:
        if introspects(*draft.syntax):
            return self.variables
        found: set[str] = set()
        written: frozenset[str] = frozenset()
        for part in draft.syntax:  # One of several statements may read what an earlier one has bound.
            found |= _free_in(part, self._locals, self.assembler.parameters[:1]) - written
            if isinstance(part, ast.Assign):
                written |= self._locals(target.id for target in part.targets if isinstance(target, ast.Name))
        # An inner function reads its free variables later too: a checkpoint that holds it adds them.
        return self.variables.intersection(
            [*found, *(name for inner in inner_code(code) for name in inner.co_freevars)]
        )

    def _paths(self, syntax: Iterable[ast.AST]) -> tuple[AccessPath, ...]:
        """Return the longest paths that begin outside the function, or at what may be its `self`."""
        nodes = [node for part in syntax for node in ast.walk(part)]
        inner = {node.value for node in nodes if isinstance(node, ast.Attribute)}
        found = (access_path(node) for node in nodes if node not in inner)
        paths = (tuple(mangled(name, self.definition.owner) for name in path) for path in found if path)
        roots = {*self.assembler.parameters[:1], *self.imports}
        return tuple(dict.fromkeys(path for path in paths if path[0] not in self.variables or path[0] in roots))

    def _imports(self) -> Iterator[tuple[str, tuple[str, str | None, int]]]:
        for node in evaluated(*self.body):
            if isinstance(node, ast.ImportFrom):
                for one in node.names:
                    yield one.asname or one.name, (node.module or "", one.name, node.level)
            elif isinstance(node, ast.Import):
                for one in node.names:
                    yield one.asname or one.name.partition(".")[0], (one.name, None, 0)


def _free_in(syntax: ast.AST, local: Any, receiver: tuple[str, ...]) -> set[str]:
    """Return the locals that syntax reads at once. A comprehension's own variables are none of them."""
    nodes = list(evaluated(syntax))
    hidden: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.ListComp | ast.SetComp | ast.DictComp):
            own = {name for one in node.generators for name, _ in bound_names(ast.walk(one.target))}
            inside = set(ast.walk(node)) - set(ast.walk(node.generators[0].iter))
            hidden.update(name for name in inside if isinstance(name, ast.Name) and name.id in own)
    names = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load) and n not in hidden]
    names += [n.target.id for n in nodes if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)]
    return {*local(names), *(receiver if "super" in names else ())}


def _names(code: CodeType) -> set[str]:
    return {*code.co_names, *code.co_varnames, *code.co_cellvars, *code.co_freevars}
