"""Write the pinned runs with today's code. `python -m tests.store.pinned.writing NAME` adds a pair of dumps."""

import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from unittest.mock import patch

import dataflow as df
from dataflow.runtime.checkpoints.journal import Journal
from dataflow.store.backends import postgres_tables
from tests.servers import Postgres, execute
from tests.store.pinned import programs

FOLDER = Path(__file__).parent
HEADING = "-- Stored runs that every later release must open. Never edit this file, and never write it again.\n"


def write_runs(place):
    note = Journal._note
    with (
        patch.object(Journal, "_note", lambda journal, token, edge, seconds: note(journal, token, edge, 0.5)),
        patch("dataflow.runtime.budget.monotonic", lambda: 0.0),
    ):
        df.run(programs.keep(), programs.values(), store=place, run_id="values", codec=programs.CODEC)
        df.run(programs.nested(programs.Agent()), ["a", "b", "c"], store=place, run_id="paused")
        with suppress(programs.Outage):
            df.run(programs.team(fails=True), [], store=place, run_id="failed")
        df.run(programs.history(), {"log": "", "seen": []}, store=place, run_id="done")
        df.run(programs.chat(programs.Agent()), "", store=place, run_id="stopped", budget=df.Budget(steps=1))
        df.resume(programs.chat(programs.Agent()), "stopped", store=place, budget=df.Budget(steps=1))
        with patch.object(Journal, "finish"):  # As if its process had died.
            df.run(programs.chat(programs.Agent()), "", store=place, run_id="died", budget=df.Budget(steps=1))
        df.run_many(len, programs.BATCH, store=place, progress=False)
        df.run(programs.shapes(), -3, store=place, run_id="shapes", budget=df.Budget(steps=2))
        df.run(programs.stalling(), [], store=place, run_id="stalling", budget=df.Budget(steps=8))
        df.run(programs.keep(), programs.later_values(), store=place, run_id="later values")
        df.run(programs.guarded, ["a", "b"], store=place, run_id="flow")
        df.run(programs.deployed(programs.Agent(), 1), "", store=place, run_id="upgraded")
        df.resume(
            programs.deployed(programs.Agent(), 2), "upgraded", store=place, upgrade=df.Upgrade(migrate=str.upper)
        )
        df.fork_run(programs.chat(programs.Agent()), "stopped", at=2, store=place, value="f", new_id="fork")


def dump(place):
    """Return the SQL that makes a store again, with made-up times."""
    if "://" in place:
        head, prefix, blob = "".join(map(str.lstrip, postgres_tables.MIGRATIONS)), "dataflow_", "'\\x{}'"
        runs = execute(place, "SELECT id, name, status, number FROM dataflow_runs ORDER BY number")
        entries = execute(place, "SELECT * FROM dataflow_entries ORDER BY run, sequence")
    else:
        with closing(sqlite3.connect(place)) as connection:
            pragmas = [
                f"PRAGMA {name} = {connection.execute(f'PRAGMA {name}').fetchone()[0]}"
                for name in ("journal_mode", "application_id", "user_version")
            ]
            schema = [
                sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%'")
            ]
            head, prefix, blob = "".join(f"{statement};\n" for statement in pragmas + schema), "", "x'{}'"
            runs = connection.execute("SELECT id, name, status, number FROM runs ORDER BY number").fetchall()
            entries = connection.execute("SELECT * FROM entries ORDER BY key").fetchall()
    lines = [
        f"INSERT INTO {prefix}runs (id, name, status, created, updated) VALUES {(*run, number + 0.25, number + 0.5)};"
        for *run, number in runs
    ]
    for *numbers, data in entries:
        lines.append(f"INSERT INTO {prefix}entries VALUES ({', '.join(map(str, numbers))}, {blob.format(data.hex())});")
    return HEADING + head + "\n".join(lines) + "\n"


if __name__ == "__main__":
    with Postgres() as server, tempfile.TemporaryDirectory() as folder:
        for kind, place in ("sqlite", f"{folder}/runs.db"), ("postgres", server.new_store()):
            write_runs(place)
            with open(FOLDER / f"{sys.argv[1]}.{kind}.sql", "x", encoding="utf-8") as file:
                file.write(dump(place))
