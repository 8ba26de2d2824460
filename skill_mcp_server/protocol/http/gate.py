"""Stands before every route: checks the host and origin, finds out who is calling, and limits their rate."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from skill_mcp_server.config.options import Address
from skill_mcp_server.config.settings import TOKEN_VARIABLE, Settings
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.protocol.http.host_names import HostNames, is_loopback
from skill_mcp_server.protocol.http.links import Links
from skill_mcp_server.protocol.http.oauth import Issuer
from skill_mcp_server.protocol.http.rate_limit import RateLimit
from skill_mcp_server.protocol.http.tokens import Tokens

_CALLER_KEY = "skill_mcp_server.caller"
_QUOTA_KEY = "skill_mcp_server.quota_key"
_METADATA_PATH = "/.well-known/oauth-protected-resource"
_ANONYMOUS = Caller(id="anonymous", name="anonymous")


def caller_in(scope: Scope) -> Caller:
    """Returns the caller of a request that the gate has let in."""
    caller: Caller = scope[_CALLER_KEY]
    return caller


def quota_key_in(scope: Mapping[str, Any]) -> str | None:
    """Returns whose limits a request counts against, or None if the gate has not let it in."""
    key: str | None = scope.get(_QUOTA_KEY)
    return key


def refusal(status: int, message: str, *, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)


class Gate:
    """Lets a request in with its caller attached, or answers it itself."""

    def __init__(self, settings: Settings, address: Address) -> None:
        self.draining = False
        """The server is stopping, and takes no new request."""
        self._settings = settings
        url_host = f"[{address.host}]" if ":" in address.host else address.host
        self._public_url = settings.public_url or f"http://{url_host}:{address.port}"

        single_token = os.environ.get(TOKEN_VARIABLE, "").strip()
        self._tokens = Tokens(settings.token_file, single_token) if settings.token_file or single_token else None
        self._issuer = Issuer(settings.oauth_issuer, public_url=self._public_url) if settings.oauth_issuer else None
        self._is_open = self._tokens is None and self._issuer is None
        _refuse_unsafe_settings(settings, host=address.host, is_open=self._is_open)

        self._host_names = HostNames(public_url=self._public_url, on_loopback=is_loopback(address.host))
        self._links = Links(settings.state_dir)
        self._rate_limit = RateLimit(settings.rate_limit)

    def guarding(self, routes: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            request = Request(scope)
            response = self._answer_for_anyone(request) or await self._admit(request)
            if response:
                await response(scope, receive, send)
            else:
                await routes(scope, receive, send)

        return guarded

    def _answer_for_anyone(self, request: Request) -> Response | None:
        """Returns the answer, if it does not depend on who is calling."""
        path = request.scope["path"]
        if self.draining:
            headers = {"retry-after": "1", "connection": "close"}
            return refusal(503, "This server is stopping. Try again.", headers=headers)
        if path == "/healthz":
            return JSONResponse({"status": "ok"})

        host = request.headers.get("host", "")
        origin = request.headers.get("origin")
        if not self._host_names.allow_host(host):
            return refusal(421, "This server does not know that host name. Its operator sets it with --public-url.")
        if origin is not None and not self._host_names.allow_origin(origin, host=host):
            return refusal(403, "Pages of that origin may not use this server.")

        if self._issuer and path in (_METADATA_PATH, f"{_METADATA_PATH}/mcp", f"{_METADATA_PATH}/sse"):
            metadata = {
                "resource": self._public_url + path.removeprefix(_METADATA_PATH),
                "authorization_servers": [self._issuer.url],
                "bearer_methods_supported": ["header"],
            }
            return JSONResponse(metadata)
        return None

    async def _admit(self, request: Request) -> Response | None:
        """Attaches the caller to the request, or returns a refusal."""
        path = request.scope["path"]
        if path.startswith("/files/") and "signature" in request.query_params:
            caller = self._links.caller_of(request.method, path.removeprefix("/files/"), request.query_params)
            if caller is None:
                return refusal(403, "This link has expired or was altered. Ask for a new one.")
        else:
            caller = await self._authenticate(request)
            if caller is None:
                return self._challenge(request)

        # On an open server, only their addresses tell callers apart.
        key = request.client.host if self._is_open and request.client else caller.id
        if not self._rate_limit.allows(key):
            message = f"The limit of {self._settings.rate_limit:g} requests a second is reached (--rate-limit)."
            return refusal(429, message, headers={"retry-after": "1"})

        base_url = self._settings.public_url or f"http://{request.headers['host']}"
        request.scope[_CALLER_KEY] = replace(caller, make_link=partial(self._links.make, base_url, caller.id))
        request.scope[_QUOTA_KEY] = key
        # The SDK ties each session to the user that it finds here.
        request.scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=caller.id, scopes=[]))
        return None

    async def _authenticate(self, request: Request) -> Caller | None:
        if self._is_open:
            return _ANONYMOUS
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        token = token.strip()
        if scheme.lower() != "bearer" or not token:
            return None
        if self._tokens and (caller := self._tokens.caller_of(token)):
            return caller
        if self._issuer:
            return await self._issuer.caller_of(token)
        return None

    def _challenge(self, request: Request) -> Response:
        parts = ['realm="skills"']
        if "authorization" in request.headers:
            parts.append('error="invalid_token"')
        if self._issuer:
            route = "/sse" if request.scope["path"] in ("/sse", "/messages/") else "/mcp"
            parts.append(f'resource_metadata="{self._public_url}{_METADATA_PATH}{route}"')
        headers = {"www-authenticate": f"Bearer {', '.join(parts)}"}
        return refusal(401, "Send a valid token as Authorization: Bearer TOKEN.", headers=headers)


def _refuse_unsafe_settings(settings: Settings, *, host: str, is_open: bool) -> None:
    if settings.no_auth and not is_open:
        raise SettingsError("--no-auth contradicts the tokens or the issuer that are set. Leave one out.")
    if is_loopback(host):
        return
    if is_open and not settings.no_auth:
        raise SettingsError(
            f"Anyone who can reach {host} could run skills. Set --token-file, SKILL_MCP_TOKEN or --oauth-issuer; "
            "or --no-auth, if something in front of this server checks callers."
        )
    if settings.oauth_issuer and not settings.public_url:
        raise SettingsError("--oauth-issuer needs --public-url, which is the audience of its tokens.")
