import asyncio
import threading

import pytest

import dataflow as df


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture(autouse=True)
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


@pytest.fixture(params=["sync", "async"])
def run(request):
    """`dataflow.run`, and `arun` made to look like it."""
    if request.param == "sync":
        return df.run
    return lambda *args, **options: asyncio.run(df.arun(*args, **options))
