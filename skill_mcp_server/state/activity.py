"""Reads from the usage records what has happened lately."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import NamedTuple

from skill_mcp_server.state.database.connection import Database

DAYS = 30

_MOST_ROWS = 15
_FAILED = "outcome IN ('failed', 'refused')"
# The databases disagree about time zones, so they count by the quarter hour, at one of which every zone's day starts.
_QUARTER_SECONDS = 900
_BY_QUARTER = f"""
    SELECT min(at), count(*), count(*) FILTER (WHERE {_FAILED})
    FROM calls WHERE at >= :since GROUP BY round(at / {_QUARTER_SECONDS} - 0.5)
"""
_BY_SKILL = f"""
    SELECT skill, count(*) AS calls, count(*) FILTER (WHERE {_FAILED})
    FROM calls WHERE at >= :since AND skill IS NOT NULL GROUP BY skill ORDER BY calls DESC, skill LIMIT :most
"""
_BY_CALLER = f"""
    SELECT caller, count(*) AS calls, count(*) FILTER (WHERE {_FAILED})
    FROM audit WHERE at >= :since AND tool != '' GROUP BY caller ORDER BY calls DESC, caller LIMIT :most
"""
_FAILURES = f"SELECT at, skill, tool FROM calls WHERE at >= :since AND {_FAILED} ORDER BY at DESC LIMIT :most"
_LESSONS = "SELECT at, skill, outcome, note FROM reports WHERE note != '' ORDER BY at DESC LIMIT :most"


class Tally(NamedTuple):
    """Counts the calls of one day, one skill or one caller."""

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
    callers: list[Tally] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    lessons: list[Lesson] = field(default_factory=list)


def activity_in(database: Database) -> Activity:
    first_day = date.today() - timedelta(days=DAYS - 1)
    parameters = {"since": datetime.combine(first_day, datetime.min.time()).timestamp(), "most": _MOST_ROWS}
    calls: Counter[date] = Counter()
    failures: Counter[date] = Counter()
    for at, number, failed in database.rows(_BY_QUARTER, parameters):
        calls[date.fromtimestamp(at)] += number
        failures[date.fromtimestamp(at)] += failed
    days = [first_day + timedelta(days=offset) for offset in range(DAYS)]
    return Activity(
        days=[Tally(day.isoformat(), calls[day], failures[day]) for day in days],
        skills=[Tally(*row) for row in database.rows(_BY_SKILL, parameters)],
        callers=[Tally(*row) for row in database.rows(_BY_CALLER, parameters)],
        failures=[Failure(*row) for row in database.rows(_FAILURES, parameters)],
        lessons=[Lesson(*row) for row in database.rows(_LESSONS, parameters)],
    )
