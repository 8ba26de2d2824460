"""Finds what a run lacked, by the proxy's record and from its output, and says what would mend it."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.destinations import HIGHEST_PORT
from skill_mcp_server.core.names import is_variable_name
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.execution.hints import hints_in
from skill_mcp_server.execution.plan import RunPlan
from skill_mcp_server.execution.prerequisites import lack_in_words, likely_rights
from skill_mcp_server.packages.imports import imports_of
from skill_mcp_server.packages.program_table import missing_programs, not_installed
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.permissions.requests import quoted
from skill_mcp_server.permissions.rights import (
    Host,
    ModelCode,
    Network,
    Right,
    Variable,
    WritableCopy,
)
from skill_mcp_server.results.result import Result
from skill_mcp_server.sandbox.network.ports import is_free
from skill_mcp_server.sandbox.network.proxy import Traffic
from skill_mcp_server.sandbox.policy import access_in

_NO_NETWORK = re.compile(
    r"name resolution|Name or service not known|nodename nor servname|Network is unreachable|"
    r"Could not resolve host|Connection refused|Failed to connect|Couldn't connect|ConnectionError|ConnectError|"
    r"URLError|urlopen error|"
    r"ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ERR_CONNECTION_REFUSED|ERR_EMPTY_RESPONSE|Empty reply from server|"
    r"ENETUNREACH|fetch failed|connect EPERM|socket\.py"
)
_CURL_CANNOT_CONNECT = (6, 7)
_DENIED = re.compile(r"Read-only file system|Permission denied|Operation not permitted|EROFS|EACCES|resource busy")
_ABOUT_A_FILE = re.compile(
    rf"{_DENIED.pattern}|No such|ENOENT|not found|not exist|nonexistent|cannot|could not", re.IGNORECASE
)
_COMPLAINT = re.compile(
    rf"{_DENIED.pattern}|No such file|ENOENT|not found|not exist|not set|is required|[Mm]issing|[Pp]lease set"
)
_REJECTED = re.compile(r"\b40[13]\b|[Uu]nauthori[sz]ed|[Ff]orbidden|API key")
_PATH = re.compile(r"""["']([\w.~/][^"'\n]{1,500})["']|(?<![\w.:/])([\w.-]{0,99}/[^\s:"',)]{1,500})""")
_STACK_FRAME_STARTS = ('File "', "at ")
_MISSING_MODULE = re.compile(r"No module named '?(\w+)|Cannot find (?:module|package) '(@?\w[\w./-]*)'")
_MISSING_PROGRAM = re.compile(r"([\w.+-]{1,50}): (?:command )?not found|spawn(?:Sync)? ([\w.+-]+) ENOENT")
_NO_SUCH_FILE = re.compile(r"No such file or directory: '([\w.+-]+)'")
_CANNOT_LISTEN = re.compile(r"listen E(?:PERM|INVAL|ACCES)|\.bind\(")
_PORT_OF_LOCALHOST = re.compile(r"""(?:localhost|127\.0\.0\.1|::1)\]?["']?,? ?(?::|port[ =]|)(\d{2,5})\b""")
_STDOUT_CHARS = 4000
_OUTPUT_CHARS = 8000
_LONGEST_PATH = 500
_MOST_PATHS = 20
_MOST_PORTS = 3
_MOST_FINDINGS = 4

Finding = Denial | str
"""A right that the run lacked, or a note on something else."""


class Abilities(NamedTuple):
    """Says what this server can do about a lack, so that no advice is given which would not work."""

    protected: ProtectedPaths
    installs: bool
    runs_model_code: bool


def sounds_refused(result: Result) -> bool:
    """Says whether a run that exited with 0 complains of a missing file or variable."""
    return _COMPLAINT.search(_end_of_output(result)) is not None


def diagnosed(result: Result, *, plan: RunPlan, program: Program, traffic: Traffic, abilities: Abilities) -> Result:
    """Returns the result with the rights that the run lacked, and with notes on whatever else it lacked."""
    findings = list(_Diagnosis(result, plan=plan, program=program, traffic=traffic, abilities=abilities).findings())
    notes, denials = list(result.notes), []
    distinct = [finding for position, finding in enumerate(findings) if finding not in findings[:position]]
    for finding in distinct[:_MOST_FINDINGS]:
        if isinstance(finding, Denial):
            denials.append(finding)
        else:
            notes.append(finding)
    return replace(result, notes=tuple(notes), denials=_as_one_question(denials))


def _as_one_question(denials: list[Denial]) -> tuple[Denial, ...]:
    """Joins the denials that a person can be asked about, so that one yes is enough."""
    questions = [denial for denial in denials if denial.reason]
    if len(questions) < 2:
        return tuple(denials)
    missing = dict.fromkeys(right for denial in questions for right in denial.missing)
    evidence = " ".join(denial.evidence for denial in questions)
    joined = replace(questions[0], missing=tuple(missing), evidence=evidence, alternative="")
    return (joined, *(denial for denial in denials if not denial.reason))


def _end_of_output(result: Result) -> str:
    return f"{result.text[-_STDOUT_CHARS:]}\n{result.log[-_OUTPUT_CHARS:]}"[-_OUTPUT_CHARS:]


class _Diagnosis:
    def __init__(
        self, result: Result, *, plan: RunPlan, program: Program, traffic: Traffic, abilities: Abilities
    ) -> None:
        self._failed = not result.ok
        self._traffic = traffic
        self._abilities = abilities
        self._protected = abilities.protected
        self._context = plan.context
        self._command = plan.command
        self._confined = plan.sandbox.name != "none"
        self._exit_code = result.exit_code
        self._output = _end_of_output(result)
        if result.ok:  # The rest of a good run's output is its work, and may mention anything.
            self._output = "\n".join(line for line in self._output.split("\n") if _COMPLAINT.search(line))
        self._hints = hints_in(imports_of(plan.context.code, program).texts.values())
        outcome = "seems to have gone on without this" if result.ok else "was stopped for lack of this"
        if plan.context.written_by_model:
            self._reason = f"Code that the AI model wrote for it {outcome}."
        else:
            self._reason = f"Its script {quoted(program.path.name)} {outcome}."

    def findings(self) -> Iterator[Finding]:
        yield from self._network_and_variables()
        for refusal in self._traffic.refusals:
            if refusal.rule_that_would_help() is None:
                yield str(refusal)
        if self._failed:
            yield from self._modules()
            yield from self._servers()
        yield from self._programs()
        if self._confined:
            yield from self._files()

    def _denial(self, evidence: str, *missing: Right, alternative: str = "") -> Denial:
        return self._context.denial(missing, evidence=evidence, reason=self._reason, alternative=alternative)

    def _network_and_variables(self) -> Iterator[Denial]:
        """Names both at once, and also what the run would have met next, so that one grant is enough."""
        hosts: list[Right] = []
        remarks = []
        for refusal in self._traffic.refusals:
            if rule := refusal.rule_that_would_help():
                hosts.append(Host(str(rule)))
                if refusal.address:
                    remarks.append(f"{refusal.destination.host} leads to the private address {refusal.address}.")

        was_cut_off = bool(self._traffic.refusals) or self._failed_to_connect()
        variables = self._missing_variables(was_cut_off=was_cut_off)
        if self._confined and not self._context.grant.net and not self._traffic.was_used:
            if was_cut_off:  # It went past the proxy, so no host would help.
                hosts.append(Network())
            elif variables and self._hints.network:  # It never got as far as the network.
                likely = likely_rights(self._context.skill, self._hints)
                hosts += [each for each in likely if isinstance(each, Host) and not self._context.grant.includes(each)]

        if missing := list(dict.fromkeys([*hosts, *variables])):
            if not self._failed:
                remarks.append("It exited with 0, so if its result is complete, nothing needs to be allowed.")
            yield self._denial(" ".join([f"The code has {lack_in_words(missing)}.", *remarks]), *missing)

    def _failed_to_connect(self) -> bool:
        if _CANNOT_LISTEN.search(self._output) or self._missed_its_own_server():
            return False
        if self._hints.network and self._exit_code in _CURL_CANNOT_CONNECT:
            return True
        return self._failed and _NO_NETWORK.search(self._output) is not None

    def _missed_its_own_server(self) -> bool:
        """Says whether it was refused on a port of localhost that no other program of this machine listens on."""
        if self._traffic.found_no_server and not self._traffic.refusals:
            return True
        if self._traffic.refusals or not _NO_NETWORK.search(self._output):
            return False
        ports = [int(port) for port in _PORT_OF_LOCALHOST.findall(self._output)[-_MOST_PORTS:]]
        return bool(ports) and all(is_free(port) for port in ports if port <= HIGHEST_PORT)

    def _missing_variables(self, *, was_cut_off: bool) -> list[Variable]:
        hints, declared = self._hints, self._context.skill.meta.variables
        absent = sorted({*hints.variables, *filter(is_variable_name, declared)} - self._command.env.keys())
        names = {name for name in absent if re.search(rf"\b{re.escape(name)}\b", self._output)}
        if not names and (was_cut_off or (hints.network and self._failed and not self._traffic.was_used)):
            names = set(hints.secrets)
        if not names and self._failed and _REJECTED.search(self._output):
            names = set(hints.secrets)
        if names or was_cut_off:
            names |= hints.needed_variables
        return [Variable(name) for name in absent if name in names]

    def _modules(self) -> Iterator[Finding]:
        mentions = _MISSING_MODULE.findall(self._output)
        if not mentions:
            return
        python_module, node_package = mentions[-1]
        evidence = f"No installed package provides {python_module or node_package}."
        # A module's name need not be its package's, and a guess could be a stranger's package.
        command = "npm install -g PACKAGE" if node_package else "pip install PACKAGE"
        advice = f"Call run_skill_code with the bash code `{command}`, naming the package that has it, and try again."
        if not self._abilities.installs:
            yield f"{evidence} The server has --no-install, so its operator has to run `prepare`."
        elif not self._abilities.runs_model_code:
            manifest = "package.json" if node_package else "requirements.txt"
            yield f"{evidence} The skill's author has to declare one in its {manifest}."
        elif self._context.is_kept_from_model_code:
            why = "This skill's scripts hold rights that your code lacks, so they do not use what that installs."
            reason = "The AI model wants to install a package that a script lacks."
            yield self._context.denial(
                [ModelCode()], evidence=f"{evidence} {why} Once allowed: {advice}", reason=reason
            )
        else:
            yield f"{evidence} {advice}"

    def _servers(self) -> Iterator[str]:
        if not self._confined or self._context.grant.net:
            return
        if _CANNOT_LISTEN.search(self._output) and _DENIED.search(self._output) and not self._command.policy.listens_on:
            yield "Here code may listen only on the port that its call names. Call again with `port`."
        elif self._missed_its_own_server():
            yield "Nothing listens on that port. To keep a server up, start it with `background` and `port`."

    def _programs(self) -> Iterator[str]:
        names = ["".join(alternatives) for alternatives in _MISSING_PROGRAM.findall(self._output)]
        if "subprocess.py" in self._output:
            names += _NO_SUCH_FILE.findall(self._output)
        if not self._failed:  # A good run may say "not found" of anything.
            names = [name for name in names if f"{name}: command not found" in self._output]
        for name in missing_programs(names, may_install=self._abilities.installs):
            yield not_installed(name)

    def _files(self) -> Iterator[Finding]:
        _interpreter, _script, *arguments = self._command.argv
        for argument in arguments:
            if self._failed and len(argument) < _LONGEST_PATH:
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
        path = self._context.original_of(real(os.path.expanduser(text)))
        folder = path if os.path.isdir(path) else path.parent
        if not os.path.isdir(folder) or folder == folder.parent or inside(path, "/proc") or inside(path, "/sys"):
            return
        if self._context.snapshot.hides(path):
            return
        if self._command.env["TMPDIR"] == str(folder) == "/tmp" and not os.path.exists(path):
            return  # The run has a /tmp of its own.
        access = access_in(self._command.policy.layers(), str(path))
        if access == "hidden":
            yield from self._hidden(path, folder)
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

    def _hidden(self, path: Path, folder: Path) -> Iterator[Finding]:
        context = self._context
        exists = os.path.exists(path)
        right = self._protected.right_to(path, writing=not exists, sources=context.sources)
        if exists and right:
            alternative = f"move it into the workspace, {context.workspace}"
            yield self._denial(f"Code cannot see {path}.", right, alternative=alternative)
        elif exists:
            yield f"Code cannot see {path}, and the user is not asked to open such a place."
        elif self._failed or _DENIED.search(self._output):
            evidence = f"Code cannot use {folder}. Use the workspace, {context.workspace}, or $TMPDIR"
            yield self._denial(f"{evidence}, unless it has to be there.", right) if right else f"{evidence}."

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
            right = self._protected.right_to(path, writing=True, sources=context.sources)
            yield self._denial(f"{folder} is read-only.", right) if right else f"{folder} is read-only."
