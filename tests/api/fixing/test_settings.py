"""What `--fix` gives a library's loop. `+` marks a line that it adds, and `-` one that it takes away."""

from pathlib import Path
from textwrap import dedent

import pytest

import dataflow
from tests.projects import command, write

pytestmark = pytest.mark.usefixtures("project")

FIXED = {
    "a keyword": """
         from claude_agent_sdk import ClaudeAgentOptions
        -bare = ClaudeAgentOptions()
        +bare = ClaudeAgentOptions(max_turns=25)
         long = ClaudeAgentOptions(
             model="é",
        +    max_turns=25,
         )
        """,
    "a cap that is off": """
         from pydantic_ai import Agent, UsageLimits
        -ENDLESS = UsageLimits(request_limit=None)
        +ENDLESS = UsageLimits(request_limit=25)
         Agent("é").run_sync("", usage_limits=ENDLESS)
        """,
    "a constant that others may read": """
         from agents import Runner
         NOTHING = None
        -Runner.run_sync(1, "é", max_turns=None)
        +Runner.run_sync(1, "é", max_turns=25)
        """,
    "two decorators and one import": """
         from tenacity import retry, stop_never
        +from tenacity import stop_after_attempt
        -@retry
        +@retry(stop=stop_after_attempt(25))
         def a(): ...
        -@retry(stop=stop_never, reraise=True)
        +@retry(stop=stop_after_attempt(25), reraise=True)
         def b(): ...
        """,
    "a name that is imported": """
         import tenacity
        -@tenacity.retry(reraise=True)
        +@tenacity.retry(reraise=True, stop=tenacity.stop_after_attempt(25))
         def a(): ...
        """,
    "a graph's steps": """
         from langchain.agents import create_agent
        -helper = create_agent("model", [print])
        +helper = create_agent("model", [print]).with_config(recursion_limit=50)
         helper.invoke({})
        """,
    "a dict": """
         from strands import Agent
        -Agent(tools=[print])("go")
        +Agent(tools=[print])("go", limits={"turns": 25})
        """,
    "a builder": """
         from strands.multiagent import GraphBuilder
        -builder = GraphBuilder()
        +builder = GraphBuilder().set_max_node_executions(25)
         builder.add_edge("a", "a")
        """,
}
REFUSED = {
    "no argument of this call caps its loop": "from agno.team import Team\nTeam([])",
    "its `max_turns` is `turns`": "from agents import Runner\ndef ask(turns=None): Runner.run(1, max_turns=turns)",
    "its `max_turns` is `OFF`": "from agents import Runner\nOFF = None\nRunner.run(1, max_turns=OFF)",
    "`**` may give it": "import backoff\nMORE = {}\n@backoff.on_predicate(1, **MORE)\ndef a(): ...",
    "the file has another `stop_after_attempt`": "from tenacity import retry\n@retry\ndef stop_after_attempt(): ...",
}


@pytest.mark.parametrize("title", FIXED)
def test_the_setting_is_added_and_proved(title):
    lines = dedent(FIXED[title]).strip("\n").splitlines()
    before, after = ("".join(f"{line[1:]}\n" for line in lines if line[0] != other) for other in "+-")
    write({"a.py": before})
    result = command("check", "--fix")
    assert Path("a.py").read_text(encoding="utf-8") == after, result.output
    assert {loop.verdict for loop in dataflow.check("a.py").loops} == {"bounded"}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_set_is_left_alone_with_the_reason(reason):
    write({"a.py": REFUSED[reason]})
    assert reason in command("check", "--fix").stdout.partition("Could not fix 1 finding:\n")[2]
    assert Path("a.py").read_text() == REFUSED[reason]
