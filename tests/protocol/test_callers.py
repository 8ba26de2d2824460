"""Tests who a request is taken to be from, and that each request is answered for that caller."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from mcp import Client
from mcp.shared.exceptions import MCPError

from skill_mcp_server.app import App, open_app
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.protocol.http.oauth import Issuer
from skill_mcp_server.protocol.http.tokens import Tokens
from skill_mcp_server.protocol.server import serving
from tests.support import Session, http_server, write


def test_a_token_gives_its_name_and_keeps_its_id_when_it_is_replaced(world):
    file = write(world.root / "tokens", "sales: first-token-of-sales\n")
    tokens = Tokens(file, "")
    before = tokens.caller_of("first-token-of-sales")
    write(file, "sales: the-second-token-of-sales\n")
    assert before.name == "sales"
    assert tokens.caller_of("the-second-token-of-sales") == before


@pytest.mark.parametrize(
    ("claim", "groups"), [(["sales", 7, "staff"], {"sales", "staff"}), ("sales", {"sales"}), (None, set())]
)
async def test_a_jwt_gives_its_subject_and_groups(claim, groups):
    key = ec.generate_private_key(ec.SECP256R1())
    public_key = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True)
    with http_server(lambda _: (200, json.dumps({"jwks_uri": url, "keys": [public_key]}).encode())) as url:
        claims = {"iss": url, "aud": "http://here", "sub": "one", "exp": time.time() + 60, "groups": claim}
        caller = await Issuer(url, public_url="http://here").caller_of(jwt.encode(claims, key, "ES256"))
    assert (caller.name, caller.groups) == ("one", groups)


@pytest.mark.parametrize(("groups", "sees_it"), [({"staff"}, True), (set(), False)])
async def test_every_list_read_and_call_goes_by_the_callers_skills(world, monkeypatch, groups, sees_it):
    def skills_for(app, caller):
        return app.catalog.snapshot if "staff" in caller.groups else Snapshot()

    monkeypatch.setattr(App, "skills_for", skills_for)
    world.skill("payroll")
    caller = Caller(id="one", name="one", groups=frozenset(groups))
    async with (
        open_app(world.settings()) as app,
        serving(app, caller_of=lambda context: caller) as server,
        Client(server) as client,
    ):
        session = Session(client)
        try:
            resource = (await client.read_resource("skill://payroll/SKILL.md")).contents
        except MCPError:
            resource = None
        seen = {
            "tools": "skill_payroll" in await session.tools(),
            "prompts": bool((await client.list_prompts()).prompts),
            "resources": bool((await client.list_resources()).resources),
            "resource": bool(resource),
            "search": "- payroll:" in await session.ok("search_skills", query="payroll"),
            "load": not (await session.call("load_skill", skill="payroll")).is_error,
        }
    assert seen == dict.fromkeys(seen, sees_it)
