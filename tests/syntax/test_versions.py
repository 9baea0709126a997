import sys

import pytest

from dataflow.errors import SourceError
from dataflow.syntax import files

NEWER = [
    ("def first[T](items: list[T]) -> T: ...", "3.12", "type parameters"),
    ("class Box[\n    T: (int, str),  # a ] here\n    *Ts,\n    **P,\n](Base): ...", "3.12", "type parameters"),
    ("type Pair = tuple[int, int]", "3.12", "`type` statement"),
    ("if a: type Pair = int", "3.12", "`type` statement"),
    ("type Pair[T] = tuple[T, T]", "3.12", "type parameters"),
    ('print(f"{reply["text"]!r:>{width}}")', "3.12", "f-string"),
    ("text = f'{\"\\n\".join(lines)}'", "3.12", "f-string"),
    ('text = f"{\n    total  # so far\n=}"', "3.12", "f-string"),
    ('text = rf"\\d{f"{f"{1}"}"}{{"', "3.12", "f-string"),
    ("class Box[T = int, *Ts = *tuple[int]]: ...", "3.13", "default"),
    ('query = t"select {name}"', "3.14", "t-string"),
    ("try: ...\nexcept ValueError, socket.timeout: ...", "3.14", "except"),
    ("try: ...\nexcept* A, B, C: ...", "3.14", "except"),
    ("def f[T](): ...\nquery = t'{1}'\ntype A = int", "3.14", "line 2 has a t-string"),
    ("lazy from json import loads", "3.15", "lazy import"),
    ("merged = {**part for part in parts}", "3.15", "comprehension"),
]
MISTAKES = [
    "def f(:\n    pass",
    "while True\n    pass",
    "if a:\nb = 1",
    "print 'hello'",
    "try: ...\nexcept ValueError, error: ...",
    "try: ...\nexcept (A, B), E: ...",
    "try: ...\nexcept A, B as error: ...",
    "class {{ cookiecutter.name }}:\n    pass",
    "{% if tools %}\nimport tools\n{% endif %}",
    "<<<<<<< HEAD\na = 1\n=======\na = 2\n>>>>>>> theirs",
    'text = f"{name"',
    'text = f"{first second}"',
    'text = f"{name!z}"',
    'text = f"{}"',
    'text = f"a } b {c}"',
    'path = f"C:\\Users\\{name}"',
    'text = "he said "no""',
    "def f[](): ...",
    "def f[1](): ...",
    "type x",
    "a = ( # def f[T](): ...\n'type A = int'",
]


def complaint(text):
    with pytest.raises(SourceError) as caught:
        files.parse(text, "a.py")
    return str(caught.value)


@pytest.mark.parametrize(("text", "version", "words"), NEWER)
def test_newer_syntax_is_named_with_the_python_that_reads_it(text, version, words):
    if sys.version_info >= tuple(map(int, version.split("."))):
        assert files.parse(text, "a.py").body
    else:
        assert words in complaint(text)
        assert f"`python{version} -m dataflow check`" in complaint(text)


@pytest.mark.parametrize("text", MISTAKES)
def test_a_mistake_is_not_blamed_on_the_version(text):
    if sys.version_info >= (3, 14) and "except" in text and " as " not in text:
        pytest.skip("this Python reads a handler of Python 2 as two classes")
    assert complaint(text).startswith("syntax error at line")
    assert "newer" not in complaint(text)


def test_a_mistake_below_newer_syntax_is_the_one_that_is_named():
    assert complaint('class A[\n  T]: """\n"""\nx = t"{\n1}"\nif x\n  pass').startswith("syntax error at line 6")
