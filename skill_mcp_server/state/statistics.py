"""Sums up the usage records by skill and version."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from skill_mcp_server.state.database.connection import Database

TREND_DAYS = 7

_TREND_SECONDS = TREND_DAYS * 24 * 3600
_FEWEST_TO_JUDGE = 3
_FAILING_SHARE = 0.5

# The columns of both queries are named after the fields of `Figures`.
# A skill that was run is judged by its runs, which its loads would dilute. A model's own code is counted apart.
_CALLS_QUERY = """
    WITH uses AS (
        SELECT *,
            CASE WHEN tool = 'run_skill_code' THEN 'model code' WHEN only_reads = 1 THEN 'load' ELSE 'run' END AS kind
        FROM calls
        WHERE skill IS NOT NULL AND outcome != 'refused' AND tool != 'report_skill_outcome'
    ), ranked AS (
        SELECT *,
            cume_dist() OVER (PARTITION BY skill, version ORDER BY seconds) AS quantile,
            count(*) FILTER (WHERE kind != 'load') OVER (PARTITION BY skill, version) AS runs
        FROM uses
    ), judged AS (
        SELECT *, kind = 'run' OR (kind = 'load' AND runs = 0) AS is_judged
        FROM ranked
    )
    SELECT skill, version,
        count(*) AS uses,
        count(*) FILTER (WHERE is_judged AND outcome = 'ok') AS succeeded,
        count(*) FILTER (WHERE is_judged AND outcome = 'failed') AS failed,
        count(*) FILTER (WHERE kind = 'model code' AND outcome = 'ok') AS code_succeeded,
        count(*) FILTER (WHERE kind = 'model code' AND outcome = 'failed') AS code_failed,
        min(seconds) FILTER (WHERE quantile >= 0.5) AS median_seconds,
        min(seconds) FILTER (WHERE quantile >= 0.95) AS p95_seconds,
        count(*) FILTER (WHERE at >= :recent_start) AS recent_uses,
        count(*) FILTER (WHERE at >= :earlier_start AND at < :recent_start) AS earlier_uses,
        max(at) AS last_used
    FROM judged
    GROUP BY skill, version
"""
_REPORTS_QUERY = """
    SELECT skill, version,
        count(*) AS reports,
        count(*) FILTER (WHERE outcome = 'corrected') AS reported_corrected,
        count(*) FILTER (WHERE outcome = 'failed') AS reported_failed
    FROM reports
    GROUP BY skill, version
"""


@dataclass(frozen=True)
class Figures:
    """Says how often one version of a skill was used, and how well that went."""

    skill: str
    version: str | None
    uses: int = 0
    succeeded: int = 0
    failed: int = 0
    code_succeeded: int = 0
    """The runs of code that a model wrote for it."""
    code_failed: int = 0
    median_seconds: float | None = None
    p95_seconds: float | None = None
    recent_uses: int = 0
    """The uses in the last `TREND_DAYS` days."""
    earlier_uses: int = 0
    """The uses in as many days before those."""
    last_used: float | None = None
    reports: int = 0
    reported_corrected: int = 0
    reported_failed: int = 0

    @property
    def success_rate(self) -> float | None:
        # A cancelled call says nothing about its skill.
        return _rate(self.succeeded, of=self.succeeded + self.failed)

    @property
    def code_success_rate(self) -> float | None:
        return _rate(self.code_succeeded, of=self.code_succeeded + self.code_failed)

    @property
    def correction_rate(self) -> float | None:
        return _rate(self.reported_corrected, of=self.reports)

    @property
    def is_failing(self) -> bool:
        calls_fail = _fails_often(self.failed, total=self.succeeded + self.failed)
        reports_fail = _fails_often(self.reported_failed, total=self.reports)
        code_fails = _fails_often(self.code_failed, total=self.code_succeeded + self.code_failed)
        return calls_fail or reports_fail or code_fails


def figures_in(database: Database) -> list[Figures]:
    """Returns the figures for each version of each skill, the most used first."""
    recent_start = time.time() - _TREND_SECONDS
    periods = {"recent_start": recent_start, "earlier_start": recent_start - _TREND_SECONDS}

    fields_by_version: dict[tuple[str, str | None], dict[str, Any]] = defaultdict(dict)
    for query in (_CALLS_QUERY, _REPORTS_QUERY):
        for row in database.rows(query, periods):
            fields_by_version[row.skill, row.version].update(row._asdict())
    figures = [Figures(**fields) for fields in fields_by_version.values()]
    return sorted(figures, key=lambda each: (-each.uses, each.skill, each.version or ""))


def _rate(number: int, *, of: int) -> float | None:
    return number / of if of else None


def _fails_often(failed: int, *, total: int) -> bool:
    return total >= _FEWEST_TO_JUDGE and failed / total >= _FAILING_SHARE
