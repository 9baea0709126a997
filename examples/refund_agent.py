"""A tool-calling agent as a flow. It retries a failed request, and waits for a person before each refund.

dataflow run examples/refund_agent.py:support --input '"Refund order A17."' --store runs.db --run-id a17
dataflow resume examples/refund_agent.py:support a17 --store runs.db --answer yes
"""

import json
import time

from openai import APIError
from scripted_endpoint import connect, model_of

import dataflow

ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": ORDER}}]


def refund(arguments: str) -> str:
    try:
        return f"Order {json.loads(arguments)['order']} is refunded."
    except (LookupError, TypeError, ValueError) as error:
        return f"The call failed: {error!r}"  # The model reads this, and may try again.


@dataflow.flow
def support(request: str, turns: int = 5) -> str:
    client = dataflow.resource(connect)  # It is not stored: a resume connects again.
    messages = [{"role": "user", "content": request}]
    for _ in range(turns):
        for attempt in range(3):
            try:
                response = client.chat.completions.create(model=model_of(client), messages=messages, tools=TOOLS)
                break
            except APIError:
                if attempt == 2:
                    raise
                time.sleep(0.5 * 2**attempt)
        reply = response.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            approved = dataflow.ask(f"Refund {call.function.arguments}?") == "yes"
            result = refund(call.function.arguments) if approved else "A person refused the refund."
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return "I ran out of turns before I had an answer."
