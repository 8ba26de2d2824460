"""Finds this server's entries in the files of every host."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from skill_mcp_server.config.hosts import HOSTS, Host
from skill_mcp_server.core.errors import Error
from skill_mcp_server.hosts.host_file import HostFile
from skill_mcp_server.hosts.stored_entry import StoredEntry


@dataclass(frozen=True, kw_only=True)
class Installation:
    """Is an entry of this server's name in one of a host's files."""

    host: Host
    path: Path
    entry: StoredEntry
    in_project: bool
    fault: str | None = None
    """Why the file cannot be read."""


def installations() -> Iterator[Installation]:
    """Yields the entries in the user's own files, and then those in the current folder's."""
    files = {path: (host, False) for host in HOSTS.values() for path in host.user_files}
    for host in HOSTS.values():
        for name in host.project_files:
            files.setdefault(Path.cwd() / name, (host, True))

    for path, (host, in_project) in files.items():
        try:
            entry, fault = StoredEntry(HostFile(path, host.key).entry), None
        except (Error, OSError) as error:
            entry, fault = StoredEntry(None), str(error)
        if entry.values or fault:
            yield Installation(host=host, path=path, entry=entry, in_project=in_project, fault=fault)


def file_to_edit(host: Host, *, project: bool) -> Path:
    """Returns the file that has the entry already, or else one that exists, or else the usual one."""
    candidates = [Path.cwd() / name for name in host.project_files] if project else list(host.user_files)
    existing = [path for path in candidates if path.exists()]
    with_entry = [each.path for each in installations() if each.path in existing]
    return (with_entry or existing or candidates)[0]
