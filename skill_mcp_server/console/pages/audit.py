"""Shows the audit log, newest first."""

from starlette.responses import Response

from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core.errors import Error

_PAGE_LENGTH = 100


def show(visit: Visit) -> Response:
    who, skill = visit.parameter("caller").strip(), visit.parameter("skill").strip()
    try:
        before = float(visit.parameter("before") or "inf")
    except ValueError:
        raise Error("That is not a page of the audit log.") from None
    events = visit.app.records.audit.page(_PAGE_LENGTH, before=before, caller=who, skill=skill)
    return visit.show("audit", events=events, who=who, skill=skill, has_more=len(events) >= _PAGE_LENGTH)
