"""Tells a sample, which is a test's fixture or a template for new skills, from a skill that is meant for use."""

from skill_mcp_server.core.skill import Metadata
from skill_mcp_server.formats.header import is_placeholder

# These hold samples wherever they are.
_FIXTURE_FOLDERS = frozenset({"fixtures", "__fixtures__", "test-fixtures", "test_fixtures", "testdata", "__tests__"})
_TEMPLATE_FOLDERS = frozenset({"template", "templates", "_template", "skill-template", "template-skill"})
# These do so only at the top of a skill. Anywhere else they may well be categories of real skills.
_MATERIAL_FOLDERS = _TEMPLATE_FOLDERS | {"assets", "example", "examples", "sample", "samples"}
_TEST_FOLDERS = frozenset({"test", "tests", "evals"})


def is_sample(meta: Metadata | None, *, parents: tuple[str, ...], name: str, outer_depth: int | None) -> bool:
    """Says whether the skill in the folder or file `name`, below the folders `parents`, is a sample.

    If it lies inside another skill, the first `outer_depth` of those folders lead to that one.
    """
    if not _FIXTURE_FOLDERS.isdisjoint(map(str.lower, parents)):
        return True
    if meta and _is_unfilled(meta, folders=(*parents[-1:], name)):
        return True
    if outer_depth is None:
        return False
    between = parents[outer_depth:]
    if not between:  # Directly inside another skill, `test` is as likely to be a skill that runs tests.
        return name.lower() in _MATERIAL_FOLDERS
    return between[0].lower() in _MATERIAL_FOLDERS | _TEST_FOLDERS


def _is_unfilled(meta: Metadata, *, folders: tuple[str, ...]) -> bool:
    if "{{" in meta.name:
        return True
    return not _TEMPLATE_FOLDERS.isdisjoint(map(str.lower, folders)) and is_placeholder(meta.description)
