"""Lets people sign in, and gives each the pages that are theirs."""

import json
import secrets
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qs, urlsplit

from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from skill_mcp_server.app import App
from skill_mcp_server.console.guard import Guard
from skill_mcp_server.console.routes import PAGES, PageRoute, answer, page_name, static_files
from skill_mcp_server.console.sign_in import PREFIX
from skill_mcp_server.console.team.code_flow import Attempt, CodeFlow
from skill_mcp_server.console.visit import Visit, render
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.rate_limit import RateLimit
from skill_mcp_server.core.text import quote
from skill_mcp_server.permissions.caller import ANONYMOUS
from skill_mcp_server.permissions.identities import Identities, Identity
from skill_mcp_server.permissions.issuer import RefusedTokenError
from skill_mcp_server.state.database.connection import DatabaseError
from skill_mcp_server.state.sign_ins import SignIn, TeamSignIns

_COOKIE = "skills-console"
_ATTEMPT_COOKIE = "skills-sign-in"
_ATTEMPT_SECONDS = 600
_LONGEST_FORM = 64 * limits.KIB


def team_console(app: App, identities: Identities) -> ASGIApp:
    door = _Door(app, identities)
    routes = [
        Route(PREFIX.rstrip("/"), door.go_home),
        static_files(),
        Route(f"{PREFIX}upload", door.show_upload),
        Route(f"{PREFIX}sign-in", door.sign_in_with_token, methods=["POST"]),
        Route(f"{PREFIX}sign-in", door.go_to_issuer, methods=["GET"]),
        Route(f"{PREFIX}callback", door.return_from_issuer),
        Route(f"{PREFIX}sign-out", door.sign_out, methods=["POST"]),
        *(Route(PREFIX + each.path, partial(door.visit, each), methods=[each.method]) for each in PAGES),
    ]
    public = urlsplit(identities.public_url)
    return Guard(Starlette(routes=routes), public_origin=f"{public.scheme}://{public.netloc}")


