"""Answers the queries of installers, and takes its own address out of the files that they write."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from skill_mcp_server.core.service import Query, QueryError, Reply
from skill_mcp_server.packages.programs import Programs
from skill_mcp_server.packages.relay import npm_registry
from skill_mcp_server.packages.relay.downloads import Downloads
from skill_mcp_server.packages.relay.npm_registry import NpmRegistry
from skill_mcp_server.packages.relay.python_index import PythonIndex

# The registry lies at the root, because npm keeps the paths in a lock file when it replaces their host.
_PYTHON = "/-/python"
_PYTHON_PATH = re.compile(rf"{_PYTHON}/(?:simple/(?P<page>[^/]+)/?|files/(?P<project>[^/]+)/(?P<file>[^/]+))")


class Relay:
    """Passes on nothing of a query but the name of a package, and of one of its files or versions."""

    def __init__(self, programs: Programs) -> None:
        self._downloads = Downloads()
        self._python = PythonIndex(self._downloads)
        self._npm = NpmRegistry(self._downloads, programs)

    async def aclose(self) -> None:
        await self._downloads.aclose()

    @asynccontextmanager
    async def answer(self, query: Query) -> AsyncIterator[Reply]:
        python, npm = _PYTHON_PATH.fullmatch(query.path), npm_registry.PATH.fullmatch(query.path)
        if python and python["page"]:
            yield await self._python.page(python["page"], base_url=query.base_url + _PYTHON)
        elif python:
            async with await self._python.file(python["project"], python["file"]) as reply:
                yield reply
        elif npm and npm["file"]:
            async with await self._npm.file(npm["name"], npm["file"]) as reply:
                yield reply
        elif npm:
            yield await self._npm.page(
                npm["name"], version=npm["version"], accept=query.accept, base_url=query.base_url
            )
        else:
            raise QueryError(404, "Only packages can be downloaded here.")

    async def with_real_urls(self, text: str, *, base_url: str) -> str:
        """Returns a lock file as it would be if its installer had used the operator's indexes itself."""
        pattern = re.compile(rf"{re.escape(base_url)}(?![0-9])/?([\w@%/.+~-]*)", re.ASCII)
        real_urls = {}
        for path in set(pattern.findall(text)):
            if f"/{path}".startswith(f"{_PYTHON}/"):
                real_urls[path] = await self._python.real_url(f"/{path}".removeprefix(f"{_PYTHON}/"))
            else:
                real_urls[path] = await self._npm.real_url(path)
        return pattern.sub(lambda match: real_urls[match[1]], text)
