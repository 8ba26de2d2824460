"""Recognises the bearer tokens that the operator hands out."""

import hashlib
import hmac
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
from skill_mcp_server.protocol.http.token_lines import (
    SHORTEST_SAFE_TOKEN,
    Reading,
    is_name_without_token,
    read_line,
    read_variable,
)

logger = logging.getLogger(__name__)

# This is the form that RFC 6750 gives.
_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")


class _Holder(NamedTuple):
    token_hash: bytes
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
        self._from_file: list[_Holder] = []
        if file is None:
            return
        self._stamp = stamp(file)
        self._from_file, faults = _read(file)
        if faults:
            raise SettingsError(faults[0])
        if not self._from_file:
            raise SettingsError(f"There is no token in {file}. Write one on each line.")

    def caller_of(self, token: str) -> Caller | None:
        if self._file:
            self._refresh(self._file)
        offered = _hashed(token)
        holders = _literal_first(self._from_environment + self._from_file)
        # Hashes have one length, and all are compared, so the time taken reveals nothing.
        matching = [holder for holder in holders if hmac.compare_digest(holder.token_hash, offered)]
        return matching[0].caller if matching else None

    def _refresh(self, file: Path) -> None:
        current = stamp(file)
        if current == self._stamp:
            return
        self._stamp = current
        try:
            self._from_file, faults = _read(file)
        except SettingsError as error:
            self._from_file, faults = [], [str(error)]
        for fault in faults:
            logger.error("A token does not hold until this is mended: %s", fault)


def _read(file: Path) -> _TokenFile:
    found = _TokenFile(holders=[], faults=[])
    for number, line in enumerate(config_file.read_text(file).split("\n"), start=1):
        place = f"{file}:{number}"
        readings = read_line(line)
        if readings is None:
            found.faults.append(f"{place} is neither TOKEN nor NAME: TOKEN. Neither part may hold a space.")
            continue
        if is_name_without_token(line):
            logger.warning("%s is read as a name without a token. If it is a token, put it in quotes.", place)
        found.holders.extend(_holders(readings, place=place))

    first_callers: dict[bytes, Caller] = {}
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

    holders = []
    for name, token, is_literal in readings:
        # A caller who has a name keeps their id, and so their workspace, when their token is replaced.
        caller_id = digest("name", name) if name else digest("token", token)
        caller = Caller(id=caller_id, name=name or caller_id)
        holders.append(_Holder(token_hash=_hashed(token), caller=caller, is_literal=is_literal, place=place))
    return holders


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
