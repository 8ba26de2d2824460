"""JWTs, checked against the keys that their issuer publishes now."""

import logging
import math
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2
import jwt

from skill_mcp_server.core.names import digest

logger = logging.getLogger(__name__)

# With a shared-secret algorithm, anyone who has the public key could sign.
_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
_KEYS_LAST_SECONDS = 300
_BETWEEN_FETCHES_SECONDS = 1
_CLOCK_SKEW_SECONDS = 5


class Issuer:
    def __init__(self, url: str, *, public_url: str) -> None:
        self.url = url
        self._audiences = [public_url + path for path in ("", "/", "/mcp", "/mcp/", "/sse")]
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = -math.inf
        self._fetching = anyio.Lock()

    async def caller_of(self, token: str) -> str | None:
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in _ALGORITHMS:
                return None
            if not self._candidates(header) or anyio.current_time() - self._fetched_at > _KEYS_LAST_SECONDS:
                await self._refresh()
            for key in self._candidates(header)[:1]:
                claims = jwt.decode(
                    token,
                    jwt.PyJWK(key, key.get("alg") or header["alg"]),
                    _ALGORITHMS,
                    audience=self._audiences,
                    issuer=[self.url.rstrip("/"), self.url.rstrip("/") + "/"],
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "iss", "aud", "sub"]},
                )
                return digest("subject", self.url.rstrip("/"), claims["sub"])
        except (jwt.PyJWTError, ValueError, TypeError) as error:
            logger.info("A JWT was refused: %s", error)
        return None

    def _candidates(self, header: dict[str, Any]) -> list[dict[str, Any]]:
        return [key for key in self._keys if header.get("kid", key.get("kid")) == key.get("kid")]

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
        issuer = urlsplit(self.url.rstrip("/"))
        places = (
            f"{issuer.geturl()}/.well-known/openid-configuration",
            f"{issuer.scheme}://{issuer.netloc}/.well-known/oauth-authorization-server{issuer.path}",
        )
        async with httpx2.AsyncClient(timeout=10) as client:
            for place in places:
                if (response := await client.get(place)).is_success:
                    keys = (await client.get(response.json()["jwks_uri"])).raise_for_status().json()["keys"]
                    return [key for key in keys if key.get("use", "sig") == "sig"]
        raise LookupError("it publishes no metadata")
