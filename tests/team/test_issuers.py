import base64
import hashlib
import json
import re
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.http_support import bearer, connect, link_in
from tests.support import running, skill_text, write
from tests.team.conftest import token_of

pytestmark = pytest.mark.anyio

KEY = rsa.generate_private_key(65537, 2048)


def signed(issuer, **claims):
    return jwt.encode({"iss": issuer, "sub": "subject", "exp": time.time() + 600} | claims, KEY, "RS256", {"kid": "k"})


@contextmanager
def issuer(claims):
    """Yields the URL of an issuer that signs anyone in at once, but checks the client's secret and PKCE."""
    started = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/authorize"):
                started.update(parse_qsl(urlsplit(self.path).query))
                self.send_response(302)
                self.send_header(
                    "Location", f"{started['redirect_uri']}?{urlencode({'code': 'c', 'state': started['state']})}"
                )
                return self.end_headers()
            key = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "k"}
            endpoints = {"jwks_uri": f"{url}/keys", "authorization_endpoint": f"{url}/authorize", "token_endpoint": url}
            return self.answer({"issuer": url, "keys": [key], **endpoints})

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
            is_client = self.headers["Authorization"] == "Basic " + base64.b64encode(b"console:secret").decode()
            if not is_client or challenge.rstrip("=") != started["code_challenge"]:
                return self.answer({"error": "invalid_grant"})
            return self.answer({"access_token": signed(url, aud=started["audience"], scope=started["scope"], **claims)})

        def answer(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with running(Handler) as url:
        yield url


@pytest.mark.parametrize(
    ("flags", "claims"),
    [
        pytest.param(
            ["--oauth-audience", "1b9d6bcd", "--oauth-scope", "api://1b9d6bcd/use", "--oauth-groups-claim", "roles"],
            {"aud": "1b9d6bcd", "scp": "other use", "tid": "t", "roles": ["hr"]},
            id="Entra ID",
        ),
        pytest.param(
            ["--oauth-audience", "api://default", "--oauth-scope", "use"],
            {"aud": "api://default", "scp": ["openid", "use"], "groups": ["Everyone", "hr"]},
            id="Okta",
        ),
        pytest.param(
            [
                "--oauth-audience",
                "skills",
                "--oauth-scope",
                "use",
                "--oauth-groups-claim",
                "https://example.com/groups",
            ],
            {
                "aud": ["skills", "https://example.com/userinfo"],
                "scope": "openid use",
                "https://example.com/groups": ["hr"],
            },
            id="Auth0",
        ),
        pytest.param(
            ["--oauth-audience", "skills", "--oauth-scope", "use", "--oauth-groups-claim", "realm_access.roles"],
            {"aud": ["skills", "account"], "typ": "Bearer", "scope": "use email", "realm_access": {"roles": ["hr"]}},
            id="Keycloak",
        ),
    ],
)
async def test_tokens_are_accepted_by_audience_and_scope(world, serve, flags, claims):
    world.skill("hr-pay")
    with issuer({}) as issuers_url:
        url = serve("--oauth-issuer", issuers_url, *flags).url
        async with connect(url, token=signed(issuers_url, **claims)) as session:
            await session.ok("load_skill", skill="hr-pay")
        for changes, status in (({"aud": "other"}, 401), ({"scp": "user", "scope": "user"}, 403), ({"typ": "ID"}, 401)):
            response = httpx2.post(f"{url}/mcp", headers=bearer(signed(issuers_url, **claims | changes)))
            assert response.status_code == status
            assert f'scope="{flags[3]}"' in response.headers["www-authenticate"]
        assert httpx2.get(f"{url}/.well-known/oauth-protected-resource/mcp").json()["scopes_supported"] == [flags[3]]


async def test_only_a_verified_address_names_a_caller(world, serve):
    write(world.settings().config, '[access]\nonly = { "hr-*" = ["one@example.com"] }')
    world.skill("hr-pay")
    with issuer({}) as issuers_url:
        url = serve("--oauth-issuer", issuers_url).url
        for verified in (True, False):
            token = signed(issuers_url, aud=url, email="One@example.com", email_verified=verified)
            async with connect(url, token=token) as session:
                assert (await session.call("load_skill", skill="hr-pay")).is_error != verified


@pytest.mark.slow
async def test_in_a_browser_callers_sign_in_upload_and_set_keys_and_an_admin_decides(
    world, serve, browser, echo_api, monkeypatch
):
    site, received = echo_api
    monkeypatch.setenv("SKILL_MCP_OAUTH_CLIENT_SECRET", "secret")
    page, run = browser.page, {"skill": "api", "script": "call.py", "args": [site]}
    world.run("grant", "api", "--host", site, "--skills", world.skills)

    async def sign_in_as(name):
        await page.get_by_label("Your token").fill(token_of(name))
        await browser.click("Sign in")

    with issuer({"email": "one@example.com", "email_verified": True}) as issuers_url:
        url = serve("--oauth-issuer", issuers_url, "--oauth-client-id", "console", "--oauth-scope", "use").url
        async with connect(url, token=token_of("first")) as session:
            await page.goto(url)
            await browser.check("team-entrance")
            await sign_in_as("nobody")
            await browser.sees("That token is not accepted")
            await sign_in_as("first")
            await browser.sees(f"{url}/mcp")
            await browser.check("team-connect")
            await browser.click("Files", role="link")
            await page.set_input_files("#file", write(world.root / "SKILL.md", skill_text("made")))
            await browser.sees("Added SKILL.md")
            await session.fails("save_skill", path="SKILL.md")
            await session.fails("run_skill_script", **run)
            await browser.click("Sign out")

            await sign_in_as("admin")
            await browser.check("team-requests")
            await browser.click("own key")
            await browser.click("Review", role="link")
            await browser.click("Allow and save")
            await browser.sees("Saved made.")
            await session.ok("load_skill", skill="made")
            for name in ("audit", "activity", "permissions", "jobs"):
                await page.goto(f"{url}/console/{name}")
                await browser.check(f"team-{name}")
            await browser.click("Sign out")

        async with connect(url, token=signed(issuers_url, aud=url, scope="use")) as session:
            await page.goto(link_in(await session.fails("run_skill_script", **run)))
            await browser.click("Sign in with your account", role="link")
            await page.get_by_label("API_KEY").fill("their-own-key")
            await browser.click("Save")
            await browser.sees("Saved API_KEY")
            await browser.check("team-keys")
            await session.ok("run_skill_script", **run)
            assert received == ["their-own-key"]

            await page.context.clear_cookies()
            await page.goto(re.search(r"'(http\S+)'", await session.ok("read_workspace_file"))[1])
            await page.set_input_files("#file", write(world.root / "né #1.txt", "dropped"))
            await browser.sees("Added né #1.txt")
            await browser.check("team-upload")
            assert (await session.ok("read_workspace_file", path="né #1.txt")).startswith("dropped")

        assert httpx2.get(f"{url}/console/callback?code=c&state=").status_code == 403
