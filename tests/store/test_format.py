"""Stored runs open in every later release: see docs/format.md. The dumps in pinned/ are what earlier code wrote."""

import json
import os
import sys
from contextlib import closing

import msgspec
import psycopg
import pytest

import dataflow as df
from dataflow.errors import RunBusyError
from dataflow.store import open_store
from dataflow.store.values import delta, forms
from tests.projects import command
from tests.store.old_stores import pinned_sql, restore
from tests.store.pinned import programs
from tests.store.pinned.writing import FOLDER, dump, write_runs

RELEASES = sorted({path.name.partition(".")[0] for path in FOLDER.glob("*.sql")})
KEY = "paused:n9:i1.1:b1.0"
# The kinds of value that are newer than the latest dump. The next dump holds them, and empties this.
UNPINNED: set[str] = set()
BATCH_ID = "32c3634e-0-a45b47c3de0c4c57"


@pytest.fixture(params=RELEASES)
def store(request, place):
    return restore(request.param, place)


def test_what_is_written_today_is_the_latest_pinned_format(place):
    write_runs(place)
    assert dump(place).splitlines() == pinned_sql(RELEASES[-1], place).splitlines(), "see docs/format.md"


def test_the_pinned_runs_hold_every_kind_of_value_and_of_patch(tmp_path):
    def walk(node):
        if isinstance(node, list):
            yield node
            for part in node:
                yield from walk(part)

    def operations(patch):
        yield patch[0]
        inner = patch[1:] if patch[0] == delta.LIST else patch[2:] if patch[0] in (delta.MOVED, delta.EDIT) else ()
        for piece in inner:
            yield from operations(piece)

    write_runs(place := tmp_path / "runs.db")
    with closing(open_store(place)) as store:
        entries = [msgspec.msgpack.decode(data) for run in store.runs() for data in list(store.read(run.id))[1:]]
    patches = [patch for entry in entries for _, patch in entry[0]]
    tags = {node[0].partition(" ")[0] for node in walk(patches) if node and isinstance(node[0], str)}
    assert {*forms._BY_TAG, *forms._KINDS, "ref"} - tags == UNPINNED
    assert {operation for patch in patches for operation in operations(patch)} == set(range(6))


def test_the_runs_are_listed(store):
    assert [tuple(info) for info in df.list_runs(store)][:8] == [
        ("values", "keep", "paused", 1.25, 1.5),
        ("paused", "outer", "paused", 2.25, 2.5),
        ("failed", "team", "failed", 3.25, 3.5),
        ("done", "history", "done", 4.25, 4.5),
        ("stopped", "chat", "stopped", 5.25, 5.5),
        ("died", "chat", "interrupted", 6.25, 6.5),
        (BATCH_ID, "len", "done", 7.25, 7.5),
        ("shapes", "SequentialPipeline", "stopped", 8.25, 8.5),
    ]


def test_a_run_is_shown_without_its_pipeline(store):
    shown = json.loads(command("runs", "show", "failed", "--store", store, "--format", "json").stdout)
    assert (shown["status"], shown["stopped_at"]) == ("failed", ["n4"])
    assert shown["error"] == "tests.store.pinned.programs.Outage: the reviewer is down"
    assert len(shown["steps"]) == 13
    assert shown["steps"][-1] == {
        "node": "n4",
        "label": "review",
        "counters": {"team/write": 1},
        "branch": [],
        "edge": None,
        "seconds": 0.5,
        "change": [],
    }


def test_every_type_of_value_comes_back(store):
    run = df.resume(programs.keep(), "values", store=store, answer=None, codec=programs.CODEC)
    assert repr(run.value) == repr(programs.values())
    assert run.value["twice"][0] is run.value["twice"][1]
    assert (run.value["mappings"][3].role, run.value["records"][4].model_fields_set) == ("user", {"score"})


def test_a_run_that_paused_inside_loops_and_forks_goes_on(store):
    agent = programs.Agent()
    run = df.load_run(programs.nested(agent), "paused", store=store)
    assert (run.value, run.questions, run.cost) == (["awww", "bwww", "cwww"], {KEY: "bwwww?"}, 3.0)
    assert dict(run.loops) == {"outer": (1, None), "outer/inner": (1, None)}
    run = df.resume(programs.nested(agent), "paused", store=store, answers={KEY: "!"})
    assert (run.status, run.value, run.cost) == ("done", ["awwww", "bwwww!", "cwwww"], 3.0)
    assert dict(run.loops) == {"outer": (2, "max_loop"), "outer/inner": (2, "condition")}
    assert " ".join(agent.memory) == "a b c aw bw cw aww bww cww awww bwww cwww"


def test_a_failed_run_goes_on_within_its_limit(store):
    assert df.load_run(programs.team(fails=False), "failed", store=store).value == ["write", "review", "write"]
    run = df.resume(programs.team(fails=False), "failed", store=store)
    assert run.value == ("write", "review", "write", "review", "write", "review")
    assert dict(run.loops) == {"team/write": (3, "max_loop")}


