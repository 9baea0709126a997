"""A program in the style of AgentScope 0.1, of which only the import has changed.

dataflow run examples/agentscope_migration.py:pipeline

`Agent` stands in for AgentScope's `DialogAgent`, so that this runs without AgentScope. Real ones work as they are.
"""

from chat_model import ask

# Was: from agentscope.pipelines import SequentialPipeline, WhileLoopPipeline
from dataflow.pipelines import SequentialPipeline, WhileLoopPipeline


class Agent:
    """Takes a message or None, and returns a message."""

    def __init__(self, name, sys_prompt, script):
        self.name = name
        self.sys_prompt = sys_prompt
        self.script = script

    def __call__(self, x=None):
        heard = x["content"] if x else "Begin."
        return {"name": self.name, "content": ask(self.sys_prompt, heard, self.script.get(heard, "Go on."))}


buyer = Agent("buyer", "Haggle for a bicycle.", {"Begin.": "I offer 60.", "I want 100.": "I offer 80."})
seller = Agent("seller", "Sell a bicycle. Say DEAL to accept.", {"I offer 60.": "I want 100.", "I offer 80.": "DEAL"})
clerk = Agent("clerk", "Say in one line how the talks ended.", {"DEAL": "The bicycle is sold."})

haggle = WhileLoopPipeline(
    loop_body_operators=[buyer, seller],
    condition_func=lambda i, x: i < 4 and (x is None or "DEAL" not in x["content"]),
)
pipeline = SequentialPipeline([haggle, clerk])

if __name__ == "__main__":
    print(pipeline()["content"])
