"""Finds the problems in a set of skills, for their author."""

from collections.abc import Collection
from contextlib import suppress

from skill_mcp_server.agents.workflow_checks import check_workflows
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.checks import check
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import UPSTREAM_PREFIX
from skill_mcp_server.core.skill import Problem
from skill_mcp_server.management.library.pinned import drift
from skill_mcp_server.upstream.gateway import Gateway


async def find_problems(
    catalog: Catalog, gateway: Gateway, *, fixed_tools: Collection[str], has_upstreams: bool, strict: bool
) -> list[Problem]:
    """Returns the problems in the order of their places. With `strict`, the Agent Skills specification applies."""
    await gateway.settled()
    known_tools = set(fixed_tools)
    for tool in gateway.tools.values():
        known_tools |= {tool.name, tool.bare_name}

    def is_tool(name: str) -> bool:
        if name in known_tools:
            return True
        # A name that cannot be checked passes: a skill repository's CI has none of its users' upstreams.
        cannot_be_checked = not has_upstreams or gateway.server_of(name) in gateway.failures()
        return name.startswith(UPSTREAM_PREFIX) and cannot_be_checked

    problems = {*check(catalog.snapshot, strict=strict), *check_workflows(catalog, is_tool=is_tool)}
    if catalog.serves_library:
        with suppress(Error):  # The scan has reported a damaged lock.
            problems.update(drift(catalog.library, level="error" if strict else "warning"))
    if not problems and not catalog.snapshot.skills:
        empty = Problem(
            path=catalog.sources[0].location,
            line=1,
            level="error" if strict else "warning",
            message="There is no skill here.",
            fix="Check the path.",
        )
        return [empty]
    return sorted(problems)
