import ast
import inspect

import pytest

from dataflow.syntax import lazy_parsing

AWKWARD = '''\
import os
def one_line(): return 1
class A:
\tdef tabbed(self,
\t\t\tx):
\t\t"""A text
at the margin."""
\t\treturn ("é",
 x); y = 2;  # And a comment.
\tif os.name:
\t\tasync def chosen(self):
\t\t\tawait self.x
\t\t\tnonlocal_ = [
\t\t\t]
def decorated_first():
    @staticmethod
    def inner():
        pass
    return inner
def on_the_header(): a = 1; b = (
    2)
def continued():
    a = 1
    return a \\

last = 1
'''


def outline_of(tree):
    places = [
        (type(n).__name__, *(getattr(n, a, 0) for a in ("lineno", "col_offset", "end_lineno"))) for n in ast.walk(tree)
    ]
    return ast.dump(tree), places


def parsed_again(text, skeleton, sizes):
    return lazy_parsing.parse(text, text.split("\n"), "m.py", skeleton, sizes.append)


@pytest.mark.parametrize("text", [AWKWARD, inspect.getsource(inspect)], ids=["awkward", "inspect"])
def test_a_tree_that_is_parsed_in_pieces_reads_as_the_whole_one(text):
    whole = ast.parse(text)
    assert outline_of(parsed_again(text, lazy_parsing.skeleton_of(whole, text), [])) == outline_of(whole)


def test_a_body_is_parsed_only_when_it_is_asked_for():
    text, sizes = "def f():\n    a = 1\n    return a\ndef g():\n    b = 2\n    return b\n", []
    tree = parsed_again(text, lazy_parsing.skeleton_of(ast.parse(text), text), sizes)
    assert [function.name for function in tree.body] == ["f", "g"] and len(sizes) == 1
    assert ast.unparse(tree.body[1].body[0]) == "b = 2" and len(sizes) == 2


def test_a_file_that_has_changed_since_is_parsed_whole():
    changed = f"x = 1\n{AWKWARD}"
    tree = parsed_again(changed, lazy_parsing.skeleton_of(ast.parse(AWKWARD), AWKWARD), [])
    assert outline_of(tree) == outline_of(ast.parse(changed))
