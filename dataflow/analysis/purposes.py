"""What a loop is for: calling a model, waiting for a person, serving, retrying.

These are guesses from names. They pick findings, and never touch a verdict.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from dataflow.analysis.effects import Effects
from dataflow.analysis.summaries import summarise, summary_of
from dataflow.syntax.known import Class, External, Function, Instance, Known, Live, Method, options
from dataflow.syntax.scopes import Scope, per_scope
from dataflow.syntax.trees import dotted, last_name, statements, targets, walk

_DEPTH = 4
_MAX_FUNCTIONS = 60

_MODEL_LIBRARIES = re.compile(
    r"(openai|anthropic|litellm|ollama|mistralai|cohere|groq|together|replicate|dashscope|langchain\w*|langgraph|"
    r"llama_index|autogen\w*|crewai|dspy|pydantic_ai|smolagents|agentscope|google\.(generativeai|genai)|vertexai)\."
)
_MODEL_APIS = re.compile(
    r"(^|\.)((completions|messages|responses|ChatCompletion|Completion)\.a?(create|parse|stream)"
    r"|generate_content\w*|invoke_model\w*|converse(_stream)?|a?(chat_?)?completions?|a?invoke|aask"
    r"|a?_?generate_(reply|response))$"
)
_AGENTS = frozenset(
    "llm llms lm gpt claude gemini chatbot model agent agents assistant crew chain tool tools critic planner "
    "actor operators coder reviewer judge researcher supervisor orchestrator".split()
)
_ACTS = frozenset(
    "call acall run arun step astep invoke generate agenerate reply respond ask predict complete chat achat "
    "act execute aexecute exec stream astream forward query think kickoff create send use response inference".split()
)
_ASKS = frozenset("consult prompt request sample delegate dispatch".split())
_WRAPS = frozenset("get aget handle process do make".split())
_DETAILS = frozenset("id ids index name names args arguments count delta chunk schema span event".split())
_PEOPLE = re.compile(
    r"(^|\.)(input_?|raw_input|ainput|getpass|interrupt|prompt_async|stdin\.read(line)?|(Prompt|Confirm|\w+Prompt)\.ask"
    r"|(click|typer|session|inquirer)\.(prompt|confirm)|questionary\..*"
    r"|user|human|user_(agent|proxy)(\.\w+)?|chat_input)$"
    r"|(ask|get|read|prompt|request|wait_for|await)_(the_)?(user|human)"
    r"(_(input|feedback|reply|response|message|approval))?$"
    r"|(user|human)_(input|feedback|approval)$|(get|read|prompt|ask)_input$|input_(fn|func|function)$",
    re.IGNORECASE,
)
_RECEIVES = frozenset("recv recvfrom receive accept consume dequeue blpop brpop lpop rpop xread select anext".split())
_QUEUES = frozenset("queue q inbox mailbox channel jobs requests events consumer".split())
_LIFETIMES = frozenset(
    "running stop stopped stopping shutdown closed closing alive cancelled terminated quit exit".split()
)
_BUSY = (429, 500, 502, 503, 504, 529)
# Exceptions that say "not yet" or "not this one", which is no failure.
_EXPECTED = re.compile(
    r"Interrupt|BlockingIO|FileExists|Empty|Full|StopIteration|Want|Cancel|^(Key|Index|Attribute|Type)Error$|Unicode"
)


def words(name: str) -> set[str]:
    return set(_spelt(name))


def _spelt(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _says_to_call(name: str) -> bool:
    """Whether a name is like `run_tool`, `llm_call` or `get_model_response`, and not like `parse_tool_call`."""
    first, *rest = [word for word in _spelt(name) if word not in ("a", "async", "sync")] or [""]
    if first in _ACTS - {"create"} or first in _ASKS:
        return not _AGENTS.isdisjoint(rest) and rest[-1] not in _DETAILS
    tail = rest if first in _WRAPS else [first, *rest]
    return len(tail) == 2 and tail[0] in _AGENTS and tail[1].removesuffix("s") in _ACTS


class Purposes:
    """`model_calls` are more dotted names, or patterns for them, that count as calling a model."""

    def __init__(self, effects: Effects, model_calls: Iterable[str] = ()) -> None:
        self.effects = effects
        self._patterns = [form for name in model_calls for form in (name, f"*.{name}")]

    def model_call(self, loop: ast.While, scope: Scope) -> ast.Call | None:
        """Return the loop's first call of a model, agent or tool, made directly or through helpers."""
        calls = summarise(scope, [loop.test, *loop.body]).calls
        direct = next((call for call in calls if self._is_model(call, scope)), None)
        seen = {scope}

        def leads_to_model(call: ast.Call) -> bool:
            handed = [
                arg
                for arg in (*call.args, *(k.value for k in call.keywords))
                if isinstance(arg, ast.Name | ast.Attribute)
            ]
            named = (self.effects.names.resolve(arg, scope) for arg in handed)
            callbacks = [
                s for known in named if isinstance(known, Function | Method) for s in self.effects.scopes_of(known)
            ]
            queue = [(callee, 1) for callee in (*self._callees(call, scope), *callbacks)]
            for callee, depth in queue:
                if callee not in seen and len(seen) < _MAX_FUNCTIONS:
                    seen.add(callee)
                    inner = summary_of(callee).calls
                    if any(self._is_model(other, callee) for other in inner):
                        return True
                    queue += [(c, depth + 1) for other in inner if depth < _DEPTH for c in self._callees(other, callee)]
            return False

        return direct or next(filter(leads_to_model, calls), None)

    def asks_a_person(self, code: Iterable[ast.AST], scope: Scope, depth: int = 3, *, always: bool = False) -> bool:
        """Whether code waits for a person. A helper counts if it does so whatever its settings are."""
        roots = list(code)
        if not always and any(map(_handles_a_terminal, walk(roots))):
            return True
        calls = _unconditional_calls(roots) if always else (n for n in walk(roots) if isinstance(n, ast.Call))
        for call in calls:
            handed = (self.effects.names.resolve(arg, scope) for arg in call.args if last_name(arg) == "input")
            if _PEOPLE.search(dotted(call)) or External("builtins.input") in handed:
                return True
            if depth and any(self.asks_a_person(c.body, c, depth - 1, always=True) for c in self._callees(call, scope)):
                return True
        return False

    def is_a_person(self, operator: Known) -> bool:
        """Whether an operator stands for a person, as AgentScope's `UserAgent` does."""
        known = operator.owner if isinstance(operator, Method) else operator
        if isinstance(known, Instance) and isinstance(known.cls, Class):
            name = known.cls.scope.name
        else:
            name = (
                type(known.value).__name__
                if isinstance(known, Live)
                else known.name
                if isinstance(known, External)
                else ""
            )
        return name == "builtins.input" or bool(re.search(r"(User|Human)(Proxy)?(Agent)?(\(\))?$", name))

    def serves(self, loop: ast.While, scope: Scope) -> bool:
        """Whether a loop waits for work, or runs until someone else tells it to stop."""
        assigned = {last_name(target) for s in statements(loop.body) for target, _ in targets(s)}
        for part in walk([loop.test]):
            # What the loop itself gets anew, as in `response.stop_reason`, is nobody's signal.
            if isinstance(part, ast.Attribute | ast.Name) and assigned.isdisjoint(dotted(part).split(".")):
                shared = isinstance(part, ast.Attribute) or scope.owner(part.id).parent is None
                if last_name(part) in ("is_set", "empty") or (shared and words(last_name(part)) & _LIFETIMES):
                    return True
        exits = any(isinstance(s, ast.Break | ast.Return) for s in statements(loop.body))
        if any(_ends_an_iterator(attempt, loop) for attempt in scope.statements if isinstance(attempt, ast.Try)):
            return True  # It is a `for`, written out.
        if scope.is_generator and isinstance(loop.test, ast.Constant) and not exits:
            return True  # Its consumer takes as much as it wants.
        first = loop.body[0]
        sleeps = isinstance(first, ast.Expr) and last_name(first.value) == "sleep"
        if sleeps and not exits and isinstance(loop.test, ast.Attribute) and loop.test.attr not in assigned:
            return True  # It does a chore now and then, for as long as a setting is on.
        if words(scope.name) & {"serve", "forever", "daemon", "listen", "listener"}:
            return True
        for call in _unconditional_calls([loop.test, *loop.body]):
            owner, _, method = dotted(call).rpartition(".")
            taking = (
                words(method) & {"get", "poll", "pop", "take", "next"} and words(owner.rpartition(".")[2]) & _QUEUES
            )
            if words(method) & _RECEIVES or dotted(call) == "asyncio.wait" or (taking and not call.args):
                return True
        return False

    def _callees(self, call: ast.Call, scope: Scope) -> list[Scope]:
        return list(self.effects.scopes_of(self.effects.names.resolve(call.func, scope)))

    def _is_model(self, call: ast.Call, scope: Scope) -> bool:
        name = dotted(call.func)
        resolved = [o.name for o in options(self.effects.names.resolve(call.func, scope)) if isinstance(o, External)]
        texts = (name, *(text.replace("()", "") for text in resolved))
        if any(fnmatchcase(text, pattern) for text in texts for pattern in self._patterns):
            return True
        if resolved and all(text.partition(".")[0] in sys.stdlib_module_names and "(" not in text for text in resolved):
            return False  # Such as `itertools.chain`.
        owner, _, method = name.rpartition(".")
        if _MODEL_APIS.search(name) and not (
            method == "invoke" and not words(owner) & {*_AGENTS, "graph", "app", "runnable"}
        ):
            return True
        verb, subject = words(method), words(owner.rpartition(".")[2])
        # To create anything in particular, or by way of a class, is to make an object.
        makes = "create" in verb and (len(verb) > 1 or owner.rpartition(".")[2][:1].isupper())
        acts = bool(verb & _ACTS) and not makes and "from" not in verb
        if acts and owner.isidentifier():
            subject |= _taken_from(scope).get(owner, set())
        if verb and (verb <= _AGENTS or _says_to_call(method) or (acts and subject & _AGENTS)):
            return not method[:1].isupper()
        # What a library of models made, and is called as it is, is a model.
        called = (text for text in resolved if acts or text.endswith("()"))
        return not method[:1].isupper() and any(map(_MODEL_LIBRARIES.match, called))


