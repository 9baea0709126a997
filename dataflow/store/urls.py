"""Addresses of databases, and how their passwords are kept out of all that is shown or stored."""

from __future__ import annotations

import os
import re
from urllib.parse import quote, unquote

_MASK = "***"
_POSTGRES = re.compile(r"\s*postgres(?:ql)?(?:\+\w+)?://", re.IGNORECASE)
# libpq's `key=value` form, or a URL that `pathlib` has taken a slash from. Either would pass for a file's name.
_MISSHAPEN = re.compile(r"postgres(?:ql)?:/[^/]|(?:^|[/\s])(?:host|dbname|user|password)\s*=\S*\s+\w+\s*=")
_IN_URL = re.compile(r"(://[^\s:/]*:)(?!\d+[/?][^\s:]*(?:\s|$))\S*@")
_IN_SETTING = re.compile(r"""(password\s*=\s*)('(?:\\.|[^'\\])*'|"[^"]*"|[^\s&]+)""", re.IGNORECASE)

_passwords: set[str] = set()


def is_postgres(place: str) -> bool:
    return _POSTGRES.match(place) is not None


def is_misshapen(place: str) -> bool:
    """Return whether `place` is meant for a database, though it is no URL."""
    return _MISSHAPEN.search(place) is not None


def postgres_url(address: str) -> str:
    """Return an address as libpq takes it, and have `scrub` know its password from now on.

    People paste passwords unescaped, and libpq would look up the part after an `@` as a host.

    >>> postgres_url("postgres://me:p@ss/1@db:5432/runs")
    'postgresql://me:p%40ss%2F1@db:5432/runs'
    """
    head, query = _split(address.strip().partition("://")[2])
    login, at, server = head.rpartition("@")
    user, colon, password = login.partition(":")
    for secret in [password, *re.findall(r"[?&]\w*password=([^&]*)", query)]:
        _passwords.update((secret, unquote(secret), _escaped(secret)))
    return f"postgresql://{_escaped(user)}{colon}{_escaped(password)}{at}{server}{query}"


def shown(place: object) -> str:
    """Return a store's place for a message. A URL is left without its password, and still works given `PGPASSWORD`."""
    scheme, is_url, rest = str(place).partition("://")
    if not is_url:
        return scheme
    head, query = _split(rest)
    login, at, server = head.rpartition("@")
    kept = "&".join(part for part in query[1:].split("&") if not re.match(r"\w*password=", part))
    return f"{scheme}://{login.partition(':')[0]}{at}{server}{kept and '?'}{kept}"


def scrub(text: str) -> str:
    """Return text less the passwords of stores, and any that stands in a URL or after `password=`.

    >>> scrub("cannot reach redis://me:secret@cache/0")
    'cannot reach redis://me:***@cache/0'
    """
    for secret in sorted({*_passwords, os.environ.get("PGPASSWORD", "")} - {""}, key=len, reverse=True):
        # A short password must not take letters out of ordinary words.
        text = re.sub(re.escape(secret) if len(secret) > 8 else rf"(?<!\w){re.escape(secret)}(?!\w)", _MASK, text)
    return _IN_SETTING.sub(rf"\1{_MASK}", _IN_URL.sub(rf"\1{_MASK}@", text))


def error_text(error: BaseException) -> str:
    """Return an error's type, message and notes, fit to be stored."""
    from traceback import format_exception_only

    return scrub("".join(format_exception_only(error)).strip()).encode(errors="replace").decode()


def _split(rest: str) -> tuple[str, str]:
    """Part what follows `://` from its query. A `?` in a password starts none."""
    query = re.search(r"\?(?:\w*password=|user=|\w+=(?![^&]*@))", rest)
    return (rest, "") if query is None else (rest[: query.start()], rest[query.start() :])


def _escaped(part: str) -> str:
    return quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", part), safe="%")
