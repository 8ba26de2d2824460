import os
import re
import unicodedata
from contextlib import aclosing, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import get_args

import click

from skill_mcp_server.cli.options import SettingsCommand, run, with_settings
from skill_mcp_server.config.commands import own_command, shell_line
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, FormatError, SettingsError
from skill_mcp_server.core.files import read_limited
from skill_mcp_server.core.names import slug
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Kind
from skill_mcp_server.core.text import decode, quote
from skill_mcp_server.formats.starters import starter
from skill_mcp_server.hosts.installations import installations
from skill_mcp_server.hosts.stored_entry import location_of

_FIRST_CALLS = {
    "instructions": ["run_skill_script", "script=scripts/count.py", "stdin=two words"],
    "prompt": ["load_skill"],
    "functions": ["call_skill_function", "function=count_words", 'arguments:={"text": "two words"}'],
    "workflow": ["run_workflow"],
}


@click.command("new", cls=SettingsCommand)
@click.argument("title", metavar="NAME")
@click.option("--kind", type=click.Choice(get_args(Kind)), default="instructions", help="(instructions)")
@click.option(
    "--from",
    "transcript",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Have --model draft it from this transcript of a successful run.",
)
@partial(with_settings, sees_hosts=True)
def command(settings: Settings, title: str, kind: Kind, transcript: Path | None) -> None:
    """Make a working skill to start from, in the first source folder."""
    from skill_mcp_server.sources.places import authoring_place

    name = re.sub(r"[\W_]+", "-", unicodedata.normalize("NFKC", title).lower()).strip("-")
    if not 0 < len(name) <= 64 or re.search(r"[/\\]", title):
        raise click.UsageError(f"{quote(title)} is no name. Give up to 64 letters, digits and hyphens, and no path.")
    if transcript and (kind == "functions" or not settings.model):
        raise click.UsageError("--from needs --model, and drafts any kind but functions.")
    source, files = authoring_place(settings), starter(kind, name)
    folder, main = Path(source.location), next(iter(files))
    _refuse_if_taken(
        replace(settings, skills=(source.location,), host_sources=()), name, folder / main.partition("/")[0]
    )
    if transcript:
        files = {main: _draft(settings, name, kind, transcript)}
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        with open(folder / path, "x", encoding="utf-8", errors="replace", newline="\n") as file:
            file.write(text)
        click.echo(f"Made {folder / path}")
    _warn_if_unserved(folder)
    if not slug(name):
        click.echo("Its id will be a hash, because ids hold only a-z, 0-9, - and _. `list` shows it.")
    if transcript:
        click.echo("A model wrote this draft. It is not served until you have read it and removed `draft: true`.")
        return
    tool, *arguments = _FIRST_CALLS[kind]
    call = shell_line([*own_command(), "call", tool, f"skill={name}", *arguments, "--skills", str(source)])
    click.echo(f"Write your own description first: a model chooses the skill by it. To try it as it is:\n  {call}")


def _warn_if_unserved(folder: Path) -> None:
    served = [each.entry.sources for each in installations() if each.entry.is_ours]
    # An entry that names no source takes those of the config file.
    if served and all(served) and not any(inside(folder, location_of(source)) for source in chain(*served)):
        click.echo(f"No host serves {folder} yet. Run `install` with it; `doctor` shows what they serve.")


def _refuse_if_taken(settings: Settings, name: str, path: Path) -> None:
    from skill_mcp_server.catalog.catalog import Catalog

    if os.path.lexists(path):
        raise SettingsError(f"{path} exists already. Choose another name.")
    if path.parent.exists():
        with closing(Catalog(settings)) as catalog:
            if skill := catalog.snapshot.lookup(name):
                raise SettingsError(f"{skill.path} has that name already. Choose another.")


def _draft(settings: Settings, name: str, kind: Kind, file: Path) -> str:
    from skill_mcp_server.agents.drafting import draft
    from skill_mcp_server.llm.model import Model
    from skill_mcp_server.permissions.grants import Grants

    grants = Grants(settings, os.environ)
    grants.refresh()
    try:
        transcript = grants.mask(decode(read_limited(file, limits.EDITED_FILE_BYTES)).text)
    except FormatError as error:
        raise Error(f"{file}: {error.message} Give a transcript as plain text.") from None

    async def ask() -> str:
        async with aclosing(Model()) as model:
            return await draft(model, str(settings.model), name=name, kind=kind, transcript=transcript)

    try:
        return run(ask)
    except Error as error:
        raise Error(grants.mask(str(error))) from None
