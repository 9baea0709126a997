import json
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import dataflow
from dataflow.cli.targets import load

EXAMPLES = Path(__file__).parent.parent / "examples"
BOUNDS = {"writer_critic": 3, "tool_calling": 5, "supervisor": 6, "agentscope_migration": 4}


@pytest.fixture(autouse=True)
def unconfigured(monkeypatch):
    for name in ("OPENAI_BASE_URL", "OPENAI_MODEL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def endpoint(monkeypatch):
    """A compatible server on loopback, which sends its `replies` in turn, the last for ever, and keeps `requests`.

    A reply of `None` refuses the request, and a function is called for its reply, if it has one.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer({"object": "list", "data": [{"id": "first-listed"}]})

        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = server.replies[min(len(server.requests), len(server.replies)) - 1]
            if reply is None:
                self.send_error(400)
            elif not callable(reply) or isinstance(reply := reply(), dict):
                self.answer({"choices": [{"index": 0, "message": {"role": "assistant", **reply}}]})

        def answer(self, body):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def example(name):
    return load(f"{EXAMPLES / name}.py:pipeline")


def tool_call(name, arguments):
    return {"tool_calls": [{"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("writer_critic", "three new questions"),
        ("tool_calling", "is 84."),
        ("supervisor", "In short: Rivers"),
        ("agentscope_migration", "The bicycle is sold."),
    ],
)
def test_an_example_runs_on_a_scripted_model_that_says_so(name, words):
    done = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True, check=True)
    assert words in done.stdout
    assert done.stderr.count("scripted model") == 1


def test_importing_the_examples_does_nothing():
    program = f"import sys, approval, {', '.join(BOUNDS)}; print('openai' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], cwd=EXAMPLES, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False\n", "")


@pytest.mark.parametrize(("name", "bound"), BOUNDS.items())
@pytest.mark.parametrize("form", [example, lambda name: EXAMPLES / f"{name}.py"], ids=["imported", "read"])
def test_an_example_is_proved_bounded(form, name, bound):
    report = dataflow.check(form(name))
    assert [(loop.verdict, loop.bound) for loop in report.loops] == [("bounded", bound)]
    assert report.ok


@pytest.mark.parametrize("name", BOUNDS)
def test_a_model_that_never_gives_in_meets_an_examples_ceiling(endpoint, name):
    endpoint.replies = [{"content": "No.", **tool_call("add", '{"a": 1, "b": 2}')}]
    subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, check=True)
    ceilings = {one.function: one.calls for one in dataflow.check(EXAMPLES / f"{name}.py").ceilings}
    assert ceilings["<module>"] == len(endpoint.requests)


def test_the_writer_gets_the_review_of_a_real_critic(endpoint):
    endpoint.replies = [{"content": text} for text in ("Draft one.", "Name a crab.", "Draft two.", "Approved!")]
    result = example("writer_critic")({"topic": "rocks"})
    assert (result["draft"], result["rounds"], result["approved"]) == ("Draft two.", 2, True)
    assert "Name a crab." in endpoint.requests[2]["messages"][-1]["content"]
    assert {request["model"] for request in endpoint.requests} == {"first-listed"}


def test_approval_in_the_last_round_counts(endpoint):
    endpoint.replies = [{"content": text} for text in ("One.", "No.", "Two.", "No.", "Three.", "APPROVED")]
    result = example("writer_critic")()
    assert (result["draft"], result["approved"], "note" in result) == ("Three.", True, False)


@pytest.mark.parametrize(("name", "requests"), [("writer_critic", 6), ("supervisor", 12)])
def test_a_model_that_never_agrees_is_stopped_and_the_result_says_so(endpoint, monkeypatch, name, requests):
    monkeypatch.setenv("OPENAI_MODEL", "chosen")
    endpoint.replies = [{"content": None}]
    assert "note" in example(name)()
    assert [request["model"] for request in endpoint.requests] == ["chosen"] * requests


def test_results_and_failures_of_tools_go_back_to_the_model(endpoint):
    endpoint.replies = [tool_call("divide", "{"), tool_call("add", '{"a": 1, "b": 2}'), {"content": "Three."}]
    assert example("tool_calling")({"question": "1 + 2?"})["answer"] == "Three."
    failure, result = (message for message in endpoint.requests[-1]["messages"] if message["role"] == "tool")
    assert failure["content"].startswith("The call failed")
    assert result == {"role": "tool", "tool_call_id": "c1", "content": "3"}


def test_a_model_that_calls_tools_for_ever_is_stopped(endpoint):
    endpoint.replies = [tool_call("add", '{"a": 1, "b": 2}')]
    assert "ran out of turns" in example("tool_calling")()["answer"]
    assert len(endpoint.requests) == 5


APPROVAL = str(EXAMPLES / "approval.py")
COMMAND = ["-m", "dataflow"]
STORED = [f"{APPROVAL}:pipeline", "--store", "runs.db"]


@pytest.mark.parametrize(
    ("start", "resumes"),
    [
        ([APPROVAL], [[APPROVAL]]),
        (
            [*COMMAND, "run", *STORED, "--run-id", "post", "--input", "{}"],
            [[*COMMAND, "resume", *STORED, "post"], [*COMMAND, "resume", *STORED, "post", "--answer", "yes"]],
        ),
    ],
    ids=["python", "command line"],
)
def test_a_killed_run_goes_on_and_repeats_only_the_call_in_flight(endpoint, tmp_path, start, resumes):
    first, fault, second, fine = ({"content": text} for text in ("First.", "Name a crab.", "Second.", "OK"))
    endpoint.replies = [None, first, fault, fault, lambda: process.kill(), second, None, fine]
    with subprocess.Popen([sys.executable, *start], cwd=tmp_path, stdin=subprocess.DEVNULL) as process:
        assert process.wait() == -signal.SIGKILL
    assert [(info.id, info.status) for info in dataflow.list_runs(tmp_path / "runs.db")] == [("post", "interrupted")]

    for line in resumes:
        done = subprocess.run([sys.executable, *line], cwd=tmp_path, input="yes\n", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    assert "Second." in done.stdout.rpartition("? ")[2]
    prompts = [request["messages"][-1]["content"] for request in endpoint.requests]
    assert "Name a crab." in prompts[4] and prompts[5:] == [prompts[4], "Second.", "Second.", "Second."]
    run = dataflow.load_run(example("approval"), "post", store=tmp_path / "runs.db")
    assert (run.status, run.loops["refine"].iterations, run.loops["approval"].exit) == ("done", 2, "break")


def test_the_approval_program_is_short_and_its_calls_are_bounded():
    code = Path(APPROVAL).read_text(encoding="utf-8").split('"""')[2]
    assert len([line for line in code.splitlines() if line.strip()]) < 25
    assert dataflow.check(example("approval")).calls == {"writer": 2 * 3 * 3, "review": 2 * 3 * 3 * 2}


REFUND_AGENT = EXAMPLES / "refund_agent.py"


def refund_agent(tmp_path, command, *options):
    line = [sys.executable, *COMMAND, command, f"{REFUND_AGENT}:support", *options, "--store", "runs.db"]
    return subprocess.run(line, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("answer", "result"), [("yes", "Order B2 is refunded."), ("no", "A person refused the refund.")]
)
def test_the_refund_agent_retries_pauses_and_goes_on_in_a_new_process(endpoint, tmp_path, answer, result):
    endpoint.replies = [None, tool_call("refund", '{"order": "B2"}'), {"content": "Done."}]
    paused = refund_agent(tmp_path, "run", "--args", '{"request": "Refund B2."}', "--run-id", "b2")
    assert 'Refund {"order": "B2"}?' in paused.stderr and len(endpoint.requests) == 2, paused.stderr
    done = refund_agent(tmp_path, "resume", "b2", "--answer", answer)
    assert (done.stdout, len(endpoint.requests)) == ('"Done."\n', 3), done.stderr
    asked, called, told = endpoint.requests[-1]["messages"]
    assert (asked["content"], called["tool_calls"][0]["id"]) == ("Refund B2.", "c1")
    assert told == {"role": "tool", "tool_call_id": "c1", "content": result}


def test_the_refund_agent_gives_up_after_three_failures(endpoint, tmp_path):
    endpoint.replies = [None]
    failed = refund_agent(tmp_path, "run", "--input", '"Refund B2."')
    assert (failed.returncode, len(endpoint.requests)) == (1, 3) and "BadRequestError" in failed.stderr


def test_the_refund_agent_needs_no_model(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    paused = refund_agent(tmp_path, "run", "--input", '"Refund order A17."', "--run-id", "a17")
    assert "scripted model" in paused.stderr and "time.sleep" in paused.stderr
    assert refund_agent(tmp_path, "resume", "a17", "--answer", "yes").stdout == '"Order A17 is refunded."\n'


def test_the_refund_agent_is_short_and_has_a_ceiling():
    assert len(REFUND_AGENT.read_text(encoding="utf-8").splitlines()) < 50
    for target in (load(f"{REFUND_AGENT}:support"), REFUND_AGENT):
        report = dataflow.check(target)
        assert [loop.bound for loop in report.loops[:2]] == ["turns", 3] and report.ok
        assert [(one.function, one.calls) for one in report.ceilings] == [("support", "3 * turns")]
