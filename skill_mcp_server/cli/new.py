"""Defines the `new` command."""

from functools import partial
from pathlib import Path
from typing import get_args

import anyio
import click

from skill_mcp_server.cli.options import SettingsCommand, with_settings
from skill_mcp_server.config.commands import own_command, shell_line
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.names import slug
from skill_mcp_server.core.skill import Kind
from skill_mcp_server.management.authoring import NewSkill, create_skill, is_left_out_by_hosts


@click.command("new", cls=SettingsCommand)
@click.argument("title", metavar="NAME", help="The new skill's name.")
@click.option(
    "--kind", type=click.Choice(get_args(Kind)), default="instructions", help="The kind of skill (instructions)."
)
@click.option(
    "--from",
    "transcript",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Have --model draft it from this transcript of a successful run.",
)
@with_settings(sees_hosts=True)
def command(settings: Settings, title: str, kind: Kind, transcript: Path | None) -> None:
    """Make a working skill to start from, in the first source folder."""
    if transcript and (kind == "functions" or not settings.model):
        raise click.UsageError("--from needs --model, and drafts any kind but functions.")
    skill = anyio.run(partial(create_skill, settings, title, kind=kind, transcript=transcript))

    for file in skill.files:
        click.echo(f"Made {file}")
    folder = Path(skill.source.location)
    if is_left_out_by_hosts(folder):
        click.echo(f"No host serves {folder} yet. Run `install` with it; `doctor` shows what they serve.")
    if not slug(skill.name):
        click.echo("Its id will be a hash, because ids hold only a-z, 0-9, - and _. `list` shows it.")
    if transcript:
        click.echo("A model wrote this draft. It is not served until you have read it and removed `draft: true`.")
    else:
        click.echo("Write your own description first: a model chooses the skill by it. To try it as it is:")
        click.echo(f"  {_first_call(skill, kind)}")


def _first_call(skill: NewSkill, kind: Kind) -> str:
    named = f"skill={skill.name}"
    calls = {
        "instructions": ["run_skill_script", named, "script=scripts/count.py", "stdin=two words"],
        "prompt": ["load_skill", named],
        "functions": ["call_skill_function", named, "function=count_words", 'arguments:={"text": "two words"}'],
        "workflow": ["run_workflow", named],
    }
    return shell_line([*own_command(), "call", *calls[kind], "--skills", str(skill.source)])
