"""Stands before every route: checks the host and origin, finds out who is calling, and limits their rate."""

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
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.rate_limit import RateLimit
from skill_mcp_server.permissions.caller import ANONYMOUS, Caller
from skill_mcp_server.permissions.identities import Identities
from skill_mcp_server.permissions.issuer import RefusedTokenError
from skill_mcp_server.protocol.http.host_names import HostNames, is_loopback
from skill_mcp_server.protocol.http.links import Links
from skill_mcp_server.state.audit import Audit

_CALLER_KEY = "skill_mcp_server.caller"
_QUOTA_KEY = "skill_mcp_server.quota_key"
_METADATA_PATH = "/.well-known/oauth-protected-resource"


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

    def __init__(self, settings: Settings, address: Address, *, audit: Audit) -> None:
        self.draining = False
        """The server is stopping, and takes no new request."""
        self._settings = settings
        self._audit = audit
        url_host = f"[{address.host}]" if ":" in address.host else address.host
        self._public_url = settings.public_url or f"http://{url_host}:{address.port}"

        self.identities = Identities(settings, public_url=self._public_url)
        self._issuer = self.identities.issuer
        _refuse_unsafe_settings(settings, host=address.host, is_open=self.identities.is_open)

        self._host_names = HostNames(public_url=self._public_url, on_loopback=is_loopback(address.host))
        self._links = Links(settings.state_dir)
        self._rate_limit = RateLimit(settings.rate_limit)
        # Anyone can cause a refusal, and must not be able to fill the disk with them.
        self._recorded_refusals = RateLimit(limits.REFUSALS_RECORDED_A_SECOND)

    def guarding(self, routes: ASGIApp, *, console: ASGIApp | None) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            request = Request(scope)
            answer: ASGIApp | None = self._answer_for_anyone(request)
            if answer is None and console and (page := self._page_for(request)):
                # The console signs people in by itself.
                answer = self._over_the_limit(request, _address_of(request), ANONYMOUS) or console
                scope = {**scope, "path": page}
            answer = answer or await self._admit(request) or routes
            await answer(scope, receive, send)

        return guarded

    def _page_for(self, request: Request) -> str | None:
        """Returns the path of the console's page that answers the request, if one does."""
        path: str = request.scope["path"]
        if path.partition("/")[2].partition("/")[0] == "console":
            return path
        if request.method != "GET":
            return None
        if path == "/" and "text/html" in request.headers.get("accept", ""):
            return "/console"
        is_a_folder = path.startswith("/files/") and path.endswith("/")
        if is_a_folder and self._links.caller_of("PUT", path.removeprefix("/files/"), request.query_params):
            return "/console/upload"
        return None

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
            return self._refuse(
                request, 421, "This server does not know that host name. Its operator sets it with --public-url."
            )
        if origin is not None and not self._host_names.allow_origin(origin, host=host):
            return self._refuse(request, 403, "Pages of that origin may not use this server.")

        if self._issuer and path in (_METADATA_PATH, f"{_METADATA_PATH}/mcp", f"{_METADATA_PATH}/sse"):
            metadata = {
                "resource": self._public_url + path.removeprefix(_METADATA_PATH),
                "authorization_servers": [self._issuer.url],
                "bearer_methods_supported": ["header"],
            }
            if self._issuer.scopes:
                metadata["scopes_supported"] = self._issuer.scopes
            return JSONResponse(metadata)
        return None

    async def _admit(self, request: Request) -> Response | None:
        """Attaches the caller to the request, or returns a refusal."""
        path = request.scope["path"]
        if path.startswith("/files/") and "signature" in request.query_params:
            caller = self._links.caller_of(request.method, path.removeprefix("/files/"), request.query_params)
            if caller is None:
                return self._refuse(request, 403, "This link has expired or was altered. Ask for a new one.")
        else:
            try:
                caller = await self._authenticate(request)
            except RefusedTokenError as error:
                return self._challenge(request, error)

        # On an open server, only their addresses tell callers apart.
        key = _address_of(request) if self.identities.is_open else caller.id
        if response := self._over_the_limit(request, key, caller):
            return response

        base_url = self._settings.public_url or f"http://{request.headers['host']}"
        request.scope[_CALLER_KEY] = replace(
            caller,
            make_link=partial(self._links.make, base_url, caller.id),
            console_url="" if self._settings.no_console else f"{base_url}/console/",
        )
        request.scope[_QUOTA_KEY] = key
        # The SDK ties each session to the user that it finds here.
        request.scope["user"] = AuthenticatedUser(AccessToken(token="", client_id=caller.id, scopes=[]))
        return None

    async def _authenticate(self, request: Request) -> Caller:
        if self.identities.is_open:
            return ANONYMOUS
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise RefusedTokenError("There is none.")
        return (await self.identities.of(token.strip())).caller

    def _over_the_limit(self, request: Request, key: str, caller: Caller) -> Response | None:
        if self._rate_limit.allows(key):
            return None
        message = f"The limit of {self._settings.rate_limit:g} requests a second is reached (--rate-limit)."
        return self._refuse(request, 429, message, caller=caller, headers={"retry-after": "1"})

    def _challenge(self, request: Request, error: RefusedTokenError) -> Response:
        parts = ['realm="skills"']
        if "authorization" in request.headers:
            parts.append('error="insufficient_scope"' if error.lacks_scope else 'error="invalid_token"')
        if self._issuer:
            route = "/sse" if request.scope["path"] in ("/sse", "/messages/") else "/mcp"
            parts.append(f'resource_metadata="{self._public_url}{_METADATA_PATH}{route}"')
            if self._issuer.scopes:
                parts.append(f'scope="{" ".join(self._issuer.scopes)}"')
        return self._refuse(
            request,
            403 if error.lacks_scope else 401,
            f"Send a valid token as Authorization: Bearer TOKEN. {error}",
            caller=error.caller or ANONYMOUS,
            headers={"www-authenticate": f"Bearer {', '.join(parts)}"},
        )

    def _refuse(
        self,
        request: Request,
        status: int,
        message: str,
        *,
        caller: Caller = ANONYMOUS,
        headers: dict[str, str] | None = None,
    ) -> Response:
        address = _address_of(request)
        if self._recorded_refusals.allows(f"{address} {caller.id}"):
            self._audit.record(caller, "refusal", outcome="refused", detail=f"{status} for {address}: {message}")
        return refusal(status, message, headers=headers)


def _address_of(request: Request) -> str:
    return request.client.host if request.client else "an unknown address"


def _refuse_unsafe_settings(settings: Settings, *, host: str, is_open: bool) -> None:
    if settings.no_auth and not is_open:
        raise SettingsError("--no-auth contradicts the tokens or the issuer that are set. Leave one out.")
    if settings.oauth_client_id and not settings.oauth_issuer:
        raise SettingsError("--oauth-client-id needs --oauth-issuer.")
    if is_loopback(host):
        return
    if is_open and not settings.no_auth:
        raise SettingsError(
            f"Anyone who can reach {host} could run skills. Set --token-file, SKILL_MCP_TOKEN or --oauth-issuer; "
            "or --no-auth, if something in front of this server checks callers."
        )
    if settings.oauth_issuer and not settings.public_url:
        raise SettingsError("--oauth-issuer needs --public-url, which is the audience of its tokens.")
