"""A writer revises until a critic approves, for three rounds at most.

dataflow run examples/writer_critic.py:pipeline --input '{"topic": "tide pools"}'
"""

from chat_model import ask

from dataflow import SequentialPipeline, WhileLoopPipeline, context


def brief(x):
    return {"topic": "tide pools", **(x or {}), "draft": "", "review": "", "approved": False}


def writer(x):
    prompt, scripted = f"Topic: {x['topic']}", f"There is much to say about {x['topic']}."
    if x["draft"]:
        prompt += f"\nYour last draft: {x['draft']}\nThe review of it: {x['review']}"
        scripted = f"Spend an hour on {x['topic']}, and you will leave with three new questions."
    x["draft"] = ask("Write one vivid sentence on the topic.", prompt, scripted)
    x["rounds"] = context().i + 1
    return x


def critic(x):
    scripted = "Too vague: give the reader something to do." if x["rounds"] == 1 else "APPROVED"
    x["review"] = ask("Reply APPROVED if the sentence is vivid, or else say what to change.", x["draft"], scripted)
    x["approved"] = x["review"].upper().startswith("APPROVED")
    return x


def hand_in(x):
    return x if x["approved"] else {**x, "note": "The critic never approved: an editor should read this."}


refine = WhileLoopPipeline([writer, critic], lambda i, x: i < 3 and not x["approved"], name="refine")
pipeline = SequentialPipeline([brief, refine, hand_in])

if __name__ == "__main__":
    print(pipeline({"topic": "tide pools"})["draft"])
