"""Tells a model what has become of a denial: where the user is asked, or what they said."""

import logging
from collections.abc import Callable

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.permissions.denial import Denial, grant_command, with_command
from skill_mcp_server.permissions.requests import Request

logger = logging.getLogger(__name__)

LinkTo = Callable[[str], str | None]
"""Returns the address of a page of the console, if there is one."""

_CALL_AGAIN = "Nothing is run again by itself: unless the job is done, call the tool again with the same arguments."


def advice_on(denial: Denial, *, settings: Settings, link_to: LinkTo) -> str:
    """Returns what follows the evidence of a denial that has a request."""
    request = denial.request
    assert request is not None
    if not request.is_waiting:
        return outcome_of(request, link_to=link_to)

    command = grant_command(settings, denial)
    if settings.http:
        logger.info("A request of %s waits in the console, or for: %s", request.caller_name, command)
        return "The request waits for the server's operator, or an admin. Tell the user, and call again later."
    link = link_to(f"requests/{request.id}")
    if link is None:
        return f"The user can allow that with: {command}"

    lines = ["Only the user can allow that. Show them this link, and call the tool again when they have answered."]
    if request.variables_to_type:
        lines.append("They type the values there. Never ask for a key in the chat.")
    if denial.alternative:
        lines.append(f"They could also {denial.alternative}.")
    lines += [f"approve: {link}", f"In a terminal, they could instead run: {command}"]
    return "\n".join(lines)


def without_request(denial: Denial, *, settings: Settings) -> str:
    """Returns the evidence and the advice for a denial about which nobody has been asked."""
    if denial.foreseen and not settings.no_ask:
        return f"{denial.evidence} Run it all the same: the user is asked for whatever it needs."
    return with_command(settings, denial)


def outcome_of(request: Request, *, link_to: LinkTo) -> str:
    if request.decision == "always":
        return f"The user has allowed that from now on. {_CALL_AGAIN}"
    if request.decision == "once":
        return f"The user has allowed that for the next call. {_CALL_AGAIN}"
    text = "The user has denied that, and is not asked again. Go on without it, or tell them what cannot be done."
    if not request.is_remote and (link := link_to(f"requests/{request.id}")):
        text += f" If they want to change their mind, they can do so at {link}"
    return text
