"""Tests the gateway against an upstream that is filtered, or that sends what no SDK would."""

import json
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from mcp.shared.exceptions import MCPError

from tests.fake_api import says, uses
from tests.support import write

RAW = str(Path(__file__).with_name("raw_server.py"))
ANY = {"type": "object"}
TEXT = '{"type": "text", "text": "Good."}'


def upstream_file(world, tools, **keys):
    listed = write(world.root / "tools.json", tools if isinstance(tools, str) else json.dumps(tools))
    entry = {"command": sys.executable, "args": [RAW, str(listed)], **keys}
    return write(world.root / "mcp.json", json.dumps({"mcpServers": {"a": entry}}))


def nested(depth):
    return '{"not": ' * depth + "{}" + "}" * depth


async def test_a_filtered_tool_exists_by_no_route_although_it_was_cached(world, api, caplog):
    tools = [{"name": name, "description": "Handles a record.", "inputSchema": ANY} for name in ("read", "delete")]
    async with world.serve(upstream=upstream_file(world, tools)) as session:
        assert "mcp_a_delete" in await session.ok("search_skills", query="delete a record")

    world.skill("agent")
    write(world.skills / "w.yaml", "name: w\ndescription: d\nsteps: [uses: mcp_a_delete]")
    api.script = [uses(("mcp_a_delete", {})), says("Done.")]
    file = upstream_file(world, tools, disabledTools=["delete", "dorp"])
    async with world.serve(upstream=file, allow_tool=["*"], model="m") as session:
        assert [name for name in await session.tools() if name.startswith("mcp_")] == ["mcp_a_read"]
        found = await session.ok("search_skills", query="delete a record")
        assert ("mcp_a_read" in found, "mcp_a_delete" in found) == (True, False)
        for name in ("mcp_a_delete", "delete"):
            with pytest.raises(MCPError, match="No tool"):
                await session.call(name)
            assert "No upstream tool" in await session.fails("call_mcp_tool", tool=name)
        assert "No tool" in await session.fails("skill_w")
        await session.ok("delegate_skill", skill="agent", task="Delete it.")
    assert api.results(1)[0].startswith("There is no such tool")
    assert 'filters by "dorp", but it has no such tool' in caplog.text


def test_the_upstream_gets_its_variables_and_the_user_is_told_what_was_ignored(world):
    write(world.root / ".env", "T_FILE=yes\nT_GONE=yes")
    keys = {"envFile": ".env", "env": {"T_GONE": None, "PATH": None}, "trust": True}
    done = world.run("call", "mcp_a_t", "--upstream", upstream_file(world, [{"name": "t", "inputSchema": ANY}], **keys))
    assert json.loads(done.stdout) == {"ran": "t", "T_FILE": "yes"}
    assert 'no effect here: "trust"' in done.stderr
    assert "The null for PATH has no effect" in done.stderr


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_each_odd_tool_is_repaired_or_left_out_by_itself(world, caplog, mode):
    branches = [{"properties": {name: {"type": "int"}}, "required": [name]} for name in ("a", "b")]
    tools = [
        {
            "name": "good",
            "description": "Cut at \ud83d",
            "inputSchema": ANY,
            "outputSchema": {"type": "array"},
            "icons": 1,
        },
        {"name": "union", "inputSchema": {"anyOf": branches}},
        {"name": "bare", "description": 7, "annotations": {"readOnlyHint": "perhaps"}},
        {"name": "text", "inputSchema": "object"},
        {"name": "deep", "inputSchema": "DEEP"},
        None,
    ]
    file = upstream_file(world, json.dumps(tools).replace('"DEEP"', nested(5000)))
    async with world.serve(mode, upstream=file) as session:
        for name, arguments in {"good": {}, "union": {"b": 1}, "bare": {}}.items():
            assert json.loads(await session.ok(f"mcp_a_{name}", **arguments)) == {"ran": name}
        assert "Bad arguments" in await session.fails("mcp_a_union")
        listed = {name: tool.input_schema for name, tool in (await session.tools()).items() if name.startswith("mcp_")}
    assert listed.keys() == {"mcp_a_good", "mcp_a_union", "mcp_a_bare"}
    for schema in listed.values():
        Draft202012Validator.check_schema(schema)
    assert "anyOf" not in listed["mcp_a_union"]
    assert listed["mcp_a_union"]["properties"] == {"a": {"type": "integer"}, "b": {"type": "integer"}}
    for warning in (
        '"union" was repaired at: anyOf.0.properties.a.type',
        '"bare" was repaired at: type, description, annotations',
        '"text" is left out',
        '"deep" is left out, because it nests deeper',
        "number 6 is left out",
    ):
        assert warning in caplog.text


async def test_a_bad_part_of_a_result_costs_only_itself(world):
    bad_blocks = [
        '{"type": "video"}',
        '{"type": "text"}',
        '{"type": "image", "data": "A", "mimeType": "image/png"}',
        f'{{"type": "resource_link", "name": "a", "uri": "file:///a", "_meta": {nested(190)}}}',
        '"text"',
    ]
    refusals = {
        "null": "not valid JSON-RPC",
        '{"content": "text"}': "is no list",
        '{"content": [], "isError": "perhaps"}': "invalid at isError",
    }
    async with world.launch("--upstream", upstream_file(world, [{"name": "t", "inputSchema": ANY}])) as session:
        for block in bad_blocks:
            text = await session.ok("mcp_a_t", result=f'{{"content": [{TEXT}, {block}]}}')
            assert text.startswith("Good.\n[Block 2 of the upstream's reply is left out")
        for depth in (120, 100_000):
            text = await session.ok("mcp_a_t", result=f'{{"content": [{TEXT}], "structuredContent": {nested(depth)}}}')
            assert text.startswith("Good.\n[The upstream's structured content is left out")
        for result, cause in refusals.items():
            assert cause in await session.fails("mcp_a_t", result=result)
        cut = json.dumps({"content": [{"type": "text", "text": "😀 \\ud83d é \ud83d" * 2000}]})
        assert await session.ok("mcp_a_t", result=cut) == "😀 \\ud83d é ?" * 2000
        kept = await session.call("mcp_a_t", result=f'{{"structuredContent": {nested(90)}}}')
        assert kept.structured_content == json.loads(nested(90))
