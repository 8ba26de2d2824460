"""The usage records, summed up by skill and version."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skill_mcp_server.state.usage import connected

TREND_DAYS = 7
_TOO_FEW_TO_JUDGE = 3

# A skill that was run is judged by its runs, which its loads would dilute. A model's own code is not the skill's.
_CALLS = """
    WITH uses AS (
        SELECT *, CASE WHEN tool = 'run_skill_code' THEN 0 WHEN only_reads THEN 1 ELSE 2 END AS weight
        FROM calls WHERE skill NOT NULL AND outcome != 'refused' AND tool != 'report_skill_outcome'
    ), ranked AS (
        SELECT *, cume_dist() OVER (PARTITION BY skill, version ORDER BY seconds) AS share,
            weight AND weight = max(weight) OVER (PARTITION BY skill, version) AS judges
        FROM uses
    )
    SELECT skill, version, count(*) AS uses,
        sum(judges AND outcome = 'ok') AS succeeded, sum(judges AND outcome = 'failed') AS failed,
        min(seconds) FILTER (WHERE share >= 0.5) AS median_seconds,
        min(seconds) FILTER (WHERE share >= 0.95) AS p95_seconds,
        sum(at >= :recent) AS recent_uses, sum(at >= :earlier AND at < :recent) AS earlier_uses, max(at) AS last_used
    FROM ranked GROUP BY skill, version
"""
_REPORTS = """
    SELECT skill, version, count(*) AS reports, sum(outcome = 'corrected') AS reported_corrected,
        sum(outcome = 'failed') AS reported_failed
    FROM reports GROUP BY skill, version
"""


@dataclass(frozen=True)
class Figures:
    skill: str
    version: str | None
    uses: int = 0
    succeeded: int = 0
    failed: int = 0
    median_seconds: float | None = None
    p95_seconds: float | None = None
    recent_uses: int = 0
    earlier_uses: int = 0
    last_used: float | None = None
    reports: int = 0
    reported_corrected: int = 0
    reported_failed: int = 0

    @property
    def success_rate(self) -> float | None:
        """A cancelled call says nothing about its skill."""
        return self.succeeded / (self.succeeded + self.failed) if self.succeeded or self.failed else None

    @property
    def correction_rate(self) -> float | None:
        return self.reported_corrected / self.reports if self.reports else None

    @property
    def is_failing(self) -> bool:
        counts = (self.failed, self.succeeded + self.failed), (self.reported_failed, self.reports)
        return any(total >= _TOO_FEW_TO_JUDGE and 2 * failed >= total for failed, total in counts)


def figures_in(database: Path) -> list[Figures]:
    """The most used first."""
    if not database.exists():
        return []
    span = TREND_DAYS * 24 * 3600
    bounds = {"recent": time.time() - span, "earlier": time.time() - 2 * span}
    found: dict[object, dict[str, Any]] = {}
    with connected(database) as connection:
        for query in (_CALLS, _REPORTS):
            cursor = connection.execute(query, bounds)
            names = [column[0] for column in cursor.description]
            for row in cursor:
                found.setdefault(row[:2], {}).update(zip(names, row, strict=True))
    figures = (Figures(**values) for values in found.values())
    return sorted(figures, key=lambda each: (-each.uses, each.skill, each.version or ""))
