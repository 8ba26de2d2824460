"""Holds what a call produced, as a value. `router.presentation` turns it into text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from skill_mcp_server.core.skill import Json
from skill_mcp_server.permissions.denial import Denial


class Image(NamedTuple):
    """Is a picture for the model to see."""

    data: bytes
    mime_type: str


class File(NamedTuple):
    """Is a file that a run made or changed."""

    path: str
    size: int


class Page(NamedTuple):
    """Marks a result's text as a part of something longer, which `tool` reads on by `offset`."""

    tool: str
    offset: int = 0
    reaches_end: bool = True
    arguments: str = "the same arguments"
    """What to give the tool, in words."""


@dataclass(frozen=True)
class Result:
    """Holds everything that came of one call."""

    text: str = ""
    """The payload: a body, a file's text, a script's stdout, or the cause of a failure."""
    ok: bool = True
    data: Any = None
    """The payload as JSON data, for a workflow's next step."""
    exit_code: int | None = None
    log: str = ""
    """What was written beside the payload: a script's stderr, a function's prints."""
    files: tuple[File, ...] = ()
    images: tuple[Image, ...] = ()
    notes: tuple[str, ...] = ()
    """The server's own guidance, which is shown after the payload."""
    denials: tuple[Denial, ...] = ()
    """The rights that the call lacked."""
    page: Page | None = None
    differs_from_file: str = ""
    """Why the text is not the content of the file that was read, in words that complete "The file"."""
    instructions: bool = False
    """The text is something for its reader to carry out."""
    blocks: tuple[Json, ...] = ()
    """Other MCP content, such as resource links and audio."""
    structured: Any = None
    """An upstream's own `structuredContent`."""

    @property
    def text_with_blocks(self) -> str:
        """Returns the text for a reader that is no MCP client, and so cannot be given the blocks themselves."""
        parts = [self.text, *(_in_words(block) for block in self.blocks)]
        return "\n".join(part for part in parts if part)


def merged_files(results: Iterable[Result]) -> tuple[File, ...]:
    """Returns the files of all the results, each once and with its last size."""
    files = {}
    for result in results:
        for file in result.files:
            files[file.path] = file
    return tuple(files.values())


def merged_denials(results: Iterable[Result]) -> tuple[Denial, ...]:
    """Returns the denials of the results, each once, but not those that were only foreseen."""
    denials = []
    for result in results:
        for denial in result.denials:
            if not denial.foreseen and denial not in denials:
                denials.append(denial)
    return tuple(denials)


def _in_words(block: Json) -> str:
    content = block.get("resource", block)
    if text := content.get("text"):
        return str(text)
    labels = [content[key] for key in ("mimeType", "uri") if key in content]
    return f"[{' '.join(labels)}]"
