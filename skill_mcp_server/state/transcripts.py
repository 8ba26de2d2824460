"""Saves what was said in each delegation, as one JSON file for each."""

import json
import logging
import secrets
import time
from collections.abc import Callable
from pathlib import Path

from skill_mcp_server.core.files import write_atomically
from skill_mcp_server.core.skill import Json

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1

_LONGEST_ID_IN_FILE_NAME = 60


class Transcripts:
    """Writes transcripts to a folder, after `mask` has hidden the secrets in them."""

    def __init__(self, folder: Path, mask: Callable[[str], str]) -> None:
        self._folder = folder
        self._mask = mask

    def save(self, record: Json) -> Path | None:
        """Returns the new file, or None if it could not be written, which must not cost the caller their result."""
        timestamp = time.strftime("%Y%m%d-%H%M%S")
        skill_id = record["skill"][:_LONGEST_ID_IN_FILE_NAME]
        path = self._folder / f"{timestamp}-{skill_id}-{secrets.token_hex(3)}.json"
        text = json.dumps({"version": FORMAT_VERSION, **record}, indent=1, ensure_ascii=False)
        try:
            write_atomically(path, self._mask(text).encode(errors="replace"))
        except OSError as error:
            logger.warning("The transcript was not saved: %s", error)
            return None
        return path
