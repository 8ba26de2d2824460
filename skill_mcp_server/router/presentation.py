"""Turns a result into what a model reads. It fits one page, and whatever is cut says how to get the rest."""

import base64
import json
import mimetypes
import os
from collections import Counter
from dataclasses import replace

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import count, encodable, quote
from skill_mcp_server.permissions.denial import Explain
from skill_mcp_server.results.page_size import PageSize
from skill_mcp_server.results.result import File, Image, Page, Result
from skill_mcp_server.router.call import Call
from skill_mcp_server.state.workspaces import Workspace

# Stands for the lines that say what was cut, whose length is not known until the cut is made.
_ROOM_FOR_MARKS = ("x" * 99 + "\n") * 12
_MOST_FILES = 40
_MOST_FOLDERS = 10
_IMAGE_ENVELOPE_BYTES = 100


def may_write_files(result: Result, page_size: PageSize) -> bool:
    """Says whether presenting `result` may save something in the workspace, and so belongs in a thread."""
    if result.files or result.denials or _has_attachments(result):
        return True
    parts = list(result.notes)
    if result.page is None:
        parts += [result.text, result.log]
    return not page_size.without(_ROOM_FOR_MARKS).half().holds("".join(parts))


def present(result: Result, call: Call, page_size: PageSize) -> Result:
    """Returns the same result with everything in its text, and with the attachments that fit."""
    workspace = call.workspace
    result = with_denials_in_words(result, call.face.explain)
    result = _with_attachments_that_fit(result, workspace, page_size)
    payload = _payload(result)
    notes = _paragraphs(_file_list(result.files, workspace), *result.notes)
    is_whole = result.page is None or result.page.reaches_end

    if not (is_whole and page_size.holds(_paragraphs(payload, notes))):
        room = page_size.without(_ROOM_FOR_MARKS)
        if is_whole and room.half().holds(payload):
            notes = _fitted_notes(notes, room.without(payload), workspace)
        else:
            notes = _fitted_notes(notes, room.half(), workspace)
            payload = _fitted_payload(payload, result.page, room.without(notes), workspace)

    return Result(
        encodable(_paragraphs(payload, notes)),
        ok=result.ok,
        data=result.data,
        denials=result.denials,
        images=result.images,
        blocks=result.blocks,
        structured=result.structured,
    )


def with_denials_in_words(result: Result, explain: Explain) -> Result:
    """Adds a note for each denial. One that stopped the call is its whole text, and is worded there."""
    for denial in result.denials:
        if result.text == denial.evidence:
            result = replace(result, text=explain(denial))
        else:
            result = replace(result, notes=(*result.notes, explain(denial)))
    return result


def to_wire(presented: Result) -> Json:
    """Returns a presented result as MCP's `CallToolResult`."""
    content: list[Json] = []
    for image in presented.images:
        content.append({"type": "image", "data": base64.b64encode(image.data).decode(), "mimeType": image.mime_type})
    content += presented.blocks
    if presented.text or not content:
        content.insert(0, {"type": "text", "text": presented.text})
    wire: Json = {"content": content, "isError": not presented.ok}
    if presented.structured is not None:
        wire["structuredContent"] = presented.structured
    return wire


def _has_attachments(result: Result) -> bool:
    return bool(result.images or result.blocks) or result.structured is not None


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)


def _payload(result: Result) -> str:
    if result.exit_code is None and not result.log:
        return result.text
    lines = []
    if result.exit_code is not None:
        lines.append(f"exit code: {result.exit_code}")
    if text := result.text.rstrip("\n"):
        lines.append(text)
    if result.log.strip():
        lines.append("printed:" if result.exit_code is None else "stderr:")
        lines.append(result.log.rstrip())
    return "\n".join(lines)


def _fitted_payload(text: str, page: Page | None, room: PageSize, workspace: Workspace) -> str:
    if page:
        return _fitted_page(text, page, room)
    return _fitted_output(text, room, workspace)


def _fitted_page(text: str, page: Page, room: PageSize) -> str:
    shown = room.head(text)
    if len(shown) == len(text) and page.reaches_end:
        return text
    offset = page.offset + len(shown)
    return f"{shown}\n[There is more. To read on, call {page.tool} with {page.arguments} and offset={offset}.]"


def _fitted_notes(notes: str, room: PageSize, workspace: Workspace) -> str:
    if room.holds(notes):
        return notes
    head = room.head(notes)
    return f"{head}\n[There is more. {_save_the_rest(notes, len(head), workspace)}]"


