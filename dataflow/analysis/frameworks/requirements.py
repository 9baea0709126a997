"""Read the newest release that a lock file, a requirements file or `pyproject.toml` allows of each distribution."""

from __future__ import annotations

import codecs
import json
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, Specifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from dataflow.errors import SourceError

# Whether each locks releases. Of two in one folder, the first that names a distribution is taken.
FILES = {
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock"), True),
    **dict.fromkeys(("requirements.txt", "pyproject.toml"), False),
}
# A release, and whether it is itself allowed.
Ceiling = tuple[Version, bool]
Pairs = tuple[tuple[str, str], ...]  # Names with their specifiers.

_INCLUDE = re.compile(r"(?:-[rc]|--requirement|--constraint)[ =]*(\S+)")
_ADDRESS = re.compile(r"[-./\\]|[^ @]*[:/\\]|\S+\.(whl|zip|gz)$")


def read_requirements(path: str, read: Callable[[str], bytes]) -> dict[str, tuple[str, Ceiling | None]]:
    """Return each distribution's specifier as it is to be shown, with its ceiling. Raise `SourceError` if broken."""
    name = os.path.basename(path)
    pairs = _lines(path, read, {path}) if name.endswith(".txt") else _structured(name, read(path))
    found: dict[str, tuple[str, Ceiling | None]] = {}
    for distribution, specifier in pairs:
        try:
            ceiling = min(filter(None, map(_ceiling, SpecifierSet(specifier))), default=None)
        except (InvalidSpecifier, InvalidVersion):
            continue  # Such a version, as a branch's name is, holds nothing back.
        before = found.get(key := canonicalize_name(distribution), ("", None))[1]
        # A lock has a release for each platform, and any may be in use. Requirements must all be met.
        if ceiling is not None and (before is None or (ceiling > before) == FILES.get(name, False)):
            found[key] = specifier.removeprefix("=="), ceiling
    return found


def _ceiling(specifier: Specifier) -> Ceiling | None:
    operator, text = specifier.operator, specifier.version
    if operator == "~=" or (operator == "==" and text.endswith(".*")):
        kept = Version(text.removesuffix(".*")).release[: -1 if operator == "~=" else None]
        return _after(kept), False
    return (Version(text), operator != "<") if operator in ("==", "===", "<=", "<") else None


def _after(release: tuple[int, ...]) -> Version:
    return Version(".".join(map(str, (*release[:-1], release[-1] + 1))))


def _text(data: bytes) -> str:
    """pip reads UTF-16 too, which is what a redirect writes in PowerShell."""
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise SourceError(f"is not valid {error.encoding}: save it as UTF-8") from None


def _lines(path: str, read: Callable[[str], bytes], seen: set[str]) -> Iterator[tuple[str, str]]:
    for number, whole in enumerate(_text(read(path)).splitlines(), 1):
        line = re.sub(r"(^|\s)(#|--hash\b).*|\\$", "", whole).strip()
        if (include := _INCLUDE.match(line)) and "://" not in line:
            other = os.path.normpath(os.path.join(os.path.dirname(path), include[1]))
            try:
                yield from _lines(other, read, seen | {other}) if other not in seen else ()
            except SourceError as error:
                raise SourceError(f"line {number} includes {include[1]}, which {error}") from None
        elif line and not _ADDRESS.match(line) and "${" not in line:
            yield _requirement(line.partition(" --")[0], f"line {number}")


def _requirement(text: str, place: str) -> tuple[str, str]:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise SourceError(f"has {text!r} at {place}, which is no requirement such as `name==1.2`") from None
    return requirement.name, str(requirement.specifier)


@lru_cache(maxsize=8)  # Each file of a project asks, and a lock file may have megabytes.
def _structured(name: str, data: bytes) -> Pairs:
    is_json = name == "Pipfile.lock"
    try:
        table = (json.loads if is_json else tomllib.loads)(_text(data))
    except (ValueError, RecursionError) as error:
        raise SourceError(f"is not valid {'JSON' if is_json else 'TOML'}: {error}") from None
    try:
        if name == "pyproject.toml":
            return tuple(_declared(table))
        if is_json:
            return tuple((key, str(one.get("version", ""))) for key, one in table.get("default", {}).items())
        packages = table.get("packages" if name == "pylock.toml" else "package", [])
        return tuple((str(one["name"]), f"=={one['version']}") for one in packages if "version" in one)
    except (AttributeError, KeyError, TypeError):
        raise SourceError(f"does not list its packages as a {name} does") from None


def _declared(table: dict[str, Any]) -> Iterator[tuple[str, str]]:
    project = table.get("project", {})
    groups = [project.get("dependencies", []), *project.get("optional-dependencies", {}).values()]
    if not all(isinstance(group, list) for group in groups):
        raise TypeError
    yield from (_requirement(text, "`project.dependencies`") for group in groups for text in group)
    for name, given in table.get("tool", {}).get("poetry", {}).get("dependencies", {}).items():
        text = given.get("version", "") if isinstance(given, dict) else given
        yield name, _from_poetry(text) if isinstance(text, str) else ""


def _from_poetry(text: str) -> str:
    """Return a constraint of Poetry's as a standard specifier."""
    if found := re.fullmatch(r"([\^~]) *(\d+(?:\.\d+)*)", text):
        release = Version(found[2]).release
        leading = next((place for place, part in enumerate(release) if part), len(release) - 1)
        return f">={found[2]},<{_after(release[: leading + 1 if found[1] == '^' else 2])}"
    return f"=={text}" if text[:1].isdigit() else text
