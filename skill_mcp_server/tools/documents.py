"""Skills and upstream tools as the plain documents that search ranks. A key starts with the name of what it is for."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.search.document import Document, Documents
from skill_mcp_server.upstream.gateway import UpstreamTool

UPSTREAM_MARK = "@"
"""No id can hold it."""


def documents(catalog: Catalog, upstream: dict[str, UpstreamTool]) -> Documents:
    found: dict[str, Callable[[], Document]] = {
        f"{skill.id} {skill.digest} {skill.category!a}": partial(_of_skill, catalog, skill)
        for skill in catalog.snapshot.for_models.values()
    }
    for tool in upstream.values():
        found[f"{UPSTREAM_MARK}{tool.name} {digest(repr(tool))}"] = partial(_of_tool, tool)
    return found


def _of_skill(catalog: Catalog, skill: Skill) -> Document:
    meta, body = skill.meta, ""
    with suppress(Error):  # It has just been broken or removed, and the next snapshot will say so.
        body = catalog.content(skill).body
    name = skill.id if meta.name == skill.id else f"{skill.id} {meta.name}"
    return Document(f"{name}\n{meta.description}", f"{meta.keywords}\n{skill.category}", body, skill.category)


def _of_tool(tool: UpstreamTool) -> Document:
    summary = f"{tool.server} {tool.bare_name}\n{tool.description}"
    return Document(summary, "", f"{summary}\n{' '.join(tool.schema.get('properties') or ())}", "")
