import pytest

import dataflow as df
from tests.render.tools import AWKWARD_NAMES, Agent, refine, write


@pytest.fixture
def show(browser, tmp_path):
    """Open a diagram's page with no network, and fail if it asks for anything or has an error."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 800})
    page, trouble = context.new_page(), []
    page.on("request", lambda request: request.url.endswith("/page.html") or trouble.append(request.url))
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))

    def show(diagram):
        page.goto(diagram.save(tmp_path / "page.html").as_uri())
        return page

    yield show
    context.close()
    assert trouble == []


def test_pan_zoom_and_fit(show):
    page = show(df.draw(refine(), check=False))
    node = page.locator("#n2 text")
    first = node.bounding_box()
    page.mouse.move(30, 30)
    page.mouse.down()
    page.mouse.move(130, 80, steps=2)
    page.mouse.up()
    moved = node.bounding_box()
    assert (moved["x"] - first["x"], moved["y"] - first["y"]) == pytest.approx((100, 50), abs=1)
    page.mouse.wheel(0, -400)
    page.wait_for_timeout(200)
    assert node.bounding_box()["width"] > 1.5 * first["width"]
    page.click("#fit")
    assert node.bounding_box() == pytest.approx(first, abs=1)


def test_a_node_shows_its_source_and_a_loop_its_verdict(show):
    def writer(x):
        return {**x, "draft": "a tide pool"}

    page = show(df.draw(df.ForLoopPipeline(writer, 3, name="rounds")))
    page.click("#n2")
    assert 'return {**x, "draft": "a tide pool"}' in page.inner_text("#details")
    page.click("#loop0 text >> nth=0")
    assert "at most 3" in page.inner_text("#details")
    assert "df.ForLoopPipeline(writer, 3" in page.inner_text("#details")


def test_the_dangerous_loop_is_chosen_first_with_its_witness(show, tmp_path):
    source = """
        def f(client):
            attempts = 0
            while attempts < 5:
                if not client.messages.create():
                    continue
                attempts += 1
    """
    diagram = df.draw(write(tmp_path, "agent.py", source))
    page = show(diagram)
    assert "error[defeated-cap]" in page.inner_text("#details")
    assert page.locator("#details ol li").count() > 0
    assert page.locator("#stage .witness").count() == 2
    assert str(tmp_path) not in diagram.html
    page.keyboard.press("Escape")
    assert page.locator("#stage .witness").count() == 0


def test_stepping_through_a_stored_run(show, tmp_path):
    pipeline = refine()
    df.run(pipeline, {"ok": False}, store=tmp_path / "runs.db", run_id="r1")
    page = show(df.draw(pipeline, run=df.load_run(pipeline, "r1", store=tmp_path / "runs.db"), check=False))
    seen = []
    while True:
        seen.append((page.inner_text("#step h3"), *page.locator("#step .counter").all_inner_texts()))
        if page.is_disabled("#next"):
            break
        page.keyboard.press("ArrowRight")
    assert [step for step in seen if step[0] == "critic"] == [("critic", f"refine: i = {i}") for i in range(5)]
    page.click("#previous")
    assert page.text_content("#stage .node.current").strip().startswith(seen[-2][0].split("\n")[0])


def test_names_are_text(show):
    name = "</script><img src=x>"
    page = show(df.draw(df.ForLoopPipeline(list(map(Agent, AWKWARD_NAMES)), 2, name=name), check=False))
    assert page.title() == page.inner_text("h1") == page.inner_text("#loops button span") == name
    choose = """(count) => Array.from({length: count}, (_, index) => {
        document.getElementById(`n${index + 2}`).dispatchEvent(new MouseEvent("click", {bubbles: true}));
        return document.querySelector("#details h3").textContent;
    })"""
    assert page.evaluate(choose, len(AWKWARD_NAMES)) == AWKWARD_NAMES
    assert page.locator("img").count() == 0


def test_a_dark_page_gets_dark_paper_and_light_ink(show):
    page = show(df.draw(refine(), check=False))
    page.emulate_media(color_scheme="dark")
    fill = "(element) => getComputedStyle(element).fill"
    assert page.locator("#stage .graph > polygon").evaluate(fill) == "rgb(13, 17, 23)"
    assert page.locator("#n2 text").evaluate(fill) == "rgb(230, 237, 243)"


def test_a_step_in_a_flow_that_was_called_is_shown_by_its_id(show, tmp_path):
    @df.flow
    def inner(x):
        return str(x)

    pipeline = df.SequentialPipeline([inner])
    run = df.run(pipeline, 1, store=tmp_path / "runs.db")
    page, seen = show(df.draw(pipeline, run=run)), []
    for _ in run.steps:
        seen.append(page.inner_text("#step h3"))
        page.keyboard.press("ArrowRight")
    assert "inner/return(str)" in seen


def test_each_step_shows_its_change_as_text(show, tmp_path):
    def reply(x):
        return {**x, "reply": "</script><img src=x>"}

    run = df.run(df.SequentialPipeline([reply, len]), {"n": 1}, store=tmp_path / "runs.db")
    pipeline = df.SequentialPipeline([dict, reply, len])
    page, seen = show(df.draw(pipeline, run=df.fork_run(pipeline, run.id, at=2, store=run.store, upgrade=True))), []
    for _ in run.steps:
        seen += page.locator("#change div").all_inner_texts()
        page.keyboard.press("ArrowRight")
    assert seen == ["x = {'n': 1}", "x['reply'] = '</script><img src=x>'", "x = 2"]
    assert page.locator("img").count() == 0
