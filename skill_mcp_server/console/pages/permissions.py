"""Shows every grant, and takes one back."""

from starlette.responses import Response

from skill_mcp_server.console.visit import Visit
from skill_mcp_server.management import granting
from skill_mcp_server.management.deciding import decide
from skill_mcp_server.permissions.skill_tables import FILE_TOOLS


def show(visit: Visit) -> Response:
    return visit.show(
        "permissions",
        holdings=granting.holdings(visit.app.settings),
        file_tools=FILE_TOOLS.id,
        for_next_call=[request for request in visit.app.requests.all() if request.is_for_next_call],
        by_flags=granting.granted_by_flags(visit.app.settings),
    )


def revoke(visit: Visit) -> Response:
    if request_id := visit.parameter("request"):
        decide(visit.app.requests, request_id, "deny")
        return visit.go_to("permissions", notice="Taken back.")

    settings = visit.app.settings
    wanted = (visit.parameter("right"), visit.parameter("value"))
    for holding in granting.holdings(settings):
        rights = [right for right in holding.rights if wanted in ((right.key, right.value), ("all", ""))]
        if holding.table_name == visit.parameter("table") and rights:
            granting.revoke_in_table(settings, holding.table_name, rights)
            return visit.go_to("permissions", notice="Taken back. You will be asked if it is needed again.")
    return visit.go_to("permissions", notice="That had already been taken back.")
