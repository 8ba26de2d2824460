"""Relays an npm registry's packages and tarballs. Its other routes, such as those for accounts, stay out of reach."""

import json
import re
from contextlib import AbstractAsyncContextManager
from urllib.parse import unquote

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.service import QueryError, Reply
from skill_mcp_server.packages.node import Npm
from skill_mcp_server.packages.programs import Programs
from skill_mcp_server.packages.relay.downloads import PAGE_HEADERS, Downloads, Index
from skill_mcp_server.packages.relay.npm_settings import registries_of

_WORD = r"[A-Za-z0-9_][\w.+~-]{0,213}"
PATH = re.compile(rf"/(?P<name>(?:@{_WORD}/)?{_WORD})(?:/-/(?P<file>{_WORD}\.tgz)|/(?P<version>{_WORD}))?/?", re.ASCII)
_SHORT_FORM = "application/vnd.npm.install-v1+json"


class NpmRegistry:
    """Serves `NAME`, `NAME/VERSION` and `NAME/-/FILE`."""

    def __init__(self, downloads: Downloads, programs: Programs) -> None:
        self._downloads = downloads
        self._programs = programs
        self._registries: dict[str, Index] = {}
        self._asking_npm = anyio.Lock()
        self._unusual_urls: dict[str, str] = {}
        """The tarballs that are not at the usual path, by that path."""

    async def page(self, name: str, *, version: str | None, accept: str, base_url: str) -> Reply:
        registry = await self._registry_of(name)
        accept = f"{_SHORT_FORM}, application/json;q=0.8" if _SHORT_FORM in accept else "application/json"
        path = name.replace("/", "%2f") + (f"/{version}" if version else "")
        page = await self._downloads.page(registry, path, accept=accept)
        try:
            data = await run_sync(lambda: self._rewritten(page.data, name=name, registry=registry, base_url=base_url))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise QueryError(502, f"The registry sent a page for {name} that cannot be read.") from None
        return Reply(data, PAGE_HEADERS | {"Content-Type": page.content_type or "application/json", "Vary": "Accept"})

    async def file(self, name: str, file: str) -> AbstractAsyncContextManager[Reply]:
        registry = await self._registry_of(name)
        return self._downloads.file(registry, self._url_of(f"{name}/-/{file}", registry))

    async def real_url(self, path: str) -> str:
        """Returns what a lock file should hold in place of the relay's `path`."""
        registry = await self._registry_of(path)
        return registry.for_a_lock_file(self._url_of(path, registry))

    def _url_of(self, path: str, registry: Index) -> str:
        return self._unusual_urls.get(path, registry.url + path)

    def _rewritten(self, data: bytes, *, name: str, registry: Index, base_url: str) -> bytes:
        document = json.loads(data)
        manifests = [document] if "dist" in document else document.get("versions", {}).values()
        for manifest in manifests:
            path = f"{name}/-/{name.rpartition('/')[2]}-{manifest['version']}.tgz"
            url = manifest["dist"]["tarball"]
            # A publisher may have chosen the address, so it counts only if it is the package's own in this registry.
            is_own = registry.holds(url) and f"/{name}" in unquote(url) and ".." not in unquote(url)
            if is_own and url != registry.url + path:
                self._unusual_urls[path] = url
            manifest["dist"]["tarball"] = f"{base_url}/{path}"
            manifest["dist"].pop("attestations", None)
        return json.dumps(document).encode()

    async def _registry_of(self, name: str) -> Index:
        async with self._asking_npm:
            if not self._registries:
                self._registries = await registries_of(await Npm.find(self._programs, Progress()))
        return self._registries.get(name.partition("/")[0], self._registries[""])
