"""What a name suggests, where nothing is known of what it stands for."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache
from itertools import takewhile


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
_ONLY_MODELS = frozenset("llm llms lm gpt claude gemini agent subagent".split())
# What stands for the thing that it is named after.
_CARRIERS = frozenset(
    "client instance obj object impl cls class fn func function wrapper adapter interface api provider backend engine "
    "service executor runner manager registry router handler caller map node graph app pipeline loop session".split()
)
_PREPOSITIONS = frozenset({"with", "for", "of", "to"})
_MESSAGE_ROLES = frozenset({"assistant", "tool"})
_AGENTS = _MODELS | _TOOLS
_ACTS = frozenset(
    "call acall run arun step astep invoke ainvoke generate agenerate reply respond ask predict complete chat achat "
    "act execute aexecute exec stream astream forward query think kickoff create send use response inference".split()
)
# Those that as often name a thing: `chat_history`, `response_model`.
_NOUNS = frozenset("chat response stream step query use inference".split())
_MODIFIERS = frozenset("async sync once raw text json structured with tools messages completion events".split())
_NO_TURNS = frozenset("embed embedding embeddings tokenizer".split())
_VAGUE = frozenset("call acall run arun execute aexecute exec create send use query forward response".split())
# What may follow an agent's name in a function that calls it: `run_agent_turn`.
_SUFFIX_WORDS = (
    _ACTS | _MODIFIERS | _AGENTS | frozenset("calls turn loop api task for and on safe safely batch".split())
)
_ASKS = frozenset("consult prompt request sample delegate dispatch".split())
_WRAPS = frozenset("get aget handle process do make".split())
_DETAILS = frozenset("id ids index name names args arguments count delta chunk schema span event events config".split())
# A method that begins so looks something up or keeps books, whatever follows: `agent.add_response`.
_UTILITY_VERBS = frozenset(
    "add append set is has on log record save load parse format build clear reset remove delete register list update "
    "validate to from should can count track emit print show render convert extract cancel stop close end".split()
)
_KEEPS = frozenset("add append set on register subscribe bind connect".split())
_PEOPLE = re.compile(
    r"(^|\.)(input_?|raw_input|ainput|getpass|prompt_async|stdin\.read(line)?|(Prompt|Confirm|\w+Prompt)\.ask"
    r"|(click|typer|\w*session|inquirer)\.(prompt|confirm)|questionary\..*"
    r"|user_(agent|proxy)(\.reply)?|chat_input)$|^interrupt$|^(self\.)?_?(user|human)$"
    r"|(ask|prompt|wait_for|await)_(the_)?(user|human)$"
    r"|(ask|get|read|prompt|request|wait_for|await)_(the_)?(user|human)_(input|feedback|reply|response|approval)$"
    r"|(^|\.)_?(user|human)_(input|feedback|approval)$|(get|read|prompt|ask)_input$|input_(fn|func|function)$"
    r"|(menu|dialog|picker|wizard)(_factory)?\.(run|run_async|show|exec|ask)$",
    re.IGNORECASE,
)
_ATTEMPTS = frozenset("attempt attempts retry retries retrying retried tries try backoff backoffs".split())
_COUNTS = _ATTEMPTS | frozenset(
    "step steps turn turns round rounds iteration iterations iter iters loop loops revision revisions failures errors "
    "calls requests budget remaining left depth cycle cycles hops".split()
)
_COSTS = frozenset("token tokens cost costs usd dollars price spent spend spending credits usage budget".split())
_MONEY = _COSTS - {"token", "tokens", "usage", "budget"}
_TIMES = frozenset("elapsed deadline timeout duration".split())
_LIMITS = frozenset("max maximum limit limits cap budget quota allowed allowance ceiling".split())
_FAILURES = frozenset(
    "error errors err fail fails failed failure failures invalid malformed empty timeouts stall stalls stalled stuck "
    "repeat repeats repeated identical duplicate duplicates nudge nudges idle".split()
)
_STREAKS = frozenset({"consecutive", "streak", "row"})
_SPENT = frozenset("exceeded exceeds exhausted expired reached over within hit check enforce remaining left".split())
_PORTIONS = frozenset(
    "read readline readlines fetch fetchone fetchmany next pop popleft take dequeue claim pull drain queued page pages "
    "batch cursor chunk line row rows continuation follow islice".split()
)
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
    if not _NO_TURNS.isdisjoint(verb | subject):
        return Callee.OTHER
    if verb <= _MESSAGE_ROLES and owner not in ("", "self"):
        return Callee.OTHER  # As in `Message.assistant(text)`.
    if verb <= _AGENTS or _says_to_call(method):
        subject = verb
    elif is_an_act(name):
        subject = _heads(owner.rpartition(".")[2])
    else:
        return Callee.OTHER
    return Callee.TOOL if subject & _TOOLS else Callee.MODEL if subject & _MODELS else Callee.OTHER


def _heads(name: str) -> set[str]:
    """Return the words that say what an object is: `model_menu` is a menu, and `model_client` as good as a model."""
    said = list(takewhile(lambda word: word not in _PREPOSITIONS, spelt(name)))
    found = _ONLY_MODELS.intersection(said)
    while said and (said[-1] in _CARRIERS or len(said[-1]) == 1):
        said.pop()
    return {*found, *said[-1:]}


@_kept
def is_an_act(name: str) -> bool:
    """Whether a method would set an agent to work, if its object were one."""
    owner, _, method = name.rpartition(".")
    verb = spelt(method)
    # To create anything in particular, or by way of a class, is to make an object.
    makes = "create" in verb and (len(verb) > 1 or owner.rpartition(".")[2][:1].isupper())
    if makes or "from" in verb or _ACTS.isdisjoint(verb) or verb[0] in _UTILITY_VERBS:
        return False
    if verb[0] in _WRAPS:
        return verb[-1] == "response"
    return verb[-1] not in _DETAILS and (verb[0] not in _NOUNS or set(verb) <= _ACTS | _MODIFIERS)


def is_a_utility(name: str) -> bool:
    """Whether a function looks something up, converts it or makes an object of it."""
    owner, _, last = name.rpartition(".")
    said = spelt(last)
    if owner.rpartition(".")[2][:1].isupper() and not is_an_act(name):
        return True  # A class's own methods make its instances.
    is_taking = gives_the_next(name) or bool({"get", "validate", "copy", "deepcopy", "cast", "loads"} & set(said))
    return not said or said[0] in _UTILITY_VERBS or last.lstrip("_")[:1].isupper() or is_taking


def is_an_agent(name: str) -> bool:
    said = spelt(name.rpartition(".")[2])
    return bool(said) and said[-1] in _MODELS - {"model", "chain", "operators"}


def is_unambiguous(name: str) -> bool:
    """Whether a function's name leaves no doubt, as `call_llm` and `run_tool` do, and `tool_use` does not."""
    said = spelt(name.rpartition(".")[2])
    if not said or "chain" in said:
        return "llm" in said
    return "llm" in said or said[0] in _ACTS - _NOUNS or set(said) <= _MODELS - {"assistant"}


