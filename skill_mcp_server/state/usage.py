"""Usage records and outcome reports, in SQLite. Several servers write at once, and none of it may fail a call."""

import logging
import os
import queue
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Skill

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_SCHEMA = (
    "CREATE TABLE calls"
    " (at REAL, skill TEXT, version TEXT, tool TEXT, route TEXT, outcome TEXT, seconds REAL, only_reads INTEGER)",
    "CREATE INDEX calls_by_skill ON calls (skill, version)",
    "CREATE TABLE reports (at REAL, skill TEXT, version TEXT, origin TEXT, caller TEXT, outcome TEXT, note TEXT)",
    "CREATE INDEX reports_by_caller ON reports (caller, origin)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "PRAGMA journal_mode = WAL",  # Readers then never wait for a writer.
)
_BACKLOG = 100_000
_BATCH_SECONDS = 0.5
BUSY_SECONDS = 2.0
_LESSONS = 5


class Use(NamedTuple):
    tool: str
    route: str
    outcome: str
    """ok, failed, cancelled, or refused for its arguments or by a hook."""
    seconds: float
    only_reads: bool
    skill: Skill | None


def database_in(state_dir: Path) -> Path:
    return state_dir / "usage.sqlite3"


@contextmanager
def connected(path: Path) -> Iterator[sqlite3.Connection]:
    """Commits at the end. Any failure is an `Error`."""
    try:
        if _is_blank(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            _create(path)
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as connection, connection:
            if (version := connection.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
                raise Error(f"{path} has format version {version}, but this release reads {FORMAT_VERSION}. Upgrade.")
            yield connection
    except (sqlite3.Error, OSError) as error:
        raise Error(f"The usage records in {path} cannot be used: {error}.") from None


class Usage:
    def __init__(self, state_dir: Path, *, enabled: bool) -> None:
        self._path = database_in(state_dir)
        self._enabled = enabled
        self._rows: queue.Queue[tuple[object, ...] | None] = queue.Queue(_BACKLOG)
        self._closing = threading.Event()
        self._writer: threading.Thread | None = None

    def record(self, use: Use) -> None:
        """Returns at once. Arguments are never recorded."""
        if not self._enabled:
            return
        if self._writer is None:
            self._writer = threading.Thread(target=self._write, name="usage", daemon=True)
            self._writer.start()
        skill = (use.skill.id, use.skill.meta.version) if use.skill else (None, None)
        with suppress(queue.Full):
            self._rows.put_nowait((time.time(), *skill, use.tool, use.route, use.outcome, use.seconds, use.only_reads))

    def report(self, skill: Skill, caller: str, outcome: str, note: str) -> None:
        row = time.time(), skill.id, skill.meta.version, digest(skill.origin), caller, outcome, note
        with connected(self._path) as connection:
            connection.execute("INSERT INTO reports VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def lessons(self, skill: Skill, caller: str) -> list[str]:
        """The caller's own latest notes on the skill, each once."""
        query = """
            SELECT note, max(at) AS latest FROM reports WHERE caller = ? AND origin = ? AND note != ''
            GROUP BY rtrim(lower(note), '.! ') ORDER BY latest DESC LIMIT ?
        """
        with suppress(Error), connected(self._path) as connection:
            return [note for note, _ in connection.execute(query, (caller, digest(skill.origin), _LESSONS))]
        return []

    def close(self) -> None:
        self._closing.set()
        if self._writer:
            with suppress(queue.Full):
                self._rows.put_nowait(None)
            self._writer.join(2 * BUSY_SECONDS + 1)

    def _write(self) -> None:
        batch: list[tuple[object, ...] | None] = []
        failure = ""
        while batch or not self._closing.is_set() or not self._rows.empty():
            batch = batch or [self._rows.get()]
            last_chance = self._closing.wait(_BATCH_SECONDS)
            batch += [self._rows.get() for _ in range(min(self._rows.qsize(), _BACKLOG - len(batch)))]
            try:
                with connected(self._path) as connection:
                    connection.executemany("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?)", filter(None, batch))
                batch, failure = [], ""
            except Error as error:
                if failure != (failure := str(error)):
                    logger.warning("%s They are kept in memory, and tried again.", error)
                if last_chance:
                    return


def _is_blank(path: Path) -> bool:
    return not path.exists() or not path.stat().st_size


def _create(path: Path) -> None:
    """It appears whole, and private. Servers that set up one file together fail on each other's locks."""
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
