"""Reads the manifests of plugins, and the marketplaces that list them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import walk
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Json
from skill_mcp_server.formats.lenient_json import read_object

MARKETPLACE = ".claude-plugin/marketplace.json"
MANIFESTS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json", ".cursor-plugin/plugin.json", "plugin.json")


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """Is a plugin that lies in `folder`. Nothing outside `root` is read for it."""

    name: str
    folder: Path
    root: Path
    listing: Json
    """Its entry in a marketplace, if it has one."""

    def holds(self, path: str | Path) -> bool:
        skill_folders = _as_list(self.listing.get("skills")) or ["."]
        return any(inside(path, os.path.normpath(self.folder / str(each))) for each in skill_folders)

    def commands(self) -> list[Path]:
        """Returns the Markdown files that are its commands."""
        found = []
        for place in ["commands", *self._declared("commands")]:
            if isinstance(place, str) and (target := confine(self.folder / place, [self.root])):
                found.append(target.path)
                found += [Path(entry.path) for entry in walk(target.path, enter=lambda entry: True)]
        return [path for path in dict.fromkeys(found) if _is_command(path)]

    def never_started(self) -> list[str]:
        """Returns its MCP servers and its hooks, in words."""
        servers = self._keys("mcpServers", files=[".mcp.json", "mcp.json"])
        hooks = self._keys("hooks", files=["hooks/hooks.json"])
        return [*(f"the MCP server {name}" for name in servers), *(f"a hook on {name}" for name in hooks)]

    def _keys(self, key: str, *, files: list[str]) -> list[str]:
        names: list[str] = []
        for place in [*files, *self._declared(key)]:
            table = _read_json(self.folder / place, self.root) if isinstance(place, str) else place
            if isinstance(table, dict):
                table = table.get(key, table)  # A file of its own may leave the key out.
            if isinstance(table, dict):
                names += table
        return list(dict.fromkeys(names))

    def _declared(self, key: str) -> list[Any]:
        return _as_list(self.listing.get(key)) + _as_list(_manifest_in(self.folder, self.root).get(key))


def plugin_in(folder: Path, *, root: Path) -> Plugin | None:
    """Returns the plugin that a manifest in `folder` names."""
    name = _manifest_in(folder, root).get("name")
    return Plugin(name=str(name), folder=folder, root=root, listing={}) if name else None


def listed_here(folder: Path, *, root: Path) -> Iterator[Plugin]:
    """Yields those plugins of the marketplace in `folder` that lie in its own repository."""
    marketplace = _read_json(folder / MARKETPLACE, root)
    metadata = marketplace.get("metadata")
    for entry in _entries_of(marketplace):
        source = entry.get("source")
        if isinstance(source, str):
            base = folder
            if isinstance(metadata, dict) and not source.startswith("."):
                base /= str(metadata.get("pluginRoot", ""))
            place = Path(os.path.normpath(base / source))
            yield Plugin(name=str(entry.get("name")), folder=place, root=root, listing=entry)


def listed_elsewhere(folder: Path, *, root: Path) -> list[Json]:
    """Returns those entries of the marketplace in `folder` that lead to other repositories."""
    entries = _entries_of(_read_json(folder / MARKETPLACE, root))
    return [entry for entry in entries if isinstance(entry.get("source"), dict)]


def _is_command(path: Path) -> bool:
    has_such_a_name = path.suffix.lower() == ".md" and path.stem.lower() not in ("readme", "skill")
    return has_such_a_name and path.is_file() and not path.is_symlink()


def _entries_of(marketplace: Json) -> list[Json]:
    return [entry for entry in _as_list(marketplace.get("plugins")) if isinstance(entry, dict)]


def _manifest_in(folder: Path, root: Path) -> Json:
    manifests = (_read_json(folder / name, root) for name in MANIFESTS)
    return next((manifest for manifest in manifests if manifest.get("name")), {})


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def _read_json(path: Path, root: Path) -> Json:
    """Returns the object in the file. One that is missing or broken declares nothing."""
    try:
        if path.is_file() and (target := confine(path, [root])):
            with target.open() as file:
                return read_object(decode(file.read(limits.MAIN_FILE_BYTES)).text)
    except (OSError, ValueError, Error):
        pass
    return {}
