"""A supervisor and ten agents."""

from dataflow import END, START, Topology

AGENTS = ["planner", "searcher", "reader", "analyst", "coder", "tester", "writer", "editor", "lawyer", "designer"]


class Agent:
    def __init__(self, name):
        self.name = name

    def __call__(self, x):
        return x


pipeline = Topology(name="studio")
pipeline.add("supervisor", Agent("supervisor"))
pipeline.edge(START, "supervisor")
for name in AGENTS:
    pipeline.add(name, Agent(name))
    pipeline.edge(name, "supervisor")
pipeline.route("supervisor", lambda x: x["next"], {**{name: name for name in AGENTS}, "done": END})
pipeline.limit("supervisor", 40)
