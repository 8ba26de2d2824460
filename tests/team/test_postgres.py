import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from skill_mcp_server.state.database import engines
from skill_mcp_server.state.records import Records
from tests.http_support import behind_nginx, connect
from tests.state.test_usage import VERSION_1
from tests.support import REPOSITORY
from tests.team.conftest import console, token_of

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_replicas_agree_and_lose_nothing_when_one_dies_or_the_database_restarts(world, serve, postgres, echo_api):
    site, received = echo_api
    replicas = [serve("--database", postgres.url, "--feedback") for _ in range(2)]
    run = {"skill": "api", "script": "call.py", "args": [site]}

    def approve(client, **fields):
        [request] = client.get("status").json()["waiting"]
        assert client.post(f"requests/{request}", data=fields).status_code == 303

    with behind_nginx(world, replicas) as url, console(url, "admin") as admin, console(url, "first") as first:
        async with connect(url, token=token_of("first")) as session:
            await session.fails("run_skill_script", **run)
            with console(replicas[1].url, "admin") as on_the_other:
                approve(on_the_other, decision="personal")
            first.post("keys", data={"skill": "api", "name": "API_KEY", "value": "own-key"})
            await session.ok("report_skill_outcome", skill="api", outcome="worked", note="Nul\0 is no text.")
            await session.fails("run_skill_script", **run)
            approve(admin, decision="always")
            replicas[0].kill()
            replicas[0].wait()
            await session.ok("run_skill_script", **run)

            postgres.crash()
            del received[:]
            await session.ok("read_skill_file", skill="api", path="call.py")
            await session.ok("load_skill", skill="api")
            assert "database cannot be used" in await session.fails("run_skill_script", **run)
            assert (admin.get("requests").status_code, received) == (503, [])

            postgres.start()
            await session.ok("run_skill_script", **run)
            assert "is no text." in await session.ok("load_skill", skill="api")
            assert received == ["own-key"]
            assert "read_skill_file" in admin.get("audit").text
            assert "is no text." in admin.get("activity").text

    events = json.loads(world.run("audit", "--json", "--database", postgres.url).stdout)["events"]
    assert {(each["caller"], each["event"]) for each in events} >= {("admin", "grant"), ("first", "key")}
    assert [each["tool"] for each in events].count("read_skill_file") == 1
    assert not (world.settings().state_dir / "usage.sqlite3").exists()


async def test_while_the_database_is_down_no_key_is_swapped_and_a_grant_can_be_revoked(
    world, serve, postgres, echo_api, monkeypatch
):
    site, received = echo_api
    url = serve("--database", postgres.url, "--allow-net", "api").url
    run = {"skill": "api", "script": "call.py", "args": [site]}
    async with connect(url, token=token_of("first")) as session:
        await session.fails("run_skill_script", **run)
    with console(url, "admin") as admin:
        [request] = admin.get("status").json()["waiting"]
        admin.post(f"requests/{request}", data={"decision": "personal"})
    monkeypatch.setenv("API_KEY", "the-operators")
    url = serve("--database", postgres.url, "--allow-net", "api", "--allow-env", "API_KEY").url
    world.run("grant", "api", "--host", "api.invalid", "--skills", world.skills)
    async with connect(url, token=token_of("first")) as session:
        await session.fails("run_skill_script", **run)
        postgres.crash()
        await session.fails("run_skill_script", **run)
    assert received == []

    revoking = world.run("grant", "api", "--revoke", "--database", postgres.url, status=1)
    assert "revoked in the config file" in revoking.stderr
    assert "api.invalid" not in world.settings().config.read_text()


def test_a_released_usage_file_opens_whole_and_is_imported_once(world, postgres):
    file = world.settings().state_dir / "usage.sqlite3"
    file.parent.mkdir(parents=True)
    with closing(sqlite3.connect(file)) as old, old:
        old.executescript(VERSION_1)
        for outcome in ("ok", "ok", "failed"):
            old.execute("INSERT INTO calls VALUES (1700000000.123456, 'a', '1', 't', 'skill', ?, 0.5, 0)", [outcome])
        old.execute("INSERT INTO reports VALUES (1700000001, 'a', '1', 'o', 'c', 'corrected', 'A note.')")

    def stats(*flags):
        done = world.run("stats", world.skills, "--json", *flags)
        return json.loads(done.stdout)["skills"], done.stderr

    imported, said = stats("--database", postgres.url, "--import", file)
    assert said == "Imported 4 records.\n"
    assert [(each["uses"], each["failed"], each["reports"]) for each in imported] == [(3, 1, 1)]
    assert stats("--database", postgres.url, "--import", file) == (imported, "Imported 0 records.\n")
    assert stats() == (imported, "")


def test_servers_that_start_together_migrate_once(world, postgres):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: world.run("audit", "--database", postgres.url), range(3)))
    with closing(Records(world.settings(database=postgres.url))) as records:
        assert len(records.database.rows("SELECT * FROM turns")) == 1


def test_a_password_is_never_shown(world, postgres):
    for url, status in ((postgres.url.replace("skills@", "a:PRIVATE@"), 1), ("mysql://a:PRIVATE@127.0.0.1/b", 2)):
        assert "PRIVATE" not in world.run("audit", "--database", url, status=status).stderr


def test_the_known_revision_is_the_newest():
    files = (REPOSITORY / "skill_mcp_server/state/database/migrations/versions").glob("*.py")
    assert max(file.name for file in files).startswith(engines.REVISION)