@per_scope
def _taken_from(scope: Scope) -> dict[str, set[str]]:
    """Return for each variable the words of the containers that it is an item of, as in `for one in agents`."""
    found: dict[str, set[str]] = {}
    for node in walk(scope.body):
        match node:
            case (
                ast.For(target=ast.Name(name), iter=source)
                | ast.comprehension(target=ast.Name(name), iter=source)
                | ast.Assign(targets=[ast.Name(name)], value=ast.Subscript(value=source))
            ):
                found.setdefault(name, set()).update(words(last_name(source)))
    return found


def is_refusal(test: ast.expr) -> bool:
    """Whether a test is for an HTTP status that says to try again."""
    return any(isinstance(node, ast.Constant) and node.value in _BUSY for node in walk([test])) and any(
        words(last_name(node)) & {"status", "code"} for node in walk([test])
    )


def _ends_an_iterator(attempt: ast.Try, loop: ast.While) -> bool:
    """Whether a `try` that is in a loop, or around it, waits for an iterator's end."""
    ends = any(one.type and last_name(one.type) in ("StopIteration", "StopAsyncIteration") for one in attempt.handlers)
    return ends and (loop in attempt.body or attempt in statements(loop.body))


def _handles_a_terminal(node: ast.AST) -> bool:
    """Whether a node is a handler for both Ctrl-C and Ctrl-D."""
    types = getattr(node.type, "elts", ()) if isinstance(node, ast.ExceptHandler) else ()
    return {"EOFError", "KeyboardInterrupt"} <= set(map(last_name, types))


