"""Shows every grant, and takes one back."""

from dataclasses import replace
from pathlib import Path

from starlette.responses import Response

from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core.names import digest
from skill_mcp_server.management import granting
from skill_mcp_server.management.deciding import take_back
from skill_mcp_server.permissions.skill_tables import FILE_TOOLS

_TAKEN_BACK = "Taken back. You will be asked if it is needed again."


def show(visit: Visit) -> Response:
    return visit.show(
        "permissions",
        holdings=_holdings(visit),
        key_of=_key_of,
        file_tools=FILE_TOOLS.id,
        for_next_call=[request for request in visit.app.records.requests.all() if request.is_for_next_call],
        by_flags=granting.granted_by_flags(visit.app.settings),
    )


def revoke(visit: Visit) -> Response:
    if request_id := visit.parameter("request"):
        take_back(visit.app.records, request_id, by=visit.caller)
        return visit.go_to("permissions", notice=_TAKEN_BACK)

    wanted = (visit.parameter("right"), visit.parameter("value"))
    for config, holding in _holdings(visit):
        rights = [right for right in holding.rights if wanted in ((right.key, right.value), ("all", ""))]
        if _key_of(config, holding) == visit.parameter("holding") and rights:
            settings = replace(visit.app.settings, config=config)
            granting.revoke_held(settings, visit.app.records, holding, rights, by=visit.caller)
            return visit.go_to("permissions", notice=_TAKEN_BACK)
    return visit.go_to("permissions", notice="That had already been taken back.")


def _holdings(visit: Visit) -> list[tuple[Path, granting.Holding]]:
    """What is allowed here can be taken back here, even if the server that asked has another config file."""
    settings = visit.app.settings
    others = [request.config for request in visit.app.records.requests.all() if not request.is_remote]
    found = [(settings.config, holding) for holding in granting.team_holdings(visit.app.records)]
    for config in dict.fromkeys([settings.config, *([] if visit.caller.remote else others)]):
        found += [(config, holding) for holding in granting.holdings(replace(settings, config=config))]
    return found


def _key_of(config: Path, holding: granting.Holding) -> str:
    """Names a holding in a form. Replicas share the database, but may keep their config files in different places."""
    return digest("" if holding.is_in_database else str(config), holding.table_name, holding.origin or "")
