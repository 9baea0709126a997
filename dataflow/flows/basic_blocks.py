"""Lay one statement out as blocks, each of which ends at a call, so that it can stop at any call and go on after it.

Any call may turn out to be of `ask`, or of another flow. So whatever Python evaluates before a call is kept in a
temporary, in Python's order (this is A-normal form), and the rest of the statement is left as the user wrote it:

    total += price(ask("Which?"))        0: t[-1] = total; t[-2] = price; t[1] = gate(1, ask)("Which?")
                                         1: t[2] = gate(2, t.pop(-2))(t.pop(1))
                                         2: t[-1] += t.pop(2); total = t.pop(-1)

A call's result has the number of the block that follows it, which is its *point* of return.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Container, Sequence
from copy import copy, deepcopy
from functools import lru_cache
from typing import Any, TypeVar

from dataflow.flows.scopes import Comprehension, Def, bound_names, calls, defaults, evaluated

N = TypeVar("N", bound=ast.AST)

# No identifier has a dot, so these hide none of the user's names.
ACTIVATION, TEMPORARIES, POINT = ".activation", ".temporaries", ".point"
_HIDDEN = {"A": ACTIVATION, "T": TEMPORARIES, "P": POINT}
# These read the frame that calls them.
INTROSPECTION = frozenset({"locals", "vars", "dir", "eval"})

# Whether Python runs a comprehension in the frame of its function.
_IS_INLINED = sys.version_info >= (3, 12)

Label = ast.Constant


def quote(text: str, at: ast.AST, **holes: Any) -> list[ast.stmt]:
    """Return the statements in `text`, placed at `at`, with syntax, statements or a constant in each named hole.

    `A`, `T` and `P` are the activation, its temporaries and the point.
    """
    place = {name: getattr(at, name) for name in ("lineno", "col_offset", "end_lineno", "end_col_offset")}

    def fill(node: Any) -> Any:
        kind = type(node)
        if kind is list:
            made = []
            for part in node:
                given = holes.get(getattr(part.value, "id", "")) if type(part) is ast.Expr else None
                made += given if type(given) is list else [fill(part)]
            return made
        if kind is ast.Name and node.id in holes:
            given = holes[node.id]
            return given if isinstance(given, ast.AST) else ast.Constant(given, **place)
        if kind is ast.Name:
            return ast.Name(_HIDDEN[node.id], node.ctx, **place)
        if not isinstance(node, ast.AST) or not node._fields:
            return node
        return kind(*[fill(getattr(node, field)) for field in node._fields], **(place if node._attributes else {}))

    filled: list[ast.stmt] = fill(_parsed(text))
    return filled


@lru_cache(maxsize=64)
def _parsed(text: str) -> list[ast.stmt]:
    return ast.parse(text).body


def expression(text: str, at: ast.AST, **holes: Any) -> ast.expr:
    statement = quote(f"return {text}", at, **holes)[0]
    assert isinstance(statement, ast.Return) and statement.value is not None
    return statement.value


def is_laid_out(node: Comprehension) -> bool:
    """Return whether a comprehension's variables can be temporaries: nothing else may come to look for them."""
    own = {name for one in node.generators for name, _ in bound_names(ast.walk(one.target))}
    first = set(ast.walk(node.generators[0].iter))
    for part in ast.walk(node):
        if part in first:
            continue
        if isinstance(part, ast.Name) and (part.id in INTROSPECTION or (part.id == "super" and not _IS_INLINED)):
            return False
        if isinstance(part, ast.comprehension) and part.is_async:
            return False
        if part is not node and isinstance(part, ast.Lambda | ast.GeneratorExp | Comprehension):
            inside = set(ast.walk(part.body if isinstance(part, ast.Lambda) else part))
            if isinstance(part, ast.GeneratorExp):
                inside -= set(ast.walk(part.generators[0].iter))
            if isinstance(part, Comprehension):  # It is over before the next item, so it may read them.
                inside = {name for one in part.generators for name in ast.walk(one.target)}
                inside |= set() if is_laid_out(part) else set(ast.walk(part))
            if any(isinstance(name, ast.Name) and name.id in own for name in inside):
                return False
    return True


