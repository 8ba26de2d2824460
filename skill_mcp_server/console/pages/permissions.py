"""Shows every grant, and takes one back."""

from dataclasses import replace
from pathlib import Path

from starlette.responses import Response

from skill_mcp_server.console.visit import Visit
from skill_mcp_server.management import granting
from skill_mcp_server.management.deciding import take_back
from skill_mcp_server.permissions.skill_tables import FILE_TOOLS

_TAKEN_BACK = "Taken back. You will be asked if it is needed again."


def show(visit: Visit) -> Response:
    return visit.show(
        "permissions",
        holdings=_holdings(visit),
        file_tools=FILE_TOOLS.id,
        for_next_call=[request for request in visit.app.requests.all() if request.is_for_next_call],
        by_flags=granting.granted_by_flags(visit.app.settings),
    )


def revoke(visit: Visit) -> Response:
    if request_id := visit.parameter("request"):
        take_back(visit.app.requests, request_id)
        return visit.go_to("permissions", notice=_TAKEN_BACK)

    wanted = (visit.parameter("right"), visit.parameter("value"))
    for config, holding in _holdings(visit):
        rights = [right for right in holding.rights if wanted in ((right.key, right.value), ("all", ""))]
        if (str(config), holding.table_name) == (visit.parameter("config"), visit.parameter("table")) and rights:
            granting.revoke_in_table(replace(visit.app.settings, config=config), holding.table_name, rights)
            return visit.go_to("permissions", notice=_TAKEN_BACK)
    return visit.go_to("permissions", notice="That had already been taken back.")


def _holdings(visit: Visit) -> list[tuple[Path, granting.Holding]]:
    """What is allowed here can be taken back here, even if the server that asked has another config file."""
    settings = visit.app.settings
    found = []
    for config in dict.fromkeys([settings.config, *(request.config for request in visit.app.requests.all())]):
        found += [(config, holding) for holding in granting.holdings(replace(settings, config=config))]
    return found
