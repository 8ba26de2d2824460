"""Makes ids and tool names, and helps whoever mistypes one."""

import difflib
import hashlib
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from skill_mcp_server.core import limits

SKILL_PREFIX = "skill_"
UPSTREAM_PREFIX = "mcp_"

_OUTSIDE_ID = re.compile(r"[^a-z0-9_]+")
_LONGEST_TYPO = 200


def slug(name: str) -> str:
    """Returns `name` as an id, or the empty string if nothing useful is left."""
    text = _OUTSIDE_ID.sub("-", name.lower()).strip("-")
    return text if text.strip("_-") else ""


def is_variable_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z_]\w*", name) is not None


def digest(*parts: str, length: int = 16) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:length]


def tool_name(skill_id: str) -> str:
    return fitted(SKILL_PREFIX + skill_id)


def fitted(name: str) -> str:
    """Returns `name`, cut to the limit for a tool's name and ending in a hash if it is too long."""
    if len(name) <= limits.TOOL_NAME_CHARS:
        return name
    tail = digest(name, length=6)
    return f"{name[: limits.TOOL_NAME_CHARS - len(tail) - 1]}-{tail}"


def loosely(name: str) -> str:
    """Returns the form in which two spellings of one name are equal."""
    return name.strip().casefold().replace("_", "-")


def matches(name: str, glob: str) -> bool:
    return fnmatchcase(loosely(name), loosely(glob))


@lru_cache(maxsize=100_000)
def matches_any(name: str, globs: tuple[str, ...]) -> bool:
    return any(matches(name, glob) for glob in globs)


def nearest(name: str, choices: Iterable[str], *, count: int = 3) -> list[str]:
    """Returns the choices that `name` most likely meant: near spellings, then those that overlap with it."""
    wanted = loosely(name[:_LONGEST_TYPO])
    spellings = {loosely(choice): choice for choice in choices}
    close = difflib.get_close_matches(wanted, spellings, n=count, cutoff=0.7)
    overlapping = sorted((spelling for spelling in spellings if _one_contains_the_other(spelling, wanted)), key=len)
    return [spellings[spelling] for spelling in dict.fromkeys(close + overlapping)][:count]


def _one_contains_the_other(first: str, second: str) -> bool:
    shorter, longer = sorted((first, second), key=len)
    return len(shorter) > 2 and shorter in longer


def suggestion(name: str, choices: Iterable[str]) -> str:
    """Returns a sentence to append to a "no such thing" message, or nothing."""
    found = nearest(name, choices)
    return f" Nearest: {', '.join(found)}." if found else ""
