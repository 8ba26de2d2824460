"""Shows every grant, takes one back, and replaces a key without showing it."""

from functools import partial

from starlette.responses import Response

from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core.names import digest
from skill_mcp_server.management import granting
from skill_mcp_server.management.deciding import take_back
from skill_mcp_server.permissions.rights import Right
from skill_mcp_server.permissions.skill_tables import FILE_TOOLS

_TAKEN_BACK = "Taken back. You will be asked if it is needed again."


def show(visit: Visit) -> Response:
    return visit.show(
        "permissions",
        holdings=_holdings(visit),
        key_of=_key_of,
        stored_keys=partial(granting.stored_keys, visit.app.records),
        file_tools=FILE_TOOLS.id,
        for_next_call=[request for request in visit.app.records.requests.all() if request.is_for_next_call],
        by_flags=granting.granted_by_flags(visit.app.settings),
    )


def revoke(visit: Visit) -> Response:
    if request_id := visit.parameter("request"):
        take_back(visit.app.records, request_id, by=visit.caller)
        return visit.go_to("permissions", notice=_TAKEN_BACK)

    for holding in _holdings(visit):
        if _key_of(holding) == visit.parameter("holding") and (rights := _chosen_rights(visit, holding)):
            granting.revoke_held(visit.app.records, holding, rights, by=visit.caller)
            return visit.go_to("permissions", notice=_TAKEN_BACK)
    return visit.go_to("permissions", notice="That had already been taken back.")


def change_key(visit: Visit) -> Response:
    name = visit.parameter("name")
    holding = next((each for each in _holdings(visit) if _key_of(each) == visit.parameter("holding")), None)
    granting.change_key(visit.app.records, holding, name, str(visit.form.get("value", "")), by=visit.caller)
    return visit.go_to("permissions", notice=f"Changed {name}. Go back to the chat, and ask it to try again.")


def _holdings(visit: Visit) -> list[granting.Holding]:
    return granting.revocable_holdings(visit.app.settings, visit.app.records, by=visit.caller)


def _chosen_rights(visit: Visit, holding: granting.Holding) -> list[Right]:
    key, value = visit.parameter("right"), visit.parameter("value")
    if key == "all":
        return holding.rights
    return [right for right in holding.rights if right.key == key and right.value == value]


def _key_of(holding: granting.Holding) -> str:
    """Returns what names a holding in a form."""
    return digest(str(holding.config or ""), holding.table_name, holding.origin or "")
