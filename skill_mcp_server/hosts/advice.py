"""Says what a user still has to know or do once a host has its entry."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from skill_mcp_server.config.hosts import Host
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.hosts.stored_entry import StoredEntry


def next_steps(host: Host, entry: StoredEntry, *, project: bool) -> Iterator[str]:
    """Yields what the host needs before it uses the entry, a sentence or two at a time."""
    if host.name == "claude-desktop":
        yield (
            "Claude Desktop must not be running now, or it can erase the entry. If it is, quit it from its menu "
            "(closing the window is not enough), run this command again, and then start it."
        )
        return
    yield f"Restart {host.title} to use it."
    if host.name == "gemini":
        yield "Gemini CLI starts servers only in a folder that you trust. Say yes when it asks."
    elif host.name == "codex" and project:
        yield "Codex reads this entry only if you trust this folder. Say yes when it asks."
    elif project and host.name != "opencode":
        yield f"{host.title} asks before it starts a project's server. Say yes when it does."
    if host.name == "codex" and entry.values.get("required"):
        yield (
            "Codex now waits for the server, and does not start while the server is broken. "
            "Set `required = false` in the entry if you would rather have it start."
        )


def duplicate_warnings(host: Host, sources: list[str]) -> Iterator[str]:
    """Yields a warning for each folder in which the host itself finds skills that these local `sources` hold."""
    served = [real(source) for source in sources]
    folders = [*host.user_skill_folders, *(Path.cwd() / name for name in host.skill_folders)]
    for folder in dict.fromkeys(folders):
        if any(inside(place, source) or inside(source, place) for place in _places_in(folder) for source in served):
            yield (
                f"{host.title} reads the skills in {folder} by itself, so it will show each of them twice. "
                "To have only the sandboxed ones, move them to a folder such as ~/my-skills, and install that."
            )


def _places_in(folder: Path) -> list[Path]:
    """Returns the folder's real place, and those of the skills that are linked into it."""
    with suppress(OSError):
        return [real(folder), *(real(folder / name) for name in os.listdir(folder))]
    return []
