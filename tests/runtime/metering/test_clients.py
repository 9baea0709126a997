"""The real clients of OpenAI and Anthropic, against a server on loopback."""

import asyncio
import gzip
import json
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import openai
import pydantic
import pytest

import dataflow as df

# At gpt-4o's $2.50 and $10 for a million, and at claude-haiku-4-5's $1 and $5.
CHAT_USAGE = {"prompt_tokens": 80_000, "completion_tokens": 20_000, "total_tokens": 100_000}
USAGE = {"input_tokens": 80_000, "output_tokens": 20_000}
PRICE, CLAUDE_PRICE = 0.4, 0.18
ASK = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
CLAUDE = {**ASK, "model": "claude-haiku-4-5", "max_tokens": 10}
TEXT = '{"n": 1}'


class Answer(pydantic.BaseModel):
    n: int


def reply(path, body):
    """Return a response, or the list of its events."""
    head = {"id": "1", "model": body.get("model", "").replace("deployed", "gpt-4o")}
    if path.endswith("/count_tokens"):
        return {"input_tokens": 5}
    if path.endswith("/embeddings"):
        return {**head, "data": [{"embedding": [0.5], "index": 0}], "usage": {"prompt_tokens": 100_000}}
    if path.endswith("/messages"):
        message = {**head, "type": "message", "role": "assistant", "content": [], "usage": USAGE}
        events = [
            {"type": "message_start", "message": {**message, "usage": {**USAGE, "output_tokens": 1}}},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20_000}},
            {"type": "message_stop"},
        ]
        return events if body.get("stream") else message
    if "/responses" in path:
        response = {**head, "output": [], "usage": USAGE}
        events = [
            {"type": "response.created", "response": {**response, "usage": None}},
            {"type": "response.completed", "response": response},
        ]
        return events if body.get("stream") else response
    message = {"role": "assistant", "content": TEXT}
    if not body.get("stream"):
        return {**head, "choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": CHAT_USAGE}
    head["object"] = "chat.completion.chunk"
    choices = [{"delta": message}, {"delta": {}, "finish_reason": "stop"}]
    events = [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]
    if body.get("stream_options", {}).get("include_usage"):
        return [*({**event, "usage": None} for event in events), {**head, "choices": [], "usage": CHAT_USAGE}]
    return events


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        self.server.requests.append(body)
        status = self.server.statuses.pop() if self.server.statuses else 200
        found = reply(self.path.partition("?")[0], body)
        kind, text = "application/json", json.dumps(found)
        if isinstance(found, list):
            kind = "text/event-stream"
            names = [f"event: {event['type']}\n" if "type" in event else "" for event in found]
            text = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, found, strict=True))
        data = gzip.compress(text.encode())
        self.send_response(status)
        headers = {"content-type": kind, "content-encoding": "gzip", "content-length": len(data), "retry-after-ms": 1}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    daemon_threads, request_queue_size = False, 256


@pytest.fixture
def server():
    with Server(("127.0.0.1", 0), Handler) as server:
        server.requests, server.statuses = [], []
        server.options = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "none"}
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def client(server):
    with df.metered(openai.OpenAI(**server.options)) as client:
        yield client


def drain(manager):
    with manager as stream:
        return list(stream)


def until_the_last_choice(client):
    return next(chunk for chunk in client.chat.completions.create(**ASK, stream=True) if chunk.choices[0].finish_reason)


def lines(client):
    with client.chat.completions.with_streaming_response.create(**ASK, stream=True) as response:
        return list(response.iter_lines())


OPENAI = {
    "chat": lambda c: c.chat.completions.create(**ASK),
    "parse": lambda c: c.chat.completions.parse(**ASK, response_format=Answer).choices[0].message.parsed.n,
    "stream": lambda c: list(c.chat.completions.create(**ASK, stream=True)),
    "asked": lambda c: list(c.chat.completions.create(**ASK, stream=True, stream_options={"include_usage": True})),
    "helper": lambda c: len(drain(c.chat.completions.stream(**ASK))),
    "break": until_the_last_choice,
    "lines": lines,
    "raw": lambda c: c.with_raw_response.chat.completions.create(**ASK).parse(),
    "options": lambda c: c.with_options(timeout=30).chat.completions.create(**ASK),
    "other http": lambda c: c.copy(http_client=openai.DefaultHttpxClient()).chat.completions.create(**ASK),
    "responses": lambda c: c.responses.create(model="gpt-4o", input="Hello"),
    "responses stream": lambda c: len(drain(c.responses.stream(model="gpt-4o", input="Hello"))),
}


