"""An agent whose retries are capped, and whose turns are not."""


def step(llm, tools, history):
    for _attempt in range(3):
        reply = llm.invoke(history)
        if reply.ok:
            break
    if not reply.tool_calls:
        return reply
    history += tools.run(reply.tool_calls)
    return step(llm, tools, history)
