"""An agent loop in plain Python, whose cap an empty reply gets round."""

import logging
import time

log = logging.getLogger(__name__)


def solve(client, tools, task):
    messages = [{"role": "user", "content": task}]
    attempts = 0
    while attempts < 8:
        try:
            reply = client.chat.completions.create(model="small", messages=messages).choices[0].message
        except TimeoutError:
            attempts += 1
            time.sleep(2**attempts)
            continue
        if not reply.content and not reply.tool_calls:
            log.warning("empty reply")
            continue
        messages.append(reply)
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            result = tools.invoke(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        attempts += 1
    raise RuntimeError("no answer")
