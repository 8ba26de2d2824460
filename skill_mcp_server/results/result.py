"""What a call produced, as a value. `router.presentation` turns it into text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple


class Image(NamedTuple):
    data: bytes
    mime_type: str


class File(NamedTuple):
    path: str
    size: int


class Page(NamedTuple):
    """Marks a result's text as a stretch of something that can be read on by `offset`."""

    tool: str
    offset: int = 0
    reaches_end: bool = True
    arguments: str = "the same arguments"
    """What to give the tool, in words."""


@dataclass(frozen=True)
class Result:
    text: str = ""
    """The payload: a body, a file's text, a script's stdout, or the cause of a failure."""
    ok: bool = True
    data: Any = None
    exit_code: int | None = None
    log: str = ""
    """What was written beside the payload: a script's stderr, a function's prints."""
    files: tuple[File, ...] = ()
    images: tuple[Image, ...] = ()
    notes: tuple[str, ...] = ()
    """The server's own guidance, shown after the payload and never cut in favour of it."""
    page: Page | None = None
    instructions: bool = False
    """The text is something for its reader to carry out."""
    blocks: tuple[dict[str, Any], ...] = ()
    """Other MCP content, such as resource links and audio."""
    structured: Any = None
    """An upstream's own `structuredContent`."""

    @property
    def text_with_blocks(self) -> str:
        """For a reader that is no MCP client, and so cannot be given the blocks themselves."""
        return "\n".join(filter(None, [self.text, *map(_in_words, self.blocks)]))


def _in_words(block: dict[str, Any]) -> str:
    part = block.get("resource", block)
    return part.get("text") or f"[{' '.join(part[key] for key in ('mimeType', 'uri') if key in part)}]"


def merged_files(results: Iterable[Result]) -> tuple[File, ...]:
    return tuple({file.path: file for result in results for file in result.files}.values())
