"""Recognises the bearer tokens that the operator hands out."""

import hashlib
import hmac
import logging
import re
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.config import config_file
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.names import digest
from skill_mcp_server.permissions.caller import Caller

logger = logging.getLogger(__name__)

# The colon is required, so that a name whose token was deleted does not become a token itself.
_LINE = re.compile(r"(?:(?P<name>[^\s:]+):(?:\s+|$))?(?P<token>\S*)")
_COMMENT = re.compile(r"(^|\s)#.*")
_SHORTEST_SAFE_TOKEN = 16


class _Holder(NamedTuple):
    token_hash: bytes
    caller: Caller


class _TokenFile(NamedTuple):
    holders: list[_Holder]
    faults: list[str]
    """What is wrong with its other lines."""


class Tokens:
    """Knows the token in the environment and those in the token file, which it reads again whenever it changes."""

    def __init__(self, file: Path | None, single_token: str) -> None:
        self._file = file
        self._from_environment = [_holder(single_token, name=None)] if single_token else []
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
        holders = self._from_environment + self._from_file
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
        match = _LINE.fullmatch(_COMMENT.sub("", line).strip())
        if match is None:
            found.faults.append(f"{file}:{number} is neither TOKEN nor NAME: TOKEN. Neither part may hold a space.")
        elif match["token"]:
            found.holders.append(_holder(match["token"], name=match["name"]))
    return found


def _holder(token: str, *, name: str | None) -> _Holder:
    if len(token) < _SHORTEST_SAFE_TOKEN:
        logger.warning("A token of %d characters can be guessed. Make one with: openssl rand -hex 32", len(token))
    # A caller who has a name keeps their id, and so their workspace, when their token is replaced.
    caller_id = digest("name", name) if name else digest("token", token)
    return _Holder(token_hash=_hashed(token), caller=Caller(id=caller_id, name=name or caller_id))


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
