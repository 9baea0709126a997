import copy
import pickle
from datetime import date

import pytest

import dataflow as df
from dataflow.store.metadata import digests

ODD = {"'; --%s $1 ?": "\0\ud800运行", "": None, "big": 10**30, "deep": {"b": [1, 2.5], "a": {}}}


def ids(store, **filters):
    return "".join(info.id for info in store.runs(**filters))


def test_metadata_comes_back_as_it_was_given(store):
    store.create("a", "p", b"h", b"e", metadata=ODD).release()
    store.create("b", "p", b"h", b"e").release()
    assert repr([info.metadata for info in store.runs()]) == repr([ODD, {}])
    assert store.info("a").metadata == ODD
    assert [ids(store, metadata={key: value}) for key, value in ODD.items()] == ["a"] * len(ODD)


def test_every_given_pair_must_be_equal(store):
    runs = {"a": {"n": 1, "u": "x"}, "b": {"n": True, "u": "x"}, "c": {"n": "1"}, "d": {"n": {"p": [1, 2], "q": None}}}
    for run_id, metadata in runs.items():
        store.create(run_id, "p", b"h", b"e", metadata=metadata).release()
    for wanted, found in [
        ({}, "abcd"),
        ({"u": "x"}, "ab"),
        ({"u": "x", "n": 1.0}, "a"),
        ({"u": "x", "n": "1"}, ""),
        ({"u": None}, ""),
        ({"n": {"q": None, "p": (1, 2)}}, "d"),
        ({"n": {"p": [1, 2]}}, ""),
    ]:
        assert ids(store, metadata=wanted) == found, wanted
    store.delete("a")
    store.create("a", "p", b"h", b"e")
    assert ids(store, metadata={"u": "x"}) == "b"


def test_a_limit_keeps_the_newest_runs_that_match(store):
    statuses = ["done", "running", "interrupted", "paused"] * 3
    for n, (run_id, status) in enumerate(zip("abcdefghijkl", statuses, strict=True)):
        stored = status.replace("interrupted", "running")
        lease = store.create(run_id, "p", b"h", b"e", status=stored, metadata={"early": n < 8})
        if status != "running":
            lease.release()
    assert [ids(store, status=status) for status in [*statuses[:4], "failed"]] == ["aei", "bfj", "cgk", "dhl", ""]
    assert [ids(store, status=status, limit=2) for status in statuses[:4]] == ["ei", "fj", "gk", "hl"]
    assert [ids(store, status=status, limit=1, metadata={"early": True}) for status in statuses[:4]] == list("efgh")
    assert [ids(store, limit=limit) for limit in (0, 3, 10**30)] == ["", "jkl", "abcdefghijkl"]


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"status": "finished"}, "status must be one of running, .*not 'finished'"),
        ({"limit": -1}, "limit must be 0 or more"),
        ({"limit": "3"}, "limit must be a whole number"),
        ({"metadata": "user=ada"}, "metadata must be a dict"),
    ],
)
def test_a_bad_filter_is_named(store, filters, message):
    with pytest.raises(df.DataflowError, match=message):
        store.runs(**filters)


def test_what_json_cannot_hold_is_named_and_no_run_is_made(store):
    circle = {}
    circle["self"] = circle
    for metadata, message in [
        ({"a": [date(2020, 1, 1)]}, r"metadata\['a'\]\[0\] is of type date"),
        ({"a": {1: 2}}, r"keys of metadata\['a'\] must be strings"),
        ({"a": float("nan")}, "nan"),
        (circle, "contains itself"),
    ]:
        with pytest.raises(df.DataflowError, match=message):
            store.create("r", "p", b"h", b"e", metadata=metadata)
    assert store.runs() == []


def test_the_digest_that_stored_runs_are_found_by_stays_the_same():
    assert digests({"é": {"b": [1.0, 2.5], "a": None}}) == ["4669a8e831556e1ce609874f4ffb4966"]


def test_an_info_is_still_a_tuple_of_five():
    info = df.RunInfo("r", "p", "done", 1.0, 2.0, {"user": "ada"})
    assert {info} == {("r", "p", "done", 1.0, 2.0)}
    for same in pickle.loads(pickle.dumps(info)), copy.deepcopy(info), info._replace(id="r"):
        assert (same, same.metadata, same._asdict()["metadata"]) == (info, {"user": "ada"}, {"user": "ada"})
