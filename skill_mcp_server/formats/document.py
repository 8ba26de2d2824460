"""What reading a skill's main file gives."""

from typing import TYPE_CHECKING, NamedTuple

from skill_mcp_server.core.skill import Content, Metadata, Problem

if TYPE_CHECKING:
    from skill_mcp_server.formats.yaml_values import Fields


class Document(NamedTuple):
    meta: Metadata
    content: Content
    warnings: tuple[Problem, ...]
    fields: "Fields"
    """The header as it was written, for `check`."""
    body_line: int = 1
