"""Tests that a server which starts on a full disk works once there is room. The disk is a small tmpfs of its own."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.support import COMMAND, PATIENCE, Session, commit, need, pack, skill_text, unavailable, write

ON_A_FULL_DISK = """
    set -e
    mount -t tmpfs -o size=16m tmpfs disk
    cat /dev/zero > disk/filler 2> /dev/null || true
    echo $$ > pid
    "$@"
    cp -r disk/state state
"""


async def test_sources_runs_and_records_recover_without_a_restart(world):
    unshare = [need("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], timeout=PATIENCE).returncode:
        unavailable("there are no user namespaces here")
    world.skill("from-git")
    commit(world.skills)
    archive = pack(world.root / "a.zip", {"SKILL.md": skill_text("from-zip")})
    plain = write(world.root / "plain/SKILL.md", skill_text("plain")).parent
    write(plain / "a.py", "print('ran')")
    disk = world.root / "disk"
    disk.mkdir()
    # Python would look for another place for temporary files, and on a real machine that is full too.
    write(
        world.root / "site/sitecustomize.py", f"import tempfile; tempfile._candidate_tempdir_list = lambda: ['{disk}']"
    )

    serve = [COMMAND, "serve", f"git+{world.skills.as_uri()}", str(archive), str(plain), "--watch=off", "--refresh=0"]
    serve += [f"--cache-dir={disk}/cache", f"--state-dir={disk}/state", "--no-ask"]
    server = StdioServerParameters(
        command=unshare[0],
        args=[*unshare[1:], "sh", "-c", ON_A_FULL_DISK, "sh", *serve],
        env={**os.environ, "PYTHONPATH": str(world.root / "site")},
    )
    notify, notifications = anyio.create_memory_object_stream(100)
    with notify, notifications, open(world.root / "log", "w") as log:
        async with Client(stdio_client(server, errlog=log), mode="legacy", message_handler=notify.send) as client:
            session = Session(client)
            awaited = {"skill_from-git", "skill_from-zip", "run_skill_code"}
            assert not awaited & (await session.tools()).keys()
            assert "the disk is full" in await session.fails("run_skill_script", skill="plain", script="a.py")

            Path(f"/proc/{(world.root / 'pid').read_text().strip()}/root{disk}/filler").unlink()
            with anyio.fail_after(PATIENCE):
                async for _notification in notifications:
                    if awaited <= (await session.tools()).keys():
                        break
            assert await session.ok("run_skill_script", skill="plain", script="a.py") == "exit code: 0\nran"

    with closing(sqlite3.connect(world.root / "state/usage.sqlite3")) as records:
        assert records.execute("SELECT outcome FROM calls ORDER BY at").fetchall() == [("failed",), ("ok",)]
    assert (world.root / "log").read_text().count("Free some disk space") == 2
