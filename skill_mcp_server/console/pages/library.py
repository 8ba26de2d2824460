"""Shows the user's library, and adds, updates, removes and restores its skills."""

from starlette.responses import Response

from skill_mcp_server.console.pages.proposals import start_fetching
from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core.errors import Error
from skill_mcp_server.management.library import undoing
from skill_mcp_server.management.library.adding import typed_address
from skill_mcp_server.management.library.updating import saved_check
from skill_mcp_server.sources.spellings import read_address
from skill_mcp_server.state.workspaces import Workspace


def show(visit: Visit, *, problem: str = "") -> Response:
    context = visit.library
    entries, changes = {}, {}
    try:
        entries, changes = context.library.entries(), undoing.last_changes(context)
    except Error as error:
        problem = str(error)
    return visit.show(
        "library",
        status=400 if problem else 200,
        problem=problem,
        source=visit.parameter("source"),
        folder=context.library.folder,
        entries=entries,
        changes=changes,
        served=visit.snapshot.skills,
    )


def add(visit: Visit) -> Response:
    try:
        address = read_address(visit.parameter("source"), base=Workspace.of(visit.caller, visit.app.settings).root)
    except Error as error:
        return show(visit, problem=str(error))
    context = visit.library
    return start_fetching(visit, context.proposals.put(typed_address(context, address)))


def check_for_updates(visit: Visit) -> Response:
    return start_fetching(visit, saved_check(visit.library))


def remove(visit: Visit) -> Response:
    return visit.go_to("library", notice=undoing.remove(visit.library, visit.parameter("name")))


def undo(visit: Visit) -> Response:
    undone = undoing.undo(visit.library, visit.parameter("name"))
    copy = " A copy of the files that it had until now is kept." if undone.kept else ""
    return visit.go_to("library", notice=undone.in_words + copy)
