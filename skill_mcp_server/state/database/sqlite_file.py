"""Finds and creates the SQLite file."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from skill_mcp_server.core.errors import Error

FORMAT_VERSION = 1
"""This is SQLite's `user_version`. It changes only if an earlier release could no longer use the file."""


def path_in(state_dir: Path) -> Path:
    return state_dir / "usage.sqlite3"


def is_blank(path: Path) -> bool:
    return not os.path.exists(path) or os.path.getsize(path) == 0


def check_version(version: object) -> None:
    if version != FORMAT_VERSION:
        raise Error(f"it has format version {version}, but this release reads {FORMAT_VERSION}. Upgrade")


def create(path: Path) -> None:
    """Creates a database without tables, which only the user can read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # It is set up under another name, because servers that set up one file together fail on each other's locks.
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    os.close(descriptor)
    try:
        with closing(sqlite3.connect(draft)) as connection:
            # With a write-ahead log, readers never wait for a writer.
            connection.executescript(f"PRAGMA user_version = {FORMAT_VERSION}; PRAGMA journal_mode = WAL")
        try:
            os.link(draft, path)
        except OSError:  # Another server was quicker, or the file is empty, or there are no links here.
            if is_blank(path):
                os.replace(draft, path)
    except sqlite3.Error as error:
        raise Error(str(error)) from None
    finally:
        Path(draft).unlink(missing_ok=True)
