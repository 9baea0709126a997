import os
import shutil
from pathlib import Path

import pytest

from tests.render.tools import need

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Playwright runs an event loop, so it must not outlive the module that uses it."""
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    need(program, "Chromium: put `chromium` on the PATH, or name it in CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def mermaid(browser):
    """A function that has Mermaid itself parse and draw a flowchart, and says what it found."""
    script = Path(__file__).parents[2] / "build/node_modules/mermaid/dist/mermaid.min.js"
    need(script.is_file(), "Mermaid: run `make mermaid`")
    page = browser.new_context(offline=True).new_page()
    page.add_script_tag(path=script)
    page.evaluate("mermaid.initialize({startOnLoad: false, securityLevel: 'strict'})")
    parse = """async (text) => {
        await mermaid.parse(text);
        const {db} = await mermaid.mermaidAPI.getDiagramFromText(text);
        return db.getEdges().map((edge) => [edge.start, edge.end, edge.stroke === "dotted"]);
    }"""
    render = """async (text) => {
        document.body.innerHTML = (await mermaid.render("drawn", text)).svg;
        const texts = (selector) => [...document.querySelectorAll(selector)].map((found) => found.innerText);
        return {nodes: texts(".node .nodeLabel"), edges: texts("span.edgeLabel"), loops: texts(".cluster-label span")};
    }"""
    return lambda text, drawn=False: page.evaluate(render if drawn else parse, text)
