"""The `[tool.dataflow]` table of `pyproject.toml`. The nearest one above a file is the one that holds for it."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from dataflow.errors import SettingsError, SourceError, did_you_mean
from dataflow.source.discovery import Patterns
from dataflow.syntax.files import read_bytes

if TYPE_CHECKING:
    from dataflow.analysis.frameworks.schema import Runner

LEVELS = ("note", "warning", "error", "never")

_KEYS = ("exclude", "select", "ignore", "model-calls", "runners", "fail-on", "max-calls")
_RUNNER_KEYS = ("call", "cap", "default")


class Settings(NamedTuple):
    """One table. `select` is None where every rule is on."""

    folder: str | None = None
    exclude: Patterns | None = None
    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    model_calls: tuple[str, ...] = ()
    fail_on: str = "warning"
    max_calls: int | None = None
    runners: tuple[Runner, ...] = ()

    @property
    def for_a_check(self) -> tuple[tuple[str, ...], tuple[Runner, ...]]:
        """All that the check of a file is told."""
        return self.model_calls, self.runners

    def excludes(self, path: str, *, is_folder: bool = False) -> bool:
        return self.exclude is not None and self.exclude.covers(path, is_folder=is_folder)

    def reports(self, rule: str) -> bool:
        return (self.select is None or rule in self.select) and rule not in self.ignore


class SettingsFinder:
    """Finds the settings of paths, and reads each `pyproject.toml` once."""

    def __init__(self) -> None:
        self._found: dict[str, Settings] = {}

    def of(self, path: str) -> Settings:
        """Return the settings of a file or folder. The search ends at the top of a repository."""
        path = os.path.abspath(path)
        return self._of_folder(path if os.path.isdir(path) else os.path.dirname(path))

    def _of_folder(self, folder: str) -> Settings:
        unread = []
        while folder not in self._found:
            parent = os.path.dirname(folder)
            if parent == folder or os.path.exists(os.path.join(folder, ".git")):
                self._found[folder] = _read(folder) or Settings()
            else:
                unread.append(folder)
                folder = parent
        settings = self._found[folder]
        for inner in reversed(unread):
            # A table in an excluded folder does not bring the folder back.
            if not settings.excludes(inner, is_folder=True):
                settings = _read(inner) or settings
            self._found[inner] = settings
        return settings


def suggestion(word: str, known: Collection[str], kind: str) -> str:
    """Return a sentence that offers the near one of `known`, or else all of them."""
    return did_you_mean(word, known).lstrip() or f"The {kind} are {', '.join(known)}."


def _read(folder: str) -> Settings | None:
    path = os.path.join(folder, "pyproject.toml")
    if not os.path.isfile(path):
        return None
    try:
        data = read_bytes(path)
    except SourceError as error:
        raise SettingsError(f"{path} {error}") from None
    if b"dataflow" not in data.replace(b"\0", b""):
        return None  # It has nothing for us, and may be a template or a fixture that is no TOML at all.
    import tomllib

    try:
        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML in UTF-8: {error}") from None
    if not isinstance(tools, dict) or "dataflow" not in tools:
        return None
    return _settings(folder, tools["dataflow"], f"{path}: [tool.dataflow]")


def _settings(folder: str, table: Any, place: str) -> Settings:
    if not isinstance(table, dict):
        raise SettingsError(f"{place} must be a table, not {table!r}.")
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        if key not in _KEYS:
            raise SettingsError(f"{place} has the unknown key {written!r}. {suggestion(key, _KEYS, 'keys')}")
        if key in values:
            raise SettingsError(f"{place} has {key} twice, in two spellings. Keep one.")
        if key == "fail-on":
            if value not in LEVELS:
                raise SettingsError(f"{place} fail-on is {value!r}. {suggestion(str(value), LEVELS, 'levels')}")
        elif key == "max-calls":
            if type(value) is not int or value < 0:
                raise SettingsError(f"{place} {written} must be a whole number, 0 or more, not {value!r}.")
        elif key == "runners":
            value = _runners(value, f"{place} runners")
        elif not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            example = value if isinstance(value, str) else "..."
            raise SettingsError(f'{place} {written} must be a list of strings: write {written} = ["{example}"].')
        values[key] = value
    for key in ("select", "ignore"):
        for rule in values.get(key, ()):
            from dataflow.analysis.rules import RULES

            if rule not in RULES:
                raise SettingsError(f"{place} {key} has the unknown rule {rule!r}. {suggestion(rule, RULES, 'rules')}")
    # To git `./build` matches nothing, but here it can only mean the folder beside the file.
    exclude = [line[1:] if line.startswith("./") else line for line in values.get("exclude", ())]
    return Settings(
        folder,
        Patterns(folder, exclude) if exclude else None,
        tuple(values["select"]) if "select" in values else None,
        tuple(values.get("ignore", ())),
        (*values.get("model-calls", ()), *(call for call, _, _ in values.get("runners", ()))),
        values.get("fail-on", "warning"),
        values.get("max-calls"),
        values.get("runners", ()),
    )


def _runners(tables: Any, place: str) -> tuple[Runner, ...]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise SettingsError(
            f'{place} must be a list of tables: write runners = [{{call = "acme.run", cap = "steps"}}].'
        )
    found = []
    for table in tables:
        for key in sorted(table.keys() - _RUNNER_KEYS):
            raise SettingsError(f"{place} has the unknown key {key!r}. {suggestion(key, _RUNNER_KEYS, 'keys')}")
        call, cap, default = map(table.get, _RUNNER_KEYS)
        if not isinstance(call, str) or "." not in call or not all(map(str.isidentifier, call.split("."))):
            raise SettingsError(f'{place} needs a call with its package, such as call = "acme.run", not {call!r}.')
        if not isinstance(cap, str) or not cap.isidentifier():
            raise SettingsError(f'{place} needs the keyword that caps {call}, such as cap = "steps", not {cap!r}.')
        if default is not None and (type(default) is not int or default < 1):
            raise SettingsError(f"{place} has the default {default!r} for {call}. Give a whole number, 1 or more.")
        found.append((call, cap, default))
    return tuple(found)
