"""Writes a team server's entry as a person pastes it into their host, on a computer of which nothing is known."""

import json
from typing import NamedTuple

import tomlkit

from skill_mcp_server.config.hosts import Host
from skill_mcp_server.core.skill import Json
from skill_mcp_server.hosts.entries import ENTRY_NAME, bridge_entry, completed, remote_entry
from skill_mcp_server.hosts.stored_entry import StoredEntry

TOKEN_PLACEHOLDER = "PASTE-YOUR-TOKEN-HERE"

_PLACES = {
    "claude-desktop": "claude_desktop_config.json, which Settings > Developer > Edit Config opens. It needs Node",
    "cursor": "~/.cursor/mcp.json",
    "claude-code": ".mcp.json in your project",
    "vscode": 'the file that the command "MCP: Open User Configuration" opens',
    "codex": "~/.codex/config.toml",
    "gemini": "~/.gemini/settings.json",
    "opencode": "~/.config/opencode/opencode.json",
}


class EntryToPaste(NamedTuple):
    """Is a whole config file with just this server in it."""

    title: str
    place: str
    text: str


def entry_to_paste(host: Host, url: str, *, with_token: bool) -> EntryToPaste:
    entry: Json
    if host.name == "claude-desktop":
        entry = bridge_entry("npx", url, TOKEN_PLACEHOLDER if with_token else "")
    else:
        entry = remote_entry(host, url, token="")
        if with_token:
            key = "http_headers" if host.name == "codex" else "headers"
            entry[key] = {"Authorization": f"Bearer {TOKEN_PLACEHOLDER}"}
    document = {host.key: {ENTRY_NAME: completed(host, entry, StoredEntry({}))}}
    text = tomlkit.dumps(document) if host.name == "codex" else json.dumps(document, indent=2)
    return EntryToPaste(host.title, _PLACES[host.name], text)
