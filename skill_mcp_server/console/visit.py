"""Gives a page what it needs to answer one request of a browser that has signed in."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from skill_mcp_server.app import App
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.console.sign_in import PREFIX
from skill_mcp_server.core import limits
from skill_mcp_server.core.text import count, encodable, shorten, visible
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.state.database.connection import DatabaseError

_UNITS = (("day", 24 * 3600), ("hour", 3600), ("minute", 60))


def _time_ago(moment: float) -> str:
    seconds = time.time() - moment
    for unit, length in _UNITS:
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"


def _local_time(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().isoformat(timespec="seconds")


_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {
    "ago": _time_ago,
    "local_time": _local_time,
    "size": limits.size,
    "counted": count,
    "shorten": shorten,
    "visible": visible,
}


def render(template: str, *, status: int = 200, prefix: str = PREFIX, **values: object) -> Response:
    """`prefix` is the console's path as the browser sees it."""
    page = _TEMPLATES.get_template(f"{template}.html").render(values, prefix=prefix, static=f"{prefix}static/")
    return Response(encodable(page), status_code=status, media_type="text/html")


@dataclass(frozen=True, kw_only=True)
class Visit:
    """Holds one request, with the app that it is about."""

    app: App
    caller: Caller
    needs_token: bool = False
    """Their host has to send one of the operator's tokens, and cannot sign them in through an issuer."""
    prefix: str = PREFIX
    base: str
    """The path below which this browser's pages lie."""
    notices: list[str]
    """These are shown on the next page."""
    request: Request
    form: FormData = field(default_factory=FormData)

    @property
    def is_admin(self) -> bool:
        return self.app.access.rules.is_admin(self.caller)

    @property
    def snapshot(self) -> Snapshot:
        """Returns the skills to show. An admin sees all, because they decide about all."""
        return self.app.catalog.snapshot if self.is_admin else self.app.skills_for(self.caller)

    @property
    def library(self) -> LibraryContext:
        return replace(self.app.library, person=self.caller)

    def parameter(self, name: str) -> str:
        """Returns a part of the path, or of the query, or a field of the form. One that is absent is empty."""
        value = self.request.path_params.get(name) or self.request.query_params.get(name) or self.form.get(name)
        return value if isinstance(value, str) else ""

    def url(self, page: str, **query: object) -> str:
        given = {name: encodable(str(value)) for name, value in query.items() if value}
        return self.base + page + (f"?{urlencode(given)}" if given else "")

    def waiting_ids(self) -> list[str]:
        """Returns the ids of the proposals and requests that wait for this person's answer."""
        if not self.is_admin:
            return []
        ids = [proposal.id for proposal in self.app.library.proposals.all() if proposal.is_waiting]
        with suppress(DatabaseError):  # The page of requests says so, and the others work without.
            ids += [request.id for request in self.app.records.requests.all() if request.is_waiting]
        return ids

    def show(self, template: str, *, status: int = 200, **values: object) -> Response:
        notices = list(self.notices)
        self.notices.clear()
        frame = {"person": self.caller, "is_admin": self.is_admin, "sections": self._sections(), "notices": notices}
        return render(
            template, status=status, prefix=self.prefix, url=self.url, waiting_ids=self.waiting_ids(), **frame, **values
        )

    def _sections(self) -> list[str]:
        if not self.caller.remote:
            own = ["keys"] if self.app.grants.has_personal_keys() else []
            return ["requests", "permissions", "skills", "library", "files", *own, "activity"]
        sections = ["connect", "skills", "files", "keys", "jobs"]
        return [*sections, "requests", "permissions", "library", "activity", "audit"] if self.is_admin else sections

    def go_to(self, page: str, *, notice: str, **query: object) -> Response:
        """Answers a form, so that reloading the next page does not send it again."""
        self.notices.append(notice)
        return RedirectResponse(self.url(page, **query), status_code=303)


Page = Callable[[Visit], Response]
"""Answers a visit. It is called in a thread."""
