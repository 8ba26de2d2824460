"""Turns a file or a folder into a result, for the tools that read a skill's files and the workspace."""

import io
import os
import stat
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import sniff
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.paths import is_link_status
from skill_mcp_server.results.result import Image, Page, Result

_IMAGE_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
}
_SIGNATURE_BYTES = 12
# This much fits a result once it is encoded, with some room for text.
_IMAGE_BYTES = (limits.RESULT_BYTES - 8 * limits.KIB) * 3 // 4
_SAMPLE_BYTES = 64 * limits.KIB
# More than a page holds is read, so that a secret is masked before the page is cut.
_CHARS_READ = limits.MIB
_LONGEST_SECRET = 8192


def page_of(text: str, page: Page) -> Result:
    """Returns `text` from the page's offset on."""
    if page.offset and page.offset >= len(text):
        raise _past_the_end(page.offset, length=len(text))
    return Result(text[page.offset :], page=page)


def read_path(
    target: Confined,
    page: Page,
    *,
    is_listed: Callable[[str], bool] = lambda name: True,
    mask: Callable[[str], str] = lambda text: text,
    whole: bool = False,
) -> Result:
    """Returns a folder's listing, an image, a file's text, or a line about a binary file.

    With `whole`, a text is never only the start of the file.
    """
    if os.path.isdir(target.path):
        return page_of(_listing(target, is_listed), page)
    with target.open() as file:
        byte_count = os.fstat(file.fileno()).st_size
        size = limits.size(byte_count)
        if image := image_in(file):
            return Result(f"{target.path} ({size})", images=(image,), differs_from_file="is not text")

        file.seek(0)
        sample = file.read(_SAMPLE_BYTES)
        if not sample:
            return Result("" if whole else f"{target.path} is empty.")
        encoding = None if sample.startswith(b"%PDF-") else sniff(sample)
        if encoding is None:
            kind = ": an image that is too large to show as it is" if image_type_of(sample) else ""
            return Result(
                f"{target.path} is a binary file of {size}{kind}. Pass this path to a script, or give it to the user.",
                differs_from_file="is not text",
            )

        file.seek(0)
        if whole:
            if byte_count > limits.WHOLE_FILE_BYTES:
                limit = limits.size(limits.WHOLE_FILE_BYTES)
                raise Error(f"{target.path} has {size}, and a step reads at most {limit}. Use a script for it.")
            return _whole_text(file.read(byte_count), encoding=encoding, page=page, mask=mask)
        with io.TextIOWrapper(file, encoding, errors="replace", newline="") as text:
            return _text_from_offset(text, page, mask)


def image_in(file: BinaryIO) -> Image | None:
    """Returns the file as an image, if it is one and fits in a result."""
    signature = file.read(_SIGNATURE_BYTES)
    mime_type = image_type_of(signature)
    if mime_type is None:
        return None
    data = signature + file.read(_IMAGE_BYTES)
    return Image(data, mime_type) if len(data) <= _IMAGE_BYTES else None


def image_type_of(data: bytes) -> str | None:
    """Returns the media type of the image that starts with `data`, if it is one."""
    signature = data[:_SIGNATURE_BYTES]
    if signature.startswith(b"RIFF") and signature.endswith(b"WEBP"):
        return "image/webp"
    for start, mime_type in _IMAGE_SIGNATURES.items():
        if signature.startswith(start):
            return mime_type
    return None


def _whole_text(data: bytes, *, encoding: str, page: Page, mask: Callable[[str], str]) -> Result:
    difference = ""
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode(encoding, errors="replace")
        difference = f"has bytes that are not {encoding}"
    masked = mask(text)
    if masked != text:
        difference = "holds a granted secret, which was masked"
    return replace(page_of(masked, page), differs_from_file=difference)


def _text_from_offset(file: io.TextIOBase, page: Page, mask: Callable[[str], str]) -> Result:
    # Reading starts early, so that a secret which the offset falls into is still recognised.
    start = max(0, page.offset - _LONGEST_SECRET)
    skipped = 0
    while skipped < start:
        chunk = file.read(min(_CHARS_READ, start - skipped))
        if not chunk:
            break
        skipped += len(chunk)

    text = mask(file.read(_CHARS_READ))
    before_offset = page.offset - start
    if page.offset and len(text) <= before_offset:
        raise _past_the_end(page.offset, length=skipped + len(text))
    return Result(text[before_offset:], page=page._replace(reaches_end=not file.read(1)))


def _past_the_end(offset: int, *, length: int) -> Error:
    return Error(f"offset {offset} is past the end: the text has {length} characters.")


def _listing(folder: Confined, is_listed: Callable[[str], bool]) -> str:
    lines = []
    for name, status in folder.entries():
        if not is_listed(name):
            continue
        if is_link_status(status):
            lines.append(f"- {name} (link)")
        elif stat.S_ISDIR(status.st_mode):
            lines.append(f"- {name}/")
        else:
            lines.append(f"- {name} ({limits.size(status.st_size)})")
    if not lines:
        return f"{folder.path} is empty."
    return "\n".join([f"{folder.path}:", *lines])
