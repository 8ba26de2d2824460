import os
import sys
from collections import Counter
from contextlib import closing

import click

from skill_mcp_server.cli.options import json_option, print_json, sources_argument, with_settings
from skill_mcp_server.core.settings import Settings
from skill_mcp_server.core.text import count, printable


@click.command("check")
@sources_argument
@click.option("--strict", is_flag=True, help="Apply the Agent Skills specification.")
@json_option
@with_settings
def command(settings: Settings, strict: bool, as_json: bool) -> None:
    """Find problems in skills, each with its place and fix. Exits 1 on errors."""
    from skill_mcp_server.catalog.checks import check
    from skill_mcp_server.catalog.library import Library

    with closing(Library(settings)) as library:
        problems = check(library.snapshot, strict=strict)
    levels = Counter(problem.level for problem in problems)
    if as_json:
        print_json({"problems": [problem.as_json() for problem in problems]})
    else:
        # Editors and CI systems link a path that is relative to where the command ran.
        here = os.path.join(os.getcwd(), "")
        for problem in problems:
            click.echo(printable(str(problem._replace(path=problem.path.removeprefix(here)))))
        found = f"{count(levels['error'], 'error')}, {count(levels['warning'], 'warning')}"
        click.echo(f"Checked {count(len(library.snapshot.skills), 'skill')}: {found}.")
    sys.exit(1 if levels["error"] else 0)
