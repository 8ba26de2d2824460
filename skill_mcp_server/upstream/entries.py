"""Reads the `mcpServers` file that hosts use, into entries to connect to."""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skill_mcp_server.config import config_file
from skill_mcp_server.core.errors import Error, FormatError, SettingsError
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote, without_credentials
from skill_mcp_server.formats.lenient_json import read_object

# ${NAME}, ${env:NAME} or ${NAME:-default}
_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[\w:-]+?)(?::-(?P<default>[^}]*))?\}")
_TRANSPORT_BY_TYPE = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}
_SHORTEST_SECRET_CHARS = 6


@dataclass(frozen=True)
class Entry:
    """Says how to reach one upstream server."""

    name: str
    """The server's name as it stands in tool names."""
    transport: str = ""
    """One of `stdio`, `http` and `sse`."""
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
        """Returns `message` without the keys that the entry holds."""
        _, _, query = self.url.partition("?")
        for secret in (query, *self.headers.values(), *self.env.values()):
            if len(secret) >= _SHORTEST_SECRET_CHARS:
                message = message.replace(secret, "***")
        return without_credentials(message)


def read_entries(path: Path, environ: Mapping[str, str]) -> list[Entry]:
    """Returns the enabled entries. A fault in the file stops the start, and one in an entry costs only that entry."""
    servers = _read_servers(path)
    safe_names = _safe_names(servers)
    entries = []
    for written_name, written in servers.items():
        if _is_disabled(written):
            continue
        name = safe_names[written_name]
        variables = {"userHome": str(Path.home()), "workspaceFolder": os.getcwd(), **environ}
        try:
            entry = read_entry(name, written, variables)
        except Error as error:
            entry = Entry(name, fault=f"{error} Mend it in {path}, and restart the server.")
        entries.append(entry)
    return entries


def read_entry(name: str, written: Any, variables: Mapping[str, str]) -> Entry:
    """Returns the entry for one server as it is written in the file, with `variables` filled in."""
    if not isinstance(written, dict):
        written = {}
    written_type = written.get("type") or written.get("transport") or ""
    declared_type = re.sub(r"[-_]", "", str(written_type)).lower()
    if declared_type and declared_type not in _TRANSPORT_BY_TYPE:
        raise Error(f"Its type {quote(declared_type)} is not stdio, http or sse.")
    if written.get("command"):
        return _local_entry(name, written, variables=variables)
    return _remote_entry(name, written, variables=variables, declared_type=declared_type)


def _read_servers(path: Path) -> Json:
    if not path.exists():
        raise SettingsError(f"The upstream file {path} does not exist. Correct --upstream.")
    try:
        document = read_object(config_file.read_text(path))
    except FormatError as error:
        raise SettingsError(f"{path}:{error.line}: {error}") from None
    servers = document.get("mcpServers", document.get("servers"))
    if not isinstance(servers, dict):
        example = '{"mcpServers": {"name": {"command": "..."}}}'
        raise SettingsError(f'{path} has no "mcpServers" object. Write {example}.')
    return servers


def _safe_names(written_names: Collection[str]) -> dict[str, str]:
    """Maps each server's name to a distinct one that can stand in a tool's name."""
    slugs = {name: re.sub(r"[^A-Za-z0-9-]+", "-", name).strip("-") for name in written_names}
    uses = Counter(slugs.values())
    safe_names = {}
    for name, slug in slugs.items():
        if slug == name:
            safe_names[name] = name
        elif not slug:
            safe_names[name] = digest(name, length=4)
        elif uses[slug] > 1:
            safe_names[name] = f"{slug}-{digest(name, length=4)}"
        else:
            safe_names[name] = slug
    return safe_names


def _is_disabled(written: Any) -> bool:
    if not isinstance(written, dict):
        return False
    return str(written.get("disabled")).lower() == "true" or written.get("enabled") is False


def _local_entry(name: str, written: Json, *, variables: Mapping[str, str]) -> Entry:
    program = _expand(written["command"], variables).strip()
    command = [os.path.expanduser(program)]
    for argument in _list_at(written, "args"):
        command.append(_expand(argument, variables))
    env = {key: _expand(value, variables) for key, value in _object_at(written, "env").items()}
    cwd = None
    if written.get("cwd"):
        cwd = os.path.expanduser(_expand(written["cwd"], variables))
    return Entry(name, transport="stdio", command=tuple(command), env=env, cwd=cwd)


def _remote_entry(name: str, written: Json, *, variables: Mapping[str, str], declared_type: str) -> Entry:
    written_url = written.get("url") or written.get("httpUrl") or written.get("serverUrl") or ""
    url = _expand(written_url, variables).strip()
    if not url.startswith(("http://", "https://")):
        raise Error('It has neither a "command" nor a "url" that starts with http.')

    without_query, _, _ = url.partition("?")
    if declared_type:
        transport = _TRANSPORT_BY_TYPE[declared_type]
    elif without_query.rstrip("/").endswith("/sse"):
        transport = "sse"
    else:
        transport = "http"
    headers = {key: _expand(value, variables).strip() for key, value in _object_at(written, "headers").items()}
    return Entry(name, transport=transport, url=url, headers=headers)


def _list_at(written: Json, key: str) -> list[Any]:
    value = written.get(key) or []
    if not isinstance(value, list):
        raise Error(f'Its "{key}" must be a list.')
    return value


def _object_at(written: Json, key: str) -> Json:
    value = written.get(key) or {}
    if not isinstance(value, dict):
        raise Error(f'Its "{key}" must be an object.')
    return value


def _expand(value: object, variables: Mapping[str, str]) -> str:
    """Returns a JSON value as text, with the variables that it names filled in."""
    if isinstance(value, bool):
        return str(value).lower()
    return _VARIABLE.sub(lambda reference: _value_of(reference, variables), str(value))


def _value_of(reference: re.Match[str], variables: Mapping[str, str]) -> str:
    name = reference["name"]
    default: str | None = reference["default"]
    if default is not None:
        return variables.get(name) or default
    if name not in variables:
        raise Error(f"The variable {name} is not set.")
    return variables[name]
