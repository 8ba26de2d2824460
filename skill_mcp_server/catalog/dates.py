"""Finds when each skill was last changed: from its `updated` field, else from git, else from its file."""

import os
import re
import subprocess
from collections.abc import Iterable
from datetime import date
from functools import cache
from typing import Literal, NamedTuple

from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.skill import Skill

_DATE = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?")
_GIT_SECONDS = 60
# The log has each commit's time and then its files. No relative path starts with a slash, so that marks a time.
_TIME_MARK = "/"
_LOG_OPTIONS = (
    "--no-show-signature",  # A repository's own settings could name a program for checking signatures.
    "--no-renames",
    "--relative",
    "--name-only",
    "-z",
    f"--format={_TIME_MARK}%ct",
)


class Changed(NamedTuple):
    """Says on which day a skill was last changed, and how that is known."""

    day: date
    by: Literal["updated", "git", "file"]


def last_changed(skills: Iterable[Skill]) -> dict[str, Changed]:
    """Returns the last change of each skill, by id."""
    commit_times_in = cache(_commit_times)
    changes = {}
    for skill in skills:
        changed = _by_updated_field(skill)
        if changed is None:
            changed = _by_git(skill, commit_times_in(skill.boundary))
        if changed is None:
            changed = _by_file(skill)
        changes[skill.id] = changed
    return changes


def _by_updated_field(skill: Skill) -> Changed | None:
    match = _DATE.match(skill.meta.updated)
    if match is None:
        return None
    try:
        day = date(int(match["year"]), int(match["month"]), int(match["day"] or 1))
    except ValueError:
        return None
    return Changed(day, by="updated")


def _by_git(skill: Skill, commit_times: dict[str, int]) -> Changed | None:
    seconds = commit_times.get(str(skill.folder or skill.path))
    if seconds is None:
        return None
    return Changed(date.fromtimestamp(seconds), by="git")


def _by_file(skill: Skill) -> Changed:
    return Changed(date.fromtimestamp(os.stat(skill.path).st_mtime), by="file")


def _commit_times(folder: str) -> dict[str, int]:
    """Returns the time of the latest commit to each file and folder below `folder`, from one pass over the log."""
    times: dict[str, int] = {}
    commit_time = 0
    for field in _git_log(folder).split("\0"):
        field = field.lstrip("\n")
        if field.startswith(_TIME_MARK):
            commit_time = int(field.removeprefix(_TIME_MARK))
        elif field:
            # A commit to a file is also one to each folder above it.
            path = os.path.normpath(os.path.join(folder, field))
            while path not in times or times[path] < commit_time:
                times[path] = commit_time
                path = os.path.dirname(path)
    return times


def _git_log(folder: str) -> str:
    """Returns the log of `folder`, or an empty text if git cannot give one."""
    git = find_program("git")
    if not git:
        return ""
    command = [git, "-C", folder, "log", *_LOG_OPTIONS, "--", "."]
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout)
