"""Reads the names in a zip file as whoever packed it saw them.

A zip says of a name only whether it is UTF-8. Windows writes the others in its language's code page, and macOS writes
UTF-8 without saying so, with accents apart from their letters.
"""

import struct
import unicodedata
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

_UTF8_NAME_FLAG = 0x800
_FIELD_HEADER = struct.Struct("<HH")
# Info-ZIP's Unicode Path field holds a version, a checksum of the name that it stands for, and that name in UTF-8.
_UNICODE_PATH_FIELD = 0x7075
_UNICODE_PATH_HEADER = struct.Struct("<BL")
# They are spelled as chardet reports them.
_CODE_PAGES = """
    cp850  cp437  cp852  cp866  cp857  cp737  cp775  cp862  cp720  cp874  cp1258
    gb18030  cp932  cp949  big5hkscs  euc_jis_2004  cp1252  cp1250  cp1251
""".split()


class ZipNames:
    """Decodes the names of one archive. `read_text` returns the text of its skills, which cite their own files."""

    def __init__(self, infos: list[zipfile.ZipInfo], read_text: Callable[[], str]) -> None:
        self._read_text = read_text
        self._encoding = "utf-8"
        self.guess: str | None = None
        """The code page that the names were read in, if nothing in the archive bears it out."""
        unmarked = [_stored_bytes(info) for info in infos if _declared_name(info) is None]
        if unmarked:
            self._choose_encoding(unmarked)

    def of(self, info: zipfile.ZipInfo) -> str:
        """Returns an entry's name, with `/` between its parts."""
        name = _declared_name(info)
        if name is None:
            name = _stored_bytes(info).decode(self._encoding)
        # Only now can a backslash be told from the second byte of a Japanese or Chinese character.
        return name.partition("\0")[0].replace("\\", "/")

    def of_link_target(self, target: bytes) -> str:
        return self.composed(target.decode(self._encoding, errors="surrogateescape"))

    def is_guessed(self, info: zipfile.ZipInfo) -> bool:
        return self.guess is not None and _declared_name(info) is None

    def composed(self, path: str) -> str:
        """Joins accents to their letters, as people type them, unless a skill cites the name as it is."""
        parts = []
        for part in path.split("/"):
            if unicodedata.is_normalized("NFC", part) or part in self._text:
                parts.append(part)
            else:
                parts.append(unicodedata.normalize("NFC", part))
        return "/".join(parts)

    @cached_property
    def _text(self) -> str:
        return self._read_text()

    def _choose_encoding(self, names: list[bytes]) -> None:
        """A few bytes fit many code pages, so the one in which the skills cite most of the names is taken."""
        stored = b"/".join(names)
        readings = {}
        for encoding in ("utf-8", *_CODE_PAGES):
            with suppress(UnicodeDecodeError):
                readings[encoding] = stored.decode(encoding)

        text = unicodedata.normalize("NFC", self._text)
        citations = {encoding: _count_cited(reading, text) for encoding, reading in readings.items()}
        best = max(citations, key=lambda encoding: citations[encoding])
        if citations[best] or best == "utf-8":
            self._encoding = best
        else:
            self._encoding = self.guess = _likeliest(readings, stored=stored, text=text)


def _declared_name(info: zipfile.ZipInfo) -> str | None:
    """Returns the name, if the archive leaves no doubt about it."""
    if info.flag_bits & _UTF8_NAME_FLAG:
        return info.orig_filename
    fields = info.extra
    while len(fields) >= _FIELD_HEADER.size:
        kind, size = _FIELD_HEADER.unpack_from(fields)
        end = _FIELD_HEADER.size + size
        field, fields = fields[_FIELD_HEADER.size : end], fields[end:]
        if kind == _UNICODE_PATH_FIELD:
            # A tool that does not know the field leaves it as it was when it renames the entry.
            header = _UNICODE_PATH_HEADER.pack(1, zlib.crc32(_stored_bytes(info)))
            if field.startswith(header) and field != header:
                return field.removeprefix(header).decode()
    if info.orig_filename.isascii():
        return info.orig_filename
    return None


def _stored_bytes(info: zipfile.ZipInfo) -> bytes:
    """Undoes `zipfile`'s reading of a name that is not marked as UTF-8."""
    return info.orig_filename.encode("cp437")


def _count_cited(paths: str, text: str) -> int:
    names = set(unicodedata.normalize("NFC", paths).replace("\\", "/").split("/"))
    return sum(name in text for name in names if not name.isascii())


def _likeliest(readings: dict[str, str], *, stored: bytes, text: str) -> str:
    """Returns the code page whose letters the skills use too, or failing that the one that chardet finds."""
    # Importing chardet takes 60 ms, and few archives need it.
    import chardet  # noqa: PLC0415

    letters_in_text = set(text.lower())
    shares = {}
    for encoding, reading in readings.items():
        characters = {character for character in reading.lower() if not character.isascii()}
        shares[encoding] = len(set(filter(str.isalpha, characters)) & letters_in_text) / len(characters)
    best = max(shares, key=lambda encoding: shares[encoding])
    if shares[best] >= 0.5:
        return best
    found = chardet.detect(stored, include_encodings=list(readings), no_match_encoding="cp437", compat_names=False)
    return found["encoding"] if found["encoding"] in readings else best
