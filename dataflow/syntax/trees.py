"""Walks over syntax trees. None of them recurses, so depth costs no stack."""

import ast
from collections.abc import Iterable, Iterator

Def = ast.FunctionDef | ast.AsyncFunctionDef
FunctionNode = Def | ast.Lambda
ScopeNode = FunctionNode | ast.ClassDef | ast.Module

CONSTRUCTORS = ("__init__", "__post_init__", "__attrs_post_init__", "__new__", "model_post_init")
# The last names of the decorators that make a property, and of all that do or that add to one.
GETTERS = frozenset({"property", "cached_property", "computed_field"})
ACCESSORS = GETTERS | {"setter"}

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SIMPLE = frozenset({ast.Expr, ast.Assign, ast.Return, ast.AnnAssign, ast.AugAssign, ast.Raise, ast.ImportFrom})
_LEAVES = frozenset({ast.Name, ast.Constant})


def body_of(node: ScopeNode) -> list[ast.stmt]:
    """Return a scope's statements; a lambda's is one `return`."""
    if isinstance(node, ast.Lambda):
        return [ast.copy_location(ast.Return(node.body), node.body)]
    return node.body


def statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield statements at every depth, in order, without entering nested functions or classes."""
    stack = body[::-1]
    while stack:
        statement = stack.pop()
        yield statement
        if type(statement) in _SIMPLE or isinstance(statement, _DEFINITIONS):
            continue
        inner: list[ast.stmt] = list(getattr(statement, "body", ()))
        for part in getattr(statement, "handlers", None) or getattr(statement, "cases", ()):
            inner += part.body
        inner += getattr(statement, "orelse", ())
        inner += getattr(statement, "finalbody", ())
        stack += reversed(inner)


def walk(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield every node, parents first. Of a nested function or class, only what runs when it is defined."""
    stack = list(roots)[::-1]
    while stack:
        node = stack.pop()
        yield node
        if type(node) in _LEAVES:
            continue
        if isinstance(node, FunctionNode):
            stack += getattr(node, "decorator_list", ())
            stack += filter(None, (*node.args.defaults, *node.args.kw_defaults))
        elif isinstance(node, ast.ClassDef):
            stack += (*node.decorator_list, *node.bases)
        else:
            for field in reversed(node._fields):
                child = getattr(node, field, None)
                if type(child) is list:
                    stack += [item for item in reversed(child) if isinstance(item, ast.AST)]
                elif field != "ctx" and field != "annotation" and isinstance(child, ast.AST):
                    stack.append(child)


def targets(statement: ast.stmt) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    """Yield each name, attribute or item that a statement binds or deletes, with its value where that is plain."""
    found: list[tuple[ast.expr, ast.expr | None]]
    match statement:
        case ast.Assign():
            found = [(target, statement.value) for target in statement.targets]
        case ast.AnnAssign(value=ast.expr()):
            found = [(statement.target, statement.value)]
        case ast.AugAssign() | ast.For() | ast.AsyncFor():
            found = [(statement.target, None)]
        case ast.With() | ast.AsyncWith():
            found = [(item.optional_vars, None) for item in statement.items if item.optional_vars]
        case ast.Delete():
            found = [(target, None) for target in statement.targets]
        case _:
            return
    for target, value in found:
        if isinstance(target, ast.Starred):
            found.append((target.value, None))
        elif not isinstance(target, ast.Tuple | ast.List):
            yield target, value
        elif (
            isinstance(value, ast.Tuple | ast.List)
            and len(value.elts) == len(target.elts)
            and not any(isinstance(part, ast.Starred) for part in value.elts + target.elts)
        ):
            found += zip(target.elts, value.elts, strict=True)
        else:
            found += [(part, None) for part in target.elts]


def dotted(node: ast.AST) -> str:
    """Return `a.b.c` for a chain of attributes, seen through calls and subscripts; an odd root is left out."""
    parts = []
    while isinstance(node, ast.Attribute | ast.Call | ast.Subscript | ast.Await):
        if isinstance(node, ast.Attribute):
            parts.append(node.attr)
        node = node.func if isinstance(node, ast.Call) else node.value
    if isinstance(node, ast.Name):
        parts.append(node.id)
    return ".".join(reversed(parts))


def last_name(node: ast.AST) -> str:
    """Return `c` for `a.b.c`, `a.b.c(...)` or `c`."""
    return dotted(node).rpartition(".")[2]
