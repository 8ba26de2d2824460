"""Keeps the requests in the database, so that a decision that is made in one process holds in all."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.skill import Json
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.requests import Request
from skill_mcp_server.permissions.rights import RIGHTS_BY_KEY
from skill_mcp_server.permissions.skill_tables import Grantee
from skill_mcp_server.state.database.connection import Database, DatabaseError
from skill_mcp_server.state.vault import Vault

_LISTS_OF_RIGHTS = ("rights", "carried_over", "held")
_RECENT = "SELECT body FROM requests WHERE made_at > :oldest"


class Requests:
    """Reads and changes the requests of the last day."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault

    def all(self) -> list[Request]:
        """Returns the requests, oldest first."""
        return self._read(f"{_RECENT} ORDER BY made_at")

    def find(self, request_id: str) -> Request | None:
        return next(iter(self._read(f"{_RECENT} AND id = :id", id=request_id)), None)

    def for_next_call(self, caller: Caller) -> list[Request]:
        return self._read(f"{_RECENT} AND caller = :caller AND is_for_next_call = 1", caller=caller.id)

    @contextmanager
    def editing(self) -> Iterator[dict[str, Request]]:
        """Takes the lock and yields the requests by id. They are saved as the block leaves them."""
        with self._database.locked():
            before = {request.id: request for request in self.all()}
            requests = dict(before)
            yield requests
            for request_id in before.keys() | requests.keys():
                if before.get(request_id) != requests.get(request_id):
                    self._database.execute("DELETE FROM requests WHERE id = :id", {"id": request_id})
                    if request_id in requests:
                        self._insert(requests[request_id])

    def drop_expired(self) -> None:
        """Deletes them, because one may hold a key that was never used."""
        values = {"oldest": time.time() - limits.REQUEST_SECONDS}
        with suppress(DatabaseError):
            if self._database.rows("SELECT id FROM requests WHERE made_at <= :oldest LIMIT 1", values):
                self._database.execute("DELETE FROM requests WHERE made_at <= :oldest", values)

    def _read(self, sql: str, **values: str) -> list[Request]:
        rows = self._database.rows(sql, {"oldest": time.time() - limits.REQUEST_SECONDS, **values})
        return [self._from_json(json.loads(row.body)) for row in rows]

    def _insert(self, request: Request) -> None:
        stored: Json = vars(request) | {"config": str(request.config)}
        for name in _LISTS_OF_RIGHTS:
            stored[name] = [[right.key, right.value] for right in stored[name]]
        stored["values"] = {name: self._vault.seal(value, purpose=name) for name, value in request.values.items()}
        row = {"caller": request.caller_id, "next": int(request.is_for_next_call), "body": json.dumps(stored)}
        self._database.execute("INSERT INTO requests VALUES (:id, :made_at, :caller, :next, :body)", stored | row)

    def _from_json(self, stored: Json) -> Request:
        opened = {name: self._vault.open(sealed, purpose=name) for name, sealed in stored["values"].items()}
        converted: Json = {
            "sessions": tuple(stored["sessions"]),
            "config": Path(stored["config"]),
            "grantees": tuple(Grantee(*fields) for fields in stored["grantees"]),
            "values": {name: value for name, value in opened.items() if value},
        }
        for name in _LISTS_OF_RIGHTS:
            converted[name] = tuple(RIGHTS_BY_KEY[key](value) for key, value in stored[name])
        return Request(**stored | converted)


class AllowedOnce:
    """Holds the requests that were allowed for one call. The calls that are nested in it share them."""

    def __init__(self, requests: Requests, caller: Caller, *, config: Path) -> None:
        self.taken: list[Request] = []
        self._requests = requests
        self._caller = caller
        self._config = config

    def take(self, grantees: Sequence[Grantee]) -> list[Request]:
        """Uses up what was allowed for the next call of these skills, and returns all that this call has taken."""
        with suppress(DatabaseError):  # What cannot be marked as used is not allowed.
            if self._allowed_for(grantees):
                with self._requests.editing() as requests:
                    ours = self._allowed_for(grantees)
                    for request in ours:
                        requests[request.id] = replace(request, is_used=True, values={})
                self.taken += ours
        return self.taken

    def _allowed_for(self, grantees: Sequence[Grantee]) -> list[Request]:
        requests = self._requests.for_next_call(self._caller)
        return [each for each in requests if each.is_for(self._config) and set(each.grantees) <= set(grantees)]
