"""The attributes that OpenTelemetry's conventions for generative AI give to a run and to a call of an agent.

Models, tokens, tools and conversations are unknown here. They are left to the instrumentation of the user's client.
"""

from __future__ import annotations

import json
from functools import partial
from types import MethodType
from typing import Any


def workflow_attributes(name: str) -> dict[str, str]:
    # The conventions up to 1.41 name a workflow by the first of these, and later ones by the second.
    return {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": name, "gen_ai.agent.name": name}


def operator_attributes(operator: Any, label: str) -> dict[str, str]:
    """Return those of an agent's call, or none: any other operator may be a tool, a model call or plain code."""
    while isinstance(operator, partial):
        operator = operator.func
    owner: Any = operator.__self__ if isinstance(operator, MethodType) else operator
    if not any(cls.__name__.endswith(("Agent", "AgentBase")) for cls in type(owner).__mro__):
        return {}
    try:
        name = owner.name
    except Exception:  # It may be a property, and tracing must not fail a run.
        name = None
    name = name if isinstance(name, str) and name else label
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def message_attributes(direction: str, text: str) -> dict[str, str]:
    """Return a text as the one message of an "input" or an "output"."""
    message = {"role": "user", "parts": [{"type": "text", "content": text}]}
    if direction == "output":
        message.update(role="assistant", finish_reason="stop")
    return {f"gen_ai.{direction}.messages": json.dumps([message], ensure_ascii=False)}
