"""Builds each environment once, however many calls and servers want it at the same time."""

import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from subprocess import STDOUT

import anyio

from skill_mcp_server.core.cache import discard, mark_used
from skill_mcp_server.core.errors import Error, reason_and_path
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.full_disk import tells_of_full_disk
from skill_mcp_server.core.text import shorten, without_credentials
from skill_mcp_server.packages.contents import is_whole, record_contents

_INSTALL_SECONDS = 1800
_LOCK_POLL_SECONDS = 0.1


class InstallError(Error):
    """An installer failed. `output` is what it printed."""

    def __init__(self, output: str) -> None:
        self.output = without_credentials(output)
        advice = "Check the server's connection to its package index, and the names that the skill declares."
        self.is_for_a_full_disk = tells_of_full_disk(output)
        if self.is_for_a_full_disk:
            advice = "The disk is full. Ask the user to free some space, and then try again."
        super().__init__(f"The packages could not be installed: {shorten(self.output, 800)}\n{advice}")


async def is_built(target: Path, *, essentials: tuple[str, ...]) -> bool:
    """Says whether the environment `target` is there and whole, and if so keeps it from being trimmed.

    `essentials` are paths that every environment of its kind holds.
    """

    def check() -> bool:
        if not os.path.isdir(target):
            return False
        mark_used(target)
        return is_whole(target, essentials=essentials)

    return await anyio.to_thread.run_sync(check)


async def build_once(target: Path, build: Callable[[Path], Awaitable[None]], *, essentials: tuple[str, ...]) -> None:
    """Has `build` fill a scratch folder, and renames that to `target`. So a target that is whole needs no lock."""
    try:
        async with _locked(target):
            if not await is_built(target, essentials=essentials):
                await _build_and_rename(target, build)
    except OSError as error:
        raise InstallError(f"{reason_and_path(error)}.") from None


async def run_tool(argv: list[str], *, cwd: Path, env: Mapping[str, str]) -> str:
    """Runs an installer outside the sandbox, and returns what it printed."""
    with anyio.move_on_after(_INSTALL_SECONDS):
        async with await anyio.open_process(argv, stderr=STDOUT, cwd=cwd, env=env) as process:
            assert process.stdin
            assert process.stdout
            await process.stdin.aclose()  # It must not wait for an answer.
            output = b"".join([chunk async for chunk in process.stdout]).decode(errors="replace")
        if process.returncode:
            raise InstallError(output)
        return output
    raise InstallError(f"it took more than {_INSTALL_SECONDS} s.")


async def _build_and_rename(target: Path, build: Callable[[Path], Awaitable[None]]) -> None:
    scratch = await anyio.to_thread.run_sync(_fresh_scratch, target)
    try:
        await build(scratch)
        await anyio.to_thread.run_sync(_put_in_place, scratch, target)
    except BaseException:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(partial(shutil.rmtree, scratch, ignore_errors=True))
        raise


def _put_in_place(scratch: Path, target: Path) -> None:
    discard(target)
    record_contents(scratch, target=target)
    os.rename(scratch, target)


def _fresh_scratch(target: Path) -> Path:
    for abandoned in target.parent.glob(f"{target.name}.building-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    return Path(tempfile.mkdtemp(dir=target.parent, prefix=f"{target.name}.building-"))


@asynccontextmanager
async def _locked(target: Path) -> AsyncIterator[None]:
    # Importing filelock takes 15 ms, and most starts install nothing.
    from filelock import AsyncFileLock  # noqa: PLC0415

    own_folder(target.parent, "--cache-dir")
    async with AsyncFileLock(target.with_suffix(".lock"), poll_interval=_LOCK_POLL_SECONDS, run_in_executor=False):
        yield
