"""Describes skills and their problems, as frozen values."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Kind = Literal["instructions", "prompt", "functions", "workflow"]
Level = Literal["error", "warning", "note"]

NODE_PREFIX = "npm:"
"""Marks a package as Node's in a list that also holds Python's."""

TASK_PARAMETERS: Json = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "What the skill should do."}},
}


class Problem(NamedTuple):
    """Says what is wrong with a file, or worth knowing about it, and how to mend it."""

    path: str
    line: int
    level: Level
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.level}: {self.message} {self.fix}"

    def as_json(self) -> Json:
        return {"path": self.path, "line": self.line, "level": self.level, "message": f"{self.message} {self.fix}"}


class Metadata(NamedTuple):
    """Holds what a skill says about itself. A listing needs only this, and nothing else is kept in memory."""

    kind: Kind
    name: str
    description: str
    version: str | None = None
    parameters: Json | None = None
    argument_hint: str = ""
    updated: str = ""
    keywords: str = ""
    draft: bool = False
    model_invocable: bool = True
    user_invocable: bool = True
    fork: bool = False
    """It is delegated, if there is a model."""
    packages: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    argument_names: tuple[str, ...] = ()
    """The names by which its text refers to the words of the task."""
    installs: tuple[str, ...] = ()
    """The packages that its `metadata` tells a host to install."""


class Content(NamedTuple):
    """Holds the part of a skill that is not read until the skill is called."""

    body: str
    code: str = ""
    """The text of `tools.py`, for a `functions` skill."""


@dataclass(frozen=True)
class Source:
    """Is a place that skills come from, as the operator named it."""

    location: str
    """An absolute path, or a git URL without its credentials."""
    prefix: str = ""
    from_working_directory: bool = False
    """Nobody named it: it came with whatever project the server was started in."""
    is_library: bool = False

    def __str__(self) -> str:
        return f"{self.prefix}={self.location}" if self.prefix else self.location


class Skill(NamedTuple):
    """Is a skill with its place in the catalog. It is a tuple, because a reload makes tens of thousands."""

    id: str
    category: str
    meta: Metadata
    path: str
    """The main file."""
    digest: str
    """A hash of the content: equal digests mean equal text."""
    source: Source
    boundary: str
    """The folder that nothing the skill cites may leave."""
    origin: str
    """Where it comes from. Unlike `path`, it survives updates of a git source or an archive."""
    stale: Problem | None = None
    """Set while a bad edit keeps an earlier version in service."""
    sample: bool = False
    """It is a test's fixture or a template. It loads by its id, but is offered to nobody."""
    wanted_id: str = ""
    """The id that it would have, if a namesake did not have that."""

    @property
    def folder(self) -> Path | None:
        """Returns the folder of its own files. A YAML skill has none: it shares its folder with others."""
        return Path(os.path.dirname(self.path)) if self.meta.kind in ("instructions", "functions") else None

    @property
    def parameters(self) -> Json:
        if self.meta.parameters is not None:
            return self.meta.parameters
        hint = self.meta.argument_hint
        if self.meta.argument_names:
            hint = hint or " ".join(f"[{name}]" for name in self.meta.argument_names)
            hint += " (in this order, with quotes around one that has spaces)"
        if hint:
            return {"type": "object", "properties": {"task": {"type": "string", "description": hint}}}
        return TASK_PARAMETERS
