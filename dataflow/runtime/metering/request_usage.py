"""What one request has used, as far as that is known, and how much of it the run has been told."""

from __future__ import annotations

import re
import threading
from typing import Any
from urllib.parse import unquote

from dataflow.errors import RunError
from dataflow.runtime.executor.execution import Execution
from dataflow.runtime.metering.prices import Pricing
from dataflow.runtime.state.tokens import Token

_CHARACTERS_A_TOKEN = 4
# Where a request or a response has images, sound or files, whose length says nothing of their tokens.
_MEDIA = frozenset({"data", "url", "image_url", "file_data", "result", "signature", "encrypted_content"})
_MODEL_IN_URL = re.compile(r"/(?:deployments|models?)/([^/?]+?)(?::\w*[pP]redict|/|$)")


class RequestUsage:
    """Where the server does not tell the usage, as in a stream that is left early, it is estimated from the text."""

    def __init__(self, execution: Execution, token: Token, pricing: Pricing, url: str, body: dict[str, Any]) -> None:
        self.asks_for_stream = bool(body.get("stream"))
        self._execution, self._token = execution, token
        self._pricing, self._url, self._body = pricing, url, body
        in_url = _MODEL_IN_URL.search(url)
        self._models = [name for name in (body.get("model"), in_url and unquote(in_url[1])) if isinstance(name, str)]
        self._usage: dict[str, Any] = {}
        self._characters = 0  # Of output since the usage was told.
        self._cost, self._tokens = 0.0, 0
        self._is_open = False
        self._lock = threading.RLock()

    def read_response(self, response: dict[str, Any]) -> None:
        output = next((response[key] for key in ("choices", "output", "content") if key in response), None)
        self._characters = _length(output)
        if self._note(response) or (output is not None and self._models):
            self.flush()

    def read_event(self, event: dict[str, Any]) -> None:
        self._characters += _length(event.get("delta")) + _length(event.get("choices"))
        inner = event.get("message") or event.get("response")
        if self._note(inner if isinstance(inner, dict) else event):
            self.flush()
        elif self._characters:
            self.keep_open()

    def keep_open(self) -> None:
        """Have what is known so far counted even if the response is never read to its end."""
        if not self._is_open:
            self._is_open = True
            self._execution.defer(self._token, self._flush_open)

    def flush(self) -> None:
        """Tell the run what has changed since it was last told."""
        if not self._models and not self._usage:
            return
        with self._lock:
            guessed_input = -(-_length(self._body) // _CHARACTERS_A_TOKEN)
            guessed_output = -(-self._characters // _CHARACTERS_A_TOKEN)
            tokens, cost = self._pricing.price(self._usage, self._models, self._url, guessed_input, guessed_output)
            more = (cost or 0.0) - self._cost, tokens - self._tokens
            self._cost, self._tokens = cost or 0.0, tokens
        self._execution.spend(self._token, *more)
        if cost is None:
            model = next(iter(self._models), "MODEL")
            error = RunError(
                f"the model {model!r} has no known price, so the run's budget of cost cannot be kept. Give the prices "
                f"of a million input and output tokens, as in `metered(client, prices={{{model!r}: (2.5, 10)}})`, "
                "or limit `tokens` instead."
            )
            self._execution.spend_unknown(self._token, error)

    def _flush_open(self) -> None:
        self._is_open = False
        self.flush()

    def _note(self, part: dict[str, Any]) -> bool:
        """Return whether a response, or a part of one, tells the usage."""
        if isinstance(model := part.get("model"), str) and model and model not in self._models:
            self._models.insert(0, model)  # The one that answered: a request may name an alias or a deployment.
        usage = part.get("usage")
        if not isinstance(usage, dict) or not usage:
            return False
        self._usage.update({name: count for name, count in usage.items() if count is not None})
        self._characters = 0
        return True


def _length(value: Any) -> int:
    """Return the characters of text in some JSON."""
    if isinstance(value, dict):
        return sum(_length(part) for name, part in value.items() if name not in _MEDIA and name != "type")
    if isinstance(value, list):
        return sum(map(_length, value))
    return len(value) if isinstance(value, str) else 0
