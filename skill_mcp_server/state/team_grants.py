"""Keeps the rights that were allowed on a team's requests, and each caller's own keys. Values are encrypted."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

from skill_mcp_server.permissions.origins import without_ref
from skill_mcp_server.permissions.rights import RIGHTS_BY_KEY, Right, Variable
from skill_mcp_server.permissions.skill_tables import Grantee
from skill_mcp_server.permissions.stored import StoredRights
from skill_mcp_server.state.database.connection import Database
from skill_mcp_server.state.vault import Vault

logger = logging.getLogger(__name__)

_SAVE_RIGHT = """
    INSERT INTO grants VALUES (:origin, :skill, :kind, :value, :sealed)
    ON CONFLICT (origin, skill, kind, value) DO UPDATE SET sealed = coalesce(excluded.sealed, grants.sealed)
"""
_DELETE_RIGHT = "DELETE FROM grants WHERE origin = :origin AND skill = :skill AND kind = :kind AND value = :value"
_CHANGE_VALUE = """
    UPDATE grants SET sealed = :sealed WHERE origin = :origin AND skill = :skill AND kind = :kind AND value = :value
"""
_SAVE_KEY = """
    INSERT INTO personal_keys VALUES (:caller, :origin, :name, :sealed)
    ON CONFLICT (caller, origin, name) DO UPDATE SET sealed = excluded.sealed
"""
_DELETE_KEY = "DELETE FROM personal_keys WHERE caller = :caller AND origin = :origin AND name = :name"


class TeamGrants:
    """Is what `Grants` reads beside the config file. All goes by a skill's origin, never by its name alone."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault
        self._has_warned = False

    def rights(self) -> dict[tuple[str, str], StoredRights]:
        """Returns them by the skill's id and its origin."""
        found: dict[tuple[str, str], StoredRights] = defaultdict(lambda: StoredRights([], {}))
        for row in self._database.rows("SELECT * FROM grants ORDER BY skill, kind, value"):
            stored = found[row.skill, row.origin]
            stored.rights.append(RIGHTS_BY_KEY[row.kind](row.value))
            if row.sealed and (value := self._opened(row.sealed, row.origin, row.value)):
                stored.values[row.value] = value
        return dict(found)

    def add(self, skill: Grantee, rights: Iterable[Right], *, values: Mapping[str, str]) -> None:
        origin = without_ref(skill.origin)
        for right in rights:
            sealed = None
            if isinstance(right, Variable) and right.value in values:
                sealed = self._vault.seal(values[right.value], purpose=repr((origin, right.value)))
            row = {"origin": origin, "skill": skill.id, "kind": right.key, "value": right.value, "sealed": sealed}
            self._database.execute(_SAVE_RIGHT, row)

    def change_value(self, skill_id: str, origin: str, name: str, value: str) -> None:
        """Replaces the value of a granted variable. One that has just been revoked stays so."""
        sealed = self._vault.seal(value, purpose=repr((origin, name)))
        row = {"origin": origin, "skill": skill_id, "kind": Variable.key, "value": name, "sealed": sealed}
        self._database.execute(_CHANGE_VALUE, row)

    def revoke(self, skill_id: str, origin: str, rights: Iterable[Right]) -> None:
        with self._database.transaction():
            for right in rights:
                row = {"origin": origin, "skill": skill_id, "kind": right.key, "value": right.value}
                self._database.execute(_DELETE_RIGHT, row)

    def keys_of(self, caller_id: str) -> dict[tuple[str, str], str]:
        """Returns the caller's own keys, by the skill's origin and the variable's name."""
        keys = {}
        for row in self._database.rows("SELECT * FROM personal_keys WHERE caller = :caller", {"caller": caller_id}):
            if value := self._opened(row.sealed, caller_id, row.origin, row.name):
                keys[row.origin, row.name] = value
        return keys

    def set_key(self, caller_id: str, origin: str, name: str, value: str) -> None:
        """An empty value deletes the key."""
        sealed = self._vault.seal(value, purpose=repr((caller_id, origin, name)))
        row = {"caller": caller_id, "origin": origin, "name": name, "sealed": sealed}
        self._database.execute(_SAVE_KEY if value else _DELETE_KEY, row)

    def _opened(self, sealed: str, *row: str) -> str | None:
        value = self._vault.open(sealed, purpose=repr(row))
        if value is None and not self._has_warned:
            self._has_warned = True
            logger.error("A stored key cannot be decrypted. All replicas need the same `keys` in their state folder.")
        return value
