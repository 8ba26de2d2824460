"""Adds to a run's result all that it was found to lack."""

from dataclasses import replace

from skill_mcp_server.execution.diagnosis.evidence import Evidence, Finding
from skill_mcp_server.execution.diagnosis.files import closed_files
from skill_mcp_server.execution.diagnosis.network import missing_hosts_and_variables, missing_servers
from skill_mcp_server.execution.diagnosis.software import missing_package, uninstalled_programs
from skill_mcp_server.permissions.denial import Denial
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.results.result import Result

_MOST_FINDINGS = 4


def diagnosed(
    result: Result, evidence: Evidence, *, protected_paths: ProtectedPaths, may_install: bool, runs_model_code: bool
) -> Result:
    """Returns the result with the rights that the run lacked, and with notes on whatever else it lacked.

    The keywords say what this server can do about a lack, so that no advice is given which would not work.
    """
    findings = [
        *missing_hosts_and_variables(evidence),
        *missing_package(evidence, may_install=may_install, runs_model_code=runs_model_code),
        *missing_servers(evidence),
        *uninstalled_programs(evidence, may_install=may_install),
        *closed_files(evidence, protected_paths),
    ]
    distinct: list[Finding] = []
    for finding in findings:
        if finding not in distinct and len(distinct) < _MOST_FINDINGS:
            distinct.append(finding)
    notes = [finding for finding in distinct if isinstance(finding, str)]
    denials = [finding for finding in distinct if isinstance(finding, Denial)]
    return replace(result, notes=(*result.notes, *notes), denials=_as_one_question(denials))


def _as_one_question(denials: list[Denial]) -> tuple[Denial, ...]:
    """Joins the denials, so that one yes is enough."""
    if len(denials) < 2:
        return tuple(denials)
    missing = dict.fromkeys(right for denial in denials for right in denial.missing)
    evidence = " ".join(denial.evidence for denial in denials)
    return (replace(denials[0], missing=tuple(missing), evidence=evidence, alternative=""),)
