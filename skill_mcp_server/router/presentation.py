"""A result as the text that a model reads, within the limits of one result."""

import os
from collections import Counter
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.result import File, Image, Page, Result
from skill_mcp_server.core.text import count, encodable, fit
from skill_mcp_server.state.workspaces import Workspace

_NOTES_BYTES = 16 * limits.KIB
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
    after = fit("\n\n".join(filter(None, [_files(result.files), *result.notes])), _NOTES_BYTES)
    room = text_bytes - len(after.encode()) - _ROOM_FOR_MARKS
    if result.page:
        payload = _page(result.text, result.page, room)
    else:
        payload = _output(result)
        # A job's result was presented when it ended, and must pass through unchanged.
        if len(payload.encode(errors="replace")) > (room if after else text_bytes):
            payload = _head_and_tail(payload, room, workspace)
    text = encodable("\n\n".join(filter(None, [payload, after])))
    return Result(text, ok=result.ok, images=_images(result.images, limits.RESULT_BYTES - 2 * len(text.encode())))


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


def _files(files: tuple[File, ...]) -> str:
    if not files:
        return ""
    lines = [f"- {file.path} ({limits.size(file.size)})" for file in files[:_MOST_FILES]]
    rest = Counter(os.path.dirname(file.path) for file in files[_MOST_FILES:])
    lines += [f"- {count(number, 'more file')} in {Path(folder)}" for folder, number in rest.most_common(10)]
    return "\n".join([f"files made or changed ({len(files):,}):", *lines])


def _images(images: tuple[Image, ...], room: int) -> tuple[Image, ...]:
    fitting = []
    for image in images:
        if (encoded := len(image.data) * 4 // 3 + 100) <= room:
            fitting.append(image)
            room -= encoded
    return tuple(fitting)
