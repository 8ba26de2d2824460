"""Shows a file in a page, or sends it to be saved. No file is ever served as a page of the console's own."""

import os
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import sniff
from skill_mcp_server.core.files import chunks_of
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.results.file_pages import image_type_of

_TEXT_BYTES = 200 * limits.KIB
# A secret that the end of the preview falls into must still be recognised.
_LONGEST_SECRET = 8 * limits.KIB
_ONE_RANGE = re.compile(r"bytes=(?P<first>[0-9]{1,18})-(?P<last>[0-9]{0,18})")
# `mimetypes` differs from one machine to the next, and also knows playlists, which name other addresses.
_PLAYED_TYPES = {
    **dict.fromkeys((".mp4", ".m4v"), "video/mp4"),
    ".mov": "video/quicktime",
    ".webm": "video/webm",
    ".mkv": "video/x-matroska",
    ".ogv": "video/ogg",
    ".mp3": "audio/mpeg",
    ".m4a": "audio/mp4",
    ".aac": "audio/aac",
    ".wav": "audio/wav",
    ".flac": "audio/flac",
    ".weba": "audio/webm",
    **dict.fromkeys((".ogg", ".oga", ".opus"), "audio/ogg"),
}


class Preview(NamedTuple):
    """Says what there is to show of a file."""

    name: str
    size: int
    is_image: bool = False
    text: str | None = None
    is_cut: bool = False
    player: str = ""
    """The element that plays it, if any: `audio` or `video`."""

    @property
    def is_web_page(self) -> bool:
        return self.name.lower().endswith((".html", ".htm", ".xhtml"))


def preview_of(target: Confined, *, mask: Callable[[str], str]) -> Preview:
    with target.open() as file:
        preview = Preview(target.path.name, size=os.fstat(file.fileno()).st_size)
        data = file.read(_TEXT_BYTES)
    if image_type_of(data):
        return preview._replace(is_image=True)
    encoding = None if data.startswith(b"%PDF-") else sniff(data or b" ")
    if encoding is None:  # Text is shown as text whatever its name, so that a reviewer can read it.
        return preview._replace(player=_played_type_of(target).partition("/")[0])
    text = mask(data.decode(encoding, errors="replace"))
    if preview.size > len(data):
        return preview._replace(text=text[:-_LONGEST_SECRET], is_cut=True)
    return preview._replace(text=text)


def as_download(target: Confined, request: Request) -> Response:
    """An `img`, `audio` or `video` element shows an attachment all the same, so this also serves their previews."""
    file = target.open()
    size = os.fstat(file.fileno()).st_size
    media_type = image_type_of(file.read(limits.KIB)) or _played_type_of(target) or "application/octet-stream"
    headers = attachment_headers(target.path.name)
    part = None
    if _played_type_of(target):  # A player seeks by asking for a part, and Safari plays nothing otherwise.
        headers["accept-ranges"] = "bytes"
        part = _part_asked_for(request, size)
    if part:
        headers["content-range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    sent = part or range(size)
    headers["content-length"] = str(len(sent))
    file.seek(sent.start)
    return StreamingResponse(chunks_of(file, len(sent)), 206 if part else 200, headers, media_type)


def attachment_headers(name: str) -> dict[str, str]:
    return {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(os.fsencode(name))}",
        "content-security-policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    }


def _played_type_of(target: Confined) -> str:
    return _PLAYED_TYPES.get(target.path.suffix.lower(), "")


def _part_asked_for(request: Request, size: int) -> range | None:
    """Returns None for anything but one range inside the file. HTTP lets a server answer that with the whole file.

    Starlette does this only for a file that it opens itself, which would pass by the path guard.
    """
    asked = _ONE_RANGE.fullmatch(request.headers.get("range", ""))
    if asked is None or "if-range" in request.headers:
        return None
    stop = min(int(asked["last"]) + 1, size) if asked["last"] else size
    return range(int(asked["first"]), stop) or None
