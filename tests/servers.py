"""Real servers for tests and benchmarks. Every address is on 127.0.0.1."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

PASSWORD = "s3cret-Pa55word"


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextmanager
def closed_port():
    """A port of ours that nothing listens on."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield unheard.getsockname()[1]


@contextmanager
def local_cluster(workers, threads):
    from distributed import Client, LocalCluster

    # With no dashboard address the scheduler's HTTP server takes every interface, and without processes
    # Dask finds its own address by way of a public one.
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=threads, processes=True, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class Postgres:
    """A server in a temporary folder, for the length of a `with`."""

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
        self.pg_ctl = shutil.which("pg_ctl", path=os.pathsep.join([os.environ["PATH"], *map(str, debian[::-1])]))
        self._user = "postgres" if os.geteuid() == 0 else None  # It will not run as root.
        self._numbers = itertools.count()

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="dataflow-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._control("init", "-o", "-U tester --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync")
        with closed_port() as self.port, open(self._folder / "data" / "postgresql.conf", "a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        self._control("start", "-l", "log")

    def crash(self):
        self._control("stop", "-m", "immediate")

    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def url(self, name="postgres"):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_store(self):
        """Return the address of an empty schema."""
        schema = f"store{next(self._numbers)}"
        execute(self.url(), f"CREATE SCHEMA {schema}")
        return f"{self.url()}?options=-csearch_path%3D{schema}"

    def _control(self, *arguments):
        command = [self.pg_ctl, "-D", "data", "-w", "-t", "120", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


def execute(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    if server.pg_ctl is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no PostgreSQL server: apt-get install postgresql")
    with server:
        yield server


@pytest.fixture
def database(postgres):
    return postgres.new_store()
