"""Gathers what is known about a run that failed, or that seems to have gone on without something."""

import re

from skill_mcp_server.execution.hints import hints_in
from skill_mcp_server.execution.plan import RunPlan
from skill_mcp_server.packages.imports import imports_of
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.requests import quoted
from skill_mcp_server.permissions.rights import Right
from skill_mcp_server.results.result import Result
from skill_mcp_server.sandbox.network.proxy import Traffic
from skill_mcp_server.sandbox.policy import Unconfined

DENIED = re.compile(r"Read-only file system|Permission denied|Operation not permitted|EROFS|EACCES|resource busy")
_COMPLAINT = re.compile(
    rf"{DENIED.pattern}|No such file|ENOENT|not found|not exist|not set|is required|[Mm]issing|[Pp]lease set"
)
_STDOUT_CHARS = 4000
_OUTPUT_CHARS = 8000

Finding = Denial | str
"""A right that the run lacked, or a note on something else."""


class Evidence:
    """Holds a run's plan, its output, its proxy's record and the hints in its code. Making one reads files."""

    def __init__(self, result: Result, *, plan: RunPlan, program: Program, traffic: Traffic) -> None:
        self.context = plan.context
        self.command = plan.command
        self.is_confined = plan.sandbox.name != Unconfined.name
        self.failed = not result.ok
        self.exit_code = result.exit_code
        self.traffic = traffic
        self.hints = hints_in(imports_of(plan.context.code, program).texts.values())
        self.output = _end_of_output(result)
        if result.ok:  # The rest of a good run's output is its work, and may mention anything.
            self.output = "\n".join(line for line in self.output.split("\n") if _COMPLAINT.search(line))
        self._script_name = program.path.name

    def denial(self, text: str, *missing: Right, alternative: str = "") -> Denial:
        """Returns a denial that a person can be asked about. `text` says what was refused."""
        outcome = "was stopped for lack of this" if self.failed else "seems to have gone on without this"
        if self.context.written_by_model:
            reason = f"Code that the AI model wrote for it {outcome}."
        else:
            reason = f"Its script {quoted(self._script_name)} {outcome}."
        return self.context.denial(missing, evidence=text, reason=reason, alternative=alternative)


def complains(result: Result) -> bool:
    """Says whether a run's output speaks of a missing file or variable."""
    return _COMPLAINT.search(_end_of_output(result)) is not None


def _end_of_output(result: Result) -> str:
    output = f"{result.text[-_STDOUT_CHARS:]}\n{result.log[-_OUTPUT_CHARS:]}"
    return output[-_OUTPUT_CHARS:]
