"""Keeps warm processes for `functions` skills, so that only the first call pays for the imports."""

import json
import os
import tempfile
from collections.abc import Hashable
from contextlib import ExitStack
from typing import IO, NamedTuple, Self

import anyio

from skill_mcp_server.core import limits
from skill_mcp_server.core.json_pipe import JsonPipe, PipeClosedError
from skill_mcp_server.core.skill import Json
from skill_mcp_server.execution.prepared_run import PreparedRun
from skill_mcp_server.execution.worker_version import WorkerVersion
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.results.result import Result
from skill_mcp_server.sandbox.process import Child, timeout_message
from skill_mcp_server.sandbox.system import INSIDE

IDLE_SECONDS = 300.0
WORKER_PROGRAM = Program(INSIDE / "worker.py", "python", text="")
_MOST_IDLE = 16


class Worker:
    """Is a sandboxed process that holds one skill's `tools.py`, and calls its functions."""

    def __init__(self, *, run: PreparedRun, program: Program, child: Child, log: IO[bytes]) -> None:
        self.run = run
        self.is_reusable = False
        """Its last call ended in a way that lets it take another."""
        self._has_code = False
        self._program = program
        self._child = child
        self._pipe = JsonPipe(child.process)
        self._log = log

    @classmethod
    async def start(cls, run: PreparedRun, program: Program) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(run.close)
            # Unlike a pipe, a file needs no reader between calls, and survives a crash.
            log = on_failure.enter_context(tempfile.TemporaryFile("w+b", buffering=0))
            child = await Child.start(run.plan.sandbox, run.plan.command, stderr=log)
            on_failure.pop_all()
        return cls(run=run, program=program, child=child, log=log)

    @property
    def is_alive(self) -> bool:
        return self._child.process.returncode is None

    async def call(self, name: str, arguments: Json, *, seconds: float) -> Result:
        path = self.run.plan.context.placed(self._program.path)
        request = {"path": str(path), "function": name, "arguments": arguments}
        if not self._has_code:
            request["code"] = self._program.text
            self._has_code = True
        self.is_reusable = False
        self._child.launch.pause(False)
        try:
            with anyio.fail_after(seconds):
                reply = await self._pipe.ask(request)
        except TimeoutError:
            return Result(timeout_message(seconds), ok=False, log=self._take_log())
        except PipeClosedError as error:
            log = self._take_log()
            return Result(f"{error} The next call starts a new one.", ok=False, log=log, exit_code=await self.stop())
        finally:
            # Between calls it stands still, so that it does nothing which no result would report.
            self._child.launch.pause(True)

        if "error" in reply:
            self.is_reusable = bool(reply.get("loaded"))
            return Result(str(reply["error"]), ok=False, log=self._take_log())
        self.is_reusable = True
        value = reply.get("value")
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return Result(text, data=value, log=self._take_log())

    async def stop(self) -> int:
        self._log.close()
        self.run.close()
        return await self._child.stop()

    def _take_log(self) -> str:
        """Returns what it printed since the last time."""
        if not os.fstat(self._log.fileno()).st_size:
            return ""
        self._log.seek(0)
        data = self._log.read(limits.OUTPUT_BYTES)
        self._log.seek(0)  # The worker shares this position.
        self._log.truncate()
        return data.decode(errors="replace")


class _IdleWorker(NamedTuple):
    worker: Worker
    owner: Hashable
    version: WorkerVersion
    since: float


class Workers:
    """Holds the idle workers. An owner's are replaced when its version changes, as after an edit or a grant."""

    def __init__(self) -> None:
        self._idle: list[_IdleWorker] = []
        """The one that has waited longest comes first."""

    def version_of(self, owner: Hashable) -> WorkerVersion | None:
        """Returns the version of the owner's newest idle worker."""
        return next((idle.version for idle in reversed(self._idle) if idle.owner == owner), None)

    async def take(self, owner: Hashable, version: WorkerVersion) -> Worker | None:
        while owned := [idle for idle in self._idle if idle.owner == owner]:
            newest = owned[-1]
            self._idle.remove(newest)
            if newest.version == version and newest.worker.is_alive:
                return newest.worker
            await newest.worker.stop()
        return None

    async def put_back(self, worker: Worker, *, owner: Hashable, version: WorkerVersion) -> None:
        if not worker.is_reusable:
            await worker.stop()
            return
        self._idle.append(_IdleWorker(worker, owner, version, since=anyio.current_time()))
        if len(self._idle) > _MOST_IDLE:
            await self._stop_oldest()

    async def stop_idle_ones(self) -> None:
        """Stops each worker once it has idled too long, and all of them when this is cancelled."""
        try:
            while True:
                since = self._idle[0].since if self._idle else anyio.current_time()
                if since + IDLE_SECONDS <= anyio.current_time():
                    await self._stop_oldest()
                else:
                    await anyio.sleep_until(since + IDLE_SECONDS)
        finally:
            while self._idle:
                await self._stop_oldest()

    async def _stop_oldest(self) -> None:
        await self._idle.pop(0).worker.stop()
