"""Recognises a link that has become a small file, which holds only the path that the link led to.

git checks links out like that on Windows, and many programs unpack a zip like that. Whoever follows such a link must
apply the same rules as to a real one.
"""

import os
import re
from pathlib import Path

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.files import read_limited

LONGEST_LINK = 260
"""A larger file is never taken for a link."""

_RELATIVE_PATH = re.compile(r"(?!/)[^\x00-\x1f\\:*?\"<>|\ufffd]+")
_MOST_HOPS = 8


def link_text(path: str | Path) -> str | None:
    """Returns the relative path in the file, or None if the file is no link."""
    try:
        text = read_limited(path, LONGEST_LINK).decode(errors="replace")
    except (OSError, ValueError, FormatError):
        return None

    name = os.path.basename(path)
    # git writes no line end, so one that an editor added is forgiven only where there can be no doubt.
    if text.rstrip().endswith(f"/{name}"):
        text = text.rstrip()
    if not _RELATIVE_PATH.fullmatch(text):
        return None

    suffix = os.path.splitext(name)[1]
    has_same_suffix = os.path.splitext(text)[1] == suffix
    if text.startswith(("../", "./")):
        is_link = has_same_suffix or not suffix
    else:
        # The `build` in a .gitignore is no link, and neither is "See README.md".
        is_alike = (has_same_suffix and bool(suffix)) or text.endswith(f"/{name}")
        is_link = is_alike and text != name and os.path.exists(_joined(path, text))
    return text if is_link else None


def followed(path: str | Path) -> str:
    """Returns the path that the links lead to, or `path` itself if it is no link. A loop ends at one of its links."""
    current = str(path)
    for _ in range(_MOST_HOPS):
        text = link_text(current)
        if text is None:
            break
        current = _joined(current, text)
    return current


def _joined(link: str | Path, text: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(os.path.realpath(link)), text))
