import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["README.md", "docs/pipelines.md", "docs/checking.md"])
def test_the_examples_on_a_page_run(page, project):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert any("assert " in block for block in blocks)
    (project / "page.py").write_text("\n".join(blocks), encoding="utf-8")
    runpy.run_path(str(project / "page.py"))


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r'(?:\]\(|src=")(?!https?:)([^)"#]+)', prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
