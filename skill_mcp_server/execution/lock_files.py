"""Takes the relay's address out of the files that installers wrote, where it would break the user's project."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.packages.installer import Installer
from skill_mcp_server.results.result import File

_NAME = re.compile(
    r".*(lock|shrinkwrap|requirements|constraints).*|pyproject\.toml|Pipfile|package\.json|\.(npm|yarn)rc.*"
)
_SECONDS_FOR_ALL = 30
_MOST_FILES = 200
# The record of a run's changes leaves node_modules out.
_BESIDE_PACKAGE_JSON = (".package-lock.json", ".modules.yaml", ".pnpm/lock.yaml", ".yarn-integrity")


async def restore_real_urls(
    files: Sequence[File], *, roots: list[Path], relay_url: str, installer: Installer
) -> tuple[str, ...]:
    """Rewrites those of a run's `files` that name its relay. Returns a note for each that could not be."""
    paths = [Path(file.path) for file in files if _NAME.fullmatch(os.path.basename(file.path))]
    if not paths:
        return ()
    for folder in {path.parent for path in paths}:
        paths += [folder / "node_modules" / name for name in _BESIDE_PACKAGE_JSON]

    notes = []
    deadline = anyio.current_time() + _SECONDS_FOR_ALL
    for target, text in await run_sync(_files_that_name, relay_url, paths, roots):
        try:
            with anyio.fail_after(deadline - anyio.current_time()):
                await anyio.lowlevel.checkpoint()  # The deadline holds even if nothing below has to wait.
                relay = await installer.relay()
                restored = await relay.with_real_urls(text, base_url=relay_url)
            await run_sync(target.write, restored.encode(errors="surrogateescape"))
            if "/TOKEN/" in restored and "/TOKEN/" not in text:
                notes.append(f"In {target.path}, TOKEN stands for a part of the index's address that seems secret.")
        except (Error, OSError) as error:
            notes.append(f"{target.path} still names {relay_url}, which works only in a run. {error}")
    return tuple(notes)


def _files_that_name(url: str, paths: list[Path], roots: list[Path]) -> list[tuple[Confined, str]]:
    """Returns each of the files that is text and holds `url`, with that text."""
    found: list[tuple[Confined, str]] = []
    for path in paths:
        if len(found) == _MOST_FILES:
            break
        with suppress(OSError, Error):
            if target := confine(path, roots):
                with target.open() as file:
                    data = file.read(limits.EDITED_FILE_BYTES + 1)
                if url.encode() in data and b"\0" not in data and len(data) <= limits.EDITED_FILE_BYTES:
                    found.append((target, data.decode(errors="surrogateescape")))
    return found
