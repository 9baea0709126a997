"""Have Python compile the statements of a flow, each as a function with the flow's own name, file and lines.

They are compiled inside a class, for name mangling, inside a function that binds every local. So each local is a cell
that all the statements, and the closures that they make, have in common.
"""

from __future__ import annotations
import __future__

import ast
import warnings
from collections.abc import Sequence
from copy import copy
from types import CodeType
from typing import Any

from dataflow.flows.basic_blocks import ACTIVATION, POINT, TEMPORARIES, quote
from dataflow.flows.definitions import Definition
from dataflow.flows.scopes import awaits, bound_names, evaluated, mangled, parameters
from dataflow.runtime.flows.closures import inner_code


class Assembler:
    """`variables` are the function's locals, parameters first. `twin` is the whole function, compiled as it stands."""

    def __init__(self, definition: Definition, original: CodeType) -> None:
        self._definition, self._original = definition, original
        syntax = definition.syntax
        whole = self._function(_bare(syntax.args), syntax.body, isinstance(syntax, ast.AsyncFunctionDef))
        (self.twin,) = self._compile([whole], original.co_freevars)
        self.parameters = tuple(mangled(one.arg, definition.owner) for one in parameters(syntax.args))
        # Since Python 3.12 a comprehension's variable is among the function's, even if the name is else a global's.
        own = self._own_names()
        self.variables = tuple(
            name for name in dict.fromkeys(self.twin.co_varnames + self.twin.co_cellvars) if name in own
        )

    def binder(self) -> CodeType:
        names = ast.Tuple([ast.Name(name, ast.Load()) for name in self.parameters], ast.Load())
        return self._compile(
            [self._function(_bare(self._definition.syntax.args), [ast.fix_missing_locations(ast.Return(names))])], ()
        )[0]

    def statements(self, bodies: Sequence[list[ast.stmt]]) -> list[CodeType]:
        """Return code for each body. It returns what it would raise, since a coroutine cannot raise `StopIteration`."""
        shared = list(dict.fromkeys([*self.variables, *self._original.co_freevars, "__class__"]))
        syntax = self._definition.syntax
        declared = [name for node in evaluated(*syntax.body) if isinstance(node, ast.Global) for name in node.names]
        head: list[ast.stmt] = [ast.Nonlocal(shared), *([ast.Global(declared)] if declared else [])]
        head = [ast.copy_location(one, syntax) for one in head]
        hidden = [ast.arg(name) for name in (ACTIVATION, TEMPORARIES, POINT)]
        arguments = ast.arguments(hidden, [], None, [], [], None, [])
        guarded = (quote("try: body\nexcept: return A.caught()", body[0], body=body) for body in bodies)
        return self._compile([self._function(arguments, head + body, awaits(*body)) for body in guarded], shared)

    def _own_names(self) -> set[str]:
        nodes = list(evaluated(*self._definition.syntax.body))
        inner = {name for node in nodes if isinstance(node, ast.comprehension) for name in ast.walk(node.target)}
        names = [name for name, node in bound_names(nodes) if node not in inner]
        names += [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Del)]
        lazy = (part for node in nodes if isinstance(node, ast.GeneratorExp) for part in ast.walk(node))
        names += [part.target.id for part in lazy if isinstance(part, ast.NamedExpr)]
        return {*self.parameters, *(mangled(name, self._definition.owner) for name in names)}

    def _function(self, arguments: ast.arguments, body: list[ast.stmt], is_async: bool = False) -> ast.stmt:
        ast.fix_missing_locations(arguments)
        return _define(
            ast.AsyncFunctionDef if is_async else ast.FunctionDef, self._original.co_qualname, body, arguments
        )

    def _compile(self, functions: list[ast.stmt], cells: Sequence[str]) -> list[CodeType]:
        original, owner = self._original, f"____{self._definition.owner}"
        # A name that is declared global is its own qualified name, which those of inner functions then begin with.
        inside: list[ast.stmt] = [ast.Global([original.co_qualname])]
        holder = _define(ast.ClassDef, owner, inside)
        bindings = [ast.Assign([ast.Name(name, ast.Store())], ast.Constant(None)) for name in cells]
        nothing = ast.arguments([], [], None, [], [], None, [])
        outer = _define(ast.FunctionDef, "outer", [ast.Global([owner]), *bindings, holder], nothing)
        module = ast.fix_missing_locations(ast.Module([outer], []))
        inside += functions
        for index, function in enumerate(functions):
            # Python merges code objects that are equal, and those of one flow may differ in nothing else.
            function.lineno = function.end_lineno = index + 1
            function.col_offset = function.end_col_offset = 0
        flags = original.co_flags & __future__.annotations.compiler_flag
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They were shown when the function itself was compiled.
            code = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
        compiled = inner_code(next(inner_code(next(inner_code(code)))))
        return [one.replace(co_name=original.co_name) for one in compiled]


def _define(kind: Any, name: str, body: list[Any], arguments: ast.arguments | None = None) -> ast.stmt:
    fields = {**{field: [] for field in kind._fields}, "name": name, "body": body, "args": arguments}
    made: ast.stmt = kind(
        **{field: fields[field] for field in kind._fields if field not in ("returns", "type_comment")}
    )
    return made


def _bare(arguments: ast.arguments) -> ast.arguments:
    """Return parameters without their defaults and annotations."""

    def bare(one: ast.arg) -> ast.arg:
        return ast.arg(one.arg)

    made = copy(arguments)
    made.posonlyargs, made.args = [*map(bare, arguments.posonlyargs)], [*map(bare, arguments.args)]
    made.kwonlyargs, made.kw_defaults = [*map(bare, arguments.kwonlyargs)], [None] * len(arguments.kwonlyargs)
    made.vararg, made.kwarg = arguments.vararg and bare(arguments.vararg), arguments.kwarg and bare(arguments.kwarg)
    made.defaults = []
    return made
