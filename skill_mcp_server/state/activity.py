"""Reads from the usage records what has happened lately."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.state.usage import connected

DAYS = 30

_MOST_ROWS = 15
_FAILED = "outcome IN ('failed', 'refused')"
_BY_DAY = f"""
    SELECT date(at, 'unixepoch', 'localtime') AS day, count(*), count(*) FILTER (WHERE {_FAILED})
    FROM calls WHERE at >= :since GROUP BY day
"""
_BY_SKILL = f"""
    SELECT skill, count(*) AS calls, count(*) FILTER (WHERE {_FAILED})
    FROM calls WHERE at >= :since AND skill NOT NULL GROUP BY skill ORDER BY calls DESC, skill LIMIT :most
"""
_FAILURES = f"SELECT at, skill, tool FROM calls WHERE at >= :since AND {_FAILED} ORDER BY at DESC LIMIT :most"
_LESSONS = "SELECT at, skill, outcome, note FROM reports WHERE note != '' ORDER BY at DESC LIMIT :most"


class Tally(NamedTuple):
    """Counts the calls of one day or one skill."""

    subject: str
    calls: int = 0
    failures: int = 0


class Failure(NamedTuple):
    """Is a call that failed. The records do not hold its message."""

    at: float
    skill: str | None
    tool: str


class Lesson(NamedTuple):
    """Is the note of an outcome report."""

    at: float
    skill: str
    outcome: str
    note: str


@dataclass(frozen=True, kw_only=True)
class Activity:
    """Holds the last `DAYS` days."""

    days: list[Tally] = field(default_factory=list)
    """There is one for each day, oldest first, with the date in ISO form as its subject."""
    skills: list[Tally] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    lessons: list[Lesson] = field(default_factory=list)


def activity_in(database: Path) -> Activity:
    if not database.exists():
        return Activity()
    first_day = date.today() - timedelta(days=DAYS - 1)
    parameters = {"since": datetime.combine(first_day, datetime.min.time()).timestamp(), "most": _MOST_ROWS}
    with connected(database) as connection:
        by_day = {row[0]: Tally(*row) for row in connection.execute(_BY_DAY, parameters)}
        days = [(first_day + timedelta(days=offset)).isoformat() for offset in range(DAYS)]
        return Activity(
            days=[by_day.get(day, Tally(day)) for day in days],
            skills=[Tally(*row) for row in connection.execute(_BY_SKILL, parameters)],
            failures=[Failure(*row) for row in connection.execute(_FAILURES, parameters)],
            lessons=[Lesson(*row) for row in connection.execute(_LESSONS, parameters)],
        )
