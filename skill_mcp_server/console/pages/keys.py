"""Takes a person's own keys, and never shows one again."""

from starlette.responses import Response

from skill_mcp_server.console.visit import Visit
from skill_mcp_server.management.personal_keys import keys_wanted, set_key


def show(visit: Visit) -> Response:
    app = visit.app
    return visit.show("keys", wanted=keys_wanted(app.skills_for(visit.caller), app.grants, visit.caller))


def save(visit: Visit) -> Response:
    app, name = visit.app, visit.parameter("name")
    value = None if visit.parameter("delete") else str(visit.form.get("value", ""))
    skill = app.skills_for(visit.caller).skills.get(visit.parameter("skill"))
    set_key(app.records, app.grants, visit.caller, skill=skill, name=name, value=value)
    notice = f"Deleted {name}." if value is None else f"Saved {name}. Go back to the chat, and ask it to try again."
    return visit.go_to("keys", notice=notice)
