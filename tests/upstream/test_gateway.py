import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import anyio
import pytest

from tests.fake_api import says, uses
from tests.support import COMMAND, PATIENCE, Beacon, write

SAMPLE = str(Path(__file__).with_name("sample_server.py"))
WAYS = [("stdio", "modern"), ("stdio", "legacy"), ("http", "modern"), ("sse", "legacy")]


class UpstreamTools:
    def __init__(self, world, stack):
        self.world, self.stack, self.entries = world, stack, {}
        self.notes = world.root / "notes"

    @property
    def file(self):
        return write(self.world.root / "mcp.json", f"// mine\n{json.dumps({'mcpServers': self.entries})}")

    def add(self, name, transport="stdio", era="modern", **env):
        self.command = [sys.executable, SAMPLE, transport, era]
        if transport == "stdio":
            env |= {"NOTES": str(self.notes), "TOKEN": "${SAMPLE_TOKEN}"}
            self.entries[name] = {"command": self.command[0], "args": self.command[1:], "env": env}
            return
        self.socket = self.stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{self.socket.getsockname()[1]}/{'mcp' if transport == 'http' else 'sse'}"
        self.entries[name] = {"url": url, "headers": {"X-Token": "${env:SAMPLE_TOKEN}"}}
        self.start_remote()

    def start_remote(self):
        number = self.socket.fileno()
        process = subprocess.Popen(
            [*self.command, str(number)], pass_fds=[number], env=os.environ | {"NOTES": str(self.notes)}
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)


@pytest.fixture
def upstreams(world, monkeypatch):
    monkeypatch.setenv("SAMPLE_TOKEN", "from-a-variable")
    with ExitStack() as stack:
        yield UpstreamTools(world, stack)


async def has_tool(session, name):
    await session.until(lambda _: name in session.app.gateway.tools)


@pytest.mark.parametrize(("transport", "era"), WAYS)
async def test_tools_results_progress_and_cancellation_pass_through(world, upstreams, transport, era):
    upstreams.add("my_db", transport, era)
    beacon = Beacon(upstreams.notes)
    async with world.serve(mode="legacy", upstream=upstreams.file) as session:
        assert await session.ok("mcp_my-db_query_database", sql="go") == "query_database {'sql': 'go'} from-a-variable"
        tools = await session.tools()
        assert len([name for name in tools if name.startswith("mcp_my-db_") and "." not in name]) == 6
        assert tools["mcp_my-db_picture"].output_schema is None
        picture = await session.call("call_mcp_tool", tool="picture")
        assert (picture.content[1].data, picture.structured_content) == ("AAAA", {"rows": 3})
        assert "too short" in await session.fails("mcp_my-db_query_database", sql="x")

        await session.ok("mcp_my-db_grow")
        await has_tool(session, "mcp_my-db_grown")

        with anyio.fail_after(PATIENCE), anyio.CancelScope() as call:

            async def progress(*report):
                if report == (1, 2, "halfway"):
                    call.cancel()

            await session.client.call_tool("mcp_my-db_slow", progress_callback=progress)
        await beacon.lit()
        await beacon.dark()


@pytest.mark.parametrize(("transport", "era"), WAYS[1:])
async def test_one_that_dies_in_mid_call_is_reconnected_and_the_call_is_not_repeated(world, upstreams, transport, era):
    world.skill("a")
    upstreams.add("db", transport, era)
    async with world.serve(upstream=upstreams.file) as session:
        assert "was not sent again" in await session.fails("mcp_db_crash")
        assert "Follow" in await session.ok("skill_a")
        if transport != "stdio":
            upstreams.start_remote()
        with anyio.fail_after(PATIENCE):
            while (result := await session.call("mcp_db_picture")).is_error:
                assert "not connected, so nothing was sent" in result.content[0].text
    assert upstreams.notes.read_text() == "crash\n"


async def test_broken_and_slow_entries_cost_only_themselves_and_say_why(world, upstreams):
    upstreams.add("good")
    upstreams.entries |= {
        "slow": {"command": "sh", "args": ["-c", "cat > /dev/null"]},
        "missing": {"command": "no-such-program"},
        "unset": {"url": "http://127.0.0.1:1/${NO_SUCH_VARIABLE}"},
        "off": {"command": "no-such-program", "disabled": True},
    }
    async with world.serve(upstream=upstreams.file) as session:
        assert "picture" in await session.ok("mcp_good_picture")
        assert "no-such-program was not found" in await session.fails("mcp_missing_x")
        assert "NO_SUCH_VARIABLE is not set" in await session.fails("call_mcp_tool", tool="mcp_unset_x")
        assert session.app.gateway.failures().keys() == {"slow", "missing", "unset"}


async def test_an_entry_that_is_this_server_is_skipped(world, upstreams):
    world.skill("a")
    upstreams.add("db")
    upstreams.entries["same"] = {"command": COMMAND, "args": ["serve", str(world.skills)]}
    upstreams.entries["recursive"] = {"command": COMMAND, "args": ["serve", "--upstream", str(upstreams.file)]}
    names = [tool["name"] for tool in json.loads(world.run("tools", world.skills, "--upstream", upstreams.file).stdout)]
    assert {name.split("_")[1] for name in names if name.startswith("mcp_")} == {"db"}


