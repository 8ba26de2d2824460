"""Decides, by the `[access]` table as it is now, who has which skills and upstream tools, and who is an admin."""

import logging
import threading
from collections.abc import Collection
from pathlib import Path

from skill_mcp_server.config import config_file
from skill_mcp_server.config.config_file import AccessTable
from skill_mcp_server.config.settings import settings_in
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.names import UPSTREAM_PREFIX, loosely, matches
from skill_mcp_server.permissions.caller import LOCAL_USER, Caller

logger = logging.getLogger(__name__)


class Rules:
    """Is one version of the table. The local user is the operator, to whom it does not apply."""

    def __init__(self, table: AccessTable) -> None:
        self._admins = _normalised(table.admins)
        self._groups = {_normal(name): _normalised(members) for name, members in table.groups.items()}
        self._only = {glob: _normalised(names) for glob, names in table.only.items()}
        self._denied: dict[frozenset[str], tuple[str, ...]] = {}

    def is_admin(self, caller: Caller) -> bool:
        return caller.id == LOCAL_USER.id or not self._admins.isdisjoint(self._names_of(caller))

    def denied_to(self, caller: Caller) -> tuple[str, ...]:
        """Returns the globs that are only for others. Whatever matches any of them, the caller does not have."""
        if not self._only or caller.id == LOCAL_USER.id:
            return ()
        if caller.known_as not in self._denied:
            names = self._names_of(caller)
            self._denied[caller.known_as] = tuple(glob for glob, who in self._only.items() if who.isdisjoint(names))
        return self._denied[caller.known_as]

    def idle_globs(self, skill_ids: Collection[str]) -> list[str]:
        """Returns the globs for skills that match none. A mistyped one leaves its skill open to everyone."""
        for_skills = [glob for glob in self._only if not loosely(glob).startswith(loosely(UPSTREAM_PREFIX))]
        return [glob for glob in for_skills if not any(matches(skill_id, glob) for skill_id in skill_ids)]

    def _names_of(self, caller: Caller) -> set[str]:
        """A group may hold other groups."""
        names = _normalised(caller.known_as)
        while more := {group for group, members in self._groups.items() if members & names} - names:
            names |= more
        return names


class Access:
    """Reads the config file again whenever it has changed. While it is broken, the last good rules hold."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = threading.Lock()
        self._stamp = stamp(file)
        self._table = config_file.read(file).access or AccessTable()
        self._rules = Rules(self._table)

    @property
    def rules(self) -> Rules:
        """Returns the same object until the table changes."""
        with self._lock:
            if (current := stamp(self._file)) != self._stamp:
                self._stamp = current
                self._reload()
            return self._rules

    def _reload(self) -> None:
        try:
            config = config_file.read(self._file)
            settings_in(config, self._file)  # A misspelt heading, such as [acess], shows only as an unknown key.
            if self._table.only and config.access is None:  # An editor may be half-way through saving it.
                raise SettingsError(f"{self._file} has no [access] now. To drop all rules, leave that heading there.")
        except SettingsError as error:
            if self._table != AccessTable():
                logger.error("The last good [access] rules hold until this is mended: %s", error)
            return
        if (table := config.access or AccessTable()) != self._table:
            self._table, self._rules = table, Rules(table)


def _normalised(names: frozenset[str] | tuple[str, ...]) -> set[str]:
    return set(map(_normal, names))


def _normal(name: str) -> str:
    """An e-mail address is the same in any case, but a subject is not. Keycloak starts a group's name with a slash."""
    name = name.strip().removeprefix("/")
    return name.lower() if "@" in name and name.isascii() else name
