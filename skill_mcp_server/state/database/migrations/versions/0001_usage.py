"""Makes the tables of usage and outcome reports. A file of version 0.1 has them already."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "calls",
        Column("at", Double),
        Column("skill", Text),
        Column("version", Text),
        Column("tool", Text),
        Column("route", Text),
        Column("outcome", Text),
        Column("seconds", Double),
        Column("only_reads", Integer),
        if_not_exists=True,
    )
    op.create_index("calls_by_skill", "calls", ["skill", "version"], if_not_exists=True)
    op.create_table(
        "reports",
        Column("at", Double),
        Column("skill", Text),
        Column("version", Text),
        Column("origin", Text),
        Column("caller", Text),
        Column("outcome", Text),
        Column("note", Text),
        if_not_exists=True,
    )
    op.create_index("reports_by_caller", "reports", ["caller", "origin"], if_not_exists=True)