class Blocks:
    """The blocks of one node. A method that takes an expression returns what is left of it, to be evaluated next."""

    def __init__(self) -> None:
        self._blocks: list[list[ast.stmt]] = [[]]
        self._calls: dict[int, ast.AST] = {}
        self._temporaries = 0
        self._taken: set[ast.expr] = set()
        self.shape = ""

    def body(self, at: ast.AST) -> list[ast.stmt]:
        """Return code that runs the blocks from the point on.

        Given a point's negative, it raises `T[0]` from that call's place: so a flow that failed gets its caller's line.
        """
        if len(self._blocks) == 1:
            return self._blocks[0] or quote("pass", at)
        arms = [
            arm
            for number, block in enumerate(self._blocks)
            if block
            for arm in quote("if P <= n: block", at, n=number, block=block)
        ]
        for point, call in self._calls.items():
            arms[:0] = quote("if P == n: raise T[0]", call, n=-point)
        return quote("while True:\n arms\n break", at, arms=arms)

    def emit(self, text: str, at: ast.AST, **holes: Any) -> None:
        self._blocks[-1] += quote(text, at, **holes)

    def statement(self, node: ast.stmt) -> None:
        """Add a statement that holds no other of the flow's own."""
        match node:
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign(target=ast.Name(), value=None):
                pass
            case ast.AnnAssign(value=None):
                self.emit("value", node, value=_replaced(node.target, ctx=ast.Load()))
            case ast.AnnAssign(value=ast.expr() as value):
                self.statement(ast.copy_location(ast.Assign([node.target], value), node))
            case _ if not calls(node):
                self._blocks[-1].append(node)
            case ast.Assign() if calls(*node.targets):
                kept = self._keep(self.value(node.value))
                for target in node.targets:
                    self._assign(target, kept)
            case ast.AugAssign():
                self._update(node)
            case ast.Delete():
                self._delete(node.targets)
            case ast.Assert():
                self._assert(node)
            case ast.Assign():
                self._add(_replaced(node, value=self.value(node.value)))
            case ast.Expr() | ast.Raise():
                self._add(self._with_operands(node))
            case _ if isinstance(node, Def):
                parts = self._operands([*node.decorator_list, *defaults(node.args)])
                count = len(node.decorator_list)
                self._add(_replaced(node, decorator_list=parts[:count], args=_with_defaults(node.args, parts[count:])))
            case _:
                self._add(node)

    def decide(self, test: ast.expr) -> None:
        """Return the truth of a test as the outcome."""
        if not calls(test):
            self.emit("return True if test else False", test, test=test)
            return
        otherwise = Label(None)
        self._test(test, False, otherwise)
        self.emit("return True", test)
        self._begin(otherwise)
        self.emit("return False", test)

    def value(self, node: ast.expr) -> ast.expr:
        if not calls(node):
            return node
        match node:
            case ast.Call():
                return self._call(node, None)
            case ast.Await(value=ast.Call() as call):
                return self._call(call, node)
            case ast.BoolOp() if calls(*node.values[1:]):
                return self._either(node)
            case ast.IfExp():
                return self._conditional(node)
            case ast.Compare() if calls(*node.comparators[1:]):
                return self._chain(node)
            case ast.Dict():
                return self._dict(node)
            case ast.Lambda():
                return _replaced(node, args=_with_defaults(node.args, self._operands(defaults(node.args))))
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                first = node.generators[0]
                if isinstance(node, Comprehension) and len(calls(node)) > len(calls(first.iter)) and is_laid_out(node):
                    return self._comprehension(node)
                items = self.value(first.iter)
                if isinstance(node, Comprehension) and _IS_INLINED:
                    node = deepcopy(node)
                    for call in calls(node):
                        if getattr(call.func, "id", None) == "super" and not call.args:
                            call.func = expression("A.in_frame(func)", call, func=call.func)
                first, *others = node.generators
                return _replaced(node, generators=[_replaced(first, iter=items), *others])
        return self._with_operands(node)

    def _add(self, statement: ast.stmt) -> None:
        self._blocks[-1].append(statement)

    def _begin(self, label: Label | None = None) -> None:
        if label is not None:
            label.value = len(self._blocks)
        self._blocks.append([])
        self.shape += "b"

    def _jump(self, label: Label, at: ast.AST) -> list[ast.stmt]:
        return quote("P = label\ncontinue", at, label=ast.copy_location(label, at))

    def _fresh(self) -> int:
        self._temporaries += 1
        self.shape += "t"
        return -self._temporaries

    def _keep(self, value: ast.expr, key: int | None = None) -> int:
        key = self._fresh() if key is None else key
        self.emit("T[key] = value", value, key=key, value=value)
        return key

    def _take(self, key: int, at: ast.AST) -> ast.expr:
        """Return a temporary's last use. It lets go, as an object may count on that to be closed."""
        taken = expression("T.pop(key)", at, key=key)
        self._taken.add(taken)
        return taken

    def _spill(self, node: ast.expr) -> ast.expr:
        """Evaluate an operand now, since a call comes after it."""
        match node:
            case _ if isinstance(node, ast.Constant) or node in self._taken:
                return node
            case ast.Starred():
                return _replaced(node, value=self._spill(ast.copy_location(ast.Tuple([node], ast.Load()), node)))
            case ast.FormattedValue():
                text = self._spill(ast.copy_location(ast.JoinedStr([node]), node))
                return _replaced(node, value=text, conversion=-1, format_spec=None)
        return self._take(self._keep(node), node)

    def _operands(self, nodes: Sequence[ast.expr], mappings: Container[ast.expr] = ()) -> list[ast.expr]:
        """Those that are `mappings` stand after `**`, and are unpacked where they stand."""
        last = max((index for index, node in enumerate(nodes) if calls(node)), default=0)
        left = []
        for index, node in enumerate(nodes):
            value = self.value(node)
            if index < last:
                value = self._spill(ast.copy_location(ast.Dict([None], [value]), node) if node in mappings else value)
            left.append(value)
        return left

    def _with_operands(self, node: N) -> N:
        """For syntax that evaluates its parts in the order of its fields."""
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        if isinstance(node, ast.NamedExpr):
            return _replaced(node, value=self.value(node.value))
        left = dict(zip(parts, self._operands(parts), strict=True))
        fields = {
            field: [left.get(one, one) for one in value] if isinstance(value, list) else left.get(value, value)
            for field, value in ast.iter_fields(node)
        }
        return _replaced(node, **fields)

    def _call(self, call: ast.Call, awaited: ast.Await | None) -> ast.expr:
        # Python unpacks a lone `*args` only as it calls.
        lone = call.args[0] if len(call.args) == 1 and isinstance(call.args[0], ast.Starred) else None
        parts = [call.func, *([lone.value] if lone else call.args), *(one.value for one in call.keywords)]
        func, *rest = self._operands(parts, [one.value for one in call.keywords if one.arg is None])
        args = [_replaced(lone, value=rest[0])] if lone else rest[: len(call.args)]
        keywords = [_replaced(one, value=value) for one, value in zip(call.keywords, rest[len(args) :], strict=True)]
        point = len(self._blocks)
        gate = "A.gate(point, func, True)" if awaited else "A.gate(point, func)"
        if not args and not keywords:
            func = expression("A.in_frame(func)", call, func=func)
        made = _replaced(call, func=expression(gate, call, point=point, func=func), args=args, keywords=keywords)
        self._keep(made if awaited is None else _replaced(awaited, value=made), point)
        self._calls[point] = awaited or call
        self._begin()
        return self._take(point, call)

    def _dict(self, node: ast.Dict) -> ast.expr:
        items = list(zip(node.keys, node.values, strict=True))
        parts = [part for item in items for part in item if part is not None]
        left = iter(self._operands(parts, [value for key, value in items if key is None]))
        pairs = [(key and next(left), next(left)) for key in node.keys]
        return _replaced(node, keys=[key for key, _ in pairs], values=[value for _, value in pairs])

    def _test(self, node: ast.expr, sense: bool, label: Label) -> None:
        """Jump if the truth of `node` is `sense`. No object is asked for its truth twice."""
        past = Label(None)
        match node:
            case ast.UnaryOp(op=ast.Not()):
                return self._test(node.operand, not sense, label)
            case ast.BoolOp() if calls(node):
                decisive = isinstance(node.op, ast.Or)
                for value in node.values[:-1]:
                    self._test(value, decisive, label if decisive == sense else past)
                self._test(node.values[-1], sense, label)
            case ast.IfExp() if calls(node):
                self._test(node.test, False, otherwise := Label(None))
                self._test(node.body, sense, label)
                self._blocks[-1] += self._jump(past, node)
                self._begin(otherwise)
                self._test(node.orelse, sense, label)
            case _:
                test = self.value(node)
                text = "if test: jump" if sense else "if not test: jump"
                return self.emit(text, node, test=test, jump=self._jump(label, node))
        return self._begin(past)

    def _either(self, node: ast.BoolOp) -> ast.expr:
        key, end = self._fresh(), Label(None)
        for value in node.values[:-1]:
            self._keep(self.value(value), key)
            self._test(expression("T[key]", value, key=key), isinstance(node.op, ast.Or), end)
        self._keep(self.value(node.values[-1]), key)
        self._begin(end)
        return self._take(key, node)

    def _conditional(self, node: ast.IfExp) -> ast.expr:
        key, otherwise, end = self._fresh(), Label(None), Label(None)
        self._test(node.test, False, otherwise)
        self._keep(self.value(node.body), key)
        self._blocks[-1] += self._jump(end, node)
        self._begin(otherwise)
        self._keep(self.value(node.orelse), key)
        self._begin(end)
        return self._take(key, node)

    def _chain(self, node: ast.Compare) -> ast.expr:
        """`a < b < f()` is `a < (t := b) and t < f()`."""
        key, end = self._fresh(), Label(None)
        left = self._keep(self.value(node.left))
        for index, (op, comparator) in enumerate(zip(node.ops, node.comparators, strict=True)):
            if index:
                self._test(expression("T[key]", node, key=key), False, end)
            right = self._keep(self.value(comparator))
            sides = {"left": self._take(left, node), "comparators": [expression("T[key]", node, key=right)]}
            self._keep(_replaced(node, ops=[op], **sides), key)
            left = right
        self._begin(end)
        return self._take(key, node)

    def _comprehension(self, original: Comprehension) -> ast.expr:
        items = self.value(original.generators[0].iter)
        node = deepcopy(original)
        own = {name: self._fresh() for one in node.generators for name, _ in bound_names(ast.walk(one.target))}
        node = _Renaming(own).visit(node)
        result, done = self._fresh(), Label(None)
        again, spent = done, list(own.values())
        for index, one in enumerate(node.generators):
            iterator = self._keep(expression("A.cursor(x)", one.iter, x=self.value(one.iter) if index else items))
            spent.append(iterator)
            if not index:
                empty = {ast.ListComp: "[]", ast.SetComp: "{*()}", ast.DictComp: "{}"}[type(node)]
                self._keep(expression(empty, node), result)
            ended, again = again, Label(None)
            self._begin(again)
            text = "for target in T[key]: break\nelse: jump"
            self.emit(text, one.iter, target=one.target, key=iterator, jump=self._jump(ended, node))
            for test in one.ifs:
                self._test(test, False, again)
        if isinstance(node, ast.DictComp):
            key, value = self._operands([node.key, node.value])
            self.emit("T[result].__setitem__(key, value)", node, result=result, key=key, value=value)
        else:
            add = "T[result].append(item)" if isinstance(node, ast.ListComp) else "T[result].add(item)"
            item = self.value(node.elt)
            self.emit(add, node, result=result, item=item)
        self._blocks[-1] += self._jump(again, node)
        self._begin(done)
        self.emit("A.drop(*keys)", node, keys=tuple(spent))
        return self._take(result, node)

    def _assign(self, target: ast.expr, key: int) -> None:
        value = expression("T[key]", target, key=key)
        if not calls(target) or not isinstance(target, ast.Tuple | ast.List):
            place = self._with_operands(target) if calls(target) else target
            return self.emit("place = value", target, place=place, value=value)
        keys = [self._fresh() for _ in target.elts]
        places = [_replaced(expression("T[key]", target, key=one), ctx=ast.Store()) for one in keys]
        shaped = [
            _replaced(part, value=place) if isinstance(part, ast.Starred) else place
            for part, place in zip(target.elts, places, strict=True)
        ]
        self.emit("places = value", target, places=_replaced(target, elts=shaped), value=value)
        for part, one in zip(target.elts, keys, strict=True):
            self._assign(part.value if isinstance(part, ast.Starred) else part, one)
        return None

    def _update(self, node: ast.AugAssign) -> None:
        """The target's parts are evaluated once, and its old value is read before the right side is."""
        target: ast.expr = node.target
        for field in ("value", "slice"):
            if hasattr(target, field):
                kept = self._keep(self.value(getattr(target, field)))
                target = _replaced(target, **{field: expression("T[key]", target, key=kept)})
        key = self._keep(_replaced(target, ctx=ast.Load()))
        place = _replaced(expression("T[key]", node, key=key), ctx=ast.Store())
        self._add(_replaced(node, target=place, value=self.value(node.value)))
        self.emit("place = value", node, place=target, value=self._take(key, node))

    def _delete(self, targets: list[ast.expr]) -> None:
        for target in targets:
            if isinstance(target, ast.Tuple | ast.List):
                self._delete(target.elts)
            else:
                place = self._with_operands(target)
                self.emit("del place", target, place=place)

    def _assert(self, node: ast.Assert) -> None:
        if __debug__:
            self._test(node.test, True, end := Label(None))
            never = ast.copy_location(ast.Constant(False), node.test)
            self._add(_replaced(node, test=never, msg=node.msg and self.value(node.msg)))
            self._begin(end)


class _Renaming(ast.NodeTransformer):
    """Turns a comprehension's variables into temporaries."""

    def __init__(self, keys: dict[str, int]) -> None:
        self._keys = keys

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self._keys:
            return node
        return _replaced(expression("T[key]", node, key=self._keys[node.id]), ctx=node.ctx)


def introspects(*roots: ast.AST) -> bool:
    """Return whether syntax may read any local by its name."""
    return any(
        isinstance(node, ast.Call)
        and getattr(node.func, "id", None) in INTROSPECTION
        and (len(node.args) < 2 if getattr(node.func, "id", None) == "eval" else not node.args)
        for node in evaluated(*roots)
    )


def _replaced(node: N, **fields: Any) -> N:
    made = copy(node)
    for field, value in fields.items():
        setattr(made, field, value)
    return made


def _with_defaults(arguments: ast.arguments, values: list[ast.expr]) -> ast.arguments:
    left = iter(values)
    positional = [next(left) for _ in arguments.defaults]
    return _replaced(arguments, defaults=positional, kw_defaults=[one and next(left) for one in arguments.kw_defaults])
