r"""Provides UTF-8 for lines of JSON, with `?` for each lone surrogate, such as `\ud83d`.

A server in JavaScript sends one whenever it cuts a text in the middle of an emoji, and the SDK then refuses the whole
reply. The name of an encoding is the only way in which its stdio client lets a line be mended before it is parsed.
"""

import codecs
import re
from typing import Any

JSON_LINES_ENCODING = "skill_mcp_json_lines"

# Escaped backslashes and whole pairs are matched first, so that they stay as they are.
_ESCAPE = re.compile(
    rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<lone_surrogate>u[dD][89a-fA-F]\w\w))",
)


class _Decoder(codecs.IncrementalDecoder):
    def __init__(self, errors: str = "replace") -> None:
        super().__init__(errors)
        self._pending = bytearray()

    def decode(self, data: Any, final: bool = False) -> str:
        """Returns only whole lines, since an escape may be split between two reads."""
        self._pending += data
        if b"\n" not in data:
            return ""
        lines, _, self._pending = self._pending.rpartition(b"\n")
        mended = _ESCAPE.sub(lambda escape: b"?" if escape["lone_surrogate"] else escape[0], bytes(lines))
        return mended.decode(errors=self.errors) + "\n"


def _find_codec(name: str) -> codecs.CodecInfo | None:
    if name != JSON_LINES_ENCODING:
        return None
    utf_8 = codecs.lookup("utf-8")
    return codecs.CodecInfo(utf_8.encode, utf_8.decode, incrementaldecoder=_Decoder, name=name)


codecs.register(_find_codec)
