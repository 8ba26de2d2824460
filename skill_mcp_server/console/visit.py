"""Gives a page what it needs to answer one request of a browser that has signed in."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from skill_mcp_server.app import App
from skill_mcp_server.console.sign_in import PREFIX, Session
from skill_mcp_server.core import limits
from skill_mcp_server.core.text import count, encodable, shorten, visible
from skill_mcp_server.permissions.requests import Request as Question
from skill_mcp_server.state.proposals import Proposal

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
_TEMPLATES.globals["static"] = f"{PREFIX}static/"
_TEMPLATES.filters |= {
    "ago": _time_ago,
    "local_time": _local_time,
    "size": limits.size,
    "counted": count,
    "shorten": shorten,
    "visible": visible,
}


def render(template: str, *, status: int = 200, **values: object) -> Response:
    page = _TEMPLATES.get_template(f"{template}.html").render(values)
    return Response(encodable(page), status_code=status, media_type="text/html")


@dataclass(frozen=True, kw_only=True)
class Visit:
    """Holds one request, with the app that it is about."""

    app: App
    session: Session
    request: Request
    form: FormData = field(default_factory=FormData)

    def parameter(self, name: str) -> str:
        """Returns a part of the path, or of the query, or a field of the form. One that is absent is empty."""
        value = self.request.path_params.get(name) or self.request.query_params.get(name) or self.form.get(name)
        return value if isinstance(value, str) else ""

    def url(self, page: str, **query: object) -> str:
        given = {name: encodable(str(value)) for name, value in query.items() if value}
        return self.session.base + page + (f"?{urlencode(given)}" if given else "")

    def waiting_ids(self) -> list[str]:
        questions: list[Question | Proposal] = [*self.app.requests.all(), *self.app.library.proposals.all()]
        return [question.id for question in questions if question.is_waiting]

    def show(self, template: str, *, status: int = 200, **values: object) -> Response:
        notices = list(self.session.notices)
        self.session.notices.clear()
        return render(template, status=status, url=self.url, notices=notices, waiting_ids=self.waiting_ids(), **values)

    def go_to(self, page: str, *, notice: str, **query: object) -> Response:
        """Answers a form, so that reloading the next page does not send it again."""
        self.session.notices.append(notice)
        return RedirectResponse(self.url(page, **query), status_code=303)


Page = Callable[[Visit], Response]
"""Answers a visit. It is called in a thread."""
