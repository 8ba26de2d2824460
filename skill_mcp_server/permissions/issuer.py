"""Checks JWTs against the keys that their issuer publishes now, and reads the caller from their claims."""

import logging
import math
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import jwt

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import shorten
from skill_mcp_server.permissions.caller import Caller

logger = logging.getLogger(__name__)

# With a shared-secret algorithm, anyone who has the public key could sign.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_KEYS_LAST_SECONDS = 300
_BETWEEN_FETCHES_SECONDS = 1
_CLOCK_SKEW_SECONDS = 5
# A client asks for these to sign in, and an access token need not repeat them.
_SIGN_IN_SCOPES = frozenset({"openid", "profile", "email", "offline_access"})


class RefusedTokenError(Error):
    """Says why a token lets nobody in. It never holds the token."""

    def __init__(self, cause: str, *, lacks_scope: bool = False, caller: Caller | None = None) -> None:
        super().__init__(cause)
        self.lacks_scope = lacks_scope
        self.caller = caller


class Issuer:
    """Stands for the OAuth server whose tokens are trusted."""

    def __init__(self, url: str, settings: Settings, *, public_url: str) -> None:
        self.url = url
        self.scopes = [scope for given in settings.oauth_scope for scope in given.split()]
        self._bare_url = url.rstrip("/")
        self._audiences = [public_url + path for path in ("", "/", "/mcp", "/mcp/", "/sse")]
        self._audiences += settings.oauth_audience
        self._groups_claim = settings.oauth_groups_claim
        self._metadata: Json = {}
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = -math.inf
        self._fetching = anyio.Lock()

    async def access_claims(self, token: str) -> Json:
        """Returns the claims of an access token for this server, or raises `RefusedTokenError`."""
        claims = await self.verified_claims(token, audiences=self._audiences)
        if claims.get("typ") in ("ID", "Refresh"):  # Keycloak says so.
            raise RefusedTokenError("It is not an access token.")
        held = {*_words(claims.get("scope")), *_words(claims.get("scp")), *_words(claims.get("roles"))}
        for scope in self.scopes:
            # Entra ID is asked for api://ID/NAME, and then writes only NAME.
            if scope not in _SIGN_IN_SCOPES and held.isdisjoint((scope, scope.rpartition("/")[2])):
                raise RefusedTokenError(f"It lacks the scope {scope}.", lacks_scope=True, caller=self.caller_in(claims))
        return claims

    def caller_in(self, claims: Json) -> Caller:
        subject = name = claims["sub"]
        known_as = {subject, *self._groups_in(claims)}
        if claims.get("email_verified") in (True, "true") and isinstance(claims.get("email"), str):
            name = claims["email"]
            known_as.add(name)
        elif "tid" in claims:  # Entra ID's subject says nothing to a person. This name can change, so no rule uses it.
            name = str(claims.get("preferred_username") or claims.get("upn") or subject)
        return Caller(id=digest("subject", self._bare_url, subject), name=name, known_as=frozenset(known_as))

    async def metadata(self) -> Json:
        """Returns what the issuer publishes about itself, which is nothing if it cannot be reached."""
        if not self._metadata:
            await self._refresh()
        return self._metadata

    async def verified_claims(self, token: str, *, audiences: Sequence[str]) -> Json:
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in _ALGORITHMS:
                raise RefusedTokenError("It is not signed with a public key.")
            keys_are_old = anyio.current_time() - self._fetched_at > _KEYS_LAST_SECONDS
            if keys_are_old or self._key_for(header) is None:
                await self._refresh()
            key = self._key_for(header)
            if key is None:
                raise RefusedTokenError("The issuer has no key of the name that it gives.")
            return jwt.decode(
                token,
                jwt.PyJWK(key, key.get("alg") or header["alg"]),
                _ALGORITHMS,
                audience=audiences,
                issuer=[self._bare_url, f"{self._bare_url}/"],
                leeway=_CLOCK_SKEW_SECONDS,
                options={"require": ["exp", "iss", "aud", "sub"]},
            )
        except jwt.InvalidAudienceError:
            raise RefusedTokenError("It is for another audience. The operator can add one: --oauth-audience.") from None
        except jwt.DecodeError:  # Its message may quote the token.
            raise RefusedTokenError("It is neither a known token nor a JWT that the issuer has signed.") from None
        except (jwt.PyJWTError, ValueError, TypeError) as error:
            raise RefusedTokenError(f"{shorten(str(error), 100)}.") from None

    def _groups_in(self, claims: Json) -> list[str]:
        """The claim's name may be a URL, as with Auth0, or a path such as Keycloak's `realm_access.roles`."""
        groups: Any = claims.get(self._groups_claim)
        if groups is None:
            groups = claims
            for name in self._groups_claim.split("."):
                groups = groups.get(name) if isinstance(groups, dict) else None
        # Some issuers write a single group without a list.
        return [group for group in (groups if isinstance(groups, list) else [groups]) if isinstance(group, str)]

    def _key_for(self, header: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the key that the header names, or the first if it names none."""
        for key in self._keys:
            if "kid" not in header or header["kid"] == key.get("kid"):
                return key
        return None

    async def _refresh(self) -> None:
        """Tokens with made-up key ids share one fetch a second, however many there are."""
        asked_at = anyio.current_time()
        async with self._fetching:
            if self._fetched_at >= asked_at:
                return
            await anyio.sleep_until(self._fetched_at + _BETWEEN_FETCHES_SECONDS)
            try:
                self._keys = await self._fetch()
            except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError, AttributeError) as error:
                logger.error("The keys of %s cannot be fetched, so the last ones stay in use: %r", self.url, error)
            self._fetched_at = anyio.current_time()

    async def _fetch(self) -> list[dict[str, Any]]:
        issuer = urlsplit(self._bare_url)
        places = (
            f"{issuer.geturl()}/.well-known/openid-configuration",
            f"{issuer.scheme}://{issuer.netloc}/.well-known/oauth-authorization-server{issuer.path}",
        )
        async with httpx2.AsyncClient(timeout=10) as client:
            for place in places:
                metadata = await client.get(place)
                if metadata.is_success:
                    key_set = await client.get(metadata.json()["jwks_uri"])
                    keys = key_set.raise_for_status().json()["keys"]
                    self._metadata = metadata.json()
                    return [key for key in keys if key.get("use", "sig") == "sig"]
        raise LookupError("it publishes no metadata")


def _words(claim: object) -> list[str]:
    """Okta lists its scopes, and the others put spaces between them."""
    return list(map(str, claim)) if isinstance(claim, list) else str(claim or "").split()