def _says_to_call(name: str) -> bool:
    """Whether a name is like `run_tool`, `llm_call` or `get_model_response`, and not like `parse_tool_call`."""
    first, *rest = [word for word in spelt(name) if word not in ("a", "async", "sync")] or [""]
    if first in _ACTS - {"create", "response", "use"} or first in _ASKS:
        pairs = zip(rest, [*rest[1:], "call"], strict=False)
        return any(word in _AGENTS and after in _SUFFIX_WORDS for word, after in pairs) and rest[-1] not in _DETAILS
    tail = rest if first in _WRAPS else [first, *rest]
    if first in ("get", "aget", "make") and tail[:1] == ["tool"]:
        return False  # It fetches or builds the record of a call.
    return len(tail) == 2 and tail[0] in _AGENTS and tail[1].removesuffix("s") in _ACTS


@_kept
def is_distinctive(method: str) -> bool:
    """Whether a method's name is so particular that an unknown object which has it is of a class that defines it."""
    said = spelt(method)
    return not method.endswith("__") and (len(said) > 1 or not (_ACTS - _VAGUE).isdisjoint(said))


def is_named_after(owner: str, cls: str) -> bool:
    """Whether an object is called what its class is, as `self.provider` and `BaseProvider` are."""
    return spelt(owner.rpartition(".")[2])[-1:] == spelt(cls)[-1:] != ()


