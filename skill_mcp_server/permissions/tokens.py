"""Recognises the bearer tokens that the operator hands out."""

import hashlib
import logging
import re
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.config import config_file
from skill_mcp_server.config.settings import TOKEN_VARIABLE
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.names import digest
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.token_lines import (
    SHORTEST_SAFE_TOKEN,
    Reading,
    is_name_without_token,
    read_line,
    read_variable,
)

logger = logging.getLogger(__name__)

HASHED_LINE = re.compile(r"\s*(?P<name>[^\s:#]+):\s+sha256:(?P<hash>[0-9a-fA-F]{64})(\s+#.*|\s*)")
"""`token add` writes these."""

_ANY_HASH = re.compile(r"sha256:\s*[0-9a-fA-F]{64}")
# This is the form that RFC 6750 gives.
_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")


class _Holder(NamedTuple):
    token_hash: str
    caller: Caller
    is_literal: bool
    place: str


class _TokenFile(NamedTuple):
    holders: list[_Holder]
    faults: list[str]
    """What is wrong with its other lines."""


class Tokens:
    """Knows the token in the environment and those in the token file, which it reads again whenever it changes."""

    def __init__(self, file: Path | None, single_token: str) -> None:
        self._file = file
        self._from_environment = _holders(read_variable(single_token), place=TOKEN_VARIABLE)
        self._use([])
        if file is None:
            return
        self._stamp = stamp(file)
        holders, faults = _read(file)
        self._use(holders)
        if faults:
            raise SettingsError(faults[0])
        if not holders:
            raise SettingsError(f"There is no token in {file}. Make one with `token add NAME`.")

    def caller_of(self, token_hash: str) -> Caller | None:
        """Only hashes are compared, so the time taken says nothing about a token."""
        if self._file:
            self._refresh(self._file)
        return self._callers.get(token_hash)

    def _use(self, from_file: list[_Holder]) -> None:
        holders = _literal_first(self._from_environment + from_file)
        self._callers = {holder.token_hash: holder.caller for holder in reversed(holders)}

    def _refresh(self, file: Path) -> None:
        current = stamp(file)
        if current == self._stamp:
            return
        self._stamp = current
        try:
            holders, faults = _read(file)
        except SettingsError as error:
            holders, faults = [], [str(error)]
        self._use(holders)
        for fault in faults:
            logger.error("A token does not hold until this is mended: %s", fault)


def _read(file: Path) -> _TokenFile:
    found = _TokenFile(holders=[], faults=[])
    for number, line in enumerate(config_file.read_text(file).split("\n"), start=1):
        place = f"{file}:{number}"
        if hashed := HASHED_LINE.fullmatch(line):
            caller = _caller(hashed["name"], token="")
            found.holders.append(_Holder(hashed["hash"].lower(), caller, is_literal=True, place=place))
            continue
        # On a line that has been mangled, the hash must not become a token itself.
        readings = None if _ANY_HASH.search(line.partition("#")[0]) else read_line(line)
        if readings is None:
            found.faults.append(f"{place} is neither TOKEN nor NAME: TOKEN. Neither part may hold a space.")
            continue
        if is_name_without_token(line):
            logger.warning("%s is read as a name without a token. If it is a token, put it in quotes.", place)
        found.holders.extend(_holders(readings, place=place))

    first_callers: dict[str, Caller] = {}
    for holder in _literal_first(found.holders):
        first = first_callers.setdefault(holder.token_hash, holder.caller)
        if first != holder.caller:
            logger.warning("%s repeats the token of %s, who is the one that it lets in.", holder.place, first.name)
    return found


def _literal_first(holders: list[_Holder]) -> list[_Holder]:
    """Orders holders by who gets a token that several have. A guess never takes it from a line that says it plainly."""
    return sorted(holders, key=lambda holder: not holder.is_literal)


def _holders(readings: list[Reading], *, place: str) -> list[_Holder]:
    """Returns a holder for each reading of one line, and warns if its token is likely to be a mistake."""
    if not readings:
        return []
    meant = readings[-1].token
    if len(meant) < SHORTEST_SAFE_TOKEN:
        logger.warning(
            "%s: A token of %d characters can be guessed. Make one with: openssl rand -hex 32", place, len(meant)
        )
    if not _BEARER_TOKEN.fullmatch(meant):
        logger.warning("%s: The token is taken as it is written, with signs that tokens do not usually hold.", place)

    return [_Holder(hash_of(token), _caller(name, token), is_literal, place) for name, token, is_literal in readings]


def _caller(name: str | None, token: str) -> Caller:
    """A caller who has a name keeps their id, and so their workspace, when their token is replaced."""
    caller_id = digest("name", name) if name else digest("token", token)
    return Caller(id=caller_id, name=name or caller_id, known_as=frozenset([name or caller_id]))


def hash_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def names_on(line: str) -> list[str]:
    """Returns what the caller of one line of the file may be called, the likeliest last."""
    if hashed := HASHED_LINE.fullmatch(line):
        return [hashed["name"]]
    return [_caller(name, token).name for name, token, _is_literal in read_line(line) or []]
