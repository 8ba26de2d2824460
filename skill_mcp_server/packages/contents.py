"""Records the files of an environment, so that one which was deleted in part is not taken for whole."""

import json
import os
from contextlib import suppress
from pathlib import Path

from skill_mcp_server.core.cache import beside
from skill_mcp_server.core.files import write_atomically

_RECORD_SUFFIX = ".json"


def record_contents(folder: Path, *, target: Path) -> None:
    """Records what `folder` holds as the contents of the environment `target`."""
    names_by_folder = {}
    for parent, folders, files in os.walk(folder):
        if "__pycache__" in folders:  # Python does without it.
            folders.remove("__pycache__")
        names_by_folder[os.path.relpath(parent, folder)] = folders + files
    write_atomically(beside(target, _RECORD_SUFFIX), json.dumps(names_by_folder).encode(), mode=0o644, durable=False)


def is_whole(target: Path, *, essentials: tuple[str, ...]) -> bool:
    """Says whether the environment has all of its files. It lists every folder, so call it in a thread.

    One from an earlier release has no record, and is taken as it is if it has the `essentials`.
    """
    if not all(os.path.exists(target / path) for path in essentials):
        return False
    record = beside(target, _RECORD_SUFFIX)
    if not os.path.exists(record):
        with suppress(OSError):
            record_contents(target, target=target)
        return True
    try:
        for folder, names in json.loads(record.read_bytes()).items():
            if set(names).difference(os.listdir(os.path.join(target, folder))):
                return False
    except (OSError, ValueError):
        return False
    return True