def keeps_callbacks(name: str) -> bool:
    """Whether a callee seems to store a function that it is handed, as a constructor or `add_node` does."""
    last = name.rpartition(".")[2]
    return last != "Thread" and (last[:1].isupper() or not _KEEPS.isdisjoint(spelt(last)[:1]))


def names_agents(name: str) -> bool:
    return not _MODELS.isdisjoint(spelt(name))


@_kept
def asks_a_person(name: str) -> bool:
    return bool(_PEOPLE.search(name))


def counts_attempts(names: str) -> bool:
    return not _ATTEMPTS.isdisjoint(spelt(names))


def names_a_count(name: str) -> bool:
    return not _COUNTS.isdisjoint(spelt(name))


def names_a_cost(name: str) -> bool:
    """Whether a number is of tokens or money that are spent. The size of a context is none, for it is cut back."""
    return not _COSTS.isdisjoint(spelt(name)) and not names_a_context(name)


def names_a_context(name: str) -> bool:
    """Whether any of some dotted names is of a model's window. A run's `context` object is none."""
    return any(not {"context", "window"}.isdisjoint(spelt(one.rpartition(".")[2])) for one in name.split())


def names_what_is_used_up(name: str) -> bool:
    """Whether a dotted name is of a number that grows or shrinks as a run goes on, and is no limit on one."""
    last = name.rpartition(".")[2]
    is_spent = names_a_cost(name) or names_a_time(last) or names_a_count(last) or "count" in spelt(last)
    return is_spent and not counts_failures(name) and {"max", "limit", "timeout"}.isdisjoint(spelt(last))


def names_what_is_left(name: str) -> bool:
    return not {"remaining", "left", "budget"}.isdisjoint(spelt(name.rpartition(".")[2]))


def names_money(name: str) -> bool:
    return not _MONEY.isdisjoint(spelt(name))


def names_a_time(name: str) -> bool:
    return not _TIMES.isdisjoint(spelt(name))


def names_a_limit(name: str) -> bool:
    return not _LIMITS.isdisjoint(spelt(name))


def counts_failures(name: str) -> bool:
    return not _FAILURES.isdisjoint(spelt(name)) or names_a_streak(name)


def names_a_streak(name: str) -> bool:
    return not _STREAKS.isdisjoint(spelt(name))


def tests_a_limit(name: str) -> bool:
    """Whether a flag or a method is like `budget.exhausted`, `check_limits` or `timed_out`."""
    said = words(name)
    if "rate" in said or names_a_context(name) or counts_failures(name):
        return False
    has_subject = names_a_limit(name) or names_a_time(name) or names_a_cost(name) or names_a_count(name)
    is_enforced = names_a_limit(name) or not said & {"check", "over", "hit"}
    return {"timed", "out"} <= said or (has_subject and is_enforced and not _SPENT.isdisjoint(said))


def gives_the_next(name: str) -> bool:
    """Whether a call, or what it is assigned to, is of the next portion of some data."""
    return not _PORTIONS.isdisjoint(spelt(name.rpartition(".")[2]))


def sleeps(name: str) -> bool:
    return not {"sleep", "asleep", "backoff"}.isdisjoint(spelt(name.rpartition(".")[2]))
