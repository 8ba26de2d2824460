"""Tests that `plugin:skill` leads to the skill of that plugin."""

import json

import pytest

from skill_mcp_server.core.errors import Error
from tests.support import write


def plugin(world, folder, name):
    write(world.skills / folder / ".claude-plugin/plugin.json", json.dumps({"name": name}))


async def test_a_skill_is_found_by_its_plugins_name(world):
    for folder, name in (("one", "legal"), ("two", "code"), ("three", "mirror")):
        plugin(world, folder, name)
    world.skill("one/skills/review", body="LEGAL")
    world.skill("two/skills/review", body="CODE")
    world.skill("three/skills/review", body="LEGAL")
    world.skill("two/skills/fmt", name="Format Code", body="FORMAT")
    world.skill("loose/brainstorming", body="COPIED OUT OF ITS PLUGIN")
    expected = {
        "legal:review": "LEGAL",
        "/code:review": "CODE",
        "mirror:review": "LEGAL",
        "code:fmt": "FORMAT",
        "superpowers:brainstorming": "COPIED OUT OF ITS PLUGIN",
    }
    async with world.serve() as session:
        for name, body in expected.items():
            assert await session.ok("load_skill", skill=name) == body
        assert (await session.client.get_prompt("code:review")).messages[0].content.text == "CODE"
        assert "No skill" in await session.fails("load_skill", skill="legal:fmt")


def test_a_marketplace_or_a_folder_can_name_the_plugin(world):
    entries = [
        {"name": "documents", "source": "./", "skills": ["./a/pdf"]},
        {"name": "print", "source": "./b"},
        {"name": "remote", "source": {"source": "github", "repo": "x/y"}},
        "nonsense",
    ]
    write(world.skills / ".claude-plugin/marketplace.json", json.dumps({"plugins": entries}))
    write(world.skills / "c/.claude-plugin/plugin.json", "not JSON")
    for folder in "abc":
        world.skill(f"{folder}/pdf", body=folder)
    snapshot = world.scan()
    for name, folder in (("documents", "a"), ("print", "b"), ("c", "c")):
        assert snapshot.find(f"{name}:pdf").folder == world.skills / folder / "pdf"


def test_an_overridden_plugins_skill_is_not_mistaken_for_its_namesake(world):
    for name in ("legal", "code"):
        plugin(world, name, name)
        world.skill(f"{name}/skills/review", body=name)
    world.skill("code/skills/ship")
    snapshot = world.scan(world.skills / "legal", world.skills / "code")
    with pytest.raises(Error, match=r"overridden by .*legal.*PREFIX=PATH"):
        snapshot.find("code:review")
    assert snapshot.find("code:review", near=snapshot.skills["ship"]).folder == world.skills / "code/skills/review"


def test_without_manifests_a_namesake_is_never_picked_by_chance(world):
    world.skill("others/skills/tdd", body="Theirs")
    wanted = world.skill("superpowers-main/skills/tdd")
    world.skill("others/skills/debug")
    snapshot = world.scan()
    assert snapshot.find("superpowers:tdd").folder == wanted
    assert snapshot.lookup("superpowers:debug") is None
    with pytest.raises(Error, match="Nearest: tdd, superpowers-main-tdd"):
        snapshot.find("unknown:tdd")
