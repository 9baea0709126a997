import ast

from dataflow.syntax.known import Constant, Expression
from dataflow.syntax.modules import Module, Project
from dataflow.syntax.names import Names


def resolve(text, expression):
    project = Project()
    module = project.add(Module("app.py", project, lambda _: text))
    return Names(project).resolve(ast.parse(expression, mode="eval").body, module.scope)


def test_a_factory_is_looked_into():
    assert resolve("def twice(n):\n    return n * 2\nLIMIT = twice(twice(3))", "LIMIT") == Constant(12)


def test_calls_that_multiply_are_given_up():
    """Followed to the end, these would make a million million calls."""
    calls = ", ".join(["grow(n)"] * 10)
    assert isinstance(resolve(f"def grow(n):\n    return ({calls})", "grow(1)"), Expression)
