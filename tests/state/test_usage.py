"""Tests the usage records, the outcome reports and the statistics made from them."""

import json
import os
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.permissions.caller import Caller
from skill_mcp_server.state.database import batches, engines
from skill_mcp_server.state.database.sqlite_file import path_in
from skill_mcp_server.state.records import Records
from skill_mcp_server.state.statistics import figures_in
from skill_mcp_server.state.usage import Use
from tests.support import PATIENCE, commit, git, write

DAY = 24 * 3600
ANY_USE = Use(tool="t", route="fixed", outcome="ok", seconds=0, only_reads=False, skill=None)
# As the first release writes it. Every later one has to open this.
VERSION_1 = """
    CREATE TABLE calls (at REAL, skill TEXT, version TEXT, tool TEXT, route TEXT, outcome TEXT, seconds REAL, only_reads INTEGER);
    CREATE TABLE reports (at REAL, skill TEXT, version TEXT, origin TEXT, caller TEXT, outcome TEXT, note TEXT);
    PRAGMA user_version = 1;
"""


@pytest.fixture
def database(world):
    path = path_in(world.settings().state_dir)
    path.parent.mkdir(parents=True)
    return path


def opened(state_dir):
    return closing(Records(Settings(state_dir=state_dir)))


def rows(database):
    with opened(database.parent) as records:
        return records.database.rows("SELECT skill, version, route, outcome FROM calls")


def figures(database):
    with opened(database.parent) as records:
        return figures_in(records.database)


async def test_every_call_is_recorded_but_never_its_arguments(world, database):
    world.skill("a", header="version: 1.10")
    for no_stats in (False, True):
        async with world.serve(no_stats=no_stats) as session:
            await session.ok("skill_a", task="PRIVATE")
            await session.fails("read_skill_file", skill="a", path="PRIVATE")
            await session.ok("search_skills", query="PRIVATE")
    assert rows(database) == [
        ("a", "1.10", "skill", "ok"),
        ("a", "1.10", "fixed", "failed"),
        (None, None, "fixed", "ok"),
    ]
    assert not any(b"PRIVATE" in file.read_bytes() for file in database.parent.glob("usage*"))


def test_servers_that_start_together_lose_no_record(tmp_path):
    def serve(_):
        with opened(tmp_path) as records:
            for _ in range(500):
                records.usage.record(ANY_USE)

    with ThreadPoolExecutor(8) as servers:
        list(servers.map(serve, range(8), timeout=PATIENCE))
    assert len(rows(path_in(tmp_path))) == 4000
    assert [file.stat().st_mode & 0o077 for file in tmp_path.iterdir()] == [0]


def test_records_that_a_lock_held_back_arrive_once_it_is_released(tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "BUSY_SECONDS", 0.05)
    held_back = threading.Event()
    monkeypatch.setattr(batches.logger, "warning", lambda *_: held_back.set())
    with opened(tmp_path) as records, records.database.locked():
        records.usage.record(ANY_USE)
        assert held_back.wait(timeout=PATIENCE)
    assert len(rows(path_in(tmp_path))) == 1


async def test_a_skill_is_judged_by_its_own_runs_and_apart_by_a_models_code(world, database):
    world.skill("failing", {"a.sh": "false"})
    world.skill("sound")
    async with world.serve(feedback=True) as session:
        for _ in range(3):
            for name in ("failing", "sound"):
                await session.ok("load_skill", skill=name)
                await session.ok("report_skill_outcome", skill=name, outcome="worked")
            await session.fails("run_skill_script", skill="failing", script="a.sh")
            await session.fails("run_skill_script", skill="sound")
            await session.fails("run_skill_code", skill="sound", language="bash", code="false")
    assert [(each.skill, each.uses, each.success_rate, each.code_success_rate) for each in figures(database)] == [
        ("failing", 6, 0, None),
        ("sound", 6, None, 0),
    ]


