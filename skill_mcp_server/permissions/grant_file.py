"""Edits one `[skill.<id>]` table and its secrets, and keeps the rest of the config file as its owner wrote it."""

import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skill_mcp_server.config import config_file
from skill_mcp_server.config.config_file import SkillTable
from skill_mcp_server.core.files import refuse_if_read_only, write_atomically
from skill_mcp_server.permissions.rights import Right, Variable
from skill_mcp_server.permissions.skill_tables import Grantee, name_for_new_table, table_of


class GrantEdit:
    """Changes the rights of one skill. `editing` saves the changes."""

    def __init__(self, *, table: Any, secrets: dict[str, str], saved: SkillTable) -> None:
        self._table = table
        self._secrets = secrets
        self._saved = saved

    def add(self, rights: Sequence[Right], *, secrets: dict[str, str]) -> None:
        for key, values in _values_by_key(rights).items():
            if values:
                self._table[key] = list(dict.fromkeys(self._held(key) + values))
            else:
                self._table[key] = True
        self._secrets |= secrets

    def revoke(self, rights: Sequence[Right]) -> None:
        for key, values in _values_by_key(rights).items():
            kept = [item for item in self._held(key) if item not in values] if values else []
            if kept:
                self._table[key] = kept
            else:
                self._table.pop(key, None)
        for right in rights:
            if isinstance(right, Variable):
                self._secrets.pop(right.value, None)

    def revoke_all(self) -> None:
        for key in list(self._table):
            del self._table[key]
        self._secrets.clear()

    def _held(self, key: str) -> list[str]:
        return [str(item) for item in getattr(self._saved, key)]


@contextmanager
def editing(path: Path, subject: Grantee | str) -> Iterator[GrantEdit]:
    """Locks the config file at `path`, and saves it and the secrets when the block ends.

    `subject` is a skill, which gets a table if it has none, or the name of a table.
    """
    # Importing these takes 20 ms, and most runs of the server grant nothing.
    import tomlkit  # noqa: PLC0415
    from filelock import FileLock  # noqa: PLC0415

    refuse_if_read_only(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        saved = config_file.read(path).skills
        document: Any = tomlkit.parse(config_file.read_text(path) or f"version = {config_file.FORMAT_VERSION}\n")
        secrets = config_file.read_secrets(path)
        had_secrets = bool(secrets)
        tables = document.setdefault("skill", tomlkit.table(is_super_table=True))

        name = subject if isinstance(subject, str) else table_of(subject, saved) or name_for_new_table(subject, saved)
        if name not in saved:
            tables[name] = {}
            secrets.pop(name, None)  # A table that was deleted by hand leaves its secrets behind.
        table = tables[name]
        if isinstance(subject, Grantee) and subject.origin:
            table["path"] = subject.origin  # From now on, no namesake shares it.

        yield GrantEdit(table=table, secrets=secrets.setdefault(name, {}), saved=saved.get(name, SkillTable()))

        if not table.keys() - {"path"}:
            del tables[name]
        secrets = {each: values for each, values in secrets.items() if values}
        if secrets or had_secrets:
            config_file.write_secrets(path, secrets)
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else None
        write_atomically(path, tomlkit.dumps(document).encode(), mode=mode)


def _values_by_key(rights: Sequence[Right]) -> dict[str, list[str]]:
    """A right that is only on or off gets an empty list."""
    grouped: dict[str, list[str]] = {}
    for right in rights:
        values = grouped.setdefault(right.key, [])
        if right.value:
            values.append(right.value)
    return grouped
