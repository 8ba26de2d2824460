"""Gives a skill rights, and takes them back."""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.config import config_file
from skill_mcp_server.config.config_file import SkillTable
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import SettingsError, UnknownSkillError
from skill_mcp_server.core.names import loosely
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.grant_file import editing
from skill_mcp_server.permissions.rights import ReadFolder, Right, Variable, WriteFolder

_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*")


def grant(settings: Settings, name: str, rights: Sequence[Right], *, value_of: Callable[[str], str]) -> str:
    """Saves the rights of the skill called `name`, and returns its id. `value_of` asks for a variable's value."""
    rights = [_normalised(right) for right in rights]
    for right in rights:
        if isinstance(right, ReadFolder | WriteFolder) and not Path(right.value).exists():
            raise SettingsError(f"{right.value} does not exist. Create it, or correct the path.")
    skill = _find_skill(settings, name)
    secrets = {right.value: value_of(right.value) for right in rights if isinstance(right, Variable)}
    if rights:
        with editing(settings.config, skill.id) as edit:
            edit.add(rights, origin=skill.origin, secrets=secrets)
    return skill.id


def revoke(settings: Settings, name: str, rights: Sequence[Right]) -> str:
    """Takes these rights back, or all if none is named, and returns the skill's id. The skill may be gone."""
    rights = [_normalised(right) for right in rights]
    saved_ids = [each for each in config_file.read(settings.config).skills if loosely(each) == loosely(name)]
    skill_id = saved_ids[0] if saved_ids else _find_skill(settings, name).id
    with editing(settings.config, skill_id) as edit:
        if rights:
            edit.revoke(rights)
        else:
            edit.revoke_all()
    return skill_id


def saved_rights(settings: Settings, skill_id: str) -> SkillTable:
    return config_file.read(settings.config).skills.get(skill_id, SkillTable())


def _normalised(right: Right) -> Right:
    """Returns the right as it is saved, or raises an error if its value cannot be meant."""
    if isinstance(right, ReadFolder | WriteFolder):
        return type(right)(str(real(Path(right.value).expanduser())))
    if isinstance(right, Variable) and not _VARIABLE_NAME.fullmatch(right.value):
        raise SettingsError(
            "--env takes only the variable's name. The value is asked for, to keep it out of your history."
        )
    return right


def _find_skill(settings: Settings, name: str) -> Skill:
    with closing(Catalog(settings)) as catalog:
        snapshot = catalog.snapshot
    try:
        # `lookup` also finds a skill that only the user may start, and `find` says why a name is unknown.
        return snapshot.lookup(name) or snapshot.find(name)
    except UnknownSkillError as error:
        raise SettingsError(f"{error.cause} Name its source with --skills.") from None
