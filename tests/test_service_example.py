"""examples/service.py, as a real server on loopback that is killed and deployed again."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection

import pytest

from tests.test_examples import EXAMPLES, endpoint, unconfigured  # noqa: F401

ORDER = {"user": "ada", "topic": "kelp"}


class Service:
    def __init__(self, folder):
        self.folder, self.process = folder, None
        for name in "service.py", "chat_model.py":
            shutil.copy(EXAMPLES / name, folder)

    def start(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.process = subprocess.Popen([sys.executable, "service.py", str(self.port)], cwd=self.folder)
        while self.process.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.05)
        raise AssertionError("the service did not start")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def deploy(self, old, new):
        self.kill()
        path = self.folder / "service.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        self.start()

    def send(self, path, body=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        method, headers = "GET" if body is None else "POST", {"Content-Type": "application/json", "Connection": "close"}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        return connection.getresponse()

    def ask(self, path, body=None):
        with self.send(path, body) as response:
            return response.status, [json.loads(line) for line in response]


@pytest.fixture
def service(tmp_path, endpoint):  # noqa: F811
    service = Service(tmp_path)
    yield service
    service.kill()


def test_a_run_outlasts_a_kill_and_a_deploy_that_changes_its_graph(service, endpoint):  # noqa: F811
    killed = threading.Event()
    endpoint.replies = [{"content": "A."}, lambda: service.kill() or killed.set(), {"content": "B."}, {"content": "C."}]
    service.start()
    with service.send("/runs/r", ORDER) as response:
        assert response.status == 200 and killed.wait(60)

    service.start()
    service.ask("/runs/r/steps")  # It ends when the run, which the new server has taken up, pauses.
    (state,) = service.ask("/runs/r")[1]
    assert (state["status"], list(state["questions"].values())) == ("paused", ["Publish this? A.B.C."])
    assert len(endpoint.requests) == 4
    assert service.ask("/runs?user=ada")[1] == [{"r": "paused"}]

    service.deploy("    return text\n", "    text = text.lower()\n    return text\n")
    answers = dict.fromkeys(state["questions"], "yes")
    status, events = service.ask("/runs/r/answers", answers)
    assert (status, events[-1]["value"]["result"], len(endpoint.requests)) == (200, "a.b.c.", 4)
    assert [service.ask(*request)[0] for request in [("/runs/r", ORDER), ("/runs/other",)]] == [409, 404]


def test_a_run_is_streamed_cancelled_and_resumed(service, endpoint):  # noqa: F811
    def cancel():
        cancelled.append(service.ask("/runs/r/cancel", {})[1])
        return {"content": "B."}

    cancelled = []
    endpoint.replies = [{"content": "A."}, cancel, {"content": "C."}]
    service.start()
    events = service.ask("/runs/r", ORDER)[1]
    assert [event["value"] for event in events if event["kind"] == "emit"] == ["A."]
    assert (cancelled, events[-1]["value"]["stop_reason"]) == ([[True]], "cancelled")
    assert service.ask("/runs/r/answers", {"wrong": "yes"})[0] == 422
    events = service.ask("/runs/r/answers", {})[1]
    assert [event["value"] for event in events if event["kind"] == "emit"] == ["A.B.", "A.B.C."]
    assert (events[-1]["value"]["status"], len(endpoint.requests)) == ("paused", 3)
