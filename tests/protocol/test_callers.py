"""Tests who a request is taken to be from."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.permissions.identities import Identities
from skill_mcp_server.permissions.tokens import Tokens, hash_of
from tests.support import http_server, write


def test_a_token_gives_its_name_and_keeps_its_id_when_it_is_replaced(world):
    file = write(world.root / "tokens", "sales: first-token-of-sales\n")
    tokens = Tokens(file, "")
    before = tokens.caller_of(hash_of("first-token-of-sales"))
    write(file, "sales: the-second-token-of-sales\n")
    assert before.name == "sales"
    assert tokens.caller_of(hash_of("the-second-token-of-sales")) == before


@pytest.mark.parametrize(
    ("claim", "groups"), [(["sales", 7, "staff"], {"sales", "staff"}), ("sales", {"sales"}), (None, set())]
)
async def test_a_jwt_gives_its_subject_and_groups(claim, groups):
    key = ec.generate_private_key(ec.SECP256R1())
    public_key = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
    with http_server(lambda _: (200, json.dumps({"jwks_uri": url, "keys": [public_key]}).encode())) as url:
        claims = {"iss": url, "aud": "http://here", "sub": "one", "exp": time.time() + 60, "groups": claim}
        identities = Identities(Settings(oauth_issuer=url), public_url="http://here")
        caller = (await identities.of(jwt.encode(claims, key, "ES256"))).caller
    assert (caller.name, caller.known_as) == ("one", {"one", *groups})
