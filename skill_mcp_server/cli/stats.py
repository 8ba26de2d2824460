import shutil
import sys
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, date, datetime
from functools import partial

import click

from skill_mcp_server.cli.options import SettingsCommand, json_option, print_json, sources_argument, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import printable, shorten
from skill_mcp_server.state.statistics import TREND_DAYS, Figures, figures_in
from skill_mcp_server.state.usage import database_in

STALE_DAYS = 180
_MOST_NAMED = 30


@click.command("stats", cls=SettingsCommand)
@sources_argument
@json_option
@partial(with_settings, sees_hosts=True)
def command(settings: Settings, as_json: bool) -> None:
    """Show use, success, corrections and duration by skill, and which skills are unused, failing or stale."""
    from skill_mcp_server.catalog.catalog import Catalog
    from skill_mcp_server.catalog.dates import last_changed

    figures = figures_in(database_in(settings.state_dir))
    with closing(Catalog(settings)) as catalog:
        skills = catalog.snapshot.skills
    unused = sorted(skills.keys() - {each.skill for each in figures})
    # The failures of a version that has been replaced are over.
    current = (each for each in figures if each.skill not in skills or each.version == skills[each.skill].meta.version)
    failing = list(dict.fromkeys(each.skill for each in current if each.is_failing))
    changes = sorted(last_changed(skills.values()).items(), key=lambda item: item[1].day)
    stale = [
        {"id": skill_id, "changed": changed.day.isoformat(), "by": changed.by}
        for skill_id, changed in changes
        if (date.today() - changed.day).days > STALE_DAYS
    ]
    if as_json:
        print_json({"skills": list(map(_as_json, figures)), "unused": unused, "failing": failing, "stale": stale})
        return
    if figures:
        _print_table(figures)
    else:
        click.echo(f"No use is on record in {settings.state_dir}.")
    dated = ["{id} ({changed}, by {by})".format(**each) for each in stale]
    for heading, names in (("Failing", failing), (f"Stale, after {STALE_DAYS} days", dated), ("Unused", unused)):
        more = f", and {len(names) - _MOST_NAMED:,} more in --json" * (len(names) > _MOST_NAMED)
        click.echo(f"{heading}: {', '.join(names[:_MOST_NAMED]) or 'none'}{more}")


def _as_json(figures: Figures) -> Json:
    values = asdict(figures)
    last = figures.last_used and datetime.fromtimestamp(figures.last_used, UTC).isoformat(timespec="seconds")
    rates = {"success_rate": figures.success_rate, "correction_rate": figures.correction_rate}
    return {"id": values.pop("skill"), **values, **rates, "last_used": last}


def _print_table(figures: list[Figures]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    numbers = ("Uses", "Success", "Reports", "Corrected", "Median", "p95", "Trend")
    table = Table(
        Column("Skill", overflow="fold"),
        "Version",
        *(Column(heading, justify="right", no_wrap=True) for heading in numbers),
        box=None,
        pad_edge=False,
    )
    for each in figures:
        table.add_row(
            each.skill,
            printable(shorten(each.version or "-", 20)),
            f"{each.uses:,}",
            _share(each.success_rate),
            f"{each.reports:,}",
            _share(each.correction_rate),
            *map(_duration, (each.median_seconds, each.p95_seconds)),
            f"{each.recent_uses - each.earlier_uses:+,}",
        )
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    Console(width=width, markup=False, emoji=False, highlight=False).print(table)
    click.echo(f"\nTrend: the uses of the last {TREND_DAYS} days, less those of the {TREND_DAYS} before.")


def _share(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.0%}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"
