"""Bearer tokens that the operator hands out."""

import hashlib
import hmac
import logging
import re
from pathlib import Path

from skill_mcp_server.config import config_file
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.names import digest

logger = logging.getLogger(__name__)

# The colon is required, so that a name whose token was deleted does not become a token itself.
_LINE = re.compile(r"(?:([^\s:]+):(?:\s+|$))?(\S*)")
_GUESSABLE_BELOW = 16


class Tokens:
    def __init__(self, file: Path | None, single: str) -> None:
        self._file = file
        self._single = [_holder(single.strip(), "")] if single.strip() else []
        self._stamp = stamp(file) if file else None
        self._listed, faults = _read(file) if file else ([], [])
        if faults:
            raise SettingsError(faults[0])
        if file and not self._listed:
            raise SettingsError(f"There is no token in {file}. Write one on each line.")

    def caller_of(self, token: str) -> str | None:
        self._refresh()
        offered = _hashed(token)
        # Hashes have one length, and all are compared, so the time taken reveals nothing.
        matching = [caller for held, caller in self._single + self._listed if hmac.compare_digest(held, offered)]
        return matching[0] if matching else None

    def _refresh(self) -> None:
        if self._file and (current := stamp(self._file)) != self._stamp:
            self._stamp = current
            try:
                self._listed, faults = _read(self._file)
            except SettingsError as error:
                self._listed, faults = [], [str(error)]
            for fault in faults:
                logger.error("A token does not hold until this is mended: %s", fault)


def _read(file: Path) -> tuple[list[tuple[bytes, str]], list[str]]:
    """The holders, and what is wrong with the other lines."""
    holders, faults = [], []
    for number, line in enumerate(config_file.read_text(file).split("\n"), 1):
        match = _LINE.fullmatch(re.sub(r"(^|\s)#.*", "", line).strip())
        if match is None:
            faults.append(f"{file}:{number} is neither TOKEN nor NAME: TOKEN. Neither part may hold a space.")
        elif match[2]:
            holders.append(_holder(match[2], match[1] or ""))
    return holders, faults


def _holder(token: str, name: str) -> tuple[bytes, str]:
    """A caller who has a name keeps their workspace when their token is replaced."""
    if len(token) < _GUESSABLE_BELOW:
        logger.warning("A token of %d characters can be guessed. Make one with: openssl rand -hex 32", len(token))
    return _hashed(token), digest("name", name) if name else digest("token", token)


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
