"""Tests that what the server keeps in and for a workspace is bounded, and is found again."""

import os
import subprocess

from skill_mcp_server.core import limits
from skill_mcp_server.core.names import digest
from skill_mcp_server.permissions.caller import LOCAL_USER, Caller
from skill_mcp_server.state.workspaces import Workspace
from tests.support import commit, git, write

REMOTE = Caller(id="someone", name="someone", make_link=lambda path, upload=False: "link")


def test_the_oldest_saved_output_goes_and_the_users_own_files_stay(world, monkeypatch):
    monkeypatch.setattr(limits, "SAVED_OUTPUT_BYTES", 25)
    workspace = Workspace.of(LOCAL_USER, world.settings())
    theirs = write(world.workspace / "run-output/notes.txt", "x" * 100)
    saved = []
    for age in range(4):
        saved.append(workspace.save_output(b"x" * 10, suffix=".txt"))
        os.utime(saved[-1], (age, age))
    assert set(theirs.parent.iterdir()) == {theirs, *saved[-2:]}


def test_an_upload_that_a_killed_server_left_is_cleared_away(world):
    workspace = Workspace.of(REMOTE, world.settings())
    names = [f".{'a' * 16}.part", f"in/.skill-mcp-server-{'a' * 16}.part", "film.part"]
    for name in names:
        os.utime(write(workspace.root / name, "12345"), (1, 1))
    write(workspace.root / f".skill-mcp-server-{'b' * 16}.part", "arriving")
    assert workspace.used() == len("12345arriving")
    assert [(workspace.root / name).exists() for name in names] == [False, False, True]


async def test_a_very_deep_folder_locks_nobody_out(world):
    dig = "import os\nfor _ in range({}):\n    os.mkdir('d'); os.chdir('d')\nopen('found', 'w').close()"
    world.skill("a")
    root = Workspace.of(REMOTE, world.settings()).root
    try:
        async with world.serve() as session:

            async def ok(tool, **arguments):
                result = await session.result(tool, arguments, caller=REMOTE)
                assert result.ok, result.text
                return result.text

            assert "d/found" in await ok("run_skill_code", skill="a", language="python", code=dig.format(1100))
            await ok("write_workspace_file", path="d/" * 1100 + "new", content="x")
            await ok("write_workspace_file", path="e/e", content="x")
            text = await ok("run_skill_code", skill="a", language="python", code=dig.format(2500), cwd="e")
            assert "may be incomplete" in text
            assert "incomplete" not in await ok("run_skill_code", skill="a", language="bash", code="rm -r d e")
    finally:
        subprocess.run(["rm", "-rf", root], check=True)  # pytest's own clean-up cannot go so deep.


def test_a_skills_home_outlasts_a_change_of_ref_and_an_upgrade(world):
    world.skill("a")
    commit(world.skills)
    git(world.skills, "tag", "v1")
    git(world.skills, "tag", "v2")
    first, second = (world.scan(f"git+{world.skills.as_uri()}@{ref}").skills["a"] for ref in ("v1", "v2"))
    as_released = world.settings().state_dir / "homes/v1" / digest(str(world.workspace)) / digest(first.origin)
    write(as_released / "home/login", "saved")
    workspace = Workspace.of(LOCAL_USER, world.settings())
    for skill in (first, second):
        assert (workspace.private_folder(skill) / "home/login").read_text() == "saved"


async def test_a_large_workspace_that_a_run_has_filled_refuses_the_next(world, monkeypatch):
    monkeypatch.setattr(limits, "WORKSPACE_BYTES", 1000)
    world.skill("a", {"fill.sh": "head -c 2000 /dev/zero > full"})
    for number in range(300):
        write(Workspace.of(REMOTE, world.settings()).root / str(number), "")
    async with world.serve() as session:
        results = [await session.result("run_skill_script", {"skill": "a", "script": "fill.sh"}, REMOTE) for _ in "12"]
    assert results[0].ok
    assert "over its limit" in results[1].text
