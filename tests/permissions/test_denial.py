"""Tests that a missing right reaches the face as a value, and that the advice made from it works."""

import shlex

from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.permissions.rights import Host, ReadFolder, Variable, WriteFolder
from skill_mcp_server.router.call import Face
from tests.support import write

NEEDS_A_KEY = {"shop.py": "import os\nprint(os.environ['SHOP_API_KEY'])"}


async def test_a_failed_run_names_the_skill_the_right_and_the_evidence(world):
    world.skill("shop", NEEDS_A_KEY)
    async with world.serve() as session:
        result = await session.result("run_skill_script", {"skill": "shop", "script": "shop.py"})
    [denial] = result.denials
    assert [skill.id for skill in denial.skills] == ["shop"]
    assert denial.missing == (Variable("SHOP_API_KEY"),)
    assert "SHOP_API_KEY" in denial.evidence
    assert not denial.foreseen


async def test_loading_foresees_a_denial_and_only_the_face_words_it(world):
    world.skill("shop", {"shop.py": "import requests\nrequests.get('https://shop.example.com')"})
    async with world.serve() as session:
        result = await session.app.call(
            "load_skill", {"skill": "shop"}, caller=LOCAL_USER, face=Face(explain=lambda denial: "Press the button.")
        )
    assert [(denial.missing, denial.foreseen) for denial in result.denials] == [((Host("shop.example.com"),), True)]
    assert result.text.endswith("Press the button.")
    assert "--net" not in result.text


async def test_a_step_that_may_fail_keeps_its_denial(world):
    world.skill("shop", NEEDS_A_KEY)
    steps = "[{uses: run_skill_script, with: {skill: shop, script: shop.py}, continue_on_error: true}]"
    write(world.skills / "flow.yaml", f"name: flow\ndescription: Tries the shop.\nsteps: {steps}\n")
    async with world.serve() as session:
        result = await session.result("skill_flow", {})
    [denial] = result.denials
    assert {skill.id for skill in denial.skills} == {"flow", "shop"}
    assert result.text.count("grant flow --env SHOP_API_KEY") == 1


async def test_the_flags_that_a_workspace_tool_advises_open_the_file(world):
    file = write(world.root / "my papers/a.txt", "old")
    async with world.serve() as session:
        reading = await session.result("read_workspace_file", {"path": str(file)})
        writing = await session.result("write_workspace_file", {"path": str(file), "content": "new"})
    assert reading.denials[0].missing == (ReadFolder(str(file.parent)),)
    assert writing.denials[0].missing == (WriteFolder(str(file.parent)),)

    def advised_flags(result):
        return shlex.split(result.text.partition("start the server with: ")[2])

    assert world.run("call", "read_workspace_file", f"path={file}", *advised_flags(reading)).stdout == "old\n"
    world.run("call", "write_workspace_file", f"path={file}", "content=new", *advised_flags(writing))
    assert file.read_text() == "new"


async def test_no_right_is_advised_for_a_file_that_none_would_open(world):
    async with world.serve() as session:
        result = await session.result("read_workspace_file", {"path": str(session.app.settings.config)})
    assert not result.ok
    assert result.denials == ()


async def test_no_right_is_advised_that_would_not_work_or_would_open_too_much(world):
    world.skill("a", {"a.env": "K=1", "run.py": ""})
    write(world.root / "project/.git/HEAD", "")
    write(world.home / ".ssh/config", "")
    unreadable = [world.skills / "a/a.env", world.home / ".ssh/config", world.home / "a.txt", "/a.txt", "/"]
    unwritable = [world.skills / "a/SKILL.md", world.root / "project/.mcp.json", world.root / "absent/a.txt"]
    calls = [("read_workspace_file", {"path": str(path)}) for path in unreadable]
    calls += [("write_workspace_file", {"path": str(path), "content": "x"}) for path in unwritable]
    for cwd in (world.home, world.skills, world.root / "absent"):
        calls.append(("run_skill_script", {"skill": "a", "script": "run.py", "cwd": str(cwd)}))
    async with world.serve() as session:
        for tool, arguments in calls:
            result = await session.result(tool, arguments)
            assert (result.ok, result.denials) == (False, ()), arguments


async def test_the_folder_that_a_link_leads_to_is_advised(world):
    file = write(world.root / "papers/a.txt", "text")
    (world.root / "short.txt").symlink_to(file)
    async with world.serve() as session:
        result = await session.result("read_workspace_file", {"path": str(world.root / "short.txt")})
    assert result.denials[0].missing == (ReadFolder(str(file.parent)),)


async def test_two_steps_that_lack_the_same_right_ask_for_it_once(world):
    world.skill("shop", NEEDS_A_KEY)
    step = "{uses: run_skill_script, with: {skill: shop, script: shop.py}, continue_on_error: true}"
    write(world.skills / "flow.yaml", f"name: flow\ndescription: Tries twice.\nsteps: [{step}, {step}]\n")
    async with world.serve() as session:
        assert len((await session.result("skill_flow", {})).denials) == 1


async def test_a_denial_that_quotes_a_secret_is_masked_and_said_once(world, monkeypatch):
    monkeypatch.setenv("KEY", "s3cr3t-value")
    file = write(world.root / "papers/s3cr3t-value.txt", "")
    async with world.serve(allow_env=["KEY"]) as session:
        text = await session.fails("read_workspace_file", path=str(file))
    assert "s3cr3t-value" not in text
    assert text.count("is outside the workspace") == 1
