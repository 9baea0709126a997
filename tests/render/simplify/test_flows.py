"""The picture of a flow has its author's statements, and little else."""

import json
import random
import re
import runpy
import textwrap
from contextlib import nullcontext, suppress

import pytest

import dataflow as df
from dataflow.render.simplify.reachability import reachable


def work(x):
    if x == "busy":
        raise TimeoutError
    return x


@df.flow
def retry(replies):
    for attempt in range(3):
        try:
            print("<b>asking</b>", end="")
            reply = work(replies[attempt])
            break
        except TimeoutError:
            continue
    return df.ask(reply)


@df.flow
def blocks(items):
    i = 0
    try:
        while i < 5:
            with nullcontext():
                if not items[i]:
                    break
            i += 1
    finally:
        work(i)


@df.flow
def caller(x):
    for _ in range(2):
        x = SHOUT(x)
    return retry([x])


SHOUT = df.ForLoopPipeline(str.upper, 2, name="shout")


def arrows(diagram):
    scene = diagram._scene
    label = {name: " ".join(box.label) for name, box in scene.boxes.items()}
    return {(label[arrow.source], " ".join(arrow.lines), label[arrow.target]) for arrow in scene.arrows}


def steps(diagram):
    facts = json.loads(re.search(r'type="application/json">(.*?)</script>', diagram.html)[1])
    nodes, edges = facts["nodes"], facts["edges"]
    for node, _, _, edge, _ in facts["run"]["steps"]:
        assert edge in (None, -1) or edges[edge][0] == node
        yield nodes[node]["label"] if node in nodes else f"called {node}"


def test_a_retry_loop():
    diagram, header = df.draw(retry), "for attempt in range(3)"
    printing, working = 'print("<b>asking</b>", end="")', "reply = work(replies[attempt])"
    assert arrows(diagram) == {
        ("start", "", header),
        (header, "each", printing),
        (printing, "", working),
        (printing, "this or a later step raises", "except TimeoutError"),
        (working, "", "break"),
        ("except TimeoutError", "caught", "continue"),
        ("continue", "", header),
        ("break", "", "return df.ask(reply)"),
        (header, "done", "return df.ask(reply)"),
        ("return df.ask(reply)", "", "end"),
    }
    assert [frame.lines for frame in diagram._scene.frames.values()] == [("retry/attempt", "at most 3")]
    assert [box.label for box in diagram._scene.boxes.values() if box.role == "ask"] == [("return df.ask(reply)",)]
    assert "&lt;b&gt;asking" in diagram.svg and "<b>asking" not in diagram.html + diagram.mermaid
    assert (diagram.render("png")[1:4], diagram.render("pdf")[1:4]) == (b"PNG", b"PDF")


def test_the_ends_of_blocks_are_folded_and_the_authors_i_is_left_alone():
    assert arrows(df.draw(blocks)) == {
        ("start", "", "i = 0"),
        ("i = 0", "", "while i < 5"),
        ("while i < 5", "true", "with nullcontext()"),
        ("with nullcontext()", "", "if not items[i]"),
        ("if not items[i]", "true", "break"),
        ("if not items[i]", "false", "i += 1"),
        ("i += 1", "", "while i < 5"),
        ("break", "", "finally"),
        ("while i < 5", "false", "finally"),
        ("finally", "", "work(i)"),
        ("work(i)", "", "end"),
    }
    assert len(df.draw(blocks, fold=False)._scene.arrows) == len(blocks.compile().edges)


def test_a_run_shows_which_statement_raised_and_where_it_waits(tmp_path):
    run = df.run(retry, ["busy", "ok"], store=tmp_path / "runs.db")
    diagram = df.draw(retry, run=run)
    raised = [arrow for arrow in arrows(diagram) if "raises" in arrow[1]]
    assert raised == [("reply = work(replies[attempt])", "raises \N{MULTIPLICATION SIGN}1", "except TimeoutError")]
    assert [box.role for box in diagram._scene.boxes.values() if box.stopped] == ["ask"]
    assert list(steps(diagram)).count("reply = work(replies[attempt])") == 2