def test_a_finished_run_is_added_up_from_its_patches(store):
    run = df.resume(programs.history(), "done", store=store)
    log = "".join(f"line {i} of a log that is long enough to patch. " for i in "0123")
    assert run.value == [0, [{"log": log, "seen": [0, 1, 1, 1, 2, 2, 2, 3, 3, 3]}]]
    assert dict(run.loops) == {"history/grows": (4, "max_loop"), "history/wraps": (1, "break")}
    assert run.edge_counts == (4, 4, 4, 1, 1, 1, 0, 1, 0, 1, 0, 1)
    assert run.node_seconds["n3"] == 2.0


def test_every_way_of_wiring_still_fits_its_run(store):
    run = df.resume(programs.shapes(), "shapes", store=store)
    assert (run.value, sorted(run.loops)) == ([0, 1, 2], ["a", "b", "for", "for#2", "for#3"])


@pytest.mark.parametrize("run_id", ["stopped", "died"])
def test_an_agent_gets_its_memory_back(store, run_id):
    agent = programs.Agent()
    run = df.resume(programs.chat(agent), run_id, store=store)
    assert (run.value, run.cost, agent.memory) == ("www", 0.75, ["", "w", "ww"])


@pytest.mark.parametrize("release", RELEASES[1:])
def test_stall_histories_go_on(release, place):
    store = restore(release, place)
    run = df.load_run(programs.stalling(), "stalling", store=store)
    assert (run.value, run.loops["watched/for"].iterations) == (["act", "act", "act", "nudge", "act"], 2)
    with pytest.raises(df.StalledError) as caught:
        df.resume(programs.stalling(), "stalling", store=store)
    assert "iteration 4 of loop 'stalls'" in caught.value.__notes__[0]
    assert df.load_run(programs.stalling(), "stalling", store=store).loops["watched/for"].iterations == 2


def test_every_unfinished_run_goes_on_under_changed_code(store):
    def changed(pipeline):
        return df.SequentialPipeline([lambda x: 1 / 0, df.ForLoopPipeline(repr, 0), pipeline, lambda x: ("new", x)])

    def upgraded(pipeline, run_id, **options):
        with pytest.raises(df.ResumeError, match="upgrade=True"):
            df.resume(changed(pipeline), run_id, store=store, **options)
        run = df.resume(changed(pipeline), run_id, store=store, upgrade=True, **options)
        loaded = df.load_run(changed(pipeline), run_id, store=store, codec=programs.CODEC)
        assert (run.status, run.value[0], loaded.edge_counts) == ("done", "new", run.edge_counts)
        return run.value[1]

    assert repr(upgraded(programs.keep(), "values", answer=None, codec=programs.CODEC)) == repr(programs.values())
    agent = programs.Agent()
    assert upgraded(programs.nested(agent), "paused", answers={KEY: "!"}) == ["awwww", "bwwww!", "cwwww"]
    assert len(agent.memory) == 12
    assert upgraded(programs.team(fails=False), "failed") == ("write", "review") * 3
    for run_id in "stopped", "died":
        agent = programs.Agent()
        assert (upgraded(programs.chat(agent), run_id), agent.memory) == ("www", ["", "w", "ww"])
    assert upgraded(programs.shapes(), "shapes") == [0, 1, 2]
    assert {info.status for info in df.list_runs(store)[:8]} == {"done"}


@pytest.mark.parametrize("release", RELEASES[1:])
def test_later_values_flows_upgrades_and_forks_go_on(release, place):
    store = restore(release, place)
    run = df.resume(programs.keep(), "later values", store=store, answer=None)
    assert repr(run.value) == repr(programs.later_values())
    assert list(map(type, run.value)) == list(map(type, programs.later_values()))

    assert df.resume(programs.guarded, "flow", store=store, answer="yes").value == ["a!", "down", "yes", "b", 7]

    agent = programs.Agent()
    run = df.resume(programs.deployed(agent, 2), "upgraded", store=store, answers={"upgraded:n3:i0": "?"})
    assert (run.value, agent.memory, list(run.questions)) == ("W?w", ["", "W?"], ["upgraded:n3:i1"])
    assert df.load_run(None, "upgraded", store=store).questions == run.questions

    agent = programs.Agent()
    assert (df.resume(programs.chat(agent), "fork", store=store).value, agent.memory) == ("fww", ["", "f", "fw"])


def test_a_batch_finds_its_runs_and_adds_to_them(store):
    old, new = df.run_many(len, [*programs.BATCH, "abc"], store=store)
    assert (old.id, old.value, new.value) == (BATCH_ID, 2, 3)
    assert [info.created for info in df.list_runs(store) if info.id == BATCH_ID] == [7.25]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a process cannot see its own locks")
def test_the_lock_of_an_earlier_release_is_respected(store):
    with psycopg.connect(store) if "://" in store else open(f"{store}-lock", "wb", buffering=0) as owner:
        if "://" in store:
            owner.execute("SELECT pg_advisory_lock('dataflow_runs'::regclass::oid::integer, 6)")
        else:
            owner.seek(6)
            os.lockf(owner.fileno(), os.F_TLOCK, 1)
        with pytest.raises(RunBusyError):
            df.delete_run("died", store=store)
        df.delete_run("stopped", store=store)


def test_every_visit_of_a_finished_run_has_a_value(store):
    run = df.load_run(programs.history(), "done", store=store)
    assert [run.value_at(n) for n in range(len(run.steps))][-1] == run.value
