import json
import os

import anyio
import pytest
from mcp.shared.exceptions import MCPError
from mcp_types import ToolListChangedNotification

from tests.support import EXAMPLES, PATIENCE, REPOSITORY

SNAPSHOT = REPOSITORY / "tests/tools/definitions.json"


def test_the_definitions_match_their_snapshot(world):
    """Run with UPDATE_SNAPSHOTS=1 after changing one on purpose."""
    printed = world.run("tools", EXAMPLES, "--sandbox", "none").stdout
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text(printed)
    assert json.loads(printed) == json.loads(SNAPSHOT.read_text())


async def test_over_the_budget_only_pinned_skills_are_listed_and_all_stay_callable(world):
    for number in range(35):
        world.skill(f"s{number}")
    async with world.serve(pin=["S7"]) as session:
        tools = await session.tools()
        assert [name for name in tools if name.startswith("skill_")] == ["skill_s7"]
        assert "s33, s34" in tools["search_skills"].description
        assert "Follow" in await session.ok("skill_s8")
    async with world.serve(max_tools="all") as session:
        assert "skill_s8" in await session.tools()


def test_a_large_library_is_mapped_in_a_small_list(world):
    for number in range(600):
        world.skill(
            f"类别-{number % 200}/invoice-number-{number}",
            description="整理发票并生成报告" if number % 2 else "Invoices.",
        )
    tools = json.loads(world.run("tools", world.skills).stdout)
    description = tools[0]["description"]
    assert len(description.encode()) <= 2000
    assert all(part in description for part in ("600 skills", "类别-0 (3)", "invoice", "Chinese", "English"))
    assert len(json.dumps(tools)) < 10_000


async def test_long_names_are_cut_and_stay_apart(world):
    for ending in ("one", "two"):
        world.skill(f"{'long-' * 12}{ending}", body=ending)
    async with world.serve() as session:
        names = [name for name in await session.tools() if name.startswith("skill_")]
        assert [len(name) for name in names] == [48, 48]
        assert [await session.ok(name) for name in names] == ["one", "two"]


async def test_read_only_leaves_three_tools_and_the_skills(world):
    world.skill("a", {"scripts/a.py": ""})
    async with world.serve(read_only=True) as session:
        assert list(await session.tools()) == ["search_skills", "load_skill", "read_skill_file", "skill_a"]
        assert "run_skill_script" not in await session.ok("skill_a")
        with pytest.raises(MCPError, match="--read-only") as raised:
            await session.call("run_skill_script", skill="a", script="scripts/a.py")
        assert raised.value.code == -32602


async def test_a_skill_can_be_kept_from_models_or_from_users(world):
    world.skill("manual", {"a.py": ""}, header="disable-model-invocation: true")
    world.skill("background", header="user-invocable: false")
    async with world.serve() as session:
        assert [name for name in await session.tools() if name.startswith("skill_")] == ["skill_background"]
        assert [prompt.name for prompt in (await session.client.list_prompts()).prompts] == ["manual"]
        assert "Follow" in (await session.client.get_prompt("manual")).messages[0].content.text
        assert "- manual" not in await session.ok("search_skills", query="manual")
        assert "Only the user" in await session.fails("skill_manual")
        assert "Only the user" in await session.fails("run_skill_script", skill="manual", script="a.py")
        with pytest.raises(MCPError, match="user-invocable"):
            await session.client.get_prompt("background")


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_instructions_name_the_tools_first_and_describe_a_small_library(world, mode):
    world.skill("pdf", description="Fills forms.", header="when_to_use: When a form arrives, by mail or post.")
    world.skill("wordy", description="整理发票并生成报告。" * 300)
    world.skill("manual", header="disable-model-invocation: true")
    async with world.serve(mode) as session:
        text = session.client.instructions
        assert (await session.tools())["skill_pdf"].description == "Fills forms. When a form arrives, by mail or post."
    assert all(tool in text[:250] for tool in ("search_skills", "load_skill", "run_skill_script"))
    assert "\n- pdf: Fills forms. When a form arrives, by mail or post.\n- wordy: 整理发票" in text
    assert "manual" not in text
    assert 1900 < len(text.encode()) <= 2000


async def test_the_instructions_only_count_a_large_library(world):
    for number in range(60):
        world.skill(f"s{number}")
    async with world.serve(read_only=True) as session:
        assert session.client.instructions.endswith("It has 60 skills now.")
        assert "run_skill_script" not in session.client.instructions


async def test_annotations_claim_only_what_holds_under_the_grants(world):
    world.skill("a")
    changed = anyio.Event()

    async def note(message):
        if isinstance(message, ToolListChangedNotification):
            changed.set()

    def names(tools, hint):
        return {name for name, tool in tools.items() if getattr(tool.annotations, hint) is not False}

    runs = {"run_skill_script", "run_skill_code", "call_skill_function", "run_workflow"}
    async with world.launch(world.skills, "--feedback", mode="legacy", message_handler=note) as session:
        tools = await session.tools()
        reads = {name for name, tool in tools.items() if tool.annotations.read_only_hint}
        assert reads == {"search_skills", "load_skill", "read_skill_file", "read_workspace_file", "skill_a"}
        assert names(tools, "destructive_hint") - reads == runs | {"write_workspace_file", "save_skill"}
        assert names(tools, "open_world_hint") == {"add_skills"}

        world.run("grant", "a", "--net", "--skills", world.skills)
        with anyio.fail_after(PATIENCE):
            await changed.wait()
        assert names(await session.tools(), "open_world_hint") == runs | {"add_skills"}
