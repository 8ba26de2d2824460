"""Turns the bytes of a file into text, in whichever encoding it was saved."""

import codecs
import re
from typing import NamedTuple

from skill_mcp_server.core.errors import FormatError

# chardet knows many more, and would take a short file in one of these for a rare one.
_ENCODINGS = """
    ascii  utf-8  utf-8-sig  utf-16  utf-16-le  utf-16-be  utf-32
    cp1252  cp1251  gb18030  big5  cp932  euc-jp  cp949
""".split()
# The last of these stands for bytes that are no character at all.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f\ufffd]")
_BYTES_CHECKED_FOR_CONTROLS = 4096
_MOST_NULS = 2
_LARGEST_SHARE_OF_CONTROLS = 0.05
_LINE_END = re.compile(r"\r\r\n|\r\n?")


class Decoded(NamedTuple):
    """Holds the text of a file, and says whether its reader should be warned."""

    text: str
    guessed: str | None = None
    """The encoding, when it was not clean Unicode."""


def sniff(sample: bytes) -> str | None:
    """Returns the encoding of a file that starts with `sample`, or None if the file is not text."""
    # Importing chardet takes 60 ms, and a start from the cache reads no text.
    import chardet  # noqa: PLC0415

    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, prefer_superset=False)
    # UTF-8 covers whatever follows a sample of ASCII, and text that only starts like a binary format, as "BMI" does.
    encoding = "utf-8" if found["encoding"] in (None, "ascii") else codecs.lookup(str(found["encoding"])).name
    return None if _is_binary(sample, encoding) else encoding


def decode(data: bytes) -> Decoded:
    """Returns the text of a whole file, with `\\n` line ends and no byte-order mark."""
    encoding = sniff(data)
    if encoding is None:
        raise FormatError("This is binary data, not text.", fix="Save it as plain text in UTF-8.")
    guessed = None if encoding.startswith("utf") else encoding
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode(encoding, errors="replace")
        guessed = f"{encoding} with some invalid bytes"
    if "\r" in text:
        text = _LINE_END.sub("\n", text)
    return Decoded(text.lstrip("\ufeff").rstrip("\0\x1a"), guessed)


def _is_binary(sample: bytes, encoding: str) -> bool:
    text = sample[:_BYTES_CHECKED_FOR_CONTROLS].decode(encoding, errors="replace")
    text = text.rstrip("\0") or text  # A crash or a fixed-width export pads a file with NULs.
    if text.count("\0") > _MOST_NULS:
        return True
    return len(_CONTROL_CHARACTER.findall(text)) > _LARGEST_SHARE_OF_CONTROLS * len(text)
