"""Shows what skills have asked for, and takes the user's answers."""

from starlette.responses import Response

from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core.errors import Error
from skill_mcp_server.management.deciding import decide
from skill_mcp_server.management.library.wording import question
from skill_mcp_server.permissions.requests import DECISIONS, Request

_MOST_ANSWERED = 20
_NOTICES = {
    "once": "Allowed once. Go back to the chat, and ask it to try again.",
    "always": "Allowed from now on. Go back to the chat, and ask it to try again.",
    "deny": "Denied. You will not be asked this again for a day, or until the app that you chat in is restarted.",
}
_NOTICES_FOR_A_TEAM = {
    "once": "Allowed once. They can try again now.",
    "always": "Allowed from now on, for everyone who has the skill.",
    "deny": "Denied. They cannot ask for this again for a day.",
}


def show_all(visit: Visit) -> Response:
    requests = visit.app.records.requests.all()
    # The oldest comes first, so that a new request never takes the place of one that is about to be clicked.
    waiting = [request for request in requests if request.is_waiting]
    answered = [request for request in reversed(requests) if not request.is_waiting]
    proposals = [(each, question(each)) for each in visit.app.library.proposals.all() if each.is_waiting]
    return visit.show("requests", waiting=waiting, proposals=proposals, answered=answered[:_MOST_ANSWERED])


def show_one(visit: Visit) -> Response:
    request = visit.app.records.requests.find(visit.parameter("id"))
    return visit.show("request", request=request, problem="", status=200 if request else 404)


def answer(visit: Visit) -> Response:
    request = visit.app.records.requests.find(visit.parameter("id"))
    is_personal = visit.form.get("decision") == "personal"
    given = "always" if is_personal else visit.form.get("decision")
    decision = next((each for each in DECISIONS if each == given), None)
    if request is None or decision is None:
        return show_one(visit)

    typed = {name: str(visit.form.get(f"value-{name}", "")) for name in request.variables_to_type}
    try:
        decided = decide(
            visit.app.records, request.id, decision, by=visit.caller, typed=typed, keys_are_personal=is_personal
        )
    except Error as error:
        return visit.show("request", request=request, problem=str(error), status=400)
    notice = (_NOTICES_FOR_A_TEAM if request.is_remote else _NOTICES)[decision]
    return visit.go_to("requests", notice=notice if is_personal else notice + _left_out(request, decided))


def _left_out(asked: Request, decided: Request) -> str:
    names = [right.value for right in asked.rights if right not in decided.rights]
    return f" Left empty, and so not given: {', '.join(names)}." if names else ""
