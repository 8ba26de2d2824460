"""Lists the hosts that start this server, and where each keeps its list of servers and its own skills."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

BACKUP_SUFFIX = ".backup"


@dataclass(frozen=True, kw_only=True)
class Host:
    """Is a program that starts MCP servers for its model."""

    name: str
    title: str
    key: str
    """The key of the table of servers in its files."""
    project_files: tuple[str, ...] = ()
    """The files that it reads in a project, the usual one first."""
    skill_folders: tuple[str, ...] = ()
    """Where it reads skills by itself, in the home folder and in a project."""

    @property
    def user_skill_folders(self) -> tuple[Path, ...]:
        """Returns the folders in which it reads skills for every project. A variable can move its own."""
        folders = {name: Path.home() / name for name in self.skill_folders}
        match self.name:
            case "claude-code":
                folders[".claude/skills"] = _moved_by("CLAUDE_CONFIG_DIR", usual=".claude") / "skills"
            case "codex":
                folders[".codex/skills"] = _moved_by("CODEX_HOME", usual=".codex") / "skills"
            case "opencode":
                folders[".config/opencode/skills"] = _xdg_config() / "opencode/skills"
        return tuple(folders.values())

    @property
    def user_files(self) -> tuple[Path, ...]:
        """Returns the files that it reads for every project, the usual one first."""
        home = Path.home()
        match self.name:
            case "claude-desktop":
                return (_claude_desktop_folder() / "claude_desktop_config.json",)
            case "claude-code":
                return (Path(os.environ.get("CLAUDE_CONFIG_DIR") or home, ".claude.json"),)
            case "codex":
                return (Path(os.environ.get("CODEX_HOME") or home / ".codex", "config.toml"),)
            case "vscode":
                return (_application_data() / "Code/User/mcp.json",)
            case "opencode":  # It follows XDG on every system.
                return tuple(_xdg_config() / "opencode" / name for name in self.project_files)
            case _:
                return tuple(home / name for name in self.project_files)


HOSTS = {
    host.name: host
    for host in (
        Host(name="claude-desktop", title="Claude Desktop", key="mcpServers"),
        Host(
            name="cursor",
            title="Cursor",
            key="mcpServers",
            project_files=(".cursor/mcp.json",),
            skill_folders=(".cursor/skills", ".agents/skills", ".claude/skills", ".codex/skills"),
        ),
        Host(
            name="claude-code",
            title="Claude Code",
            key="mcpServers",
            project_files=(".mcp.json",),
            skill_folders=(".claude/skills",),
        ),
        Host(
            name="vscode",
            title="VS Code",
            key="servers",
            project_files=(".vscode/mcp.json",),
            skill_folders=(".github/skills", ".copilot/skills", ".agents/skills", ".claude/skills"),
        ),
        Host(
            name="codex",
            title="Codex",
            key="mcp_servers",
            project_files=(".codex/config.toml",),
            skill_folders=(".agents/skills", ".codex/skills"),
        ),
        Host(
            name="gemini",
            title="Gemini CLI",
            key="mcpServers",
            project_files=(".gemini/settings.json",),
            skill_folders=(".agents/skills", ".gemini/skills"),
        ),
        Host(
            name="opencode",
            title="opencode",
            key="mcp",
            project_files=("opencode.json", "opencode.jsonc"),
            skill_folders=(".agents/skills", ".claude/skills", ".opencode/skills", ".config/opencode/skills"),
        ),
    )
}


def _moved_by(variable: str, *, usual: str) -> Path:
    """Returns the folder that the variable names, or else the usual one in the home folder."""
    folder = os.environ.get(variable) or Path.home() / usual
    return Path(os.path.abspath(os.path.expanduser(folder)))


def _claude_desktop_folder() -> Path:
    if sys.platform == "win32":
        # The Store's build reads a private copy of the usual folder.
        for private_copy in Path.home().glob("AppData/Local/Packages/Claude_*/LocalCache/Roaming"):
            return private_copy / "Claude"
    return _application_data() / "Claude"


def _application_data() -> Path:
    if sys.platform == "win32":
        return Path(os.environ.get("APPDATA") or Path.home() / "AppData/Roaming")
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    return _xdg_config()


def _xdg_config() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
