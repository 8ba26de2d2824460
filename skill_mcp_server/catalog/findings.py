"""Defines what a scan of one source finds, before its skills have ids."""

from dataclasses import dataclass, field
from typing import NamedTuple

from skill_mcp_server.catalog.cache_entry import CacheEntry
from skill_mcp_server.core.skill import Problem, Source


class FoundSkill(NamedTuple):
    """Describes files that look like a skill. Its `entry` says whether they could be read as one."""

    entry: CacheEntry
    paths: tuple[str, ...]
    """Its files, the main one first."""
    parents: tuple[str, ...]
    """The names of the folders above it, inside the source."""
    default_name: str
    """The name of its folder, or of its YAML file without the suffix."""
    boundary: str
    origin: str
    in_archive: bool
    sample: bool
    """Whether it is a test's fixture or a template."""
    pinned_origin: str = ""
    """The origin that the library's lock gives it. `origin` then only names its place in the metadata cache."""

    @property
    def main_file(self) -> str:
        return self.paths[0]

    @property
    def parts(self) -> tuple[str, ...]:
        """Its path inside the source, name by name."""
        return (*self.parents, self.default_name)


@dataclass
class Findings:
    """Collects all that one scan of a source found."""

    source: Source
    skills: list[FoundSkill] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    trees: set[str] = field(default_factory=set)
    """Real folders in which a change matters."""
    anchors: set[str] = field(default_factory=set)
    """Paths that matter but send no events: roots, links, and what links lead to."""
    replacing: set[str] = field(default_factory=set)
    """The origins of the library's corrected copies, which are served in place of their originals."""
