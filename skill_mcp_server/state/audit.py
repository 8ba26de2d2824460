"""Keeps the audit log: who did what, and with what outcome. It never holds an argument or a secret."""

import math
import sys
import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.rights import Host, ReadFolder, Right, WriteFolder
from skill_mcp_server.state.database.batches import Batches
from skill_mcp_server.state.database.connection import Database

Kind = Literal["call", "refusal", "sign-in", "grant", "key", "token", "library"]


class Event(NamedTuple):
    """Is one line of the log, in the order of the table's columns."""

    at: float
    caller: str
    caller_id: str
    event: Kind
    tool: str = ""
    skill: str = ""
    version: str = ""
    script: str = ""
    """The script or the function that was run, as the skill spells it."""
    outcome: str = ""
    detail: str = ""


_INSERT = f"INSERT INTO audit VALUES ({', '.join(f':{name}' for name in Event._fields)})"
_SELECT = """
    SELECT * FROM audit
    WHERE at >= :since AND at < :before
        AND (:caller = '' OR lower(caller) = lower(:caller) OR caller_id = :caller) AND :skill IN ('', skill)
    ORDER BY at DESC LIMIT :most
"""


class Audit:
    """Adds to the log and reads it. Adding never fails: while the database is down, events wait in memory."""

    def __init__(self, database: Database, batches: Batches) -> None:
        self._database = database
        self._batches = batches

    def record(self, caller: Caller, event: Kind, **fields: str) -> None:
        """Queues the event, and returns at once."""
        self._batches.add(_INSERT, Event(time.time(), caller.name, caller.id, event, **fields)._asdict())

    def record_now(self, caller: Caller, event: Kind, **fields: str) -> None:
        """Writes the event before it returns, so that a decision's record lasts as the decision does."""
        self.record(caller, event, **fields)
        self.flush()

    def flush(self) -> None:
        self._batches.flush()

    def newest(
        self, most: int, *, since: float = 0, before: float = math.inf, caller: str = "", skill: str = ""
    ) -> list[Event]:
        """Returns the newest first."""
        self.flush()
        values = {"most": most, "since": since, "before": before, "caller": caller, "skill": skill}
        return [Event(*row) for row in self._database.rows(_SELECT, values)]

    def page(self, length: int, *, before: float, caller: str, skill: str) -> list[Event]:
        """Returns about `length` events, the newest first. The next page is the one `before` the last one's time.

        A coarse clock gives many events one time, so a page grows to hold all that share its last.
        """
        events = self.newest(length, before=before, caller=caller, skill=skill)
        if len(events) < length:
            return events
        return self.newest(sys.maxsize, since=events[-1].at, before=before, caller=caller, skill=skill)


def rights_in_brief(rights: Iterable[Right]) -> str:
    return ", ".join(f"{right.flag.removeprefix('--')} {right.value}".strip() for right in rights)


def refused_in_brief(rights: Iterable[Right]) -> str:
    """Leaves out hosts and folders, which may come from a call's arguments."""
    places = Host | ReadFolder | WriteFolder
    return rights_in_brief(type(right)() if isinstance(right, places) else right for right in rights)
