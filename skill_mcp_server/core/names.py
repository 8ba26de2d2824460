"""Ids and tool names, and help for whoever mistypes one."""

import difflib
import hashlib
import re
from collections.abc import Iterable

from skill_mcp_server.core import limits

SKILL_PREFIX = "skill_"
UPSTREAM_PREFIX = "mcp_"

_OUTSIDE_ID = re.compile(r"[^a-z0-9_]+")
_LONGEST_TYPO = 200


def slug(name: str) -> str:
    """`name` as an id, or the empty string if nothing useful is left."""
    text = _OUTSIDE_ID.sub("-", name.lower()).strip("-")
    return text if text.strip("_-") else ""


def digest(*parts: str, length: int = 16) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:length]


def tool_name(skill_id: str) -> str:
    return fitted(SKILL_PREFIX + skill_id)


def fitted(name: str) -> str:
    """A tool name within the limit."""
    if len(name) <= limits.TOOL_NAME_CHARS:
        return name
    tail = digest(name, length=6)
    return f"{name[: limits.TOOL_NAME_CHARS - len(tail) - 1]}-{tail}"


def loosely(name: str) -> str:
    """The form in which two spellings of one name are equal."""
    return name.strip().casefold().replace("_", "-")


def nearest(name: str, choices: Iterable[str], *, count: int = 3) -> list[str]:
    """The choices that `name` most likely meant: near spellings, then those that contain it or that it contains."""
    wanted = loosely(name[:_LONGEST_TYPO])
    spellings = {loosely(choice): choice for choice in choices}
    close = difflib.get_close_matches(wanted, spellings, n=count, cutoff=0.7)
    partial = sorted((s for s in spellings if min(len(s), len(wanted)) > 2 and (s in wanted or wanted in s)), key=len)
    return [spellings[spelling] for spelling in dict.fromkeys(close + partial)][:count]


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence to append to a "no such thing" message, or nothing."""
    found = nearest(name, choices)
    return f" Nearest: {', '.join(found)}." if found else ""
