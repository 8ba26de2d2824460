"""Makes the entry with which a host starts this server, or connects to a team's."""

import base64
import json
import os
from urllib.parse import urlencode

from skill_mcp_server.config.commands import own_command
from skill_mcp_server.config.hosts import Host
from skill_mcp_server.config.settings import TOKEN_VARIABLE
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import without_credentials
from skill_mcp_server.hosts.stored_entry import BRIDGE, BRIDGE_HEADER, StoredEntry

# Cursor allows 60 characters for the names of a server and its tool together.
ENTRY_NAME = "skills"
VSCODE_TOKEN_INPUT = {
    "type": "promptString",
    "id": "skills-token",
    "description": "Your skills token",
    "password": True,
}

# A host may not pass these on, and the server would then look for its grants and its model elsewhere.
_RECORDED = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
_MODEL_ADDRESS = "ANTHROPIC_BASE_URL"
_CONNECTION_KEYS = ("type", "command", "args", "url", "httpUrl", "headers", "bearer_token_env_var")
_START_SECONDS = 60
# With these, a host waits for the server before its first request, and shows its model the tools.
_STARTUP_KEYS: dict[str, Json] = {
    "claude-code": {"alwaysLoad": True},
    "codex": {"omit_tools_from": ["deferred"], "startup_timeout_sec": _START_SECONDS},
    "opencode": {"timeout": _START_SECONDS * 1000},
}


def local_entry(host: Host, arguments: list[str], *, delegates: bool) -> Json:
    """Returns the entry that runs `serve` with `arguments`."""
    command = [*own_command(), "serve", *arguments]
    variables = {"PATH": _users_path()}
    for name in (*_RECORDED, _MODEL_ADDRESS) if delegates else _RECORDED:
        if value := os.environ.get(name):
            variables[name] = without_credentials(value)
    if host.name == "opencode":
        return {"type": "local", "command": command, "environment": variables}
    return _typed(host, "stdio") | {"command": command[0], "args": command[1:], "env": variables}


def remote_entry(host: Host, url: str, token: str) -> Json:
    """Returns the entry that connects to `url`. It holds the token only if the host has no other way to get it."""
    is_sse = url.endswith("/sse")
    entry = _typed(host, "sse" if is_sse else "http") | {"url": url}
    placeholder = f"${{{TOKEN_VARIABLE}}}"
    match host.name:
        case "claude-desktop":
            return _bridged(url, token)
        case "codex" if is_sse:
            raise SettingsError("Codex does not speak SSE. Give the server's /mcp address.")
        case "codex" if token:
            return entry | {"bearer_token_env_var": TOKEN_VARIABLE}
        case "gemini" if not is_sse:
            entry = {"httpUrl": url}
        case "cursor":
            placeholder = f"${{env:{TOKEN_VARIABLE}}}"
        case "vscode":
            placeholder = f"${{input:{VSCODE_TOKEN_INPUT['id']}}}"
        case "opencode":
            entry = {"type": "remote", "url": url}
            placeholder = f"{{env:{TOKEN_VARIABLE}}}"
    if token:
        entry["headers"] = {"Authorization": f"Bearer {placeholder}"}
    return entry


def completed(host: Host, new: Json, old: StoredEntry) -> Json:
    """Returns `new` with the host's start-up keys, and with what the user added to or changed in the `old` entry."""
    entry = dict(new)
    if old.is_ours and "command" in new and StoredEntry(new).is_ours:
        variables_key = "environment" if host.name == "opencode" else "env"
        entry[variables_key] = old.variables | new[variables_key]
        for key, value in old.values.items():
            if key not in _CONNECTION_KEYS:
                entry.setdefault(key, value)
    elif all(old.values.get(key) == value for key, value in new.items()):
        entry = dict(old.values)

    for key, value in _STARTUP_KEYS.get(host.name, {}).items():
        entry.setdefault(key, value)
    # Codex waits only for a server that it requires. A team's server is not, or Codex would not start offline.
    if host.name == "codex" and "command" in new:
        entry.setdefault("required", True)
    return entry


def cursor_link(entry: Json) -> str:
    """Returns the link that makes Cursor offer to add `entry`."""
    config = base64.b64encode(json.dumps(entry, separators=(",", ":")).encode()).decode()
    return f"cursor://anysphere.cursor-deeplink/mcp/install?{urlencode({'name': ENTRY_NAME, 'config': config})}"


def _typed(host: Host, transport: str) -> Json:
    return {"type": transport} if host.name in ("claude-code", "vscode") else {}


def _bridged(url: str, token: str) -> Json:
    """Claude Desktop's file can only start programs, so npm's mcp-remote carries the connection."""
    npx = find_program("npx", _users_path())
    if npx is None:
        raise SettingsError(f"Claude Desktop needs Node's npx for this. Install Node, or add {url} under Connectors.")
    entry = bridge_entry(npx, url, token)
    return entry | {"env": {"PATH": _users_path(), **entry["env"]}}


def bridge_entry(npx: str, url: str, token: str) -> Json:
    arguments = ["-y", BRIDGE, url]
    variables = {}
    if url.startswith("http:"):
        arguments.append("--allow-http")
    if token:
        arguments += ["--header", f"Authorization:${{{BRIDGE_HEADER}}}"]
        variables[BRIDGE_HEADER] = f"Bearer {token}"
    return {"command": npx, "args": arguments, "env": variables}


def _users_path() -> str:
    """Skills call the user's own programs, which a host's bare PATH would not find."""
    return os.pathsep.join(dict.fromkeys(entry for entry in os.get_exec_path() if os.path.isabs(entry)))