class _Door:
    """Knows who is behind each request."""

    def __init__(self, app: App, identities: Identities) -> None:
        self._app = app
        self._identities = identities
        self._sign_ins = TeamSignIns(app.records.database)
        self._recorded_refusals = RateLimit(limits.REFUSALS_RECORDED_A_SECOND)
        # A proxy takes the public URL's own path off again.
        self._prefix = urlsplit(identities.public_url).path + PREFIX
        self._flow = None
        if identities.issuer and (client_id := app.settings.oauth_client_id):
            self._flow = CodeFlow(
                identities.issuer, app.settings, client_id=client_id, public_url=identities.public_url
            )

    async def go_home(self, request: Request) -> Response:
        return RedirectResponse(self._prefix)

    async def show_upload(self, request: Request) -> Response:
        """The page holds nothing of anyone's. It sends files to the signed link at which it is shown."""
        return render("upload", prefix=self._prefix, most_bytes=limits.UPLOAD_BYTES)

    async def visit(self, route: PageRoute, request: Request) -> Response:
        page = request.url.path.removeprefix(PREFIX)
        try:
            sign_in = await run_sync(self._sign_in_of, request)
        except DatabaseError as error:
            return self._entrance(page, status=503, problem=error.for_a_caller)
        if sign_in is None:
            return self._entrance(page, status=403 if page else 200)

        earlier_notices = list(sign_in.notices)
        visit = Visit(
            app=self._app,
            caller=sign_in.identity.caller,
            needs_token=bool(sign_in.identity.token_hash),
            prefix=self._prefix,
            base=self._prefix,
            notices=sign_in.notices,
            request=request,
        )
        response = await answer(route, visit)
        if sign_in.notices != earlier_notices:
            with suppress(DatabaseError):
                await run_sync(self._sign_ins.save_notices, sign_in)
        return response

    async def sign_in_with_token(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _LONGEST_FORM:
                return self._entrance("", status=413, problem="That is too long to be a token.")
        form = {name: values[0] for name, values in parse_qs(body.decode(errors="replace")).items()}
        token, page = form.get("token", "").strip().removeprefix("Bearer "), form.get("page", "")
        try:
            identity = Identity(ANONYMOUS) if self._identities.is_open else await self._identities.of(token)
            return await self._admit(identity, page=page, how="with a token")
        except Error as error:
            return await self._refuse(request, error, page=page)

    async def go_to_issuer(self, request: Request) -> Response:
        attempt = Attempt.new(page_name(request.query_params.get("page", "")))
        if self._flow is None:
            return self._entrance(attempt.page)
        try:
            response = RedirectResponse(await self._flow.address_for(attempt), status_code=303)
        except Error as error:
            return self._entrance(attempt.page, status=502, problem=str(error))
        sealed = self._app.records.vault.seal(json.dumps(attempt), purpose=_ATTEMPT_COOKIE)
        self._set_cookie(response, _ATTEMPT_COOKIE, sealed, seconds=_ATTEMPT_SECONDS)
        return response

    async def return_from_issuer(self, request: Request) -> Response:
        opened = self._app.records.vault.open(request.cookies.get(_ATTEMPT_COOKIE, ""), purpose=_ATTEMPT_COOKIE)
        attempt = Attempt(*json.loads(opened)) if opened else Attempt.new("")
        query = request.query_params
        is_this_browsers = secrets.compare_digest(attempt.state.encode(), query.get("state", "").encode())
        try:
            if self._flow is None or not is_this_browsers:
                raise Error("This sign-in was not started in this browser, or took too long. Try again.")
            if "code" not in query:
                raise Error(f"The issuer refused the sign-in: {quote(query.get('error', ''))}.")
            identity = await self._flow.identity_for(query["code"], attempt)
            response = await self._admit(identity, page=attempt.page, how="through the issuer")
        except Error as error:
            response = await self._refuse(request, error, page=attempt.page)
        response.delete_cookie(_ATTEMPT_COOKIE, path=self._prefix)
        return response

    async def sign_out(self, request: Request) -> Response:
        with suppress(DatabaseError):  # The browser forgets it all the same.
            await run_sync(self._sign_ins.end, request.cookies.get(_COOKIE, ""))
        response = RedirectResponse(self._prefix, status_code=303)
        response.delete_cookie(_COOKIE, path=self._prefix)
        return response

    def _sign_in_of(self, request: Request) -> SignIn | None:
        """Returns the browser's sign-in, unless its token was revoked or the server now lets people in otherwise."""
        cookie = request.cookies.get(_COOKIE)
        sign_in = self._sign_ins.find(cookie) if cookie else None
        if sign_in is None:
            return None
        caller, token_hash, _expires_at = sign_in.identity
        tokens = self._identities.tokens
        if token_hash:
            still_holds = tokens is not None and tokens.caller_of(token_hash) == caller
        elif self._identities.is_open:
            still_holds = caller == ANONYMOUS
        else:
            still_holds = caller != ANONYMOUS
        return sign_in if still_holds else None

    async def _admit(self, identity: Identity, *, page: str, how: str) -> Response:
        sign_in = await run_sync(self._sign_ins.begin, identity)
        audit = self._app.records.audit
        await run_sync(lambda: audit.record_now(identity.caller, "sign-in", outcome="ok", detail=how))
        response = RedirectResponse(self._prefix + page_name(page), status_code=303)
        self._set_cookie(response, _COOKIE, sign_in.cookie, seconds=limits.SIGN_IN_SECONDS)
        return response

    async def _refuse(self, request: Request, error: Error, *, page: str) -> Response:
        if isinstance(error, DatabaseError):
            return self._entrance(page, status=503, problem=error.for_a_caller)
        problem, caller = str(error), ANONYMOUS
        if isinstance(error, RefusedTokenError):
            problem, caller = f"That token is not accepted. {error}", error.caller or ANONYMOUS
        if self._recorded_refusals.allows(request.client.host if request.client else ""):
            self._app.records.audit.record(caller, "sign-in", outcome="refused", detail=problem)
        return self._entrance(page, status=403, problem=problem)

    def _entrance(self, page: str, *, status: int = 200, problem: str = "") -> Response:
        return render(
            "team_entrance",
            status=status,
            prefix=self._prefix,
            page=page_name(page),
            problem=problem,
            has_issuer=self._flow is not None,
            is_open=self._identities.is_open,
            takes_tokens=self._identities.tokens is not None or self._flow is None,
        )

    def _set_cookie(self, response: Response, name: str, value: str, *, seconds: int) -> None:
        is_https = self._identities.public_url.startswith("https:")
        response.set_cookie(name, value, seconds, path=self._prefix, secure=is_https, httponly=True, samesite="lax")
