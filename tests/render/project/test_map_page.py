"""The map of a project, as `dataflow draw FOLDER -o map.html` writes it, in a browser."""

import json

import pytest
from click.testing import CliRunner

from dataflow.cli import main
from tests.projects import notebook
from tests.render.tools import write

MARKUP = "</script><img src=x>"
FILES = {
    "agent.py": """
        def solve(client):
            attempts = 0
            while attempts < 5:
                if not client.messages.create():
                    continue
                attempts += 1

        def polish(llm, rounds=3):
            for _ in range(rounds):
                llm.invoke("<img src=x>")
    """,
    "app.py": """
        from agent import polish, solve

        def serve(client):
            solve(client)

        def edit(llm):
            polish(llm, 4)

        def count():
            n = 0
            while n < 3:
                n += 1
    """,
    "wired.py": f"""
        from dataflow import ForLoopPipeline

        def ask(llm):
            return llm.invoke("hello")

        pipeline = ForLoopPipeline(ask, 2, name="{MARKUP}")
    """,
    "notes.ipynb": notebook("x = 1", "def chat(llm):\n    while llm.invoke(1):\n        pass\n"),
}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("map") / "shop"
    for name, text in FILES.items():
        write(folder, name, text)
    path = folder.parent / "map.html"
    result = CliRunner().invoke(main, ["draw", str(folder), "-o", str(path)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return path


@pytest.fixture
def page(browser, drawn):
    """Open the map with no network, and fail if it asks for anything or has an error."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 400})
    page, trouble = context.new_page(), []
    page.on("request", lambda request: "/map.html" in request.url or trouble.append(request.url))
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.goto(drawn.as_uri())
    yield page
    context.close()
    assert trouble == []


def row(page, section, text):
    return page.locator(f"#{section} tbody tr", has=page.locator("td:first-child", has_text=text))


def picture(page):
    frame = page.frame_locator("iframe")
    frame.locator("#details h2").first.wait_for()
    return frame


def test_each_entry_point_has_its_ceiling_and_its_loops_coloured_by_verdict(page, drawn):
    assert page.inner_text("h1") == "shop"
    assert page.inner_text("#summary").startswith("2 findings") and "5 loops, 3 proved to end" in page.inner_text(
        "#summary"
    )
    assert "no ceiling on model calls" in row(page, "entries", "serve").inner_text()
    assert "at most 4 model calls" in row(page, "entries", "edit").inner_text()
    chips = [row(page, "entries", name).locator(".chip") for name in ("serve", "edit")]
    assert [chip.inner_text() for chip in chips] == ["solve/while: ⚠ unbounded", "polish/for: at most rounds"]
    colours = [chip.evaluate("(chip) => getComputedStyle(chip).color") for chip in chips]
    assert colours == ["rgb(207, 34, 46)", "rgb(26, 127, 55)"]
    assert str(drawn.parent) not in drawn.read_text(encoding="utf-8")


def test_a_finding_is_a_click_from_its_picture_and_from_its_source(page):
    row(page, "findings", "defeated-cap").locator("a").first.click()
    assert "error[defeated-cap]" in picture(page).locator("#details").inner_text()
    assert picture(page).locator("#stage .witness").count() == 2
    page.go_back()
    page.click("#findings >> text=agent.py:3")
    assert page.inner_text("#code .marked").strip() == "while attempts < 5:"
    page.click("#about >> text=serve")
    assert "solve(client)" in picture(page).locator("#stage").inner_text()


def test_a_loop_is_chosen_in_its_picture(page):
    row(page, "entries", "edit").locator(".chip").click()
    picture(page).locator("#loops [aria-pressed=true]").wait_for()
    assert "at most rounds" in picture(page).locator("#details").inner_text()


def test_the_keyboard_and_the_back_button_return_to_the_same_place(page):
    link = row(page, "agent-loops", "polish").locator("a").first
    link.focus()
    scrolled = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    picture(page)
    page.get_by_role("link", name="Source").press("Enter")
    page.wait_for_selector("#code")
    page.go_back()
    picture(page)
    page.go_back()
    page.wait_for_selector("#overview")
    assert link.evaluate("(link) => link === document.activeElement") and page.evaluate("scrollY") == scrolled > 0
    page.go_forward()
    page.reload()
    assert page.inner_text("#item h1") == "polish/for"


def test_the_filter_finds_a_loop_in_a_folded_list(page):
    assert not row(page, "other-loops", "count").is_visible()
    page.keyboard.press("/")
    page.keyboard.type("APP.py count")
    assert page.locator("tbody tr:visible td:first-child a").all_inner_texts() == ["count/while"]
    page.keyboard.type("x")
    assert page.is_visible("text=Nothing matches.")


def test_a_users_text_stays_text(page):
    entry = row(page, "entries", MARKUP)
    assert "at most 2 model calls" in entry.inner_text()
    entry.locator("a").first.click()
    assert picture(page).locator("#loops button span").inner_text() == page.inner_text("#item h1") == MARKUP
    assert picture(page).locator("img").count() == 0
    page.get_by_role("link", name="Source").click()
    assert MARKUP in page.inner_text("#code") and page.locator("img").count() == 0


def test_a_notebooks_finding_is_placed_by_cell(page):
    page.click("#findings >> text=notes.ipynb, cell 3, line 2")
    assert page.inner_text("#code .marked").strip() == "while llm.invoke(1):"
    page.get_by_role("link", name="Picture").click()
    assert "unbounded-loop" in picture(page).locator("#details").inner_text()


@pytest.mark.parametrize("address", ["#loop-99", "#name-0", "#loop-"])
def test_an_address_of_nothing_shows_the_overview(page, address):
    page.goto(page.url + address)
    page.reload()
    assert page.is_visible("#summary")


def test_past_the_limit_findings_keep_their_pictures_and_a_broken_file_is_listed(project, monkeypatch):
    monkeypatch.setattr("dataflow.render.limits.MAP_PICTURES", 1)
    write(project, "agent.py", FILES["agent.py"])
    write(project, "bad.py", "while (:")
    result = CliRunner().invoke(main, ["draw", ".", "--format", "html"], catch_exceptions=False)
    assert result.exit_code == 2 and "bad.py" in result.stderr
    facts = json.loads(result.stdout.partition('type="application/json">')[2].partition("</script>")[0])
    pictures = {loop["name"]: facts["pictures"][str(loop["graph"])] for loop in facts["loop"]}
    assert "body" in pictures["solve/while"] and "A map holds 1 pictures" in pictures["polish/for"]["missing"]
    assert [error.partition(":")[0] for error in facts["errors"]] == ["bad.py"]
