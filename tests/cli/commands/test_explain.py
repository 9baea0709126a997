from pathlib import Path

import pytest

from dataflow.analysis.rules import RULES
from tests.projects import command


@pytest.mark.parametrize("name", RULES)
def test_a_rule_is_listed_and_explained(name):
    assert RULES[name].summary in command("explain").stdout
    assert RULES[name].explanation.strip() in command("explain", name).stdout


def test_an_unknown_rule_suggests_the_near_one():
    result = command("explain", "noexit")
    assert result.exit_code == 2
    assert "Did you mean 'no-exit'?" in result.stderr


def test_the_manual_is_not_stale():
    page = Path(__file__).parents[3] / "docs" / "rules.md"
    assert page.read_text(encoding="utf-8") == command("explain", "--all").stdout, "run `make docs`"
