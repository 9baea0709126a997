"""The model behind the examples.

Set OPENAI_BASE_URL to use any OpenAI-compatible endpoint, and OPENAI_MODEL to choose the model (by default, the
first that the endpoint lists). With neither, a scripted model answers, and says so: a key alone spends nothing.
"""

import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

Message = dict[str, Any]


def chat(messages: list[Message], scripted: Callable[[], str | Message], **options: Any) -> Message:
    """Return the model's next message, or what `scripted` gives if no model is configured."""
    endpoint, model = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_MODEL")
    if not endpoint and not model:
        _say_it_is_scripted()
        reply = scripted()
        return {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
    client, model = _connect(endpoint, model)
    response = client.chat.completions.create(model=model, messages=messages, max_tokens=120, **options)
    return {"role": "assistant", **response.choices[0].message.model_dump(include={"content", "tool_calls"})}


def ask(instructions: str, prompt: str, scripted: str) -> str:
    """Return the model's answer to one prompt."""
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": prompt}]
    return (chat(messages, lambda: scripted)["content"] or "").strip()


@cache
def _connect(endpoint: str | None, model: str | None) -> tuple[Any, str]:
    from openai import OpenAI

    # The client insists on a key, which a local server ignores.
    client = OpenAI(base_url=endpoint or None, api_key=os.environ.get("OPENAI_API_KEY") or "unused")
    return client, model or client.models.list().data[0].id


@cache
def _say_it_is_scripted() -> None:
    print("These answers come from a scripted model. Set OPENAI_BASE_URL to use a real one.", file=sys.stderr)
