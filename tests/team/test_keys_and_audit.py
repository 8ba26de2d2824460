import html
import json
import re

import httpx2
import pytest

from skill_mcp_server.permissions.rights import Host, ReadFolder, Variable
from skill_mcp_server.state.audit import refused_in_brief
from tests.http_support import bearer, connect
from tests.support import write
from tests.team.conftest import console, token_of

pytestmark = pytest.mark.anyio


async def test_each_caller_reaches_the_api_with_their_own_key(world, serve, echo_api, monkeypatch):
    site, received = echo_api
    monkeypatch.setenv("API_KEY", "the-servers-own")
    world.run("grant", "api", "--personal-env", "API_KEY", "--host", site, "--skills", world.skills)
    server = serve("--allow-env", "API_KEY")
    run = {"skill": "api", "script": "call.py", "args": [site]}
    for name in ("first", "second"):
        async with connect(server.url, token=token_of(name)) as session:
            assert f"approve: {server.url}/console/keys" in await session.fails("run_skill_script", **run)
            with console(server.url, name) as client:
                client.post("keys", data={"skill": "api", "name": "API_KEY", "value": f" key-of-{name}\n"})
                assert "key-of" not in client.get("keys").text
            assert await session.ok("run_skill_script", **run) == f"exit code: 0\nHello, {'*' * len(f'key-of-{name}')}"
            # A key is masked only for its owner, so that nobody can blank a word for others, or test for a key.
            await session.ok("write_workspace_file", path="a", content="key-of-first")
            assert ("key-of-first" in await session.ok("read_workspace_file", path="a")) == (name == "second")
    settings = world.settings()
    write(settings.config, "[broken")
    async with connect(server.url, token=token_of("admin")) as session:
        assert "/console/keys" in await session.fails("run_skill_script", **run)
    with console(server.url, "admin") as client:
        assert "It lacks their own API_KEY." in client.get("audit").text
    assert received == ["key-of-first", "key-of-second"]
    stored = b"".join(file.read_bytes() for file in settings.state_dir.glob("usage*"))
    assert b"key-of" not in stored + "".join(server.log).encode()


async def test_only_an_admin_changes_a_key_that_the_team_shares(world, serve, echo_api):
    site, received = echo_api
    world.run("grant", "api", "--host", site, "--skills", world.skills)
    server = serve()
    run = {"skill": "api", "script": "call.py", "args": [site]}
    async with connect(server.url, token=token_of("second")) as session:
        await session.fails("run_skill_script", **run)
        with console(server.url, "admin") as admin, console(server.url, "second") as other:
            [request] = admin.get("status").json()["waiting"]
            admin.post(f"requests/{request}", data={"decision": "always", "value-API_KEY": "the-old-key"})
            form = html.unescape(re.search(r'permissions/key[^"]+', admin.get("permissions").text)[0])
            admin.post(form, data={"value": "the-new-key"})
            assert other.post(form, data={"value": "not-theirs"}).status_code == 403
            assert "the-new-key" not in admin.get("permissions").text + admin.get("audit").text
        await session.ok("run_skill_script", **run)
    assert received == ["the-new-key"]


async def test_the_audit_log_says_who_did_what_but_holds_no_argument(world, serve, echo_api):
    site, _received = echo_api
    world.skill("hr-pay")
    world.skill("a", {"scripts/a.sh": "true"}, header="version: 1.2")
    server = serve()
    httpx2.post(f"{server.url}/mcp", headers=bearer("PRIVATE"))
    async with connect(server.url, token=token_of("second")) as session:
        await session.ok("run_skill_script", skill="a", script="A.SH", args=["PRIVATE"])
        await session.fails("run_skill_script", skill="a", script="PRIVATE")
        await session.fails("load_skill", skill="hr-pay")
        text = await session.fails("run_skill_script", skill="api", script="call.py", args=[site])
        assert "waits for the server's operator" in text
        assert "grant" not in text
    with console(server.url, "second") as client:
        assert client.get("audit").status_code == 403
    with console(server.url, "admin") as client:
        [request] = client.get("status").json()["waiting"]
        client.post(f"requests/{request}", data={"decision": "always", "value-API_KEY": "PRIVATE"})
        assert "scripts/a.sh" in client.get("audit").text
    assert "api holds: " in world.run("grant").stdout
    assert "holds: nothing" in world.run("grant", "api", "--revoke", "--skills", world.skills).stdout

    output = world.run("audit", "--json", "--since", "1h").stdout
    assert "PRIVATE" not in output
    events = json.loads(output)["events"]
    assert [tuple(each[key] for key in ("caller", "event", "skill", "script", "outcome")) for each in events] == [
        ("anonymous", "refusal", "", "", "refused"),
        ("second", "call", "a", "scripts/a.sh", "ok"),
        ("second", "call", "a", "", "failed"),
        ("second", "refusal", "hr-pay", "", "refused"),
        ("second", "refusal", "api", "call.py", "refused"),
        ("second", "sign-in", "", "", "ok"),
        ("second", "refusal", "", "", "refused"),
        ("admin", "sign-in", "", "", "ok"),
        ("admin", "grant", "api", "", "always"),
        ("local", "grant", "api", "", "revoked"),
    ]
    assert "second  call  run_skill_script  a@1.2" in world.run("audit", "--caller", "second", "--skill", "a").stdout
    assert not world.run("audit", "--since", "2999-01-01").stdout
    assert any("by second: ok" in line for line in server.log)


def test_tokens_are_made_listed_and_revoked_and_a_sign_in_ends_with_its_token(world, serve):
    url, file = serve().url, world.root / "tokens"
    token = world.run("token", "add", "third", "--token-file", file).stdout.splitlines()[-1]
    assert token not in file.read_text()
    assert "There is no file" in world.run("token", "list", "--token-file", "mistyped", status=1).stderr
    assert "has a token already" in world.run("token", "add", "third", "--token-file", file, status=1).stderr
    assert world.run("token", "list", "--token-file", file).stdout.endswith("second  (stored as plain text)\nthird\n")

    def status(token):
        return httpx2.get(f"{url}/files/a", headers=bearer(token)).status_code

    stored = file.read_text().split()[-1]
    assert [status(each) for each in (token, stored, stored.removeprefix("sha256:"))] == [404, 401, 401]
    with console(url, "first") as client:
        for name in ("third", "first"):
            world.run("token", "revoke", name, "--token-file", file)
        assert client.get("files").status_code == 403
    assert [status(each) for each in (token, token_of("first"), token_of("second"))] == [401, 401, 404]

    write(file, f"{stored}\n")
    assert status(stored.removeprefix("sha256:")) == 401


def test_a_refusal_names_no_host_or_folder():
    assert refused_in_brief([Host("key.example.com"), ReadFolder("/a"), Variable("KEY")]) == "host, read, env KEY"


def test_another_site_cannot_post_to_the_console(serve):
    url = serve().url
    with console(url, "admin") as client:
        for origin in ("http://127.0.0.1:1", "https://example.org", "null"):
            assert client.post("library/updates", headers={"Origin": origin}).status_code == 403
