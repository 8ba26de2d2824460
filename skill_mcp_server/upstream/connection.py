"""Keeps one upstream server connected, follows its list of tools, and passes calls on to it."""

import asyncio
import base64
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio
import mcp_types as types
from anyio.abc import TaskStatus
from mcp import Client
from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote, shorten
from skill_mcp_server.results.result import Image, Result
from skill_mcp_server.upstream.entries import Entry
from skill_mcp_server.upstream.replies import ReplyChecker
from skill_mcp_server.upstream.transports import transport_for

logger = logging.getLogger(__name__)

FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60
# `npx` may have to download the server first.
_START_SECONDS = 120
_MOST_PAGES = 200


class _LeadsToItselfError(Exception):
    """Says that the entry leads back to this server."""


class Connection:
    """Connects to one upstream server, and connects again whenever the connection ends."""

    def __init__(
        self, entry: Entry, *, env: Mapping[str, str], identity: str, on_tools: Callable[[list[Json]], None]
    ) -> None:
        self.entry = entry
        self.failure: str | None = entry.fault or "it is still starting"
        """Why it is not connected, or None while it is."""
        self.is_itself = False
        """Whether the upstream turned out to be this server, which describes itself as `identity`."""
        self.attempted = asyncio.Event()
        """Set while no attempt to connect is under way."""
        self._env = env
        self._identity = identity
        self._on_tools = on_tools
        self._checker = _checker_for(entry)
        self._client: Client | None = None
        self._session_ended = asyncio.Event()
        self._calls_in_flight: set[anyio.CancelScope] = set()

    async def run(self) -> None:
        """Keeps the upstream connected until cancelled. Returns only if it can never be used."""
        if self.entry.fault:
            logger.error("The upstream %s cannot be used. %s", self.entry.name, self.entry.fault)
        else:
            await self._reconnect_unless_itself()
        self.attempted.set()

    async def call(self, tool: str, arguments: Json, *, seconds: float, on_progress: Any) -> Result:
        """Sends a call at most once. Whether a lost call took effect is for the caller to find out."""
        name = self.entry.name
        # Both are replaced on a reconnect, which can happen during the call.
        client = self._client
        session_ended = self._session_ended
        if client is None:
            failure = str(self.failure).rstrip(".")
            raise Error(f"The upstream {name} is not connected, so nothing was sent: {failure}.")

        with anyio.CancelScope() as call_scope:
            self._calls_in_flight.add(call_scope)
            try:
                with anyio.fail_after(seconds):
                    answer = await client.session.call_tool(tool, arguments, progress_callback=on_progress)
                    return _to_result(answer)
            except TimeoutError:
                raise Error(
                    f"The upstream {name} did not answer within --timeout, {seconds:g} s. The call was cancelled."
                ) from None
            except (ConnectionClosedError, SessionNotFoundError):
                self._client = None
                session_ended.set()
            except Exception as error:
                raise Error(f"The upstream {name} failed: {self.entry.discreet(_cause(error))}.") from None
            finally:
                self._calls_in_flight.discard(call_scope)
        # Either the call found the connection closed, or `_disconnect` cancelled it.
        raise Error(
            f"The connection to the upstream {name} was lost during the call. "
            "It was not sent again, and may have taken effect."
        )

    async def _reconnect_unless_itself(self) -> None:
        """Runs one session after another, with a pause between them that grows while they keep failing."""
        pause = FIRST_PAUSE_SECONDS
        while True:
            started_at = anyio.current_time()
            try:
                await self._run_session()
                if self.entry.transport == "stdio":
                    failure = "its process exited"
                else:
                    failure = "it closed the connection"
            except* _LeadsToItselfError:
                self.is_itself = True
            except* Exception as errors:
                failure = self.entry.discreet(_cause(errors))
            self._disconnect()
            if self.is_itself:
                logger.info("The upstream %s is this server itself, and is skipped.", self.entry.name)
                self._on_tools([])
                return

            if failure != self.failure:
                logger.warning("The upstream %s is down, and will be tried again: %s.", self.entry.name, failure)
            self.failure = failure
            self.attempted.set()

            if anyio.current_time() - started_at > _LONGEST_PAUSE_SECONDS:
                pause = FIRST_PAUSE_SECONDS
            await anyio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            self.attempted.clear()

    async def _run_session(self) -> None:
        """Connects, reports the tools, and returns when the connection ends."""
        ended = asyncio.Event()
        self._session_ended = ended
        tools_changed = asyncio.Event()

        async def on_message(message: Any) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                tools_changed.set()

        transport = transport_for(self.entry, env=self._env, on_end=ended.set)
        client = Client(transport, message_handler=on_message, middleware=[self._checker], validate_tool_results=False)
        with anyio.fail_after(_START_SECONDS) as start_timeout:
            async with client, anyio.create_task_group() as tasks:
                if client.server_info and client.server_info.description == self._identity:
                    raise _LeadsToItselfError
                await tasks.start(_subscribe_to_tool_changes, client, ended)
                self._on_tools(await _list_tools(client, self.entry, self._checker))

                start_timeout.deadline = math.inf
                self._client = client
                self.failure = None
                self.attempted.set()
                tasks.start_soon(self._follow_tools, client, tools_changed)

                await ended.wait()
                self._disconnect()
                tasks.cancel_scope.cancel()

    async def _follow_tools(self, client: Client, tools_changed: asyncio.Event) -> None:
        while True:
            await tools_changed.wait()
            tools_changed.clear()
            self._on_tools(await _list_tools(client, self.entry, self._checker))

    def _disconnect(self) -> None:
        self._client = None
        for call_scope in self._calls_in_flight:
            call_scope.cancel()


