"""Stands before every route: checks the host and origin, finds out who is calling, and limits their rate."""

import ipaddress
import os
import re
import socket
import time
from functools import partial
from urllib.parse import urlsplit

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from skill_mcp_server.config.settings import TOKEN_VARIABLE, Settings
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.protocol.http.links import Links
from skill_mcp_server.protocol.http.oauth import Issuer
from skill_mcp_server.protocol.http.tokens import Tokens
from skill_mcp_server.router.call import Caller
from skill_mcp_server.state.workspaces import Workspace, callers_folder

CALLER = "skill_mcp_server.caller"
"""The key in the ASGI scope."""

_METADATA = "/.well-known/oauth-protected-resource"
_ANONYMOUS = "anonymous"


def refusal(status: int, message: str, **headers: str) -> Response:
    return JSONResponse({"error": message}, status, {name.replace("_", "-"): value for name, value in headers.items()})


class Gate:
    def __init__(self, settings: Settings, *, host: str, port: int) -> None:
        self.draining = False
        self._settings = settings
        self._on_loopback = _is_loopback(host)
        single = os.environ.get(TOKEN_VARIABLE, "")
        self._tokens = Tokens(settings.token_file, single) if settings.token_file or single.strip() else None
        self._public_url = settings.public_url or f"http://{f'[{host}]' if ':' in host else host}:{port}"
        self._issuer = Issuer(settings.oauth_issuer, public_url=self._public_url) if settings.oauth_issuer else None
        self._is_open = not (self._tokens or self._issuer)
        if settings.no_auth and not self._is_open:
            raise SettingsError("--no-auth contradicts the tokens or the issuer that are set. Leave one out.")
        if not self._on_loopback and self._is_open and not settings.no_auth:
            raise SettingsError(
                f"Anyone who can reach {host} could run skills. Set --token-file, SKILL_MCP_TOKEN or --oauth-issuer; "
                "or --no-auth, if something in front of this server checks callers."
            )
        if not self._on_loopback and self._issuer and not settings.public_url:
            raise SettingsError("--oauth-issuer needs --public-url, which is the audience of its tokens.")
        self._names = {"localhost", socket.gethostname().lower(), urlsplit(self._public_url).hostname}
        self._links = Links(settings.state_dir)
        self._allowances: dict[str, tuple[float, float]] = {}

    def guarding(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            await (await self._answer(Request(scope)) or app)(scope, receive, send)

        return guarded

    async def _answer(self, request: Request) -> Response | None:
        """None lets the request in."""
        path = request.scope["path"]
        if self.draining:
            return refusal(503, "This server is stopping. Try again.", retry_after="1", connection="close")
        if path == "/healthz":
            return JSONResponse({"status": "ok"})
        if refused := self._check_host_and_origin(request):
            return refused
        if self._issuer and path in (_METADATA, f"{_METADATA}/mcp", f"{_METADATA}/sse"):
            resource = self._public_url + path.removeprefix(_METADATA)
            return JSONResponse(
                {
                    "resource": resource,
                    "authorization_servers": [self._issuer.url],
                    "bearer_methods_supported": ["header"],
                }
            )
        if path.startswith("/files/") and "signature" in request.query_params:
            caller = self._links.caller_of(request.method, path.removeprefix("/files/"), request.query_params)
            if caller is None:
                return refusal(403, "This link has expired or was altered. Ask for a new one.")
        elif (caller := await self._authenticate(request)) is None:
            return self._challenge(request)
        if not self._within_rate(f"{request.client and request.client.host}" if self._is_open else caller):
            limit = f"{self._settings.rate_limit:g} requests a second"
            return refusal(429, f"The limit of {limit} is reached (--rate-limit).", retry_after="1")
        self._admit(request, caller)
        return None

    def _check_host_and_origin(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        name = _hostname(f"//{host}")
        if name not in self._names and not (_is_loopback(name) if self._on_loopback else _cannot_be_rebound(name)):
            return refusal(421, "This server does not know that host name. Its operator sets it with --public-url.")
        own = (f"http://{host}", "://".join(urlsplit(self._public_url)[:2]))
        if origin is not None and origin not in own and not (self._on_loopback and _is_loopback(_hostname(origin))):
            return refusal(403, "Pages of that origin may not use this server.")
        return None

    async def _authenticate(self, request: Request) -> str | None:
        if self._is_open:
            return _ANONYMOUS
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (token := token.strip()):
            return None
        caller = self._tokens.caller_of(token) if self._tokens else None
        return caller or (await self._issuer.caller_of(token) if self._issuer else None)

    def _challenge(self, request: Request) -> Response:
        parts = ['realm="skills"', *['error="invalid_token"'] * ("authorization" in request.headers)]
        if self._issuer:
            route = "/sse" if request.scope["path"] in ("/sse", "/messages/") else "/mcp"
            parts.append(f'resource_metadata="{self._public_url}{_METADATA}{route}"')
        return refusal(
            401, "Send a valid token as Authorization: Bearer TOKEN.", www_authenticate=f"Bearer {', '.join(parts)}"
        )

    def _within_rate(self, key: str) -> bool:
        """A bucket that holds one second's worth."""
        rate, now = self._settings.rate_limit, time.monotonic()
        if not rate:
            return True
        if len(self._allowances) > 10_000:
            self._allowances = {name: held for name, held in self._allowances.items() if now - held[1] < 1}
        left, then = self._allowances.get(key, (rate, now))
        left = min(rate, left + (now - then) * rate)
        self._allowances[key] = left - (left >= 1), now
        return left >= 1

    def _admit(self, request: Request, caller: str) -> None:
        base = self._settings.public_url or f"http://{request.headers['host']}"
        root = callers_folder(self._settings) / caller
        workspace = Workspace(root, self._settings.state_dir, partial(self._links.make, base, caller))
        request.scope[CALLER] = Caller(caller, workspace)
        # The SDK ties each session to the user that it finds here.
        request.scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=caller, scopes=[]))


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _cannot_be_rebound(name: str) -> bool:
    """Rebinding needs a name in the public DNS. An address is none, nor is a service's name in compose or a cluster."""
    return bool(_address(name) or re.fullmatch(r"[\w-]+|[\w.-]+\.svc(\.cluster\.local)?", name))


def _is_loopback(name: str) -> bool:
    return name == "localhost" or bool((address := _address(name)) and address.is_loopback)
