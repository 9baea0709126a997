"""Tell a call of a model by what it is given and by what is read from its result, where its code is not seen."""

from __future__ import annotations

from dataflow.analysis.ir import Instruction, Op, Variable
from dataflow.analysis.ir.chains import accesses, is_attribute, users
from dataflow.analysis.roles.loop_bodies import name_of
from dataflow.analysis.roles.name_hints import is_a_utility, is_an_act, is_an_agent, spelt

REPLY_FIELDS = frozenset("tool_calls function_call function_calls stop_reason finish_reason".split())
PROMPT_NAMES = frozenset("messages prompt history conversation system_prompt".split())
_GENERATION_VERBS = frozenset("complete completion chat generate invoke predict respond step stream infer".split())
_RUNNING = frozenset("run call request".split())


def may_take_a_turn(name: str) -> bool:
    """Whether a call of that name is one, if it is given a prompt or an agent."""
    said = [
        word if word in _GENERATION_VERBS | _RUNNING else word.removeprefix("a")
        for word in spelt(name.rpartition(".")[2])
    ]
    return bool(said) and said[0] in _GENERATION_VERBS | _RUNNING and (len(said) == 1 or is_an_act(name))


def is_given_a_prompt(call: Instruction) -> bool:
    given = {keyword or name_of(one).rpartition(".")[2] for keyword, one in zip(call.data, call.args[1:], strict=True)}
    if not may_take_a_turn(name_of(call)):
        return False
    return not PROMPT_NAMES.isdisjoint(given) or (bool(call.args[2:]) and is_an_agent(name_of(call.args[1])))


def gives_a_reply(call: Instruction) -> bool:
    """Whether the caller looks in its result for tool calls, or for why it stopped."""
    results = [call] if call.args[1:] else []
    for result in results:
        for user in users(result):
            if is_attribute(user) and user.data in REPLY_FIELDS:
                return not is_a_utility(name_of(call))
            if user.op is Op.SUSPEND and user.data == "await" and user not in results:
                results.append(user)
            elif user.op is Op.STORE and type(user.data) is Variable and result.op is not Op.LOAD:
                results += [one for one in accesses(call.code)[user.data] if one.op is Op.LOAD and one not in results]
    return False