@pytest.mark.parametrize("target", [caller, df.SequentialPipeline([caller])], ids=["flow", "pipeline"])
def test_a_run_that_called_other_graphs(tmp_path, target):
    run = df.run(target, "a", store=tmp_path / "runs.db")
    for shown in (run, df.load_run(target, run.id, store=tmp_path / "runs.db")):
        diagram = df.draw(target, run=shown)
        assert [box.label for box in diagram._scene.boxes.values() if box.stopped] in (
            [("return retry([x])",)],
            [("caller",)],
        )
        assert "called retry/for/try/work()" in steps(diagram)
    with pytest.raises(df.DataflowError, match="another structure"):
        df.draw(blocks, run=run)


def test_a_witness_is_marked():
    @df.flow
    def skipping(llm):
        tries = 0
        while tries < 5:
            with nullcontext():
                if not llm.invoke():
                    continue
            tries += 1

    flagged = [box.label[0] for box in df.draw(skipping)._scene.boxes.values() if box.flagged]
    assert flagged == ["while tries < 5", "with nullcontext()", "if not llm.invoke()", "continue"]


def define(tmp_path, bodies):
    text = "".join(f"@flow\ndef f{n}(x):\n{textwrap.indent(body, '    ')}" for n, body in enumerate(bodies))
    (tmp_path / "made.py").write_text(text)
    space = runpy.run_path(str(tmp_path / "made.py"), {"flow": df.flow, "suppress": suppress})
    return [space[f"f{n}"] for n in range(len(bodies))]


def test_a_finally_clause_that_can_only_pass_an_exception_on(tmp_path):
    (flow,) = define(tmp_path, ["with x:\n    try:\n        raise KeyError\n    finally:\n        x()\n"])
    diagram = df.draw(flow)
    assert len(diagram._scene.arrows) == 5 and ("x()", "raises", "end") in arrows(diagram)


def test_a_long_flow_shares_boxes_but_not_where_it_stopped(tmp_path):
    (flow,) = define(tmp_path, ["".join(f"x({n})\n" for n in range(60))])
    boxes = list(df.draw(flow)._scene.boxes.values())[1:-1]
    assert (len(boxes), [line for box in boxes for line in box.lines]) == (10, [f"x({n})" for n in range(60)])
    run = df.run(flow, str, budget=df.Budget(steps=8))
    assert [box.label for box in df.draw(flow, run=run)._scene.boxes.values() if box.stopped] == [("x(8)",)]


def block(rng, depth, in_loop):
    def inner(in_loop=in_loop):
        return textwrap.indent(block(rng, depth - 1, in_loop), "    ")

    words = ["x()", "x()", "x()", "return", "raise KeyError", *["break", "continue"] * in_loop]
    compound = [
        lambda: f"for k in [x(), 2]:\n{inner(True)}",
        lambda: f"if x():\n{inner()}",
        lambda: f"with suppress({rng.choice(['KeyError', ''])}){rng.choice(['', ' as x.held'])}:\n{inner()}",
        lambda: f"match x():\n  case True:\n{inner()}  case _:\n{inner()}",
        lambda: f"try:\n{inner()}except KeyError:\n{inner()}",
        lambda: f"try:\n{inner()}finally:\n{inner()}",
    ]
    parts = (rng.choice(compound)() if depth and rng.random() < 0.7 else f"{rng.choice(words)}\n" for _ in range(2))
    return "".join(parts)


def test_any_flow_keeps_its_statements_joined_and_its_counts_whole(tmp_path):
    rng = random.Random(2)

    def x():
        if rng.random() < 0.15:
            raise KeyError
        return rng.random() < 0.5

    for flow in define(tmp_path, [block(rng, 3, False) for _ in range(150)]):
        graph = flow.compile()
        written = {node.id for node in graph.nodes.values() if not getattr(node.action, "is_implied", False)}
        for run in (None, *df.run_many(flow, [x] * 3, workers=1)):
            scene = df.draw(flow, run=run, check=False)._scene
            assert written <= {node.id for box in scene.boxes.values() for node in box.nodes}
            targets = {name: [a.target for a in scene.arrows if a.source == name] for name in scene.boxes}
            assert reachable(["n0"], targets.get) == set(scene.boxes)
            assert [scene.boxes[name].role for name in targets if not targets[name]] == ["end"]
            if run and run.status == "done":
                balance = dict.fromkeys(scene.boxes, 0)
                for arrow, count in zip(scene.arrows, scene.trace.edge_counts, strict=True):
                    balance[arrow.source] -= count
                    balance[arrow.target] += count
                assert [count for count in balance.values() if count] == [-1, 1]
