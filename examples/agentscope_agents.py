"""Two agents of AgentScope 2 in a stored loop, which is stopped and then resumed with new agents.

    pip install agentscope && python examples/agentscope_agents.py

`agent.reply` is an async operator, labelled with the agent's name. Each agent's memory is stored with the run.
"""

import asyncio
import tempfile
from pathlib import Path

from agentscope.agent import Agent
from agentscope.credential import CredentialBase
from agentscope.formatter import OpenAIChatFormatter
from agentscope.message import Msg, TextBlock, UserMsg
from agentscope.model import ChatModelBase, ChatResponse
from chat_model import ask

import dataflow


class ExampleModel(ChatModelBase):
    """The examples' model, as an AgentScope model. Any other, such as `OpenAIChatModel`, can take its place."""

    def __init__(self, script: list[str]) -> None:
        super().__init__(CredentialBase(), "example", self.Parameters(), stream=False)
        self.formatter = OpenAIChatFormatter()
        self.script = script

    async def _call_api(self, model_name: str, messages: list[Msg], **options: object) -> ChatResponse:
        instructions, *talk = [message.get_text_content() or "" for message in messages]
        # The line follows from the agent's memory, so an agent that had lost it would begin again.
        said = sum(line in text for line in self.script for text in talk)
        line = self.script[min(said, len(self.script) - 1)]
        text = await asyncio.to_thread(ask, instructions, "\n".join(talk), line)
        return ChatResponse(content=[TextBlock(text=text)], is_last=True)


def heard(reply: Msg) -> Msg:
    """An agent takes another's reply as a user's message."""
    return UserMsg(reply.name, reply.get_text_content() or "")


def build() -> dataflow.ForLoopPipeline:
    drafts = ["Tide pools are wet.", "Twice a day the sea leaves a small world behind."]
    writer = Agent("writer", "Write one sentence, and revise it when criticised.", ExampleModel(drafts))
    critic = Agent("critic", "Say APPROVED, or name one fault.", ExampleModel(["Too plain.", "APPROVED"]))
    return dataflow.ForLoopPipeline(
        [writer.reply, heard, critic.reply, heard],
        max_loop=4,
        break_func=lambda verdict: "APPROVED" in verdict.get_text_content(),
        name="refine",
    )


pipeline = build()


async def main(store: Path) -> None:
    task = UserMsg("user", "Write about tide pools.")
    run = await dataflow.arun(pipeline, task, store=store, budget=dataflow.Budget(steps=4))
    print(f"{run.status}: {run.value.get_text_content()}")
    run = await dataflow.aresume(build(), run.id, store=store)
    print(f"{run.status}: {run.value.get_text_content()} {run.loops['refine']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder, "runs.db")))
