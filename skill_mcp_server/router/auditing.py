"""Gives each call its line in the audit log. It holds only names that the server knows, never a caller's text."""

from skill_mcp_server.core.skill import Skill
from skill_mcp_server.results.result import Result
from skill_mcp_server.router.call import Call
from skill_mcp_server.state.audit import Audit, refused_in_brief
from skill_mcp_server.state.usage import Use

_DIGEST_CHARS = 12
_NOT_THEIRS = "[access] keeps it from this caller."


def record_call(audit: Audit, call: Call, use: Use, result: Result) -> None:
    skill, outcome, details = use.skill, use.outcome, []
    if skill is None and outcome != "ok":
        skill = _withheld_skill(call, call.arguments.get("skill") if use.route == "fixed" else None)
    if call.trace.withheld or skill is not use.skill:
        outcome = "refused"
        details.append(_NOT_THEIRS)
    if missing := [right for denial in result.denials if not denial.foreseen for right in denial.missing]:
        outcome = "refused" if outcome == "failed" else outcome
        details.append(f"It lacks: {refused_in_brief(missing)}.")
    if call.trace.missing_keys:
        outcome = "refused"
        details.append(f"It lacks their own {', '.join(call.trace.missing_keys)}.")
    if call.calling_skill:
        details.append(f"It was called by {call.calling_skill.id}.")
    audit.record(
        call.caller,
        "refusal" if outcome == "refused" else "call",
        tool=call.trace.withheld or use.tool,
        skill=skill.id if skill else "",
        version=(skill.meta.version or skill.digest[:_DIGEST_CHARS]) if skill else "",
        script=call.trace.script,
        outcome=outcome,
        detail=" ".join(details),
    )


def record_unrouted(audit: Audit, call: Call) -> None:
    skill = _withheld_skill(call, call.name)
    detail = _NOT_THEIRS if skill or call.trace.withheld else "There is no such tool, or it cannot be called so."
    skill_id = skill.id if skill else ""
    audit.record(call.caller, "refusal", tool=call.trace.withheld, skill=skill_id, outcome="refused", detail=detail)


def _withheld_skill(call: Call, name: object) -> Skill | None:
    whole = call.snapshot.whole
    skill = whole.lookup(name) if whole and isinstance(name, str) else None
    return skill if skill and skill.id not in call.snapshot.skills else None