def is_failure(handler: ast.ExceptHandler) -> bool:
    """Whether a handler is for things going wrong, and not for one error number that means "not yet"."""
    if any(getattr(node, "attr", "") in ("errno", "winerror") for node in walk(handler.body)):
        return False
    types = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type] if handler.type else []
    return not types or not all(_EXPECTED.search(last_name(node)) for node in types)


def moves_on(handler: ast.ExceptHandler, loop: ast.While) -> bool:
    """Whether a handler goes on to the next thing to try, such as the next block of a file, or goes on waiting."""
    attempts = [s.body for s in statements(loop.body) if isinstance(s, ast.Try) and handler in s.handlers]
    tried = {node.id for body in attempts for node in walk(body) if isinstance(node, ast.Name)}
    taken = {last_name(statement.value) for statement in loop.body if isinstance(statement, ast.Assign)}
    called = {last_name(node) for body in attempts for node in walk(body) if isinstance(node, ast.Call)}
    waits = "wait" in called and handler.type is not None and "Timeout" in last_name(handler.type)
    if waits or taken & {"read", "readline", "next", "pop", "popleft", "fetchone"}:
        return True
    return any(
        words(last_name(target)) & {"offset", "pos", "position", "index", "cursor"}
        or (isinstance(value, ast.Name) and dotted(target) in tried)
        for statement in statements(handler.body)
        for target, value in targets(statement)
    )


def _unconditional_calls(roots: list[ast.AST]) -> Iterator[ast.Call]:
    """Yield the calls that stand under no `if`."""
    for root in roots:
        if isinstance(root, ast.If):
            yield from _unconditional_calls([root.test])
        elif isinstance(root, ast.Try | ast.With | ast.AsyncWith | ast.While):
            yield from _unconditional_calls(list(root.body))
        else:
            yield from (node for node in walk([root]) if isinstance(node, ast.Call))
