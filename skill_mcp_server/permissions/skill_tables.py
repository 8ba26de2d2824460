"""Finds the table of the config file that belongs to a skill.

A table is called `[skill.<id>]`. Where skills of several sources have one id, the others are `[skill."<id>@<hash>"]`,
and each table's `path` says which skill it is for.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

from skill_mcp_server.config.config_file import SkillTable
from skill_mcp_server.core.names import digest, loosely
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.permissions.origins import without_ref

Tables = Mapping[str, SkillTable]


class Grantee(NamedTuple):
    """Says whom rights are for. It is enough to find their table, also in a process that does not serve the skill."""

    id: str
    origin: str
    path: str
    is_known_by_name: bool
    """Rights that go by an id alone apply to it. Anyone can put a skill of a trusted name into a project."""

    @classmethod
    def of(cls, skill: Skill) -> Self:
        return cls(skill.id, skill.origin, skill.path, is_known_by_name=not skill.source.from_working_directory)


FILE_TOOLS = Grantee("@file-tools", origin="", path="", is_known_by_name=True)
"""Stands for `read_workspace_file` and `write_workspace_file` where no skill calls them. No skill has such an id."""


def id_of(table_name: str) -> str:
    return table_name.partition("@")[0] or table_name


def tables_for_id(skill_id: str, tables: Tables) -> list[str]:
    return [name for name in tables if loosely(id_of(name)) == loosely(skill_id)]


def table_of(skill: Grantee, tables: Tables) -> str | None:
    """Returns the name of the skill's table: the one with its path, or else one that goes by the id alone."""
    by_id_alone = None
    for name in tables_for_id(skill.id, tables):
        path = tables[name].path
        if not path:
            by_id_alone = name
        elif without_ref(path) in (without_ref(skill.origin), skill.path):
            return name
    return by_id_alone if skill.is_known_by_name else None


def name_for_new_table(skill: Grantee, tables: Tables) -> str:
    if tables_for_id(skill.id, tables):
        return f"{skill.id}@{digest(without_ref(skill.origin), length=6)}"
    return skill.id
