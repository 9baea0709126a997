import subprocess
import sys
from contextlib import closing

import pytest

from dataflow.store import open_store


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    if request.param == "pgbouncer":
        return request.getfixturevalue("pgbouncer").url("transaction")
    return str(tmp_path / "runs.db") if request.param == "sqlite" else request.getfixturevalue("database")


@pytest.fixture
def store(place):
    with closing(open_store(place, create=True)) as opened:
        yield opened


@pytest.fixture
def spawn(place, tmp_path):
    """Start a script that has `place`, and pipes to it."""
    started = []

    def start(script):
        command = [sys.executable, "-c", f"import os, sys, dataflow as df\nplace = sys.argv[1]\n{script}", place]
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, cwd=tmp_path, stdin=pipe, stdout=pipe, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
