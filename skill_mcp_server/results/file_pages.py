"""A file or folder as a result, for the tools that read a skill's files and the workspace."""

import io
import os
import stat
from collections.abc import Callable
from typing import BinaryIO

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.paths import is_link_status
from skill_mcp_server.core.text import sniff
from skill_mcp_server.results.result import Image, Page, Result

_IMAGE_MARKS = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
# What is left of a result once the image is encoded, less room for text.
_IMAGE_BYTES = (limits.RESULT_BYTES - 8 * limits.KIB) * 3 // 4
_SAMPLE_BYTES = 64 * limits.KIB
# More than a result holds, so that the edge decides where to cut, and a secret is masked before it does.
_STRETCH_CHARS = limits.MIB
_LONGEST_SECRET = 8192


def page_of(text: str, page: Page) -> Result:
    offset = page.offset
    if offset and offset >= len(text):
        raise Error(f"offset {offset} is past the end: the text has {len(text)} characters.")
    return Result(text[offset:], page=page)


def read_path(
    target: Confined, *, tool: str, offset: int, listed: Callable[[str], bool], mask: Callable[[str], str] = str
) -> Result:
    if os.path.isdir(target.path):
        lines = [_entry(name, status) for name, status in target.entries() if listed(name)]
        return page_of("\n".join([f"{target.path}{':' if lines else ' is empty.'}", *lines]), Page(tool, offset))
    with target.open() as file:
        size = limits.size(os.fstat(file.fileno()).st_size)
        if image := image_in(file):
            return Result(f"{target.path} ({size})", images=(image,))
        file.seek(0)
        sample = file.read(_SAMPLE_BYTES)
        encoding = None if sample.startswith(b"%PDF-") else sniff(sample)
        if encoding is None:
            return Result(
                f"{target.path} is a binary file of {size}. Pass this path to a script, or give it to the user."
            )
        file.seek(0)
        with io.TextIOWrapper(file, encoding, errors="replace", newline="") as text:
            return _stretch(text, tool, offset, mask) if sample else Result(f"{target.path} is empty.")


def image_in(file: BinaryIO) -> Image | None:
    """Only one that fits in a result."""
    head = file.read(12)
    webp = "image/webp" if head.startswith(b"RIFF") and head.endswith(b"WEBP") else None
    mime_type = next((kind for mark, kind in _IMAGE_MARKS.items() if head.startswith(mark)), webp)
    data = head + file.read(_IMAGE_BYTES) if mime_type else b""
    return Image(data, mime_type) if mime_type and len(data) <= _IMAGE_BYTES else None


def _stretch(text: io.TextIOBase, tool: str, offset: int, mask: Callable[[str], str]) -> Result:
    # Reading starts early, so that a secret which the offset falls into is still recognised.
    start, skipped = max(0, offset - _LONGEST_SECRET), 0
    while skipped < start and (chunk := text.read(min(_STRETCH_CHARS, start - skipped))):
        skipped += len(chunk)
    stretch = mask(text.read(_STRETCH_CHARS))
    if offset and len(stretch) <= offset - start:
        raise Error(f"offset {offset} is past the end: the text has {skipped + len(stretch)} characters.")
    return Result(stretch[offset - start :], page=Page(tool, offset, reaches_end=not text.read(1)))


def _entry(name: str, status: os.stat_result) -> str:
    if is_link_status(status):
        return f"- {name} (link)"
    if stat.S_ISDIR(status.st_mode):
        return f"- {name}/"
    return f"- {name} ({limits.size(status.st_size)})"
