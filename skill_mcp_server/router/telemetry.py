"""Gives every call a span, a measurement and a line in the log."""

import logging
from contextlib import AbstractContextManager

from opentelemetry import metrics, trace

from skill_mcp_server.router.call import Call, Tool
from skill_mcp_server.state.usage import Use

logger = logging.getLogger(__name__)

_LONGEST_LOGGED_NAME = 100

_TRACER = trace.get_tracer("skill_mcp_server")
_DURATION = metrics.get_meter("skill_mcp_server").create_histogram(
    "skill_mcp.call.duration",
    unit="s",
    description="How long calls take; its count is the number of calls.",
    explicit_bucket_boundaries_advisory=[0.001, 0.005, 0.025, 0.1, 0.5, 2, 10, 45, 180, 600],
)


def span_for(tool: Tool) -> AbstractContextManager[trace.Span]:
    return _TRACER.start_as_current_span(f"call {tool.name}", record_exception=False)


def report(span: trace.Span, call: Call, use: Use) -> None:
    # A skill's id would give the metric a series for each of thousands, so only the span has it.
    labels = {
        "skill_mcp.route": use.route,
        "skill_mcp.tool": "skill_*" if use.route == "skill" else use.tool,
        "skill_mcp.outcome": use.outcome,
    }
    _DURATION.record(use.seconds, labels)
    if span.is_recording():
        span.set_attributes(labels)
        span.set_attribute("skill_mcp.skill", use.skill.id if use.skill else "")
        span.set_attribute("skill_mcp.caller", call.caller.id)
        span.set_status(trace.StatusCode.OK if use.outcome == "ok" else trace.StatusCode.ERROR)

    target = f"{use.route} {use.tool}"
    if use.skill and use.route == "fixed":
        target += f" for {use.skill.id}"
    by = call.calling_skill.id if call.calling_skill else call.caller.name
    name = call.name[:_LONGEST_LOGGED_NAME]
    logger.info("call %s -> %s, by %s: %s in %.0f ms", name, target, by, use.outcome, use.seconds * 1000)


def report_unrouted(call: Call) -> None:
    logger.info("call %s -> no route", call.name[:_LONGEST_LOGGED_NAME])
