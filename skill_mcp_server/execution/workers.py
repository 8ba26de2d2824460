"""Warm processes for `functions` skills, so that only the first call pays for the imports."""

import os
import tempfile
from collections.abc import Hashable
from typing import IO, Self

import anyio

from skill_mcp_server.core import limits
from skill_mcp_server.core.json_pipe import JsonPipe
from skill_mcp_server.sandbox.launch import Command
from skill_mcp_server.sandbox.policy import Sandbox
from skill_mcp_server.sandbox.process import Child

IDLE_SECONDS = 300.0
_MOST_IDLE = 16


class Worker:
    def __init__(self, child: Child, log: IO[bytes], command: Command, notes: tuple[str, ...]) -> None:
        self.child = child
        self.channel = JsonPipe(child.process)
        self.command = command
        self.notes = notes
        self._log = log

    @classmethod
    async def start(cls, sandbox: Sandbox, command: Command, notes: tuple[str, ...]) -> Self:
        # Unlike a pipe, a file needs no reader between calls, and survives a crash.
        log = tempfile.TemporaryFile("w+b", buffering=0)  # noqa: SIM115
        try:
            return cls(await Child.start(sandbox, command, stderr=log), log, command, notes)
        except BaseException:
            log.close()
            raise

    def take_log(self) -> str:
        """What it printed since the last time."""
        if not os.fstat(self._log.fileno()).st_size:
            return ""
        self._log.seek(0)
        data = self._log.read(limits.OUTPUT_BYTES)
        self._log.seek(0)  # The worker shares this position.
        self._log.truncate()
        return data.decode(errors="replace")

    async def stop(self) -> int:
        self._log.close()
        return await self.child.stop()


class Workers:
    """The idle ones. An owner's workers are replaced when its version changes, as after an edit or a grant."""

    def __init__(self) -> None:
        self._idle: dict[Worker, tuple[Hashable, Hashable, float]] = {}

    async def take(self, owner: Hashable, version: Hashable) -> Worker | None:
        while worker := next((each for each, (whose, _, _) in reversed(self._idle.items()) if whose == owner), None):
            if self._idle.pop(worker)[1] == version and worker.child.process.returncode is None:
                return worker
            await worker.stop()
        return None

    async def keep(self, owner: Hashable, version: Hashable, worker: Worker) -> None:
        self._idle[worker] = owner, version, anyio.current_time()
        if len(self._idle) > _MOST_IDLE:
            await self._stop_oldest()

    async def tend(self) -> None:
        """Stops those that have idled too long, and all of them when it is cancelled."""
        try:
            while True:
                since = next((since for _, _, since in self._idle.values()), anyio.current_time())
                if since + IDLE_SECONDS <= anyio.current_time():
                    await self._stop_oldest()
                else:
                    await anyio.sleep_until(since + IDLE_SECONDS)
        finally:
            while self._idle:
                await self._stop_oldest()

    async def _stop_oldest(self) -> None:
        worker = next(iter(self._idle))
        del self._idle[worker]
        await worker.stop()
