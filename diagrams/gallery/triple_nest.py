"""Three loops, one inside the other. The innermost has no cap, and is the one to worry about."""

from dataflow import ForLoopPipeline, SequentialPipeline, WhileLoopPipeline


def outline(x):
    return x


def draft(x):
    return x


def search(x):
    return x


def review(x):
    return x


def bind(x):
    return x


research = WhileLoopPipeline(search, lambda i, x: x["gaps"], name="research")
revise = WhileLoopPipeline([research, draft, review], lambda i, x: i < 3 and not x["ok"], name="revise")
chapters = ForLoopPipeline([outline, revise], max_loop=12, name="chapters")
pipeline = SequentialPipeline([chapters, bind], name="book")
