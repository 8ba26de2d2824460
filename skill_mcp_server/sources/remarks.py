"""Says what was passed over when a commit or an archive was turned into a folder."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.skill import Problem

_MOST_OF_ONE_KIND = 20


class Remark(NamedTuple):
    """Says why one path of a commit or an archive is missing from its folder, or may be wrong there."""

    path: str
    """Relative to the folder, with `/` between its names."""
    message: str
    fix: str


def as_problems(remarks: Iterable[Remark], folder: Path) -> list[Problem]:
    """Returns a warning for each remark. Of many that say the same, the first are named and the rest are counted."""
    by_message = defaultdict(list)
    for remark in remarks:
        by_message[remark.message].append(remark)

    problems = []
    for alike in by_message.values():
        for remark in alike[:_MOST_OF_ONE_KIND]:
            path = os.path.join(folder, *remark.path.split("/"))
            problems.append(Problem(path, line=1, level="warning", message=remark.message, fix=remark.fix))
        if len(alike) > _MOST_OF_ONE_KIND:
            last = problems.pop()
            message = f"{last.message} The same holds for {len(alike) - _MOST_OF_ONE_KIND:,} more."
            problems.append(last._replace(message=message))
    return problems
