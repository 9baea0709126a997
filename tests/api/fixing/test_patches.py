"""What `--fix` writes. In each case `+` marks a line that it adds, and `-` one that it takes away."""

import re
from pathlib import Path
from textwrap import dedent, indent

import pytest

import dataflow
from dataflow.api.fixing import fixer
from dataflow.api.fixing.caps import added_caps
from dataflow.api.fixing.edits import Edit, Point
from tests.projects import UNBOUNDED, command, write

pytestmark = pytest.mark.usefixtures("project")

FIXED = {
    "no cap": """
         def run(llm):
        +    turns = 0
             # Until it is done.
             while True:  # For ever.
        +        turns += 1
        +        if turns > 25:
        +            raise RuntimeError("The loop in run did not end in 25 turns")
                 # Ask.
                 if llm.invoke().done:
                     break
        """,
    "a retry, in the file's quotes and indent": """
         def run(llm):
        +  attempts = 0
           while True:
        +    attempts += 1
        +    if attempts > 25:
        +      raise RuntimeError('The loop in run did not end in 25 attempts')
             try:
               return llm.invoke('é')
             except Exception:
               continue
        """,
    "a one-line body, a walrus and an else": """
         def run(llm):
        -    while (reply := llm.invoke("é")[1:]): print(reply); print()  # Show it.
        +    turns = 0
        +    while (reply := llm.invoke("é")[1:]):
        +        turns += 1
        +        if turns > 25:
        +            raise RuntimeError("The loop in run did not end in 25 turns")
        +        print(reply); print()  # Show it.
             else: return 1
        """,
    "a header of several lines": """
         async def run(llm):
        +    turns = 0
             while (
                 await llm.ainvoke()  # Ask: more?
             ).more:
        +        turns += 1
        +        if turns > 25:
        +            raise RuntimeError("The loop in run did not end in 25 turns")
                 pass
        """,
    "an endless for": """
         import itertools
         def run(llm):
        +    turns = 0
             for number in itertools.count(1):
        +        turns += 1
        +        if turns > 25:
        +            raise RuntimeError("The loop in run did not end in 25 turns")
                 if llm.invoke(number).done:
                     return number
        """,
    "names that are taken, by a global and in a closure": """
         def run(llm):
        +    iterations = 0
             while llm.invoke(turns, lambda: passes).more:
        +        iterations += 1
        +        if iterations > 25:
        +            raise RuntimeError("The loop in run did not end in 25 turns")
                 pass
        """,
    "the first statement of a script": """
         #!/usr/bin/env python
         # coding: utf-8
        +_turns = 0
         # dataflow: ignore[never-runs]

         while llm.invoke().more:
        +    _turns += 1
        +    if _turns > 25:
        +        raise RuntimeError("The loop did not end in 25 turns")
             pass
        """,
    "a class body": """
         class Answers(Enum):
        +    __turns__ = 0
             while llm.invoke().more:
        +        __turns__ += 1
        +        if __turns__ > 25:
        +            raise RuntimeError("The loop in Answers did not end in 25 turns")
                 pass
        """,
    "nested loops": """
         def run(llm):
        +    turns = 0
             while llm.invoke().more:
        +        turns += 1
        +        if turns > 25:
        +            raise RuntimeError("The loop in run did not end in 25 turns")
        +        passes = 0
                 while llm.invoke().more:
        +            passes += 1
        +            if passes > 25:
        +                raise RuntimeError("The loop in run did not end in 25 turns")
                     pass
        """,
    "a handler that is meant for another RuntimeError": """
         def run(llm):
             try:
        +        turns = 0
                 while llm.invoke().more:
        +            turns += 1
        +            if turns > 25:
        +                raise Exception("The loop in run did not end in 25 turns")
                     pass
             except (OSError, RuntimeError):
                 return "offline"
        """,
    "a cap that is off by default": """
         def run(llm, most=None):
             done = 0
        +    turns = 0
             while most is None or done < most:
        +        turns += 1
        +        if turns > 25 and most is None:
        +            raise RuntimeError("The loop in run did not end in 25 turns")
                 done += 1
                 if llm.invoke().done:
                     break
        """,
    "a skipped step": """
         def run(llm):
             attempts = 0
             while attempts < 5:
        +        # One more.
        +        attempts += 1  # Count it.
                 if not llm.invoke():
                     continue
        -        # One more.
        -        attempts += 1  # Count it.
             raise ValueError(attempts)
        """,
    "a step that is alone in its block, after a guard": """
         def run(llm):
             steps = 0
             while True:
                 if steps >= 3:
                     raise ValueError(steps)
        +        steps = steps + 1
                 reply = llm.invoke()
                 if reply.done:
                     return
                 if reply.text:
        -            steps = steps + 1
        +            pass
        """,
    "a step that was forgotten": """
         def run(llm, max_turns):
             turn = 0
             while max_turns > turn:
        +        turn += 1
                 if llm.invoke().done:
                     return
        """,
    "a limit that is stepped over": """
         LIMIT = 5
         def run(llm):
             attempts = 0
        -    while (attempts) != LIMIT:
        +    while (attempts) < LIMIT:
                 llm.invoke(attempts)
                 attempts += 2
        """,
    "a count of results, which skips passes on purpose": """
         def run(llm, results):
             count = 0
        +    turns = 0
             while count < 100:
        +        turns += 1
        +        if turns > 100:
        +            raise RuntimeError("The loop in run did not end in 100 turns")
                 if not llm.invoke():
                     continue
                 count += 1
        """,
    "a counter that the body reads": """
         def run(llm, most):
             step = 0
        +    turns = 0
             while step < most:
        +        turns += 1
        +        if turns > 25 and turns > most:
        +            raise RuntimeError("The loop in run did not end in 25 turns")
                 reply = llm.invoke(step)
                 if reply.done:
                     return
                 if reply.text:
                     step += 1
        """,
    "a pipeline": """
         from dataflow import WhileLoopPipeline
         def ask(x):
             return llm.invoke(x)
        +def _give_up(x):
        +    raise RuntimeError("The loop did not end in 25 passes")
        +
        +
         refine = WhileLoopPipeline(
             ask,
             lambda i, x: not x.done,  # Go on.
        +    max_loop=25,
        +    on_max_loop=_give_up,
         )
        """,
    "a pipeline with a handler of its own": """
         import dataflow as df
         def ask(x):
             return llm.invoke(x)
        -refine = df.WhileLoopPipeline[dict](ask, (lambda i, x: not x.done), on_max_loop=(print))
        +refine = df.WhileLoopPipeline[dict](ask, (lambda i, x: not x.done), on_max_loop=(print), max_loop=25)
        """,
}

