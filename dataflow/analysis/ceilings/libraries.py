"""How often a library calls a function that it is handed, or a model. With no row here, that is any number of times."""

from __future__ import annotations

from fnmatch import fnmatchcase

from dataflow.analysis.facts import library
from dataflow.analysis.facts.library import Effect
from dataflow.analysis.roles.name_hints import is_an_act, spelt, words

# Decorators whose result calls the function at most once, by package or by name.
_TRANSPARENT = """
    builtins.staticmethod builtins.classmethod builtins.property* functools.cache functools.lru_cache*
    functools.cached_property contextlib.contextmanager contextlib.asynccontextmanager typing_extensions.deprecated*
    warnings.deprecated* unittest.mock.* unittest.skip* pytest.* click.* typer.* fastapi.* flask.* starlette.* quart.*
    chainlit.* streamlit.* textual.* mcp.* fastmcp.* pydantic.validate_call* async_lru.* cachetools.* agentops.*
    langsmith.traceable* langfuse*.observe* opentelemetry.* logfire.instrument* weave.op* mlflow.trace* traceloop.*
    langchain*.tool langchain*.tool() agents.function_tool* smolagents.tool strands.tool* crewai*.tool*
    claude_agent_sdk.tool* lmnr.observe*
""".split()
_LOOKING = frozenset(
    [f"builtins.{name}" for name in "print str repr id hash type super".split()]
    + ["functools.wraps", "asyncio.iscoroutinefunction", "asyncio.iscoroutine"]
)
_OF_DATA = (Effect.READS, Effect.COPIES, Effect.ITERATES, Effect.PASSES)
_CALLING = (".map", ".filter", ".partial", "re.sub", "re.subn")
# Methods that keep a function, and call it only when their object or their result is run.
_KEEPING = frozenset("add_node add_sequence add_conditional_edges set_conditional_entry_point bind_tools".split())
_BUILDING = frozenset("compile add_edge set_entry_point set_finish_point".split())
# By their last names, those that call a function once: its position or keyword, and whether the arguments follow it.
_ONCE = {
    "to_thread": (0, "func", True),
    "submit": (0, "fn", True),
    "run_in_executor": (1, "func", True),
    "run_in_threadpool": (0, "func", True),
    "run_sync": (0, "func", False),
    "start_soon": (0, "func", False),
    "call_soon": (0, "callback", False),
    "call_soon_threadsafe": (0, "callback", False),
    "call_later": (1, "callback", False),
    "add_done_callback": (0, "fn", False),
    "Thread": (1, "target", False),
    "Process": (1, "target", False),
    "Timer": (1, "function", False),
}
_RUNNERS = frozenset("asyncio concurrent threading multiprocessing anyio trio starlette fastapi".split())

# What runs an agent, a team or a graph, which calls a model until it is done.
_AGENTS = """
    langgraph* deepagents* crewai* pydantic_ai* agents.Runner* claude_agent_sdk* claude_code_sdk* agno* strands* camel*
    google.adk* autogen* *Agent* *Executor* *create_*agent* *ReAct* *ProgramOfThought* *Engine* *_engine* *.runs.*
    *create_and_run* *submit_tool_outputs* *tool_runner *invoke_agent *_with_retr* instructor*
""".split()
_MODELS = "*Client().create crewai*LLM().call *model_request* *generate_content*".split()
_TEAMS = frozenset(
    "agent agents subagent assistant crew team graph app workflow runner executor supervisor orchestrator".split()
)
_WHOLE_RUNS = frozenset({"kickoff", "initiate"})
_TURNS = frozenset("step astep think act".split())
_BATCHES = frozenset({"batch", "abatch"})


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_transparent(decorator: str) -> bool:
    return library.effect_of(decorator) is Effect.SAME or _matches(decorator, _TRANSPARENT)


def gives_a_function(decorator: str) -> bool:
    """A tool is an object, which has methods that call the function too."""
    return is_transparent(decorator) and "tool" not in decorator


def only_looks(name: str) -> bool:
    return library.only_inspects(name) or name in _LOOKING


def takes_data(name: str, role: str) -> bool:
    """Whether one of the standard library's functions calls no argument that is not meant as a callable."""
    is_plain = library.effect_of(name) in _OF_DATA and not name.endswith(_CALLING)
    return is_plain and role != "key"


def only_keeps(names: list[str], method: str) -> bool:
    """`method` is the name that is called, where the class of its object is not known."""
    return method in _KEEPING or (bool(names) and all(map(_only_keeps, names)))


def _only_keeps(name: str) -> bool:
    return name == "functools.partial" or library.builds_a_pipeline(name)


def gives_its_like(names: list[str], method: str) -> bool:
    """Whether a method of a library's object runs nothing, and gives another such object."""
    return only_keeps(names, method) or method.startswith(("with_", "bind")) or method in _BUILDING


def runs_a_pipeline(names: list[str]) -> bool:
    return any(library.effect_of(name) is Effect.PIPELINE and library.runs_a_pipeline(name) for name in names)


def calls_once(names: list[str], method: str) -> tuple[int, str, bool] | None:
    if names and not all(name.partition(".")[0] in _RUNNERS for name in names):
        return None
    rows = {_ONCE.get(name.rpartition(".")[2]) for name in (*names, method) if name}
    return rows.pop() if len(rows) == 1 else None


def runs_an_agent(written: str, names: list[str]) -> bool:
    """Whether what is taken for a model call, as it is written and as it resolves, may make many."""
    if any(_matches(name, _AGENTS) and not _matches(name, _MODELS) for name in names):
        return True
    owner, _, method = written.rpartition(".")
    said = words(method)
    subject = {*spelt(owner.rpartition(".")[2])[-1:], *said}
    if owner and not is_an_act(written) and said.isdisjoint(_TEAMS | _WHOLE_RUNS):
        return False
    return bool(said & _WHOLE_RUNS) or (bool(subject & _TEAMS) and said.isdisjoint(_TURNS))


def runs_its_tools(written: str) -> bool:
    """Whether a model call runs the functions that it is given as tools, as Gemini's does."""
    return written.rpartition(".")[2].startswith(("generate_content", "send_message"))


def is_a_batch(written: str) -> bool:
    """Whether a model is called once for each item of the first argument."""
    return written.rpartition(".")[2] in _BATCHES
