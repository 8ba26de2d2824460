"""Writes records from a thread of its own, so that no call waits for the database or fails with it."""

import logging
import threading
from collections import defaultdict, deque

from skill_mcp_server.state.database.connection import Database, DatabaseError, Values

logger = logging.getLogger(__name__)

_MOST_WAITING_ROWS = 200_000
_BATCH_SECONDS = 0.5
_CLOSING_SECONDS = 8


class Batches:
    """Keeps rows in memory until they have been written."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[tuple[str, Values]] = deque()
        self._has_rows = threading.Event()
        self._closing = threading.Event()
        self._writing = threading.Lock()
        self._starting = threading.Lock()
        self._writer: threading.Thread | None = None
        self._dropped = 0
        self._last_failure = ""

    def add(self, sql: str, row: Values) -> None:
        """Queues a row for an insert, and returns at once."""
        if len(self._waiting) >= _MOST_WAITING_ROWS:
            self._dropped += 1
            return
        self._waiting.append((sql, row))
        if not self._has_rows.is_set():
            self._has_rows.set()
            with self._starting:
                if self._writer is None:
                    self._writer = threading.Thread(target=self._keep_writing, name="records", daemon=True)
                    self._writer.start()

    def flush(self) -> None:
        """Writes all that waits. If that fails, it goes on waiting."""
        with self._writing:
            batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
            try:
                self._write(batch)
            except DatabaseError as error:
                self._waiting.extendleft(reversed(batch))
                self._has_rows.set()
                if str(error) != self._last_failure:
                    logger.warning("%s They are kept in memory, and tried again.", error)
                self._last_failure = str(error)
            else:
                self._last_failure = ""
                self._report_losses()

    def close(self) -> None:
        self._closing.set()
        self._has_rows.set()
        if self._writer:
            self._writer.join(_CLOSING_SECONDS)
        self._dropped += len(self._waiting)
        self._report_losses()

    def _keep_writing(self) -> None:
        is_last_chance = False
        while not is_last_chance:
            self._has_rows.wait()
            self._closing.wait(_BATCH_SECONDS)
            self._has_rows.clear()
            is_last_chance = self._closing.is_set()
            self.flush()

    def _write(self, batch: list[tuple[str, Values]]) -> None:
        rows_by_sql = defaultdict(list)
        for sql, row in batch:
            rows_by_sql[sql].append(row)
        if batch:
            with self._database.transaction():
                for sql, rows in rows_by_sql.items():
                    self._database.execute(sql, *rows)

    def _report_losses(self) -> None:
        if self._dropped:
            logger.error("%d records could not be written, and are lost.", self._dropped)
            self._dropped = 0
