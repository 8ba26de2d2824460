"""Makes the tables of the audit log, requests, grants, personal keys and sign-ins."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # Whoever has updated its one row holds the lock of `Database.locked`.
    turns = op.create_table("turns", Column("taken", Double, nullable=False))
    op.bulk_insert(turns, [{"taken": 0}])

    texts = ("caller", "caller_id", "event", "tool", "skill", "version", "script", "outcome", "detail")
    op.create_table("audit", Column("at", Double, nullable=False), *(Column(name, Text) for name in texts))
    op.create_index("audit_by_time", "audit", ["at"])

    op.create_table(
        "requests",
        Column("id", Text, primary_key=True),
        Column("made_at", Double, nullable=False),
        Column("caller", Text, nullable=False),
        Column("is_for_next_call", Integer, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "grants",
        *(Column(name, Text, primary_key=True) for name in ("origin", "skill", "kind", "value")),
        Column("sealed", Text),
    )
    op.create_table(
        "personal_keys",
        *(Column(name, Text, primary_key=True) for name in ("caller", "origin", "name")),
        Column("sealed", Text, nullable=False),
    )
    op.create_table(
        "sign_ins",
        Column("cookie_hash", Text, primary_key=True),
        Column("expires_at", Double, nullable=False),
        Column("body", Text, nullable=False),
    )
