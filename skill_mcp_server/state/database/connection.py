"""Runs SQL on the database. Nothing is imported or connected until the first statement."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import inode_of
from skill_mcp_server.core.text import encodable, shorten, without_credentials
from skill_mcp_server.state.database.sqlite_file import is_blank, path_in

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

Values = Mapping[str, Any]

# A database that does not answer at all would make every caller wait, so after a slow failure the next ones are quick.
_SLOW_FAILURE_SECONDS = 2.5
_REST_SECONDS = 5
_MOST_CAUSE_CHARS = 300


class DatabaseError(Error):
    """The database cannot be used just now."""

    for_a_caller = "The server's database cannot be used just now. Try again later."
    """A remote caller gets this message instead, which does not say where the database is."""

    def __init__(self, cause: str, *, place: str) -> None:
        super().__init__(f"The records in {place} cannot be used: {cause.rstrip('.')}.")


class Database:
    """Is `--database`, or else a file in the state folder. Its methods block, so call them in a thread."""

    def __init__(self, settings: Settings) -> None:
        self._url = settings.database
        self._file = path_in(settings.state_dir)
        self.place = without_credentials(self._url).partition("?")[0] if self._url else str(self._file)
        self._engine: Engine | None = None
        self._inode: int | None = None
        self._opening = threading.Lock()
        self._current = threading.local()
        self._rests_until = 0.0

    def rows(self, sql: str, values: Values | None = None) -> Sequence[Any]:
        """Returns the rows of a query, as named tuples. Reading does not make a file that is not there yet."""
        if not self._url and is_blank(self._file):
            return []
        with self.transaction() as connection:
            return connection.execute(_statement(sql), _storable(values or {})).all()

    def execute(self, sql: str, *rows: Values) -> None:
        """Runs a statement once for each of the rows of values."""
        with self.transaction() as connection:
            connection.execute(_statement(sql), [_storable(row) for row in rows] or None)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Is a transaction that every other of its kind waits for, in whichever process."""
        with self.transaction():
            self.execute("UPDATE turns SET taken = taken + 1")
            yield

    @contextmanager
    def transaction(self) -> Iterator["Connection"]:
        """Commits at the end of the block. One that starts inside another, in the same thread, is part of that."""
        if connection := getattr(self._current, "connection", None):
            yield connection
            return
        # Importing SQLAlchemy takes 200 ms.
        from sqlalchemy.exc import SQLAlchemyError  # noqa: PLC0415

        began = time.monotonic()
        if began < self._rests_until:
            raise DatabaseError("it does not answer", place=self.place)
        try:
            with self._opened().begin() as self._current.connection:
                yield self._current.connection
        except SQLAlchemyError as error:
            if self._url and time.monotonic() - began > _SLOW_FAILURE_SECONDS:
                self._rests_until = time.monotonic() + _REST_SECONDS
            cause = shorten(str(getattr(error, "orig", None) or error), _MOST_CAUSE_CHARS)
            raise DatabaseError(cause, place=self.place) from None
        finally:
            self._current.connection = None

    def close(self) -> None:
        if self._engine:
            self._engine.dispose()

    def _opened(self) -> "Engine":
        # This imports SQLAlchemy.
        from skill_mcp_server.state.database.engines import open_engine  # noqa: PLC0415

        with self._opening:
            # A file that was deleted or replaced would otherwise go on taking records.
            if self._engine is None or (not self._url and inode_of(self._file) != self._inode):
                self.close()
                try:
                    self._engine = open_engine(self._url or self._file)
                except (Error, OSError) as error:
                    raise DatabaseError(str(error), place=self.place) from None
                self._inode = inode_of(self._file)
            return self._engine


def _statement(sql: str) -> Any:
    from sqlalchemy import text  # noqa: PLC0415

    return text(sql)


def _storable(values: Values) -> dict[str, Any]:
    """One text that the database refuses would hold back all the records that wait with it."""
    return {
        name: encodable(value).replace("\0", "\ufffd") if isinstance(value, str) else value
        for name, value in values.items()
    }
