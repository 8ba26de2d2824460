"""The log, on stderr: one line a record, with no secret and no traceback."""

import logging
import os
import sys
from collections.abc import Callable

from skill_mcp_server.core.text import printable


class _Lines(logging.Formatter):
    mask: Callable[[str], str] = staticmethod(str)

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            message += f": {record.exc_info[1]!r}"
        line = f"{record.levelname.lower()}: {printable(self.mask(message))}"
        if record.exc_info and os.environ.get("SKILL_MCP_DEBUG"):
            line += "\n" + self.mask(self.formatException(record.exc_info))
        return line


_FORMATTER = _Lines()


def configure_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_FORMATTER)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("skill_mcp_server").setLevel(logging.INFO)


def mask_in_logs(mask: Callable[[str], str]) -> None:
    _FORMATTER.mask = mask
