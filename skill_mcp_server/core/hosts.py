"""The hosts that start this server, and where each keeps its list of servers."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

BACKUP_SUFFIX = ".backup"


class Host(NamedTuple):
    name: str
    title: str
    key: str
    """Of the table of servers."""
    project_file: str | None

    @property
    def user_file(self) -> Path:
        home = Path.home()
        if self.name == "claude-desktop":
            # The Store's build reads a private copy of the usual folder.
            stored = home.glob("AppData/Local/Packages/Claude_*/LocalCache/Roaming") if sys.platform == "win32" else ()
            return next(iter(stored), _application_data()) / "Claude/claude_desktop_config.json"
        if self.name == "claude-code":
            return Path(os.environ.get("CLAUDE_CONFIG_DIR") or home, ".claude.json")
        if self.name == "codex":
            return Path(os.environ.get("CODEX_HOME") or home / ".codex", "config.toml")
        if self.name == "vscode":
            return _application_data() / "Code/User/mcp.json"
        return home / str(self.project_file)


HOSTS = {
    host.name: host
    for host in (
        Host("claude-desktop", "Claude Desktop", "mcpServers", None),
        Host("cursor", "Cursor", "mcpServers", ".cursor/mcp.json"),
        Host("claude-code", "Claude Code", "mcpServers", ".mcp.json"),
        Host("vscode", "VS Code", "servers", ".vscode/mcp.json"),
        Host("codex", "Codex", "mcp_servers", ".codex/config.toml"),
        Host("gemini", "Gemini CLI", "mcpServers", ".gemini/settings.json"),
    )
}


def _application_data() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home() / "AppData/Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
