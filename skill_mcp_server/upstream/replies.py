"""Checks an upstream's replies part by part. The SDK would refuse a whole reply for one bad tool or block."""

import base64
import json
import logging
from typing import Any

import mcp_types as types
from anyio.to_thread import run_sync
from mcp.client import MCPMessage, SendNext
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter, ValidationError

from skill_mcp_server.core import limits
from skill_mcp_server.core.deep_json import values_at_depth, without_deepest_parts
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import encodable, quote, shorten
from skill_mcp_server.upstream.schema_repair import repaired

logger = logging.getLogger(__name__)

_BLOCK: TypeAdapter[types.ContentBlock] = TypeAdapter(types.ContentBlock)
_TOO_DEEP = f"it nests deeper than the limit of {limits.UPSTREAM_DEPTH} levels"


class ReplyChecker:
    """Is middleware for the SDK's client, which sees each result before the SDK validates it."""

    def __init__(self, server: str) -> None:
        self._server = server
        self._warnings: set[str] = set()

    async def __call__(self, message: MCPMessage[Any], call_next: SendNext) -> Json:
        result = await call_next(message)
        if message.method == "tools/call":
            return _checked_result(result)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            return result | {"tools": await run_sync(self._checked_tools, result["tools"])}
        return result

    def warn(self, warning: str) -> None:
        """Logs `warning` once, however often the tools are listed."""
        if warning not in self._warnings:
            self._warnings.add(warning)
            logger.warning("The upstream %s: %s", self._server, warning)

    def _checked_tools(self, listed: list[Any]) -> list[Json]:
        tools = []
        for number, tool in enumerate(listed, start=1):
            if not isinstance(tool, dict) or not isinstance(tool.get("name"), str) or not tool["name"]:
                self.warn(f"Tool number {number} is left out, because it has no name.")
                continue
            try:
                tools.append(self._checked_tool(tool))
            except Error as error:
                self.warn(f"The tool {quote(tool['name'])} is left out, because {error}.")
        return tools

    def _checked_tool(self, tool: Json) -> Json:
        """Returns those parts of the tool that are passed on to hosts, each of them valid."""
        original = tool.get("inputSchema") or {}
        if not isinstance(original, dict):
            raise Error("its inputSchema is no object")
        if _nests_too_deeply(original):
            raise Error(_TOO_DEEP)
        schema, places = repaired(original)

        checked: Json = {"name": tool["name"], "inputSchema": schema}
        for key in ("description", "annotations"):
            try:
                types.Tool.model_validate(checked | {key: tool.get(key)}, by_name=False)
            except ValidationError:
                places.append(key)
            else:
                checked[key] = tool.get(key)
        if places:
            self.warn(f"The tool {quote(tool['name'])} was repaired at: {shorten(', '.join(places), 300)}.")
        return checked


def salvaged(error: ValidationError) -> SessionMessage | None:
    """Returns what can be made of a message that the SDK could not parse. Its request would otherwise wait in vain."""
    document = _document_in(error)
    if not isinstance(document, dict):
        return None
    try:
        return SessionMessage(types.jsonrpc_message_adapter.validate_python(document, by_name=False))
    except ValidationError:
        if "method" in document or type(document.get("id")) not in (int, str):
            return None
        failure = types.ErrorData(code=types.PARSE_ERROR, message="its reply is not valid JSON-RPC")
        return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=document["id"], error=failure))


def _document_in(error: ValidationError) -> Any:
    for detail in error.errors():
        if detail["type"] == "missing":  # The first of these is about the whole message.
            return detail["input"]
        if detail["type"] == "json_invalid" and isinstance(detail["input"], str):
            try:
                document = json.loads(without_deepest_parts(detail["input"]), strict=False)
            except ValueError:
                return None
            return json.loads(encodable(json.dumps(document, ensure_ascii=False)))
    return None


def _checked_result(result: Json) -> Json:
    """Returns a call's result with a note in place of each part that cannot be passed on."""
    blocks = result.get("content") or []
    if not isinstance(blocks, list):
        raise Error('the "content" of its reply is no list')
    content = []
    for number, block in enumerate(blocks, start=1):
        if fault := _fault_in(block):
            content.append(_note(f"Block {number} of the upstream's reply is left out, because {fault}."))
        else:
            content.append(block)

    checked = result | {"content": content}
    if _nests_too_deeply(checked.get("structuredContent")):
        del checked["structuredContent"]
        content.append(_note(f"The upstream's structured content is left out, because {_TOO_DEEP}."))
    return checked


def _fault_in(block: Any) -> str | None:
    if _nests_too_deeply(block):
        return _TOO_DEEP
    if not isinstance(block, dict) or "type" not in block:
        return "it has no type"
    try:
        parsed = _BLOCK.validate_python(block, by_name=False)
        if isinstance(parsed, types.ImageContent | types.AudioContent):
            base64.b64decode(parsed.data)
    except ValueError:
        return f"it is no valid content of the type {quote(str(block['type']))}"
    return None


def _note(text: str) -> Json:
    return {"type": "text", "text": f"[{text}]"}


def _nests_too_deeply(value: Any) -> bool:
    return bool(values_at_depth(value, limits.UPSTREAM_DEPTH))
