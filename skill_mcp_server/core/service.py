"""Defines how code in a run asks the server for something, which it does by HTTP at its proxy's own address."""

from collections.abc import AsyncIterable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from skill_mcp_server.core.errors import Error


class Query(NamedTuple):
    """Holds all that is taken from a request. Its other headers, its query string and its body go nowhere."""

    path: str
    accept: str
    base_url: str
    """The address at which the run finds the service."""


class Reply(NamedTuple):
    """Is the answer to a query that succeeded."""

    body: bytes | AsyncIterable[bytes]
    headers: Mapping[str, str]


class QueryError(Error):
    """A query has failed, and is answered with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


Service = Callable[[Query], AbstractAsyncContextManager[Reply]]
