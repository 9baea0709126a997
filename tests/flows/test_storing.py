"""What a checkpoint of a flow holds, and what code it can be resumed with."""

import collections
import functools
import itertools
import logging
import re
import subprocess
import sys
import threading
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Annotated, Literal

import pydantic
import pytest

import dataflow as df

LOG = []


class Client:
    """Has no stored form."""

    made = 0

    def __init__(self, name="client"):
        Client.made += 1
        self.name = name

    def ask(self, text):
        return f"{self.name}: {text}"


CLIENTS = {"fast": Client("fast"), "slow": Client("slow")}


def shout(text):
    return text.upper()


def suffixer(suffix):
    return lambda text: text + suffix


def test_only_live_locals_are_stored(stepwise):
    @df.flow
    def work():
        text, lock = "a", threading.Lock()
        size = df.ask(text)
        del lock
        return size

    assert stepwise(work, answers=[1]) == 1


def test_a_live_local_that_cannot_be_stored_is_named_with_its_line_and_the_mend(store):
    @df.flow
    def work(text):
        text = shout(text)
        client = Client()
        return client.ask(text)

    line = work.__code__.co_firstlineno + 3
    message = rf"local `client` of `work` \(.*test_storing.py:{line}\).*`client = dataflow.resource\(factory"
    with pytest.raises(df.CodecError, match=message):
        df.run(work, "a", store=store, run_id="r")
    assert df.load_run(work, "r", store=store).value == {"text": "A"}
    assert df.resume(work, "r", store=store, codec={Client: (lambda one: one.name, Client)}).value == "client: A"


def test_an_argument_that_cannot_be_stored_is_refused_before_anything_runs(store):
    @df.flow
    def work(tools):
        return tools

    with pytest.raises(df.CodecError, match=r"local `tools\['a'\]\[0\]` of `work`"):
        df.run(work, {"a": [Client()]}, store=store)
    assert not store.exists()


def test_a_store_error_is_not_the_flows_to_handle(store):
    @df.flow
    def inner():
        client = Client()
        return client.name

    @df.flow
    def outer():
        try:
            return inner()
        except Exception:
            return "swallowed"

    with pytest.raises(df.CodecError):
        df.run(outer, store=store)


def test_a_resource_is_made_again_by_a_resume_and_by_nothing_else(store):
    @df.flow
    def work(name):
        first = df.resource(Client, name)
        second = df.resource(lambda: Client(name + "2"))
        key, name = df.resource("".join, ["se", "cret"]), "changed"
        both = [first, second]
        return first.ask(df.ask("?")), second.name, both[0] is first, key, name

    run, before = df.run(work, "a", store=store), Client.made
    assert repr(df.load_run(work, run.id, store=store).value["first"]) == "<resource Client>"
    with pytest.raises(df.ResumeError, match="no open question"):
        df.resume(work, run, answers={"wrong": 1})
    assert Client.made == before and b"secret" not in b"".join(map(type(store).read_bytes, store.parent.iterdir()))
    assert df.resume(work, run, answer="b").value == ("a: b", "a2", True, "secret", "changed")
    assert Client.made == before + 2


def test_a_pause_inside_a_pipeline_that_is_a_resource(stepwise):
    @df.flow
    def work(x):
        review = df.resource(df.Ask, shout)
        return review(x) + review(x)

    assert stepwise(work, "q", answers="ab") == "ab"


def test_a_context_that_is_kept(store):
    @df.flow
    def work():
        for _ in "a":
            context = df.context()
        key = context.key
        df.ask("?")
        context.spend(2)
        return context.i, context.key == key

    run = df.resume(work, df.run(work, store=store), answer=0)
    assert (run.value, run.cost) == ((0, True), 2)


def test_a_resource_takes_a_sync_factory():
    async def connect():
        pass

    for factory, message in (Client(), "not `resource"), (connect, "sync factory"):
        with pytest.raises(df.PipelineTypeError, match=message):
            df.resource(factory)


