"""Finds out whose a token is, for the MCP routes and the console alike."""

import math
import os
from typing import NamedTuple

from skill_mcp_server.config.settings import TOKEN_VARIABLE, Settings
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.permissions.issuer import Issuer, RefusedTokenError
from skill_mcp_server.permissions.tokens import Tokens, hash_of


class Identity(NamedTuple):
    """Is a caller, and what keeps them signed in."""

    caller: Caller
    token_hash: str = ""
    """It is set if the token is one of the operator's, which can be revoked."""
    expires_at: float = math.inf


class Identities:
    """Knows the operator's tokens and the issuer. With neither, the server is open."""

    def __init__(self, settings: Settings, *, public_url: str) -> None:
        self.public_url = public_url
        single_token = os.environ.get(TOKEN_VARIABLE, "").strip()
        self.tokens = Tokens(settings.token_file, single_token) if settings.token_file or single_token else None
        self.issuer = Issuer(settings.oauth_issuer, settings, public_url=public_url) if settings.oauth_issuer else None
        self.is_open = self.tokens is None and self.issuer is None

    async def of(self, token: str) -> Identity:
        """Raises `RefusedTokenError` if the token lets nobody in."""
        token_hash = hash_of(token)
        if self.tokens and (caller := self.tokens.caller_of(token_hash)):
            return Identity(caller, token_hash=token_hash)
        if self.issuer is None:
            raise RefusedTokenError("It is not a known token.")
        claims = await self.issuer.access_claims(token)
        return Identity(self.issuer.caller_in(claims), expires_at=float(claims["exp"]))
