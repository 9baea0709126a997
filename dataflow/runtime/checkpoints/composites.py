"""Describe the values that have no stored form, and that are put together from others."""

from __future__ import annotations

import itertools
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, get_args, get_origin

from dataflow.graph.callees import Compiled
from dataflow.graph.shapes import Structured
from dataflow.runtime.flows.addresses import attribute
from dataflow.runtime.flows.blocks import Block, Cursor, Pending, sequence_of
from dataflow.runtime.flows.closures import namesakes
from dataflow.runtime.flows.descriptions import Parts
from dataflow.store.values.classes import loaded

_RANGE_ITERATOR: Any = type(iter(range(0)))


def name_of(value: Any) -> str | None:
    """Return the name by which `named` finds a function, if it has one. A script goes by that of its file."""
    module = value.__module__
    if _unwrapped(loaded(f"{module}:{value.__qualname__}")) is not value:
        return None
    return f"{_importable(module)}:{value.__qualname__}"


def named(name: str) -> Any:
    """Return what is loaded under a name, in a module or in the script of that name; or else nothing."""
    module, _, path = name.partition(":")
    others = (one for one in list(sys.modules) if _importable(one).rpartition(".")[2] == module.rpartition(".")[2])
    found = (loaded(f"{one}:{path}") for one in itertools.chain([module], others if module not in sys.modules else ()))
    return next((_unwrapped(one) for one in found if one is not None), None)


def _importable(module: str) -> str:
    path = getattr(sys.modules.get(module), "__file__", None) if module == "__main__" else None
    return module if path is None else Path(path).stem


def _unwrapped(member: Any) -> Any:
    return member.__func__ if type(member) is staticmethod else member


def describe_block(block: Block) -> Parts:
    if type(block) is Pending:
        return ["pending", block.why, block.value, block.name]
    if type(block) is Cursor and type(block.value) is _RANGE_ITERATOR:  # The commonest, so it has the least parts.
        _, (numbers,), index = block.value.__reduce__()
        left = numbers[index:]
        return ["range", left.start, left.stop, left.step, block.line]
    return ["cursor" if type(block) is Cursor else "subject", block.value, block.line]


def describe_composite(value: Any) -> Parts | None:
    """Describe an object that is put together from others."""
    kind = type(value)
    if kind is partial:
        return ["partial", value.func, value.args, value.keywords]
    if kind is re.Match:
        again = value.re.match(value.string, value.start(), value.endpos)
        is_same = again is not None and again.regs == value.regs
        return ["match", value.re, value.string, value.start(), value.endpos] if is_same else None
    if isinstance(value, logging.Logger):
        return ["logger", None if value is logging.root else value.name]
    if isinstance(value, Structured):  # Its parameters are its public attributes, unless it was wired afterwards.
        settings = dict(vars(value))
        position = settings.pop("_position", None)
        is_public = not any(name.startswith("_") for name in settings)
        return ["pipeline", kind, position and tuple(position), settings] if is_public else None
    if kind is MethodType:
        owner = value.__self__
        for base in (*type(owner).__mro__, *(owner.__mro__ if isinstance(owner, type) else ())):
            for name, member in vars(base).items():
                if value.__func__ is (member.__func__ if type(member) is classmethod else member):
                    return ["method", owner, base.__qualname__, name]
    if kind in (MethodType, BuiltinMethodType) and type(value.__self__) not in (ModuleType, type(None)):
        return ["method", value.__self__, None, value.__name__]
    if kind is itertools.count:  # It alone cannot be asked where it stands, from Python 3.14 on.
        numbers = repr(value).removeprefix("count(").removesuffix(")").split(", ")
        with suppress(ValueError):
            return ["count", *[float(number) if "." in number else int(number) for number in numbers]]
    elif isinstance(value, Iterator) and kind.__module__ in ("builtins", "collections", "_collections"):
        with suppress(TypeError):
            reduced: Any = value.__reduce__()
            maker, arguments, *state = reduced
            return ["iterator", maker.__name__, [*map(sequence_of, arguments)], state]
    elif (origin := get_origin(value)) is not None:
        return ["subscript", origin, get_args(value)]
    elif kind.__module__ == "typing" and loaded(name := f"typing:{attribute(value, '_name')}") is value:
        return ["name", name]
    return None


def describe_helpers_closure(value: Any) -> Parts | None:
    if type(value) is not FunctionType or ".<locals>." not in value.__code__.co_qualname:
        return None
    name = f"{value.__globals__.get('__name__')}:{value.__code__.co_qualname.partition('.<locals>.')[0]}"
    maker = named(name)
    return describe_closure(value, maker, ["helper", maker]) if isinstance(maker, FunctionType | Compiled) else None


def describe_closure(func: FunctionType, maker: Any, home: Parts) -> Parts | None:
    code = func.__code__
    same_name = namesakes(maker, code.co_qualname)
    if code not in same_name:
        return None
    cells = dict(zip(code.co_freevars, func.__closure__ or (), strict=True))
    names = [func.__name__, func.__qualname__, func.__doc__]
    rest = [func.__defaults__, func.__kwdefaults__, dict(func.__annotations__), dict(vars(func))]
    return ["closure", *home, code.co_qualname, same_name.index(code), len(same_name), cells, *names, *rest]
