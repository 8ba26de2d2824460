"""How much text one result may hold, so that no host cuts it."""

from dataclasses import dataclass
from typing import Self

from skill_mcp_server.core import limits
from skill_mcp_server.core.text import fit


@dataclass(frozen=True)
class PageSize:
    """Room for text. Some hosts count UTF-8 bytes and one also counts lines, so both are limited."""

    size: int
    lines: int

    @classmethod
    def of(cls, characters: int) -> Self:
        """Returns the room that `--page-size` gives. A larger page also has more lines."""
        return cls(size=characters, lines=max(limits.PAGE_LINES, characters * limits.PAGE_LINES // limits.PAGE_CHARS))

    def holds(self, text: str) -> bool:
        return len(text) <= self.size and _byte_count(text) <= self.size and _line_count(text) <= self.lines

    def without(self, text: str) -> "PageSize":
        """Returns the room that is left beside `text`."""
        return PageSize(size=self.size - _byte_count(text), lines=self.lines - _line_count(text))

    def half(self) -> "PageSize":
        return PageSize(size=self.size // 2, lines=self.lines // 2)

    def head(self, text: str) -> str:
        """Returns the start of `text` that fits. It ends with a whole line, unless that would waste much room."""
        head = fit(text, self.size)
        if _line_count(head) > self.lines:
            *_, rest = head.split("\n", self.lines - 1)
            return head.removesuffix(rest)
        line_end = head.rfind("\n") + 1
        if len(head) < len(text) and line_end > 0.9 * len(head):
            return head[:line_end]
        return head

    def tail(self, text: str) -> str:
        """Returns the end of `text` that fits."""
        lines = fit(text, self.size, keep_end=True).split("\n")
        return "\n".join(lines[-self.lines :])


def _byte_count(text: str) -> int:
    return len(text.encode(errors="replace"))


def _line_count(text: str) -> int:
    return text.count("\n") + 1
