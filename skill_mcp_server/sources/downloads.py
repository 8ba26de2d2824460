"""Downloads one file for `add`, within the limit of an archive."""

import hashlib
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.text import quote, without_credentials

_SILENCE_SECONDS = 60
_MOST_SECONDS = 600


class NotThereError(Error):
    """The server answered, but not with the file."""


class Download(NamedTuple):
    """Is a file that has arrived."""

    path: Path
    url: str
    """Where it was found, after any redirect."""
    digest: str


class Downloader:
    """Downloads through `proxy`, which decides where redirects may lead."""

    def __init__(self, proxy: str, progress: Progress) -> None:
        self._client = httpx2.Client(proxy=proxy, follow_redirects=True, timeout=_SILENCE_SECONDS)
        self._progress = progress
        self._room = limits.PROPOSAL_BYTES

    def close(self) -> None:
        self._client.close()

    def get(self, url: str, target: Path, *, limit: int = limits.ARCHIVE_BYTES) -> Download:
        shown = quote(without_credentials(url).partition("?")[0])
        try:
            if urlsplit(url).scheme not in ("http", "https"):
                raise httpx2.UnsupportedProtocol("")
            with self._client.stream("GET", url) as response:
                if response.status_code != 200:
                    raise NotThereError(f"{shown} answered {response.status_code} {quote(response.reason_phrase)}.")
                digest = self._save(response, target, limit=min(limit, self._room), shown=shown)
                return Download(target, str(response.url), digest)
        except httpx2.UnsupportedProtocol:
            raise Error(f"{shown} is not on the web, or leads to something that is not, so it is not read.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise Error(f"{shown} cannot be downloaded: {without_credentials(str(error)).rstrip('.')}.") from None

    def _save(self, response: httpx2.Response, target: Path, *, limit: int, shown: str) -> str:
        too_large = Error(f"{shown} is over the limit of {limits.size(limit)} for a download.")
        if int(response.headers.get("content-length", 0)) > limit:
            raise too_large
        digest = hashlib.sha256()
        deadline = time.monotonic() + _MOST_SECONDS
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(target, "wb") as file:
            for chunk in response.iter_bytes():
                if file.tell() + len(chunk) > limit:
                    raise too_large
                if time.monotonic() > deadline:
                    raise Error(f"{shown} did not arrive in {_MOST_SECONDS} s.")
                file.write(chunk)
                digest.update(chunk)
                self._room -= len(chunk)
                self._progress.report(f"Downloading {shown}: {limits.size(file.tell())}")
        return f"sha256:{digest.hexdigest()}"
