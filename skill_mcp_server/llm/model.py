"""One streamed request to the Anthropic Messages API, or to any server that speaks it."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from anyio.to_thread import run_sync

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import shorten, without_credentials

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from anthropic.types import Message

_CACHE = {"cache_control": {"type": "ephemeral"}}
_ADVICE = {
    "authentication_error": "The model's API rejected the key. Check ANTHROPIC_API_KEY in the server's environment.",
    "permission_error": "The key may not use this model. Check its permissions.",
    "not_found_error": "The model's API does not know this model. Check --model and ANTHROPIC_BASE_URL.",
    "rate_limit_error": "The model's rate limit was reached. Wait a minute and try again.",
    "overloaded_error": "The model's API is overloaded. Try again later.",
}
_KIND_OF_STATUS = {401: "authentication_error", 403: "permission_error", 404: "not_found_error"}
_KIND_OF_STATUS |= {429: "rate_limit_error", 529: "overloaded_error"}


class Turn(NamedTuple):
    content: list[Json]
    """As it is sent back in the next request."""
    stop_reason: str
    input_tokens: int
    """Cached ones included."""
    cached_tokens: int
    output_tokens: int

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")


class ModelError(Error):
    def __init__(self, message: str, *, partial_text: str = "", too_long: bool = False) -> None:
        super().__init__(message)
        self.partial_text = partial_text
        self.too_long = too_long


class Model:
    def __init__(self) -> None:
        self._client: AsyncAnthropic | None = None

    async def complete(
        self,
        model: str,
        *,
        system: str,
        messages: list[Json],
        tools: Sequence[Json] = (),
        max_tokens: int = 16_000,
        on_text: Callable[[int], None] = lambda _: None,
    ) -> Turn:
        if self._client is None:
            client = await run_sync(_connect)
            self._client = self._client or client
        request: Json = {"model": model, "max_tokens": max_tokens, "messages": _cached_to_the_end(messages)}
        if system:
            request["system"] = [{"type": "text", "text": system, **_CACHE}]
        if tools:
            request["tools"] = tools
        text, finished = "", False
        try:
            async with self._client.messages.stream(**request) as stream:
                async for event in stream:
                    finished = finished or event.type == "message_stop"
                    if event.type == "text":
                        text += event.text
                        on_text(len(text))
                # A connection that is closed cleanly halfway raises nothing.
                if finished:
                    return _turn(await stream.get_final_message())
        except Exception as error:
            raise _explained(error, text) from None
        raise ModelError("The model's answer broke off before its end. Try again.", partial_text=text)

    async def aclose(self) -> None:
        if self._client:
            await self._client.close()


def _connect() -> "AsyncAnthropic":
    """Importing the SDK takes longer than the whole start of the server, so it waits until here."""
    import anthropic

    try:
        client = anthropic.AsyncAnthropic()
    except (anthropic.AnthropicError, ValueError) as error:
        raise ModelError(f"The model's credentials cannot be used: {error}") from None
    if client.api_key or client.auth_token or client.credentials:
        return client
    if not os.environ.get("ANTHROPIC_BASE_URL"):
        raise ModelError("There is no key for the model. Set ANTHROPIC_API_KEY in the server's environment.")
    return anthropic.AsyncAnthropic(api_key="none")  # A local server needs no key, but the SDK insists on one.


def _cached_to_the_end(messages: list[Json]) -> list[Json]:
    """With a mark on the last block, the next turn reads all of this one from the cache."""
    *earlier, last = messages
    *blocks, final = last["content"]
    return messages if last["role"] != "user" else [*earlier, {**last, "content": [*blocks, final | _CACHE]}]


def _turn(message: "Message") -> Turn:
    content: list[Json] = []
    for block in message.content:
        if block.type == "tool_use":
            content.append({"type": "tool_use", "id": block.id, "name": block.name, "input": block.input})
        elif block.type != "text":
            content.append(block.to_dict(mode="json", exclude_none=True))
        elif block.text.strip():  # The API rejects a blank block, although it can send one.
            content.append({"type": "text", "text": block.text})
    usage = message.usage
    cached = usage.cache_read_input_tokens or 0
    read = (usage.input_tokens or 0) + (usage.cache_creation_input_tokens or 0) + cached
    return Turn(content, message.stop_reason or "end_turn", read, cached, usage.output_tokens or 0)


def _explained(error: Exception, text: str) -> ModelError:
    import anthropic

    if isinstance(error, anthropic.APIStatusError):
        body: Any = error.body.get("error") if isinstance(error.body, dict) else None
        body = body if isinstance(body, dict) else {}
        detail = shorten(str(body.get("message") or error.message), 300)
        # An error inside a stream comes with the status 200.
        kind = _KIND_OF_STATUS.get(error.status_code) or str(body.get("type"))
        advice = _ADVICE.get(kind, f"The model's API failed with the status {error.status_code}.")
        too_long = error.status_code == 413 or "too long" in detail or "context size" in detail
        return ModelError(f"{advice} It said: {detail}", partial_text=text, too_long=too_long)
    if isinstance(error, anthropic.APIConnectionError) and not text:
        address = without_credentials(str(error.request.url))
        return ModelError(
            f"The model's API at {address} cannot be reached ({error.__cause__ or error}). Check ANTHROPIC_BASE_URL."
        )
    return ModelError(
        f"The model's answer broke off before its end ({shorten(str(error), 200)}). Try again.", partial_text=text
    )