def _fitted_output(text: str, room: PageSize, workspace: Workspace) -> str:
    """Keeps the start and the end, where a program says what it is doing and how that went."""
    if room.holds(text):
        return text
    head, tail = room.half().head(text), room.half().tail(text)
    left_out = len(text) - len(head) - len(tail)
    return f"{head}\n[{left_out:,} characters are left out. {_save_the_rest(text, len(head), workspace)}]\n{tail}"


def _save_the_rest(text: str, offset: int, workspace: Workspace) -> str:
    """Saves all of `text`, and returns the words that say how to read on from `offset`."""
    try:
        path = workspace.save_output(text.encode(errors="replace"), suffix=".txt")
    except (OSError, Error) as error:
        return f"The whole output could not be saved: {error}"
    return f"The whole output is in {path}; to read on, call read_workspace_file with that path and offset={offset}."


def _file_list(files: tuple[File, ...], workspace: Workspace) -> str:
    if not files:
        return ""
    lines = [f"files made or changed ({len(files):,}):"]
    for file in files[:_MOST_FILES]:
        link = workspace.link_to(file.path) or ""
        lines.append(f"- {file.path} ({limits.size(file.size)}) {link}".rstrip())

    folders = Counter(os.path.dirname(file.path) for file in files[_MOST_FILES:]).most_common()
    for folder, number in folders[:_MOST_FOLDERS]:
        lines.append(f"- {count(number, 'more file')} in {folder}")
    if others := folders[_MOST_FOLDERS:]:
        lines.append(f"- {count(sum(number for _, number in others), 'more file')} in other folders")
    if folders:
        lines.append("To see their names, call read_workspace_file with a folder.")
    return "\n".join(lines)


def _with_attachments_that_fit(result: Result, workspace: Workspace, page_size: PageSize) -> Result:
    """Moves the attachments that a host would cut or refuse into files, and adds a note that names those."""
    if not _has_attachments(result):
        return result
    attachments = _Attachments(result, workspace, page_size)
    structured = result.structured
    if structured is not None and not attachments.admit_structured(structured):
        structured = None
    images = tuple(image for image in result.images if attachments.admit_image(image))
    blocks = tuple(block for block in result.blocks if attachments.admit_block(block))
    notes = (*result.notes, *attachments.notes)
    return replace(result, images=images, blocks=blocks, structured=structured, notes=notes)


class _Attachments:
    """Keeps count of the room for one result's attachments, and saves each one that does not fit."""

    def __init__(self, result: Result, workspace: Workspace, page_size: PageSize) -> None:
        self.notes: list[str] = []
        self._workspace = workspace
        self._page_size = page_size
        self._text_room = page_size.without(_ROOM_FOR_MARKS).without(_paragraphs(_payload(result), *result.notes))
        # Escaping can double a text.
        self._bytes_left = limits.RESULT_BYTES - 2 * len(page_size.head(_payload(result)).encode())

    def admit_structured(self, value: object) -> bool:
        """Some hosts show structured content in place of the text, so it has to fit a page by itself."""
        text = json.dumps(value, ensure_ascii=False)
        if self._page_size.holds(text) and self._reserve(len(json.dumps(value))):
            return True
        self._save("The structured content", text.encode(errors="replace"), suffix=".json")
        return False

    def admit_image(self, image: Image) -> bool:
        if self._reserve(len(image.data) * 4 // 3 + _IMAGE_ENVELOPE_BYTES):
            return True
        self._save("An image", image.data, suffix=mimetypes.guess_extension(image.mime_type) or "")
        return False

    def admit_block(self, block: Json) -> bool:
        """Hosts show the text of an embedded resource beside the result's own, so the two share the page."""
        resource = block.get("resource", {})
        text = resource.get("text", "")
        if text and not self._text_room.holds(text):
            self._save(f"The resource {quote(str(resource.get('uri')))}", text.encode(errors="replace"), suffix=".txt")
            return False
        if not self._reserve(len(json.dumps(block))):
            self._save("An attachment", json.dumps(block).encode(), suffix=".json")
            return False
        self._text_room = self._text_room.without(text)
        return True

    def _reserve(self, size: int) -> bool:
        if size > self._bytes_left:
            return False
        self._bytes_left -= size
        return True

    def _save(self, what: str, data: bytes, *, suffix: str) -> None:
        try:
            place = f"Call read_workspace_file for {self._workspace.save_output(data, suffix=suffix)}"
        except (OSError, Error) as error:
            place = f"It could not be saved: {error}"
        self.notes.append(f"[{what} is left out, because it does not fit this result. {place}]")
