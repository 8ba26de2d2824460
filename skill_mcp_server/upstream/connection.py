"""One upstream server: kept connected, with its tool list followed."""

import asyncio
import base64
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio
import mcp_types as types
from anyio.abc import TaskStatus
from mcp import Client
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import shorten
from skill_mcp_server.results.result import Image, Result
from skill_mcp_server.upstream.entries import Entry
from skill_mcp_server.upstream.transports import transport_for

logger = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60
# `npx` may have to download the server first.
_START_SECONDS = 120
_MOST_PAGES = 200


class ItselfError(Exception):
    """The entry leads back to this server."""


class Connection:
    def __init__(
        self, entry: Entry, *, env: Mapping[str, str], identity: str, on_tools: Callable[[list[Json]], None]
    ) -> None:
        self.entry = entry
        self.failure: str | None = entry.fault or "it is still starting"
        self.is_itself = False
        self.attempted = asyncio.Event()
        """Set while no attempt to connect is under way."""
        self._env = env
        self._identity = identity
        self._on_tools = on_tools
        self._client: Client | None = None
        self._ended = asyncio.Event()
        self._calls: set[anyio.CancelScope] = set()

    async def run(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while not self.entry.fault:
            began, earlier = anyio.current_time(), self.failure
            try:
                await self._session()
                failure = "its process exited" if self.entry.transport == "stdio" else "it closed the connection"
            except* ItselfError:
                self.is_itself = True
            except* Exception as errors:
                failure = self.entry.discreet(_cause(errors))
            self._drop()
            if self.is_itself:
                logger.info("The upstream %s is this server itself, and is skipped.", self.entry.name)
                self._on_tools([])
                break
            if failure != earlier or self.failure is None:
                logger.warning("The upstream %s is down, and will be tried again: %s.", self.entry.name, failure)
            self.failure = failure
            self.attempted.set()
            pause = FIRST_PAUSE_SECONDS if anyio.current_time() - began > _LONGEST_PAUSE_SECONDS else pause
            await anyio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            self.attempted.clear()
        if self.entry.fault:
            logger.error("The upstream %s cannot be used. %s", self.entry.name, self.entry.fault)
        self.attempted.set()

    async def call(self, tool: str, arguments: Json, *, seconds: float, on_progress: Any) -> Result:
        """Sent at most once: whether a lost call took effect is for the caller to find out."""
        name, client, ended = self.entry.name, self._client, self._ended
        if client is None:
            raise Error(f"The upstream {name} is not connected, so nothing was sent: {str(self.failure).rstrip('.')}.")
        with anyio.CancelScope() as lost:
            self._calls.add(lost)
            try:
                with anyio.fail_after(seconds):
                    return _result(await client.session.call_tool(tool, arguments, progress_callback=on_progress))
            except TimeoutError:
                raise Error(
                    f"The upstream {name} did not answer within --timeout, {seconds:g} s. The call was cancelled."
                ) from None
            except (ConnectionClosedError, SessionNotFoundError):
                self._client = None
                ended.set()
            except Exception as error:
                raise Error(f"The upstream {name} failed: {self.entry.discreet(_cause(error))}.") from None
            finally:
                self._calls.discard(lost)
        raise Error(
            f"The connection to the upstream {name} was lost during the call. "
            "It was not sent again, and may have taken effect."
        )

    async def _session(self) -> None:
        ended = self._ended = asyncio.Event()
        stale = asyncio.Event()

        async def notice(message: Any) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                stale.set()

        transport = transport_for(self.entry, env=self._env, on_end=ended.set)
        with anyio.fail_after(_START_SECONDS) as starting:
            async with (
                Client(transport, message_handler=notice, cache=None, validate_tool_results=False) as client,
                anyio.create_task_group() as tasks,
            ):
                if client.server_info and client.server_info.description == self._identity:
                    raise ItselfError
                await tasks.start(_subscribe, client, ended)
                self._on_tools(await _list(client))
                starting.deadline = float("inf")
                self._client, self.failure = client, None
                self.attempted.set()
                tasks.start_soon(self._relist, client, stale)
                await ended.wait()
                self._drop()
                tasks.cancel_scope.cancel()

    async def _relist(self, client: Client, stale: asyncio.Event) -> None:
        while await stale.wait():
            stale.clear()
            self._on_tools(await _list(client))

    def _drop(self) -> None:
        self._client = None
        for call in self._calls:
            call.cancel()


async def tools_of(entry: Entry, *, env: Mapping[str, str]) -> list[Json]:
    """Connects once."""
    if entry.fault:
        raise Error(entry.fault)
    try:
        with anyio.fail_after(_START_SECONDS):
            async with Client(transport_for(entry, env=env, on_end=lambda: None)) as client:
                return await _list(client)
    except Exception as error:
        raise Error(entry.discreet(_cause(error))) from None


async def _subscribe(client: Client, ended: asyncio.Event, *, task_status: TaskStatus[None]) -> None:
    """A 2026-07-28 server announces changes only to those who ask. They reach the same message handler."""
    tools = client.server_capabilities.tools
    if tools and tools.list_changed:
        with suppress(ListenNotSupportedError):
            async with client.listen(tools_list_changed=True) as subscription:
                task_status.started()
                async for _ in subscription:
                    pass
            ended.set()
            return
    task_status.started()


async def _list(client: Client) -> list[Json]:
    tools: list[Json] = []
    cursor = None
    for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        tools += [tool.model_dump(by_alias=True, exclude_none=True, mode="json") for tool in page.tools]
        if not (cursor := page.next_cursor):
            break
    return tools


def _result(answer: types.CallToolResult) -> Result:
    blocks = answer.content
    images = (
        Image(base64.b64decode(each.data), each.mime_type) for each in blocks if isinstance(each, types.ImageContent)
    )
    others = (each for each in blocks if not isinstance(each, types.TextContent | types.ImageContent))
    text = "\n".join(each.text for each in blocks if isinstance(each, types.TextContent))
    return Result(
        text,
        ok=not answer.is_error,
        # The SDK wraps what a tool returns as text, which may itself be the JSON that a workflow wants.
        data=None if answer.structured_content == {"result": text} else answer.structured_content,
        structured=answer.structured_content,
        images=tuple(images),
        blocks=tuple(each.model_dump(by_alias=True, exclude_none=True, mode="json") for each in others),
    )


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it did not start within {_START_SECONDS} s"
    if isinstance(error, FileNotFoundError):
        return f"{error.filename} was not found; give its full path"
    if isinstance(error, ConnectionClosedError) and error.__cause__ is None:
        return "it exited or closed the connection; the server's log has what it printed"
    return shorten(error.message if isinstance(error, MCPError) else str(error) or repr(error), 300).rstrip(".")
