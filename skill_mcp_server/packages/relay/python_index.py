"""Relays Python's simple repository API. A file is fetched only from where its project's page says that it is."""

import html
import json
import netrc
import re
from collections import OrderedDict
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

import anyio
from anyio.to_thread import run_sync
from packaging.utils import InvalidName, canonicalize_name
from uv import find_uv_bin

from skill_mcp_server.core.machine import BASE_PYTHON
from skill_mcp_server.core.service import QueryError, Reply
from skill_mcp_server.packages.building import run_tool
from skill_mcp_server.packages.python import uv_variables
from skill_mcp_server.packages.relay.downloads import PAGE_HEADERS, Downloads, Index, Page, basic_login

_ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_HREF = re.compile(r"""\bhref\s*=\s*(?:"([^"]*)"|'([^']*)')""", re.IGNORECASE)
_METADATA = ".metadata"
_LONGEST_NAME = 100
_MOST_LISTINGS = 128


class _Listing(NamedTuple):
    source: Index
    urls: dict[str, str]
    """The real address of each file, by its name."""


class PythonIndex:
    """Serves `simple/PROJECT/` and `files/PROJECT/FILE`. As with uv, the first index that has a project is used."""

    def __init__(self, downloads: Downloads) -> None:
        self._downloads = downloads
        self._indexes: list[Index] = []
        self._asking_uv = anyio.Lock()
        self._listings: OrderedDict[str, _Listing] = OrderedDict()

    async def page(self, project: str, *, base_url: str) -> Reply:
        project = _checked(project)
        index, page = await self._first_page(project)
        try:
            data, urls = await run_sync(_rewritten, page, f"{base_url}/files/{project}/")
        except (ValueError, KeyError, TypeError):
            raise QueryError(502, f"The package index sent a page for {project} that cannot be read.") from None
        self._listings[project] = _Listing(index, urls)
        self._listings.move_to_end(project)
        if len(self._listings) > _MOST_LISTINGS:
            self._listings.popitem(last=False)
        return Reply(data, PAGE_HEADERS | {"Content-Type": page.content_type or "text/html"})

    async def file(self, project: str, name: str) -> AbstractAsyncContextManager[Reply]:
        index, url = await self._locate(project, name.removesuffix(_METADATA))
        if name.endswith(_METADATA):
            parts = urlsplit(url)
            url = parts._replace(path=parts.path + _METADATA).geturl()
        return self._downloads.file(index, url)

    async def real_url(self, path: str) -> str:
        """Returns what a lock file should hold in place of the relay's `path`."""
        default = (await self._configured())[-1]
        if path.startswith("files/"):
            project, _, name = path.removeprefix("files/").partition("/")
            with suppress(QueryError):
                index, url = await self._locate(project, unquote(name))
                return index.for_a_lock_file(url)
        return default.for_a_lock_file(default.url + path.removeprefix("simple").lstrip("/")).rstrip("/")

    async def _locate(self, project: str, name: str) -> tuple[Index, str]:
        project = _checked(project)
        if project not in self._listings or name not in self._listings[project].urls:
            await self.page(project, base_url="")
        index, urls = self._listings[project]
        if name not in urls:
            raise QueryError(404, f"The package index lists no such file for {project}.")
        return index, urls[name]

    async def _first_page(self, project: str) -> tuple[Index, Page]:
        *extras, default = await self._configured()
        for index in extras:
            try:
                return index, await self._downloads.page(index, f"{project}/", accept=_ACCEPT)
            except QueryError as error:
                # Going on after any other failure would let a public package stand in for a private one.
                if error.status != 404:
                    raise
        return default, await self._downloads.page(default, f"{project}/", accept=_ACCEPT)

    async def _configured(self) -> list[Index]:
        """Returns the indexes that uv would use, the default last."""
        async with self._asking_uv:
            if not self._indexes:
                ask = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--no-header", "--emit-index-url"]
                output = await run_tool(
                    [*ask, "--python", BASE_PYTHON], cwd=Path(Path.home().anchor), env=uv_variables()
                )
                urls = re.findall(r"^--extra-index-url (http\S+)", output, re.MULTILINE)
                urls += re.findall(r"^--index-url (http\S+)", output, re.MULTILINE)
                self._indexes = [_index_at(url) for url in urls]
        if not self._indexes:
            raise QueryError(403, "The server's package index is a folder, from which only declared packages come.")
        return self._indexes


def _checked(project: str) -> str:
    with suppress(InvalidName):
        if len(project) <= _LONGEST_NAME:
            return canonicalize_name(project, validate=True)
    raise QueryError(404, "That is not the name of a package.")


def _index_at(url: str) -> Index:
    """Takes the login from the address, or else from the operator's .netrc."""
    index = Index.at(url)
    with suppress(OSError, netrc.NetrcParseError):
        if not index.authorization and (entry := netrc.netrc().authenticators(urlsplit(url).hostname or "")):
            user, _account, password = entry
            return index._replace(authorization=basic_login(user, password))
    return index


def _rewritten(page: Page, files_url: str) -> tuple[bytes, dict[str, str]]:
    """Returns the page with each link leading below `files_url`, and where the links led before."""
    urls = {}

    def relayed(link: str) -> str:
        url, digest = urldefrag(urljoin(page.url, link))
        name = unquote(urlsplit(url).path.rpartition("/")[2])
        urls[name] = url
        return files_url + quote(name) + (f"#{digest}" if digest else "")

    def relayed_attribute(match: re.Match[str]) -> str:
        return f'href="{html.escape(relayed(html.unescape(match[1] or match[2] or "")))}"'

    if "json" not in page.content_type:
        return _HREF.sub(relayed_attribute, page.data.decode()).encode(), urls
    document = json.loads(page.data)
    for file in document["files"]:
        file["url"] = relayed(file["url"])
        file.pop("provenance", None)
    return json.dumps(document).encode(), urls
