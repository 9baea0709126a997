"""The whole evaluator: it hands each kind of syntax and value to the module for it."""

from __future__ import annotations

import ast

from dataflow.source.evaluation import calls, containers, expressions, objects, statements
from dataflow.source.evaluation.evaluator import Evaluator
from dataflow.source.evaluation.values import Arguments, Frame, Items, Site, Table, Value
from dataflow.syntax.trees import Def


class Interpreter(Evaluator):
    def value(self, node: ast.expr, frame: Frame) -> Value:
        self.steps += 1
        found = self.narrow(expressions.evaluate(self, node, frame))
        if self.late and isinstance(found, Items | Table) and containers.may_keep_count(found) and frame.late:
            return self.derived(Site(node, frame), "as it is by now", found)
        return found or self.unknown(Site(node, frame))

    def run(self, body: list[ast.stmt], frame: Frame) -> None:
        statements.run(self, body, frame)

    def call(self, callee: Value, arguments: Arguments) -> Value:
        return self.each(callee, lambda arm: calls.call(self, arm, arguments), arguments.site)

    def attribute(self, owner: Value, name: str, site: Site) -> Value:
        return self.each(owner, lambda arm: objects.attribute(self, arm, name, site), site)

    def define(self, node: Def | ast.Lambda, frame: Frame) -> Value:
        return calls.define(self, node, frame)

    def holds_model(self, value: Value) -> bool:
        return containers.holds_model(value)

    def forget(self, container: Items | Table, site: Site) -> None:
        containers.forget(self, container, site)
