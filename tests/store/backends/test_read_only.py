"""Reading writes nothing, so it needs no right to write."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import dataflow as df
from dataflow.errors import StoreError, UnknownRunError
from dataflow.store import open_store
from tests.projects import command
from tests.servers import PASSWORD, execute
from tests.store.old_stores import restore, tables_version
from tests.store.pinned import programs

# Root may write anywhere, so it becomes nobody, once a rehearsal has imported all that nobody may be unable to read.
READER = """
import json, os, sys
from tests.store.backends.test_read_only import open_store, survey
survey(sys.argv[2])
if os.geteuid() == 0:
    os.setgid(65534)
    os.setuid(65534)
kept = open_store(sys.argv[1])
for line in sys.stdin:
    print(json.dumps(survey(sys.argv[1])), flush=True)
"""


def survey(place):
    """Return what reading gives, and how each way to write is refused."""
    chat = programs.chat(programs.Agent())
    found = {
        "statuses": {info.id: info.status for info in df.list_runs(place)},
        "loaded": df.load_run(chat, "stopped", store=place).value,
        "shown": json.loads(command("runs", "show", "failed", "--store", place, "--format", "json").stdout)["status"],
        "done": df.resume(programs.history(), "done", store=place).status,
        "refusals": [],
    }
    for write in (
        lambda: df.run(abs, 1, store=place),
        lambda: df.resume(chat, "stopped", store=place),
        lambda: df.delete_run("stopped", store=place),
    ):
        try:
            write()
        except StoreError as error:
            found["refusals"].append(str(error))
    return found


def assert_only_read(found, cause, died="interrupted"):
    assert (found["statuses"]["died"], found["loaded"], found["shown"], found["done"]) == (died, "ww", "failed", "done")
    assert [("is read-only here" in text, cause in text) for text in found["refusals"]] == [(True, True)] * 3, found


def files(folder):
    """The log's index is shared memory, in which every reader marks its place."""
    return {path.name: path.name.endswith("-shm") or path.read_bytes() for path in folder.iterdir()}


def crash_after_a_run(path):
    script = "import os, sys, dataflow as df; df.run(lambda x: os._exit(0), store=sys.argv[1], run_id='crashed')"
    subprocess.run([sys.executable, "-c", script, path], check=True)


def leave(path, state):
    """Make a store that is closed in one of the ways that they are found."""
    restore("001", str(path))
    if state == "migrated":
        df.run(abs, 1, store=path)
    elif state == "with no log":
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("PRAGMA journal_mode = DELETE")
    elif state == "with an empty log":
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as connection:
            connection.execute("PRAGMA user_version")
    elif state.startswith("crashed"):
        crash_after_a_run(path)
        if state == "crashed, with no index":
            os.remove(f"{path}-shm")


def protect(folder, *, file_mode, folder_mode):
    for path in folder.iterdir():
        path.chmod(file_mode)
    folder.chmod(folder_mode)


@pytest.fixture
def folder():
    """Unlike `tmp_path`, one that another user can reach."""
    path = Path(tempfile.mkdtemp())
    yield path
    path.chmod(0o700)
    shutil.rmtree(path)


@contextmanager
def reader(path, tmp_path):
    """Yield a function that surveys a store in a process with no privileges, which keeps the store open."""

    def ask():
        print(file=process.stdin, flush=True)
        return json.loads(process.stdout.readline())

    arguments = [sys.executable, "-c", READER, path, restore("001", str(tmp_path / "rehearsal.db"))]
    pipe = subprocess.PIPE
    with subprocess.Popen(arguments, cwd=Path(__file__).parents[3], stdin=pipe, stdout=pipe, text=True) as process:
        yield ask


@pytest.mark.parametrize(
    "state", ["old", "migrated", "with no log", "with an empty log", "crashed", "crashed, with no index"]
)
@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o555), (0o444, 0o777), (0o666, 0o555)])
def test_a_read_only_file_or_folder_is_read_and_left_as_it_is(folder, tmp_path, state, file_mode, folder_mode):
    leave(path := folder / "runs.db", state)
    protect(folder, file_mode=file_mode, folder_mode=folder_mode)
    before = files(folder)
    with reader(path, tmp_path) as ask:
        found = ask()
    assert_only_read(found, "cannot be written")
    if (state, folder_mode) == ("crashed, with no index", 0o777):
        before["runs.db-shm"] = True  # Where it can, SQLite makes the index again.
    assert ("crashed" in found["statuses"], files(folder)) == (state.startswith("crashed"), before)


