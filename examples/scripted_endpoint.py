"""An OpenAI client for the examples that hold one themselves.

With OPENAI_BASE_URL or OPENAI_MODEL set it talks to that model. With neither it talks to an endpoint on this machine,
which fails its first request, then asks for one refund, and then reports what the tool said.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

from openai import OpenAI

REFUND = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": "A17"}'}}


def connect() -> OpenAI:
    """Return a client that leaves retries to its caller."""
    endpoint, key = os.environ.get("OPENAI_BASE_URL"), os.environ.get("OPENAI_API_KEY")
    if not endpoint and not os.environ.get("OPENAI_MODEL"):
        print("These answers come from a scripted model. Set OPENAI_BASE_URL to use a real one.", file=sys.stderr)
        server = _Server(("127.0.0.1", 0), _Handler)
        Thread(target=server.serve_forever, daemon=True).start()
        endpoint, key = f"http://127.0.0.1:{server.server_port}/v1", None
    return OpenAI(base_url=endpoint or None, api_key=key or "unused", max_retries=0)


def model_of(client: OpenAI) -> str:
    """Return the model that is chosen, or else the first that the endpoint lists."""
    return os.environ.get("OPENAI_MODEL") or client.models.list().data[0].id


class _Server(HTTPServer):
    has_failed = False


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(200, {"object": "list", "data": [{"id": "scripted"}]})

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        if not self.server.has_failed:
            self.server.has_failed = True
            self.answer(503, {"error": {"message": "The model is overloaded."}})
            return
        reply = {"content": last["content"]} if last["role"] == "tool" else {"tool_calls": [REFUND]}
        self.answer(200, {"choices": [{"index": 0, "message": {"role": "assistant", **reply}}]})

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
