"""Runs a script, a model's code or a function: installs what it needs, confines it, and reports what happened."""

import os
import shutil
import tempfile
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import encodable
from skill_mcp_server.execution.chosen_sandbox import ChosenSandbox
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.diagnosis import diagnosed
from skill_mcp_server.execution.file_changes import FileChanges, private_files_note
from skill_mcp_server.execution.interpreters import save_model_code
from skill_mcp_server.execution.plan import Planner, RunPlan
from skill_mcp_server.execution.slots import Slots
from skill_mcp_server.execution.workers import WORKER_PROGRAM, Worker, Workers
from skill_mcp_server.packages.ecosystem import Environment
from skill_mcp_server.packages.installer import Installer
from skill_mcp_server.packages.skill_code import Program, SkillCode
from skill_mcp_server.permissions.grants import Grant
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.results.result import Result
from skill_mcp_server.sandbox import process
from skill_mcp_server.sandbox.policy import Sandbox


class _WorkerVersion(NamedTuple):
    """Holds what a worker keeps from its start. If any of it changes, the next call needs a new worker."""

    skill_digest: str
    code: SkillCode
    grant: Grant
    workspace_inode: int
    protected_files: Hashable


class Runner:
    """Carries out every run. Each goes through the same steps: install, plan, run, and account for it."""

    def __init__(
        self, settings: Settings, *, protected_paths: ProtectedPaths, sandbox: ChosenSandbox, workers: Workers
    ) -> None:
        self._settings = settings
        self._protected_paths = protected_paths
        self._sandbox = sandbox
        self._workers = workers
        self._installer = Installer(settings)
        self._planner = Planner(protected_paths, multi_tenant=settings.http is not None)
        self._slots = Slots()

    async def run_script(
        self,
        context: RunContext,
        program: Program,
        *,
        arguments: Sequence[str] = (),
        stdin: str = "",
        cwd: Path,
        progress: Progress,
    ) -> Result:
        sandbox = await self._sandbox.require()
        if any("\0" in argument for argument in arguments):
            raise Error("An argument holds a NUL character, which no program can receive. Pass such data as a file.")
        environments = await self._install(context, program, progress)

        def prepare() -> tuple[RunPlan, FileChanges]:
            plan = self._planner.plan(
                context, program, arguments=arguments, cwd=cwd, environments=environments, sandbox=sandbox
            )
            return plan, self._watch_files(context, plan.read_only_paths, sandbox)

        started_at = time.time_ns()
        async with self._slots.hold():
            progress.report(f"Running {program.path.name}")
            plan, changes = await run_sync(prepare)
            try:
                data = stdin.encode(errors="replace")
                done = await process.run(sandbox, plan.command, stdin=data, seconds=self._settings.timeout)
            finally:
                with anyio.CancelScope(shield=True):
                    notes = await run_sync(changes.set_aside_protected_files)

        if done.stopped:
            notes.insert(0, done.stopped)
        ok = done.exit_code == 0 and not done.stopped
        result = Result(done.stdout, ok=ok, exit_code=done.exit_code, log=done.stderr, notes=(*notes, *plan.notes))
        result = await run_sync(partial(_accounted_for, result, plan=plan, program=program, changes=changes))
        if result.ok and not result.files and (note := await run_sync(private_files_note, context, started_at)):
            return replace(result, notes=(*result.notes, note))
        return result

    async def run_model_code(
        self, context: RunContext, *, language: str, code: str, cwd: Path, progress: Progress
    ) -> Result:
        folder = await run_sync(_new_folder_in, context.private_folder)
        try:
            program = await run_sync(partial(save_model_code, language, encodable(code), folder=folder))
            return await self.run_script(context, program, cwd=cwd, progress=progress)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    async def call_function(
        self, context: RunContext, program: Program, *, name: str, arguments: Json, progress: Progress
    ) -> Result:
        """Calls the function `name` of `program`, in a worker that stays warm for the next call."""
        sandbox = await self._sandbox.require()
        changes = await run_sync(lambda: self._watch_files(context, self._planner.read_only_paths(context), sandbox))
        version = _WorkerVersion(
            skill_digest=context.skill.digest,
            code=context.code,
            grant=context.grant,
            workspace_inode=os.stat(context.workspace).st_ino,
            protected_files=changes.protected_files,
        )
        worker = await self._workers.take(context.private_folder, version)
        environments = [] if worker else await self._install(context, program, progress)

        try:
            async with self._slots.hold():
                progress.report(f"Calling {name}")
                if worker is None:
                    make_plan = partial(
                        self._planner.plan,
                        arguments=(),
                        cwd=context.workspace,
                        environments=environments,
                        sandbox=sandbox,
                    )
                    worker = await Worker.start(await run_sync(make_plan, context, WORKER_PROGRAM), program)
                result = await worker.call(name, arguments, seconds=self._settings.timeout)
        finally:
            if worker:
                await self._workers.put_back(worker, owner=context.private_folder, version=version)
            notes = changes.set_aside_protected_files()

        if not result.ok:
            notes += worker.plan.notes
        result = replace(result, notes=tuple(notes))
        return await run_sync(partial(_accounted_for, result, plan=worker.plan, program=program, changes=changes))

    async def _install(self, context: RunContext, program: Program, progress: Progress) -> list[Environment]:
        from_header, granted = context.skill.meta.packages, context.grant.packages
        find_orders = partial(
            self._installer.orders_for, context.code, program, from_header=from_header, granted=granted
        )
        return [await order.provide(progress) for order in await run_sync(find_orders)]

    def _watch_files(self, context: RunContext, read_only_paths: Sequence[Path], sandbox: Sandbox) -> FileChanges:
        hidden = self._protected_paths.hidden
        protected: set[Path] = set()
        if sandbox.name != "none":
            protected.update(read_only_paths)
            for folder in context.writable_folders:
                protected.update(path for path in hidden if folder in path.parents)
            # The server makes its own folders when it needs them, perhaps during a run.
            protected -= {self._settings.state_dir, self._settings.cache_dir}
        return FileChanges(context.writable_folders, protected=protected, ignored=hidden)


def _accounted_for(result: Result, *, plan: RunPlan, program: Program, changes: FileChanges) -> Result:
    """Adds the files that the run made and, if it failed, what would mend that."""
    result = replace(result, files=changes.files_made())
    return result if result.ok else diagnosed(result, plan=plan, program=program)


def _new_folder_in(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=parent, prefix="code-"))
