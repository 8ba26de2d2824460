"""Keeps other sites from using the console through the user's browser."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    # With no-referrer, a browser would also hide the Origin of the console's own forms.
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


class Guard:
    """Checks the Host and Origin of every request, and adds the security headers to every response."""

    def __init__(self, app: ASGIApp, *, hosts: tuple[str, ...] = (), public_origin: str = "") -> None:
        """Without `hosts`, something in front of this checks the Host."""
        self._app = app
        self._hosts = hosts
        self._public_origin = public_origin

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        answer = PlainTextResponse(refusal, status_code=403) if refusal else self._app
        await answer(scope, receive, send_with_headers)

    def _refusal(self, method: str, headers: Headers) -> str | None:
        host = headers.get("host")
        if self._hosts and host not in self._hosts:
            return f"The console answers only as {self._hosts[0]}."
        origin = headers.get("origin")
        if origin is None and method in ("GET", "HEAD"):
            return None
        own_origins = [f"http://{host}"]
        if self._public_origin:
            own_origins.append(self._public_origin)
        if origin not in own_origins:
            return "The console takes requests only from its own pages."
        return None
