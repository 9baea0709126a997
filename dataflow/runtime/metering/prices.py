"""The tokens and the price of a request, by the table that genai-prices ships with. Nothing is downloaded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dataflow.errors import PipelineTypeError
from dataflow.runtime.budget import require_amount

# By model, the price of a million input tokens and of a million output tokens.
Rates = dict[str, tuple[float, float]]


def require_rates(prices: object) -> Rates:
    if prices is None:
        return {}
    if not isinstance(prices, Mapping) or not all(
        isinstance(model, str) and isinstance(pair, tuple | list) and len(pair) == 2 for model, pair in prices.items()
    ):
        raise PipelineTypeError(f"prices must be {{model: (input, output)}}, for a million tokens each, not {prices!r}")
    for model, pair in prices.items():
        for price in pair:
            require_amount(price, f"the price of {model!r}")
    return {model: (float(pair[0]), float(pair[1])) for model, pair in prices.items()}


class Pricing(NamedTuple):
    """`sdk` is "openai" or "anthropic", and `rates` are the user's own."""

    sdk: str
    rates: Rates

    def price(
        self, told: dict[str, Any], models: Sequence[str], url: str, guessed_input: int, guessed_output: int
    ) -> tuple[int, float | None]:
        """Return the tokens, and the cost if any of `models` has a price.

        `told` is the server's usage, if it gave any; `guessed_output` came after that.
        """
        import genai_prices

        usage = self._usage(told) or genai_prices.Usage(input_tokens=guessed_input, output_tokens=0)
        if guessed_output:
            usage += genai_prices.Usage(output_tokens=guessed_output)
        read, written = int(usage.input_tokens or 0), int(usage.output_tokens or 0)
        for model in models:
            if model in self.rates:
                return read + written, (read * self.rates[model][0] + written * self.rates[model][1]) / 1e6
        # An address that is not known may be that of a proxy, and the model's name then tells whose it is.
        providers: list[dict[str, Any]] = [{"provider_api_url": url}, {}, {"provider_id": self.sdk}]
        for model in models:
            for provider in providers:
                with suppress(LookupError, ValueError):
                    return read + written, float(genai_prices.calc_price(usage, model, **provider).total_price)
        return read + written, None

    def _usage(self, told: dict[str, Any]) -> Any:
        import genai_prices

        for flavor in ("default", "chat") if self.sdk == "anthropic" else ("chat", "responses", "embeddings"):
            with suppress(ValueError):
                return genai_prices.extract_usage({"usage": told}, provider_id=self.sdk, api_flavor=flavor).usage
        return None