REFUSED = {
    "it goes through data": """
        def run(llm, tasks):
            for task in tasks:
                tasks.extend(llm.invoke(task).subtasks)
        """,
    "would swallow a cap's error": """
        def run(llm):
            while True:  # dataflow: ignore
                try:
                    while llm.invoke().more:
                        pass
                    return
                except Exception:
                    continue
        """,
    "would show in `locals()`": """
        def run(llm):
            while llm.invoke(**locals()).more:
                pass
        """,
    "only a call of dataflow's own": """
        from agentscope.pipelines import WhileLoopPipeline
        def ask(x):
            return llm.invoke(x)
        refine = WhileLoopPipeline(ask, lambda i, x: not x.done)
        """,
    "only `while` and `for` statements, loop pipelines": """
        def run(llm):
            if llm.invoke().more:
                run(llm)
        """,
    "its rule has no fix": """
        from dataflow import WhileLoopPipeline
        refine = WhileLoopPipeline(str)
        """,
    "even with a cap": """
        def reset():
            globals()[input()] = 0
        while llm.invoke().more:
            reset()
        """,
}


def sides(case):
    lines = dedent(case).strip("\n").splitlines()
    return ["".join(f"{line[1:]}\n" for line in lines if not line.startswith(mark)) for mark in "+-"]


