"""Read a request's usage from its server-sent events, on their way to the SDK."""

from __future__ import annotations

import json
import re
from typing import Any

from dataflow.runtime.metering.request_usage import RequestUsage

_END_OF_EVENT = re.compile(rb"\r\n\r\n|\n\n|\r\r")


class UsageReader:
    """If it `hides_usage`, which the user did not ask for, the SDK gets the events that it would have without."""

    def __init__(self, usage: RequestUsage, *, hides_usage: bool) -> None:
        self.usage = usage
        self._hides_usage = hides_usage
        self._unread = b""
        self._held: list[bytes] = []
        usage.keep_open()

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the bytes to hand on now."""
        self._unread += chunk
        ready, start = [], 0
        for end in _END_OF_EVENT.finditer(self._unread):
            ready += self._take(self._unread[start : end.end()])
            start = end.end()
        self._unread = self._unread[start:]
        return ready if self._hides_usage else [chunk]

    def finish(self) -> list[bytes]:
        ready = self._take(self._unread) + self._held
        self._unread, self._held = b"", []
        return ready if self._hides_usage else []

    def _take(self, raw: bytes) -> list[bytes]:
        event = _data(raw)
        self.usage.read_event(event)
        if not self._hides_usage:
            return []
        choices = event.get("choices") or []
        ready, self._held = self._held, []
        if "usage" in event:
            if event.pop("usage") and not choices:
                return ready
            raw = b"data: %b\n\n" % json.dumps(event).encode()
        # A loop may break at the last choice, so that waits for the usage that comes after it.
        is_last = any(isinstance(choice, dict) and choice.get("finish_reason") for choice in choices)
        (self._held if is_last else ready).append(raw)
        return ready


def _data(raw: bytes) -> dict[str, Any]:
    try:
        event = json.loads(b"\n".join(line[5:] for line in raw.splitlines() if line.startswith(b"data:")))
    except ValueError:
        return {}
    return event if isinstance(event, dict) else {}
