"""Makes the plan of a run: its command line, its variables, and what it may touch. Nothing changes a plan later."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.text import encodable
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.interpreters import command_line
from skill_mcp_server.execution.private_folders import prepare_folders
from skill_mcp_server.execution.protection import Protection, protection_for
from skill_mcp_server.packages.ecosystem import Environment
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.sandbox.launch import Command
from skill_mcp_server.sandbox.network.client_settings import certificate_settings, with_proxy
from skill_mcp_server.sandbox.policy import Policy, ProxyEndpoint, Sandbox
from skill_mcp_server.sandbox.system import program_paths, system_paths

_THREADS = str(min(os.cpu_count() or 1, 8))
_FIXED_VARIABLES = {
    "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "MPLBACKEND": "Agg",
    # git gives up on a config file that exists but cannot be read.
    "GIT_CONFIG_NOSYSTEM": "1",
    # Numeric libraries start a thread for every core, which can alone reach the process limit.
    "OMP_NUM_THREADS": _THREADS,
    "OPENBLAS_NUM_THREADS": _THREADS,
}
# These say who the user is and where the system keeps its programs. Libraries crash without them, and none is a secret.
_INHERITED = """
    USER  LOGNAME  TZ
    USERNAME  USERDOMAIN  COMPUTERNAME  OS  COMSPEC  PATHEXT  SYSTEMDRIVE  SYSTEMROOT  WINDIR  PUBLIC  ALLUSERSPROFILE
    PROGRAMDATA  PROGRAMFILES  PROGRAMFILES(X86)  PROGRAMW6432  COMMONPROGRAMFILES
    NUMBER_OF_PROCESSORS  PROCESSOR_ARCHITECTURE  PROCESSOR_ARCHITEW6432  PROCESSOR_IDENTIFIER
""".split()
_MODULE_PATH_VARIABLES = ("PYTHONPATH", "NODE_PATH")


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    """Holds all that is needed to start one run, and to explain it if it fails."""

    context: RunContext
    sandbox: Sandbox
    command: Command
    notes: tuple[str, ...]
    """What the environments have to say, such as a package that was left out."""


class Planner:
    """Makes the plan of each run. Its methods read and write files, so call them in a thread."""

    def __init__(self, protected_paths: ProtectedPaths, *, multi_tenant: bool) -> None:
        self._protected_paths = protected_paths
        self._multi_tenant = multi_tenant

    def plan(
        self,
        context: RunContext,
        program: Program,
        *,
        arguments: Sequence[str],
        cwd: Path,
        environments: Sequence[Environment],
        projects: Sequence[Path],
        mentions: str,
        sandbox: Sandbox,
        proxy: ProxyEndpoint | None,
    ) -> RunPlan:
        """Returns the plan. `mentions` is the text of the call, in which it may name some of the `projects`."""
        if str(context.workspace) in context.sources:
            raise Error("The workspace is also a source, and code may not change a source. Choose another --workspace.")
        prepare_folders(context)

        variables = _variables(context, environments, sandbox=sandbox, proxy=proxy)
        placed_program = program._replace(path=context.placed(program.path))
        argv = command_line(placed_program, skill_folder=context.skill_folder, path=variables["PATH"])
        argv += [encodable(argument) for argument in arguments]
        protection = protection_for(context, self._protected_paths, projects=projects, cwd=cwd, mentions=mentions)
        policy = self._policy(context, program, environments=environments, protection=protection, proxy=proxy)

        notes: list[str] = []
        for environment in environments:
            notes += environment.notes
        command = Command(argv=argv, env=variables, cwd=context.placed(cwd), policy=policy)
        return RunPlan(context=context, sandbox=sandbox, command=command, notes=tuple(notes))

    def _policy(
        self,
        context: RunContext,
        program: Program,
        *,
        environments: Sequence[Environment],
        protection: Protection,
        proxy: ProxyEndpoint | None,
    ) -> Policy:
        write = [*context.writable_folders, context.home]
        if context.grant.writable:
            write.append(context.skill_folder)

        read = [*system_paths(), context.code.folder, *context.code.shared]
        for environment in environments:
            read += [environment.folder, *environment.also_readable]
        if context.written_by_model or not _inside_any(program.path, [context.code.folder, *context.code.shared]):
            read.append(program.path.parent)  # It is code that a model wrote, or the server's worker.
        for path in (*program_paths(), *certificate_settings().values(), *context.grant.folders):
            # Listing a path as readable inside a writable folder would make it read-only.
            if not _inside_any(path, write):
                read.append(path)
        read += _targets_inside(protection.in_place, write)

        return Policy(
            tmp=context.tmp,
            read=tuple(read),
            write=tuple(write),
            hidden=self._protected_paths.hidden,
            secret_files=context.code.secret_files,
            movable=_targets_inside(protection.in_other_projects, write),
            absent=_targets_inside(protection.absent, write),
            net=context.grant.net,
            proxy=proxy,
            multi_tenant=self._multi_tenant,
        )


def _targets_inside(protected: list[Path], writable: list[Path]) -> tuple[Path, ...]:
    """A protected path that is a link protects what it leads to, but must not open it."""
    return tuple(target for target in map(real, protected) if _inside_any(target, writable))


def _inside_any(path: Path, folders: Iterable[Path]) -> bool:
    return any(inside(path, folder) for folder in folders)


def _variables(
    context: RunContext, environments: Sequence[Environment], *, sandbox: Sandbox, proxy: ProxyEndpoint | None
) -> dict[str, str]:
    skill_folder, home, tmp = str(context.skill_folder), str(context.home), str(context.tmp)
    variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    variables |= _FIXED_VARIABLES
    variables |= {"HOME": home, "TMPDIR": tmp, "SKILL_DIR": skill_folder, "CLAUDE_SKILL_DIR": skill_folder}
    variables["CLAUDE_PLUGIN_ROOT"] = str(context.placed(context.plugin_root))
    variables |= {"CLAUDE_PLUGIN_DATA": home, "CLAUDE_PROJECT_DIR": str(context.project)}
    if sys.platform == "win32":
        variables |= {"USERPROFILE": home, "APPDATA": home, "LOCALAPPDATA": home, "TEMP": tmp, "TMP": tmp}
        variables["HOMEDRIVE"], variables["HOMEPATH"] = os.path.splitdrive(home)
        # Otherwise a git.exe in the workspace would be found before the real one.
        variables["NoDefaultCurrentDirectoryInExePath"] = "1"

    program_folders = []
    for environment in environments:
        variables |= environment.variables
        program_folders.append(environment.programs)
    program_folders += sandbox.programs
    variables["PATH"] = os.pathsep.join([*map(str, program_folders), search_path()])

    for name in _MODULE_PATH_VARIABLES:
        installed = [variables[name]] if name in variables else []
        variables[name] = os.pathsep.join([*installed, skill_folder, os.path.join(skill_folder, "scripts")])
    variables |= {name: str(path) for name, path in certificate_settings().items()}
    if proxy:
        variables = with_proxy(variables, proxy)
    return variables | context.grant.variables
