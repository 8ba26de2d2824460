"""Says how the skills have been used, and which of them need attention."""

from contextlib import closing
from dataclasses import dataclass
from datetime import date

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.dates import Changed, last_changed
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.state.database.connection import Database
from skill_mcp_server.state.statistics import Figures, figures_in

STALE_DAYS = 180


@dataclass(frozen=True, kw_only=True)
class UsageReport:
    """Holds the figures of each version of each skill, and the ids of the skills that stand out."""

    figures: list[Figures]
    unused: list[str]
    failing: list[str]
    stale: dict[str, Changed]
    """The skills that have not changed for `STALE_DAYS`, oldest first."""


def usage_report(settings: Settings, database: Database) -> UsageReport:
    all_figures = figures_in(database)
    with closing(Catalog(settings)) as catalog:
        skills = catalog.snapshot.skills

    failing = []
    for figures in all_figures:
        skill = skills.get(figures.skill)
        is_replaced = skill is not None and skill.meta.version != figures.version
        if figures.is_failing and not is_replaced and figures.skill not in failing:
            failing.append(figures.skill)

    changes = last_changed(skills.values())
    stale = {}
    for skill_id in sorted(changes, key=lambda skill_id: changes[skill_id].day):
        if (date.today() - changes[skill_id].day).days > STALE_DAYS:
            stale[skill_id] = changes[skill_id]

    used = {figures.skill for figures in all_figures}
    return UsageReport(figures=all_figures, unused=sorted(skills.keys() - used), failing=failing, stale=stale)
