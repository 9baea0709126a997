"""Name the code of a function that was defined inside another, so that it is found after an edit to its body."""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType
from typing import Any

from dataflow.graph.callees import Compiled
from dataflow.runtime.flows.activation import routine_of


def namesakes(maker: Any, qualified_name: str) -> list[CodeType]:
    """Return the code of each function of a name that a function or a flow defines, at any depth, in source order."""
    found = list(routine_of(maker).nested if isinstance(maker, Compiled) else inner_code(maker.__code__))
    for code in found:
        found += inner_code(code)
    # Python compiles a `finally` clause twice over.
    return list(dict.fromkeys(code for code in found if code.co_qualname == qualified_name))


def inner_code(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))
