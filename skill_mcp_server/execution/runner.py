"""Runs a script, a model's code or a function: installs what it needs, confines it, and reports what happened."""

import json
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.cache import mark_used
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import encodable
from skill_mcp_server.execution.changes.indexes import Indexes
from skill_mcp_server.execution.changes.run_changes import RunChanges
from skill_mcp_server.execution.chosen_sandbox import ChosenSandbox
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.diagnosis import diagnosed, sounds_refused
from skill_mcp_server.execution.interpreters import save_model_code
from skill_mcp_server.execution.plan import Planner, RunPlan
from skill_mcp_server.execution.prerequisites import sandbox_for
from skill_mcp_server.execution.private_folders import private_files_note
from skill_mcp_server.execution.slots import Slots
from skill_mcp_server.execution.worker_version import WorkerVersion
from skill_mcp_server.execution.workers import WORKER_PROGRAM, Worker, Workers
from skill_mcp_server.packages.ecosystem import Environment
from skill_mcp_server.packages.installer import Installer
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.permissions.obeyed_files import obeyed_in
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.results.result import Result
from skill_mcp_server.sandbox import process
from skill_mcp_server.sandbox.network.proxy import Proxies, Proxy
from skill_mcp_server.sandbox.policy import Sandbox


class Runner:
    """Carries out every run. Each goes through the same steps: install, plan, run, and account for it."""

    def __init__(
        self,
        settings: Settings,
        *,
        protected_paths: ProtectedPaths,
        sandbox: ChosenSandbox,
        workers: Workers,
        indexes: Indexes,
        proxies: Proxies,
    ) -> None:
        self._settings = settings
        self._protected_paths = protected_paths
        self._sandbox = sandbox
        self._workers = workers
        self._indexes = indexes
        self._proxies = proxies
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
        sandbox = sandbox_for(context, await self._sandbox.choice(), code=program.text)
        if any("\0" in argument for argument in arguments):
            raise Error("An argument holds a NUL character, which no program can receive. Pass such data as a file.")
        environments = await self._install(context, program, progress)
        mentions = " ".join(arguments)
        if context.written_by_model:
            mentions += f" {program.text}"

        async with self._slots.hold(context.caller.id), self._recording(context) as record:
            progress.report(f"Running {program.path.name}")
            plan, proxy = await self._plan(
                context,
                program,
                arguments=arguments,
                cwd=cwd,
                environments=environments,
                record=record,
                mentions=mentions,
                sandbox=sandbox,
            )
            with closing(proxy):
                data = stdin.encode(errors="replace")
                done = await process.run(sandbox, plan.command, stdin=data, seconds=self._settings.timeout)

        ok = done.exit_code == 0 and not done.stopped
        notes = [done.stopped] if done.stopped else []
        notes += [*record.notes, *plan.notes]
        if ok and not record.files and (note := await run_sync(private_files_note, context, record.started_at)):
            notes.append(note)
        result = Result(
            done.stdout, ok=ok, exit_code=done.exit_code, log=done.stderr, files=record.files, notes=tuple(notes)
        )
        return await self._explained(result, plan=plan, program=program, proxy=proxy)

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
        sandbox = sandbox_for(context, await self._sandbox.choice(), code=program.text)
        environments = self._warm_environments(context) or await self._install(context, program, progress)
        mentions = json.dumps(arguments, ensure_ascii=False)

        async with self._slots.hold(context.caller.id), self._recording(context) as record:
            progress.report(f"Calling {name}")
            version = WorkerVersion.of(context, environments=environments, record=record, mentions=mentions)
            worker = await self._workers.take(context.private_folder, version)
            if worker is None:
                plan, proxy = await self._plan(
                    context,
                    WORKER_PROGRAM,
                    arguments=(),
                    cwd=context.workspace,
                    environments=environments,
                    record=record,
                    mentions=mentions,
                    sandbox=sandbox,
                )
                worker = await Worker.start(plan, program, proxy=proxy)
            try:
                result = await worker.call(name, arguments, seconds=self._settings.timeout)
            finally:
                await self._workers.put_back(worker, owner=context.private_folder, version=version)

        notes = record.notes if result.ok else (*record.notes, *worker.plan.notes)
        result = replace(result, files=record.files, notes=notes)
        return await self._explained(result, plan=worker.plan, program=program, proxy=worker.proxy)

    async def _plan(
        self,
        context: RunContext,
        program: Program,
        *,
        arguments: Sequence[str],
        cwd: Path,
        environments: list[Environment],
        record: RunChanges,
        mentions: str,
        sandbox: Sandbox,
    ) -> tuple[RunPlan, Proxy]:
        """Returns the plan, and the proxy that it names, which has to be closed when the process has ended."""
        proxy = self._proxies.open(sandbox, rules=context.grant.hosts, whole_network=context.grant.net)
        try:
            plan = await run_sync(
                lambda: self._planner.plan(
                    context,
                    program,
                    arguments=arguments,
                    cwd=cwd,
                    environments=environments,
                    projects=record.projects(),
                    mentions=mentions,
                    sandbox=sandbox,
                    proxy=proxy.endpoint,
                )
            )
        except BaseException:
            proxy.close()
            raise
        return plan, proxy

    async def _explained(self, result: Result, *, plan: RunPlan, program: Program, proxy: Proxy) -> Result:
        """Adds what the run lacked. Code that was refused something often goes on without it, and exits with 0."""
        traffic = proxy.take_traffic()
        if result.ok and not traffic.refusals and not sounds_refused(result):
            return result
        return await run_sync(
            lambda: diagnosed(result, plan=plan, program=program, traffic=traffic, protected=self._protected_paths)
        )

    def _warm_environments(self, context: RunContext) -> list[Environment]:
        """Returns those of an idle worker, if they still serve. That saves checking every file in them."""
        version = self._workers.version_of(context.private_folder)
        if version is None or not version.has_environments_for(context):
            return []
        for environment in version.environments:
            mark_used(environment.folder)
        return version.environments

    async def _install(self, context: RunContext, program: Program, progress: Progress) -> list[Environment]:
        from_header, granted = context.skill.meta.packages, context.grant.packages
        find_orders = partial(
            self._installer.orders_for, context.code, program, from_header=from_header, granted=granted
        )
        return [await order.provide(progress) for order in await run_sync(find_orders)]

    @asynccontextmanager
    async def _recording(self, context: RunContext) -> AsyncIterator[RunChanges]:
        """Records the changes to the writable folders. That also ends if the run is cancelled, to log what it left."""
        record = await run_sync(lambda: RunChanges(context, self._indexes, guarded=self._guarded_names(context)))
        try:
            yield record
        finally:
            with anyio.CancelScope(shield=True):
                await run_sync(record.finish)

    def _guarded_names(self, context: RunContext) -> set[Path]:
        names: set[Path] = set()
        for folder in context.writable_folders:
            names.update(self._protected_paths.read_only_below(folder, context.sources))
            names.update(path for path in self._protected_paths.hidden if inside(path, folder) and path != folder)
            names.update(obeyed_in(folder))  # The index sees these too, but not through a link.
        # The server makes its own folders when it needs them, perhaps during a run.
        return names - {self._settings.state_dir, self._settings.cache_dir}


def _new_folder_in(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=parent, prefix="code-"))
