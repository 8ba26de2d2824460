"""Makes the relay's requests. No failure names an address, because one may hold a token."""

import base64
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit, urlunsplit

import httpx2

from skill_mcp_server.core.service import QueryError, Reply

PAGE_HEADERS = {"Cache-Control": "max-age=600"}
_FILE_HEADERS = {"Cache-Control": "max-age=31536000, immutable", "Content-Type": "application/octet-stream"}
# A token is a long run of letters and digits that are no words, or holds a UUID.
_TOKEN = re.compile(r"(?=.*\d.*[A-Za-z]|(.*[A-Z]){6})[A-Za-z0-9_]{12,}|.*[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SILENCE_SECONDS = 120


def basic_login(user: str, password: str) -> str:
    login = f"{user}:{password}".encode()
    return f"Basic {base64.b64encode(login).decode()}"


class Index(NamedTuple):
    """Is one of the operator's indexes or registries."""

    url: str
    """It ends in a slash, and holds no login."""
    authorization: str = ""

    @classmethod
    def at(cls, url: str) -> Self:
        """Returns the index at an address, with the login that may stand in that."""
        parts = urlsplit(url)
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/") + "/"
        if parts.username is None:
            return cls(bare)
        return cls(bare, basic_login(unquote(parts.username), unquote(parts.password or "")))

    def holds(self, url: str) -> bool:
        """Says whether `url` has this index's scheme, host and port."""
        return urlsplit(url)[:2] == urlsplit(self.url)[:2]

    def for_a_lock_file(self, url: str) -> str:
        """Returns `url` as code may see it. Some indexes take their token as a part of the path."""
        parts = urlsplit(url)
        path = parts.path
        for word in urlsplit(self.url).path.split("/"):
            if _TOKEN.fullmatch(word):
                path = path.replace(word, "TOKEN")
        return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], path, "", ""))


class Page(NamedTuple):
    """Is what an index says about one package."""

    url: str
    """Where it was found, after any redirect."""
    content_type: str
    data: bytes


class Downloads:
    """Holds the connections to the indexes. It obeys the server's own proxy and CA variables."""

    def __init__(self) -> None:
        self._client = httpx2.AsyncClient(follow_redirects=True, timeout=httpx2.Timeout(_SILENCE_SECONDS, pool=None))

    async def aclose(self) -> None:
        await self._client.aclose()

    async def page(self, index: Index, path: str, *, accept: str) -> Page:
        async with self._get(index, index.url + path, {"Accept": accept}) as response:
            return Page(str(response.url), response.headers.get("Content-Type", ""), await response.aread())

    @asynccontextmanager
    async def file(self, index: Index, url: str) -> AsyncIterator[Reply]:
        async with self._get(index, url, {"Accept-Encoding": "identity"}) as response:
            headers = dict(_FILE_HEADERS)
            for name in ("Content-Length", "Content-Encoding"):
                if name in response.headers:
                    headers[name] = response.headers[name]
            yield Reply(response.aiter_raw(), headers)

    @asynccontextmanager
    async def _get(self, index: Index, url: str, headers: dict[str, str]) -> AsyncIterator[httpx2.Response]:
        if index.authorization and index.holds(url):  # The client drops it on a redirect to another host.
            headers = headers | {"Authorization": index.authorization}
        try:
            async with self._client.stream("GET", url, headers=headers) as response:
                if response.status_code == 404:
                    raise QueryError(404, "The package index has no such package or file.")
                if response.status_code != 200:
                    status = 502 if response.is_server_error else 403  # Installers try a 502 again.
                    raise QueryError(status, f"The server's package index answered {response.status_code}.")
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise QueryError(502, f"The server cannot reach its package index ({type(error).__name__}).") from None
