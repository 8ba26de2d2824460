"""Makes the environment variables of a run. Of the server's own it gets only a few that are no secret."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.paths import inside
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.execution.private_installs import PrivateInstalls
from skill_mcp_server.execution.stubs import Stubs
from skill_mcp_server.packages.ecosystem import Environment
from skill_mcp_server.sandbox.network.client_settings import certificate_settings, proxy_settings
from skill_mcp_server.sandbox.policy import ProxyEndpoint, Sandbox
from skill_mcp_server.sandbox.system import CLIENTS

_THREADS = str(min(os.cpu_count() or 1, 8))
_FIXED_VARIABLES = {
    "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "MPLBACKEND": "Agg",
    # git gives up on a config file that exists but cannot be read.
    "GIT_CONFIG_NOSYSTEM": "1",
    # As root, tar would give files the owners that they have in the archive, and fail.
    "TAR_OPTIONS": "--no-same-owner",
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
_BROWSER_VARIABLES = ("SKILL_BROWSER", "PUPPETEER_EXECUTABLE_PATH", "CHROME_PATH")


def machine_variables(*, home: Path, tmp: Path) -> dict[str, str]:
    """Returns those that any sandboxed process gets."""
    variables = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    variables |= _FIXED_VARIABLES
    variables |= {"HOME": str(home), "TMPDIR": str(tmp)}
    if sys.platform == "win32":
        variables |= dict.fromkeys(("USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(home))
        variables |= dict.fromkeys(("TEMP", "TMP"), str(tmp))
        variables["HOMEDRIVE"], variables["HOMEPATH"] = os.path.splitdrive(home)
        # Otherwise a git.exe in the workspace would be found before the real one.
        variables["NoDefaultCurrentDirectoryInExePath"] = "1"
    return variables


def variables_of(
    context: RunContext,
    environments: Sequence[Environment],
    *,
    installs: PrivateInstalls,
    stubs: Stubs,
    sandbox: Sandbox,
    proxy: ProxyEndpoint,
) -> dict[str, str]:
    """Returns those of a skill's code."""
    variables = machine_variables(home=context.home, tmp=_shortest_tmp(context, sandbox))
    variables |= _places(context)
    variables |= installs.variables(relay_url=proxy.url)
    variables |= proxy_settings(proxy)
    variables |= {name: str(path) for name, path in certificate_settings().items()}
    variables |= dict.fromkeys(_BROWSER_VARIABLES, str(stubs.browser))
    variables["NODE_OPTIONS"] = f'--require "{(CLIENTS / "node_setup.cjs").as_posix()}"'

    programs = [stubs.wrappers, *installs.programs, *(each.programs for each in environments), *sandbox.programs]
    plugins_programs = [context.placed(path) for path in context.code.shared if path == context.plugin_root / "bin"]
    variables["PATH"] = _joined([*programs, search_path(), *plugins_programs, stubs.fallbacks])

    own_modules = [context.skill_folder, context.skill_folder / "scripts"]
    shared_node_modules = [each.node_modules for each in environments if each.node_modules]
    variables["PYTHONPATH"] = _joined([CLIENTS, *own_modules])
    variables["NODE_PATH"] = _joined([*installs.node_modules, *shared_node_modules, *own_modules])
    return variables | context.grant.variables


def _shortest_tmp(context: RunContext, sandbox: Sandbox) -> Path:
    """A Unix socket's path can have only about 100 characters. Under bubblewrap, /tmp is the same folder."""
    is_granted = any(inside("/tmp", folder) for folder in (context.workspace, *context.grant.folders))
    return Path("/tmp") if sandbox.name == "bubblewrap" and not is_granted else context.tmp


def _places(context: RunContext) -> dict[str, str]:
    places = {
        "SKILL_DIR": context.skill_folder,
        "SKILL_WORKSPACE": context.workspace,
        "CLAUDE_SKILL_DIR": context.skill_folder,
        "CLAUDE_PLUGIN_ROOT": context.placed(context.plugin_root),
        "CLAUDE_PLUGIN_DATA": context.home,
        "CLAUDE_PROJECT_DIR": context.project,
    }
    return {name: str(path) for name, path in places.items()}


def _joined(folders: Iterable[Path | str]) -> str:
    return os.pathsep.join(map(str, folders))
