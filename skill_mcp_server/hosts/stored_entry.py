"""Reads an entry as it stands in a host's file, where a person may have written anything."""

import os
import re
from itertools import pairwise

from skill_mcp_server.config.settings import OPTIONS, flag_of
from skill_mcp_server.core.skill import Json

BRIDGE = "mcp-remote"
BRIDGE_HEADER = "SKILL_MCP_AUTHORIZATION"

_FLAGS_WITH_A_VALUE = {flag_of(name) for name, option in OPTIONS.items() if not option.is_switch}
_SOURCE_PREFIX = re.compile(r"^[\w-]+=")


class StoredEntry:
    """Says what an entry starts or connects to, whichever host's format it has."""

    def __init__(self, written: object) -> None:
        self.values: Json = written if isinstance(written, dict) else {}

    @property
    def command(self) -> list[str]:
        """Returns the program and its arguments, or nothing for an entry that is an address."""
        program, arguments = self.values.get("command"), self.values.get("args")
        if program is None:
            return []
        words = program if isinstance(program, list) else [program]
        if isinstance(arguments, list):
            words = [*words, *arguments]
        return [str(word) for word in words]

    @property
    def arguments(self) -> list[str]:
        return self.command[1:]

    @property
    def variables(self) -> Json:
        written = self.values.get("env") or self.values.get("environment")
        return written if isinstance(written, dict) else {}

    @property
    def is_ours(self) -> bool:
        """Says whether it starts this server."""
        return BRIDGE not in self.command and any(re.search(r"skill.mcp.server", word) for word in self.command)

    @property
    def is_foreign(self) -> bool:
        """Says whether it starts another product. An address could be anyone's, and is taken for a team's server."""
        return bool(self.command) and not self.is_ours and BRIDGE not in self.command

    @property
    def sources(self) -> list[str]:
        """Returns the sources that it gives to `serve`, as they are written."""
        if not self.is_ours or "serve" not in self.arguments:
            return []
        words = iter(self.arguments[self.arguments.index("serve") + 1 :])
        sources = []
        for word in words:
            if not word.startswith("-"):
                sources.append(word)
            elif word in _FLAGS_WITH_A_VALUE:
                next(words, None)
        return sources + self.values_of("--skills")

    def values_of(self, flag: str) -> list[str]:
        """Returns each value that the flag is given, as `--flag VALUE` or as `--flag=VALUE`."""
        values = []
        for previous, word in pairwise(self.command):
            if previous == flag:
                values.append(word)
            elif word.startswith(f"{flag}="):
                values.append(word.removeprefix(f"{flag}="))
        return values

    def token_for(self, url: str) -> str:
        """Returns the token for `url` that a bridge's entry holds, or an empty text."""
        if url not in self.arguments:
            return ""
        return str(self.variables.get(BRIDGE_HEADER, "")).removeprefix("Bearer ")

    def missing_paths(self) -> list[str]:
        """Returns its program and its sources, where they have been moved or deleted since it was written."""
        if not self.is_ours:
            return []
        paths = [self.command[0], *map(location_of, self.sources)]
        return [path for path in paths if os.path.isabs(path) and not os.path.exists(path)]


def location_of(source: str) -> str:
    """Returns a source without its prefix."""
    return _SOURCE_PREFIX.sub("", source)
