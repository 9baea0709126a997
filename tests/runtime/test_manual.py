import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["running.md", "scale.md"])
def test_the_examples_in_the_manual_run(name, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {})
