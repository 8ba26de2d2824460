import shutil
import sys
from contextlib import closing
from functools import partial

import click

from skill_mcp_server.cli.options import SettingsCommand, json_option, print_json, sources_argument, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.skill import Json, Skill
from skill_mcp_server.core.text import count, printable, shorten

_WIDEST_ID = 40


@click.command("list", cls=SettingsCommand)
@sources_argument
@json_option
@partial(with_settings, sees_hosts=True)
def command(settings: Settings, as_json: bool) -> None:
    """List every skill, with those overridden or broken and why."""
    from skill_mcp_server.catalog.catalog import Catalog

    with closing(Catalog(settings)) as catalog:
        skills, problems = list(catalog.snapshot.skills.values()), catalog.snapshot.problems
    if as_json:
        print_json({"skills": [_as_json(skill) for skill in skills], "problems": [each.as_json() for each in problems]})
        return
    id_width = min(max((len(skill.id) for skill in skills), default=0), _WIDEST_ID)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    for skill in skills:
        start = f"{skill.id:{id_width}}  {skill.meta.kind:12}  {'' if skill.meta.model_invocable else '(prompt only) '}"
        click.echo(start + printable(shorten(skill.meta.description, max(width - len(start), 30))))
    for problem in problems:
        click.echo(printable(str(problem)))
    click.echo(f"{count(len(skills), 'skill')} from {printable(', '.join(map(str, catalog.sources)))}")


def _as_json(skill: Skill) -> Json:
    meta = skill.meta
    described = {"id": skill.id, "name": meta.name, "description": meta.description, "kind": meta.kind}
    return described | {"category": skill.category, "version": meta.version, "path": skill.path}
