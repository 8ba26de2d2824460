"""Signs a person in through the issuer, by OAuth's authorization code with PKCE."""

import base64
import hashlib
import os
import secrets
from typing import NamedTuple, Self
from urllib.parse import quote_plus, urlencode

import httpx2

from skill_mcp_server.config.settings import CLIENT_SECRET_VARIABLE, Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote
from skill_mcp_server.permissions.identities import Identity
from skill_mcp_server.permissions.issuer import Issuer, RefusedTokenError

_SECONDS = 15


class Attempt(NamedTuple):
    """Is one sign-in that has been started. The browser keeps it, sealed, so that any replica can finish it."""

    state: str
    nonce: str
    verifier: str
    page: str

    @classmethod
    def new(cls, page: str) -> Self:
        return cls(secrets.token_urlsafe(), secrets.token_urlsafe(), secrets.token_urlsafe(48), page)


class CodeFlow:
    """Is the console as the issuer's client."""

    def __init__(self, issuer: Issuer, settings: Settings, *, client_id: str, public_url: str) -> None:
        self._issuer = issuer
        self._client_id = client_id
        self._secret = os.environ.get(CLIENT_SECRET_VARIABLE, "").strip()
        self._redirect_uri = f"{public_url}/console/callback"
        # Auth0 issues a JWT only for an `audience`. Entra ID, which always needs --oauth-audience, refuses `resource`.
        self._target = {"audience": f"{public_url}/mcp", "resource": f"{public_url}/mcp"}
        if settings.oauth_audience:
            self._target = {"audience": settings.oauth_audience[0]}

    async def address_for(self, attempt: Attempt) -> str:
        """Returns where to send the browser."""
        endpoint = await self._endpoint("authorization_endpoint")
        challenge = base64.urlsafe_b64encode(hashlib.sha256(attempt.verifier.encode()).digest())
        query = {
            "response_type": "code",
            "client_id": self._client_id,
            "redirect_uri": self._redirect_uri,
            "scope": " ".join(dict.fromkeys(["openid", "profile", "email", *self._issuer.scopes])),
            "state": attempt.state,
            "nonce": attempt.nonce,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
            **self._target,
        }
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"

    async def identity_for(self, code: str, attempt: Attempt) -> Identity:
        """The access token says who it is, because in Okta and Entra ID the ID token has another subject."""
        tokens = await self._exchange(code, attempt)
        try:
            claims = await self._issuer.access_claims(str(tokens.get("access_token")))
        except RefusedTokenError:
            if self._issuer.scopes or "id_token" not in tokens:  # An ID token cannot show that a person has a scope.
                raise
            claims = await self._issuer.verified_claims(str(tokens["id_token"]), audiences=[self._client_id])
            if claims.get("nonce") != attempt.nonce:
                raise RefusedTokenError("It was issued for another sign-in.") from None
        return Identity(self._issuer.caller_in(claims))

    async def _exchange(self, code: str, attempt: Attempt) -> Json:
        endpoint = await self._endpoint("token_endpoint")
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "redirect_uri": self._redirect_uri,
            "code_verifier": attempt.verifier,
        }
        if "resource" in self._target:
            form["resource"] = self._target["resource"]
        methods = (await self._issuer.metadata()).get("token_endpoint_auth_methods_supported", ["client_secret_basic"])
        login = None
        if self._secret and "client_secret_basic" in methods:
            login = (quote_plus(self._client_id), quote_plus(self._secret))
        else:
            form["client_id"] = self._client_id
            if self._secret:
                form["client_secret"] = self._secret
        try:
            async with httpx2.AsyncClient(timeout=_SECONDS, auth=login) as client:
                tokens = dict((await client.post(endpoint, data=form)).json())
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, TypeError):
            raise Error("The issuer did not answer as it should. Try again.") from None
        if "error" in tokens:
            raise Error(f"The issuer refused the sign-in: {quote(str(tokens['error']))}.")
        return tokens

    async def _endpoint(self, name: str) -> str:
        endpoint = (await self._issuer.metadata()).get(name)
        if not isinstance(endpoint, str):
            raise Error("The issuer cannot be reached, or offers no sign-in. Try again later.")
        return endpoint
