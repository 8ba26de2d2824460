"""Defines what `Grants` needs of the database, which lies in a layer above it."""

from typing import NamedTuple, Protocol

from skill_mcp_server.permissions.rights import Right


class StoredRights(NamedTuple):
    """Holds one skill's rights, and the values of its variables."""

    rights: list[Right]
    values: dict[str, str]


class GrantStore(Protocol):
    """Raises an `Error` while it cannot be read."""

    def rights(self) -> dict[tuple[str, str], StoredRights]: ...

    def keys_of(self, caller_id: str) -> dict[tuple[str, str], str]: ...
