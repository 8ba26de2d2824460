"""Defines the `stats` command."""

from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from skill_mcp_server.cli.options import SettingsCommand, json_option, sources_argument, with_settings
from skill_mcp_server.cli.terminal import line_width, print_json
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import count, printable, shorten
from skill_mcp_server.management.reporting import STALE_DAYS, UsageReport, usage_report
from skill_mcp_server.state.records import Records
from skill_mcp_server.state.statistics import TREND_DAYS, Figures

_MOST_NAMED = 30


@click.command("stats", cls=SettingsCommand)
@sources_argument
@click.option(
    "--import", "to_import", metavar="FILE", type=Path, help="First add the records of another usage.sqlite3."
)
@json_option
@with_settings(sees_hosts=True)
def command(settings: Settings, to_import: Path | None, as_json: bool) -> None:
    """Show use, success, corrections and duration by skill, and which skills are unused, failing or stale."""
    with closing(Records(settings)) as records:
        if to_import:
            click.echo(f"Imported {count(records.usage.import_file(to_import.absolute()), 'record')}.", err=True)
        report = usage_report(settings, records.database)
    if as_json:
        print_json(_report_as_json(report))
        return
    if report.figures:
        _print_table(report.figures)
    else:
        click.echo(f"No use is on record in {records.database.place}.")
    stale = [f"{skill_id} ({changed.day}, by {changed.by})" for skill_id, changed in report.stale.items()]
    _print_names("Failing", report.failing)
    _print_names(f"Stale, after {STALE_DAYS} days", stale)
    _print_names("Unused", report.unused)


def _report_as_json(report: UsageReport) -> Json:
    stale = [
        {"id": skill_id, "changed": changed.day.isoformat(), "by": changed.by}
        for skill_id, changed in report.stale.items()
    ]
    skills = [_figures_as_json(figures) for figures in report.figures]
    return {"skills": skills, "unused": report.unused, "failing": report.failing, "stale": stale}


def _figures_as_json(figures: Figures) -> Json:
    values = {"id": figures.skill, **asdict(figures)}
    del values["skill"]
    values["success_rate"] = figures.success_rate
    values["code_success_rate"] = figures.code_success_rate
    values["correction_rate"] = figures.correction_rate
    if figures.last_used:
        values["last_used"] = datetime.fromtimestamp(figures.last_used, UTC).isoformat(timespec="seconds")
    return values


def _print_names(heading: str, names: list[str]) -> None:
    line = f"{heading}: {', '.join(names[:_MOST_NAMED]) or 'none'}"
    if len(names) > _MOST_NAMED:
        line += f", and {len(names) - _MOST_NAMED:,} more in --json"
    click.echo(line)


def _print_table(all_figures: list[Figures]) -> None:
    table = Table(box=None, pad_edge=False)
    table.add_column("Skill", overflow="fold")
    table.add_column("Version")
    for heading in ("Uses", "Success", "Model's code", "Reports", "Corrected", "Median", "p95", "Trend"):
        table.add_column(heading, justify="right", no_wrap=True)
    for figures in all_figures:
        table.add_row(
            figures.skill,
            printable(shorten(figures.version or "-", 20)),
            f"{figures.uses:,}",
            _share(figures.success_rate),
            _share(figures.code_success_rate),
            f"{figures.reports:,}",
            _share(figures.correction_rate),
            _duration(figures.median_seconds),
            _duration(figures.p95_seconds),
            f"{figures.recent_uses - figures.earlier_uses:+,}",
        )
    Console(width=line_width(), markup=False, emoji=False, highlight=False).print(table)
    click.echo("\nModel's code: how often the code that a model wrote for the skill succeeded.")
    click.echo(f"Trend: the uses of the last {TREND_DAYS} days, less those of the {TREND_DAYS} before.")


def _share(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.0%}"


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds >= 1:
        return f"{seconds:.1f} s"
    if seconds >= 0.01:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds * 1000:.1f} ms"