def test_a_reader_with_no_right_to_write_keeps_up_with_a_writer(folder, tmp_path):
    leave(path := folder / "runs.db", "old")

    @contextmanager
    def writing():
        protect(folder, file_mode=0o644, folder_mode=0o755)
        yield
        protect(folder, file_mode=0o444, folder_mode=0o555)

    protect(folder, file_mode=0o444, folder_mode=0o555)
    with reader(path, tmp_path) as ask:
        assert len(ask()["statuses"]) == 8
        with writing():
            df.run(abs, 1, store=path, run_id="meanwhile")
        assert ask()["statuses"]["meanwhile"] == "done"
        with writing():
            store = open_store(path)
            lease = store.create("live", "p", b"h", b"e")
        with closing(store):
            assert ask()["statuses"]["live"] == "running"
            lease.release()
            assert ask()["statuses"]["live"] == "interrupted"


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes two users")
def test_a_reader_with_no_right_to_write_is_not_upset_by_writers_that_come_and_go(folder, tmp_path):
    leave(path := folder / "runs.db", "migrated")
    protect(folder, file_mode=0o644, folder_mode=0o755)
    with reader(path, tmp_path) as ask, ThreadPoolExecutor(1) as pool:
        ask()
        writing = pool.submit(lambda: [df.run(abs, n, store=path) for n in range(100)])
        while not writing.done():
            assert_only_read(ask(), "cannot be written")
        assert len(ask()["statuses"]) == 9 + len(writing.result())


@pytest.mark.parametrize("state", ["old", "with no log", "crashed"])
def test_reading_a_file_that_could_be_written_leaves_it_as_it_is(tmp_path, state):
    leave(path := tmp_path / "runs.db", state)
    before = files(tmp_path)
    assert len(df.list_runs(path)) == 8 + (state == "crashed")
    assert df.load_run(programs.chat(programs.Agent()), "stopped", store=path).steps
    assert command("runs", "show", "failed", "--store", str(path)).exit_code == 0
    assert files(tmp_path) == before


def test_an_empty_file_has_no_runs_and_stays_empty_until_one_starts(tmp_path):
    (path := tmp_path / "runs.db").touch()
    assert df.list_runs(path) == []
    for use in lambda: df.resume(abs, "r", store=path), lambda: df.delete_run("r", store=path):
        with pytest.raises(UnknownRunError):
            use()
    assert files(tmp_path) == {"runs.db": b""}
    with closing(open_store(path)) as early:
        crash_after_a_run(path)
        assert [info.id for info in early.runs()] == ["crashed"]


def test_the_file_alone_has_every_run_though_a_reader_was_the_last_to_leave(folder, tmp_path):
    with closing(open_store(path := folder / "runs.db", create=True)):
        script = "import sys; from dataflow.store import open_store; s = open_store(sys.argv[1]); print(); input()"
        pipe = subprocess.PIPE
        watcher = subprocess.Popen([sys.executable, "-uc", f"{script}; s.close()", path], stdin=pipe, stdout=pipe)
        watcher.stdout.readline()
        df.run(abs, 1, store=path, run_id="r")
    watcher.communicate(b"\n")
    assert os.path.getsize(f"{path}-wal") == 0
    assert [info.id for info in df.list_runs(shutil.copy(path, tmp_path))] == ["r"]


def role_with(privileges, database):
    """Return the store's address for a new role that may do so much to its tables."""
    role, ((schema,),) = f"role_{uuid.uuid4().hex}", execute(database, "SELECT current_schema()")
    execute(
        database,
        f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA {schema} TO {role};"
        f"GRANT {privileges} ON ALL TABLES IN SCHEMA {schema} TO {role}",
    )
    return database.replace("tester", role)


@pytest.mark.parametrize("version", [1, 2])
def test_a_role_or_a_session_that_may_only_read_reads(database, version):
    restore("001", database)
    if version == 2:
        df.run(abs, 1, store=database)
    assert_only_read(survey(role_with("SELECT", database)), "may not write")
    assert_only_read(survey(f"{database}%20-cdefault_transaction_read_only%3Don"), "default_transaction_read_only")
    assert tables_version(database) == version


def test_a_replica_is_read_and_takes_no_run_for_dead(postgres, database):
    restore("001", database)
    with postgres.replica() as replica:
        found = survey(database.replace(f":{postgres.port}/", f":{replica.port}/"))
    assert_only_read(found, "replica", died="running")


def test_a_role_that_may_write_but_not_migrate_is_told_who_can(database):
    writer = role_with("SELECT, INSERT, UPDATE, DELETE", restore("001", database))
    with pytest.raises(StoreError, match=r"must be owner.*as the role that owns them"):
        df.run(abs, 1, store=writer)
    df.run(abs, 1, store=database)
    assert df.run(abs, -1, store=writer).value == 1
