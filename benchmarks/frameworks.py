"""Hold the table of caps to the real libraries, each run against a model on 127.0.0.1 that always asks for a tool.

python benchmarks/frameworks.py [PROGRAM...]

`make frameworks` installs the libraries and runs this. The exit status is 1 if a run makes more requests than its
bound or its ceiling, or if one that is said to have no cap stops before the model gives in.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from measuring import table

import dataflow

PATIENCE = 120  # Requests, after which the model answers. It is above every default that counts as a cap.
QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}

TOOL = '''
def look() -> str:
    """Look again."""
    return "nothing"
'''
LANGCHAIN = f"""
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent
{TOOL}
model = ChatOpenAI(model="m", use_responses_api=False)
task = {{"messages": [("user", "go")]}}
"""
PYDANTIC = f"""
from pydantic_ai import Agent, UsageLimits
{TOOL}
agent = Agent("openai-chat:m", tools=[look])
"""
OPENAI = f"""
from agents import Agent, Runner, function_tool, set_default_openai_api
{TOOL}
set_default_openai_api("chat_completions")
agent = Agent(name="a", model="m", tools=[function_tool(look)])
"""
ANTHROPIC = f"""
from anthropic import Anthropic, beta_tool
{TOOL}
client = Anthropic()
task = {{"model": "m", "max_tokens": 9, "tools": [beta_tool(look)], "messages": [{{"role": "user", "content": "go"}}]}}
"""
RETRY = """
import backoff, openai, tenacity

client = openai.OpenAI()

@{}
def ask():
    if client.chat.completions.create(model="m", messages=[]).choices[0].message.tool_calls:
        raise ValueError

ask()
"""
BACKOFF = "backoff.on_exception(backoff.constant, ValueError, interval=0, {})"


def middleware(given):
    imports = "from langchain.agents import middleware"
    return f"{imports}{LANGCHAIN}create_agent(model, [look], middleware=[middleware.{given}]).invoke(task)"


PROGRAMS = {
    "tenacity, bare": RETRY.format("tenacity.retry"),
    "tenacity, attempts": RETRY.format("tenacity.retry(stop=tenacity.stop_after_attempt(4))"),
    "tenacity, `&`": RETRY.format("tenacity.retry(stop=tenacity.stop_after_attempt(4) & tenacity.stop_never)"),
    "backoff, tries": RETRY.format(BACKOFF.format("max_tries=3")),
    "backoff, 0 tries": RETRY.format(BACKOFF.format("max_tries=0")),
    "langchain, default": f"{LANGCHAIN}create_agent(model, [look]).invoke(task)",
    "langchain, limit": f"{LANGCHAIN}create_agent(model, [look]).invoke(task, {{'recursion_limit': 20}})",
    "langchain, limit misplaced": f"{LANGCHAIN}create_agent(model, [look]).invoke(task, recursion_limit=20)",
    "langchain, `with_config`": f"{LANGCHAIN}create_agent(model, [look]).with_config(recursion_limit=8).invoke(task)",
    "langchain, overridden": f"{LANGCHAIN}agent = create_agent(model, [look]).with_config(recursion_limit=8)\n"
    "agent.invoke(task, {'recursion_limit': 60})",
    "langchain, model calls": middleware("ModelCallLimitMiddleware(run_limit=5)"),
    "langchain, tool calls": middleware("ToolCallLimitMiddleware(run_limit=5)"),
    "langchain, tool calls that end it": middleware("ToolCallLimitMiddleware(run_limit=5, exit_behavior='end')"),
    "langgraph, default": f"{LANGCHAIN}create_react_agent(model, [look]).invoke(task)",
    "pydantic-ai, default": f"{PYDANTIC}agent.run_sync('go')",
    "pydantic-ai, limit": f"{PYDANTIC}agent.run_sync('go', usage_limits=UsageLimits(request_limit=7))",
    "pydantic-ai, off": f"{PYDANTIC}agent.run_sync('go', usage_limits=UsageLimits(request_limit=None))",
    "anthropic, default": f"{ANTHROPIC}client.beta.messages.tool_runner(**task).until_done()",
    "anthropic, limit": f"{ANTHROPIC}client.beta.messages.tool_runner(max_iterations=6, **task).until_done()",
    "openai-agents, default": f"{OPENAI}Runner.run_sync(agent, 'go')",
    "openai-agents, off": f"{OPENAI}Runner.run_sync(agent, 'go', max_turns=None)",
}


class StubbornModel(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests += 1
        reply = as_anthropic if "/messages" in self.path else as_openai
        body = json.dumps(reply(f"call{self.server.requests}", self.server.requests >= PATIENCE)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def as_openai(name, is_done):
    call = {"id": name, "type": "function", "function": {"name": "look", "arguments": "{}"}}
    message = {"role": "assistant", **({"content": "done"} if is_done else {"content": None, "tool_calls": [call]})}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if is_done else "tool_calls"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return {"id": name, "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}


def as_anthropic(name, is_done):
    block = (
        {"type": "text", "text": "done"} if is_done else {"type": "tool_use", "id": name, "name": "look", "input": {}}
    )
    reply = {"id": name, "type": "message", "role": "assistant", "model": "m", "content": [block]}
    return reply | {
        "stop_reason": "end_turn" if is_done else "tool_use",
        "usage": {"input_tokens": 1, "output_tokens": 1},
    }


def requests_made(path):
    """Run a program with none of the caller's keys, proxies or tracing, and return its requests and its last words."""
    with HTTPServer(("127.0.0.1", 0), StubbornModel) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ} | QUIET
        environment |= {"OPENAI_BASE_URL": f"{address}/v1", "OPENAI_API_KEY": "none", "HOME": str(path.parent)}
        environment |= {"ANTHROPIC_BASE_URL": address, "ANTHROPIC_API_KEY": "none"}
        done = subprocess.run([sys.executable, path], env=environment, capture_output=True, text=True, timeout=600)
        server.shutdown()
        return server.requests, done.stderr.strip().rpartition("\n")[2]


def trial(title):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.py")
        path.write_text(PROGRAMS[title])
        report = dataflow.check(path, cache=False)
        made, last_words = requests_made(path)
    (loop,) = report.loops
    ceiling = next((one.calls for one in report.ceilings if one.function == "<module>"), None)
    if loop.verdict == "bounded":
        holds = 1 < made <= min(loop.bound, loop.bound if ceiling is None else ceiling)
    else:
        holds = loop.verdict == "unbounded" and ceiling is None and made == PATIENCE
    return [title, loop.verdict, loop.bound or "", ceiling or "", made, "yes" if holds else f"NO: {last_words}"]


def main():
    rows = [trial(title) for title in sys.argv[1:] or PROGRAMS]
    table("Runs against a stubborn model", ["Program", "Verdict", "Bound", "Ceiling", "Requests", "Holds"], rows)
    return any(row[-1] != "yes" for row in rows)


if __name__ == "__main__":
    sys.exit(main())
