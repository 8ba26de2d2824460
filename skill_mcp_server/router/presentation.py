"""A result as the text that a model reads, within the limits of one result."""

import base64
import json
import os
from collections import Counter
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.result import File, Page, Result
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import count, encodable, fit
from skill_mcp_server.state.workspaces import Workspace

_NOTES_BYTES = 24 * limits.KIB
_ROOM_FOR_MARKS = limits.KIB
_MOST_FILES = 40


def is_oversize(result: Result) -> bool:
    """Whether presenting it may write a file, and so belongs in a thread."""
    return (
        result.page is None
        and (len(result.text) + len(result.log)) * 4 > limits.RESULT_TEXT_BYTES - _NOTES_BYTES - _ROOM_FOR_MARKS
    )


def present(result: Result, workspace: Workspace, *, text_bytes: int = limits.RESULT_TEXT_BYTES) -> Result:
    """The same result with everything in its text, and with the images that fit."""
    after = fit("\n\n".join(filter(None, [_files(result.files, workspace), *result.notes])), _NOTES_BYTES)
    room = text_bytes - len(after.encode()) - _ROOM_FOR_MARKS
    if result.page:
        payload = _page(result.text, result.page, room)
    else:
        payload = _output(result)
        # A job's result was presented when it ended, and must pass through unchanged.
        if len(payload.encode(errors="replace")) > (room if after else text_bytes):
            payload = _head_and_tail(payload, room, workspace)
    text = encodable("\n\n".join(filter(None, [payload, after])))
    return _with_what_fits(result, text)


def to_wire(presented: Result) -> Json:
    """As MCP's `CallToolResult`."""
    images = [
        {"type": "image", "data": base64.b64encode(each.data).decode(), "mimeType": each.mime_type}
        for each in presented.images
    ]
    attachments = [*images, *presented.blocks]
    text = [{"type": "text", "text": presented.text}] if presented.text or not attachments else []
    structured = {} if presented.structured is None else {"structuredContent": presented.structured}
    return {"content": text + attachments, "isError": not presented.ok, **structured}


def _output(result: Result) -> str:
    if result.exit_code is None and not result.log:
        return result.text
    heading = None if result.exit_code is None else f"exit code: {result.exit_code}"
    log = result.log.strip() and f"{'printed' if result.exit_code is None else 'stderr'}:\n{result.log.rstrip()}"
    return "\n".join(filter(None, [heading, result.text.rstrip("\n"), log]))


def _page(text: str, page: Page, room: int) -> str:
    shown = fit(text, room)
    if len(shown) == len(text) and page.reaches_end:
        return text
    if (line_end := shown.rfind("\n")) > len(shown) * 0.9:
        shown = shown[: line_end + 1]
    offset = page.offset + len(shown)
    return f"{shown}\n[There is more. To read on, call {page.tool} with the same arguments and offset={offset}.]"


def _head_and_tail(text: str, room: int, workspace: Workspace) -> str:
    try:
        whole = f"The whole output is in {workspace.save_output(text)}; page through it with read_workspace_file."
    except (OSError, Error) as error:
        whole = f"The whole output could not be saved: {error}"
    head, tail = fit(text, room // 2), fit(text, room // 2, keep_end=True)
    return f"{head}\n[{len(text) - len(head) - len(tail):,} characters are left out. {whole}]\n{tail}"


def _files(files: tuple[File, ...], workspace: Workspace) -> str:
    if not files:
        return ""
    lines = [
        f"- {file.path} ({limits.size(file.size)}) {workspace.link_to(file.path) or ''}".rstrip()
        for file in files[:_MOST_FILES]
    ]
    rest = Counter(os.path.dirname(file.path) for file in files[_MOST_FILES:])
    lines += [f"- {count(number, 'more file')} in {Path(folder)}" for folder, number in rest.most_common(10)]
    return "\n".join([f"files made or changed ({len(files):,}):", *lines])


def _with_what_fits(result: Result, text: str) -> Result:
    room = limits.RESULT_BYTES - 2 * len(text.encode())  # Escaping can double a text.
    left_out = 0

    def fits(size: int) -> bool:
        nonlocal room, left_out
        if size > room:
            left_out += 1
            return False
        room -= size
        return True

    structured = (
        result.structured if result.structured is not None and fits(len(json.dumps(result.structured))) else None
    )
    images = tuple(image for image in result.images if fits(len(image.data) * 4 // 3 + 100))
    blocks = tuple(block for block in result.blocks if fits(len(json.dumps(block))))
    if left_out:
        limit = limits.size(limits.RESULT_BYTES)
        text += f"\n[{count(left_out, 'attachment')} left out, at the limit of {limit} a result.]"
    return Result(text, ok=result.ok, data=result.data, images=images, blocks=blocks, structured=structured)
