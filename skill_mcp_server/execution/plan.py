"""The surroundings of a run: the folders that it sees, and the variables that it has."""

import json
import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from skill_mcp_server.core.files import changed_at, stamp, walk
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.machine import git_identity, search_path
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.packages.environments import Environment
from skill_mcp_server.packages.skill_code import SkillCode
from skill_mcp_server.permissions.grants import Grant
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.permissions.secret_files import is_secret_file
from skill_mcp_server.sandbox.policy import Policy, Sandbox
from skill_mcp_server.sandbox.system import INSIDE, program_paths, system_paths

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


@dataclass(frozen=True)
class RunPlan:
    skill: Skill
    code: SkillCode
    grant: Grant
    workspace: Path
    private: Path
    """Holds this skill's HOME and temporary folder for this workspace."""
    plugin_root: Path
    sources: frozenset[str]
    callers: tuple[Skill, ...]

    @property
    def home(self) -> Path:
        return self.private / "home"

    @property
    def tmp(self) -> Path:
        return self.private / "tmp"

    @property
    def folder(self) -> Path:
        """Where the skill's code runs from."""
        return self.private / "copy" / self.code.folder.name if self.grant.writable else self.code.folder

    @property
    def writable(self) -> list[Path]:
        """The user's folders that code may change. A grant does not open a source."""
        granted = (path for path in self.grant.write if not any(inside(path, source) for source in self.sources))
        return [self.workspace, *granted]

    def placed(self, path: Path) -> Path:
        return self.folder / path.relative_to(self.code.folder) if inside(path, self.code.folder) else path

    def prepare(self) -> None:
        for folder in (self.workspace, self.home, self.tmp):
            folder.mkdir(parents=True, exist_ok=True)
        user_home = real(Path.home())
        granted = self.grant.read + self.grant.write
        for path in granted:
            if user_home in path.parents and not any(
                user_home in other.parents and other in path.parents for other in granted
            ):
                _link_in_home(Confined(self.home, self.home / path.relative_to(user_home)), path)
        # Without it, code cannot commit in a repository that it was granted.
        if self.grant.write and not os.path.lexists(self.home / ".gitconfig") and (identity := git_identity()):
            lines = (
                f"\t{key.removeprefix('user.')} = {json.dumps(value, ensure_ascii=False)}\n"
                for key, value in identity.items()
            )
            Confined(self.home, self.home / ".gitconfig").write(os.fsencode("[user]\n" + "".join(lines)))
        if self.grant.writable:
            _update_copy(self.code.folder, self.folder)

    def policy(
        self, protected_paths: ProtectedPaths, environments: list[Environment], frozen: list[Path], *extra: Path
    ) -> Policy:
        write = [*self.writable, self.home, *([self.folder] if self.grant.writable else [])]
        granted = (path for path in self.grant.read + self.grant.write if not any(inside(path, each) for each in write))
        installed = (path for each in environments for path in (each.folder, *each.also_reads))
        programs = (path for path in program_paths() if not any(inside(path, each) for each in write))
        # A protected path that is a link protects what it leads to, but must not open it.
        carved = (path for path in map(real, frozen) if any(inside(path, each) for each in write))
        read = (*system_paths(), *programs, *installed, self.code.folder, *self.code.shared, *granted, *carved, *extra)
        hidden = (*protected_paths.hidden, *map(Path, self.code.private))
        return Policy(tmp=self.tmp, read=read, write=tuple(write), hidden=hidden, net=self.grant.net)

    def variables(self, python: Environment, node: Environment | None, sandbox: Sandbox) -> dict[str, str]:
        folder, home, tmp = str(self.folder), str(self.home), str(self.tmp)
        programs = [str(each.programs) for each in (python, node) if each]
        programs += map(str, sandbox.programs)
        own_modules = [folder, os.path.join(folder, "scripts")]
        variables = {
            **_FIXED_VARIABLES,
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            "PATH": os.pathsep.join([*programs, search_path()]),
            "HOME": home,
            "TMPDIR": tmp,
            "SKILL_DIR": folder,
            "CLAUDE_SKILL_DIR": folder,
            "CLAUDE_PLUGIN_ROOT": str(self.placed(self.plugin_root)),
            "VIRTUAL_ENV": str(python.folder),
            "PYTHONPATH": os.pathsep.join(own_modules),
            "NODE_PATH": os.pathsep.join([str(node.folder / "node_modules"), *own_modules] if node else own_modules),
        }
        if node:
            hook = (INSIDE / "node_packages.mjs").as_uri()
            variables |= {"NODE_OPTIONS": f"--import={hook}", "SKILL_NODE_PACKAGES": str(node.folder)}
        if sys.platform == "win32":
            variables |= {"USERPROFILE": home, "APPDATA": home, "LOCALAPPDATA": home, "TEMP": tmp, "TMP": tmp}
            variables["HOMEDRIVE"], variables["HOMEPATH"] = os.path.splitdrive(home)
            # Otherwise a git.exe in the workspace would be found before the real one.
            variables["NoDefaultCurrentDirectoryInExePath"] = "1"
        return variables | dict(self.grant.env)


def _link_in_home(place: Confined, target: Path) -> None:
    if real(place.path) == target:
        return
    # What the skill made there before the grant would hide the real folder.
    with suppress(OSError):
        place.rename(f"{place.path.name}.before-{os.urandom(3).hex()}")
    with suppress(OSError):
        place.link_to(target)


def _update_copy(original: Path, copy: Path) -> None:
    """Brings over what the author changed since the last time, and keeps what the skill wrote."""
    copy.mkdir(parents=True, exist_ok=True)
    marker = copy.parent / ".copied"
    last = (stamp(marker) or (0,))[0]
    descriptor, begun = tempfile.mkstemp(dir=copy.parent)
    os.close(descriptor)
    for entry in walk(original, enter=lambda entry: not is_secret_file(entry.name)):
        if entry.is_file(follow_symlinks=False) and not is_secret_file(entry.name) and changed_at(entry.stat()) >= last:
            target = Confined(copy, copy / os.path.relpath(entry.path, original))
            with suppress(OSError):
                target.write(Path(entry.path).read_bytes(), mode=0o755 if os.access(entry.path, os.X_OK) else 0o644)
    os.replace(begun, marker)
