import ast
import json
import sys

import pytest

from dataflow.errors import SourceError
from dataflow.source.notebooks import Notebook
from dataflow.syntax.modules import Project


def notebook(tmp_path, *sources, **extra):
    cells = [
        {"cell_type": "markdown", "source": ["# Title"]}
        if source is None
        else {"cell_type": "code", "source": source.splitlines(keepends=True), "outputs": []}
        for source in sources
    ]
    path = tmp_path / "agent.ipynb"
    path.write_text(json.dumps({"cells": cells, "nbformat": 4, **extra}))
    return Notebook(str(path), Project())


def test_a_line_is_located_in_its_cell(tmp_path):
    module = notebook(tmp_path, None, "a = 1\nb = 2\n", None, "c = 3\nwhile c:\n    c -= 1")
    loop = next(s for s in module.scope.body if isinstance(s, ast.While))
    assert module.locate(loop.lineno) == (4, 2)
    module.release()
    assert module.locate(1) == (2, 1)


@pytest.mark.parametrize(
    ("source", "python"),
    [
        ("%pip install x\n!ls\ny = 1", "pass\npass\ny = 1"),
        ("if a:\n    !echo 'it\ny = 1", "if a:\n    pass\ny = 1"),
        ("!pip install a \\\n  b c\ny = 1", "pass\n\ny = 1"),
        ("found = !ls", "found = get_ipython()"),
        ("%%bash\nwhile true; do :; done", "\n"),
        ("%%time\ny = 1", "pass\ny = 1"),
        ("%time y = f()", "y = f()"),
        ("graph.invoke?\n??graph", "pass\npass"),
        ("pip install langgraph", "pass"),
        ("  a = 1\n  b = 2", "a = 1\nb = 2"),
        ("a = (b\n  %c\n  != d)", "a = (b\n  %c\n  != d)"),
        ('a = """\n!keep\n"""\n!drop', 'a = """\n!keep\n"""\npass'),
        ("await run()", "await run()"),
        (">>> while a:\n...     b()\n...\n>>> c\n3", "while a:\n    b()\n\nc\n3"),
        ("import a\n  >>> b = [\n  ... 1]\n>>>c", "import a\nb = [\n1]\nc"),
        (">>>   a = 1\n>>>   !ls", "a = 1\npass"),
        ('>>> a = """one\n... two"""', 'a = """one\ntwo"""'),
        ('def f():\n  """\n  >>> f()\n  """\n  ...', 'def f():\n  """\n  >>> f()\n  """\n  ...'),
        ("In [1]: if a:\n   ...:     b()\n   ...:", "if a:\n    b()\n"),
        (">>> %%bash\n... done", "\n"),
    ],
)
def test_ipython_syntax_is_taken_out_line_for_line(tmp_path, source, python):
    module = notebook(tmp_path, source)
    assert (module.text, module.skipped) == (python + "\n", {})


def test_a_broken_cell_is_named_and_the_rest_are_read(tmp_path):
    module = notebook(tmp_path, "a = (", "b = 2")
    assert list(module.skipped) == [1]
    assert list(module.scope.bindings) == ["b"]


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="this Python reads every cell")
def test_cells_in_newer_syntax_are_named_once(tmp_path):
    module = notebook(tmp_path, "lazy import a", "b = 2", "c = (", "lazy import d")
    assert list(module.skipped) == [1, 3]
    assert "python3.15" in module.skipped[1] and "cell 4" in module.skipped[1]
    assert list(module.scope.bindings) == ["b"]


def test_another_language_has_no_code(tmp_path):
    assert not notebook(tmp_path, "x <- 1", metadata={"kernelspec": {"language": "R"}}).scope.body


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "JSON is not valid"), ("[]", "no list of cells"), ('{"cells":[{"cell_type":"code","source":1}]}', "cell 1")],
)
def test_a_file_that_is_no_notebook_says_why(tmp_path, text, cause):
    path = tmp_path / "bad.ipynb"
    path.write_text(text)
    with pytest.raises(SourceError, match=cause):
        _ = Notebook(str(path), Project()).text
