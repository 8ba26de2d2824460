"""Pages of a list that is keyed by skill id."""

import json
from bisect import bisect_right
from collections.abc import Callable, Mapping

from skill_mcp_server.core import limits
from skill_mcp_server.core.skill import Json, Skill


def page(skills: Mapping[str, Skill], cursor: str | None, describe: Callable[[Skill], Json | None], key: str) -> Json:
    """As many as a result holds, because some hosts read only the first page. The cursor is the last id."""
    ids = list(skills)
    items: list[Json] = []
    room, last = limits.RESULT_BYTES, ""
    for skill_id in ids[bisect_right(ids, cursor or "") :]:
        if item := describe(skills[skill_id]):
            room -= len(json.dumps(item))
            if room < 0 and items:
                return {key: items, "nextCursor": last}
            items.append(item)
            last = skill_id
    return {key: items}
