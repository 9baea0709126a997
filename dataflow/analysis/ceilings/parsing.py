"""Turn a bound or a condition, which names values as they are where a loop begins, into a formula."""

from __future__ import annotations

import ast
from typing import NamedTuple

from dataflow.analysis.ceilings.formulas import INFINITY, UNKNOWN, Formula, apply, const
from dataflow.analysis.ceilings.values import Values
from dataflow.analysis.facts.abstract_values import ANYTHING, AbstractValues, union
from dataflow.analysis.facts.resolver import Resolver
from dataflow.analysis.ir import Code, Instruction, Op, Variable
from dataflow.analysis.lower.expressions import OPERATORS
from dataflow.analysis.lower.symbols import global_variable

_OPERATIONS = {**OPERATORS, ast.IsNot: "is not"}
_ARITHMETIC = ("add", "sub", "mul", "floordiv")
_FUNCTIONS = ("min", "max", "int", "abs")


class _Named(NamedTuple):
    formula: Formula
    source: Instruction | None = None
    avals: AbstractValues = ANYTHING


class Parser:
    """`at` is the last instruction before the loop."""

    def __init__(self, resolver: Resolver, values: Values, at: Instruction) -> None:
        self._resolver, self._values, self._at = resolver, values, at

    def parse(self, text: str) -> Formula:
        try:
            return self._formula(ast.parse(text, mode="eval").body)
        except SyntaxError:
            return UNKNOWN

    def _formula(self, node: ast.expr) -> Formula:
        match node:
            case ast.Constant(value):
                return const(value)
            case ast.Attribute(ast.Name("math"), "inf"):
                return INFINITY
            case ast.UnaryOp(ast.USub(), operand):
                return apply("sub", const(0), self._formula(operand))
            case ast.BinOp(left, op, right) if OPERATORS[type(op)] in _ARITHMETIC:
                return apply(OPERATORS[type(op)], self._formula(left), self._formula(right))
            case ast.Compare(left, [op], [right]) if not isinstance(op, ast.In | ast.NotIn):
                return apply(_OPERATIONS[type(op)], self._formula(left), self._formula(right))
            case ast.Call(ast.Name("isinstance"), [value, kinds]) if ast.unparse(kinds) == "(int, float)":
                return apply("is number", self._formula(value))
            case ast.Call(ast.Name("len"), [value]):
                named = self._named(value)
                return self._values.length(named.formula, named.source, self._at) if named.source else UNKNOWN
            case ast.Call(ast.Name(name), given, []) if name in _FUNCTIONS:
                return apply(name, *map(self._formula, given))
        return self._named(node).formula

    def _named(self, node: ast.expr) -> _Named:
        at, values, source = self._at, self._values, self._written(node)
        match node:
            case ast.Name(name):
                variable = _variable(at.code, name)
                avals = self._resolver.abstract_values(source) if source else self._resolver.variable(variable)
                parameter = (one for one in at.code.body.parameters if one.data.name == name)
                return _Named(values.variable(variable, at.block, at.index), source or next(parameter, None), avals)
            case ast.Attribute(value, name) if not name.startswith("__"):
                owner = self._named(value)
                avals = union(self._resolver.attribute(aval, name) for aval in owner.avals if aval.kind != "const")
                return _Named(values.attribute(owner.formula, name, owner.source, owner.avals, at), source, avals)
            case ast.Subscript(value, ast.Constant(str(key))) if (owner := self._named(value)).source:
                return _Named(values.item(owner.formula, key, owner.source, at), source)
            case ast.Call() if source is not None and source.block.loop is at.block.loop:
                # Only what is written in the head of a `for` is named so, and that has just been worked out.
                return _Named(values.of(source), source)
        return _Named(UNKNOWN)

    def _written(self, node: ast.expr) -> Instruction | None:
        """Return the nearest instruction that is written alike."""
        at, shape = self._at, ast.dump(node)
        steps = (
            step for step in at.code.instructions if step.op in (Op.LOAD, Op.CALL) and type(step.node) is type(node)
        )
        alike = [step for step in steps if ast.dump(step.node) == shape]
        if isinstance(node, ast.Call):
            return next((step for step in reversed(alike) if step.order < at.order), None)
        return next((step for step in alike if step.order > at.order), alike[-1] if alike else None)


def _variable(code: Code, name: str) -> Variable:
    scope: Code | None = code
    while scope is not None and scope.body and not (scope.kind == "function" and name in scope.variables):
        scope = scope.parent
    return scope.variables[name] if scope else global_variable(code, name)
