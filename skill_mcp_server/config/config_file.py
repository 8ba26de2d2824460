"""The config file and the secrets file beside it: their formats, and how they are read."""

import json
import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skill_mcp_server.core.errors import FormatError, SettingsError, reason
from skill_mcp_server.core.files import read_limited, write_atomically
from skill_mcp_server.core.names import suggestion
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.text import decode, quote, unfenced

FORMAT_VERSION = 1

# Text copied from a web page has these where it seems to have spaces. Inside quotes they are meant.
_NO_BREAK_SPACE = re.compile(r"""("[^"\n]*+"|'[^'\n]*+')|\xa0""")
_SWITCHES = ("net", "code", "writable")
_LISTS = ("env", "read", "write", "tools", "packages")

Secrets = dict[str, dict[str, str]]
"""Values by skill id, then by variable."""


@dataclass(frozen=True)
class SkillTable:
    """One `[skill.<id>]` table."""

    path: str | None = None
    net: bool = False
    code: bool = False
    writable: bool = False
    env: tuple[str, ...] = ()
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    tools: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class Config:
    settings: dict[str, Any] = field(default_factory=dict)
    skills: dict[str, SkillTable] = field(default_factory=dict)


def read_text(path: Path) -> str:
    """The text of a settings file, which is empty if there is none."""
    try:
        return _NO_BREAK_SPACE.sub(lambda match: match[1] or " ", unfenced(decode(read_limited(path)).text))
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise SettingsError(f"{path} cannot be read: {reason(error)}.") from None
    except FormatError as error:
        raise SettingsError(f"{path}: {error}") from None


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
    return Config(document, {name: _skill_table(path, name, table) for name, table in tables.items()})


def _skill_table(path: Path, name: str, table: dict[str, Any]) -> SkillTable:
    def located(text: str) -> Path:
        return real(path.parent / os.path.expanduser(text))

    values: dict[str, Any] = {}
    for key, value in table.items():
        where = f"{path}: [skill.{name}]"
        if key in _SWITCHES:
            if not isinstance(value, bool):
                raise SettingsError(f"{where} {key} must be true or false, without quotes.")
            values[key] = value
        elif key in _LISTS:
            items = value if isinstance(value, list) else [value]
            if not all(isinstance(item, str) and item and "\0" not in item for item in items):
                raise SettingsError(f"{where} {key} must be a list of text.")
            values[key] = tuple(map(located, items) if key in ("read", "write") else items)
        elif key == "path":
            values[key] = value if str(value).startswith("git+") else str(located(str(value)))
        else:
            raise SettingsError(f"{where} has the unknown key {quote(key)}.{suggestion(key, _SWITCHES + _LISTS)}")
    return SkillTable(**values)


def secrets_path(config_path: Path) -> Path:
    return config_path.with_name(f"{config_path.stem}.secrets.json")


def read_secrets(config_path: Path) -> Secrets:
    path = secrets_path(config_path)
    if not (text := read_text(path)):
        return {}
    try:
        document = json.loads(text)
        _check_version(path, document["version"])
        return {skill: {k: str(v) for k, v in values.items()} for skill, values in document["skills"].items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise SettingsError(f"{path} is damaged. Delete it, and grant the variables again.") from None


def write_secrets(config_path: Path, secrets: Secrets) -> None:
    document = {"version": FORMAT_VERSION, "skills": secrets}
    write_atomically(secrets_path(config_path), json.dumps(document, indent=2).encode())


def _check_version(path: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise SettingsError(f"{path} has format version {version!r}, but this release reads {FORMAT_VERSION}. Upgrade.")
