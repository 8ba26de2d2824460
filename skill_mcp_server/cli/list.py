"""Defines the `list` command."""

from contextlib import closing

import click

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.cli.options import SettingsCommand, json_option, sources_argument, with_settings
from skill_mcp_server.cli.terminal import line_width, print_json
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import count, printable, shorten

_WIDEST_ID = 40
_NARROWEST_DESCRIPTION = 30


@click.command("list", cls=SettingsCommand)
@sources_argument
@json_option
@with_settings(sees_hosts=True)
def command(settings: Settings, as_json: bool) -> None:
    """List every skill, with those overridden or broken and why."""
    with closing(Catalog(settings)) as catalog:
        skills = catalog.snapshot.skills.values()
        problems = catalog.snapshot.problems
    if as_json:
        print_json({"skills": [_as_json(skill) for skill in skills], "problems": [each.as_json() for each in problems]})
        return

    longest_id = max((len(skill.id) for skill in skills), default=0)
    id_width = min(longest_id, _WIDEST_ID)
    width = line_width()
    for skill in skills:
        start = f"{skill.id:{id_width}}  {skill.meta.kind:12}  "
        if not skill.meta.model_invocable:
            start += "(prompt only) "
        room = max(width - len(start), _NARROWEST_DESCRIPTION)
        click.echo(start + printable(shorten(skill.meta.description, room)))
    for problem in problems:
        click.echo(printable(str(problem)))
    click.echo(f"{count(len(skills), 'skill')} from {printable(', '.join(map(str, catalog.sources)))}")


def _as_json(skill: Skill) -> Json:
    return {
        "id": skill.id,
        "name": skill.meta.name,
        "description": skill.meta.description,
        "kind": skill.meta.kind,
        "category": skill.category,
        "version": skill.meta.version,
        "path": skill.path,
    }
