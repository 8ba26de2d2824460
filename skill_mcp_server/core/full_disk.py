"""Tells a full disk from other failures, because it passes, and what failed should then be tried again."""

from skill_mcp_server.core.errors import SettingsError

MAKE_ROOM = "Free some disk space. The server then tries again by itself."

# Most of these failures are those of another program, which leaves only its words.
_WORDS = (
    "no space left on device",
    "quota exceeded",
    "not enough space on the disk",  # Windows
    "out of diskspace",  # git
    "no usable temporary directory",  # tempfile
)


class FullDiskError(SettingsError):
    """A source cannot be stored in the cache for now."""


def tells_of_full_disk(message: str) -> bool:
    return any(words in message.lower() for words in _WORDS)
