"""A writer revises for two reviewers, who work in parallel, and then a person approves or sends it back.

    python examples/approval.py    # Kill it at any point, and start it again.

Or from the command line:

    dataflow run examples/approval.py:pipeline --input '{"topic": "tide pools"}' --store runs.db --run-id post
    dataflow resume examples/approval.py:pipeline post --store runs.db --answer yes
"""

from chat_model import ask

from dataflow import Ask, ForLoopPipeline, ParallelPipeline, RunExistsError, Step, context, resume, run


def writer(x):
    return {**x, "draft": ask("Write one sentence, and heed any reviews.", str(x), f"Draft {context().i + 1}.")}


def reviewer(aspect):
    def review(x):
        return ask(f"Judge the {aspect}. Say OK, or name a fault.", x["draft"], "OK" if context().i else "Too vague.")

    return Step(review, name=aspect, retries=2, backoff=0.5)


reviews = ParallelPipeline([reviewer("facts"), reviewer("style")], lambda x, said: {**x, "reviews": said})
refine = ForLoopPipeline([Step(writer, retries=2), reviews], 3, lambda x: set(x["reviews"]) == {"OK"}, name="refine")
editor = Ask(lambda x: f"Publish {x['draft']!r}? ", lambda x, answer: {**x, "editor": answer}, name="editor")
pipeline = ForLoopPipeline([refine, editor], 2, lambda x: x["editor"] == "yes", name="approval")

if __name__ == "__main__":
    try:
        post = run(pipeline, {"topic": "tide pools"}, store="runs.db", run_id="post")
    except RunExistsError:
        post = resume(pipeline, "post", store="runs.db")
    while post.status == "paused":
        post = resume(pipeline, post, answer=input(*post.questions.values()))
    print(post.value["draft"] if post.value["editor"] == "yes" else "Not approved.")
