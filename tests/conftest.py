import sys
import uuid

import pytest

from tests.servers import database, pgbouncer, postgres  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _cache_of_shared_fixtures(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DATAFLOW_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory):
    """A cache folder for this test alone, which does not exist yet."""
    folder = tmp_path_factory.getbasetemp() / "caches" / uuid.uuid4().hex
    with pytest.MonkeyPatch.context() as patch:  # Not `monkeypatch`, which a test may undo.
        patch.setenv("DATAFLOW_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty repository, which is the current folder."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    yield tmp_path
    # A later test may have a file of the same name.
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
