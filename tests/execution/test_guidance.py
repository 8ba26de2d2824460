import pytest


@pytest.mark.parametrize(
    ("flags", "words"),
    [({}, "do each such task yourself"), ({"model": "some-model"}, "call delegate_skill")],
)
async def test_loading_says_what_stands_in_for_sub_agents(world, api, flags, words):
    world.skill("a", body="Dispatch a subagent for each file.")
    world.skill("b", body="Write to the travel agent.")
    world.skill("c", body="Use the Task tool for each file.")
    async with world.serve(**flags) as session:
        assert words in await session.ok("load_skill", skill="c")
        assert words in await session.ok("load_skill", skill="a")
        assert "sub-agent" not in await session.ok("load_skill", skill="b")


async def test_loading_says_when_code_cannot_be_run(world):
    world.skill("a", {"scripts/a.py": "print(1)"})
    async with world.serve(read_only=True) as session:
        text = await session.ok("load_skill", skill="a")
    assert "Its code cannot be run here, because the server is --read-only." in text
    assert "run_skill_script" not in text