def test_functions_modules_and_iterators(stepwise):
    @df.flow
    def work(tools):
        import json
        from os import path

        def tool(a: Literal["x"], b: list[int] | None = None, *, c: Annotated[int, "why"] = 2):
            """A tool."""
            return c if a == "x" else tool("x")

        bang, kind, method = suffixer("!"), Client, CLIENTS["fast"].ask
        bound, pairs = functools.partial(max, 3), zip(itertools.count(5, 2), {"k": 0, "l": 0}, strict=False)
        first = next(pairs)
        df.ask("?")
        called = [one("a") for one in (*tools, bang, method)]
        return called, json.dumps(path.basename("a/b")), tool("y"), tool.__doc__, kind, bound(1), first, next(pairs)

    called = ["A", 1, "a!", "fast: a"]
    assert stepwise(work, [shout, len], [0]) == (called, '"b"', 2, "A tool.", Client, 3, (5, "k"), (7, "l"))


@pytest.mark.parametrize(
    "items",
    [
        lambda: "añb",
        lambda: b"abc",
        lambda: collections.deque("abc"),
        lambda: reversed(range(3)),
        lambda: reversed((1, 2, 3)),
        lambda: reversed(df.TrackedList("abc")),
        lambda: enumerate(zip("abc", reversed([1, 2, 3]), itertools.count(0.5), strict=False), 1),
    ],
)
def test_a_for_over_a_sequence_pauses_in_each_pass(stepwise, items):
    @df.flow
    def work():
        seen = []
        for item in items():
            seen.append((item, df.ask(item)))
        return seen

    assert stepwise(work, answers=range(3)) == list(zip(items(), range(3), strict=True))


def test_a_list_that_grows_while_it_is_looped_over(stepwise):
    @df.flow
    def crawl(queue):
        for n in queue:
            if n < 3:
                queue.append(n + 1)
        return queue

    assert stepwise(crawl, [0]) == [0, 1, 2, 3]


def test_what_a_flow_finds_outside_is_found_there_again(stepwise):
    class Agent:
        def __init__(self):
            self.client, self.notes = Client("own"), []

        @df.flow
        def work(self, default=CLIENTS["slow"]):
            log, client, notes = LOG, self.client, self.notes
            for other in list(CLIENTS.values()):
                LOG.append(other.ask(df.ask("?")))
            self.notes.append(df.ask("?"))
            log.append(client.ask(default.name))
            notes.append("last")

    LOG.clear()
    stepwise((agent := Agent()).work, answers="abc")
    assert (LOG, agent.notes) == (["fast: a", "slow: b", "own: slow"], ["c", "last"])


@dataclass
class Memory:
    said: list

    def __call__(self, text):
        self.said.append(text)
        return text

    def state_dict(self):
        return {"said": self.said}

    def load_state_dict(self, state):
        self.said = state["said"]


def test_the_state_of_objects_that_a_flow_names_is_stored(store):
    def build():
        critic, editor = Memory([]), Memory([])
        edit = df.SequentialPipeline([editor])

        class Agent(Memory):
            @df.flow
            def work(self, text):
                self.said.append(edit(critic(text)))
                self.said.append(df.ask("?"))
                return self.said, critic.said, edit("end") and editor.said

        return Agent([]).work

    df.run(build(), "a", store=store, run_id="r")
    assert df.resume(build(), "r", store=store, answer="b").value == (["a", "b"], ["a"], ["a", "end"])


def rate_limited():
    """It holds the request, which has no stored form."""
    error = ConnectionError("slow down")
    error.request = Client()
    return error


@pytest.mark.parametrize(("error", "repeated"), [(lambda: OSError(5, "down"), []), (rate_limited, ["model", "wait"])])
def test_a_retry_loop_resumes_inside_its_handler_if_the_error_can_be_kept(store, error, repeated):
    calls = []

    def model(attempt):
        calls.append("model")
        if attempt == 0:
            raise error()

    def report(text):
        if "crashed" not in calls:
            calls.append("crashed")
            raise SystemExit
        calls.append(text)

    @df.flow
    def retry():
        last = None
        for attempt in range(3):
            try:
                model(attempt)
                return str(last)
            except Exception as problem:
                last = problem
                calls.append("wait")
                report(str(sys.exception()))
        return None

    with pytest.raises(SystemExit):
        df.run(retry, store=store, run_id="r")
    assert df.resume(retry, "r", store=store).value == str(error())
    assert calls == ["model", "wait", "crashed", *repeated, str(error()), "model"]


