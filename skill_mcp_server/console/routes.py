"""Lists the console's pages and who may see them, and has one of them answer a browser that has signed in."""

import re
from dataclasses import replace
from typing import NamedTuple

from anyio.to_thread import run_sync
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from skill_mcp_server.console.pages import (
    activity,
    audit,
    connect,
    files,
    keys,
    library,
    permissions,
    proposals,
    requests,
    skills,
)
from skill_mcp_server.console.sign_in import PREFIX
from skill_mcp_server.console.visit import Page, Visit
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, message_of
from skill_mcp_server.state.database.connection import DatabaseError

_PAGE_NAME = re.compile(r"[\w-]+(/[\w-]+)?", re.ASCII)
_FOLDERS_OF_A_PATH = re.compile(r"""(?<![^\s(])(?:/|[A-Z]:\\)(?:[^/\\:"]+[/\\])+""")


class PageRoute(NamedTuple):
    """Is one page, below a browser's own base."""

    method: str
    path: str
    page: Page
    is_for_admins: bool


def _home(visit: Visit) -> Response:
    return requests.show_all(visit) if visit.is_admin else connect.show(visit)


def _status(visit: Visit) -> Response:
    return JSONResponse({"waiting": visit.waiting_ids()})


_FOR_EVERYONE: list[tuple[str, str, Page]] = [
    ("GET", "", _home),
    ("GET", "status", _status),
    ("GET", "connect", connect.show),
    ("GET", "skills", skills.show_all),
    ("GET", "skills/{id}", skills.show_one),
    ("GET", "skills/{id}/file", skills.show_file),
    ("GET", "skills/{id}/download", skills.download),
    ("GET", "files", files.show),
    ("POST", "files", files.upload),
    ("GET", "files/download", files.download),
    ("GET", "keys", keys.show),
    ("POST", "keys", keys.save),
    ("GET", "jobs", activity.show_jobs),
    ("POST", "jobs/cancel", activity.cancel_job),
]
_FOR_ADMINS: list[tuple[str, str, Page]] = [
    ("GET", "requests", requests.show_all),
    ("GET", "requests/{id}", requests.show_one),
    ("POST", "requests/{id}", requests.answer),
    ("GET", "permissions", permissions.show),
    ("POST", "permissions", permissions.revoke),
    ("POST", "permissions/key", permissions.change_key),
    ("GET", "problems", skills.show_problems),
    ("GET", "library", library.show),
    ("POST", "library", library.add),
    ("POST", "library/updates", library.check_for_updates),
    ("POST", "library/remove", library.remove),
    ("POST", "library/undo", library.undo),
    ("GET", "proposals/{id}", proposals.show),
    ("POST", "proposals/{id}", proposals.answer),
    ("GET", "proposals/{id}/file", proposals.show_file),
    ("GET", "proposals/{id}/download", proposals.download),
    ("GET", "activity", activity.show),
    ("GET", "audit", audit.show),
]
PAGES = [
    *(PageRoute(*each, is_for_admins=False) for each in _FOR_EVERYONE),
    *(PageRoute(*each, is_for_admins=True) for each in _FOR_ADMINS),
]


def static_files() -> Mount:
    return Mount(f"{PREFIX}static", StaticFiles(packages=[(__package__, "static")]))


def page_name(text: str) -> str:
    """Returns `text` if it can be the page to go to after signing in, and otherwise that of the first page."""
    return text if _PAGE_NAME.fullmatch(text) else ""


async def answer(route: PageRoute, visit: Visit) -> Response:
    if route.is_for_admins and not visit.is_admin:
        detail = f"The console's page {route.path} is for admins."
        visit.app.records.audit.record(visit.caller, "refusal", outcome="refused", detail=detail)
        return visit.show("error", status=403, problem="This page is for admins.")
    try:
        if "transfer-encoding" in visit.request.headers:
            raise Error("A form has to say how long it is.")
        if int(visit.request.headers.get("content-length", 0)) > limits.UPLOAD_BYTES:
            raise Error(f"That is over the limit of {limits.size(limits.UPLOAD_BYTES)} for one upload.")
        async with visit.request.form() as form:
            return await run_sync(route.page, replace(visit, form=form))
    except (Error, OSError, HTTPException) as error:
        status = 503 if isinstance(error, DatabaseError) else 400
        problem = in_words(error) if visit.is_admin else _for_a_caller(error)
        return await run_sync(lambda: visit.show("error", status=status, problem=problem))
    except ClientDisconnect:
        return Response(status_code=400)


def in_words(error: Exception) -> str:
    if isinstance(error, HTTPException):
        return error.detail
    return message_of(error)


def _for_a_caller(error: Exception) -> str:
    """Of a path on the server, only the last name is left."""
    return error.for_a_caller if isinstance(error, DatabaseError) else _FOLDERS_OF_A_PATH.sub("", in_words(error))
