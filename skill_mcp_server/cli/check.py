import os
import sys
from collections import Counter
from dataclasses import replace

import click

from skill_mcp_server.cli.options import SettingsCommand, json_option, print_json, run, sources_argument, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.names import UPSTREAM_PREFIX
from skill_mcp_server.core.skill import Level, Problem
from skill_mcp_server.core.text import count, printable


@click.command("check", cls=SettingsCommand)
@sources_argument
@click.option("--strict", is_flag=True, help="Apply the Agent Skills specification.")
@json_option
@with_settings
def command(settings: Settings, strict: bool, as_json: bool) -> None:
    """Find problems in skills, each with its place and fix. Exits 1 on errors."""
    from skill_mcp_server.agents.workflow_checks import check_workflows
    from skill_mcp_server.app import App
    from skill_mcp_server.catalog.checks import check
    from skill_mcp_server.toolbox import OPTIONAL_TOOLS

    def is_tool(name: str) -> bool:
        upstream = app.gateway.tools
        # A skill repository's CI has none of the upstreams that its users will have.
        unverifiable = name.startswith(UPSTREAM_PREFIX) and (
            not settings.upstream or app.gateway.server_of(name) in app.gateway.failures()
        )
        known = (*app.toolbox.fixed, *OPTIONAL_TOOLS, *upstream, *(tool.bare_name for tool in upstream.values()))
        return unverifiable or name in known

    async def findings() -> list[Problem]:
        async with app.running(live=False):
            await app.gateway.settled()
            return sorted({*check(catalog.snapshot, strict=strict), *check_workflows(catalog, is_tool=is_tool)})

    app = App(replace(settings, read_only=False))
    catalog = app.catalog
    problems = run(findings)
    if not catalog.snapshot.skills and not problems:
        level: Level = "error" if strict else "warning"
        problems = [Problem(catalog.sources[0].location, 1, level, "There is no skill here.", "Check the path.")]
    levels = Counter(problem.level for problem in problems)
    if as_json:
        print_json({"problems": [problem.as_json() for problem in problems]})
    else:
        # Editors and CI systems link a path that is relative to where the command ran.
        here = os.path.join(os.getcwd(), "")
        for problem in problems:
            click.echo(printable(str(problem._replace(path=problem.path.removeprefix(here)))))
        found = f"{count(levels['error'], 'error')}, {count(levels['warning'], 'warning')}"
        click.echo(f"Checked {count(len(catalog.snapshot.skills), 'skill')}: {found}.")
    sys.exit(1 if levels["error"] else 0)
