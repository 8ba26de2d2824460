"""Serves the console on a loopback port, to the user of this computer."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import anyio
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Route

from skill_mcp_server.app import App
from skill_mcp_server.config.commands import own_command, shell_line
from skill_mcp_server.console.guard import Guard
from skill_mcp_server.console.routes import PAGES, PageRoute, answer, in_words, page_name, static_files
from skill_mcp_server.console.sign_in import PREFIX, SignIns
from skill_mcp_server.console.visit import Visit, render
from skill_mcp_server.core.errors import Error
from skill_mcp_server.permissions.caller import LOCAL_USER

_COOKIE = "console"
_MOST_CONNECTIONS = 100
_CLOSING_SECONDS = 1


async def serve_pages(app: App, sign_ins: SignIns, listener: socket.socket) -> None:
    """Serves until it is cancelled."""
    port = listener.getsockname()[1]
    config = uvicorn.Config(
        Guard(Starlette(routes=_routes(app, sign_ins)), hosts=(f"127.0.0.1:{port}", f"localhost:{port}")),
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=_CLOSING_SECONDS,
    )
    server = _WebServer(config)
    try:
        await server.serve([listener])
    finally:
        if server.started:
            with anyio.CancelScope(shield=True):
                await server.shutdown()


class _WebServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The signals belong to whatever started the console."""
        yield


def _routes(app: App, sign_ins: SignIns) -> list[BaseRoute]:
    routes: list[BaseRoute] = [
        Route("/", lambda request: RedirectResponse(PREFIX)),
        static_files(),
        Route(f"{PREFIX}sign-in", partial(_sign_in, sign_ins), methods=["GET"]),
        Route(f"{PREFIX}open", partial(_open_browser, sign_ins), methods=["POST"]),
    ]
    for each in PAGES:
        visit = partial(_visit, app, sign_ins, each)
        routes.append(Route(PREFIX + "s/{key}/" + each.path, visit, methods=[each.method]))
    routes.append(Route(PREFIX + "{page:path}", lambda request: _entrance(request.path_params["page"])))
    return routes


def _entrance(
    page: str, *, status: int = 200, problem: str = "", tried: bool = False, opened: bool = False
) -> Response:
    """Returns the page for a browser that is not signed in. Any local program can read it.

    So its command has no flags, which would name the user's folders. Where the server is installed is no secret: that
    is in the list of processes.
    """
    command = shell_line([*own_command(), "open", "--print"]) if tried else ""
    return render("entrance", status=status, page=page_name(page), problem=problem, opened=opened, command=command)


async def _sign_in(sign_ins: SignIns, request: Request) -> Response:
    page = page_name(request.query_params.get("page", ""))
    session = sign_ins.redeem(request.query_params.get("secret", ""))
    if session is None:
        return _entrance(page, status=403, problem="That sign-in link has been used, or has expired.")
    response = RedirectResponse(session.base + page, status_code=303)
    response.set_cookie(_COOKIE, session.cookie, path=session.base, httponly=True, samesite="lax")
    return response


async def _open_browser(sign_ins: SignIns, request: Request) -> Response:
    page = page_name(request.query_params.get("page", ""))
    try:
        opened = await sign_ins.open_browser(f"http://{request.headers['host']}", page)
    except (Error, OSError) as error:
        return _entrance(page, status=429, problem=in_words(error))
    return _entrance(page, problem="" if opened else "No browser could be opened.", tried=True, opened=opened)


async def _visit(app: App, sign_ins: SignIns, route: PageRoute, request: Request) -> Response:
    key = request.path_params["key"]
    session = sign_ins.session(key, cookie=request.cookies.get(_COOKIE, ""))
    if session is None:
        return _entrance(request.url.path.partition(f"/{key}/")[2], status=403)

    return await answer(
        route, Visit(app=app, caller=LOCAL_USER, base=session.base, notices=session.notices, request=request)
    )
