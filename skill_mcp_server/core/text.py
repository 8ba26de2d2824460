"""Text as people save it, and text as it is shown."""

import codecs
import json
import re
from typing import NamedTuple

from skill_mcp_server.core.errors import FormatError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_LEGACY_ENCODINGS = ["gb18030", "cp932", "cp949", "big5", "euc_jp", "cp1251", "cp1252"]
_SAMPLE_BYTES = 64 * 1024
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_CREDENTIALS = re.compile(r"(?<!ssh)://[^/\s]*@|://[^/\s:]*+:[^/\s]*@")
_FENCE = re.compile(r"\s*+(`{3,}+)(?:(?:ya?ml|jsonc?|toml)[ \t]*\n|(?:markdown|md)?[ \t]*\n(?=---|\{|[\w-]+ ?[:=]))")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class Decoded(NamedTuple):
    text: str
    guessed: str | None = None
    """The encoding, when it had to be guessed."""


def sniff(sample: bytes) -> str | None:
    """The encoding of a file that starts with `sample`, or None if it is not text."""
    encoding = _unicode_encoding(sample) or _legacy_encoding(sample[:_SAMPLE_BYTES])
    text = sample[:4096].decode(encoding, errors="replace")
    return None if text.count("\0") > 2 or len(_CONTROL.findall(text)) * 20 > len(text) else encoding


def decode(data: bytes) -> Decoded:
    """A whole file, with `\\n` line ends and no byte-order mark."""
    encoding = sniff(data.rstrip(b"\0") or data)  # A crash or a fixed-width export pads a file with these.
    if encoding is None:
        raise FormatError("This is binary data, not text.", fix="Save it as plain text in UTF-8.")
    try:
        text, guessed = data.decode(encoding), None if encoding.startswith("utf") else encoding
    except UnicodeDecodeError:
        text, guessed = data.decode(encoding, errors="replace"), f"{encoding} with some invalid bytes"
    if "\r" in text:
        text = re.sub(r"\r\r\n|\r\n?", "\n", text)
    return Decoded(text.lstrip("\ufeff").rstrip("\0\x1a"), guessed)


def _unicode_encoding(sample: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if sample.startswith(mark):
            return encoding
    head = sample[:64]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if abs(even - odd) * 5 > len(head):
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        codecs.utf_8_decode(sample, "strict", False)  # A sample may end inside a character.
    except UnicodeDecodeError:
        # A stray byte pasted into UTF-8 does not make it another encoding.
        text = sample.decode(errors="replace")
        invalid = text.count("\ufffd")
        valid = len(text) - len(text.encode("ascii", errors="ignore")) - invalid
        return "utf-8" if valid > 2 * invalid else None
    return "utf-8"


def _legacy_encoding(sample: bytes) -> str:
    runs = re.findall(rb"[\x80-\xff]+", sample)
    # Accents and curly quotes stand alone among ASCII letters; other scripts come in runs.
    if sum(map(len, runs)) <= 1.5 * len(runs):
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(sample.rpartition(b"\n")[0] or sample, cp_isolation=_LEGACY_ENCODINGS).best()
    return best.encoding if best else "cp1252"


def unfenced(text: str) -> str:
    """A file that was pasted from a chat with its code fence, as it was meant. Line numbers stay the same."""
    opening = _FENCE.match(text)
    inner = text[opening.end() :].rstrip() if opening else ""
    if not opening or not inner.endswith(f"\n{opening[1]}"):
        return text
    return "\n" * opening[0].count("\n") + inner.removesuffix(opening[1])


def shorten(text: str, limit: int) -> str:
    """`text` on one line, cut at a word if it has more than `limit` characters."""
    line = " ".join(text.split())
    if len(line) <= limit:
        return line
    cut = line[: limit - 1]
    return (cut.rpartition(" ")[0] if " " in cut[-30:] else cut) + "…"


def quote(text: str) -> str:
    """Someone's text, made safe and short enough to stand in a message."""
    return json.dumps(text if len(text) <= 200 else text[:200] + "…", ensure_ascii=False)


def printable(text: str) -> str:
    """`text` with nothing in it that could start a new log line or steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), encodable(text))


def without_credentials(text: str) -> str:
    """`text` without the user and password of any URL in it. An ssh login name is no secret, and is needed."""
    return _CREDENTIALS.sub("://", text)


def encodable(text: str) -> str:
    """`text` without lone surrogates, which file names and JSON escapes can hold but UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def fit(text: str, size: int, *, keep_end: bool = False) -> str:
    """As much of the start, or the end, of `text` as fits in `size` bytes."""
    if size <= 0:
        return ""
    data = (text[-size:] if keep_end else text[:size]).encode(errors="replace")
    return (data[-size:] if keep_end else data[:size]).decode(errors="ignore")


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
