"""Print the manual's page on the table: `python -m dataflow.analysis.frameworks.manual`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from dataflow.analysis import limits
from dataflow.analysis.frameworks import schema
from dataflow.analysis.frameworks.schema import Library, Limit, Row
from dataflow.analysis.frameworks.table import LIBRARIES

_WIDTH = 120
_OPENING = f"""\
# Frameworks and retries

<!-- Made by `make docs` from dataflow/analysis/frameworks/table.py. -->

What each library's own loop does by default, and how to cap it. [Checking](checking.md#loops-that-libraries-run) says
how the settings are read. A default of {limits.NO_REAL_CAP:,} or more counts as no cap.

| Library | Call | By default | To cap it |
|---|---|---|---|"""
_KEY = """
Below is all that each row says, by the release whose source was read. Of several caps, the first to be met ends the
loop. One with no default is off until it is set. `a.b` is the field or key `b` of the argument `a`, and `self` is the
object whose method is called.
"""
_KINDS = {"count": "", "clock": ", a clock", "budget": ", a budget"}
_FIXED = {
    "count": "some number",
    "none": "no cap",
    "unknown": "not known",
    "person": "a person decides",
    "unlisted": "no loop of its own",
}


def page() -> str:
    told: list[object] = []
    summary = [_summary(library, row) for library in LIBRARIES for row in library.rows if _default(row.cap) != 0]
    return "\n".join([_OPENING, *summary, _KEY, *(part for library in LIBRARIES for part in _section(library, told))])


def _summary(library: Library, row: Row) -> str:
    passes = _default(row.cap)
    default = "No cap" if passes is None else f"{passes:,} {row.unit}"
    fix = f"`{row.example}`" if row.fix else row.advice[0].upper() + row.advice[1:]
    return f"| {library.distribution} | `{row.calls.split()[0]}` | {default} | {fix} |"


def _default(limit: Limit | int | None) -> int | None:
    """Return the passes that the newest release allows where nothing is set: 0 if it is then no loop of its own."""
    match limit:
        case int():
            return limit
        case schema.Setting(kind="count"):
            return _default(limit.default)
        case schema.EachRun() | schema.Elsewhere():
            return _default(limit.setting)
        case schema.FirstMet():
            return min((found for one in limit.limits if (found := _default(one)) is not None), default=None)
        case schema.Policy(path="self"):
            return min(filter(None, (_default(one) for one in limit.classes.values())), default=None)
        case schema.Policy():
            return _default(limit.default)
        case schema.When():
            return _default(limit.then if limit.default in limit.values else limit.otherwise)
        case schema.Since():
            return _default(limit.then)
        case schema.Default():
            return limit.passes
    return 0 if limit == schema.Fixed("unlisted") else None


def _section(library: Library, told: list[object]) -> Iterator[str]:
    yield f"## {library.distribution} {library.release}\n"
    for row in library.rows:
        yield _filled(f"{_names(row.calls.split())}: {row.unit}.") + "\n"
        yield "\n".join(_facts(row, told)) + "\n"


def _facts(row: Row, told: list[object]) -> Iterator[str]:
    """`told` has the long limits that earlier rows have spelt out."""
    for limit in row.cap.limits if isinstance(row.cap, schema.FirstMet) else [row.cap]:
        if isinstance(limit, schema.Policy | schema.When) and (key := getattr(limit, "classes", limit)) in told:
            yield _item(f"`{limit.path}`, as above", 0)
            continue
        told += [key] if isinstance(limit, schema.Policy | schema.When) else []
        yield from _items(limit, 0)
    if row.look_alikes:
        said = "; ".join(f"`{path}` {effect}" for path, effect in row.look_alikes.items())
        yield _item(f"**Not a cap:** {said}.", 0)
    if row.at_the_cap:
        yield _item(f"**At the cap:** {row.at_the_cap}.", 0)


def _items(limit: Limit, depth: int, opening: str = "", within: tuple[object, ...] = ()) -> Iterator[str]:
    """Yield the items of a nested list that says what a limit is."""
    match limit:
        case schema.FirstMet():
            yield from [_item(opening.rstrip(), depth)] if opening else ()
            for one in limit.limits:
                yield from _items(one, depth + bool(opening), within=within)
        case schema.Setting():
            yield from _setting(limit, depth, opening)
        case schema.EachRun():
            rebound = f" or of `{limit.rebind}`" if limit.rebind else ""
            yield from _setting(limit.setting, depth, opening, f" of each run{rebound}")
        case schema.Elsewhere():
            condition = f", if {limit.condition}" if limit.condition else ""
            yield from _setting(limit.setting, depth, opening, f", wherever it is set{condition}")
        case schema.Policy() if limit.classes in within:
            yield _item(f"{opening}{'each' if limit.needs_all else 'any'} of its arguments", depth)
        case schema.Policy():
            yield _item(f"{opening}`{limit.path}`, by its class:", depth)
            groups: dict[int, list[str]] = {}
            for name, one in limit.classes.items():
                groups.setdefault(id(one), []).append(name)
            for names in groups.values():
                yield from _items(limit.classes[names[0]], depth + 1, f"{_names(names)}: ", (*within, limit.classes))
        case schema.When():
            values = " or ".join(f"`{value!r}`" for value in limit.values)
            yield _item(f"{opening}by `{limit.path}`, which is `{limit.default!r}` by default:", depth)
            yield from _items(limit.then, depth + 1, f"{values}: ")
            yield from _items(limit.otherwise, depth + 1, "anything else: ")
        case schema.Since():
            yield from [_item(opening.rstrip(), depth)] if opening else ()
            depth += bool(opening)
            yield from _items(limit.then, depth, f"from {limit.distribution} {limit.release}: ")
            yield from _items(limit.before or schema.Fixed("unknown"), depth, "before that: ")
        case schema.Default():
            yield _item(f"{opening}{limit.passes:,}", depth)
        case schema.Fixed():
            yield _item(f"{opening}{_FIXED[limit.kind]}{f' ({limit.reason})' if limit.reason else ''}", depth)


def _setting(setting: schema.Setting, depth: int, opening: str, where: str = "") -> Iterator[str]:
    text = f"{opening}`{setting.path}`{_KINDS[setting.kind]}{where}"
    off = [word for word, meaning in (("`None`", setting.none), ("0 or less", setting.zero)) if meaning == "off"]
    text += f". Off: {', '.join(off)}" if off else ""
    if isinstance(setting.default, int):
        yield _item(f"{text}. Default: {setting.default:,}.", depth)
    elif setting.default is None:
        yield _item(text, depth)
    else:
        yield from _items(setting.default, depth, f"{text}. Without it: ")


def _names(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _item(text: str, depth: int) -> str:
    return _filled(text, "  " * depth + "- ")


def _filled(text: str, bullet: str = "") -> str:
    indent = " " * len(bullet)
    return textwrap.fill(text, _WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False)


if __name__ == "__main__":
    print(page(), end="")
