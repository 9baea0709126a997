"""A supervisor hands work to a researcher or a writer until it is content, and decides six times at most.

dataflow run examples/supervisor.py:pipeline --input '{"task": "Explain why the sea is salty."}'
"""

from chat_model import ask

from dataflow import END, START, Topology


def intake(x):
    return {"task": "Explain why the sea is salty.", **(x or {}), "notes": [], "draft": ""}


def supervisor(x):
    scripted = "done" if x["draft"] else "write" if x["notes"] else "research"
    state = f"Task: {x['task']}\nNotes: {x['notes']}\nDraft: {x['draft']}"
    choice = ask("Choose the next step. Reply with one word: research, write or done.", state, scripted)
    return {**x, "next": choice.lower().strip(" .")}


def researcher(x):
    scripted = "Rivers carry dissolved rock to the sea, and evaporation leaves it there."
    return {**x, "notes": [*x["notes"], ask("Give one fact that helps with the task.", x["task"], scripted)]}


def writer(x):
    notes = " ".join(x["notes"])
    return {**x, "draft": ask("Do the task in two sentences.", f"{x['task']}\nNotes: {notes}", f"In short: {notes}")}


def escalate(x):
    return {**x, "note": "The team did not finish: a person should take over."}


pipeline = Topology(name="team")
pipeline.add("intake", intake)
pipeline.add("supervisor", supervisor)
pipeline.add("researcher", researcher)
pipeline.add("writer", writer)
pipeline.add("escalate", escalate)

pipeline.edge(START, "intake")
pipeline.edge("intake", "supervisor")
# A model may answer anything, so the route has a default.
pipeline.route("supervisor", lambda x: x["next"], {"research": "researcher", "done": END}, default="writer")
pipeline.edge("researcher", "supervisor")
pipeline.edge("writer", "supervisor")
pipeline.edge("escalate", END)
# Without this line the model alone decides when to stop, and `dataflow check` says so.
pipeline.limit("supervisor", 6, then="escalate")

if __name__ == "__main__":
    print(pipeline()["draft"])
