"""A model calls tools until it can answer, for five turns at most.

dataflow run examples/tool_calling.py:pipeline --input '{"question": "What is (12 + 30) * 2?"}'
"""

import json
import operator

from chat_model import chat

from dataflow import ForLoopPipeline, IfElsePipeline, SequentialPipeline, context

TOOLS = {"add": operator.add, "multiply": operator.mul}
PARAMETERS = {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}}
SCHEMAS = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in TOOLS]


def open_chat(x):
    question = (x or {}).get("question", "What is (12 + 30) * 2?")
    return {"messages": [{"role": "user", "content": question}], "calls": []}


def model(x):
    reply = chat(x["messages"], lambda: scripted_turn(x["messages"][-1]["content"]), tools=SCHEMAS)
    x["messages"].append({key: value for key, value in reply.items() if value is not None})
    x["calls"] = reply.get("tool_calls") or []
    return x


def run_tools(x):
    for call in x["calls"]:
        try:
            arguments = json.loads(call["function"]["arguments"])
            result = f"{TOOLS[call['function']['name']](float(arguments['a']), float(arguments['b'])):g}"
        except (LookupError, TypeError, ValueError) as error:
            result = f"The call failed: {error!r}"  # The model reads this, and may try again.
        x["messages"].append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return x


def give_up(x):
    x["messages"].append({"role": "assistant", "content": "I ran out of turns before I had an answer."})
    return x


def answer(x):
    return {"answer": x["messages"][-1].get("content"), "messages": len(x["messages"])}


def scripted_turn(last):
    """Work out (12 + 30) * 2, whatever the question."""
    turn = context().i
    if turn == 2:
        return f"(12 + 30) * 2 is {last}."
    name, a, b = ("multiply", float(last), 2) if turn else ("add", 12, 30)
    function = {"name": name, "arguments": json.dumps({"a": a, "b": b})}
    return {"tool_calls": [{"id": f"call_{turn}", "type": "function", "function": function}]}


turns = ForLoopPipeline(
    [model, IfElsePipeline(lambda x: x["calls"], run_tools)],
    max_loop=5,
    break_func=lambda x: not x["calls"],
    on_max_loop=give_up,
    name="turns",
)
pipeline = SequentialPipeline([open_chat, turns, answer])

if __name__ == "__main__":
    print(pipeline()["answer"])
