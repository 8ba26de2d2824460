"""Keeps usage records and outcome reports."""

import sqlite3
import time
from collections import Counter, deque
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.origins import without_ref
from skill_mcp_server.state.database.batches import Batches
from skill_mcp_server.state.database.connection import Database, DatabaseError
from skill_mcp_server.state.database.sqlite_file import check_version

_INSERTS = {
    "calls": "INSERT INTO calls VALUES (:at, :skill, :version, :tool, :route, :outcome, :seconds, :only_reads)",
    "reports": "INSERT INTO reports VALUES (:at, :skill, :version, :origin, :caller, :outcome, :note)",
}
_SELECT_NOTES = """
    SELECT note FROM reports WHERE caller = :caller AND origin IN (:origin, :with_ref) AND note != ''
    ORDER BY at DESC LIMIT 500
"""
_MOST_LESSONS = 5
_MOST_MESSAGES = 50
_IMPORTED_AT_ONCE = 10_000


class Use(NamedTuple):
    """Describes one tool call for the records, which never hold its arguments."""

    tool: str
    route: str
    outcome: str
    """ok, failed, cancelled, or refused for its arguments or by a hook."""
    seconds: float
    only_reads: bool
    skill: Skill | None
    message: str = ""
    """Why it failed. That can hold arguments, so it is kept only in memory."""


class Usage:
    """Records calls, and stores and recalls what callers report."""

    def __init__(self, database: Database, batches: Batches, *, enabled: bool) -> None:
        self._database = database
        self._batches = batches
        self._enabled = enabled
        self._messages: deque[tuple[float, str]] = deque(maxlen=_MOST_MESSAGES)

    def record(self, use: Use) -> None:
        """Queues a call to be written, and returns at once."""
        if not self._enabled:
            return
        now = time.time()
        row = {
            "at": now,
            "skill": use.skill.id if use.skill else None,
            "version": use.skill.meta.version if use.skill else None,
            "tool": use.tool,
            "route": use.route,
            "outcome": use.outcome,
            "seconds": use.seconds,
            "only_reads": int(use.only_reads),
        }
        if use.message:
            self._messages.append((now, use.message))
        self._batches.add(_INSERTS["calls"], row)

    def message_at(self, at: float) -> str:
        """Returns why the call that was recorded at that time failed, if it was a recent one of this process."""
        return dict(self._messages.copy()).get(at, "")

    def report(self, skill: Skill, caller: str, outcome: str, note: str) -> None:
        """Stores what a caller says about how a skill worked. Raises an `Error` if it cannot."""
        row = {
            "at": time.time(),
            "skill": skill.id,
            "version": skill.meta.version,
            "origin": digest(without_ref(skill.origin)),
            "caller": caller,
            "outcome": outcome,
            "note": note,
        }
        self._database.execute(_INSERTS["reports"], row)

    def lessons(self, skill: Skill, caller: str) -> list[str]:
        """Returns the caller's own latest notes on the skill, each once."""
        parameters = {
            "caller": caller,
            "origin": digest(without_ref(skill.origin)),
            "with_ref": digest(skill.origin),  # Version 0.1 kept them apart for each git ref.
        }
        try:
            rows = self._database.rows(_SELECT_NOTES, parameters)
        except DatabaseError:
            return []
        lessons: dict[str, str] = {}
        for row in rows:  # Notes that differ only in case or in their final punctuation count as one.
            lessons.setdefault(row.note.lower().rstrip(".! "), row.note)
        return list(lessons.values())[:_MOST_LESSONS]

    def import_file(self, path: Path) -> int:
        """Adds those calls and reports of a usage file that are not here yet, and returns how many there were."""
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as file, self._database.locked():
                check_version(*file.execute("PRAGMA user_version").fetchone())
                file.row_factory = sqlite3.Row
                return sum(self._import_table(file, table) for table in _INSERTS)
        except DatabaseError:
            raise
        except (sqlite3.Error, Error) as error:
            raise Error(f"{path} is not a usage file that can be read, so nothing was imported: {error}.") from None

    def _import_table(self, file: sqlite3.Connection, table: str) -> int:
        # Clocks are coarse, so rows that are alike are counted, and not merely looked for.
        known = Counter(tuple(row) for row in self._database.rows(f"SELECT at, skill, outcome FROM {table}"))
        added = 0
        cursor = file.execute(f"SELECT * FROM {table}")
        while rows := cursor.fetchmany(_IMPORTED_AT_ONCE):
            new = []
            for row in rows:
                key = (row["at"], row["skill"], row["outcome"])
                if known[key]:
                    known[key] -= 1
                else:
                    new.append(dict(row))
            if new:
                self._database.execute(_INSERTS[table], *new)
            added += len(new)
        return added
