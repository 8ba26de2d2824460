"""Defines what every kind of package, such as Python's or Node's, has to provide.

To add a kind, write one module with a class that fits `Ecosystem`, and list it in `installer.py`.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from skill_mcp_server.core.progress import Progress
from skill_mcp_server.packages.imports import Imports
from skill_mcp_server.packages.skill_code import Program, SkillCode

NODE_PREFIX = "npm:"


@dataclass(frozen=True, kw_only=True)
class Clues:
    """Holds all that shows which packages one program needs."""

    code: SkillCode
    program: Program
    imports: Imports
    from_header: tuple[str, ...]
    """What the skill's header lists as `dependencies`."""
    granted: tuple[str, ...]
    """What the operator added for this ecosystem, without its prefix."""


@dataclass(frozen=True, kw_only=True)
class Requirements:
    """Says what one environment has to hold. Programs with equal requirements share an environment."""

    packages: tuple[str, ...]
    """As the ecosystem spells them, in order."""
    runtime_version: str = ""


@dataclass(frozen=True, kw_only=True)
class Environment:
    """Is a folder of installed packages, with all that a run needs in order to use them."""

    folder: Path
    programs: Path
    """The folder to put on the PATH."""
    variables: Mapping[str, str] = field(default_factory=dict)
    also_readable: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    """What the model should know, such as a package that was left out."""


class Ecosystem(Hashable, Protocol):
    """Finds and installs one kind of package."""

    prefix: str
    """What a package of this kind starts with in `grant --package`. Python's have none."""

    def requirements(self, clues: Clues) -> Requirements | None:
        """Returns what the program needs, or None if it needs no environment of this kind. It may read files."""

    async def provide(self, requirements: Requirements, progress: Progress) -> Environment:
        """Returns the environment, and builds it if it is not in the cache."""
