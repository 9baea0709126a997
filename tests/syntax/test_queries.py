import pytest

from dataflow.syntax.modules import CONTENT, Module, Project, per_scope


@pytest.fixture
def files():
    project = Project()
    texts = {"a.py": "import b", "b.py": "def f(): pass"}
    return project, *(project.add(Module(path, project, texts.get)) for path in texts)


@pytest.mark.parametrize("part", ["text", "lines", "tree", "scope", "outline"])
def test_a_use_is_recorded_though_it_is_served_from_memory(files, part):
    project, a, _ = files
    for _ in range(2):
        assert project.recorder.record(getattr, a, part)[1] == (("", CONTENT, "a.py"),)


def test_a_result_that_is_kept_on_a_scope_asks_its_questions_again(files):
    project, a, _ = files
    work = per_scope(lambda scope: project.find(scope.module, "b"))
    first, second = (set(project.recorder.record(work, a.scope)[1]) for _ in range(2))
    assert first == second == {("", CONTENT, "a.py"), ("", CONTENT, "b.py"), ("", "find", "a.py", "b", 0)}


@pytest.mark.parametrize(
    ("ask", "answer"),
    [
        (lambda part, a: part.modules, ["a.py", "b.py"]),
        (lambda part, a: part.having("globals", "f"), ["b.py"]),
        (lambda part, a: part.units("defines", "f"), [("b.py", 0)]),
        (lambda part, a: part.find(a, "b"), "b.py"),
        (lambda part, a: part.find(a, "", 99), None),
    ],
)
def test_a_question_to_a_part_can_be_put_to_the_whole(files, ask, answer):
    project, a, _ = files
    _, asked = project.recorder.record(ask, project.around(a), a)
    assert [project.answer(query) for query in asked if query[1] != CONTENT] == [answer]
