"""Reads a failed run's output for what the sandbox withheld, and says exactly how to supply it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from skill_mcp_server.config.commands import grant_commands
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.execution.hints import Hints, missing_programs
from skill_mcp_server.execution.plan import RunPlan
from skill_mcp_server.packages.requirements import NODE_PREFIX
from skill_mcp_server.sandbox.launch import Command
from skill_mcp_server.sandbox.policy import access_in

_NO_NETWORK = re.compile(
    r"name resolution|Name or service not known|nodename nor servname|Network is unreachable|Could not resolve|"
    r"Connection refused|Failed to connect|Couldn't connect|ConnectionError|ConnectError|URLError|urlopen error|"
    r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|fetch failed|connect EPERM|socket\.py"
)
_CURL_CANNOT_CONNECT = (6, 7)
_DENIED = re.compile(r"Read-only file system|Permission denied|Operation not permitted|EROFS|EACCES|resource busy")
_ABOUT_A_FILE = re.compile(
    rf"{_DENIED.pattern}|No such|ENOENT|not found|not exist|nonexistent|cannot|could not", re.IGNORECASE
)
_PATH = re.compile(r"""["']([\w.~/][^"'\n]{1,500})["']|(?<![\w.:/])([\w.-]{0,99}/[^\s:"',)]{1,500})""")
_MISSING_MODULE = re.compile(r"No module named '?(\w+)|Cannot find (?:module|package) '(@?\w[\w./-]*)'")
_MISSING_PROGRAM = re.compile(r"([\w.+-]{1,50}): (?:command )?not found|spawn(?:Sync)? ([\w.+-]+) ENOENT")
_NO_SUCH_FILE = re.compile(r"No such file or directory: '([\w.+-]+)'")
_INSTALLS = re.compile(
    r"(pip3?|npm) install|No module named pip|externally-managed-environment|\b(pip3?|uv): (command )?not found"
)
_TAIL_CHARS = 8000


class Diagnosis:
    def __init__(self, settings: Settings, setting: RunPlan, command: Command, *, code_grant_helps: bool) -> None:
        self._settings = settings
        self._setting = setting
        self._command = command
        self._extra = ("--code",) if code_grant_helps else ()

    def after(self, output: str, exit_code: int | None, wants: Hints, *, confined: bool) -> tuple[str, ...]:
        output = output[-_TAIL_CHARS:]
        notes = [*self._network_and_variables(output, exit_code, wants, confined), *self._software(output)]
        notes += self._files(output) if confined else ()
        return tuple(dict.fromkeys(notes))[:4]

    def _grant(self, *rights: str | Path) -> str:
        return grant_commands(self._settings, (*self._setting.callers, self._setting.skill), *rights)

    def _network_and_variables(self, output: str, exit_code: int | None, wants: Hints, confined: bool) -> Iterator[str]:
        absent = sorted((wants.variables | set(self._setting.skill.meta.variables)) - self._command.env.keys())
        variables = [name for name in absent if re.search(rf"\b{re.escape(name)}\b", output)]
        cut_off = _NO_NETWORK.search(output) or (wants.network and exit_code in _CURL_CANNOT_CONNECT)
        # Both at once, so that one grant is enough.
        variables = variables or [name for name in absent if name in wants.secrets and (cut_off or wants.network)]
        network = confined and not self._setting.grant.net and (cut_off or (variables and wants.network))
        if network or variables:
            lacks = ["network access"] * bool(network) + [f"variable {name}" for name in variables]
            rights = ["--net"] * bool(network) + [word for name in variables for word in ("--env", name)]
            command = self._grant(*rights, *self._extra)
            yield f"The code has no {' and no '.join(lacks)}. The user can allow that with: {command}"

    def _software(self, output: str) -> Iterator[str]:
        for python, node in _MISSING_MODULE.findall(output)[-1:]:
            package = NODE_PREFIX + node if node else "PACKAGE"
            yield (
                f"No installed package provides {python or node}. The skill can declare one in "
                f"{'package.json' if node else 'requirements.txt'}, or the user can add it with: "
                + self._grant("--package", package)
            )
        names = ["".join(groups) for groups in _MISSING_PROGRAM.findall(output)]
        names += _NO_SUCH_FILE.findall(output) if "subprocess.py" in output else []
        for name in missing_programs(names):
            yield f"The program {name} is not installed, or not on the server's PATH. Ask the user to install it."
        if _INSTALLS.search("\n".join(self._command.argv[1:]) + output):
            yield (
                "Code cannot install packages, and needs no pip or uv. "
                "Those that it imports are installed before it starts, if well known."
            )

    def _files(self, output: str) -> Iterator[str]:
        setting, layers = self._setting, self._command.policy.layers()
        lines = [line for line in output.split("\n") if not line.lstrip().startswith(('File "', "at "))]
        named = [
            ("".join(groups), line) for line in lines if _ABOUT_A_FILE.search(line) for groups in _PATH.findall(line)
        ]
        for text, line in [(word, "") for word in self._command.argv[2:] if len(word) < 500] + named[-20:]:
            own = text.removeprefix(f"{self._command.cwd}/")
            if not own.startswith(("/", "~")):
                if own and not os.path.exists(self._command.cwd / own) and os.path.isfile(setting.code.folder / own):
                    yield (
                        f"Paths start at the workspace. For the skill's own {own}, give {setting.folder / own}. "
                        f"Only if a script has that path built in, set cwd to {setting.code.folder}, "
                        "and give other files by their full paths."
                    )
            elif "\0" not in text:
                # `~` in the sandbox stands for the user's home.
                path = real(
                    os.path.expanduser(text.replace(str(setting.home), "~", 1) if not os.path.exists(text) else text)
                )
                yield from self._file(path, access_in(layers, str(path)), denied=_DENIED.search(line) is not None)

    def _file(self, path: Path, access: str, *, denied: bool) -> Iterator[str]:
        setting = self._setting
        folder = path if os.path.isdir(path) else path.parent
        if access == "write" or not os.path.isdir(folder) or folder == folder.parent or inside(path, "/proc"):
            return
        if access == "read":
            if denied and inside(path, setting.code.folder):
                yield (
                    f"A skill is read-only, so write to the workspace, {setting.workspace}. "
                    f"If it must change its own files, the user can give it a copy with: {self._grant('--writable')}"
                )
            elif denied and any(inside(path, each) for each in setting.writable):
                yield f"{path} steers other programs, so code may not change it under any grant."
            elif denied and any(inside(path, each) for each in setting.grant.read):
                yield f"{folder} is read-only. The user can change that with: {self._grant('--write', folder)}"
        elif os.path.exists(path):
            yield (
                f"Code cannot see {path}. Ask the user to move it into the workspace, {setting.workspace}, "
                f"or to run: {self._grant('--read', folder)}"
            )
        else:
            yield (
                f"Code cannot use {folder}. Use the workspace, {setting.workspace}, or $TMPDIR; "
                f"or ask the user to run: {self._grant('--write', folder)}"
            )
