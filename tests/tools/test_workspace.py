from functools import partial

import anyio

from skill_mcp_server.config.settings import default_config
from tests.support import write


async def test_the_workspace_is_made_on_first_use_and_keeps_what_is_written(world):
    async with world.serve() as session:
        await session.tools()
        assert not world.workspace.exists()
        await session.ok("write_workspace_file", path="in/a.txt", content="é\r\nb")
        await session.ok("write_workspace_file", path="b.bin", content="AAEC/w==", encoding="base64")
        assert await session.ok("read_workspace_file", path=str(world.workspace / "in/a.txt")) == "é\r\nb"
        assert "- b.bin (4 B)\n- in/\n\nThe user can upload" in await session.ok("read_workspace_file")
        assert "not valid base64" in await session.fails(
            "write_workspace_file", path="b.bin", content="!", encoding="base64"
        )
        assert "Nearest: a.txt" in await session.fails("read_workspace_file", path="in/a.tx")
    assert (world.workspace / "b.bin").read_bytes() == b"\0\1\2\xff"


async def test_a_chats_attachment_and_a_runs_result_lead_to_the_files_page(world):
    world.skill("a")
    async with world.serve() as session:
        link = session.console.link_to("files")
        for path in ("form.pdf", "/mnt/user-data/uploads/form.pdf"):
            assert f"until the user uploads it at {link}" in await session.fails("read_workspace_file", path=path)
        assert link in await session.shell("a", "echo done > result.txt")
        assert link not in await session.shell("a", "echo done")


async def test_replace_edits_one_place_and_keeps_the_files_form(world):
    file = write(world.workspace / "a.txt", "é one\r\ntwo two\r\n".encode("cp1252"))
    async with world.serve() as session:
        assert "found 2 times" in await session.fails("write_workspace_file", path="a.txt", content="x", replace="two")
        assert "found 0 times" in await session.fails(
            "write_workspace_file", path="a.txt", content="x", replace="three"
        )
        assert "is empty" in await session.fails("write_workspace_file", path="a.txt", content="x", replace="")
        await session.ok("write_workspace_file", path="a.txt", content="1\nü", replace="one\ntwo")
    assert file.read_bytes() == "é 1\r\nü two\r\n".encode("cp1252")


async def test_no_path_or_link_leads_out(world):
    secret = write(world.home / "secret", "private")
    world.skill(
        "a", {"link.sh": f"ln -s {secret} file; ln -s {world.home} folder; ln -s {world.home} run-output; seq 100000"}
    )
    async with world.serve() as session:
        assert "could not be saved" in await session.ok("run_skill_script", skill="a", script="link.sh")
        for path in ("../secret", str(secret), "~/secret", "file", "folder/secret", "folder/new"):
            assert "outside the workspace" in await session.fails("read_workspace_file", path=path)
            assert "outside the workspace" in await session.fails("write_workspace_file", path=path, content="x")
    assert secret.read_text() == "private"
    assert not list(world.home.glob("*.txt"))


async def test_a_granted_folder_opens_all_but_what_steers_other_programs(world):
    write(default_config(), "")
    write(world.root / "project/.git/HEAD", "")
    world.skill("a", {".env": "K=1"})
    async with world.serve(allow_write=[world.root]) as session:
        await session.ok("write_workspace_file", path=str(world.root / "project/a.txt"), content="x")
        assert await session.ok("read_workspace_file", path=str(world.root / "project/a.txt")) == "x"
        for path in (default_config(), world.skills / "a/.env"):
            assert "never opened" in await session.fails("read_workspace_file", path=str(path))
        for path in (
            "project/.git/hooks/pre-commit",
            "project/.mcp.json",
            "new/.cursor/mcp.json",
            "library/a/SKILL.md",
        ):
            assert "Ask the user" in await session.fails(
                "write_workspace_file", path=str(world.root / path), content="x"
            )


async def test_a_secret_is_masked_from_any_offset(world, monkeypatch):
    monkeypatch.setenv("KEY", "s3cr3t-value")
    write(world.workspace / "a.txt", "key: s3cr3t-value.")
    async with world.serve(allow_env=["KEY"]) as session:
        assert await session.ok("read_workspace_file", path="a.txt", offset=8) == "*********."


async def test_a_source_in_the_workspace_is_closed_as_a_file_and_as_a_link(world):
    poem = write(world.workspace / "p.yaml", "name: p\ndescription: d\nprompt: x")
    (world.workspace / "linked").symlink_to(world.skill("a").parent)
    async with world.serve(skills=[str(poem), str(world.workspace / "linked")]) as session:
        assert "Ask the user" in await session.fails("write_workspace_file", path="p.yaml", content="x")
        text = await session.ok("run_skill_code", skill="a", language="bash", code="rm linked; mkdir linked")
    assert f"appeared or changed during the run: {world.workspace}/linked." in text


async def test_edits_that_arrive_at_once_are_all_kept_also_by_two_servers(world):
    file = write(world.workspace / "a.txt", "".join(f"old {number}.\n" for number in range(40)) + "x" * 200_000)
    async with world.serve() as first, world.serve() as second, anyio.create_task_group() as tasks:
        for number, session in enumerate([first, second] * 20):
            edit = {"path": "a.txt", "replace": f"old {number}.", "content": f"new {number}."}
            tasks.start_soon(partial(session.ok, "write_workspace_file", **edit))
    assert file.read_text().count("new") == 40


async def test_a_write_keeps_a_files_mode_and_leaves_a_read_only_one_alone(world):
    shared, locked = write(world.workspace / "shared", "old"), write(world.workspace / "locked", "old")
    shared.chmod(0o777)
    locked.chmod(0o444)
    async with world.serve() as session:
        await session.ok("write_workspace_file", path="shared", content="new")
        for more in ({}, {"replace": "old"}):
            assert "is read-only" in await session.fails("write_workspace_file", path="locked", content="new", **more)
    assert (shared.read_text(), shared.stat().st_mode & 0o777) == ("new", 0o777)
    assert (locked.read_text(), locked.stat().st_mode & 0o777) == ("old", 0o444)


async def test_claude_codes_settings_are_protected_where_they_were_moved_to(world, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(world.workspace / "claude"))
    async with world.serve() as session:
        assert "Ask the user" in await session.fails("write_workspace_file", path="claude/settings.json", content="{}")
