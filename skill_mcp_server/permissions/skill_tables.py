"""Finds the table of the config file that belongs to a skill.

A table is called `[skill.<id>]`. Where skills of several sources have one id, the others are `[skill."<id>@<hash>"]`,
and each table's `path` says which skill it is for.
"""

from collections.abc import Mapping

from skill_mcp_server.config.config_file import SkillTable
from skill_mcp_server.core.names import digest, loosely
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.origins import without_ref

Tables = Mapping[str, SkillTable]


def id_of(table_name: str) -> str:
    return table_name.partition("@")[0]


def tables_for_id(skill_id: str, tables: Tables) -> list[str]:
    return [name for name in tables if loosely(id_of(name)) == loosely(skill_id)]


def table_of(skill: Skill, tables: Tables) -> str | None:
    """Returns the name of the skill's table: the one with its path, or else one that goes by the id alone."""
    by_id_alone = None
    for name in tables_for_id(skill.id, tables):
        path = tables[name].path
        if not path:
            by_id_alone = name
        elif without_ref(path) in (without_ref(skill.origin), skill.path):
            return name
    return by_id_alone if is_known_by_name(skill) else None


def name_for_new_table(skill: Skill, tables: Tables) -> str:
    if tables_for_id(skill.id, tables):
        return f"{skill.id}@{digest(without_ref(skill.origin), length=6)}"
    return skill.id


def is_known_by_name(skill: Skill) -> bool:
    """Anyone can put a skill of a trusted name into a project, so a name alone proves nothing there."""
    return not skill.source.from_working_directory
