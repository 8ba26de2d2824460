"""Shows a file in a page, or sends it to be saved. No file is ever served as a page of the console's own."""

import os
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import sniff
from skill_mcp_server.core.files import chunks_of
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.results.file_pages import image_type_of

_TEXT_BYTES = 200 * limits.KIB
# A secret that the end of the preview falls into must still be recognised.
_LONGEST_SECRET = 8 * limits.KIB


class Preview(NamedTuple):
    """Says what there is to show of a file."""

    name: str
    size: int
    is_image: bool = False
    text: str | None = None
    is_cut: bool = False


def preview_of(target: Confined, *, mask: Callable[[str], str]) -> Preview:
    with target.open() as file:
        preview = Preview(target.path.name, size=os.fstat(file.fileno()).st_size)
        data = file.read(_TEXT_BYTES)
    if image_type_of(data):
        return preview._replace(is_image=True)
    encoding = None if data.startswith(b"%PDF-") else sniff(data or b" ")
    if encoding is None:
        return preview
    text = mask(data.decode(encoding, errors="replace"))
    if preview.size > len(data):
        return preview._replace(text=text[:-_LONGEST_SECRET], is_cut=True)
    return preview._replace(text=text)


def as_download(target: Confined) -> Response:
    """An `img` element shows an attachment all the same, so this also serves the previews of images."""
    file = target.open()
    size = os.fstat(file.fileno()).st_size
    media_type = image_type_of(file.read(limits.KIB)) or "application/octet-stream"
    file.seek(0)
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(os.fsencode(target.path.name))}",
        "content-security-policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
        "content-length": str(size),
    }
    return StreamingResponse(chunks_of(file, size), headers=headers, media_type=media_type)
