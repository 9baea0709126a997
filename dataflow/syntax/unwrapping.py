"""Take `@flow` and `resource` out of a file's tree, so that every reader of it sees the plain Python that they mean.

A name is taken for dataflow's only if each binding of it leads there. Any other is left as a call of a library.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dataflow.syntax import limits
from dataflow.syntax.scopes import Binding, LexicalScope
from dataflow.syntax.trees import Def, dotted, statements, walk

# For each flow of a file, the names of its loops by line.
Flows = dict[ast.AST, dict[int, str]]
# Given an importer, a module's name and a level, gives that module if it is one of the project's own.
Find = Callable[[Any, str, int], LexicalScope[Any] | None]
_Scope = LexicalScope[Any]

_MAY_UNWRAP = re.compile(r"dataflow|@[\w.]*\bflow\b|\bresource\(")
_Loop = ast.While | ast.For | ast.AsyncFor


def unwrap(top: _Scope, find: Find) -> Flows:
    """Drop each `@flow`, make `f(x)` of each `resource(f, x)`, and return the flows."""
    flows: Flows = {}
    if not _MAY_UNWRAP.search(top.text):
        return flows
    names = _Names(find)
    for scope in top.descendants("@"):
        for node in scope.statements:
            if isinstance(node, Def) and node.decorator_list and names.means(node.decorator_list[-1], scope, "flow"):
                node.decorator_list.pop()
                flows[node] = _loop_names(scope.child(node))
    for scope in top.descendants() if "resource" in top.text else ():
        for call in [node for node in walk(scope.body) if isinstance(node, ast.Call) and node.args]:
            if not isinstance(call.args[0], ast.Starred) and names.means(call.func, scope, "resource"):
                call.func = call.args.pop(0)
    return flows


class _Names:
    """Follows imports and plain aliases. A meaning is a dotted name in a library, a module of the project, or None."""

    def __init__(self, find: Find) -> None:
        self._find = find

    def means(self, node: ast.expr, scope: _Scope, public: str) -> bool:
        # Another file is opened only for a name that is spelt as ours.
        found = self._of(node, scope, limits.IMPORT_ALIASES, dotted(node).rpartition(".")[2] == public)
        return isinstance(found, str) and found.startswith("dataflow.") and found.endswith(f".{public}")

    def _of(self, node: ast.AST | None, scope: _Scope, depth: int, follow_imports: bool) -> _Scope | str | None:
        if isinstance(node, ast.Attribute):
            return self._member(self._of(node.value, scope, depth, follow_imports), node.attr, depth)
        return (
            self._variable(scope.owner(node.id), node.id, depth, follow_imports) if isinstance(node, ast.Name) else None
        )

    def _member(self, owner: _Scope | str | None, name: str, depth: int) -> _Scope | str | None:
        if owner is None or isinstance(owner, str):
            return owner and f"{owner}.{name}"
        return self._variable(owner, name, depth, True)

    def _variable(self, owner: _Scope, name: str, depth: int, follow_imports: bool) -> _Scope | str | None:
        bindings = owner.bindings.get(name) or owner.bindings.get("*", [])
        found = {self._bound(owner, name, one, depth - 1, follow_imports) for one in bindings if depth}
        return found.pop() if len(found) == 1 and None not in found and name not in owner.rebound else None

    def _bound(
        self, scope: _Scope, name: str, binding: Binding, depth: int, follow_imports: bool
    ) -> _Scope | str | None:
        statement, value = binding
        if not isinstance(value, ast.alias):
            return self._of(value, scope, depth, follow_imports)
        if isinstance(statement, ast.ImportFrom):
            taken = name if value.name == "*" else value.name
            module = self._module(scope, statement.module or "", statement.level, follow_imports or taken == "flow")
            return self._member(module, taken, depth)
        return self._module(scope, value.name if value.asname else name, 0, follow_imports)

    def _module(self, scope: _Scope, name: str, level: int, follow_imports: bool) -> _Scope | str | None:
        is_ours = not level and name.partition(".")[0] == "dataflow"
        own = self._find(scope.module, name, level) if follow_imports or is_ours else None
        return own or (name if is_ours else None)


def _loop_names(function: _Scope) -> dict[int, str]:
    """Name a flow's loops as its compiler does, which leaves out those that cannot be reached."""
    prefix, scope = function.name, function
    while scope.parent is not None and scope.parent.is_class:
        scope = scope.parent
        prefix = f"{scope.name}.{prefix}"
    reached: list[_Loop] = []
    _ways_out(function.body, reached)
    rest = [one for one in statements(function.body) if isinstance(one, _Loop) and one not in reached]
    counts: Counter[str] = Counter()
    names = {}
    for loop in reached + rest:
        word = "while" if isinstance(loop, ast.While) else next(_variables(loop.target), "for")
        counts[word] += 1
        names[loop.lineno] = f"{prefix}/{word}{f'#{counts[word]}' if counts[word] > 1 else ''}"
    return names


def _variables(target: ast.expr) -> Iterator[str]:
    bound = (node for node in walk([target]) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    return (node.id for node in bound if node.id.strip("_"))


def _ways_out(body: Sequence[ast.stmt], reached: list[_Loop]) -> set[str]:
    """Return which of `next` and `break` may end a block, and add the loops that it can reach."""
    ways = {"next"}
    for statement in body:
        if "next" in ways:
            ways = ways - {"next"} | _ways_out_of(statement, reached)
    return ways


def _ways_out_of(statement: ast.stmt, reached: list[_Loop]) -> set[str]:
    match statement:
        case ast.Break():
            return {"break"}
        case ast.Continue() | ast.Return() | ast.Raise():
            return set()
        case ast.If():
            ways = _ways_out(statement.body, reached)
            while len(statement.orelse) == 1 and isinstance(statement.orelse[0], ast.If):
                statement = statement.orelse[0]  # A long chain of `elif` would exhaust the stack.
                ways |= _ways_out(statement.body, reached)
            return ways | _ways_out(statement.orelse, reached)
        case ast.While() | ast.For() | ast.AsyncFor():
            reached.append(statement)
            ways = {"next"} if "break" in _ways_out(statement.body, reached) else set()
            test = getattr(statement, "test", None)
            is_endless = isinstance(test, ast.Constant) and test.value
            return ways if is_endless else ways | _ways_out(statement.orelse, reached)
        case ast.Try() | ast.TryStar():
            ways = _ways_out([*statement.body, *statement.orelse], reached)
            for handler in statement.handlers:
                ways |= _ways_out(handler.body, reached) if isinstance(statement, ast.Try) else {"next"}
            last = _ways_out(statement.finalbody, reached)
            return last - {"next"} | ways if "next" in last else last
        case ast.With() | ast.AsyncWith():
            return {"next"} | _ways_out(statement.body, reached)
        case ast.Match():
            return {"next"}.union(*[_ways_out(case.body, reached) for case in statement.cases])
    return {"next"}
