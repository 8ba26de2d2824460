"""Decides which of an upstream's tools the user has left switched on."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class ToolFilter:
    """Holds an entry's lists of tools, each a name on its own server or a pattern such as `delete_*`."""

    allow_lists: tuple[tuple[str, ...], ...] = ()
    """A tool has to be on every one of these."""
    denied: tuple[str, ...] = ()

    def allows(self, tool: str) -> bool:
        if _matches(tool, self.denied):
            return False
        return all(_matches(tool, allowed) for allowed in self.allow_lists)

    def unmatched(self, tools: Collection[str]) -> list[str]:
        """Returns the names that fit none of `tools`. A mistyped one leaves a tool on that was meant to be off."""
        patterns = list(self.denied)
        for allowed in self.allow_lists:
            patterns += allowed
        return [pattern for pattern in patterns if not any(_matches(tool, [pattern]) for tool in tools)]


def _matches(tool: str, patterns: Collection[str]) -> bool:
    # Gemini CLI takes `search(query)` for `search`.
    return any(each == tool or each.startswith(f"{tool}(") or fnmatchcase(tool, each) for each in patterns)
