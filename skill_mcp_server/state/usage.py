"""Keeps usage records and outcome reports in SQLite.

Several servers write at once, and none of it may fail a call.
"""

import logging
import os
import queue
import sqlite3
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.origins import without_ref

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
BUSY_SECONDS = 2.0
"""How long to wait for another server's lock on the database."""

_SCHEMA = (
    "CREATE TABLE calls"
    " (at REAL, skill TEXT, version TEXT, tool TEXT, route TEXT, outcome TEXT, seconds REAL, only_reads INTEGER)",
    "CREATE INDEX calls_by_skill ON calls (skill, version)",
    "CREATE TABLE reports (at REAL, skill TEXT, version TEXT, origin TEXT, caller TEXT, outcome TEXT, note TEXT)",
    "CREATE INDEX reports_by_caller ON reports (caller, origin)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "PRAGMA journal_mode = WAL",  # Readers then never wait for a writer.
)
_INSERT_CALL = "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
_INSERT_REPORT = "INSERT INTO reports VALUES (:at, :skill, :version, :origin, :caller, :outcome, :note)"
# Notes that differ only in case or in their final punctuation count as one.
_SELECT_LESSONS = """
    SELECT note, max(at) AS latest FROM reports
    WHERE caller = :caller AND origin IN (:origin, :with_ref) AND note != ''
    GROUP BY rtrim(lower(note), '.! ') ORDER BY latest DESC LIMIT :most
"""
_MOST_WAITING_ROWS = 100_000
_BATCH_SECONDS = 0.5
_MOST_LESSONS = 5
_MOST_MESSAGES = 50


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


class _CallRow(NamedTuple):
    """A row of the table `calls`, in the order of its columns."""

    at: float
    skill: str | None
    version: str | None
    tool: str
    route: str
    outcome: str
    seconds: float
    only_reads: bool


def database_in(state_dir: Path) -> Path:
    return state_dir / "usage.sqlite3"


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    """Opens the database, creating it if need be, and commits at the end. Any failure is raised as an `Error`."""
    try:
        if _is_blank(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            _create(path)
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as connection, connection:
            [version] = connection.execute("PRAGMA user_version").fetchone()
            if version != FORMAT_VERSION:
                raise Error(f"{path} has format version {version}, but this release reads {FORMAT_VERSION}. Upgrade.")
            yield connection
    except (sqlite3.Error, OSError) as error:
        raise Error(f"The usage records in {path} cannot be used: {error}.") from None


class Usage:
    """Records calls in batches from a thread of its own, and stores and recalls what callers report."""

    def __init__(self, state_dir: Path, *, enabled: bool) -> None:
        self._path = database_in(state_dir)
        self._enabled = enabled
        # None in the queue only wakes the writer, so that it sees that it is closing.
        self._waiting: queue.Queue[_CallRow | None] = queue.Queue(_MOST_WAITING_ROWS)
        self._closing = threading.Event()
        self._writer: threading.Thread | None = None
        self._messages: deque[tuple[float, str]] = deque(maxlen=_MOST_MESSAGES)

    def record(self, use: Use) -> None:
        """Queues a call to be written, and returns at once."""
        if not self._enabled:
            return
        if self._writer is None:
            self._writer = threading.Thread(target=self._write_batches, name="usage", daemon=True)
            self._writer.start()
        skill_id = None
        version = None
        if use.skill:
            skill_id = use.skill.id
            version = use.skill.meta.version
        row = _CallRow(
            at=time.time(),
            skill=skill_id,
            version=version,
            tool=use.tool,
            route=use.route,
            outcome=use.outcome,
            seconds=use.seconds,
            only_reads=use.only_reads,
        )
        if use.message:
            self._messages.append((row.at, use.message))
        with suppress(queue.Full):
            self._waiting.put_nowait(row)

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
        with connected(self._path) as connection:
            connection.execute(_INSERT_REPORT, row)

    def lessons(self, skill: Skill, caller: str) -> list[str]:
        """Returns the caller's own latest notes on the skill, each once."""
        parameters = {
            "caller": caller,
            "origin": digest(without_ref(skill.origin)),
            "with_ref": digest(skill.origin),  # Version 0.1 kept them apart for each git ref.
            "most": _MOST_LESSONS,
        }
        try:
            with connected(self._path) as connection:
                rows = connection.execute(_SELECT_LESSONS, parameters).fetchall()
        except Error:
            return []
        return [note for note, _latest in rows]

    def close(self) -> None:
        self._closing.set()
        if self._writer:
            with suppress(queue.Full):
                self._waiting.put_nowait(None)
            # The write in progress and the last one may each have to wait for a lock.
            self._writer.join(timeout=2 * BUSY_SECONDS + 1)

    def _write_batches(self) -> None:
        batch: list[_CallRow | None] = []
        last_failure = ""
        while batch or not self._closing.is_set() or not self._waiting.empty():
            if not batch:
                batch.append(self._waiting.get())
            is_last_chance = self._closing.wait(_BATCH_SECONDS)
            room = _MOST_WAITING_ROWS - len(batch)
            for _ in range(min(room, self._waiting.qsize())):
                batch.append(self._waiting.get())

            rows = [row for row in batch if row is not None]
            try:
                with connected(self._path) as connection:
                    connection.executemany(_INSERT_CALL, rows)
            except Error as error:
                if str(error) != last_failure:
                    logger.warning("%s They are kept in memory, and tried again.", error)
                last_failure = str(error)
                if is_last_chance:
                    return
            else:
                batch = []
                last_failure = ""


def _is_blank(path: Path) -> bool:
    return not path.exists() or path.stat().st_size == 0


def _create(path: Path) -> None:
    """Creates the database, which only the user can read."""
    # It is set up under another name, because servers that set up one file together fail on each other's locks.
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    os.close(descriptor)
    try:
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(";".join(_SCHEMA))
        try:
            os.link(draft, path)
        except OSError:  # Another server was quicker, or the file is empty, or there are no links here.
            if _is_blank(path):
                os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
