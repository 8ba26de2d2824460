"""Finds what a run lacked, by the proxy's record and from its output, and says what would mend it."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.execution.hints import hints_in, missing_programs
from skill_mcp_server.execution.plan import RunPlan
from skill_mcp_server.packages.ecosystem import NODE_PREFIX
from skill_mcp_server.packages.imports import imports_of
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.rights import (
    Host,
    ModelCode,
    Network,
    Package,
    ReadFolder,
    Right,
    Variable,
    WritableCopy,
    WriteFolder,
)
from skill_mcp_server.results.result import Result
from skill_mcp_server.sandbox.network.proxy import Traffic
from skill_mcp_server.sandbox.policy import access_in

_NO_NETWORK = re.compile(
    r"name resolution|Name or service not known|nodename nor servname|Network is unreachable|Could not resolve|"
    r"Connection refused|Failed to connect|Couldn't connect|ConnectionError|ConnectError|URLError|urlopen error|"
    r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|fetch failed|connect EPERM|socket\.py|listen EINVAL|\.bind\("
)
_CURL_CANNOT_CONNECT = (6, 7)
_DENIED = re.compile(r"Read-only file system|Permission denied|Operation not permitted|EROFS|EACCES|resource busy")
_ABOUT_A_FILE = re.compile(
    rf"{_DENIED.pattern}|No such|ENOENT|not found|not exist|nonexistent|cannot|could not", re.IGNORECASE
)
_PATH = re.compile(r"""["']([\w.~/][^"'\n]{1,500})["']|(?<![\w.:/])([\w.-]{0,99}/[^\s:"',)]{1,500})""")
_STACK_FRAME_STARTS = ('File "', "at ")
_MISSING_MODULE = re.compile(r"No module named '?(\w+)|Cannot find (?:module|package) '(@?\w[\w./-]*)'")
_MISSING_PROGRAM = re.compile(r"([\w.+-]{1,50}): (?:command )?not found|spawn(?:Sync)? ([\w.+-]+) ENOENT")
_NO_SUCH_FILE = re.compile(r"No such file or directory: '([\w.+-]+)'")
_INSTALLS = re.compile(
    r"(pip3?|npm) install|No module named pip|externally-managed-environment|\b(pip3?|uv): (command )?not found"
)
_STDOUT_CHARS = 4000
_OUTPUT_CHARS = 8000
_LONGEST_PATH = 500
_MOST_PATHS = 20
_MOST_FINDINGS = 4

Finding = Denial | str
"""A right that the run lacked, or a note on something else."""


def diagnosed(result: Result, *, plan: RunPlan, program: Program, traffic: Traffic) -> Result:
    """Returns the result with the rights that the run lacked, and with notes on whatever else it lacked."""
    findings = list(_Diagnosis(result, plan=plan, program=program, traffic=traffic).findings())
    notes, denials = list(result.notes), []
    distinct = [finding for position, finding in enumerate(findings) if finding not in findings[:position]]
    for finding in distinct[:_MOST_FINDINGS]:
        if isinstance(finding, Denial):
            denials.append(finding)
        else:
            notes.append(finding)
    return replace(result, notes=tuple(notes), denials=tuple(denials))


class _Diagnosis:
    def __init__(self, result: Result, *, plan: RunPlan, program: Program, traffic: Traffic) -> None:
        self._failed = not result.ok
        self._traffic = traffic
        self._context = plan.context
        self._command = plan.command
        self._confined = plan.sandbox.name != "none"
        self._exit_code = result.exit_code
        self._output = f"{result.text[-_STDOUT_CHARS:]}\n{result.log}"[-_OUTPUT_CHARS:]
        self._hints = hints_in(imports_of(plan.context.code, program).texts.values())

    def findings(self) -> Iterator[Finding]:
        yield from self._network_and_variables()
        for refusal in self._traffic.refusals:
            if refusal.rule_that_would_help() is None:
                yield str(refusal)
        if not self._failed:
            return
        yield from self._modules()
        yield from self._programs()
        if self._confined:
            yield from self._files()

    def _denial(self, evidence: str, *missing: Right, alternative: str = "") -> Denial:
        skills = (*self._context.calling_skills, self._context.skill)
        return Denial(skills=skills, missing=missing, evidence=evidence, alternative=alternative)

    def _network_and_variables(self) -> Iterator[Denial]:
        """Names both at once, so that one grant is enough."""
        context, hints = self._context, self._hints
        was_cut_off = bool(self._traffic.refusals) or _NO_NETWORK.search(self._output) is not None
        if hints.network and self._exit_code in _CURL_CANNOT_CONNECT:
            was_cut_off = True

        absent = sorted({*hints.variables, *context.skill.meta.variables} - self._command.env.keys())
        variables = [name for name in absent if re.search(rf"\b{re.escape(name)}\b", self._output)]
        if not variables and (was_cut_off or hints.network):
            variables = [name for name in absent if name in hints.secrets]

        missing: list[Right] = []
        lacks = []
        for refusal in self._traffic.refusals:
            rule = refusal.rule_that_would_help()
            if rule and Host(str(rule)) not in missing:
                missing.append(Host(str(rule)))
                private = f" (a private address, to which {refusal.destination.host} leads)" if refusal.address else ""
                lacks.append(f"access to {rule}{private}")
        # Only code that went past the proxy, or never got that far, leaves it unknown which host it wants.
        expects_network = bool(variables) and hints.network and not context.grant.hosts
        needs_network = (was_cut_off or expects_network) and not self._traffic.was_used
        if needs_network and self._confined and not context.grant.net:
            missing.append(Network())
            lacks.append("network access")
        for name in variables:
            missing.append(Variable(name))
            lacks.append(f"variable {name}")
        if not missing:
            return
        if context.written_by_model and not context.grant.code:
            missing.append(ModelCode())
        yield self._denial(f"The code has no {' and no '.join(lacks)}.", *missing)

    def _modules(self) -> Iterator[Denial]:
        mentions = _MISSING_MODULE.findall(self._output)
        if not mentions:
            return
        python_module, node_package = mentions[-1]
        if node_package:
            name, manifest, package = node_package, "package.json", NODE_PREFIX + node_package
        else:  # A module's name need not be its package's, so the user has to fill that in.
            name, manifest, package = python_module, "requirements.txt", "PACKAGE"
        evidence = f"No installed package provides {name}."
        yield self._denial(evidence, Package(package), alternative=f"declare one in the skill's {manifest}")

    def _programs(self) -> Iterator[str]:
        names = ["".join(alternatives) for alternatives in _MISSING_PROGRAM.findall(self._output)]
        if "subprocess.py" in self._output:
            names += _NO_SUCH_FILE.findall(self._output)
        for name in missing_programs(names):
            yield f"The program {name} is not installed, or not on the server's PATH. Ask the user to install it."
        if _INSTALLS.search("\n".join(self._command.argv[1:]) + self._output):
            yield (
                "Code cannot install packages, and needs no pip or uv. "
                "Those that it imports are installed before it starts, if well known."
            )

    def _files(self) -> Iterator[Finding]:
        _interpreter, _script, *arguments = self._command.argv
        for argument in arguments:
            if len(argument) < _LONGEST_PATH:
                yield from self._path(argument, was_denied=False)

        mentions = []
        for line in self._output.split("\n"):
            if _ABOUT_A_FILE.search(line) and not line.lstrip().startswith(_STACK_FRAME_STARTS):
                mentions += [("".join(alternatives), line) for alternatives in _PATH.findall(line)]
        for text, line in mentions[-_MOST_PATHS:]:
            yield from self._path(text, was_denied=_DENIED.search(line) is not None)

    def _path(self, text: str, *, was_denied: bool) -> Iterator[Finding]:
        relative = text.removeprefix(f"{self._command.cwd}/")
        if not relative.startswith(("/", "~")):
            yield from self._file_of_the_skill(relative)
            if not was_denied:
                return
            text = str(self._command.cwd / relative)
        if "\0" in text:
            return
        if not os.path.exists(text):  # The script may have expanded `~`, which stands for the user's home.
            text = text.replace(str(self._context.home), "~", 1)
        path = real(os.path.expanduser(text))
        folder = path if os.path.isdir(path) else path.parent
        if not os.path.isdir(folder) or folder == folder.parent or inside(path, "/proc"):
            return
        access = access_in(self._command.policy.layers(), str(path))
        if access == "hidden":
            yield self._hidden(path, folder)
        elif access == "read" and was_denied:
            yield from self._read_only(path, folder)

    def _file_of_the_skill(self, relative: str) -> Iterator[str]:
        context = self._context
        if (
            relative
            and not os.path.exists(self._command.cwd / relative)
            and os.path.isfile(context.code.folder / relative)
        ):
            yield (
                "Paths start at the workspace. "
                f"For the skill's own {relative}, give {context.skill_folder / relative}. "
                f"Only if a script has that path built in, set cwd to {context.code.folder}, "
                "and give other files by their full paths."
            )

    def _hidden(self, path: Path, folder: Path) -> Denial:
        workspace = self._context.workspace
        if os.path.exists(path):
            alternative = f"move it into the workspace, {workspace}"
            return self._denial(f"Code cannot see {path}.", ReadFolder(str(folder)), alternative=alternative)
        evidence = f"Code cannot use {folder}. Use the workspace, {workspace}, or $TMPDIR, unless it has to be there."
        return self._denial(evidence, WriteFolder(str(folder)))

    def _read_only(self, path: Path, folder: Path) -> Iterator[Finding]:
        context = self._context
        closed_git_folders = [each for each in self._command.policy.movable if each.name == ".git"]
        if inside(path, context.code.folder):
            evidence = (
                f"A skill is read-only. Write to the workspace, {context.workspace}, unless it must change itself."
            )
            yield self._denial(evidence, WritableCopy())
        elif git := next((each for each in closed_git_folders if inside(path, each)), None):
            yield (
                "Beside so many repositories, code can commit only in those that its call names. "
                f"Give {git.parent} as the cwd, or in an argument."
            )
        elif any(inside(path, writable) for writable in context.writable_folders):
            yield f"{path} steers other programs, so code may not change it under any grant."
        elif any(inside(path, readable) for readable in context.grant.read):
            yield self._denial(f"{folder} is read-only.", WriteFolder(str(folder)))
