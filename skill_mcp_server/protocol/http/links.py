"""Makes and checks the signed, expiring links to a caller's files."""

import hmac
import os
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, urlencode

from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.state.vault import shared_key

LIFETIME_SECONDS = 3600


class Links:
    """Signs links with a key in the state folder, so that every replica accepts them."""

    def __init__(self, state_dir: Path) -> None:
        self._key = shared_key(state_dir / "keys" / "links-v1")

    def make(self, base_url: str, caller_id: str, path: str, *, upload: bool = False) -> str:
        """A download link is for one file. An upload link is for any name in the folder `path`."""
        expires = str(int(time.time()) + LIFETIME_SECONDS)
        signature = self._signature(upload=upload, caller_id=caller_id, path=path, expires=expires)
        url = f"{base_url}/files/{quote(os.fsencode(path))}"
        if upload and path:
            url += "/"
        return f"{url}?{urlencode({'caller': caller_id, 'expires': expires, 'signature': signature})}"

    def caller_of(self, method: str, path: str, query: Mapping[str, str]) -> Caller | None:
        """Returns the owner of a genuine link that has not expired. A link carries only their id."""
        caller_id = query.get("caller", "")
        expires = query.get("expires", "")
        upload = method == "PUT"
        folder, _, name = path.rpartition("/")
        expected = self._signature(upload=upload, caller_id=caller_id, path=folder if upload else path, expires=expires)
        if not hmac.compare_digest(expected.encode(), query.get("signature", "").encode(errors="replace")):
            return None
        if name == ".." or int(expires) <= time.time():
            return None
        return Caller(id=caller_id, name=caller_id)

    def _signature(self, *, upload: bool, caller_id: str, path: str, expires: str) -> str:
        message = ascii((upload, caller_id, path, expires)).encode()
        return hmac.new(self._key, message, "sha256").hexdigest()[:32]
