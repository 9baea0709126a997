"""The shape of lowered code. `test_interpreter` tests its meaning."""

import ast
import os
import random
import sys
import textwrap
from pathlib import Path

import networkx as nx
import pytest

import dataflow
from dataflow.analysis.ir import Op, Storage, Variable
from dataflow.analysis.ir.ops import PRIMITIVES
from dataflow.analysis.ir.printer import format_all
from dataflow.analysis.lower.python import code_of
from dataflow.syntax.modules import Module, Project
from tests.analysis.checking import read_cases
from tests.analysis.ir_programs import program
from tests.analysis.ir_worlds import lower
from tests.analysis.test_while_traps import split

PROGRAMS = int(os.environ.get("DATAFLOW_LOWERED_PROGRAMS", "30"))
FOLDER = Path(__file__).parent / "cases"
PACKAGE = Path(dataflow.__file__).parent
LISTINGS = read_cases(FOLDER / "ir" / "listings.txt")
TARGETS = {Op.JUMP: 1, Op.BRANCH: 2, Op.RETURN: 0, Op.RAISE: 0}


def last_function(source):
    return lower(textwrap.dedent(source)).body.children[-1]


def check_blocks(code):
    for number, block in enumerate(code.blocks):
        *steps, end = block.instructions
        assert (block.number, block.code) == (number, code)
        assert [(step.block, step.index) for step in block.instructions] == [(block, i) for i in range(len(steps) + 1)]
        assert len(block.targets) == TARGETS[end.op]
        assert not any(step.op in TARGETS or step.op is Op.CONST for step in steps)
        assert all(step.data in PRIMITIVES for step in steps if step.op is Op.PRIM)
        if block.handler is not None:
            assert [step for step in block.instructions if step.may_raise] in ([end], steps[-1:])
            assert block.handler.number > number
        assert block.loop is next((loop for loop in reversed(code.body.loops) if block in loop), None)
        for target in successors(block):
            assert code.blocks[target.number] is target
            assert target.number > number or (target is target.loop.header and block in target.loop)
            loop = target.loop
            while loop is not None:
                assert block in loop or target is loop.header
                loop = loop.parent
    for loop in code.body.loops:
        assert loop.parent is None or (loop.header in loop.parent and loop.last <= loop.parent.last)


def successors(block):
    return [*block.targets, *filter(None, [block.handler])]


def check_operands(code):
    """Each operand has been made on every way to its use. One that raised was not made."""
    graph = nx.DiGraph()
    for block in code.blocks:
        graph.add_edges_from([(block, block.end), *[(block.end, target) for target in block.targets]])
        graph.add_edges_from([(block, block.handler)] if block.handler else [])
    above = nx.immediate_dominators(graph, code.blocks[0])
    above[code.blocks[0]] = None
    for step in code.instructions:
        for arg in step.args if step.block in above else ():
            if arg.op is Op.CONST or (arg.block is step.block and arg.index < step.index):
                continue
            node, made = step.block, arg.block.end if arg.may_raise else arg.block
            while node is not None and node is not made:
                node = above[node]
            assert node is not None and arg.block is not step.block, (step, arg)


def check_variables(code):
    for step in code.instructions:
        if isinstance(variable := step.data, Variable):
            owner = code
            while owner is not variable.owner:
                owner = owner.parent
            assert owner is code or variable.storage in (Storage.CELL, Storage.GLOBAL), step


def check(text):
    for code in lower(text).nested():
        check_blocks(code)
        check_operands(code)
        check_variables(code)


@pytest.mark.parametrize("listing", [pytest.param(case[2], id=case[0]) for case in LISTINGS])
def test_listing(listing):
    source, _, expected = listing.partition("----\n")
    assert format_all(last_function(source)) == expected.rstrip()


def test_generated_programs_keep_the_rules():
    for seed in range(PROGRAMS):
        check(program(seed))


def test_the_cases_keep_the_rules():
    for path in [*FOLDER.glob("*.txt"), *FOLDER.glob("run/*.txt")]:
        for _, _, case in read_cases(path):
            for text in split(case)[0].values():
                check(text)


def test_this_project_keeps_the_rules():
    paths = sorted(PACKAGE.rglob("*.py"))
    for path in random.Random(0).sample(paths, min(PROGRAMS, len(paths))):
        check(path.read_text(encoding="utf-8"))


def test_only_what_a_function_within_names_is_a_cell():
    code = last_function("""
        def run(first, inner, hidden, default, written):
            any(inner for _ in first)
            (lambda hidden, given=default: hidden)(0)
            (((written := 1) for _ in row) for row in ())
    """)
    assert code.blocks
    cells = [name for name, variable in code.variables.items() if variable.storage is Storage.CELL]
    assert cells == ["inner", "written"]


def test_only_a_variable_that_may_be_unbound_raises():
    code = last_function("""
        def outer(given):
            try:
                kept = len(given)
            finally:
                if given:
                    sometimes = 1
            for item in given:
                del kept
            return given, LATER, item, sometimes, sometimes, misspelt
        LATER = 1
    """)
    assert [step.data.name for step in code.instructions if step.may_be_unbound] == [
        "kept",
        "item",
        "sometimes",
        "misspelt",
    ]


def test_a_body_is_parsed_only_when_its_own_code_is_asked_for():
    text = "class K:\n    def get(self):\n        x = 1\n        return x\n    xs = [lambda: x for x in ()]\n"
    module = Module("app.py", Project(), lambda _: text + "def run():\n    x = 1\n    return x\n")
    assert module.outline
    module.release()
    cls, run = code_of(module.scope).body.children
    get = cls.body.children[0]
    assert "body" not in vars(get.node) and "body" not in vars(run.node)
    assert get.blocks
    assert "body" in vars(get.node) and "body" not in vars(run.node)


def test_a_lambda_in_a_comprehension_is_found_by_its_scope():
    module = Module("app.py", Project(), lambda _: "while 1:\n    [lambda: x for x in ()]")
    node = next(node for node in ast.walk(module.tree) if isinstance(node, ast.Lambda))
    assert code_of(module.scope.child(node)).qualname == "<listcomp>.<lambda>"


@pytest.mark.parametrize(
    "text",
    [
        "x" + ".f()" * 400,
        "x" + " + 1" * 900,
        "x if x else " * 400 + "x",
        "if x: pass\n" + "elif x: pass\n" * 400,
        "not " * 600 + "x",
    ],
    ids=["calls", "sum", "conditionals", "elif", "not"],
)
def test_a_long_chain_does_not_exhaust_the_stack(text):
    limit = sys.getrecursionlimit()
    assert lower(text).blocks
    assert sys.getrecursionlimit() == limit
