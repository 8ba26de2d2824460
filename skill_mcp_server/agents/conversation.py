"""Keeps a sub-agent's messages: whole for the transcript, and compacted for the model."""

import base64

from skill_mcp_server.core.skill import Json
from skill_mcp_server.results.result import Result

# An old tool result that is longer than this is cut down to its start.
_LONGEST_UNCUT_CHARS = 600
_KEPT_CHARS = 300
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_THINKING_TYPES = ("thinking", "redacted_thinking")


class Conversation:
    """Holds the messages between the server and a model, starting with the task."""

    def __init__(self, task: str) -> None:
        self.whole: list[Json] = []
        """Every message as it was first sent."""
        self.messages: list[Json] = []
        """The messages for the next request, in which old tool results may have been cut."""
        self.say(task)

    def say(self, text: str) -> None:
        """Adds a message from the user."""
        self.add("user", [{"type": "text", "text": text}])

    def add(self, role: str, content: list[Json]) -> None:
        if not content:  # The API rejects an empty message.
            return
        message = {"role": role, "content": content}
        self.whole.append(message)
        self.messages.append(message)

    def compact(self, *, keep: int) -> bool:
        """Cuts the tool results of all but the last `keep` messages. Returns whether that freed anything."""
        compacted = list(self.messages)
        for index in range(len(compacted) - keep):
            message = compacted[index]
            blocks = [_cut_if_long_result(block) for block in message["content"]]
            compacted[index] = message | {"content": blocks}
        if compacted == self.messages:
            return False
        # A thinking block is bound to all that came before it, and the API rejects it once that has changed.
        self.messages = _without_thinking(compacted)
        return True


def tool_result(use_id: str, presented: Result) -> Json:
    """Returns the block that answers one of the model's tool calls. Its content always starts with text."""
    text = presented.text_with_blocks
    if not text.strip():
        text = "(no output)"
    content: list[Json] = [{"type": "text", "text": text}]
    for image in presented.images:
        if image.mime_type in _IMAGE_TYPES:
            source = {"type": "base64", "media_type": image.mime_type, "data": base64.b64encode(image.data).decode()}
            content.append({"type": "image", "source": source})
        else:
            content.append({"type": "text", "text": f"[An image of the type {image.mime_type}, which you cannot see.]"})
    return {"type": "tool_result", "tool_use_id": use_id, "content": content, "is_error": not presented.ok}


def _without_thinking(messages: list[Json]) -> list[Json]:
    kept = []
    for message in messages:
        blocks = [block for block in message["content"] if block["type"] not in _THINKING_TYPES]
        if blocks:
            kept.append(message | {"content": blocks})
    return kept


def _cut_if_long_result(block: Json) -> Json:
    if block["type"] != "tool_result":
        return block
    text_block, *images = block["content"]
    text = text_block["text"]
    if len(text) <= _LONGEST_UNCUT_CHARS and not images:
        return block
    cut_text = f"{text[:_KEPT_CHARS]}\n[The rest of this old result was removed.]"
    return block | {"content": [{"type": "text", "text": cut_text}]}
