"""Reads the config file, and reads and writes the secrets file beside it."""

import json
import re
import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from skill_mcp_server.config.options import locate_path
from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.destinations import HostRule
from skill_mcp_server.core.errors import FormatError, SettingsError, reason
from skill_mcp_server.core.files import read_limited, write_atomically
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.text import quote, unfenced

FORMAT_VERSION = 1
NOT_A_PATH = ("git+", "http://", "https://", "saved:")
"""The origin of a skill that is no local one starts with one of these."""

# Text copied from a web page has these where it seems to have spaces. Inside quotes they are meant.
_NO_BREAK_SPACE = re.compile(r"""(?P<quoted>"[^"\n]*+"|'[^'\n]*+')|\xa0""")

Secrets = dict[str, dict[str, str]]
"""Values by skill id, then by variable."""


@dataclass(frozen=True)
class SkillTable:
    """Holds the rights in one `[skill.<id>]` table."""

    path: str | None = None
    net: bool = False
    code: bool = False
    writable: bool = False
    unsandboxed: bool = False
    hosts: tuple[HostRule, ...] = ()
    env: tuple[str, ...] = ()
    personal_env: tuple[str, ...] = ()
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    tools: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()


def _keys_of_type(wanted: object) -> list[str]:
    return [each.name for each in fields(SkillTable) if each.type == wanted]


_SWITCHES = _keys_of_type(bool)
_FOLDER_LISTS = _keys_of_type(tuple[Path, ...])
_TEXT_LISTS = _keys_of_type(tuple[str, ...])


@dataclass(frozen=True)
class AccessTable:
    """Holds the `[access]` table. Each name in it is a caller's or a group's."""

    admins: tuple[str, ...] = ()
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)
    only: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Who has the skills and upstream tools that match each glob."""


@dataclass(frozen=True)
class Config:
    """Holds what the config file says."""

    settings: dict[str, Any] = field(default_factory=dict)
    skills: dict[str, SkillTable] = field(default_factory=dict)
    access: AccessTable | None = None


def read_text(path: Path) -> str:
    """Returns the text of a settings file, which is empty if there is none."""
    try:
        text = unfenced(decode(read_limited(path)).text)
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {reason(error)}.") from None
    except FormatError as error:
        raise SettingsError(f"{path}: {error}") from None
    return _NO_BREAK_SPACE.sub(lambda match: match["quoted"] or " ", text)


def read(path: Path) -> Config:
    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, and a Windows path in 'single' ones."
        ) from None
    _check_version(path, document.pop("version", FORMAT_VERSION))
    tables = document.pop("skill", {})
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise SettingsError(f'{path}: "skill" must hold [skill.<id>] tables. Sources go in "skills".')
    access = _access_table(f"{path}: [access]", document.pop("access")) if "access" in document else None
    return Config(document, {name: _skill_table(path, name, table) for name, table in tables.items()}, access)


def _access_table(where: str, table: object) -> AccessTable:
    if not isinstance(table, dict):
        raise SettingsError(f"{where} must be a table.")
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key == "admins":
            values[key] = _texts(value, where=f"{where} {key}")
        elif key not in ("groups", "only"):
            raise SettingsError(f"{where} has the unknown key {quote(key)}. It takes admins, groups and only.")
        elif isinstance(value, dict):
            values[key] = {name: _texts(names, where=f"{where} {key} {quote(name)}") for name, names in value.items()}
        else:
            raise SettingsError(f'{where} {key} must be a table, such as {{ "name" = ["someone"] }}.')
    return AccessTable(**values)


def _skill_table(path: Path, name: str, table: dict[str, Any]) -> SkillTable:
    where = f"{path}: [skill.{name}]"
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key in _SWITCHES:
            if not isinstance(value, bool):
                raise SettingsError(f"{where} {key} must be true or false, without quotes.")
            values[key] = value
        elif key in _FOLDER_LISTS:
            values[key] = tuple(locate_path(text, path.parent) for text in _texts(value, where=f"{where} {key}"))
        elif key == "hosts":
            values[key] = _host_rules(value, where=f"{where} {key}")
        elif key in _TEXT_LISTS:
            values[key] = _texts(value, where=f"{where} {key}")
        elif key == "path" and str(value).startswith(NOT_A_PATH):
            values[key] = value
        elif key == "path":
            values[key] = str(locate_path(str(value), path.parent))
        else:
            nearest = suggestion(key, [each.name for each in fields(SkillTable)])
            raise SettingsError(f"{where} has the unknown key {quote(key)}.{nearest}")
    return SkillTable(**values)


def _texts(value: object, *, where: str) -> tuple[str, ...]:
    items: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) and item and "\0" not in item for item in items):
        raise SettingsError(f"{where} must be a list of text.")
    return tuple(items)


def _host_rules(value: object, *, where: str) -> tuple[HostRule, ...]:
    try:
        return tuple(map(HostRule.parse, _texts(value, where=where)))
    except ValueError as error:
        raise SettingsError(f"{where}: {error}.") from None


def secrets_path(config_path: Path) -> Path:
    return config_path.with_name(f"{config_path.stem}.secrets.json")


def read_secrets(config_path: Path) -> Secrets:
    path = secrets_path(config_path)
    if not (text := read_text(path)):
        return {}
    try:
        document = json.loads(text)
        _check_version(path, document["version"])
        secrets = {}
        for skill_id, values in document["skills"].items():
            secrets[skill_id] = {name: str(value) for name, value in values.items()}
        return secrets
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SettingsError(f"{path} is damaged. Delete it, and grant the variables again.") from None


def write_secrets(config_path: Path, secrets: Secrets) -> None:
    document = {"version": FORMAT_VERSION, "skills": secrets}
    write_atomically(secrets_path(config_path), json.dumps(document, indent=2).encode())


def _check_version(path: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise SettingsError(f"{path} has format version {version!r}, but this release reads {FORMAT_VERSION}. Upgrade.")
