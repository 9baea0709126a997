"""Which syntax belongs to a function itself, and not to a scope inside it; and which names that syntax uses."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from dataflow.graph.statements import AccessPath

Def = ast.FunctionDef | ast.AsyncFunctionDef
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp


def evaluated(*roots: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes that run when `roots` do, each after its parts. Comprehensions do; function bodies do not."""
    return chain.from_iterable(map(_evaluated, roots))


@lru_cache(maxsize=1024)
def _evaluated(root: ast.AST) -> list[ast.AST]:
    found, stack = [], [root]
    while stack:
        found.append(node := stack.pop())
        if not isinstance(node, ast.Name | ast.Constant):
            stack += _eager_parts(node)
    return found[::-1]


def _eager_parts(node: ast.AST) -> list[ast.AST]:
    match node:
        case ast.Lambda():
            return [*defaults(node.args)]
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            annotations = [one.annotation for one in parameters(node.args)]
            return [*node.decorator_list, *defaults(node.args), *filter(None, [*annotations, node.returns])]
        case ast.ClassDef():
            return [*node.decorator_list, *node.bases, *node.keywords]
        case ast.GeneratorExp():
            return [node.generators[0].iter]
        case ast.AnnAssign():  # A function never evaluates the annotations of its variables.
            return [*filter(None, [node.value]), node.target]
    return list(ast.iter_child_nodes(node))


def parameters(arguments: ast.arguments) -> list[ast.arg]:
    """Return them in the order of a code object's variables."""
    named = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    return [*named, *filter(None, [arguments.vararg, arguments.kwarg])]


def defaults(arguments: ast.arguments) -> list[ast.expr]:
    return [*arguments.defaults, *filter(None, arguments.kw_defaults)]


def calls(*roots: ast.AST) -> list[ast.Call]:
    return [node for node in evaluated(*roots) if isinstance(node, ast.Call)]


def awaits(*roots: ast.AST) -> bool:
    return any(
        isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith)
        or (isinstance(node, ast.comprehension) and node.is_async)
        for node in evaluated(*roots)
    )


def acts(*roots: ast.AST) -> bool:
    """Return whether syntax calls or awaits something. A decorator is a call, and so is the making of a class."""
    return awaits(*roots) or any(
        isinstance(node, ast.Call | ast.ClassDef) or getattr(node, "decorator_list", None) for node in evaluated(*roots)
    )


def callee_name(call: ast.Call) -> str:
    func = call.func
    while isinstance(func, ast.Subscript):
        func = func.value
    return func.id if isinstance(func, ast.Name) else func.attr if isinstance(func, ast.Attribute) else "call"


def access_path(node: ast.AST) -> AccessPath | None:
    """
    >>> access_path(ast.parse("a.b.c", mode="eval").body)
    ('a', 'b', 'c')
    """
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return (node.id, *reversed(names)) if isinstance(node, ast.Name) else None


def bound_names(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, ast.AST]]:
    """Yield each name that one of `nodes` itself binds, with that node."""
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                yield name, node
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield name, node
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                yield name, node
            case ast.MatchMapping(rest=str(name)):
                yield name, node
            case ast.alias():
                yield node.asname or node.name.partition(".")[0], node


def mangled(name: str, owner: str) -> str:
    """Return a name as Python spells it inside the class `owner`.

    >>> mangled("__n", "_Agent"), mangled("__n__", "Agent"), mangled("__n", "")
    ('_Agent__n', '__n__', '__n')
    """
    owner = owner.lstrip("_")
    return f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name
