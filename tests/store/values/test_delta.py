import copy
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from dataflow.store.values.delta import apply, diff, finish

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


def test_drafts_that_branch_from_each_other_finish_as_the_trees_do():
    rng = random.Random(1)
    first = ["dict", "log", ["list", *range(300)]]
    trees, drafts = {0: first}, {0: copy.deepcopy(first)}
    for n in range(1, 300):
        parent = rng.choice([n - 1, n - 1, rng.randrange(n)])
        log = trees[parent][-1]
        log = rng.choice([[*log, [n]]] * 4 + [log[:-1], [*log[:-1], [n, n]], [*log, *log[-2:]]])
        trees[n] = rng.choice([["dict", "log", log]] * 4 + [["dict", "old", [trees[parent][-1]], "log", log]])
        drafts[n] = apply(drafts[parent], copy.deepcopy(diff(trees[parent], trees[n])), draft=True)
    assert drafts != trees
    finish(drafts)
    assert drafts == trees


def test_a_branch_does_not_search_all_the_items_of_its_parent():
    compared = []

    class Item(int):
        def __eq__(self, other):
            compared.append(other)
            return False

    parent, branch = ["list", *map(Item, range(10_000))], ["dict", "id", "a", "text", "b"]
    assert apply(parent, diff(parent, branch)) == branch
    assert len(compared) < 20