def test_an_error_that_must_be_stored_goes_without_what_cannot_be(stepwise):
    @df.flow
    def work():
        try:
            raise rate_limited()
        except ConnectionError as error:
            last = error
            df.ask("again?")
        df.ask("sure?")
        return str(last), repr(last.request), last.request.name

    with pytest.raises(df.RunError, match=r"this Client was part of an exception.*Read its `name`"):
        stepwise(work, answers="ab")


def test_a_budget_holds_in_the_handler_of_an_error_that_cannot_be_kept(store):
    calls = []

    @df.flow
    def work():
        try:
            raise rate_limited()
        except ConnectionError:
            for n in range(100):
                calls.append(n)

    run = df.run(work, store=store, budget=df.Budget(steps=5))
    assert run.status == "stopped" and len(calls) <= 25
    assert (df.resume(work, run).status, calls) == ("done", list(range(100)))


def test_a_validation_error_is_kept(stepwise):
    @df.flow
    def work():
        try:
            pydantic.TypeAdapter(int).validate_python("a")
        except pydantic.ValidationError as error:
            df.ask("?")
            return error.errors()[0]["type"]

    assert stepwise(work, answers=[0]) == "int_parsing"


def test_exceptions_come_back_whole(stepwise):
    class Refused(LookupError):
        def __init__(self, code, *, hint):
            super().__init__(f"refused: {code}")
            self.hint = hint

    def errors():
        return [
            *(Refused(1, hint="h"), FileNotFoundError(2, "none", "a.txt"), OSError("plain"), StopIteration(3)),
            *(UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"), ExceptionGroup("both", [KeyError("k")])),
        ]

    @df.flow
    def keep():
        kept = errors()
        df.ask("?")
        return [(type(one).__name__, str(one), one.args[:1], vars(one)) for one in kept], kept[1].errno, kept[3].value

    expected = [(type(one).__name__, str(one), one.args[:1], vars(one)) for one in errors()]
    assert stepwise(keep, answers=[0]) == (expected, 2, 3)


BEFORE = """
def write(task): return task + "!"
@df.flow
def f(task):
    unused = 1
    draft = write(task)
    def decorate(text): return f"<{text}>"
    for _ in range(2):
        draft += df.ask("Go on?")
    return decorate(draft)
"""


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("@df.flow", "# A comment.\n\n\n@df.flow", "<a!12>"),
        ("draft = write(task)", "draft = write(\n        task,  # Why.\n    )", "<a!12>"),
        ('return task + "!"', "return task.upper()", "<a!12>"),
        ('"Go on?"', 'f"More for {draft}?"', "<a!12>"),
        ('f"<{text}>"', 'f"[{text}]"', "[a!12]"),
    ],
)
def test_a_run_outlasts_an_edit(module, store, old, new, result):
    df.run(module(BEFORE), "a", store=store, run_id="r")
    edited = module(BEFORE.replace(old, new))
    df.resume(edited, "r", store=store, answer="1")
    assert df.resume(edited, "r", store=store, answer="2").value == result


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "    return decorate",
            "    print(draft)\n    return decorate",
            r"flow `f` has changed.*\n  added: .*f/print\(\)",
        ),
        ("decorate(draft)", "decorate(draft * unused)", "now reads `unused`, which the run does not hold"),
        ("draft += df", "draft = task + draft + df", "whose form has changed|now reads"),
        ('f"<{text}>"', "text + task", "the function `f.<locals>.decorate`"),
    ],
)
def test_an_edit_that_does_not_fit_is_refused_and_uses_no_answer(module, store, old, new, message):
    df.run(module(BEFORE), "a", store=store, run_id="r")
    with pytest.raises(df.ResumeError, match=message):
        df.resume(module(BEFORE.replace(old, new)), "r", store=store, answer="lost")
    df.resume(module(BEFORE), "r", store=store, answer="1")
    assert df.resume(module(BEFORE), "r", store=store, answer="2").value == "<a!12>"


