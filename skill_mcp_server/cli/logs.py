"""Writes the log to stderr, one line a record, with no secret and no traceback."""

import json
import logging
import os
import sys
from collections.abc import Callable
from datetime import UTC, datetime

from skill_mcp_server.core.text import printable


class _Lines(logging.Formatter):
    mask: Callable[[str], str] = staticmethod(str)
    as_json = False

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.exc_info:
            _, error, _ = record.exc_info
            if error:
                message += f": {error!r}"
            if os.environ.get("SKILL_MCP_DEBUG"):
                return self.mask(f"{message}\n{self.formatException(record.exc_info)}")
        level = record.levelname.lower()
        message = self.mask(message)
        if not self.as_json:
            return f"{level}: {printable(message)}"
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        return json.dumps({"time": time, "level": level, "logger": record.name, "message": message})


_FORMATTER = _Lines()


def configure_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_FORMATTER)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("skill_mcp_server").setLevel(logging.INFO)


def mask_in_logs(mask: Callable[[str], str]) -> None:
    _FORMATTER.mask = mask


def log_as_json() -> None:
    _FORMATTER.as_json = True
