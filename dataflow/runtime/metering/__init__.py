"""Hold the requests of OpenAI's and Anthropic's clients to the budget. Start at `clients`.

`clients` hooks their HTTP, `request_usage` follows one request, `sse` reads it from a stream, and `prices` prices it.
"""