async def test_over_the_budget_they_are_found_by_search_and_known_at_the_next_start(world, upstreams):
    upstreams.add("db")
    async with world.serve(upstream=upstreams.file, max_tools=12) as session:
        await has_tool(session, "mcp_db_picture")
        tools = await session.tools()
        assert "mcp_db_picture" not in tools
        assert "db (6)" in tools["search_skills"].description
        hit = await session.ok("search_skills", query="query a database")
        assert hit.startswith("- mcp_db_query_database: ")
        assert '"sql"' in hit
    async with world.serve(upstream=upstreams.file, schema_profile="xai") as session:
        published = (await session.tools())["mcp_db_picture"].input_schema
        assert published["properties"] == {"sql": {"type": "string", "description": "(minLength: 2)"}}
        assert "too short" in await session.fails("mcp_db_picture", sql="x")


@pytest.mark.parametrize("last", ["skill", "upstream"])
@pytest.mark.parametrize(
    ("strategy", "winner"), [("mcp_first", "query_database {}"), ("skills_first", "Follow"), ("error", None)]
)
async def test_a_bare_name_goes_by_the_strategy_whatever_loads_last(world, upstreams, caplog, strategy, winner, last):
    upstreams.add("db")
    name = "query_database" if last == "skill" else "grown"
    if last == "upstream":
        world.skill(name)
    write(world.skills / "w.yaml", f"name: w\ndescription: d\nsteps: [uses: {name}]")
    caplog.set_level("INFO")
    async with world.serve(upstream=upstreams.file, on_conflict=strategy, allow_tool=["*"]) as session:
        await session.ok("mcp_db_grow")
        await has_tool(session, "mcp_db_grown")
        world.skill(name)
        await session.until(lambda snapshot: name in snapshot.skills)
        for called in (name, "skill_w"):
            if winner:
                assert (await session.ok(called)).startswith(winner.replace("query_database", name))
            else:
                assert "Call one of those two" in await session.fails(called)
        assert "Follow" in await session.ok(f"skill_{name}")
        assert name in await session.ok(f"mcp_db_{name}")
    assert (
        caplog.text.count(
            f"means both skill_{name} (Does a thing that is worth describing.) and mcp_db_{name} (The upstream's"
        )
        == 1
    )
    route = {"mcp_first": "upstream mcp_db_", "skills_first": "skill skill_", "error": "no route"}[strategy]
    assert caplog.text.count(f"call {name} -> {route}") == 2


async def test_a_bare_name_waits_for_an_upstream_that_is_still_starting(world, upstreams):
    os.mkfifo(gate := world.root / "gate")
    upstreams.add("db", GATE=str(gate))
    world.skill("query_database")
    async with world.serve(upstream=upstreams.file) as session, anyio.create_task_group() as tasks:
        assert "skill_query_database" in await session.tools()
        tasks.start_soon(anyio.to_thread.run_sync, gate.write_text, "")
        assert (await session.ok("query_database")).startswith("query_database {}")


def test_under_error_a_clash_stops_the_start(world, upstreams):
    upstreams.add("db")
    world.skill("query-database")
    done = world.run("serve", world.skills, "--upstream", upstreams.file, "--on-conflict", "error", status=2)
    assert "error: The name query_database means both" in done.stderr


async def test_skills_may_call_only_the_tools_granted_by_any_route(world, upstreams, api):
    upstreams.add("db")
    world.skill("agent")
    routes = {
        "full": "uses: mcp_db_picture",
        "bare": "uses: picture",
        "wrapped": "{uses: call_mcp_tool, with: {tool: picture}}",
    }
    for name, step in routes.items():
        write(world.skills / f"{name}.yaml", f"name: {name}\ndescription: d\nsteps:\n- {step}")
    write(world.skills / "outer.yaml", "name: outer\ndescription: d\nsteps: [uses: full]")
    api.script = [uses(("mcp_db_query_database", {"sql": "go"}), ("mcp_db_crash", {})), says("done")]
    async with world.serve(upstream=upstreams.file, model="m", allow_tool=["agent:mcp_db_query*"]) as session:
        for name in routes:
            assert f"grant {name} --tool mcp_db_picture" in await session.fails(f"skill_{name}")
        world.run("grant", "full", "--tool", "mcp_db_*", "--skills", world.skills)
        assert "picture" in await session.ok("skill_full")
        assert "grant outer" in await session.fails("skill_outer")
        await session.ok("delegate_skill", skill="agent", task="go")
    assert [text[:14] for text in api.results(1)] == ["query_database", "There is no su"]


async def test_steps_and_sub_agents_get_what_an_upstream_embeds_or_wraps(world, upstreams, api):
    upstreams.add("db")
    world.skill("agent")
    steps = "[{id: a, uses: picture, with: {sql: embedded}}, {id: b, uses: picture, with: {sql: wrapped}}]"
    write(
        world.skills / "w.yaml",
        f"name: w\ndescription: d\nsteps: {steps}\noutput: '{{{{ steps.a.json.n * steps.b.json[0] }}}}'",
    )
    api.script = [uses(("mcp_db_picture", {"sql": "embedded"})), says("Done.")]
    async with world.serve(upstream=upstreams.file, allow_tool=["*"], model="m") as session:
        assert (await session.ok("skill_w")).startswith("56")
        await session.ok("delegate_skill", skill="agent", task="Look.")
    assert api.results(1) == ['{"n": 7}']


async def test_structured_content_that_is_no_object_does_not_fail_an_older_host(world, upstreams):
    upstreams.add("db")
    async with world.serve(mode="legacy", upstream=upstreams.file) as session:
        assert await session.ok("mcp_db_picture", sql="list") == "[8]"