async def tools_of(entry: Entry, *, env: Mapping[str, str]) -> list[Json]:
    """Connects once, and returns the server's tools."""
    if entry.fault:
        raise Error(entry.fault)
    checker = _checker_for(entry)
    try:
        with anyio.fail_after(_START_SECONDS):
            async with Client(transport_for(entry, env=env, on_end=lambda: None), middleware=[checker]) as client:
                return await _list_tools(client, entry, checker)
    except Exception as error:
        raise Error(entry.discreet(_cause(error))) from None


def _checker_for(entry: Entry) -> ReplyChecker:
    """Returns the checker of the entry's replies, once it has logged what is amiss in the entry itself."""
    checker = ReplyChecker(entry.name)
    for warning in entry.warnings:
        checker.warn(warning)
    for variable in entry.unset:
        if variable in DEFAULT_INHERITED_ENV_VARS:
            checker.warn(f"The null for {variable} has no effect, because every upstream gets that variable.")
    return checker


async def _subscribe_to_tool_changes(client: Client, ended: asyncio.Event, *, task_status: TaskStatus[None]) -> None:
    """Asks for changes to the tools, which a server of the 2026-07-28 protocol announces only to those who ask."""
    capability = client.server_capabilities.tools
    if capability and capability.list_changed:
        with suppress(ListenNotSupportedError):
            async with client.listen(tools_list_changed=True) as subscription:
                task_status.started()
                async for _ in subscription:
                    pass  # Each one also reaches the client's message handler.
            ended.set()
            return
    task_status.started()


async def _list_tools(client: Client, entry: Entry, checker: ReplyChecker) -> list[Json]:
    if not client.server_capabilities.tools:
        return []
    tools: list[Json] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            tools.append(_to_json(tool))
        cursor = page.next_cursor
        if not cursor:
            break
    if cursor:
        checker.warn(f"Only the first {_MOST_PAGES} pages of its tools are read.")
    for name in entry.tool_filter.unmatched([tool["name"] for tool in tools]):
        checker.warn(f"Its entry filters by {quote(name)}, but it has no such tool.")
    return tools


def _to_result(answer: types.CallToolResult) -> Result:
    texts = []
    images = []
    other_blocks = []
    for block in answer.content:
        if isinstance(block, types.TextContent):
            texts.append(block.text)
        elif isinstance(block, types.ImageContent):
            images.append(Image(base64.b64decode(block.data), block.mime_type))
        else:
            other_blocks.append(_to_json(block))
    text = "\n".join(texts)

    data = answer.structured_content
    if data == {"result": text}:
        # The SDK wraps what a tool returns as text, which may itself be the JSON that a workflow wants.
        data = None
    structured = answer.structured_content
    if structured is not None and not isinstance(structured, dict):
        structured = {"result": structured}  # Before 2026-07-28, the protocol allows only an object here.
    return Result(
        text,
        ok=not answer.is_error,
        data=data,
        structured=structured,
        images=tuple(images),
        blocks=tuple(other_blocks),
    )


def _to_json(value: types.Tool | types.ContentBlock) -> Json:
    return value.model_dump(by_alias=True, exclude_none=True, mode="json")


def _cause(error: BaseException) -> str:
    """Puts an error into a few words that can end a sentence."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it did not start within {_START_SECONDS} s"
    if isinstance(error, FileNotFoundError):
        return f"{error.filename} was not found; give its full path"
    if isinstance(error, ConnectionClosedError) and error.__cause__ is None:
        return "it exited or closed the connection; the server's log has what it printed"
    if isinstance(error, MCPError):
        message = error.message
    elif isinstance(error, ValidationError):
        first, *_ = error.errors()
        message = f"its reply is invalid at {'.'.join(map(str, first['loc']))}: {first['msg']}"
    else:
        message = str(error) or repr(error)
    return shorten(message, 300).rstrip(".")
