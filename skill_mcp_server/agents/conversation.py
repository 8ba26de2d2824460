"""A sub-agent's messages: whole for the transcript, and compacted for the model."""

import base64

from skill_mcp_server.core.skill import Json
from skill_mcp_server.results.result import Result

_KEPT_CHARS = 300
_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")


class Conversation:
    def __init__(self, task: str) -> None:
        self.whole: list[Json] = []
        self.messages: list[Json] = []
        self.say(task)

    def say(self, text: str) -> None:
        self.add("user", [{"type": "text", "text": text}])

    def add(self, role: str, content: list[Json]) -> None:
        """The API rejects an empty message."""
        if content:
            self.whole.append({"role": role, "content": content})
            self.messages.append(self.whole[-1])

    def compact(self, *, keep: int) -> bool:
        """Cuts the tool results of all but the last `keep` messages. Returns whether that freed anything."""
        before = self.messages
        old = len(before) - keep
        self.messages = [
            {**message, "content": list(map(_cut, message["content"]))} if index < old else message
            for index, message in enumerate(before)
        ]
        return self.messages != before


def tool_result(use_id: str, presented: Result) -> Json:
    text = presented.text_with_blocks
    content: list[Json] = [{"type": "text", "text": text if text.strip() else "(no output)"}]
    for image in presented.images:
        if image.mime_type not in _IMAGE_TYPES:
            content.append({"type": "text", "text": f"[An image of the type {image.mime_type}, which you cannot see.]"})
            continue
        source = {"type": "base64", "media_type": image.mime_type, "data": base64.b64encode(image.data).decode()}
        content.append({"type": "image", "source": source})
    return {"type": "tool_result", "tool_use_id": use_id, "content": content, "is_error": not presented.ok}


def _cut(block: Json) -> Json:
    if block["type"] != "tool_result":
        return block
    text = block["content"][0]["text"]
    if len(text) <= 2 * _KEPT_CHARS and len(block["content"]) == 1:
        return block
    return {
        **block,
        "content": [{"type": "text", "text": f"{text[:_KEPT_CHARS]}\n[The rest of this old result was removed.]"}],
    }
