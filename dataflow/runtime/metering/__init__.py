"""Hold the requests of OpenAI's and Anthropic's clients to the budget. Start at `clients`.

`clients` hooks their HTTP, `bills` follows one request's usage, `sse` reads it from a stream, and `prices` prices it.
"""
