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

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.text import shorten, without_credentials

_INSTALL_SECONDS = 1800
_LOCK_POLL_SECONDS = 0.1


class InstallError(Error):
    """An installer failed. `output` is what it printed."""

    def __init__(self, output: str) -> None:
        self.output = without_credentials(output)
        super().__init__(
            f"The packages could not be installed: {shorten(self.output, 800)}\n"
            "Check the server's connection to its package index, and the names that the skill declares."
        )


async def build_once(target: Path, build: Callable[[Path], Awaitable[None]]) -> None:
    """Has `build` fill a scratch folder, and renames that to `target`. So a target that exists needs no lock."""
    if os.path.isdir(target):
        return
    async with _locked(target):
        if os.path.isdir(target):
            return
        scratch = await anyio.to_thread.run_sync(_fresh_scratch, target)
        try:
            await build(scratch)
            os.rename(scratch, target)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(partial(shutil.rmtree, scratch, ignore_errors=True))
            raise


async def run_tool(argv: list[str], *, cwd: Path, env: Mapping[str, str]) -> str:
    """Runs an installer outside the sandbox, and returns what it printed."""
    with anyio.move_on_after(_INSTALL_SECONDS):
        done = await anyio.run_process(argv, input=b"\n", stderr=STDOUT, check=False, cwd=cwd, env=env)
        output = done.stdout.decode(errors="replace")
        if done.returncode:
            raise InstallError(output)
        return output
    raise InstallError(f"it took more than {_INSTALL_SECONDS} s.")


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
