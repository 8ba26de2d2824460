"""Sends one streamed request to the Anthropic Messages API, or to any server that speaks it."""

import os
from collections.abc import Callable, Sequence
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import shorten, without_credentials

if TYPE_CHECKING:
    from anthropic import APIStatusError, AsyncAnthropic
    from anthropic.types import Message

_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
_ERROR_TYPE_BY_STATUS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_ADVICE_BY_ERROR_TYPE = {
    "authentication_error": "The model's API rejected the key. Check ANTHROPIC_API_KEY in the server's environment.",
    "permission_error": "The key may not use this model. Check its permissions.",
    "not_found_error": "The model's API does not know this model. Check --model and ANTHROPIC_BASE_URL.",
    "rate_limit_error": "The model's rate limit was reached. Wait a minute and try again.",
    "overloaded_error": "The model's API is overloaded. Try again later.",
}


class Turn(NamedTuple):
    """Holds one answer of the model, and what it cost."""

    content: list[Json]
    """The answer's blocks, as they are sent back in the next request."""
    stop_reason: str
    input_tokens: int
    """All tokens that were read, the cached ones included."""
    cached_tokens: int
    output_tokens: int

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")


class ModelError(Error):
    """Says why a request to the model failed, and what to do about it."""

    def __init__(self, message: str, *, partial_text: str = "", too_long: bool = False) -> None:
        super().__init__(message)
        self.partial_text = partial_text
        """What the model had written before the failure."""
        self.too_long = too_long
        """Whether the request was more than the model can read."""


class Model:
    """Sends requests to the model's API, through a client that it makes when first asked."""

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
        """Returns the model's next turn. While it arrives, `on_text` is given the length of its text so far."""
        client = await self._get_client()
        request: Json = {"model": model, "max_tokens": max_tokens, "messages": _with_cache_mark(messages)}
        if system:
            request["system"] = [{"type": "text", "text": system, **_CACHE_MARK}]
        if tools:
            request["tools"] = tools

        text = ""
        answer: Message | None = None
        try:
            # Pings keep the SDK's own timeout from ever running out. They are no events, so they do not move this one.
            with anyio.move_on_after(limits.MODEL_SILENCE_SECONDS) as silence:
                async with client.messages.stream(**request) as stream:
                    async for event in stream:
                        silence.deadline = anyio.current_time() + limits.MODEL_SILENCE_SECONDS
                        if event.type == "message_stop":
                            answer = stream.current_message_snapshot
                        elif event.type == "text":
                            text += event.text
                            on_text(len(text))
        except Exception as error:
            raise _explain(error, partial_text=text) from None
        if answer is not None:
            return _to_turn(answer)
        if silence.cancelled_caught:
            message = f"The model wrote nothing for {limits.MODEL_SILENCE_SECONDS:g} s, which is the limit. Try again."
            raise ModelError(message, partial_text=text)
        # A connection that is closed cleanly halfway raises nothing.
        raise ModelError("The model's answer broke off before its end. Try again.", partial_text=text)

    async def aclose(self) -> None:
        if self._client is not None:
            await self._client.close()

    async def _get_client(self) -> "AsyncAnthropic":
        if self._client is None:
            client = await run_sync(_make_client)
            if self._client is None:  # Another call may have made one meanwhile.
                self._client = client
        return self._client


def _make_client() -> "AsyncAnthropic":
    # Importing the SDK takes over a second, which is longer than the whole start of the server.
    import anthropic  # noqa: PLC0415

    try:
        client = anthropic.AsyncAnthropic()
    except (anthropic.AnthropicError, ValueError) as error:
        raise ModelError(f"The model's credentials cannot be used: {error}") from None
    if client.api_key or client.auth_token or client.credentials:
        return client
    if not os.environ.get("ANTHROPIC_BASE_URL"):
        raise ModelError("There is no key for the model. Set ANTHROPIC_API_KEY in the server's environment.")
    return anthropic.AsyncAnthropic(api_key="none")  # A local server needs no key, but the SDK insists on one.


def _with_cache_mark(messages: list[Json]) -> list[Json]:
    """Marks the last block, so that the next turn reads all of this one from the cache."""
    *earlier_messages, last_message = messages
    if last_message["role"] != "user":
        return messages
    *earlier_blocks, last_block = last_message["content"]
    marked = last_message | {"content": [*earlier_blocks, last_block | _CACHE_MARK]}
    return [*earlier_messages, marked]


def _to_turn(message: "Message") -> Turn:
    content: list[Json] = []
    for block in message.content:
        if block.type == "text":
            if block.text.strip():  # The API rejects a blank block, although it can send one.
                content.append({"type": "text", "text": block.text})
        elif block.type == "tool_use":
            content.append({"type": "tool_use", "id": block.id, "name": block.name, "input": block.input})
        else:
            content.append(block.to_dict(mode="json", exclude_none=True))

    usage = message.usage
    uncached = usage.input_tokens or 0
    written_to_cache = usage.cache_creation_input_tokens or 0
    read_from_cache = usage.cache_read_input_tokens or 0
    return Turn(
        content=content,
        stop_reason=message.stop_reason or "end_turn",
        input_tokens=uncached + written_to_cache + read_from_cache,
        cached_tokens=read_from_cache,
        output_tokens=usage.output_tokens or 0,
    )


def _explain(error: Exception, *, partial_text: str) -> ModelError:
    # Importing the SDK takes over a second.
    import anthropic  # noqa: PLC0415

    if isinstance(error, anthropic.APIStatusError):
        return _explain_status(error, partial_text=partial_text)
    if isinstance(error, anthropic.APIConnectionError) and not partial_text:
        address = without_credentials(str(error.request.url))
        cause = error.__cause__ or error
        return ModelError(f"The model's API at {address} cannot be reached ({cause}). Check ANTHROPIC_BASE_URL.")
    detail = shorten(str(error), 200)
    return ModelError(f"The model's answer broke off before its end ({detail}). Try again.", partial_text=partial_text)


def _explain_status(error: "APIStatusError", *, partial_text: str) -> ModelError:
    reported: Json = {}
    if isinstance(error.body, dict) and isinstance(error.body.get("error"), dict):
        reported = error.body["error"]
    detail = shorten(str(reported.get("message") or error.message), 300)

    status = error.status_code
    # An error inside a stream comes with the status 200.
    error_type = _ERROR_TYPE_BY_STATUS.get(status) or str(reported.get("type"))
    advice = _ADVICE_BY_ERROR_TYPE.get(error_type, f"The model's API failed with the status {status}.")
    too_long = status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE or "too long" in detail or "context size" in detail
    return ModelError(f"{advice} It said: {detail}", partial_text=partial_text, too_long=too_long)
