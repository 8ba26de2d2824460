"""Says what was passed over when a commit or an archive was turned into a folder."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.text import count

_MOST_OF_ONE_KIND = 20
_MOST_IN_WORDS = 10


class Remark(NamedTuple):
    """Says why one path of a commit or an archive is missing from its folder, or may be wrong there."""

    path: str
    """Relative to the folder, with `/` between its names."""
    message: str
    fix: str


def within(remarks: Iterable[Remark], folder: str) -> list[Remark]:
    """Returns the remarks on `folder` and on what is in it. An empty `folder` stands for the whole source."""
    return [remark for remark in remarks if not folder or f"{remark.path}/".startswith(f"{folder}/")]


def in_words(remarks: Sequence[Remark]) -> list[str]:
    """Returns a line for each of the first remarks, and one that counts the rest."""
    lines = [f"{remark.path}: {remark.message}" for remark in remarks[:_MOST_IN_WORDS]]
    if len(remarks) > _MOST_IN_WORDS:
        lines.append(f"There are such remarks on {count(len(remarks) - _MOST_IN_WORDS, 'more file')}.")
    return lines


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
