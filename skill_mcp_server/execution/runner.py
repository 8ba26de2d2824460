"""Runs a script, a model's code or a function: installs what it needs, confines it, and reports what happened."""

import json
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.cache import mark_used
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import encodable
from skill_mcp_server.execution.author_paths import as_the_author_meant, with_scripts_found
from skill_mcp_server.execution.background_runs import BackgroundRuns
from skill_mcp_server.execution.changes.indexes import Indexes
from skill_mcp_server.execution.changes.run_changes import RunChanges
from skill_mcp_server.execution.chosen_sandbox import ChosenSandbox
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.interpreters import save_model_code
from skill_mcp_server.execution.lock_files import restore_real_urls
from skill_mcp_server.execution.plan import Invocation, Planner, RunPlan, Surroundings
from skill_mcp_server.execution.prepared_run import PreparedRun
from skill_mcp_server.execution.prerequisites import sandbox_for
from skill_mcp_server.execution.private_folders import with_private_files
from skill_mcp_server.execution.run_service import RunService
from skill_mcp_server.execution.slots import Slots
from skill_mcp_server.execution.stubs import Stubs
from skill_mcp_server.execution.worker_version import WorkerVersion
from skill_mcp_server.execution.workers import WORKER_PROGRAM, Worker, Workers
from skill_mcp_server.packages.ecosystem import Environment
from skill_mcp_server.packages.installer import Installer
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.permissions.obeyed_files import obeyed_in
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.results.result import Result
from skill_mcp_server.sandbox import process
from skill_mcp_server.sandbox.network.proxy import Proxies


