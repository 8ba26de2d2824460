"""When each skill was last changed: as it says itself, else as git does, else by its file."""

import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from datetime import date
from functools import cache
from typing import Literal, NamedTuple

from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.skill import Skill

_GIT_SECONDS = 60


class Changed(NamedTuple):
    day: date
    by: Literal["updated", "git", "file"]


def last_changed(skills: Iterable[Skill]) -> dict[str, Changed]:
    history = cache(_history)
    return {
        skill.id: _declared(skill) or _committed(skill, history(skill.boundary)) or _saved(skill) for skill in skills
    }


def _declared(skill: Skill) -> Changed | None:
    if found := re.match(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?", skill.meta.updated):
        with suppress(ValueError):
            return Changed(date(int(found[1]), int(found[2]), int(found[3] or 1)), "updated")
    return None


def _committed(skill: Skill, history: dict[str, int]) -> Changed | None:
    seconds = history.get(str(skill.folder or skill.path))
    return None if seconds is None else Changed(date.fromtimestamp(seconds), "git")


def _saved(skill: Skill) -> Changed:
    return Changed(date.fromtimestamp(os.stat(skill.path).st_mtime), "file")


def _history(folder: str) -> dict[str, int]:
    """The time of the latest commit to each file and folder below `folder`, from one pass over the log."""
    # A repository's own settings could name a program for checking signatures.
    log = ["log", "--no-show-signature", "--no-renames", "--relative", "--name-only", "-z", "--format=/%ct", "--", "."]
    if not (git := find_program("git")):
        return {}
    try:
        command = [git, "-C", folder, *log]
        output = subprocess.run(command, input=b"", capture_output=True, timeout=_GIT_SECONDS, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return {}
    times: dict[str, int] = {}
    seconds = 0
    for word in filter(None, (each.lstrip("\n") for each in os.fsdecode(output).split("\0"))):
        if word.startswith("/"):
            seconds = int(word[1:])
            continue
        path = os.path.normpath(os.path.join(folder, word))
        while times.get(path, -1) < seconds:
            times[path], path = seconds, os.path.dirname(path)
    return times
