"""A span, a measurement and a line in the log for every call."""

import logging
from contextlib import AbstractContextManager

from opentelemetry import metrics, trace

from skill_mcp_server.core.skill import Skill
from skill_mcp_server.router.call import Call, Tool

logger = logging.getLogger(__name__)

_TRACER = trace.get_tracer("skill_mcp_server")
_DURATION = metrics.get_meter("skill_mcp_server").create_histogram(
    "skill_mcp.call.duration",
    unit="s",
    description="How long calls take; its count is the number of calls.",
    explicit_bucket_boundaries_advisory=[0.001, 0.005, 0.025, 0.1, 0.5, 2, 10, 45, 180, 600],
)


def span_for(tool: Tool) -> AbstractContextManager[trace.Span]:
    return _TRACER.start_as_current_span(f"call {tool.name}", record_exception=False)


def report(span: trace.Span, tool: Tool, call: Call, skill: Skill | None, outcome: str, seconds: float) -> None:
    # A skill's id would give the metric a series for each of thousands, so only the span has it.
    labels = {
        "skill_mcp.route": tool.route,
        "skill_mcp.tool": "skill_*" if tool.skill else tool.name,
        "skill_mcp.outcome": outcome,
    }
    _DURATION.record(seconds, labels)
    if span.is_recording():
        span.set_attributes(labels | {"skill_mcp.skill": skill.id if skill else "", "skill_mcp.caller": call.caller.id})
        span.set_status(trace.StatusCode.OK if outcome == "ok" else trace.StatusCode.ERROR)
    about = f" for {skill.id}" if skill and tool.route == "fixed" else ""
    by = call.calling_skill.id if call.calling_skill else call.caller.id
    logger.info(
        "call %s -> %s %s%s, by %s: %s in %.0f ms",
        call.name[:100],
        tool.route,
        tool.name,
        about,
        by,
        outcome,
        seconds * 1000,
    )
