"""Shows a proposed change to the library, with its facts and its diff, and takes the user's answer."""

import threading

from starlette.responses import RedirectResponse, Response

from skill_mcp_server.console.previews import as_download, preview_of
from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.library.contents import files_in
from skill_mcp_server.management.library import deciding, wording
from skill_mcp_server.management.library.staging import text_to_review
from skill_mcp_server.state.proposals import Change, Proposal

_QUICK_FETCH_SECONDS = 1
# With more, each is only listed, and none is ticked at first.
_MOST_IN_DETAIL = 25
_MOST_SCRIPTS_UNFOLDED = 4


def show(visit: Visit, *, problem: str = "") -> Response:
    context = visit.library
    proposal = context.proposals.find(visit.parameter("id"))
    if proposal is None:
        return visit.show("proposal", proposal=None, status=404)

    def text_of(change: Change) -> list[str]:
        return [visit.app.grants.mask(line) for line in text_to_review(context.proposals.files_of(proposal), change)]

    progress = context.fetching.get(proposal.id)
    return visit.show(
        "proposal",
        status=400 if problem else 200,
        problem=problem,
        proposal=proposal,
        wording=wording,
        progress=progress.status if progress else "",
        is_long=len(proposal.changes) > _MOST_IN_DETAIL,
        most_scripts=_MOST_SCRIPTS_UNFOLDED,
        text_of=text_of,
    )


def answer(visit: Visit) -> Response:
    context, proposal_id = visit.library, visit.parameter("id")
    decision = visit.parameter("decision")
    if decision not in ("once", "deny"):
        return show(visit)
    try:
        if decision == "once" and visit.parameter("stage") != "ready":
            return start_fetching(visit, deciding.agree_to_fetch(context, proposal_id))
        names = list(map(str, visit.form.getlist("name")))
        decided = deciding.decide(context, proposal_id, agreed=decision == "once", names=names)
    except Error as error:
        return show(visit, problem=str(error))
    next_step = " Go back to the chat, and tell it so." if decided.caller_id == visit.caller.id else ""
    return visit.go_to("library", notice=decided.outcome + next_step)


def start_fetching(visit: Visit, proposal: Proposal) -> Response:
    """Fetches in a thread of its own, so that the page can show how far that is."""
    thread = threading.Thread(target=deciding.fetch, args=(visit.library, proposal, Progress()), daemon=True)
    thread.start()
    thread.join(_QUICK_FETCH_SECONDS)
    return RedirectResponse(visit.url(f"proposals/{proposal.id}"), status_code=303)


def show_file(visit: Visit) -> Response:
    page = f"proposals/{visit.parameter('id')}"
    return visit.show(
        "file",
        section="library",
        trail=[("Library", visit.url("library")), ("The proposal", visit.url(page))],
        preview=preview_of(_file(visit), mask=visit.app.grants.mask),
        download_url=visit.url(f"{page}/download", name=visit.parameter("name"), path=visit.parameter("path")),
    )


def download(visit: Visit) -> Response:
    return as_download(_file(visit), visit.request)


def _file(visit: Visit) -> Confined:
    proposals = visit.library.proposals
    if proposal := proposals.find(visit.parameter("id")):
        for change in proposal.changes:
            if change.name == visit.parameter("name") and change.entry:
                files = files_in(proposals.files_of(proposal) / change.name, change.entry.inner)
                if file := files.get(visit.parameter("path")):
                    return file
    raise Error("No proposal that waits has such a file.")
