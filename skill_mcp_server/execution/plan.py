"""Makes the plan of a run: its command line, its variables, and what it may touch. Nothing changes a plan later."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.text import encodable
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.interpreters import command_line
from skill_mcp_server.execution.private_folders import prepare_folders
from skill_mcp_server.execution.private_installs import PrivateInstalls, pip_folder
from skill_mcp_server.execution.protection import protection_for
from skill_mcp_server.execution.stubs import Stubs
from skill_mcp_server.execution.variables import variables_of
from skill_mcp_server.packages.ecosystem import Environment
from skill_mcp_server.packages.imports import imports_of
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.sandbox.launch import Command
from skill_mcp_server.sandbox.network.client_settings import certificate_settings
from skill_mcp_server.sandbox.policy import Policy, ProxyEndpoint, Sandbox
from skill_mcp_server.sandbox.system import index_settings, program_paths, system_paths

_DRIVES_A_BROWSER = re.compile(r"playwright|puppeteer|selenium|chromium|chrome|mmdc", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """Says what a call wants to have run."""

    program: Program
    cwd: Path
    arguments: Sequence[str] = ()
    stdin: str = ""
    background: bool = False
    port: int | None = None
    """Where the program is going to listen."""


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """Holds what was made ready for a run before it is planned."""

    sandbox: Sandbox
    environments: Sequence[Environment]
    """Python's comes first."""
    projects: Callable[[], list[Path]]
    mentions: str
    """The text of the call, in which it may name some of the projects."""


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    """Holds all that is needed to start one run, and to explain it if it fails."""

    context: RunContext
    sandbox: Sandbox
    command: Command
    notes: tuple[str, ...]
    """What the environments have to say, such as a package that was left out."""


@dataclass(frozen=True, kw_only=True)
class Planner:
    """Makes the plan of each run. Its methods read and write files, so call them in a thread."""

    protected_paths: ProtectedPaths
    stubs: Stubs
    multi_tenant: bool

    def plan(
        self, context: RunContext, invocation: Invocation, surroundings: Surroundings, proxy: ProxyEndpoint
    ) -> RunPlan:
        if str(context.workspace) in context.sources:
            raise Error("The workspace is also a source, and code may not change a source. Choose another --workspace.")
        program, environments, sandbox = invocation.program, surroundings.environments, surroundings.sandbox
        texts = [*imports_of(context.code, program).texts.values(), *invocation.arguments]
        prepare_folders(context, texts=texts)
        installs = PrivateInstalls.of(context, shared_python=environments[0].folder)
        installs.prepare()
        self.stubs.prepare()

        env = variables_of(context, environments, installs=installs, stubs=self.stubs, sandbox=sandbox, proxy=proxy)
        placed_program = program._replace(path=context.placed(program.path))
        argv = command_line(placed_program, skill_folder=context.skill_folder, path=env["PATH"])
        argv += [encodable(argument) for argument in invocation.arguments]
        policy = self._policy(context, invocation, surroundings, proxy=proxy, installs=installs, texts=texts)

        notes: list[str] = []
        for environment in environments:
            notes += installs.notes_on(environment)
        cwd = context.placed(invocation.cwd)
        command = Command(argv=argv, env=env, cwd=cwd, policy=policy, waits_for_all=invocation.background)
        return RunPlan(context=context, sandbox=sandbox, command=command, notes=tuple(notes))

    def _policy(
        self,
        context: RunContext,
        invocation: Invocation,
        surroundings: Surroundings,
        *,
        proxy: ProxyEndpoint,
        installs: PrivateInstalls,
        texts: list[str],
    ) -> Policy:
        protection = protection_for(
            context,
            self.protected_paths,
            projects=surroundings.projects(),
            cwd=invocation.cwd,
            mentions=surroundings.mentions,
        )
        write = [*context.writable_folders, context.home, installs.folder]
        if context.grant.writable:
            write.append(context.skill_folder)

        read = [*system_paths(), *self.stubs.readable, pip_folder(), *_code_to_read(context, invocation.program)]
        for environment in surroundings.environments:
            read += [environment.folder, *environment.also_readable]
        for path in (*program_paths(), *certificate_settings().values(), *context.grant.folders):
            # Listing a path as readable inside a writable folder would make it read-only.
            if not _inside_any(path, write):
                read.append(path)
        read += _targets_inside(protection.in_place, write)

        return Policy(
            tmp=context.tmp,
            read=tuple(read),
            write=tuple(write),
            hidden=(
                *self.protected_paths.hidden,
                *index_settings(),
                *context.snapshot.hidden_inside(context.grant.folders),
            ),
            secret_files=context.code.secret_files,
            movable=_targets_inside(protection.in_other_projects, write),
            absent=_targets_inside(protection.absent, write),
            net=context.grant.net,
            proxy=proxy,
            listens_on=invocation.port,
            browser=any(_DRIVES_A_BROWSER.search(text) for text in texts),
            multi_tenant=self.multi_tenant,
        )


def _code_to_read(context: RunContext, program: Program) -> list[Path]:
    paths = [context.code.folder, *context.code.shared]
    if context.written_by_model or not _inside_any(program.path, paths):
        paths.append(program.path.parent)  # It is code that a model wrote, or the server's worker.
    if context.runnable_copy:
        paths.append(context.runnable_copy.folder)
    return paths


def _targets_inside(protected: list[Path], writable: list[Path]) -> tuple[Path, ...]:
    """A protected path that is a link protects what it leads to, but must not open it."""
    return tuple(target for target in map(real, protected) if _inside_any(target, writable))


def _inside_any(path: Path, folders: Iterable[Path]) -> bool:
    return any(inside(path, folder) for folder in folders)
