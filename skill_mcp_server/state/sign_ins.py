"""Keeps the browsers that have signed in to a team's console, so that every replica knows them."""

import json
import secrets
import time
from typing import NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.identities import Identity
from skill_mcp_server.permissions.tokens import hash_of
from skill_mcp_server.state.database.connection import Database


class SignIn(NamedTuple):
    """Is one browser that has signed in. The database has only the hash of its cookie."""

    cookie: str
    identity: Identity
    notices: list[str]


class TeamSignIns:
    """Begins, finds and ends sign-ins. Its methods block."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, identity: Identity) -> SignIn:
        now = time.time()
        sign_in = SignIn(secrets.token_urlsafe(), identity, [])
        row = _row_of(sign_in) | {"expires_at": min(identity.expires_at, now + limits.SIGN_IN_SECONDS)}
        with self._database.transaction():
            self._database.execute("DELETE FROM sign_ins WHERE expires_at < :now", {"now": now})
            self._database.execute("INSERT INTO sign_ins VALUES (:cookie_hash, :expires_at, :body)", row)
        return sign_in

    def find(self, cookie: str) -> SignIn | None:
        query = "SELECT body FROM sign_ins WHERE cookie_hash = :cookie_hash AND expires_at > :now"
        for row in self._database.rows(query, {"cookie_hash": hash_of(cookie), "now": time.time()}):
            body = json.loads(row.body)
            caller = Caller(id=body["id"], name=body["name"], known_as=frozenset(body["known_as"]))
            return SignIn(cookie, Identity(caller, token_hash=body["token_hash"]), body["notices"])
        return None

    def save_notices(self, sign_in: SignIn) -> None:
        self._database.execute("UPDATE sign_ins SET body = :body WHERE cookie_hash = :cookie_hash", _row_of(sign_in))

    def end(self, cookie: str) -> None:
        self._database.execute("DELETE FROM sign_ins WHERE cookie_hash = :hash", {"hash": hash_of(cookie)})


def _row_of(sign_in: SignIn) -> dict[str, object]:
    caller = sign_in.identity.caller
    body = {
        "id": caller.id,
        "name": caller.name,
        "known_as": sorted(caller.known_as),
        "token_hash": sign_in.identity.token_hash,
        "notices": sign_in.notices,
    }
    return {"cookie_hash": hash_of(sign_in.cookie), "body": json.dumps(body)}
