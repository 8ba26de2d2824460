"""Cuts a list of skills into the pages that MCP's list requests ask for."""

import json
from bisect import bisect_right
from collections.abc import Callable, Mapping

from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.skill import Json, Skill

Describe = Callable[[Skill], Json | None]
"""Returns a skill's item in a list, or None to leave it out."""


async def page(skills: Mapping[str, Skill], *, cursor: str | None, describe: Describe, key: str) -> Json:
    """Returns a list result with the items under `key`. The cursor is the last id of the page before.

    A page is as large as a result can be, because some hosts read only the first.
    """

    def fill() -> Json:
        ids = list(skills)
        items: list[Json] = []
        room = limits.RESULT_BYTES
        last_id = ""
        for skill_id in ids[bisect_right(ids, cursor or "") :]:
            item = describe(skills[skill_id])
            if item is None:
                continue
            room -= len(json.dumps(item))
            if room < 0 and items:
                return {key: items, "nextCursor": last_id}
            items.append(item)
            last_id = skill_id
        return {key: items}

    return await run_sync(fill)
