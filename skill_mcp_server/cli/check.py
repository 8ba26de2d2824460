"""Defines the `check` command."""

import os
import sys
from collections import Counter
from dataclasses import replace

import anyio
import click

from skill_mcp_server.app import open_app
from skill_mcp_server.cli.options import SettingsCommand, json_option, sources_argument, with_settings
from skill_mcp_server.cli.terminal import print_json
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.text import count, printable
from skill_mcp_server.management.checking import find_problems
from skill_mcp_server.toolbox import OPTIONAL_TOOLS


@click.command("check", cls=SettingsCommand)
@sources_argument
@click.option("--strict", is_flag=True, help="Apply the Agent Skills specification.")
@json_option
@with_settings()
def command(settings: Settings, strict: bool, as_json: bool) -> None:
    """Find problems in skills, each with its place and fix. Exits 1 on errors."""
    if click.get_current_context().params["sources"] and not settings.library:
        settings = replace(settings, with_library=False)  # An author checks their own skills.

    async def check() -> tuple[list[Problem], int]:
        # A workflow may name any tool that a server could have.
        async with open_app(replace(settings, read_only=False)) as app:
            problems = await find_problems(
                app.catalog,
                app.gateway,
                fixed_tools=[*app.toolbox.fixed, *OPTIONAL_TOOLS],
                has_upstreams=settings.upstream is not None,
                strict=strict,
            )
            return problems, len(app.catalog.snapshot.skills)

    problems, skills_checked = anyio.run(check)
    levels = Counter(problem.level for problem in problems)
    if as_json:
        print_json({"problems": [problem.as_json() for problem in problems]})
    else:
        # Editors and CI systems link a path that is relative to where the command ran.
        here = os.path.join(os.getcwd(), "")
        for problem in problems:
            click.echo(printable(str(problem._replace(path=problem.path.removeprefix(here)))))
        found = f"{count(levels['error'], 'error')}, {count(levels['warning'], 'warning')}"
        click.echo(f"Checked {count(skills_checked, 'skill')}: {found}.")
    sys.exit(1 if levels["error"] else 0)
