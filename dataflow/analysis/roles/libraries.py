"""What is known of libraries and of HTTP interfaces. A new one is a row here."""

from __future__ import annotations

import re
from fnmatch import translate
from functools import cache

_LIKE_OPENAI = """*completions.create *completions.parse *completions.stream *responses.create *responses.parse
    *responses.stream *Completion.create *Completion.acreate *runs.create *runs.create_and_poll *runs.stream
    *.create_and_run* *.submit_tool_outputs*"""
_RUNNABLE = "*.invoke *.ainvoke *.stream *.astream *.astream_events *.batch *.abatch *.predict *.apredict *.run *.arun"

# For each package, the names within it that call a model or run an agent. `()` marks a result, so a name that ends
# in it is an object that is called.
MODEL_CALLS = {
    **dict.fromkeys(("openai", "groq", "together", "cerebras", "fireworks", "zhipuai", "portkey_ai"), _LIKE_OPENAI),
    "instructor": "*.create *.create_with_completion *.create_partial *.create_iterable",
    "anthropic": "*messages.create *messages.stream *messages.parse *completions.create *.tool_runner",
    "litellm": "*completion *completion_with_retries *responses",
    "any_llm": "*completion *responses",
    "aisuite": "*completions.create",
    "ollama": "*chat *generate",
    "mistralai": "*.complete* *.stream* *.parse* *.chat",
    "cohere": "*.chat *.chat_stream *.generate",
    "replicate": "run async_run stream",
    "dashscope": "*.call",
    "xai_sdk": "*.sample *.stream *.parse",
    "huggingface_hub": "*.chat_completion *.text_generation *completions.create",
    "google.generativeai": "*.generate_content* *.send_message*",
    "google.genai": "*.generate_content* *.send_message*",
    "google.adk": "*.run *.run_async *.run_live *.generate_content_async",
    "vertexai": "*.generate_content* *.send_message* *.predict",
    "boto3": "*.converse *.converse_stream *.invoke_model* *.invoke_agent",
    "transformers": "*.generate pipeline()",
    "vllm": "*.generate *.chat",
    "llama_cpp": "*.create_chat_completion *.create_completion Llama()",
    "mlx_lm": "generate stream_generate",
    "langchain*": f"{_RUNNABLE} *.generate *.agenerate *Chat*() *Chain() *OpenAI() *Executor()",
    "langgraph": _RUNNABLE,
    "deepagents": _RUNNABLE,
    "llama_index": "*chat *complete *query *predict *.run",
    "autogen*": "*initiate_chat* *generate_reply *.run *.run_stream *.on_messages* *Client().create",
    "crewai": "*.kickoff* *.execute_task *.execute_sync LLM().call",
    "dspy": "Predict() ChainOfThought() ReAct() ProgramOfThought() LM()",
    "pydantic_ai": "*.run *.run_sync *.run_stream *.iter *model_request*",
    "agents": "Runner.run* Runner().run*",
    "claude_agent_sdk": "query *.query",
    "claude_code_sdk": "query *.query",
    "smolagents": "*.run *.step *.generate *Model()",
    "agentscope": "*Agent() *Model() *.reply",
    "agno": "*.run *.arun *.print_response *.aprint_response",
    "camel": "*.step *.astep",
    "strands": "Agent() *.invoke_async *.stream_async",
    "semantic_kernel": "*.invoke* *.get_chat_message_content* *.get_response",
    "haystack": "*Generator().run* *Agent().run*",
}
# The paths at which models are served.
MODEL_PATHS = re.compile(
    r"chat/completions|/completions\b|v\d/(messages|responses|chat|generate)/?($|\?)|^/(messages|responses)$"
    r"|:(stream)?[gG]enerateContent|/api/(chat|generate)\b|/converse(-stream)?$",
    re.MULTILINE,
)
# The functions and methods by which HTTP clients send a body.
SENDERS = frozenset("post apost request urlopen Request stream".split())
# Statuses that say to try again.
BUSY = frozenset({408, 429, 500, 502, 503, 504, 529})

# For each package, the names within it that wait for a person.
PROMPTS = {
    "builtins": "input",
    "getpass": "getpass",
    "msvcrt": "getch getwch",
    "click": "prompt confirm getchar edit",
    "typer": "prompt confirm",
    "rich": "*.ask *.input",
    "prompt_toolkit": "*prompt *prompt_async *confirm",
    "questionary": "*",
    "inquirer": "*",
    "InquirerPy": "*",
    "aioconsole": "ainput",
    "readchar": "read*",
    "langgraph": "*interrupt",
    "streamlit": "chat_input",
    "dataflow": "ask *.ask",
}


def _pattern(table: dict[str, str]) -> re.Pattern[str]:
    rows = (translate(f"{package}.{name}") for package, names in table.items() for name in names.split())
    return re.compile("|".join(rows))


@cache
def _rows_for(top: str) -> tuple[re.Pattern[str] | None, ...]:
    """Return the patterns of both tables for one package. Compiling them all would take longer than most checks."""
    found = []
    for table in (MODEL_CALLS, PROMPTS):
        rows = {
            package: names
            for package, names in table.items()
            if package.partition(".")[0] == top or (package.endswith("*") and top.startswith(package[:-1]))
        }
        found.append(_pattern(rows) if rows else None)
    return tuple(found)


def serves_models(name: str) -> bool:
    """Whether a dotted name is of a package that can call a model."""
    return _rows_for(name.partition(".")[0])[0] is not None


def calls_a_model(name: str) -> bool:
    pattern = _rows_for(name.partition(".")[0])[0]
    return bool(pattern and pattern.match(name))


def is_a_prompt(name: str) -> bool:
    pattern = _rows_for(name.partition(".")[0])[1]
    return bool(pattern and pattern.match(name))


# The last names in `MODEL_CALLS`, up to any wildcard.
MODEL_METHODS = tuple(
    {
        name.rpartition(".")[2].strip("*")
        for names in MODEL_CALLS.values()
        for name in names.split()
        if "()" not in name[-2:]
    }
)
