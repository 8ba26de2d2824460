"""Starts a sandboxed process, collects its output, and ends its whole tree."""

import sys
from collections.abc import Callable
from contextlib import suppress
from subprocess import PIPE
from typing import IO, NamedTuple, Self

import anyio
from anyio.abc import ByteReceiveStream, Process

from skill_mcp_server.core import limits
from skill_mcp_server.sandbox.launch import Command, Launch
from skill_mcp_server.sandbox.policy import Sandbox

_GRACE_SECONDS = 2


class Finished(NamedTuple):
    """Holds how a process ended, and what it printed."""

    exit_code: int | None
    """It has none if it was cancelled."""
    stdout: str
    stderr: str
    stopped: str | None
    """The limit that ended it, if one did."""


class Child:
    """Is a running process, and the means to end all that it started."""

    def __init__(self, process: Process, launch: Launch) -> None:
        self.process = process
        self.launch = launch

    @classmethod
    async def start(cls, sandbox: Sandbox, command: Command, *, stderr: int | IO[bytes] = PIPE) -> Self:
        # It is started from the event loop's thread: bubblewrap dies with the thread that started it.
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


async def run(
    sandbox: Sandbox,
    command: Command,
    *,
    stdin: bytes,
    seconds: float,
    on_output: Callable[[bytes], None] = lambda chunk: None,
    stop: anyio.CancelScope | None = None,
) -> Finished:
    """Runs the command until it exits, or reaches the limit on time or output.

    Cancelling `stop` ends it too, and what it has printed is still returned.
    """
    stdout, stderr = bytearray(), bytearray()
    stopped = None

    async def feed() -> None:
        assert child.process.stdin
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):  # It need not read its input.
            await child.process.stdin.send(stdin)
            if stdin or not command.waits_for_all:  # Some servers exit when their input ends.
                await child.process.stdin.aclose()

    async def collect(stream: ByteReceiveStream | None, into: bytearray) -> None:
        nonlocal stopped
        assert stream
        async for chunk in stream:
            into += chunk
            on_output(chunk)
            if len(stdout) + len(stderr) > limits.OUTPUT_BYTES:
                stopped = (
                    f"It was stopped at the limit of {limits.size(limits.OUTPUT_BYTES)} of output. Write to a file."
                )
                tasks.cancel_scope.cancel()

    child = await Child.start(sandbox, command)
    try:
        with anyio.move_on_after(seconds) as deadline, stop or anyio.CancelScope():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(feed)
                tasks.start_soon(collect, child.process.stdout, stdout)
                tasks.start_soon(collect, child.process.stderr, stderr)
                await child.process.wait()
                # Where the tree cannot be ended for sure, a survivor may hold the pipes open.
                tasks.cancel_scope.deadline = anyio.current_time() + _GRACE_SECONDS
    finally:
        exit_code = await child.stop()
    if deadline.cancelled_caught:
        stopped = timeout_message(seconds)
    return Finished(
        exit_code=exit_code,
        stdout=stdout.decode(errors="replace"),
        stderr=stderr.decode(errors="replace"),
        stopped=stopped,
    )
