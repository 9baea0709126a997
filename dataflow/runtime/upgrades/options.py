"""What a user says about an upgrade."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from dataflow.errors import PipelineTypeError
from dataflow.runtime.state.program import is_async


@dataclass(frozen=True)
class Upgrade:
    """How a run goes on under changed code.

    Attributes:
        renamed: `{old: new}` for operators, guards, asks, steps, forks, loops and functions; or for the ids of nodes.
        migrate: Takes `x`, which in a flow is the dict of live locals, and returns what the new code goes on with.
    """

    renamed: Mapping[str, str] = field(default_factory=dict)
    migrate: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        renamed = {} if self.renamed is None else self.renamed
        if not isinstance(renamed, Mapping) or not all(isinstance(n, str) for pair in renamed.items() for n in pair):
            raise PipelineTypeError(f"Upgrade: renamed must map names to names, {{'old': 'new'}}, not {renamed!r}")
        object.__setattr__(self, "renamed", dict(renamed))
        if self.migrate is not None and (not callable(self.migrate) or is_async(self.migrate)):
            raise PipelineTypeError(f"Upgrade: migrate must be a sync function of x, not {self.migrate!r}")


def as_upgrade(given: object) -> Upgrade | None:
    """Return `upgrade=` checked."""
    if given is None or isinstance(given, bool):
        return Upgrade() if given else None
    if not isinstance(given, Upgrade):
        raise PipelineTypeError(f"upgrade must be True or a dataflow.Upgrade(renamed=, migrate=), not {given!r}")
    return given


def migration_name(func: Any) -> str:
    """Return what a run remembers a migration by: its name, `~`, and a digest of its code.

    Lambdas have only their code to tell them apart, and partials their arguments.
    """
    given: list[Any] = []
    while isinstance(func, partial):
        func, given = func.func, [*given, *func.args, *func.keywords.values()]
    name: str = getattr(func, "__qualname__", type(func).__qualname__)
    code = getattr(func, "__code__", None)
    digest = "" if code is None else _digest(code.co_code, [*code.co_names, *code.co_consts])
    return f"{name}{digest * name.endswith('<lambda>')}{_digest(b'', given) * bool(given)}~{digest}"


def _digest(data: bytes, values: list[Any]) -> str:
    return f"{zlib.crc32(data + ascii([one for one in values if isinstance(one, str | int | float)]).encode()):08x}"
