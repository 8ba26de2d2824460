"""Defines the result of reading a skill, whatever its kind."""

from typing import NamedTuple

from skill_mcp_server.core.skill import Content, Metadata, Problem
from skill_mcp_server.formats.fields import Fields


class Document(NamedTuple):
    """Holds everything that was read from a skill's main file."""

    meta: Metadata
    content: Content
    warnings: tuple[Problem, ...]
    fields: Fields
    """The header as it was written, for `check`."""
    body_line: int = 1
