"""The `mcpServers` file that hosts use, as entries to connect to."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skill_mcp_server.config import config_file
from skill_mcp_server.core.errors import Error, FormatError, SettingsError
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.text import quote, without_credentials
from skill_mcp_server.formats.lenient_json import read_object

_VARIABLE = re.compile(r"\$\{(?:env:)?([\w:-]+?)(?::-([^}]*))?\}")
_TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}


@dataclass(frozen=True)
class Entry:
    name: str
    """As it stands in tool names."""
    transport: str = ""
    command: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: str | None = None
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    fault: str | None = None
    """Why it can never connect."""

    @property
    def key(self) -> str:
        return digest(self.name, *self.command, self.url)

    def discreet(self, message: str) -> str:
        """`message` without the keys that the entry holds."""
        for secret in (self.url.partition("?")[2], *self.headers.values(), *self.env.values()):
            message = message.replace(secret, "***") if len(secret) > 5 else message
        return without_credentials(message)


def read_entries(path: Path, environ: Mapping[str, str]) -> list[Entry]:
    """A fault in the file stops the start. One in an entry costs only that entry."""
    if not path.exists():
        raise SettingsError(f"The upstream file {path} does not exist. Correct --upstream.")
    try:
        document = read_object(config_file.read_text(path))
    except FormatError as error:
        raise SettingsError(f"{path}:{error.line}: {error}") from None
    servers = document.get("mcpServers", document.get("servers"))
    if not isinstance(servers, dict):
        raise SettingsError(
            f'{path} has no "mcpServers" object. Write {{"mcpServers": {{"name": {{"command": "..."}}}}}}.'
        )
    plain = {name: re.sub(r"[^A-Za-z0-9-]+", "-", name).strip("-") for name in servers}
    entries = []
    for name, written in servers.items():
        clashes = plain[name] != name and (not plain[name] or list(plain.values()).count(plain[name]) > 1)
        unique = f"{plain[name]}-{digest(name, length=4)}".lstrip("-") if clashes else plain[name]
        if isinstance(written, dict) and (
            str(written.get("disabled")).lower() == "true" or written.get("enabled") is False
        ):
            continue
        try:
            entries.append(
                read_entry(unique, written, {"userHome": str(Path.home()), "workspaceFolder": os.getcwd(), **environ})
            )
        except Error as error:
            entries.append(Entry(unique, fault=f"{error} Mend it in {path}, and restart the server."))
    return entries


def read_entry(name: str, written: Any, variables: Mapping[str, str]) -> Entry:
    def value_of(match: re.Match[str]) -> str:
        if (value := variables.get(match[1]) or match[2]) is None and match[1] not in variables:
            raise Error(f"The variable {match[1]} is not set.")
        return value or ""

    def text(value: object) -> str:
        return _VARIABLE.sub(value_of, str(value).lower() if isinstance(value, bool) else str(value))

    def part(key: str, kind: type) -> Any:
        if not isinstance(value := written.get(key) or kind(), kind):
            raise Error(f'Its "{key}" must be {"a list" if kind is list else "an object"}.')
        return value

    written = written if isinstance(written, dict) else {}
    declared = re.sub(r"[-_]", "", str(written.get("type") or written.get("transport") or "")).lower()
    if declared and declared not in _TRANSPORTS:
        raise Error(f"Its type {quote(declared)} is not stdio, http or sse.")
    if written.get("command"):
        command = (os.path.expanduser(text(written["command"]).strip()), *map(text, part("args", list)))
        env = {key: text(value) for key, value in part("env", dict).items()}
        return Entry(
            name, "stdio", command, env, os.path.expanduser(text(written["cwd"])) if written.get("cwd") else None
        )
    url = text(written.get("url") or written.get("httpUrl") or written.get("serverUrl") or "").strip()
    if not url.startswith(("http://", "https://")):
        raise Error('It has neither a "command" nor a "url" that starts with http.')
    transport = _TRANSPORTS.get(declared) or ("sse" if url.partition("?")[0].rstrip("/").endswith("/sse") else "http")
    return Entry(
        name, transport, url=url, headers={key: text(value).strip() for key, value in part("headers", dict).items()}
    )