class Runner:
    """Carries out every run. Each goes through the same steps: install, plan, run, and account for it."""

    def __init__(
        self,
        settings: Settings,
        *,
        protected_paths: ProtectedPaths,
        sandbox: ChosenSandbox,
        installer: Installer,
        workers: Workers,
        indexes: Indexes,
        proxies: Proxies,
    ) -> None:
        self._settings = settings
        self._protected_paths = protected_paths
        self._sandbox = sandbox
        self._installer = installer
        self._workers = workers
        self._indexes = indexes
        self._proxies = proxies
        stubs = Stubs(settings.state_dir / "stubs", installer.programs)
        self._planner = Planner(protected_paths=protected_paths, stubs=stubs, multi_tenant=settings.http is not None)
        self._slots = Slots()
        self._background = BackgroundRuns(proxies.servers)
        self._notes_given: set[tuple[Path, str]] = set()

    async def run_script(self, context: RunContext, invocation: Invocation, progress: Progress) -> Result:
        sandbox = sandbox_for(context, await self._sandbox.choice(), code=invocation.program.text)
        if any("\0" in argument for argument in invocation.arguments):
            raise Error("An argument holds a NUL character, which no program can receive. Pass such data as a file.")
        context, invocation = await run_sync(as_the_author_meant, context, invocation)
        program = invocation.program
        environments = await self._installer.provide(context.code, program, context.named_packages, progress)
        mentions = " ".join(invocation.arguments)
        if context.written_by_model:
            mentions += f" {program.text}"

        slots = self._background if invocation.background else self._slots
        async with slots.hold(context.caller.id), self._recording(context, is_long=invocation.background) as record:
            progress.report(f"Running {program.path.name}")
            surroundings = Surroundings(
                sandbox=sandbox, environments=environments, projects=record.projects, mentions=mentions
            )
            with closing(await self._prepare(context, invocation, surroundings, progress)) as run:
                record.relay_url = run.proxy.endpoint.url
                done = await self._execute(run, invocation, progress)

        ok = not done.exit_code and not done.stopped
        notes = [done.stopped] if done.stopped else []
        if done.exit_code is None:
            notes.append("The job was cancelled, and all its processes were ended.")
        notes += [*record.notes, *self._package_notes(run.plan, ok=ok)]
        result = Result(
            done.stdout, ok=ok, exit_code=done.exit_code, log=done.stderr, files=record.files, notes=tuple(notes)
        )
        if ok and not record.files:
            result = await run_sync(with_private_files, result, context, record.started_at)
        return await self._explained(result, run, program)

    @asynccontextmanager
    async def model_code(self, context: RunContext, *, language: str, code: str) -> AsyncIterator[Program]:
        """Saves code that a model wrote as a program, for as long as the block lasts."""

        def save() -> Program:
            text = with_scripts_found(code, context) if language == "bash" else code
            return save_model_code(language, encodable(text), folder=folder)

        folder = await run_sync(_new_folder_in, context.private_folder)
        try:
            yield await run_sync(save)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    async def call_function(
        self, context: RunContext, program: Program, *, name: str, arguments: Json, progress: Progress
    ) -> Result:
        """Calls the function `name` of `program`, in a worker that stays warm for the next call."""
        sandbox = sandbox_for(context, await self._sandbox.choice(), code=program.text)
        environments = self._warm_environments(context)
        if not environments:
            environments = await self._installer.provide(context.code, program, context.named_packages, progress)
        mentions = json.dumps(arguments, ensure_ascii=False)
        server_ports = tuple(self._proxies.servers.of(context.private_folder))

        async with self._slots.hold(context.caller.id), self._recording(context) as record:
            progress.report(f"Calling {name}")
            version = WorkerVersion.of(
                context, environments=environments, record=record, mentions=mentions, server_ports=server_ports
            )
            worker = await self._workers.take(context.private_folder, version)
            if worker is None:
                invocation = Invocation(program=WORKER_PROGRAM._replace(companions=(program,)), cwd=context.workspace)
                surroundings = Surroundings(
                    sandbox=sandbox, environments=environments, projects=record.projects, mentions=mentions
                )
                worker = await Worker.start(await self._prepare(context, invocation, surroundings, progress), program)
            worker.run.service.progress = progress
            record.relay_url = worker.run.proxy.endpoint.url
            try:
                result = await worker.call(name, arguments, seconds=self._settings.timeout)
            finally:
                await self._workers.put_back(worker, owner=context.private_folder, version=version)

        notes = record.notes if result.ok else (*record.notes, *worker.run.plan.notes)
        return await self._explained(replace(result, files=record.files, notes=notes), worker.run, program)

    async def _prepare(
        self, context: RunContext, invocation: Invocation, surroundings: Surroundings, progress: Progress
    ) -> PreparedRun:
        """Opens the run's proxy, and makes its plan, which has to know the proxy's port."""
        service = RunService(self._installer, progress)
        proxy = self._proxies.open(
            surroundings.sandbox,
            owner=context.private_folder,
            rules=context.grant.hosts,
            whole_network=context.grant.net,
            service=service.answer,
            listens_on=invocation.port,
        )
        try:
            plan = await run_sync(self._planner.plan, context, invocation, surroundings, proxy.endpoint)
        except BaseException:
            proxy.close()
            raise
        return PreparedRun(plan, proxy, service)

    async def _execute(self, run: PreparedRun, invocation: Invocation, progress: Progress) -> process.Finished:
        plan, stdin = run.plan, invocation.stdin.encode(errors="replace")
        try:
            if invocation.background:
                return await self._background.run(plan, run.proxy, stdin=stdin, progress=progress)
            seconds = self._settings.timeout
            return await process.run(
                plan.sandbox, plan.command, stdin=stdin, seconds=seconds, on_output=progress.output.extend
            )
        finally:
            progress.output.clear()  # The result has all of it.

    async def _explained(self, result: Result, run: PreparedRun, program: Program) -> Result:
        """Adds what the run lacked. Code that was refused something often goes on without it, and exits with 0."""
        # Their patterns take 5 ms to compile, and the server starts without running anything.
        from skill_mcp_server.execution.diagnosis.evidence import Evidence, complains  # noqa: PLC0415
        from skill_mcp_server.execution.diagnosis.findings import diagnosed  # noqa: PLC0415

        notes = [failure for failure in run.service.take_failures() if failure not in result.log + result.text]
        result = replace(result, notes=(*result.notes, *notes))
        traffic = run.proxy.take_traffic()
        if result.ok and not traffic.refusals and not complains(result):
            return result

        def diagnose() -> Result:
            return diagnosed(
                result,
                Evidence(result, plan=run.plan, program=program, traffic=traffic),
                protected_paths=self._protected_paths,
                may_install=self._installer.may_install,
                runs_model_code=self._sandbox.runs_model_code(),
            )

        return await run_sync(diagnose)

    def _package_notes(self, plan: RunPlan, *, ok: bool) -> list[str]:
        """Returns them for every run that failed, but for one that worked only those that the skill has not had."""
        owner = plan.context.private_folder
        notes = [note for note in plan.notes if not ok or (owner, note) not in self._notes_given]
        self._notes_given.update((owner, note) for note in notes)
        return notes

    def _warm_environments(self, context: RunContext) -> list[Environment]:
        """Returns those of an idle worker, if they still serve. That saves checking every file in them."""
        version = self._workers.version_of(context.private_folder)
        if version is None or not version.has_environments_for(context):
            return []
        for environment in version.environments:
            mark_used(environment.folder)
        return version.environments

    @asynccontextmanager
    async def _recording(self, context: RunContext, *, is_long: bool = False) -> AsyncIterator[RunChanges]:
        """Records the changes to the writable folders. That also ends if the run is cancelled, to log what it left."""
        record = await run_sync(lambda: RunChanges(context, self._indexes, guarded=self._guarded_names(context)))
        try:
            yield record
        finally:
            with anyio.CancelScope(shield=True):
                await run_sync(lambda: record.finish(is_long=is_long))
                if record.relay_url and self._installer.may_install:
                    record.notes += await restore_real_urls(
                        record.files,
                        roots=context.writable_folders,
                        relay_url=record.relay_url,
                        installer=self._installer,
                    )

    def _guarded_names(self, context: RunContext) -> set[Path]:
        """Returns the paths in the writable folders at which a new file is worth a warning."""
        names: set[Path] = set()
        for folder in context.writable_folders:
            if inside(self._settings.library_dir, folder):  # Only what exists can be kept read-only.
                own_folder(self._settings.library_dir, "--library")
            names.update(self._protected_paths.read_only_below(folder, context.sources))
            names.update(path for path in self._protected_paths.hidden if inside(path, folder) and path != folder)
            names.update(obeyed_in(folder))  # The index sees these too, but not through a link.
        # The server makes its own folders when it needs them, perhaps during a run.
        return names - {self._settings.state_dir, self._settings.cache_dir}


def _new_folder_in(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(dir=parent, prefix="code-"))