@pytest.mark.parametrize("way", OPENAI)
def test_each_way_of_asking_is_counted_once_and_gives_what_it_would(way, client, server):
    result = df.run(lambda x: OPENAI[way](df.metered(client)))
    assert (result.cost, result.tokens) == (pytest.approx(PRICE), 100_000)
    assert result.value == OPENAI[way](openai.OpenAI(**server.options)) == OPENAI[way](client)
    assert server.requests[1] == server.requests[2]


def test_embeddings_azure_and_anthropic(client, server):
    claude = df.metered(anthropic.Anthropic(**server.options))
    azure = df.metered(openai.AzureOpenAI(**server.options, api_version="1"))
    for operator, cost, tokens in [
        (lambda x: client.embeddings.create(model="text-embedding-3-small", input="Hello"), 0.002, 100_000),
        (lambda x: list(azure.chat.completions.create(**{**ASK, "model": "deployed"}, stream=True)), PRICE, 100_000),
        (lambda x: claude.messages.create(**CLAUDE), CLAUDE_PRICE, 100_000),
        (lambda x: drain(claude.with_options(timeout=9).messages.stream(**CLAUDE)), CLAUDE_PRICE, 100_000),
        (lambda x: claude.messages.count_tokens(**ASK), 0, 0),
        (lambda x: client.responses.retrieve("1"), 0, 0),
    ]:
        result = df.run(operator)
        assert (result.cost, result.tokens) == (pytest.approx(cost), tokens)


def test_async_clients(server):
    async def ask(x):
        async with df.metered(openai.AsyncOpenAI(**server.options)) as client:
            await client.chat.completions.create(**ASK)
            texts = [c.choices[0].delta.content async for c in await client.chat.completions.create(**ASK, stream=True)]
        async with df.metered(anthropic.AsyncAnthropic(**server.options)) as claude:
            await claude.messages.create(**CLAUDE)
            async with claude.messages.stream(**CLAUDE) as stream:
                await stream.until_done()
        return texts

    result = asyncio.run(df.arun(ask))
    assert (result.value, result.tokens) == ([TEXT, None], 400_000)
    assert result.cost == pytest.approx(2 * PRICE + 2 * CLAUDE_PRICE)
    assert asyncio.run(df.arun(ask, budget=df.Budget(tokens=250_000))).tokens == 300_000


THREE = df.Budget(cost=3, per="run")


def test_a_loop_inside_an_operator_stops_within_a_request(client, server, run, store):
    def agent(x):
        for _ in range(500):
            with suppress(BaseException):
                client.chat.completions.create(**ASK)
        return "gave up"

    result = run(agent, "x", budget=THREE, store=store)
    assert (result.status, result.stop_reason, result.value) == ("stopped", "cost", "x")
    assert (result.cost, len(server.requests)) == (pytest.approx(3.2), 8)


@pytest.mark.parametrize("on_postgres", [False, True])
def test_resuming_again_and_again_buys_nothing(client, server, store, on_postgres, request):
    p = df.ForLoopPipeline([lambda x: client.chat.completions.create(**ASK).id, df.Ask(str)], 100)
    result = df.run(p, budget=THREE, store=request.getfixturevalue("database") if on_postgres else store)
    for _ in range(20):
        result = df.resume(p, result.id, store=result.store, answers=dict.fromkeys(result.questions))
    assert (result.stop_reason, result.cost, len(server.requests)) == ("cost", pytest.approx(3.2), 8)


