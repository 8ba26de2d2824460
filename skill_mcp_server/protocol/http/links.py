"""Signed, expiring links to a caller's files. The key is in the state folder, so every replica accepts them."""

import hmac
import os
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlencode

from skill_mcp_server.core.files import write_atomically

LIFETIME_SECONDS = 3600


class Links:
    def __init__(self, state_dir: Path) -> None:
        self._key = _shared_key(state_dir / "keys" / "links-v1")

    def make(self, base: str, caller: str, path: str, *, upload: bool = False) -> str:
        """A download link is for one file. An upload link is for any name in the folder `path`."""
        expires = str(int(time.time()) + LIFETIME_SECONDS)
        query = {"caller": caller, "expires": expires, "signature": self._signature(upload, caller, path, expires)}
        folder_end = "/" if upload and path else ""
        return f"{base}/files/{quote(os.fsencode(path))}{folder_end}?{urlencode(query)}"

    def caller_of(self, method: str, path: str, query: Mapping[str, str]) -> str | None:
        caller, expires, upload = query.get("caller", ""), query.get("expires", ""), method == "PUT"
        folder, _, name = path.rpartition("/")
        expected = self._signature(upload, caller, folder if upload else path, expires)
        genuine = hmac.compare_digest(expected.encode(), query.get("signature", "").encode(errors="replace"))
        return caller if genuine and name != ".." and int(expires) > time.time() else None

    def _signature(self, upload: bool, caller: str, path: str, expires: str) -> str:
        return hmac.new(self._key, ascii((upload, caller, path, expires)).encode(), "sha256").hexdigest()[:32]


def _shared_key(path: Path) -> bytes:
    if not path.exists():
        draft = path.with_name(f".{secrets.token_hex(8)}")
        write_atomically(draft, secrets.token_bytes(32))
        with suppress(FileExistsError):  # Of replicas that start together, the first wins.
            os.link(draft, path)
        draft.unlink()
    return path.read_bytes()