@pytest.mark.parametrize("title", FIXED)
def test_a_fix_is_written_once_and_proved(title):
    before, after = sides(FIXED[title])
    write({"a.py": before})
    result = command("check", "--fix")
    assert Path("a.py").read_bytes().decode() == after, result.output
    assert result.exit_code == 0
    assert {loop.verdict for loop in dataflow.check("a.py").loops} == {"bounded"}
    assert "Nothing to fix." in command("check", "--fix").stdout
    assert Path("a.py").read_bytes().decode() == after


@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_not_fixed_is_left_alone_with_the_reason(reason):
    write({"a.py": (program := dedent(REFUSED[reason]))})
    result = command("check", "--fix")
    assert Path("a.py").read_bytes().decode() == program
    assert reason in result.stdout.partition("Could not fix 1 finding:\n")[2]
    assert result.exit_code == 1


@pytest.mark.parametrize(
    ("start", "handler"),
    [
        ("try:", "except Exception:\n        return None"),
        ("try:", "except:\n        pass"),
        ("try:", "finally:\n        return None"),
        ("with contextlib.suppress(Exception):", ""),
    ],
)
def test_a_handler_that_will_catch_the_error_is_named(start, handler):
    write({"a.py": f"def run(llm):\n    {start}\n        while llm.invoke().more:\n            pass\n    {handler}\n"})
    assert "round the loop will catch it" in command("check", "--fix").stdout


@pytest.mark.parametrize(
    "loop",
    [
        # Failures are counted, and the turns between them are not meant to be.
        "while retries < 3:\n try:\n  if llm.invoke().done: return\n except OSError:\n  retries += 1",
        "while retries < 3:\n if llm.invoke().tools:\n  use_tools()\n  continue\n retries += 1",
        # All three turns are to be taken.
        "while turn < 3:\n if not llm.invoke():\n  continue\n turn += 1",
        # The count would be one more after a `break`.
        "while turn < 3:\n r = llm.invoke()\n if r.done: break\n if r.empty: continue\n turn += 1\nreturn turn",
        # It may be meant as at least three.
        "while llm.invoke().more or turn < 3:\n turn += 1",
        "while turn < 3:\n if llm.invoke().done: return\n turn += 1\n if llm.invoke().more: turn = 0",
    ],
)
def test_a_cap_whose_meaning_is_in_doubt_stays_as_it_is(loop):
    write({"a.py": (before := f"def run(llm):\n turn = retries = 0\n{indent(loop, ' ')}\n")})
    assert command("check", "--fix").exit_code == 0
    kept = [line for line in Path("a.py").read_text().splitlines() if not re.search("turns|attempts", line)]
    assert kept == before.splitlines()


@pytest.mark.parametrize("cache", [[], ["--no-cache"]])
@pytest.mark.parametrize("user", ["a.py", "b.py"])
def test_a_patch_that_costs_another_loop_its_proof_is_not_written(monkeypatch, user, cache):
    def harmful(*arguments):
        for patch in added_caps(*arguments):
            yield patch._replace(edits=[*patch.edits, Edit(Point(1, 7), Point(1, 8), "0")])

    files = {"a.py": f"STEP = 1\n{UNBOUNDED}", "b.py": "from a import STEP\n"}
    files[user] += "def count():\n    n = 0\n    while n < 9:\n        n += STEP\n"
    write(files)
    monkeypatch.setattr(fixer, "added_caps", harmful)
    assert "Could not fix 1 finding:\n  a.py:3: unbounded-loop: a cap would" in command("check", "--fix", *cache).stdout
    assert Path("a.py").read_text() == files["a.py"]
