"""What a name suggests, where nothing is known of what it stands for."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache


class Callee(IntEnum):
    """What a call reaches. An agent counts as a model."""

    OTHER = 0
    TOOL = 1
    MODEL = 2


_MODEL_APIS = re.compile(
    r"(^|\.)((completions|messages|responses|ChatCompletion|Completion)\.a?(create|parse|stream)"
    r"|generate_content\w*|invoke_model\w*|converse(_stream)?|(create_|a)?chat_?completions?|a?completion|ainvoke|aask"
    r"|a?_?generate_(reply|response)|(a_)?initiate_chat|kickoff(_async)?|(client|provider|backend)\.a?chat(_stream)?"
    r"|provider\.a?(complete|generate|create|stream)|(graph|app|runnable|workflow)\.(invoke|astream))$"
)
_MODELS = frozenset(
    "llm llms lm gpt claude gemini chatbot model agent agents subagent assistant crew chain critic planner "
    "actor operators coder reviewer judge researcher supervisor orchestrator".split()
)
_TOOLS = frozenset({"tool", "tools"})
_AGENTS = _MODELS | _TOOLS
_ACTS = frozenset(
    "call acall run arun step astep invoke ainvoke generate agenerate reply respond ask predict complete chat achat "
    "act execute aexecute exec stream astream forward query think kickoff create send use response inference".split()
)
_ASKS = frozenset("consult prompt request sample delegate dispatch".split())
_WRAPS = frozenset("get aget handle process do make".split())
_DETAILS = frozenset("id ids index name names args arguments count delta chunk schema span event".split())
# A method that begins so looks something up or keeps books, whatever follows: `agent.add_response`.
_CHORES = frozenset(
    "add append set is has on log record save load parse format build clear reset remove delete register list update "
    "validate to from should can count track emit print show render convert extract cancel stop close end".split()
)
_PEOPLE = re.compile(
    r"(^|\.)(input_?|raw_input|ainput|getpass|prompt_async|stdin\.read(line)?|(Prompt|Confirm|\w+Prompt)\.ask"
    r"|(click|typer|\w*session|inquirer)\.(prompt|confirm)|questionary\..*"
    r"|user_(agent|proxy)(\.\w+)?|chat_input)$|^interrupt$|^(self\.)?_?(user|human)$"
    r"|(ask|prompt|wait_for|await)_(the_)?(user|human)$"
    r"|(ask|get|read|prompt|request|wait_for|await)_(the_)?(user|human)_(input|feedback|reply|response|approval)$"
    r"|(^|\.)_?(user|human)_(input|feedback|approval)$|(get|read|prompt|ask)_input$|input_(fn|func|function)$",
    re.IGNORECASE,
)
_ATTEMPTS = frozenset("attempt attempts retry retries retrying retried tries try backoff backoffs".split())
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_kept = lru_cache(maxsize=1 << 16)


@_kept
def spelt(name: str) -> tuple[str, ...]:
    return tuple(map(str.lower, _WORD.findall(name)))


def words(name: str) -> set[str]:
    return set(spelt(name))


@_kept
def callee_named(name: str) -> Callee:
    """Return what calling a dotted name seems to reach."""
    if _MODEL_APIS.search(name):
        return Callee.MODEL
    owner, _, method = name.rpartition(".")
    verb, subject = words(method), words(owner.rpartition(".")[2])
    if not verb or method.lstrip("_")[:1].isupper():
        return Callee.OTHER
    if verb <= _AGENTS or _says_to_call(method):
        subject = verb
    elif not is_an_act(name):
        return Callee.OTHER
    return Callee.TOOL if subject & _TOOLS else Callee.MODEL if subject & _MODELS else Callee.OTHER


@_kept
def is_an_act(name: str) -> bool:
    """Whether a method would set an agent to work, if its object were one."""
    owner, _, method = name.rpartition(".")
    verb = spelt(method)
    # To create anything in particular, or by way of a class, is to make an object.
    makes = "create" in verb and (len(verb) > 1 or owner.rpartition(".")[2][:1].isupper())
    return not _ACTS.isdisjoint(verb) and not makes and "from" not in verb and verb[0] not in _CHORES


def _says_to_call(name: str) -> bool:
    """Whether a name is like `run_tool`, `llm_call` or `get_model_response`, and not like `parse_tool_call`."""
    first, *rest = [word for word in spelt(name) if word not in ("a", "async", "sync")] or [""]
    if first in _ACTS - {"create"} or first in _ASKS:
        return not _AGENTS.isdisjoint(rest) and rest[-1] not in _DETAILS
    tail = rest if first in _WRAPS else [first, *rest]
    if first in ("get", "aget", "make") and tail[:1] == ["tool"]:
        return False  # It fetches or builds the record of a call.
    return len(tail) == 2 and tail[0] in _AGENTS and tail[1].removesuffix("s") in _ACTS


def names_agents(name: str) -> bool:
    return not _MODELS.isdisjoint(spelt(name))


@_kept
def asks_a_person(name: str) -> bool:
    return bool(_PEOPLE.search(name))


def counts_attempts(names: str) -> bool:
    return not _ATTEMPTS.isdisjoint(spelt(names))


def sleeps(name: str) -> bool:
    return not {"sleep", "asleep", "backoff"}.isdisjoint(spelt(name.rpartition(".")[2]))
