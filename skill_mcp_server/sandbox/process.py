"""A sandboxed process, from its start to the end of its whole tree."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from subprocess import PIPE
from typing import IO, NamedTuple, Self

import anyio
from anyio.abc import ByteReceiveStream, Process

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.sandbox.launch import Command, Launch
from skill_mcp_server.sandbox.policy import Sandbox

_GRACE_SECONDS = 2


class Finished(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str
    stopped: str | None
    """The limit that ended it, if one did."""


class Slots:
    """Bounds the runs at once, and the queue for them."""

    def __init__(self) -> None:
        self._running = anyio.Semaphore(limits.RUNS_AT_ONCE, fast_acquire=True)
        self._present = 0

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        if self._present >= limits.RUNS_AT_ONCE + limits.RUNS_WAITING:
            raise Error(f"The limit of {limits.RUNS_WAITING} waiting runs is reached. Try again when some have ended.")
        self._present += 1
        try:
            async with self._running:
                yield
        finally:
            self._present -= 1


class Child:
    def __init__(self, process: Process, launch: Launch) -> None:
        self.process = process
        self.launch = launch

    @classmethod
    async def start(cls, sandbox: Sandbox, command: Command, *, stderr: int | IO[bytes] = PIPE) -> Self:
        # Started from the event loop's thread: bubblewrap dies with the thread that started it.
        with anyio.CancelScope(shield=True):
            launch = await anyio.to_thread.run_sync(Launch, sandbox, command)
            try:
                process = await anyio.open_process(launch.argv, stderr=stderr, **launch.options)
            except BaseException:
                launch.close()
                raise
        return cls(process, launch)

    async def stop(self) -> int:
        """Ends the whole tree, and returns the exit code."""
        self.launch.close()
        with anyio.move_on_after(_GRACE_SECONDS, shield=True):
            if sys.platform == "win32" and self.process.returncode is None:
                with suppress(ProcessLookupError):
                    self.process.kill()  # Windows then ends all that is in the launcher's job.
            await self.process.wait()
        with anyio.move_on_after(_GRACE_SECONDS, shield=True):
            if self.process.returncode is None:
                self.process.kill()
            await self.process.aclose()
        return -1 if self.process.returncode is None else self.process.returncode


def timeout_message(seconds: float) -> str:
    return f"It timed out, and was stopped at the limit of {seconds:g} s. Do less in one run, or raise --timeout."


async def run(sandbox: Sandbox, command: Command, *, stdin: bytes, seconds: float) -> Finished:
    stdout, stderr = bytearray(), bytearray()
    stopped = None

    async def feed() -> None:
        assert child.process.stdin
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):  # It need not read its input.
            await child.process.stdin.send(stdin)
            await child.process.stdin.aclose()

    async def collect(stream: ByteReceiveStream | None, into: bytearray) -> None:
        nonlocal stopped
        assert stream
        async for chunk in stream:
            into += chunk
            if len(stdout) + len(stderr) > limits.OUTPUT_BYTES:
                stopped = (
                    f"It was stopped at the limit of {limits.size(limits.OUTPUT_BYTES)} of output. Write to a file."
                )
                tasks.cancel_scope.cancel()

    child = await Child.start(sandbox, command)
    try:
        with anyio.move_on_after(seconds) as deadline:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(feed)
                tasks.start_soon(collect, child.process.stdout, stdout)
                tasks.start_soon(collect, child.process.stderr, stderr)
                await child.process.wait()
                # Where the tree cannot be ended for sure, a survivor may hold the pipes open.
                tasks.cancel_scope.deadline = anyio.current_time() + _GRACE_SECONDS
    finally:
        exit_code = await child.stop()
    stopped = timeout_message(seconds) if deadline.cancelled_caught else stopped
    return Finished(exit_code, stdout.decode(errors="replace"), stderr.decode(errors="replace"), stopped)
