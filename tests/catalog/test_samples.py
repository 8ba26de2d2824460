"""Tests that fixtures and templates of skills are listed and load, but are offered to nobody."""

import json

import pytest

from tests.support import write


async def test_a_fixture_and_a_template_load_by_id_but_are_not_offered(world):
    world.skill("maker")
    world.skill("maker/tests/fixtures/broken-one", body="FIXTURE")
    world.skill("maker/assets/template", name="{{name}}", description="TODO")
    async with world.serve() as session:
        assert [name for name in await session.tools() if name.startswith("skill_")] == ["skill_maker"]
        assert [prompt.name for prompt in (await session.client.list_prompts()).prompts] == ["maker"]
        assert "broken-one" not in await session.ok("search_skills", query="describing")
        assert await session.ok("load_skill", skill="broken-one") == "FIXTURE"
    listed = json.loads(world.run("list", world.skills, "--json").stdout)
    assert [skill["id"] for skill in listed["skills"]] == ["broken-one", "maker", "name"]
    assert sum("not offered" in problem["message"] for problem in listed["problems"]) == 2


@pytest.mark.parametrize(
    ("folder", "parts", "is_offered"),
    [
        ("outer/Examples/inner", {}, False),
        ("outer/template", {"name": "inner"}, False),
        ("repo/test/fixtures/inner", {}, False),
        ("repo/cmd/testdata/inner", {}, False),
        ("repo/template", {"name": "inner", "description": "Replace with a description of the skill."}, False),
        ("outer/inner", {}, True),
        ("outer/test", {"name": "inner"}, True),
        ("outer/skills/templates/inner", {}, True),
        ("tests/inner", {}, True),
        ("examples/inner", {}, True),
        ("fixtures", {"name": "inner"}, True),
        ("template", {"name": "inner"}, True),
        ("inner", {"description": "TODO lists, and how to keep them."}, True),
    ],
)
def test_only_a_sample_is_kept_from_models(world, folder, parts, is_offered):
    world.skill("outer")
    world.skill(folder, **parts)
    snapshot = world.scan()
    assert "inner" in snapshot.skills
    assert ("inner" in snapshot.for_models) == is_offered


def test_a_fixture_that_is_named_as_a_source_is_offered(world):
    world.skill("maker")
    assert list(world.scan(world.skill("maker/tests/fixtures/one")).for_models) == ["one"]


def test_a_sample_never_takes_the_id_of_a_real_skill(world):
    world.skill("a/maker")
    world.skill("a/maker/examples/pdf", body="Sample")
    real = world.skill("b/deep/down/here/pdf-tools", name="pdf")
    assert world.scan().for_models["pdf"].folder == real
    assert world.scan(world.skills / "a", world.skills / "b").for_models["pdf"].folder == real


def test_a_fixture_that_is_broken_on_purpose_does_not_fail_the_check(world):
    world.skill("maker")
    write(world.skills / "maker/tests/unclosed/SKILL.md", "---\nname: unclosed")
    write(world.skills / "maker/tests/nameless/SKILL.md", "Only a body.")
    printed = world.run("check", "--strict", world.skills).stdout
    assert "note: The frontmatter is never closed" in printed
    assert "0 errors, 0 warnings" in printed
