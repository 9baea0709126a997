import copy

from hypothesis import given, settings
from hypothesis import strategies as st

from dataflow.store.delta import apply, diff

texts = st.lists(st.sampled_from(["a" * 40, "b" * 30, "é", "c"]), max_size=5).map("".join)
trees = st.recursive(st.none() | st.integers(0, 2) | texts | texts.map(str.encode), st.lists, max_leaves=12)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.lists(trees, min_size=1, max_size=4), st.lists(st.integers(0, 3)), st.lists(st.integers(0, 3)))
def test_a_patch_makes_the_new_tree_and_leaves_the_old(parts, before, after):
    old, new = ([parts[index % len(parts)] for index in picks] for picks in (before, after))
    for a, b in (old, new), (old, [new, old]), ([[old]], [*new, [old]]), ([0, [old]], new), (parts[0], parts[-1]):
        kept = copy.deepcopy(a)
        assert apply(a, diff(a, b)) == b
        assert a == kept


def test_an_edit_inside_a_long_text_is_small():
    old = "".join(map(str, range(5000)))
    new = f"{old[:999]}edit{old[1005:]}"
    assert apply(old, diff(old, new)) == new
    assert len(repr(diff(old, new))) < 100