def test_a_callee_must_have_its_structure_too(module, store):
    text = "@df.flow\ndef g():\n    return df.ask(1)\n@df.flow\ndef f():\n    return g()\n"
    df.run(module(text), store=store, run_id="r")
    with pytest.raises(df.ResumeError, match="the flow `g` has changed"):
        df.resume(module(text.replace("df.ask(1)", "abs(df.ask(1))")), "r", store=store, answer=1)
    with pytest.raises(df.ResumeError, match="now calls <function g"):
        df.resume(module(text.removeprefix("@df.flow")), "r", store=store, answer=1)


APP = """
import sys, dataflow as df
def note(word): print(word)
@df.flow
def work(passes):
    import wave
    seen = [note]
    for n in range(passes):
        note("pass")
    seen[0](df.ask("?"))
    return wave.__name__
if __name__ == "__main__":
    df.run(work, 300, store="runs.db", run_id="r")
"""


def test_a_resume_in_a_new_process_runs_nothing_again(tmp_path):
    def python(*words):
        return subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    (tmp_path / "app.py").write_text(APP)
    assert python("app.py").split() == ["pass"] * 300
    script = "import app, dataflow; print(dataflow.resume(app.work, 'r', store='runs.db', answer='yes').value)"
    assert python("-c", script).split() == ["yes", "wave"]


def test_a_local_is_live_for_a_function_that_is_defined_later(stepwise):
    @df.flow
    def work():
        word = shout("a")
        shout("b")
        later = lambda: word  # noqa: E731
        return later()

    assert stepwise(work) == "A"


def test_a_break_is_over_when_it_has_left_its_loop(stepwise):
    @df.flow
    def work():
        seen = []
        for row in "ab":
            try:
                while True:
                    with threading.Lock():
                        break
                if row == "c":
                    break
                while True:
                    break
            finally:
                seen.append(row)
        return seen

    assert work() == stepwise(work) == ["a", "b"]


def test_the_clauses_of_an_exception_group_are_one_step(stepwise):
    @df.flow
    def inner():
        return shout("a") + shout("b")

    @df.flow
    def work():
        try:
            raise ExceptionGroup("both", [KeyError()])
        except* KeyError:
            found = inner()
        return found

    assert stepwise(work) == "AB"


def test_an_answer_reaches_the_real_object_however_that_is_reached(store):
    class Agent:
        def __init__(self):
            self.tasks, self.log, self.queue = [{"n": 1}, {"n": 2}], {"ada": []}, collections.deque()

        def state_dict(self):
            return dict(vars(self))

        def load_state_dict(self, state):
            vars(self).update(state)

        @df.flow
        def work(self):
            queue, table = self.queue, df.resource(SimpleNamespace)
            for task in sorted(self.tasks, key=len):
                task["ok"] = df.ask("?")
            self.log["ada"].append(df.ask("?"))
            queue.append(df.ask("?"))
            df.context().deps["db"]["orders"].append(df.ask("?"))
            return self.tasks, self.log, list(self.queue), vars(table)

    deps = {"db": {"orders": []}}
    run = df.run(Agent().work, store=store, deps=deps)
    for answer in "abcde":
        run = df.resume(Agent().work, run.id, store=store, answer=answer, deps=deps)
    assert run.value == ([{"n": 1, "ok": "a"}, {"n": 2, "ok": "b"}], {"ada": ["c"]}, ["d"], {})
    assert deps == {"db": {"orders": ["e"]}}


def test_a_global_that_a_callee_has_as_its_own_keeps_what_was_added(store):
    def build():
        start = ["system"]

        @df.flow
        def chat(messages):
            messages.append("draft")
            messages.append(df.ask("?"))
            return messages

        @df.flow
        def top():
            return chat(start)

        return top

    assert df.resume(build(), df.run(build(), store=store), answer="yes").value == ["system", "draft", "yes"]


def test_the_state_of_an_agent_that_is_picked_or_made_at_run_time_is_stored_and_no_other(store):
    def build():
        team = {"a": Memory([]), "b": Memory(["of another run"] * next(builds))}

        @df.flow
        def work(name):
            own = df.resource(lambda: Memory([]))
            own(team[name]("first"))
            own(team[name](df.ask("?")))
            return own.said, team["a"].said, len(team["b"].said)

        return work

    builds = itertools.count()
    run = df.run(build(), "a", store=store)
    assert df.resume(build(), run, answer="x").value == (["first", "x"], ["first", "x"], 1)


