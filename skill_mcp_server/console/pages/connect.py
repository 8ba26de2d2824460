"""Shows a caller the entry to paste into their host."""

from starlette.responses import Response

from skill_mcp_server.config.hosts import HOSTS
from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core.errors import Error
from skill_mcp_server.hosts.pasting import TOKEN_PLACEHOLDER, entry_to_paste


def show(visit: Visit) -> Response:
    if not visit.caller.remote:
        raise Error("This page is for those who reach a team's server.")
    settings = visit.app.settings
    url = (settings.public_url or f"http://{visit.request.headers['host']}") + "/mcp"
    entries = [entry_to_paste(host, url, with_token=visit.needs_token) for host in HOSTS.values()]
    return visit.show(
        "connect", address=url, entries=entries, placeholder=TOKEN_PLACEHOLDER, needs_token=visit.needs_token
    )
