"""Keeps the requests in one file, so that a decision that is made in one process holds in all."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder, write_atomically
from skill_mcp_server.core.skill import Json
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.requests import Request
from skill_mcp_server.permissions.rights import RIGHTS_BY_KEY
from skill_mcp_server.permissions.skill_tables import Grantee

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_LISTS_OF_RIGHTS = ("rights", "carried_over", "held")


class Requests:
    """Reads and changes the requests of the last day."""

    def __init__(self, state_dir: Path) -> None:
        self._path = state_dir / "requests.json"
        self._parsed: tuple[bytes, list[Request]] = (b"", [])

    def all(self) -> list[Request]:
        """Returns the requests, oldest first. A file that cannot be read has none, so it allows nothing."""
        try:
            return self._read()
        except (Error, OSError):
            return []

    def find(self, request_id: str) -> Request | None:
        return next((request for request in self.all() if request.id == request_id), None)

    @contextmanager
    def editing(self) -> Iterator[dict[str, Request]]:
        """Locks the file and yields the requests by id. They are saved as the block leaves them."""
        # Importing filelock takes 15 ms, and most sessions ask nothing.
        from filelock import FileLock  # noqa: PLC0415

        with FileLock(own_folder(self._path.parent / "locks", "--state-dir") / "requests"):
            requests = {request.id: request for request in self._read()}
            yield requests
            document = {"version": FORMAT_VERSION, "requests": [_as_json(each) for each in requests.values()]}
            write_atomically(self._path, json.dumps(document).encode())

    def drop_expired(self) -> None:
        """Rewrites the file without the requests that have expired, because one may hold a key that was never used."""
        if len(self.all()) < len(self._parsed[1]):
            with suppress(Error, OSError), self.editing():
                pass

    def _read(self) -> list[Request]:
        try:
            data = self._path.read_bytes()
        except FileNotFoundError:
            return []
        # Every run looks here. File times are too coarse to tell two quick changes apart, so the bytes are compared.
        known_data, requests = self._parsed
        if data != known_data:
            requests = self._parse(data)
            self._parsed = data, requests
        oldest = time.time() - limits.REQUEST_SECONDS
        return [request for request in requests if request.made_at > oldest]

    def _parse(self, data: bytes) -> list[Request]:
        try:
            document = json.loads(data)
            if document["version"] != FORMAT_VERSION:
                version = document["version"]
                raise Error(f"{self._path} has format version {version}, but this release reads {FORMAT_VERSION}.")
            return [_from_json(each) for each in document["requests"]]
        except (ValueError, KeyError, TypeError):
            logger.warning("%s is damaged, so its requests are dropped. Skills will ask again.", self._path)
            return []


class AllowedOnce:
    """Holds the requests that were allowed for one call. The calls that are nested in it share them."""

    def __init__(self, requests: Requests, caller: Caller, *, config: Path) -> None:
        self.taken: list[Request] = []
        self._requests = requests
        self._asked_by = (caller.id, config)

    def take(self, grantees: Sequence[Grantee]) -> list[Request]:
        """Uses up what was allowed for the next call of these skills, and returns all that this call has taken."""

        def is_ours(request: Request) -> bool:
            is_for_them = set(request.grantees) <= set(grantees)
            return request.is_for_next_call and (request.caller_id, request.config) == self._asked_by and is_for_them

        if any(map(is_ours, self._requests.all())):
            with self._requests.editing() as requests:
                ours = [request for request in requests.values() if is_ours(request)]
                for request in ours:
                    requests[request.id] = replace(request, is_used=True, values={})
            self.taken += ours
        return self.taken


def _as_json(request: Request) -> Json:
    stored: Json = vars(request) | {"config": str(request.config)}
    for name in _LISTS_OF_RIGHTS:
        stored[name] = [[right.key, right.value] for right in stored[name]]
    return stored


def _from_json(stored: Json) -> Request:
    converted: Json = {
        "sessions": tuple(stored["sessions"]),
        "config": Path(stored["config"]),
        "grantees": tuple(Grantee(*fields) for fields in stored["grantees"]),
    }
    for name in _LISTS_OF_RIGHTS:
        converted[name] = tuple(RIGHTS_BY_KEY[key](value) for key, value in stored[name])
    return Request(**stored | converted)
