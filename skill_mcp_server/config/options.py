"""Describes one setting, and turns the text that a person gave for it into its value."""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.destinations import HIGHEST_PORT, HostRule
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.text import quote, without_credentials

_TRUE_WORDS = ("1", "true", "yes", "on")
_FALSE_WORDS = ("0", "false", "no", "off")


class Address(NamedTuple):
    """Says where the HTTP server listens."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class AllowedHost(NamedTuple):
    """Is a host for the skills that match a glob, or for all of them if that is empty."""

    skills: str
    rule: HostRule

    def __str__(self) -> str:
        return f"{self.skills}:{self.rule}" if self.skills else str(self.rule)


@dataclass(frozen=True, kw_only=True)
class Option:
    """Says how a setting is shown in the help, and how its text is read.

    A parser raises `ValueError` with the words that complete "… but must be".
    """

    help: str
    metavar: str = ""
    parse: Callable[[str], Any] = str
    locate: Callable[[str, Path], Any] | None = None
    """Takes the place of `parse` for a value that may be a path. It also gets the folder that the path starts from."""
    is_switch: bool = False
    many: bool = False

    def convert(self, value: object, *, where: str, base: Path) -> Any:
        """Returns the setting's value. `where` names the flag, variable or key for an error."""
        if not self.many:
            return self._convert_one(value, where=where, base=base)
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(self._convert_one(item, where=where, base=base) for item in items)

    def _convert_one(self, value: object, *, where: str, base: Path) -> Any:
        text = str(value).strip()
        try:
            if isinstance(value, list | dict) or not text or "\0" in text:
                raise ValueError("one value that is not empty")
            if self.locate:
                return self.locate(text, base)
            return self.parse(text)
        except UnicodeError:
            raise SettingsError(f"{where} is {quote(text)}, which needs a UTF-8 locale. Set LANG=C.UTF-8.") from None
        except ValueError as expected:
            raise SettingsError(f"{where} is {quote(without_credentials(text))}, but must be {expected}.") from None


def switch(meaning: str) -> Option:
    return Option(help=meaning, parse=_parse_switch, is_switch=True)


def value(metavar: str, meaning: str, *, parse: Callable[[str], Any] = str, many: bool = False) -> Option:
    return Option(help=meaning, metavar=metavar, parse=parse, many=many)


def path(metavar: str, meaning: str, *, many: bool = False) -> Option:
    return Option(help=meaning, metavar=metavar, locate=locate_path, many=many)


def folder_or_name(metavar: str, meaning: str) -> Option:
    def locate(text: str, base: Path) -> str:
        folder = locate_path(text, base)
        return str(folder) if folder.is_dir() else text

    return Option(help=meaning, metavar=metavar, locate=locate)


def choice(choices: list[str], meaning: str) -> Option:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return text.lower()

    return Option(help=meaning, metavar="|".join(choices), parse=parse)


def locate_path(text: str, base: Path) -> Path:
    return real(base / os.path.expanduser(text))


def parse_allowed_host(text: str) -> AllowedHost:
    """Takes `example.com:8080` for a host and its port, and `pdf:example.com` for a skill and its host."""
    skills, _, host = text.partition(":")
    for glob, rule in (("", text), (skills, host)):
        with suppress(ValueError):
            if not rule.isdecimal():
                return AllowedHost(glob, HostRule.parse(rule))
    raise ValueError("a host such as example.com, *.example.com or localhost:8080, with or without SKILL: in front")


def parse_whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ValueError("a whole number")
    return int(text)


def parse_tool_budget(text: str) -> int | None:
    """Returns None for `all`."""
    if text.lower() == "all":
        return None
    if not text.isdecimal():
        raise ValueError("a whole number, or all")
    return int(text)


def parse_page_size(text: str) -> int:
    if not text.isdecimal() or not limits.SMALLEST_PAGE_CHARS <= int(text) <= limits.LARGEST_PAGE_CHARS:
        raise ValueError(f"a whole number from {limits.SMALLEST_PAGE_CHARS} to {limits.LARGEST_PAGE_CHARS}")
    return int(text)


def parse_seconds(text: str) -> float:
    seconds = _number(text)
    if not 0 < seconds < math.inf:
        raise ValueError("a number of seconds, above 0")
    return seconds


def parse_seconds_or_zero(text: str) -> float:
    seconds = _number(text)
    if not 0 <= seconds < math.inf:
        raise ValueError("a number of seconds, 0 or more")
    return seconds


def parse_url(text: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", text, re.ASCII):
        raise ValueError("a URL such as https://skills.example.com")
    return text


def parse_database(text: str) -> str:
    if not re.fullmatch(r"postgres(ql)?(\+\w+)?://\S*", text):
        raise ValueError("a URL such as postgresql://user:password@host/name")
    if find_spec("psycopg") is None:
        raise SettingsError("--database needs the postgres extra. In the clone, run: uv tool install '.[postgres]'")
    return text


def parse_mirror(text: str) -> str:
    if not re.fullmatch(r"(https?|file)://\S+", text):
        raise ValueError("the URL of a channel, such as https://mirror.example.com/conda-forge")
    return text


def parse_public_url(text: str) -> str:
    """People often give the address that they paste into a host, which ends in /mcp."""
    return parse_url(text).rstrip("/").removesuffix("/mcp")


def parse_address(text: str) -> Address:
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > HIGHEST_PORT or "/" in host:
        raise ValueError("a port, or HOST:PORT")
    return Address(host.strip("[]") or "127.0.0.1", int(port))


def _parse_switch(text: str) -> bool:
    if text.lower() not in _TRUE_WORDS + _FALSE_WORDS:
        raise ValueError("true or false")
    return text.lower() in _TRUE_WORDS


def _number(text: str) -> float:
    """Returns NaN for anything else, which then fails every comparison."""
    try:
        return float(text)
    except ValueError:
        return math.nan
