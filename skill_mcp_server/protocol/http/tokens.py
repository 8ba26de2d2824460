"""Bearer tokens that the operator hands out."""

import hashlib
import hmac
import logging
from pathlib import Path

from skill_mcp_server.core import config
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.names import digest

logger = logging.getLogger(__name__)


class Tokens:
    def __init__(self, file: Path | None, single: str) -> None:
        self._file = file
        self._single = [_holder(single.strip(), "")] if single.strip() else []
        self._stamp = stamp(file) if file else None
        self._listed = _read(file) if file else []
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
                self._listed = _read(self._file)
            except SettingsError as error:
                self._listed = []
                logger.error("No token in the file holds until this is mended: %s", error)


def _read(file: Path) -> list[tuple[bytes, str]]:
    holders = []
    for number, line in enumerate(config.read_text(file).split("\n"), 1):
        words = line.partition(" #")[0].split()
        if len(words) > 2 and not words[0].startswith("#"):
            raise SettingsError(f"{file}:{number} is not TOKEN, or NAME and TOKEN. Neither may hold a space.")
        if words and not words[0].startswith("#"):
            holders.append(_holder(words[-1], "".join(words[:-1]).rstrip(":")))
    return holders


def _holder(token: str, name: str) -> tuple[bytes, str]:
    """A caller who has a name keeps their workspace when their token is replaced."""
    return _hashed(token), digest("name", name) if name else digest("token", token)


def _hashed(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
