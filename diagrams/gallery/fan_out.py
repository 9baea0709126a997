"""Parallel branches, a map, a step that retries and a question to a person, all in a loop."""

from dataflow import Ask, ForLoopPipeline, MapPipeline, ParallelPipeline, Step


def search_web(x):
    return x


def search_papers(x):
    return x


def summarise(x):
    return x


gather = ParallelPipeline([Step(search_web, name="web", retries=2), search_papers], name="gather")
read = MapPipeline(summarise, lambda x: x, max_items=20, name="read")
approve = Ask(lambda x: "Is this enough?", name="enough?")
pipeline = ForLoopPipeline([gather, read, approve], max_loop=4, break_func=lambda x: x == "yes", name="survey")
