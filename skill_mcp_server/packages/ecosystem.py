"""Defines what every kind of package, such as Python's or Node's, has to provide.

To add a kind, write one module with a class that fits `Ecosystem`, and list it in `installer.py`.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.formats.install_lines import packages_to_install
from skill_mcp_server.packages.imports import Imports
from skill_mcp_server.packages.skill_code import Program, SkillCode


class Named(NamedTuple):
    """Holds the packages that are named outside a skill's code, each with the prefix of its ecosystem."""

    in_header: tuple[str, ...] = ()
    """What the skill's header lists as `dependencies`."""
    in_install_steps: tuple[str, ...] = ()
    """What its instructions or its `metadata` say to install. Some are for other tasks, or are only examples."""
    granted: tuple[str, ...] = ()

    @classmethod
    def of(cls, skill: Skill, body: str, *, granted: tuple[str, ...]) -> Self:
        in_install_steps = (*skill.meta.installs, *packages_to_install(body))
        return cls(in_header=skill.meta.packages, in_install_steps=in_install_steps, granted=granted)


@dataclass(frozen=True, kw_only=True)
class Clues:
    """Holds all that shows which packages one program needs."""

    code: SkillCode
    program: Program
    imports: Imports
    named: Named
    """Only this ecosystem's packages, without their prefix."""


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
    node_modules: Path | None = None
    also_readable: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    """What the model should know, such as a package that was left out."""
    unmet: tuple[str, ...] = ()
    """If the notes are about Python packages that are not as required, the normalized name for each note."""


class Provider(Hashable, Protocol):
    """Installs one kind of thing."""

    async def provide(self, requirements: Requirements, progress: Progress) -> Environment:
        """Returns the environment, and builds it if it is not in the cache."""


class Ecosystem(Provider, Protocol):
    """Finds and installs one kind of package."""

    prefix: str
    """What a package of this kind starts with in `grant --package`. Python's have none."""

    def requirements(self, clues: Clues) -> Requirements | None:
        """Returns what the program needs, or None if it needs no environment of this kind. It may read files."""
