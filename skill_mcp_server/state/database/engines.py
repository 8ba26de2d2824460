"""Connects to SQLite or PostgreSQL, and brings its tables up to date. Only this module tells the two apart."""

import threading
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, inspect, make_url, text

from skill_mcp_server.core.errors import Error
from skill_mcp_server.state.database import sqlite_file

REVISION = "0002"
"""This is the newest file in `migrations/versions`. Knowing it spares each start the 200 ms of importing Alembic."""
BUSY_SECONDS = 2.0
"""How long to wait for another server's lock on the SQLite file."""

_MIGRATIONS = Path(__file__).with_name("migrations")
_POSTGRES_OPTIONS = {"connect_timeout": "3", "tcp_user_timeout": "10000"}
_ANY_LOCK_NUMBER = 0x736B696C
# Alembic keeps the migration in progress in a global.
_MIGRATING = threading.Lock()


def open_engine(place: str | Path) -> Engine:
    engine = _sqlite(place) if isinstance(place, Path) else _postgres(place)
    try:
        with engine.begin() as connection:
            if engine.name == "sqlite":
                sqlite_file.check_version(connection.scalar(text("PRAGMA user_version")))
            if _revision_of(connection) != REVISION:
                _migrate(connection)
    except BaseException:
        engine.dispose()
        raise
    return engine


def _sqlite(path: Path) -> Engine:
    if sqlite_file.is_blank(path):
        sqlite_file.create(path)
    return create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": BUSY_SECONDS})


def _postgres(address: str) -> Engine:
    try:
        url = make_url(address).set(drivername="postgresql+psycopg")
        url = url.set(query=_POSTGRES_OPTIONS | dict(url.query))
        return create_engine(url, pool_pre_ping=True, pool_timeout=5)
    except ValueError:
        raise Error("its address is not valid. In a password, write signs such as @ and / with %") from None


def _revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision and revision > REVISION:
        raise Error(f"its tables are of revision {revision}, but this release reads {REVISION}. Upgrade")
    return revision


def _migrate(connection: Connection) -> None:
    """Of servers that start together, one migrates, and the others wait and then find nothing to do."""
    # Importing Alembic takes 200 ms.
    from alembic import command, config  # noqa: PLC0415

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    with _MIGRATING:
        if connection.engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            connection.execute(text("SELECT pg_advisory_xact_lock(:number)"), {"number": _ANY_LOCK_NUMBER})
        command.upgrade(settings, REVISION)
