"""Pictures of `for` and recursive agent loops, and of ceilings."""

import pytest

import dataflow
from dataflow.errors import DrawValueError
from dataflow.render.diagram import Diagram
from dataflow.render.overlays import Ceiling
from tests.projects import notebook, write

pytestmark = pytest.mark.usefixtures("project")

COUNTED = """\
def solve(llm, max_turns=5):
    for turn in range(max_turns):
        for attempt in range(3):
            if llm.invoke(turn).ok:
                break
def total(numbers):
    for number in numbers:
        print(number)
def depth(tree):
    return 1 + max(depth(child) for child in tree)
"""
RECURSIVE = """\
def step(llm, history):
    reply = llm.invoke(history)
    if not reply.tool_calls:
        return reply
    history.append(reply)
    return step(llm, history)
"""
MUTUAL = """\
def think(llm, x):
    reply = llm.invoke(x)
    return reply if reply.done else act(llm, reply)
def act(llm, reply):
    return think(llm, reply.text)
"""


def drawn(text, **options):
    write({"a.py": text})
    return dataflow.draw("a.py", **options)


def back_edges(scene):
    return [arrow for arrow in scene.arrows if arrow.repeats]


def test_only_the_for_loops_that_a_check_lists_are_drawn_with_their_verdicts():
    diagram = drawn(COUNTED)
    assert repr(diagram) == "<Diagram of 'solve'>"
    frames = [frame.lines for frame in diagram._scene.frames.values()]
    assert frames == [("for, line 2", "at most max_turns"), ("for, line 3", "at most 3")]
    with pytest.raises(DrawValueError, match="agent loop, named 'depth'"):
        drawn(COUNTED, name="depth")


@pytest.mark.parametrize("check", [True, False])
def test_folding_keeps_a_listed_for_loop(check):
    branches = "".join(f"        if x.test{n}():\n            x.act{n}()\n            continue\n" for n in range(20))
    scene = drawn(f"def solve(llm, x):\n    for _ in range(4):\n        llm.invoke(x)\n{branches}", check=check)._scene
    assert [frame.lines for frame in scene.frames.values()] == [("for, line 2", "at most 4")[: 1 + check]]
    assert len(scene.boxes) <= 14


@pytest.mark.parametrize("fold", [True, False])
def test_a_recursive_call_is_a_back_edge_that_the_witness_takes(fold):
    scene = drawn(RECURSIVE, fold=fold)._scene
    ((frame,), (back,)) = scene.frames.values(), back_edges(scene)
    assert frame.lines == ("recursion, line 1", "unbounded", "⚠ unbounded-loop")
    assert scene.boxes[back.source].lines[-1] == "return step(llm, history)"
    assert scene.boxes[back.target].lines == ("def step(llm, history)",)
    witness = [arrow for arrow in scene.arrows if arrow.flagged]
    assert back in witness
    assert sorted(arrow.source for arrow in witness) == sorted(arrow.target for arrow in witness)
    assert [arrow for arrow in scene.arrows if arrow.source == back.source] == [back]


@pytest.mark.parametrize(
    "statement",
    [
        "print(plan(llm, depth + 1))",
        "return [plan(llm, depth + 1) for _ in 'ab']",
        "raise Failed(plan(llm, depth + 1))",
        "if plan(llm, depth + 1): print()",
        "for part in plan(llm, depth + 1): print(part)",
        "while plan(llm, depth + 1): print()",
        "with plan(llm, depth + 1): print()",
        "try: return plan(llm, depth + 1)\n        except OSError: print()\n        finally: print()",
    ],
)
@pytest.mark.parametrize("fold", [True, False])
def test_a_recursive_call_anywhere_is_a_back_edge(statement, fold):
    text = f"def plan(llm, depth=0):\n    if depth < 3 and llm.invoke(depth):\n        {statement}\n"
    scene = drawn(text, fold=fold)._scene
    (back,) = [arrow for arrow in back_edges(scene) if scene.frames[arrow.repeats].name == "plan/recursion"]
    assert "plan(llm, depth + 1)" in " ".join(scene.boxes[back.source].lines)
    assert scene.frames[back.repeats].verdict is not None


def test_a_namesake_is_no_back_edge():
    text = "class A:\n    def run(self, x):\n        self.job.run(x)\n"
    text += "        if self.llm.invoke(x):\n            self.run(x)\n"
    scene = drawn(text)._scene
    assert [scene.boxes[arrow.source].lines for arrow in back_edges(scene)] == [("self.run(x)",)]


def test_each_function_of_a_mutual_recursion_goes_back_by_way_of_the_other():
    scene = drawn(MUTUAL)._scene
    assert [arrow.lines[0] for arrow in back_edges(scene)] == ["back by way of act", "back by way of think"]
    assert not any(box.unreached for box in scene.boxes.values())


def test_a_notebooks_loop_is_placed_by_cell():
    write({"a.ipynb": notebook("x = 1", RECURSIVE)})
    assert "recursion, cell 3, line 1" in dataflow.draw("a.ipynb").dot


@pytest.mark.parametrize("format", ["dot", "mmd", "svg", "html"])
def test_the_heading_gives_the_ceiling(format):
    times = "#42;" if format == "mmd" else "*"
    assert f"at most 3 {times} max_turns model calls (15 by default)" in drawn(COUNTED).render(format).decode()
    endless = drawn(RECURSIVE).render(format).decode()
    assert "no ceiling on model calls" in endless and "calls itself" in endless
    assert "model call" not in drawn(COUNTED, check=False).render(format).decode()


@pytest.mark.parametrize("format", ["mmd", "svg", "html"])
def test_a_ceiling_stays_text(format):
    (annotated,) = drawn(COUNTED)._graphs
    diagram = Diagram([annotated._replace(ceiling=Ceiling('caps["<blink>"]', "<blink>"))])
    assert "blink" in (text := diagram.render(format).decode()) and "<blink>" not in text


def test_a_pipelines_heading_gives_its_model_calls_as_a_check_does():
    text = "import dataflow\ndef ask(llm):\n    return llm.invoke(1)\n"
    diagram = drawn(text + "twice = dataflow.ForLoopPipeline(dataflow.ForLoopPipeline([ask, repr], 3), 2)\n")
    assert diagram._scene.title == ("twice: at most 6 model calls",)
    assert '"calls":6' in diagram.html
    assert dataflow.draw(dataflow.ForLoopPipeline(repr, 2, name="free"))._scene.title == ("free",)
