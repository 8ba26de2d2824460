"""Finds skills by category, which is a path such as `office/slides`."""

from collections.abc import Collection, Iterable

from skill_mcp_server.core.names import loosely
from skill_mcp_server.core.skill import Skill


def all_categories(skills: Iterable[Skill]) -> list[str]:
    """Returns the skills' categories and all those above them, sorted."""
    found = set()
    for category in {skill.category for skill in skills}:
        while category:
            found.add(category)
            category = category.rpartition("/")[0]
    return sorted(found)


def categories_named(name: str, categories: Collection[str]) -> list[str]:
    """Returns the categories that `name` means: a whole path, or else the end of one."""
    wanted = loosely(name)
    whole = [category for category in categories if loosely(category) == wanted]
    return whole or [category for category in categories if loosely(category).endswith(f"/{wanted}")]


def is_within(skill: Skill, categories: Collection[str]) -> bool:
    """Says whether the skill is in one of the categories or below it. With no category, every skill is."""
    if not categories:
        return True
    return any(f"{skill.category}/".startswith(f"{category}/") for category in categories)
