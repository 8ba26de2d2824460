"""Reads a line of the token file as people type it: also in the manner of YAML, JSON or a `.env` file.

A line can have two readings. In `ann=SECRET` the token is most likely SECRET, but a token may hold `=` too. Either
lets a caller in.
"""

import re
from typing import NamedTuple

SHORTEST_SAFE_TOKEN = 16

_QUOTES = "\"'`‘’“”„"
# A rule between lines, such as `-=-=-`, repeats its signs.
_MOST_SIGNS_IN_A_RULE = 2
_COMMENT = re.compile(r"(^|\s)#.*")
# The colon is required, so that a name whose token was deleted does not become a token itself.
_PLAIN_LINE = re.compile(r"(?:(?P<name>[^\s:]+):(?:\s+|$))?(?P<token>\S*)")
_DECORATED_LINE = re.compile(
    rf"""
    (?:(?:-|\*|export)\s+)?
    (?:(?P<quote>[{_QUOTES}])?(?P<name>[\w.@+-]+)(?(quote)[{_QUOTES}])\s*[:=](?!=)\s*)?
    (?P<token>[^\s,;]+)(?<!:)[,;]?
    """,
    re.VERBOSE,
)
# The letters of a name keep to one case, unlike those of a token in base64, which can end in `=` too.
_NAME_WITHOUT_TOKEN = re.compile(r"(?:(?:-|\*|export)\s+)?(?:[A-Z]?[a-z_.@-]+|[A-Z_]+)\d*\s*=[,;]?")


class Reading(NamedTuple):
    """Is one way to understand a line."""

    name: str | None
    token: str
    is_literal: bool
    """Whether it takes the line as `TOKEN` or `NAME: TOKEN`, with nothing removed."""


def read_line(line: str) -> list[Reading] | None:
    """Returns the line's readings, the likeliest last. Returns None if it cannot be understood."""
    line = _COMMENT.sub("", line).strip()
    if is_name_without_token(line):
        return []
    plain = _plain_reading(line)
    decorated = _decorated_reading(line)
    if plain and (decorated is None or decorated.token == plain.token):
        return _readings(plain)
    if decorated is None:
        return None

    # The short end of a token that happens to hold `=` must not become a token itself.
    is_split = decorated.name is not None and (plain is None or plain.name is None)
    if is_split and 0 < len(decorated.token) < SHORTEST_SAFE_TOKEN:
        return _readings(plain) if plain else None
    return _readings(plain, decorated) if plain else _readings(decorated)


def is_name_without_token(line: str) -> bool:
    """Says whether a line is like `ann=`. One long, unbroken word before the `=` is a token with its padding."""
    line = _COMMENT.sub("", line).strip()
    word = line.removesuffix("=")
    if word.isalnum() and len(word) >= SHORTEST_SAFE_TOKEN:
        return False
    return _NAME_WITHOUT_TOKEN.fullmatch(line) is not None


def read_variable(value: str) -> list[Reading]:
    """Returns the readings of a variable's value. `docker run --env-file` and Windows' `set` leave quotes in it."""
    if not value:
        return []
    unquoted = value.strip(_QUOTES)
    literal = Reading(None, value, is_literal=True)
    if unquoted == value:
        return [literal]
    return _readings(literal, Reading(None, unquoted, is_literal=False))


def _plain_reading(line: str) -> Reading | None:
    match = _PLAIN_LINE.fullmatch(line)
    return Reading(match["name"], match["token"], is_literal=True) if match else None


def _decorated_reading(line: str) -> Reading | None:
    match = _DECORATED_LINE.fullmatch(line)
    return Reading(match["name"], match["token"].strip(_QUOTES), is_literal=False) if match else None


def _readings(*readings: Reading) -> list[Reading]:
    """Returns `readings`, or none if the likeliest is mere punctuation, such as a brace, `---` or empty quotes."""
    signs = set(readings[-1].token) - set(_QUOTES + "{}[],;")
    if len(signs) > _MOST_SIGNS_IN_A_RULE or any(sign.isalnum() for sign in signs):
        return list(readings)
    return []
