"""Edits one `[skill.<id>]` table and its secrets, keeping the rest of the config file as its owner wrote it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from filelock import FileLock

from skill_mcp_server.config import config_file
from skill_mcp_server.core.files import write_atomically


class GrantEdit:
    def __init__(self, table: Any, secrets: dict[str, str], saved: config_file.SkillTable) -> None:
        self._table = table
        self._secrets = secrets
        self._saved = saved

    def add(self, rights: dict[str, Any], *, origin: str, values: dict[str, str]) -> None:
        # Another skill of the same name must not inherit what was given to the first.
        if self._saved.path not in (None, origin) and str(Path(self._saved.path or "").parent) != origin:
            self.revoke({})
            self._saved = config_file.SkillTable()
        self._table["path"] = origin
        for key, value in rights.items():
            self._table[key] = True if value is True else list(dict.fromkeys([*self._held(key), *value]))
        self._secrets |= values

    def revoke(self, rights: dict[str, Any]) -> None:
        """With no rights named, all of them."""
        for key in list(rights or self._table):
            named = rights.get(key, True)
            if kept := [] if named is True else [item for item in self._held(key) if item not in named]:
                self._table[key] = kept
            else:
                self._table.pop(key, None)
        for variable in rights.get("env", ()) if rights else list(self._secrets):
            self._secrets.pop(variable, None)

    def _held(self, key: str) -> list[str]:
        return [str(item) for item in getattr(self._saved, key)]


@contextmanager
def editing(path: Path, skill_id: str) -> Iterator[GrantEdit]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        saved = config_file.read(path).skills.get(skill_id, config_file.SkillTable())
        document: Any = tomlkit.parse(config_file.read_text(path) or f"version = {config_file.FORMAT_VERSION}\n")
        secrets = config_file.read_secrets(path)
        had_secrets = bool(secrets)
        tables = document.setdefault("skill", tomlkit.table(is_super_table=True))
        table = tables.setdefault(skill_id, {})
        yield GrantEdit(table, secrets.setdefault(skill_id, {}), saved)

        if not table.keys() - {"path"}:
            del tables[skill_id]
        secrets = {name: values for name, values in secrets.items() if values}
        if secrets or had_secrets:
            config_file.write_secrets(path, secrets)
        write_atomically(path, tomlkit.dumps(document).encode())
