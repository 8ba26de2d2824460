"""Tests that a tool's name and an id each lead to the skill that was meant."""

import json
import re

import pytest

from skill_mcp_server.core.names import tool_name
from tests.support import write


def workflow(*uses):
    steps = [{"id": f"s{number}", "uses": name} for number, name in enumerate(uses)]
    return f"name: flow\ndescription: Runs some skills, one after another.\nsteps: {json.dumps(steps)}"


async def test_a_listed_tool_and_an_id_each_mean_their_own_skill(world):
    long_id = "long-" * 12 + "name"
    imitation = tool_name(long_id).removeprefix("skill_")
    ids = ["pdf", "skill_pdf", "skill-pdf", "skill_skill_pdf", long_id, imitation, tool_name(long_id)]
    for skill_id in ids:
        world.skill(skill_id, description=skill_id, body=skill_id)
    async with world.serve() as session:
        tools = [tool for tool in (await session.tools()).values() if tool.name.startswith("skill_")]
        assert sorted(tool.description for tool in tools) == sorted(ids)
        for tool in tools:
            assert await session.ok(tool.name) == tool.description
        for skill_id in ids:
            assert await session.ok("load_skill", skill=skill_id) == skill_id
        assert await session.ok(tool_name(long_id)) == long_id


async def test_the_tool_of_a_broken_skill_does_not_pass_to_another(world):
    write(world.skills / "pdf/SKILL.md", "---\nname: pdf")
    world.skill("skill_pdf")
    world.skill("skill-creator", body="CREATOR")
    async with world.serve() as session:
        assert "never closed" in await session.fails("skill_pdf")
        assert await session.ok("skill_creator") == "CREATOR"


@pytest.mark.parametrize("prefix", ["", "team="])
def test_a_workflows_steps_mean_what_the_tools_do(world, prefix):
    world.skill("pdf", body="PLAIN")
    world.skill("skill_pdf", body="PREFIXED")
    write(world.skills / "flow.yaml", workflow("skill_pdf", "skill_skill_pdf"))
    flow = "skill_team-flow" if prefix else "skill_flow"
    printed = world.run("call", flow, "--skills", f"{prefix}{world.skills}").stdout
    assert sorted(re.findall("PLAIN|PREFIXED", printed)) == ["PLAIN", "PREFIXED"]


def test_check_takes_a_step_for_a_tools_name(world):
    world.skill("skill_flow")
    write(world.skills / "flow.yaml", workflow("skill_flow"))
    assert "cycle: flow > flow" in world.run("check", world.skills, status=1).stdout


def test_an_id_in_a_skills_own_source_is_never_read_as_another(world):
    for name in ("pdf", "skill_pdf", "team-pdf"):
        world.skill(name)
    snapshot = world.scan(f"team={world.skills}")
    near = snapshot.skills["team-pdf"]
    assert snapshot.find("skill_pdf", near=near).id == "team-skill_pdf"
    assert snapshot.find("team-pdf", near=near).id == "team-pdf"
