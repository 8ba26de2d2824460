"""The entry that makes a host start this server, or connect to a team's."""

import os
import re
import shutil
from itertools import takewhile
from typing import Any

from skill_mcp_server.core.commands import own_command
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.hosts import Host
from skill_mcp_server.core.settings import TOKEN_VARIABLE
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import without_credentials

# A host may not pass these on, and the server would then look for its grants and its model elsewhere.
_RECORDED = ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME")
_MODEL_ADDRESS = "ANTHROPIC_BASE_URL"
_CONNECTION_KEYS = ("type", "command", "args", "url", "httpUrl", "headers", "bearer_token_env_var")
_BRIDGE = "mcp-remote"
_BRIDGE_HEADER = "SKILL_MCP_AUTHORIZATION"


def local_entry(host: Host, arguments: list[str], *, delegates: bool) -> Json:
    program, *words = own_command()
    names = (*_RECORDED, _MODEL_ADDRESS) if delegates else _RECORDED
    env = {"PATH": _users_path()} | {name: without_credentials(os.environ[name]) for name in names if os.getenv(name)}
    return _typed(host, "stdio") | {"command": program, "args": [*words, "serve", *arguments], "env": env}


def remote_entry(host: Host, url: str, token: str) -> Json:
    """Where the host can read a variable, the entry names that and does not hold the token."""
    if host.name == "claude-desktop":
        return _bridged(url, token)
    is_sse = url.endswith("/sse")
    if host.name == "codex":
        if is_sse:
            raise SettingsError("Codex does not speak SSE. Give the server's /mcp address.")
        return {"url": url} | ({"bearer_token_env_var": TOKEN_VARIABLE} if token else {})
    variable = f"env:{TOKEN_VARIABLE}" if host.name in ("cursor", "vscode") else TOKEN_VARIABLE
    address = {"httpUrl" if host.name == "gemini" and not is_sse else "url": url}
    headers = {"headers": {"Authorization": f"Bearer ${{{variable}}}"}} if token else {}
    return _typed(host, "sse" if is_sse else "http") | address | headers


def is_ours(entry: Any) -> bool:
    return isinstance(entry, dict) and bool(
        re.search(r"skill.mcp.server", f"{entry.get('command')}{entry.get('args')}")
    )


def is_foreign(entry: Any) -> bool:
    """Whether it starts another product. An address could be anyone's, and is taken for a team's server."""
    return isinstance(entry, dict) and "command" in entry and not is_ours(entry) and _BRIDGE not in arguments_of(entry)


def arguments_of(entry: Any) -> list[str]:
    args = entry.get("args") if isinstance(entry, dict) else None
    return list(map(str, args)) if isinstance(args, list) else []


def held_token(entry: Any, url: str) -> str:
    """The token for `url` that a bridge's entry holds."""
    env = entry.get("env") if url in arguments_of(entry) else None
    return str(env.get(_BRIDGE_HEADER, "")).removeprefix("Bearer ") if isinstance(env, dict) else ""


def sources_of(entry: Json) -> list[str]:
    """Those that it names, without their prefixes."""
    words = arguments_of(entry)
    given = words[words.index("serve") + 1 :] if "serve" in words else ()
    named = takewhile(lambda word: not word.startswith("-"), given)
    return [re.sub(r"^[\w-]+=", "", source) for source in named]


def merged(old: Any, new: Json) -> Json:
    """What the user added to an earlier entry of ours, such as a key or a timeout, is kept."""
    if not (is_ours(old) and is_ours(new)):
        same_address = isinstance(old, dict) and all(old.get(key) == value for key, value in new.items())
        return old if same_address else new
    env = (old["env"] if isinstance(old.get("env"), dict) else {}) | new["env"]
    return {key: value for key, value in old.items() if key not in _CONNECTION_KEYS} | new | {"env": env}


def missing_paths(entry: Json) -> list[str]:
    """Its program and sources, where they have been moved or deleted since it was written."""
    paths = (str(entry.get("command")), *sources_of(entry)) if is_ours(entry) else ()
    return [path for path in paths if os.path.isabs(path) and not os.path.exists(path)]


def _typed(host: Host, transport: str) -> Json:
    return {"type": transport} if host.name in ("claude-code", "vscode") else {}


def _bridged(url: str, token: str) -> Json:
    """Claude Desktop's file can only start programs, so npm's mcp-remote carries the connection."""
    npx = shutil.which("npx")
    if npx is None:
        raise SettingsError(f"Claude Desktop needs Node's npx for this. Install Node, or add {url} under Connectors.")
    args = ["-y", _BRIDGE, url, *["--allow-http"] * url.startswith("http:")]
    env = {"PATH": _users_path()}
    if token:
        args += ["--header", f"Authorization:${{{_BRIDGE_HEADER}}}"]
        env[_BRIDGE_HEADER] = f"Bearer {token}"
    return {"command": npx, "args": args, "env": env}


def _users_path() -> str:
    """Skills call the user's own programs, which a host's bare PATH would not find."""
    return os.pathsep.join(dict.fromkeys(entry for entry in os.get_exec_path() if os.path.isabs(entry)))
