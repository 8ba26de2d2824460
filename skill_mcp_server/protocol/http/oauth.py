"""Checks JWTs against the keys that their issuer publishes now."""

import logging
import math
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import jwt

from skill_mcp_server.core.names import digest
from skill_mcp_server.permissions.caller import Caller

logger = logging.getLogger(__name__)

# With a shared-secret algorithm, anyone who has the public key could sign.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_KEYS_LAST_SECONDS = 300
_BETWEEN_FETCHES_SECONDS = 1
_CLOCK_SKEW_SECONDS = 5


class Issuer:
    """Stands for the OAuth server whose tokens are trusted."""

    def __init__(self, url: str, *, public_url: str) -> None:
        self.url = url
        self._bare_url = url.rstrip("/")
        self._audiences = [public_url + path for path in ("", "/", "/mcp", "/mcp/", "/sse")]
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = -math.inf
        self._fetching = anyio.Lock()

    async def caller_of(self, token: str) -> Caller | None:
        try:
            claims = await self._verified_claims(token)
        except (jwt.PyJWTError, ValueError, TypeError) as error:
            logger.info("A JWT was refused: %s", error)
            return None
        if claims is None:
            return None
        subject = claims["sub"]
        return Caller(id=digest("subject", self._bare_url, subject), name=subject, groups=_groups_in(claims))

    async def _verified_claims(self, token: str) -> dict[str, Any] | None:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in _ALGORITHMS:
            return None
        keys_are_old = anyio.current_time() - self._fetched_at > _KEYS_LAST_SECONDS
        if keys_are_old or self._key_for(header) is None:
            await self._refresh()
        key = self._key_for(header)
        if key is None:
            return None
        return jwt.decode(
            token,
            jwt.PyJWK(key, key.get("alg") or header["alg"]),
            _ALGORITHMS,
            audience=self._audiences,
            issuer=[self._bare_url, f"{self._bare_url}/"],
            leeway=_CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iss", "aud", "sub"]},
        )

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
                    return [key for key in keys if key.get("use", "sig") == "sig"]
        raise LookupError("it publishes no metadata")


def _groups_in(claims: dict[str, Any]) -> frozenset[str]:
    """RFC 9068 names this claim, and some issuers write a single group without a list."""
    groups = claims.get("groups")
    if not isinstance(groups, list):
        groups = [groups]
    return frozenset(group for group in groups if isinstance(group, str))
