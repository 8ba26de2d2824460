"""Runs a script, a model's code or a function: installs what it needs, confines it, and reports what happened."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import anyio
from anyio.to_thread import run_sync

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.json_pipe import PipeClosedError
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import encodable
from skill_mcp_server.execution.diagnosis import Diagnosis
from skill_mcp_server.execution.file_changes import FileChanges, private_files_since
from skill_mcp_server.execution.hints import hints_in
from skill_mcp_server.execution.interpreters import command_line, snippet_file
from skill_mcp_server.execution.plan import RunPlan
from skill_mcp_server.execution.workers import Worker, Workers
from skill_mcp_server.packages.environments import Environment, Progress
from skill_mcp_server.packages.installer import Installer
from skill_mcp_server.packages.requirements import Requirements, requirements_of
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.results.result import Result
from skill_mcp_server.sandbox import process
from skill_mcp_server.sandbox.launch import Command
from skill_mcp_server.sandbox.policy import Sandbox
from skill_mcp_server.sandbox.system import INSIDE

_UNSEEN = "It wrote to its private HOME or temporary folder: {}. A file for the user belongs in the workspace."


class Runner:
    def __init__(self, settings: Settings, protected_paths: ProtectedPaths, sandbox: Sandbox) -> None:
        self.workers = Workers()
        self._settings = settings
        self._protected_paths = protected_paths
        self._sandbox = sandbox
        self._confined = sandbox.name != "none"
        self._installer = Installer(settings)
        self._slots = process.Slots()

    async def run(
        self, setting: RunPlan, program: Program, *, args: Sequence[str], stdin: str, cwd: Path, progress: Progress
    ) -> Result:
        if any("\0" in word for word in args):
            raise Error("An argument holds a NUL character, which no program can receive. Pass such data as a file.")
        environments = await self._install(setting, program, progress)
        began = time.time_ns()
        async with self._slots.hold():
            progress(f"Running {program.path.name}")
            command, traces = await run_sync(self._prepare, setting, program, environments, cwd)
            command.argv.extend(map(encodable, args))
            try:
                data = stdin.encode(errors="replace")
                done = await process.run(self._sandbox, command, stdin=data, seconds=self._settings.timeout)
            finally:
                with anyio.CancelScope(shield=True):
                    intruders = await run_sync(traces.set_aside_intruders)
        notes = (*filter(None, [done.stopped]), *intruders, *_notes_of(environments))
        ok = done.exit_code == 0 and not done.stopped
        result = Result(done.stdout, ok=ok, exit_code=done.exit_code, log=done.stderr, notes=notes)
        return await run_sync(self._conclude, result, setting, program, command, traces, began)

    async def run_code(self, setting: RunPlan, language: str, code: str, *, cwd: Path, progress: Progress) -> Result:
        name, text = snippet_file(language, encodable(code))
        path = await run_sync(_write_snippet, setting.private, name, text)
        try:
            return await self.run(setting, Program(path, language, text), args=(), stdin="", cwd=cwd, progress=progress)
        finally:
            shutil.rmtree(path.parent, ignore_errors=True)

    async def call(
        self, setting: RunPlan, program: Program, name: str, arguments: Json, *, progress: Progress
    ) -> Result:
        """Calls the function `name` of `program` in a warm worker."""
        traces = await run_sync(lambda: self._watch(setting, self._frozen(setting)))
        version = setting.skill.digest, setting.code, setting.grant, _identity(setting.workspace), traces.guarded
        request = {"path": str(setting.placed(program.path)), "function": name, "arguments": arguments}
        worker = await self.workers.take(setting.private, version)
        environments = [] if worker else await self._install(setting, program, progress)
        healthy = False
        try:
            async with self._slots.hold():
                progress(f"Calling {name}")
                if worker is None:
                    host = Program(INSIDE / "worker.py", "python", "")
                    command, traces = await run_sync(self._prepare, setting, host, environments, setting.workspace)
                    worker = await Worker.start(self._sandbox, command, _notes_of(environments))
                    request["code"] = program.text
                worker.child.launch.pause(False)
                result, healthy = await self._ask(worker, request)
        finally:
            if worker:
                # Between calls it stands still, so that it does nothing which no result would report.
                worker.child.launch.pause(True)
                await (self.workers.keep(setting.private, version, worker) if healthy else worker.stop())
            intruders = traces.set_aside_intruders()
        result = replace(result, notes=(*intruders, *(() if result.ok else worker.notes)))
        return await run_sync(self._conclude, result, setting, program, worker.command, traces)

    async def _ask(self, worker: Worker, request: Json) -> tuple[Result, bool]:
        """The result, and whether the worker can take another call."""
        try:
            with anyio.fail_after(self._settings.timeout):
                reply = await worker.channel.ask(request)
        except TimeoutError:
            return Result(process.timeout_message(self._settings.timeout), ok=False, log=worker.take_log()), False
        except PipeClosedError as error:
            log, code = worker.take_log(), await worker.stop()
            return Result(f"{error} The next call starts a new one.", ok=False, log=log, exit_code=code), False
        if "error" in reply:
            return Result(str(reply["error"]), ok=False, log=worker.take_log()), bool(reply.get("loaded"))
        value: Any = reply.get("value")
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        return Result(text, data=value, log=worker.take_log()), True

    async def _install(self, setting: RunPlan, program: Program, progress: Progress) -> list[Environment]:
        return await self._installer.provide(await run_sync(_needs, setting, program), progress)

    def _prepare(
        self, setting: RunPlan, program: Program, environments: list[Environment], cwd: Path
    ) -> tuple[Command, FileChanges]:
        if str(setting.workspace) in setting.sources:
            raise Error("The workspace is also a source, and code may not change a source. Choose another --workspace.")
        setting.prepare()
        variables = setting.variables(
            environments[0], environments[1] if len(environments) > 1 else None, self._sandbox
        )
        placed = program._replace(path=setting.placed(program.path))
        argv = command_line(placed, folder=setting.folder, path=variables["PATH"])
        own = [program.path.parent] if setting.private in program.path.parents else []
        frozen = self._frozen(setting)
        policy = setting.policy(self._protected_paths, environments, frozen, *own)
        policy = replace(policy, multi_tenant=self._settings.http is not None)
        return Command(argv, variables, setting.placed(cwd), policy), self._watch(setting, frozen)

    def _frozen(self, setting: RunPlan) -> list[Path]:
        return [path for root in setting.writable for path in self._protected_paths.frozen(root, setting.sources)]

    def _watch(self, setting: RunPlan, frozen: list[Path]) -> FileChanges:
        open_to_code = [
            path for path in self._protected_paths.hidden if any(root in path.parents for root in setting.writable)
        ]
        # The server makes its own folders when it needs them, perhaps during a run.
        protected = {*frozen, *open_to_code} - {self._settings.state_dir, self._settings.cache_dir}
        return FileChanges(setting.writable, protected if self._confined else (), ignored=self._protected_paths.hidden)

    def _conclude(
        self, result: Result, setting: RunPlan, program: Program, command: Command, traces: FileChanges, began: int = 0
    ) -> Result:
        result = replace(result, files=traces.files_made())
        if result.ok:
            unseen = private_files_since(began, setting.home, setting.tmp) if began and not result.files else []
            return replace(result, notes=(*result.notes, _UNSEEN.format(", ".join(unseen[:5])))) if unseen else result
        wants = hints_in([program.text, *map(setting.code.text, _needs(setting, program).files)])
        by_model = setting.private in program.path.parents
        remedies = Diagnosis(self._settings, setting, command, code_grant_helps=by_model and not setting.grant.code)
        found = remedies.after(f"{result.text[-4000:]}\n{result.log}", result.exit_code, wants, confined=self._confined)
        return replace(result, notes=result.notes + found)


def _needs(setting: RunPlan, program: Program) -> Requirements:
    return requirements_of(setting.code, program, setting.skill.meta.packages, setting.grant.packages)


def _notes_of(environments: list[Environment]) -> tuple[str, ...]:
    return tuple(note for each in environments for note in each.notes)


def _identity(folder: Path) -> int:
    """A worker holds on to the folder that it was given, so it must not outlast one that is deleted."""
    return os.stat(folder).st_ino


def _write_snippet(private: Path, name: str, text: str) -> Path:
    private.mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(dir=private, prefix="code-"), name)
    path.write_bytes(text.encode())
    return path