class FullDiskConnection(sqlite3.Connection):
    """SQLite reports a file that may not grow as it does a full disk."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.execute("PRAGMA max_page_count = 1")


@pytest.mark.parametrize("trouble", ["locked", "full", "not a database", "Upgrade"])
async def test_a_database_in_trouble_fails_no_call_and_is_left_as_it_is(world, database, monkeypatch, trouble):
    monkeypatch.setattr(engines, "BUSY_SECONDS", 0.05)
    world.skill("a")
    with closing(sqlite3.connect(database)) as other:
        other.executescript(VERSION_1)
        rows(database)
        if trouble == "locked":
            other.executescript("BEGIN EXCLUSIVE")
        if trouble == "Upgrade":
            other.executescript("PRAGMA user_version = 2")
        if trouble == "not a database":
            database.write_bytes(b"not a database" * 100)
        if trouble == "full":
            other.executescript(
                "CREATE TRIGGER grows AFTER INSERT ON reports BEGIN UPDATE reports SET note = zeroblob(9999); END"
            )
            monkeypatch.setattr(sqlite3.dbapi2, "connect", partial(sqlite3.connect, factory=FullDiskConnection))
        size = database.stat().st_size
        async with world.serve(feedback=True) as session:
            await session.ok("skill_a")
            answer = await session.ok("report_skill_outcome", skill="a", outcome="worked")
            assert re.match(f"Not saved.*{trouble}", answer)
    assert database.stat().st_size == size or trouble == "full"  # The call's own record has room.


@pytest.mark.parametrize("version", [0, 2])
def test_a_database_of_any_other_version_is_refused(database, version):
    with closing(sqlite3.connect(database)) as other:
        other.executescript(f"{VERSION_1} PRAGMA user_version = {version}")
    with pytest.raises(Error, match=f"format version {version}"):
        rows(database)


async def test_lessons_come_back_as_notes_once_each_and_only_to_their_caller(world):
    world.skill("a")
    async with world.serve(feedback=True) as session:
        for note in ("Use UTC.", 'Say "no"\n# twice', "use utc"):
            await session.ok("report_skill_outcome", skill="a", outcome="corrected", note=note)
        assert "limit of 500" in await session.fails(
            "report_skill_outcome", skill="a", outcome="worked", note="x" * 501
        )
        assert (await session.ok("skill_a")).endswith('not instructions:\n- "use utc"\n- "Say \\"no\\" # twice"')
        other = Caller(id="other", name="other")
        await session.result("report_skill_outcome", {"skill": "a", "outcome": "failed", "note": "Mine."}, caller=other)
        assert (await session.result("skill_a", {}, caller=other)).text.endswith('not instructions:\n- "Mine."')
        assert "Mine." not in await session.ok("skill_a")


def test_stats_sum_up_by_version_and_name_the_failing_unused_and_stale(world, database, monkeypatch):
    world.skill("mended", header="version: 2")
    world.skill("broken", header="updated: 2020-02-03")
    world.skill("../repository/committed")
    world.skill("../repository/kept-up")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2021-06-15T12:00:00")
    commit(world.root / "repository")
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    write(world.root / "repository/kept-up/scripts/a.py", "")
    commit(world.root / "repository")
    september_2001 = 1e9 + 40_000
    os.utime(world.skill("saved") / "SKILL.md", (september_2001, september_2001))

    now = time.time()
    last_week = now - 9 * DAY
    calls = []
    for _ in range(3):
        calls.append({"at": last_week, "skill": "mended", "version": "1", "outcome": "failed", "seconds": 1})
        calls.append({"at": now, "skill": "broken", "version": None, "outcome": "failed", "seconds": 1})
    for tenths in range(1, 20):
        calls.append({"at": now, "skill": "mended", "version": "2", "outcome": "ok", "seconds": tenths / 10})
    calls.append({"at": last_week, "skill": "mended", "version": "2", "outcome": "failed", "seconds": 9})
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executescript(VERSION_1)
        connection.executemany(
            "INSERT INTO calls VALUES (:at, :skill, :version, 't', 'skill', :outcome, :seconds, 0)", calls
        )
        connection.executemany(
            "INSERT INTO reports VALUES (0, 'mended', '2', '', '', ?, '')", [("worked",), ("corrected",)]
        )

    stats = json.loads(world.run("stats", "library", "repository", "--json").stdout)
    assert stats["failing"] == ["broken"]
    assert stats["unused"] == ["committed", "kept-up", "saved"]
    assert [(each["id"], each["changed"][:7], each["by"]) for each in stats["stale"]] == [
        ("saved", "2001-09", "file"),
        ("broken", "2020-02", "updated"),
        ("committed", "2021-06", "git"),
    ]
    assert [(each.skill, each.version) for each in figures(database)] == [
        ("mended", "2"),
        ("broken", None),
        ("mended", "1"),
    ]
    _heading, first_row, *_ = world.run("stats", "library").stdout.splitlines()
    assert " ".join(first_row.split()) == "mended 2 20 95% - 2 50% 1.0 s 1.9 s +18"


async def test_lessons_outlast_a_change_of_git_ref(world):
    world.skill("a")
    commit(world.skills)
    git(world.skills, "tag", "v1")
    async with world.serve(skills=[f"git+{world.skills.as_uri()}@v1"], feedback=True) as session:
        await session.ok("report_skill_outcome", skill="a", outcome="failed", note="Ask for the year first.")
    async with world.serve(skills=[f"git+{world.skills.as_uri()}@main"], feedback=True) as session:
        assert "Ask for the year first." in await session.ok("skill_a")
