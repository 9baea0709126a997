"""`metered`: hook a client where its requests leave, so that no method, retry or subclass has a way round."""

from __future__ import annotations

import json
import reprlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from dataflow.errors import PipelineTypeError, require_extra
from dataflow.runtime.executor.context import CURRENT, resources_in_reach
from dataflow.runtime.executor.execution import Caller
from dataflow.runtime.flows.resources import Recipe
from dataflow.runtime.metering.prices import Pricing, Rates, require_rates
from dataflow.runtime.metering.request_usage import RequestUsage
from dataflow.runtime.metering.sse import UsageReader

Client = TypeVar("Client")

_HIDES_USAGE = "dataflow.hides_usage"


def metered(client: Client, *, prices: Mapping[str, tuple[float, float]] | None = None) -> Client:
    """Have an OpenAI or Anthropic client test the budget before each request, and report its tokens and cost.

    The client itself is changed, and returned. Outside a run it works as before.

    Args:
        prices: By model, the price of a million input tokens and of a million output tokens. These come before
            those of genai-prices.
    """
    packages = {base.__module__.partition(".")[0] for base in type(client).__mro__}
    sdk = next((name for name in ("anthropic", "openai") if name in packages), None)
    held: Any = client
    if sdk is None or not hasattr(getattr(client, "_client", None), "build_request"):
        raise PipelineTypeError(
            f"metered() takes a client of OpenAI's or Anthropic's, such as `OpenAI()`, not {reprlib.repr(client)}. "
            "Report other spending with `dataflow.context().spend(cost, tokens=n)`."
        )
    require_extra("genai_prices", "metered", "a metered client")
    http = held._client
    earlier = http._pricing.rates if isinstance(http, _Hook) else {}
    rates = {**earlier, **require_rates(prices)}
    held._client = _hooked(http._plain if isinstance(http, _Hook) else http, Pricing(sdk, rates))
    # A copy may be given another HTTP client, or make its own.
    held.copy = held.with_options = partial(_metered_copy, client, rates)
    for resources in resources_in_reach():
        if (recipe := resources.recipes.get(id(client))) is not None:
            resources.add(
                client, Recipe(_remade, (recipe.factory, recipe.args, recipe.kwargs, rates), {}, recipe.cells)
            )
    return client


def _metered_copy(client: Any, rates: Rates, /, **options: Any) -> Any:
    made = metered(type(client).copy(client, **options), prices=rates)
    for resources in resources_in_reach():
        if id(client) in resources.recipes:  # The copy of a resource is one too.
            resources.add(made, Recipe(_metered_copy, (client, rates), options))
    return made


def _remade(factory: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], rates: Rates) -> Any:
    """Make a flow's resource again that was metered after it was made. Stored runs name this function."""
    return metered(factory(*args, **kwargs), prices=rates)


class _Hook:
    """Mixed into the class of an HTTP client. It shares the state of the `_plain` one, which others may be using."""

    _plain: Any
    _pricing: Pricing

    def build_request(self, method: str, url: Any, **options: Any) -> Any:
        """A streamed completion tells its usage only if it is asked to. That must be before the request is signed."""
        is_completion = str(url).partition("?")[0].endswith("/completions")
        if is_completion and _step() is not None:
            body = options.get("json") or _parsed(options.get("content"))
            given = body.get("stream_options") or {}
            if body.get("stream") and not given.get("include_usage"):
                body = {**body, "stream_options": {**given, "include_usage": True}}
                options.update(json=None, content=json.dumps(body).encode())
                options["extensions"] = {**(options.get("extensions") or {}), _HIDES_USAGE: True}
        return self._plain.build_request(method, url, **options)

    def __del__(self) -> None:
        """The plain client closes the connections, when nothing else has a use for it."""

    def _open_usage(self, request: Any) -> RequestUsage | None:
        if (step := _step()) is None:
            return None
        step[0].require_budget(step[1])
        if request.method != "POST":  # To fetch an earlier response, with its usage, costs nothing.
            return None
        is_json = "json" in request.headers.get("content-type", "")
        body = _parsed(getattr(request, "_content", None)) if is_json else {}
        return RequestUsage(*step, self._pricing, str(request.url), body)


class _SyncHook(_Hook):
    def send(self, request: Any, **options: Any) -> Any:
        usage = self._open_usage(request)
        response = self._plain.send(request, **options)
        if usage is None or not response.is_success:
            return response
        if _is_stream(usage, response):
            reader = UsageReader(usage, hides_usage=_HIDES_USAGE in request.extensions)
            response.iter_bytes = partial(_read, response.iter_bytes, reader)
        elif _is_json(response):
            try:
                usage.read_response(_parsed(response.read()))
            finally:
                response.close()
        return response


class _AsyncHook(_Hook):
    async def send(self, request: Any, **options: Any) -> Any:
        usage = self._open_usage(request)
        response = await self._plain.send(request, **options)
        if usage is None or not response.is_success:
            return response
        if _is_stream(usage, response):
            reader = UsageReader(usage, hides_usage=_HIDES_USAGE in request.extensions)
            response.aiter_bytes = partial(_aread, response.aiter_bytes, reader)
        elif _is_json(response):
            try:
                usage.read_response(_parsed(await response.aread()))
            finally:
                await response.aclose()
        return response


def _hooked(http: Any, pricing: Pricing) -> Any:
    kind: Any = type(http)
    hooked: Any = object.__new__(_hooked_class(kind))
    hooked.__dict__, hooked._plain, hooked._pricing = http.__dict__, http, pricing
    return hooked


@cache
def _hooked_class(kind: Any) -> type:
    """The SDKs insist on a client of their own HTTP library, which differs between their releases."""
    hook = _AsyncHook if iscoroutinefunction(kind.send) else _SyncHook
    return type(f"Metered{kind.__name__}", (hook, kind), {"__slots__": ("_plain", "_pricing")})


def _step() -> Caller | None:
    """Return the execution and the token that the running code answers to, if it is in a run."""
    current = CURRENT.get(None)
    return current if current is not None and current[0].chain(current[1]) else None


def _parsed(content: object) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(content, bytes | str) and isinstance(found := json.loads(content), dict):
            return found
    return {}


def _is_json(response: Any) -> bool:
    return "json" in response.headers.get("content-type", "json")


def _is_stream(usage: RequestUsage, response: Any) -> bool:
    kind = response.headers.get("content-type", "")
    return "event-stream" in kind or "eventstream" in kind or (usage.asks_for_stream and "json" not in kind)


def _read(chunks: Callable[..., Iterator[bytes]], reader: UsageReader, *args: Any, **options: Any) -> Iterator[bytes]:
    try:
        for chunk in chunks(*args, **options):
            yield from reader.feed(chunk)
        yield from reader.finish()
    finally:
        reader.usage.flush()


async def _aread(chunks: Callable[..., Any], reader: UsageReader, *args: Any, **options: Any) -> AsyncIterator[bytes]:
    source = chunks(*args, **options)
    try:
        async for chunk in source:
            for part in reader.feed(chunk):
                yield part
        for part in reader.finish():
            yield part
    finally:
        reader.usage.flush()
        await source.aclose()