@pytest.mark.parametrize("width", [4, None])
def test_a_wide_map_stops_within_a_request_a_branch(client, server, run, width):
    p = df.MapPipeline(lambda x: [client.chat.completions.create(**ASK) for _ in range(5)], range, max_workers=width)
    result = run(p, 500, budget=THREE)
    assert (result.stop_reason, result.cost) == ("cost", pytest.approx(PRICE * len(server.requests)))
    assert 3 <= result.cost < 3 + PRICE * (width or 64)


def test_the_sdks_retries_are_tested_too(client, server):
    server.statuses = [500]
    assert df.run(lambda x: client.chat.completions.create(**ASK)).cost == pytest.approx(PRICE)
    assert len(server.requests) == 2

    def ask(x):
        context = df.context()
        http = openai.DefaultHttpxClient(event_hooks={"response": [lambda response: context.spend(3)]})
        return client.with_options(http_client=http).chat.completions.create(**ASK)

    server.statuses = [500]
    assert (df.run(ask, budget=THREE).stop_reason, len(server.requests)) == ("cost", 3)


def test_a_stream_that_is_left_early_is_not_free(client):
    held = []

    def peek(x):
        for _ in range(100):
            held.append(client.chat.completions.create(**ASK, stream=True))

    result = df.run(peek, budget=df.Budget(tokens=20))
    assert (result.stop_reason, result.tokens, len(held)) == ("tokens", 20, 5)
    for stream in held:
        stream.close()


def test_a_model_with_no_price_fails_a_budget_of_cost(client, server, store):
    def agent(x):
        for _ in range(3):
            with suppress(Exception):
                client.chat.completions.create(**{**ASK, "model": "homemade"})

    p = df.Step(agent, retries=3)
    with pytest.raises(df.RunError, match="'homemade' has no known price"):
        df.run(p, budget=THREE, store=store, run_id="r")
    assert len(server.requests) == 1
    assert df.run(p, budget=df.Budget(tokens=150_000)).tokens == 200_000
    df.metered(client, prices={"homemade": (1, 1)})
    assert df.resume(p, "r", store=store).cost == pytest.approx(0.3)


@df.flow
def metered_after(options):
    client = df.metered(df.resource(openai.OpenAI, **options))
    df.ask("Go?")
    return client.chat.completions.create(**ASK).id


@df.flow
def metered_within(options):
    client = df.resource(lambda: df.metered(openai.OpenAI(**options)))
    df.ask("Go?")
    return client.chat.completions.create(**ASK).id


@df.flow
def metered_as_a_factory(options):
    client = df.resource(df.metered, df.resource(openai.OpenAI, **options))
    df.ask("Go?")
    return client.chat.completions.create(**ASK).id


@df.flow
def metered_copy(options):
    client = df.metered(df.resource(lambda: openai.OpenAI(**options))).with_options(timeout=5)
    df.ask("Go?")
    return client.chat.completions.create(**ASK).id


@pytest.mark.parametrize("p", [metered_after, metered_within, metered_as_a_factory, metered_copy])
def test_a_resource_is_still_metered_after_a_resume(p, server, store):
    assert df.resume(p, df.run(p, server.options, store=store), answer=None).cost == pytest.approx(PRICE)


def test_a_metered_resource_is_made_again_in_a_new_process(server, store):
    paused = df.run(metered_after, server.options, store=store)
    script = f"""
import dataflow as df
from tests.runtime.metering.test_clients import metered_after
assert df.resume(metered_after, {paused.id!r}, store={str(store)!r}, answer=None).tokens == 100_000
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_operators_of_a_batch_may_hold_a_client(client):
    class Agent:
        def __init__(self):
            self.client = client

        def __call__(self, x):
            return self.client.chat.completions.create(**ASK).id

    assert [run.tokens for run in df.run_many(Agent(), [1, 2], progress=False)] == [100_000] * 2


def test_wrong_arguments_are_named(client):
    with pytest.raises(df.PipelineTypeError, match="takes a client"):
        df.metered(openai.OpenAI)
    with pytest.raises(df.PipelineTypeError, match="prices must be"):
        df.metered(client, prices={"m": 1})
