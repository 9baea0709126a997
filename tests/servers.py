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
        self._folder = _owned_by(self._user, tempfile.mkdtemp(prefix="dataflow-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        self._control("init", "-o", "-U tester --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync")
        self._listen()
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

    def new_database(self):
        """Return the name of an empty database. A pooler passes on no `options`, and so no schema."""
        name = f"database{next(self._numbers)}"
        execute(self.url(), f"CREATE DATABASE {name}")
        return name

    @contextmanager
    def replica(self):
        """Yield a hot standby, which starts from all that is committed by now."""
        standby = Postgres()
        with tempfile.TemporaryDirectory(prefix="dataflow-replica-") as folder:
            standby._folder = _owned_by(self._user, folder)
            backup = Path(self.pg_ctl).resolve().with_name("pg_basebackup")
            command = [backup, "-d", self.url(), "-D", "data", "--write-recovery-conf", "-c", "fast", "--no-sync"]
            subprocess.run(command, cwd=folder, user=self._user, check=True)
            standby._listen()
            try:
                yield standby
            finally:
                standby.crash()

    def _listen(self):
        with closed_port() as self.port, open(self._folder / "data" / "postgresql.conf", "a") as settings:
            settings.write(f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n")
        self.start()

    def _control(self, *arguments):
        command = [self.pg_ctl, "-D", "data", "-w", "-t", "120", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, stdout=subprocess.DEVNULL)


class PgBouncer:
    """A pooler in front of a server, for the length of a `with`. Its databases `MODE` lead to one new database."""

    MODES = ("session", "transaction", "statement")

    def __init__(self, server):
        self.program = shutil.which("pgbouncer", path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
        self._server = server

    def __enter__(self):
        self._folder = _owned_by(self._server._user, tempfile.mkdtemp(prefix="dataflow-pgbouncer-"))
        name = self._server.new_database()
        self.direct_url = self._server.url(name)
        target = f"host=127.0.0.1 port={self._server.port} dbname={name}"
        with closed_port() as self.port:
            settings = [
                "[databases]",
                *(f"{mode} = {target} pool_mode={mode}" for mode in self.MODES),
                "[pgbouncer]",
                *("listen_addr = 127.0.0.1", f"listen_port = {self.port}", "unix_socket_dir ="),
                *("auth_type = scram-sha-256", "auth_file = users", "logfile = log"),
            ]
        (self._folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
        (self._folder / "settings.ini").write_text("\n".join(settings) + "\n")
        self._process = subprocess.Popen(
            [self.program, "-q", "settings.ini"], cwd=self._folder, user=self._server._user
        )
        until(self._is_listening)
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self._folder)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def url(self, mode):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{mode}"

    def _is_listening(self):
        assert self._process.poll() is None, "PgBouncer did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def _owned_by(user, folder):
    if user:
        shutil.chown(folder, user)
    return Path(folder)


def _require(program, package):
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no server to test with: apt-get install {package}")


def execute(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    _require(server.pg_ctl, "postgresql")
    with server:
        yield server


@pytest.fixture
def database(postgres):
    return postgres.new_store()


@pytest.fixture
def pgbouncer(postgres):
    pooler = PgBouncer(postgres)
    _require(pooler.program, "pgbouncer")
    with pooler:
        yield pooler