def test_a_deep_recursion_is_resumed(store):
    @df.flow
    def down(n):
        return df.ask("?") if n == 0 else down(n - 1) + 1

    assert df.resume(down, df.run(down, 70, store=store), answer=0).value == 70


def test_a_pipeline_that_is_made_in_a_statement_pauses(store):
    @df.flow
    def review(item):
        return item + df.ask(item)

    @df.flow
    def work(items):
        return df.MapPipeline(review, lambda x: x[:2])(items)

    run = df.run(work, "abc", store=store)
    assert df.resume(work, run, answers=dict.fromkeys(run.questions, "!")).value == ["a!", "b!"]


def test_static_methods_inner_flows_matches_and_parts_of_resources(stepwise):
    class Agent:
        @staticmethod
        def clean(text):
            return text.strip()

        @df.flow
        def work(self):
            @df.flow
            def inner():
                return word + df.ask("?")

            word, found, log = "w", re.search(r"(b+)", "abb"), logging.getLogger("agent")
            holder = df.resource(lambda: SimpleNamespace(client=Client(), peek=lambda: word))
            results = self.clean(df.ask("?")), inner(), found.span(1), log.name, holder.client.ask(df.ask("?"))
            word = "changed"
            df.ask("?")
            return *results, holder.peek()

    assert stepwise(Agent().work, answers=[" a ", "b", "c", 0]) == ("a", "wb", (1, 3), "agent", "client: c", "changed")


LIBRARY = """
import dataflow as df
@df.flow
def work(tool):
    import xml.dom.minidom
    import xml.sax.saxutils
    from dataclasses import dataclass
    @dataclass
    class Plan:
        text: str
    plan = Plan(df.ask("?"))
    df.ask("?")
    return tool(plan.text), isinstance(plan, Plan), xml.dom.minidom.__name__
"""
SCRIPT = """
import dataflow as df, library
def search(text): return text + "!"
if __name__ == "__main__":
    df.resume(library.work, df.run(library.work, search, store="runs.db", run_id="r"), answer="a")
"""


def test_a_new_process_gets_the_flows_imports_and_classes_and_the_scripts_functions(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "app.py").write_text(SCRIPT)
    subprocess.run([sys.executable, "app.py"], cwd=tmp_path, check=True)
    script = "import app; print(app.df.resume(app.library.work, 'r', store='runs.db', answer=0).value)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("('a!', True, 'xml.dom.minidom')\n", "")


def test_a_local_that_was_dead_at_a_resume_may_be_bound_and_deleted_again(stepwise):
    @df.flow
    def work():
        item = shout("a")
        for item in "ab":
            del item
            names = sorted(locals())
        return names

    assert stepwise(work) == work() == ["names"]


def test_what_a_flow_has_changed_of_self_is_given_to_a_new_one(store):
    class Agent:
        def __init__(self, model):
            self.model, self.client, self.messages, self.turns = model, Client(), [], 0

        def remember(self, text):
            self.messages.append(text)

        @df.flow
        def chat(self):
            for _ in range(2):
                self.turns += 1
                self.remember(f"{self.model}?")
                self.messages.append(df.ask("?"))
            return self.messages, self.turns

    run = df.run(Agent("old").chat, store=store)
    run = df.resume((same := Agent("new")).chat, run.id, store=store, answer="a")
    same.messages.append("by hand")
    assert df.resume(same.chat, run.id, store=store, answer="b").value == (
        ["old?", "a", "new?", "by hand", "b"],
        2,
    )


def test_an_answer_never_goes_to_a_question_that_has_taken_its_place(module, store):
    lines = ["    mail = df.ask('Send mail?')\n", "    delete = df.ask('Delete?')\n"]
    old, new = (module(f"@df.flow\ndef f():\n{''.join(one)}    return 1\n") for one in (lines, lines[::-1]))
    run = df.run(old, store=store)
    with pytest.raises(df.ResumeError, match="moved: delete = "):
        df.resume(new, run, answer="yes")
    assert df.resume(new, run, answer="yes", upgrade=True).status == "done"
