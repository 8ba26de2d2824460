"""Reads the `mcpServers` file that hosts use, into entries to connect to."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skill_mcp_server.config import config_file
from skill_mcp_server.core.errors import Error, FormatError, SettingsError
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote, without_credentials
from skill_mcp_server.formats.lenient_json import read_object
from skill_mcp_server.upstream.entry_keys import EntryKeys, is_list_of_names, plain
from skill_mcp_server.upstream.env_file import EnvFile, read_env_file
from skill_mcp_server.upstream.tool_filter import ToolFilter

# ${NAME}, ${env:NAME} or ${NAME:-default}
_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[\w:-]+?)(?::-(?P<default>[^}]*))?\}")
# Gemini CLI also takes $NAME. A password can hold that, so it counts only at a word's start, and if it is set.
_VARIABLE_OR_BARE_NAME = re.compile(rf"{_VARIABLE.pattern}|(?<![^\s:;=,/])\$(?P<bare_name>[A-Z][A-Z0-9_]+)\b")
_TYPES = ("", "stdio", "local", "http", "streamablehttp", "sse", "remote")
_ALLOW_LIST_KEYS = ("includeTools", "enabledTools", "allowedTools")
_DENY_LIST_KEYS = ("excludeTools", "disabledTools", "disallowedTools", "blockedTools", "deniedTools")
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
    unset: tuple[str, ...] = ()
    """The variables that the server's process must not have."""
    tool_filter: ToolFilter = field(default_factory=ToolFilter)
    fault: str | None = None
    """Why it can never connect."""
    warnings: tuple[str, ...] = ()
    """What the entry says that has no effect."""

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
    document = _read_document(path)
    servers = _servers_in(document, path=path)
    safe_names = _safe_names(servers)
    entries = []
    for written_name, written in servers.items():
        if _is_disabled(written) or not _is_allowed_by(document, written_name):
            continue
        name = safe_names[written_name]
        variables = {"userHome": str(Path.home()), "workspaceFolder": os.getcwd(), **environ}
        try:
            entry = read_entry(name, written, variables, folder=path.parent)
        except Error as error:
            entry = Entry(name, fault=f"{error} Mend it in {path}, and restart the server.")
        entries.append(entry)
    return entries


def read_entry(name: str, written: Any, variables: Mapping[str, str], *, folder: Path = Path()) -> Entry:
    """Returns the entry for one server as it is written in a file in `folder`, with `variables` filled in."""
    keys = EntryKeys(written)
    declared_type = plain(str(keys.value("type", "transport") or ""))
    if not declared_type and plain(str(keys.peek("transportType"))) in _TYPES:
        declared_type = plain(keys.value("transportType") or "")
    if declared_type not in _TYPES:
        raise Error(f"Its type {quote(declared_type)} is not stdio, http or sse.")
    if command := keys.value("command"):
        entry = _local_entry(name, command, keys, variables=variables, folder=folder)
    else:
        entry = _remote_entry(name, keys, variables=variables, declared_type=declared_type)
    tool_filter = _tool_filter(keys)

    warnings = list(entry.warnings)
    ignored = [key for key in keys.untaken() if plain(key) not in ("enabled", "disabled")]
    if ignored:
        warnings.append(f"These keys have no effect here: {', '.join(map(quote, ignored))}.")
    return replace(entry, tool_filter=tool_filter, warnings=tuple(warnings))


def _read_document(path: Path) -> Json:
    if not path.exists():
        raise SettingsError(f"The upstream file {path} does not exist. Correct --upstream.")
    try:
        return read_object(config_file.read_text(path))
    except FormatError as error:
        raise SettingsError(f"{path}:{error.line}: {error}") from None


def _servers_in(document: Json, *, path: Path) -> Json:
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
    keys = EntryKeys(written)
    is_disabled = str(keys.value("disabled")).lower() in ("true", "1", "yes")
    is_not_enabled = str(keys.value("enabled")).lower() in ("false", "0", "no")
    return is_disabled or is_not_enabled


def _is_allowed_by(document: Json, server: str) -> bool:
    """Gemini CLI switches whole servers on and off in two lists beside `mcpServers`."""
    lists = document.get("mcp")
    if not isinstance(lists, dict):
        return True
    allowed, excluded = lists.get("allowed"), lists.get("excluded")
    if isinstance(excluded, list) and server in excluded:
        return False
    return not isinstance(allowed, list) or not allowed or server in allowed


