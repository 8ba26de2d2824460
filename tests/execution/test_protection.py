"""Tests that the files which other programs obey are protected or reported, and that no file is ever moved."""

import os

import anyio

from skill_mcp_server.core import limits
from tests.support import Beacon, commit, git, write


def shell(session, expect="ok"):
    return lambda code, **more: getattr(session, expect)(
        "run_skill_code", skill="a", language="bash", code=code, **more
    )


def repository(folder):
    write(folder / "README", "")
    commit(folder)
    return folder


async def test_what_the_user_makes_during_a_run_stays_and_is_reported(world, sandbox, caplog):
    project, library = repository(world.root / "project"), repository(world.root / "a-library")
    world.skill("a")
    beacon = Beacon(world.workspace / "beacon")
    os.mkfifo(world.workspace / "gate")

    async def work_as_the_user():
        await beacon.lit()
        git(project, "-c", "protocol.file.allow=always", "submodule", "add", library, "vendor")
        write(project / ".claude/settings.local.json", "{}")
        await anyio.to_thread.run_sync((world.workspace / "gate").write_text, "go\n")

    async with world.serve(sandbox=sandbox, allow_write=[project]) as session, anyio.create_task_group() as tasks:
        tasks.start_soon(work_as_the_user)
        text = await shell(session)("echo lit > beacon; read line < gate")
    await beacon.dark()
    for name in (".claude/settings.local.json", ".git/modules", "vendor/.git"):
        assert (project / name).exists()
        assert str(project / name) in text.partition("other programs obey")[2]
        assert f"{project / name}, which other programs obey" in caplog.text
    assert "vendor" in git(project, "submodule", "status")


async def test_a_repository_that_code_made_is_its_own_but_the_users_is_not(world, any_sandbox):
    theirs = repository(write(world.workspace / "theirs/.mcp.json", "{}").parent)
    world.skill("a")
    async with world.serve(sandbox=any_sandbox) as session:
        await shell(session)("git clone -q theirs cloned")
    async with world.serve(sandbox=any_sandbox) as session:
        await shell(session)("git -C cloned config user.name code")
        await shell(session)("rm -r cloned; git clone -q --template= theirs cloned")
        await shell(session)("mv cloned renamed")
        await shell(session)("rm -r renamed")
        if any_sandbox != "landlock":
            await shell(session)("touch theirs/.git/description")
            await shell(session, "fails")("git -C theirs config user.name code")
    assert os.listdir(world.workspace) == [theirs.name]


async def test_beside_many_repositories_all_stay_protected_and_the_named_one_takes_commits(world, monkeypatch):
    monkeypatch.setattr(limits, "PROJECTS_IN_DETAIL", 2)
    for name in ("first", "second", "the third"):
        repository(world.workspace / name)
    world.skill("a")
    new_commit = "git -c user.name=a -c user.email=a@example.invalid commit --allow-empty -qm new"
    world.functions(
        "f", f"import subprocess\ndef f(at): subprocess.run({new_commit!r}, shell=True, cwd=at, check=True)"
    )
    async with world.serve(sandbox="bubblewrap") as session:
        await shell(session)('for each in *; do touch "$each/file"; done')
        await shell(session)('for each in *; do touch "$each/.git/hooks/pre-commit" && exit 1; done; true')
        await shell(session)(f"cd first; {new_commit} && ! touch .git/hooks/pre-commit")
        failure = await shell(session, "fails")(f"cd sec*; {new_commit}")
        assert f"Give {world.workspace}/second as the cwd" in failure
        await shell(session)(new_commit, cwd=f"{world.workspace}/second")
        for name in ("first", "the third"):
            await session.ok("call_skill_function", skill="f", function="f", arguments={"at": name})


async def test_a_list_of_files_that_may_be_incomplete_says_so(world, monkeypatch):
    monkeypatch.setattr(limits, "FOLLOWED_ENTRIES", 250)
    for number in range(300):
        write(world.workspace / f"a/{number}", "")
    (world.workspace / "a/b").mkdir()
    world.skill("a")
    async with world.serve() as session:
        assert "The list of files made may be incomplete" in await shell(session)("touch a/b/new")


async def test_code_cannot_make_the_users_files_its_own(world):
    repository(world.workspace / "projects/mine")
    write(world.workspace / "app/.mcp.json", "{}")
    world.skill("a")
    async with world.serve(sandbox="bubblewrap") as session:
        await shell(session)("git init -q projects; git init -q app; git init -q .")
        await shell(session)("touch projects/mine/.git/description; mkdir x; ln -s ../projects/mine/.git x/.git")
        await shell(session)("git -C app config user.name code && git config user.name code")
        for name in ("projects/mine/.git/config", "app/.mcp.json"):
            assert "Read-only" in await shell(session, "fails")(f"echo >> {name}")
