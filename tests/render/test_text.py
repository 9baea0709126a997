import doctest

from hypothesis import given, settings
from hypothesis import strategies as st

import dataflow as df
from dataflow.render import text
from dataflow.render.text import columns, printable, wrap
from tests.render.tools import Agent, svg_labels


def test_the_docstrings_are_true():
    assert doctest.testmod(text).failed == 0


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("ab _.\n\t写🤖\u0301\u200d", max_size=150), st.integers(4, 40))
def test_wrapping_fits_and_loses_only_spaces(label, width):
    lines = wrap(label, width)
    assert max(map(columns, lines)) <= width
    assert "".join(lines).replace(" ", "") == printable(label).replace(" ", "").replace("\n", "")


def test_chinese_counts_double():
    assert wrap("写" * 25) == ("写" * 20, "写" * 5)


def test_what_xml_cannot_hold_is_spelled_out():
    svg = df.draw(Agent("nul\0 bell\a half\ud800 \uffff")).svg
    assert "nul\\x00 bell\\x07 half\\ud800 \\uffff" in svg_labels(svg, "node")


def test_a_huge_name_is_cut_and_still_drawn():
    label = max(svg_labels(df.draw(Agent("&" * 100_000)).svg, "node"), key=len)
    assert label.replace("\n", "") == "&" * (text.MAX_CHARACTERS - 1) + "…"