def _tool_filter(keys: EntryKeys) -> ToolFilter:
    allow_lists = keys.lists_of_names(*_ALLOW_LIST_KEYS)
    # Copilot's `tools` is a list of names. Codex's says when to ask the user, and others' describe the tools.
    if is_list_of_names(keys.peek("tools")):
        allow_lists += keys.lists_of_names("tools")
    denied: list[str] = []
    for names in keys.lists_of_names(*_DENY_LIST_KEYS):
        denied += names
    switches = keys.peek("tools")
    if isinstance(switches, dict) and all(isinstance(on, bool) for on in switches.values()):
        denied += [name for name, on in keys.object("tools").items() if not on]
    return ToolFilter(allow_lists=tuple(allow_lists), denied=tuple(denied))


def _local_entry(name: str, command: Any, keys: EntryKeys, *, variables: Mapping[str, str], folder: Path) -> Entry:
    arguments = keys.value("args") or []
    if not isinstance(arguments, list):
        raise Error('Its "args" must be a list.')
    if isinstance(command, list):  # opencode lists the program and its arguments together.
        command, *arguments = command + arguments
    words = [os.path.expanduser(_expand(command, variables).strip())]
    words += [_expand(argument, variables) for argument in arguments if argument is not None]
    warnings = []
    if None in arguments:
        warnings.append('A null in "args" is left out.')

    # Each source of variables overrides those before it.
    env: dict[str, str] = {}
    if is_list_of_names(keys.peek("envVars")):
        for forwarded in keys.lists_of_names("envVars"):
            env |= {variable: variables[variable] for variable in forwarded if variable in variables}
    if path := keys.value("envFile"):
        env_file = _optional_env_file(path, variables, folder=folder)
        env |= env_file.variables
        warnings += env_file.warnings
    written_env = keys.object("env")
    if isinstance(keys.peek("environment"), dict):  # It may also be a label, such as "production".
        written_env |= keys.object("environment")
    unset = []
    for variable, value in written_env.items():
        if value is None:
            env.pop(variable, None)
            unset.append(variable)
        else:
            env[variable] = _expand(value, variables, syntax=_VARIABLE_OR_BARE_NAME)

    cwd = None
    if written_cwd := keys.value("cwd"):
        cwd = os.path.expanduser(_expand(written_cwd, variables))
    return Entry(
        name, transport="stdio", command=tuple(words), env=env, unset=tuple(unset), cwd=cwd, warnings=tuple(warnings)
    )


def _optional_env_file(path: Any, variables: Mapping[str, str], *, folder: Path) -> EnvFile:
    """A file that cannot be read is only a warning, since the server may do without it."""
    try:
        return read_env_file(_expand(path, variables), beside=folder)
    except Error as error:
        return EnvFile(variables={}, warnings=[str(error)])


def _remote_entry(name: str, keys: EntryKeys, *, variables: Mapping[str, str], declared_type: str) -> Entry:
    url = _expand(keys.value("url", "httpUrl", "serverUrl") or "", variables).strip()
    if not url.startswith(("http://", "https://")):
        raise Error('It has neither a "command" nor a "url" that starts with http.')
    if declared_type in ("stdio", "local"):
        raise Error(f'Its type is {declared_type}, but it has no "command".')

    without_query, _, _ = url.partition("?")
    looks_like_sse = declared_type in ("", "remote") and without_query.rstrip("/").endswith("/sse")
    transport = "sse" if declared_type == "sse" or looks_like_sse else "http"
    return Entry(name, transport=transport, url=url, headers=_headers(keys, variables))


def _headers(keys: EntryKeys, variables: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for header, value in keys.object("headers", "httpHeaders").items():
        if value is not None:
            headers[header] = _expand(value, variables, syntax=_VARIABLE_OR_BARE_NAME).strip()
    # These two are Codex's, and hold the names of variables.
    for header, variable in keys.object("envHttpHeaders").items():
        if value := variables.get(str(variable), "").strip():
            headers[header] = value
    if variable := keys.value("bearerTokenEnvVar"):
        if str(variable) not in variables:
            raise Error('The variable that "bearer_token_env_var" names is not set.')
        headers["Authorization"] = f"Bearer {variables[str(variable)].strip()}"
    return headers


def _expand(value: object, variables: Mapping[str, str], *, syntax: re.Pattern[str] = _VARIABLE) -> str:
    """Returns a JSON value as text, with the variables that it names filled in."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return syntax.sub(lambda reference: _value_of(reference, variables), text)


def _value_of(reference: re.Match[str], variables: Mapping[str, str]) -> str:
    name = reference["name"]
    if name is None:
        return variables.get(reference["bare_name"], reference[0])
    default: str | None = reference["default"]
    if default is not None:
        return variables.get(name) or default
    if name not in variables:
        raise Error(f"The variable {name} is not set.")
    return variables[name]
