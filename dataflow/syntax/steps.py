"""What the nodes of a plain function's graph do. Any of them may take an `On.RAISE` edge."""

import ast
from typing import NamedTuple

ForNode = ast.For | ast.AsyncFor


class Run(NamedTuple):
    """Run statements that hold no jump; the last may be a `return` or `raise`, which the edges then follow."""

    statements: tuple[ast.stmt, ...]


class Test(NamedTuple):
    """Branch on the truth of the test of an `if`, `while` or `assert`."""

    test: ast.expr
    statement: ast.stmt


class Begin(NamedTuple):
    """Begin a call of a function that calls itself."""

    function: ast.AST


class Recur(NamedTuple):
    """Run a statement or an expression that calls the function again: true goes to its beginning, and false on."""

    syntax: ast.stmt | ast.expr


class Iterate(NamedTuple):
    """Evaluate what a `for` walks over."""

    statement: ForNode


class Advance(NamedTuple):
    """Bind the target of a `for` to the next item; false if there is none."""

    statement: ForNode


class Enter(NamedTuple):
    """Enter a context manager."""

    item: ast.withitem


class Leave(NamedTuple):
    """Leave a context manager with an exception: true if its `method` swallows it."""

    item: ast.withitem
    method: str


class Catch(NamedTuple):
    """True if a handler takes the exception in flight. `group` marks `except*`."""

    handler: ast.ExceptHandler
    group: bool = False


class Subject(NamedTuple):
    """Evaluate the subject of a `match`."""

    statement: ast.Match


class Case(NamedTuple):
    """True if a case's pattern matches and its guard holds."""

    statement: ast.Match
    case: ast.match_case


class Defer(NamedTuple):
    """Note why a `finally` block is entered: `next`, `raise`, `return`, `break` or `continue`."""

    statement: ast.stmt
    why: str


class Resume(NamedTuple):
    """After a `finally` block, take the edge whose key is the reason that `Defer` noted."""

    statement: ast.stmt
