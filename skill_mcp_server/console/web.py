"""Lists the console's routes, and serves them."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import anyio
import uvicorn
from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from skill_mcp_server.app import App
from skill_mcp_server.console.guard import Guard
from skill_mcp_server.console.pages import activity, files, library, permissions, proposals, requests, skills
from skill_mcp_server.console.sign_in import PREFIX, SignIns
from skill_mcp_server.console.visit import Page, Visit, render
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, reason_and_path

_COOKIE = "console"
_PAGE_NAME = re.compile(r"[\w-]+(/[\w-]+)?", re.ASCII)
_MOST_CONNECTIONS = 100
_CLOSING_SECONDS = 1


def _status(visit: Visit) -> Response:
    return JSONResponse({"waiting": visit.waiting_ids()})


_PAGES: list[tuple[str, str, Page]] = [
    ("GET", "", requests.show_all),
    ("GET", "requests", requests.show_all),
    ("GET", "requests/{id}", requests.show_one),
    ("POST", "requests/{id}", requests.answer),
    ("GET", "permissions", permissions.show),
    ("POST", "permissions", permissions.revoke),
    ("GET", "skills", skills.show_all),
    ("GET", "problems", skills.show_problems),
    ("GET", "skills/{id}", skills.show_one),
    ("GET", "skills/{id}/file", skills.show_file),
    ("GET", "skills/{id}/download", skills.download),
    ("GET", "library", library.show),
    ("POST", "library", library.add),
    ("POST", "library/updates", library.check_for_updates),
    ("POST", "library/remove", library.remove),
    ("POST", "library/undo", library.undo),
    ("GET", "proposals/{id}", proposals.show),
    ("POST", "proposals/{id}", proposals.answer),
    ("GET", "proposals/{id}/file", proposals.show_file),
    ("GET", "proposals/{id}/download", proposals.download),
    ("GET", "files", files.show),
    ("POST", "files", files.upload),
    ("GET", "files/download", files.download),
    ("GET", "activity", activity.show),
    ("POST", "activity/cancel", activity.cancel_job),
    ("GET", "status", _status),
]


async def serve_pages(app: App, sign_ins: SignIns, listener: socket.socket) -> None:
    """Serves until it is cancelled."""
    config = uvicorn.Config(
        Guard(Starlette(routes=_routes(app, sign_ins)), port=listener.getsockname()[1]),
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
        Mount(f"{PREFIX}static", StaticFiles(packages=[(__package__, "static")])),
        Route(f"{PREFIX}sign-in", partial(_sign_in, sign_ins), methods=["GET"]),
        Route(f"{PREFIX}open", partial(_open_browser, sign_ins), methods=["POST"]),
    ]
    for method, path, page in _PAGES:
        routes.append(Route(PREFIX + "s/{key}/" + path, partial(_visit, app, sign_ins, page), methods=[method]))
    routes.append(Route(PREFIX + "{page:path}", lambda request: _entrance(request.path_params["page"])))
    return routes


def _entrance(page: str, *, status: int = 200, problem: str = "", opened: bool = False) -> Response:
    """Returns the page for a browser that is not signed in. It shows nothing of the server's."""
    return render("entrance", status=status, prefix=PREFIX, page=_page_name(page), problem=problem, opened=opened)


def _page_name(text: str) -> str:
    return text if _PAGE_NAME.fullmatch(text) else ""


async def _sign_in(sign_ins: SignIns, request: Request) -> Response:
    page = _page_name(request.query_params.get("page", ""))
    session = sign_ins.redeem(request.query_params.get("secret", ""))
    if session is None:
        return _entrance(page, status=403, problem="That sign-in link has been used, or has expired.")
    response = RedirectResponse(session.base + page, status_code=303)
    response.set_cookie(_COOKIE, session.cookie, path=session.base, httponly=True, samesite="lax")
    return response


async def _open_browser(sign_ins: SignIns, request: Request) -> Response:
    page = _page_name(request.query_params.get("page", ""))
    try:
        opened = await sign_ins.open_browser(f"http://{request.headers['host']}", page)
    except (Error, OSError) as error:
        return _entrance(page, status=429, problem=_in_words(error))
    problem = (
        "" if opened else "No browser could be opened. Run skill-mcp-server open --print, and look under Requests."
    )
    return _entrance(page, opened=opened, problem=problem)


async def _visit(app: App, sign_ins: SignIns, page: Page, request: Request) -> Response:
    key = request.path_params["key"]
    session = sign_ins.session(key, cookie=request.cookies.get(_COOKIE, ""))
    if session is None:
        return _entrance(request.url.path.partition(f"/{key}/")[2], status=403)

    visit = Visit(app=app, session=session, request=request)
    try:
        if int(request.headers.get("content-length", 0)) > limits.UPLOAD_BYTES:
            raise Error(f"That is over the limit of {limits.size(limits.UPLOAD_BYTES)} for one upload.")
        async with request.form() as form:
            return await run_sync(page, replace(visit, form=form))
    except (Error, OSError, HTTPException) as error:
        return visit.show("error", status=400, problem=_in_words(error))
    except ClientDisconnect:
        return Response(status_code=400)


def _in_words(error: Exception) -> str:
    if isinstance(error, HTTPException):
        return error.detail
    return f"The system refused: {reason_and_path(error)}." if isinstance(error, OSError) else str(error)
