import os
import re
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from skill_mcp_server.cli.options import SettingsCommand, with_settings
from skill_mcp_server.config import config_file
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import SettingsError, UnknownSkillError
from skill_mcp_server.core.names import loosely
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.text import quote


@click.command("grant", cls=SettingsCommand)
@click.argument("name", metavar="SKILL")
@click.option("--net", is_flag=True, help="Let its code use the network.")
@click.option("--env", multiple=True, metavar="NAME", help="Give its code a variable; asks for the value.")
@click.option("--read", multiple=True, metavar="DIR", help="Let its code read a folder.")
@click.option("--write", multiple=True, metavar="DIR", help="Let its code change a folder.")
@click.option("--tool", "tools", multiple=True, metavar="GLOB", help="Let it call these upstream tools.")
@click.option(
    "--package", "packages", multiple=True, metavar="NAME", help="Install a package for it; npm:NAME for Node."
)
@click.option("--code", is_flag=True, help="Extend its network and variables to run_skill_code.")
@click.option("--writable", is_flag=True, help="Run it from a private copy that it may change.")
@click.option("--revoke", is_flag=True, help="Take back the rights named, or all of them.")
@partial(with_settings, new_config_ok=True, sees_hosts=True)
def command(settings: Settings, name: str, revoke: bool, **given: Any) -> None:
    """Give one skill a right. It is saved in the config file, and holds at once."""
    from skill_mcp_server.permissions.grant_file import editing

    rights = {key: _checked(key, value, revoke=revoke) for key, value in given.items() if value}
    skill_id, origin = _identify(settings, name, revoke=revoke)
    values = {} if revoke else {variable: _ask(variable) for variable in rights.get("env", ())}
    if rights or revoke:
        with editing(settings.config, skill_id) as grant:
            if revoke:
                grant.revoke(rights)
            else:
                grant.add(rights, origin=origin, values=values)
    table = config_file.read(settings.config).skills.get(skill_id)
    held = [
        key if value is True else f"{key} {', '.join(map(str, value))}"
        for key, value in vars(table or config_file.SkillTable()).items()
        if value and key != "path"
    ]
    click.echo(f"{skill_id} holds: {'; '.join(held) or 'nothing'}. ({settings.config})")


def _checked(key: str, value: Any, *, revoke: bool) -> Any:
    if key in ("read", "write"):
        folders = [real(Path(each).expanduser()) for each in value]
        if not revoke and (missing := next((folder for folder in folders if not folder.exists()), None)):
            raise SettingsError(f"{missing} does not exist. Create it, or correct the path.")
        return [str(folder) for folder in folders]
    if key == "env" and not all(re.fullmatch(r"[A-Za-z_]\w*", each) for each in value):
        raise SettingsError(
            "--env takes only the variable's name. The value is asked for, to keep it out of your history."
        )
    return value


def _identify(settings: Settings, name: str, *, revoke: bool) -> tuple[str, str]:
    """The skill's id, and the place that the grant is tied to."""
    from skill_mcp_server.catalog.catalog import Catalog

    # What was granted can be taken back after the skill has gone.
    if revoke and (
        held := next(
            (each for each in config_file.read(settings.config).skills if loosely(each) == loosely(name)), None
        )
    ):
        return held, ""
    with closing(Catalog(settings)) as catalog:
        skill = catalog.snapshot.lookup(name)
        if skill is None:
            try:
                catalog.snapshot.find(name)
            except UnknownSkillError as error:
                raise SettingsError(f"{error.cause} Name its source with --skills.") from None
    assert skill
    return skill.id, skill.origin


def _ask(variable: str) -> str:
    current = os.environ.get(variable, "")
    if sys.stdin.isatty():
        question = f"Value of {variable}{' (Enter takes the one in this shell)' * bool(current)}"
        value: str = click.prompt(question, hide_input=True, default=current or None, show_default=False, err=True)
    else:
        value = sys.stdin.readline().strip() or current
    if not value.strip() or "\0" in value:
        raise SettingsError(f"No value for {quote(variable)}. Pipe it in, or run this in a terminal.")
    return value.strip()
