"""What the libraries hand to their users. Each function imports its own, as an operator may."""

import datetime as dt
import enum
import re
import sys
from dataclasses import dataclass
from typing import Annotated, Generic, Literal, TypeVar

import pydantic

T = TypeVar("T")


class Answer(pydantic.BaseModel):
    city: str


class Page(pydantic.BaseModel, Generic[T]):
    item: T


@dataclass
class Box(Generic[T]):
    item: T


class Kind(enum.Enum):
    A = "a"


class Tags(pydantic.RootModel[list[str]]):
    _seen: int = 0


@pydantic.dataclasses.dataclass
class Checked:
    count: int = pydantic.Field(gt=0)


class Everything(pydantic.BaseModel, extra="allow"):
    http: pydantic.HttpUrl = "https://user@example.com:8/a?b=c#d"
    url: pydantic.AnyUrl = "s3://bucket/key"
    dsn: pydantic.PostgresDsn = "postgres://a:1,b:2/db"
    address: pydantic.IPvAnyAddress = "fe80::1%eth0"
    network: pydantic.IPvAnyNetwork = "10.0.0.0/8"
    interface: pydantic.IPvAnyInterface = "10.0.0.1/8"
    pattern: re.Pattern = "(?i)a+"
    size: pydantic.ByteSize = "1KiB"
    when: pydantic.AwareDatetime = "2020-01-01T00:00:00+02:00"
    span: dt.timedelta = "P1D"
    json_: pydantic.Json = '{"a": [1]}'
    encoded: pydantic.Base64Bytes = b"YQ=="
    positive: pydantic.PositiveInt = 1
    model_config = pydantic.ConfigDict(validate_default=True)


def of_pydantic():
    import pydantic_core

    return [
        Everything(more=(1,)),
        pydantic_core.Url("https://example.com"),
        pydantic_core.PydanticUndefined,
        pydantic.NameEmail("Ann", "ann@example.com"),
        Tags(["a"]),
        pydantic.RootModel[dict[str, int]]({"a": 1}),
        Page[Answer](item={"city": "Oslo"}),
        Page[Page[list[Answer | None]]](item={"item": [None, {"city": "Oslo"}]}),
        Page[tuple[Literal["a", 1], ...]](item=["a"]),
        Page[Kind],
        Answer.model_construct(),
        Box[int](1),
        Checked(1),
    ]


def unspellable():
    return Page[Annotated[int, pydantic.AfterValidator(abs)]](item=-1)


def _client(sdk, name, replies):
    """Return a client whose requests are answered in this process, by the end of their path."""
    packages = [base.__module__.partition(".")[0] for base in sdk.DefaultHttpxClient.__mro__]
    http = sys.modules[next(package for package in packages if package.startswith("httpx"))]

    def answer(request):
        return http.Response(200, json=replies[request.url.path.rpartition("/")[2]], headers={"x-request-id": "r"})

    client = http.Client(transport=http.MockTransport(answer), trust_env=False)
    return getattr(sdk, name)(api_key="sk-unused", base_url="http://127.0.0.1:1/v1", http_client=client)


def openai_client():
    import openai

    text = '{"city": "Oslo"}'
    call = {"id": "c", "type": "function", "function": {"name": "Answer", "arguments": text}}
    message = {"role": "assistant", "content": text, "tool_calls": [call]}
    output = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    replies = {
        "completions": {"id": "1", "choices": [{"index": 0, "finish_reason": "stop", "message": message}], "new": 1},
        "responses": {"id": "2", "output": [output]},
        "embeddings": {"data": [{"embedding": [0.5] * 100, "index": 0}]},
        "transcriptions": {"text": "hello"},
        "models": {"data": [{"id": "m"}], "object": "list"},
    }
    return _client(openai, "OpenAI", replies)


def of_openai():
    import openai

    client = openai_client()
    asked = {"model": "m", "messages": []}
    return [
        client.chat.completions.create(**asked),
        client.chat.completions.parse(**asked, response_format=Answer, tools=[openai.pydantic_function_tool(Answer)]),
        client.responses.parse(model="m", input="", text_format=Answer),
        client.embeddings.create(model="m", input="", encoding_format="float"),
        client.audio.transcriptions.create(model="m", file=b""),
        client.models.list().data,
        openai.pydantic_function_tool(Answer),
        openai.NOT_GIVEN,
    ]


def of_anthropic():
    import anthropic

    content = [{"type": "text", "text": '{"city": "Oslo"}'}, {"type": "tool_use", "id": "t", "name": "f", "input": {}}]
    reply = {"id": "1", "type": "message", "role": "assistant", "content": content, "usage": {"input_tokens": 1}}
    client = _client(anthropic, "Anthropic", {"messages": reply})
    asked = {"model": "m", "messages": [], "max_tokens": 9}
    return [
        client.messages.create(**asked),
        client.messages.parse(**asked, output_format=Answer),
        client.beta.messages.parse(**asked, output_format=Answer),
        anthropic.NOT_GIVEN,
    ]


def of_langchain():
    from langchain_core import agents, documents, messages, outputs, prompt_values, prompts, runnables

    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    reply = messages.AIMessage(
        "hi", id="1", tool_calls=[{"name": "f", "args": {"a": 1}, "id": "1"}], usage_metadata=usage
    )
    prompt = prompts.ChatPromptTemplate([("system", "Be {how}.")])
    return [
        reply,
        reply.text,
        reply.content_blocks,
        messages.AIMessageChunk("a", id="2") + messages.AIMessageChunk("b", id="2"),
        messages.ToolMessage("done", id="3", tool_call_id="1", artifact=Answer(city="Oslo")),
        messages.RemoveMessage("1"),
        documents.Document("text", metadata={"page": 1}),
        documents.base.Blob.from_data(b"a"),
        outputs.LLMResult(generations=[[outputs.ChatGeneration(message=reply)]]),
        agents.AgentActionMessageLog(tool="f", tool_input={}, log="", message_log=[reply]),
        prompt,
        prompt_values.ChatPromptValue(messages=[reply]),
        runnables.AddableDict(a=1),
    ]
