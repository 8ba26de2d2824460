import json
import os
import pty
import signal
import subprocess
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp.shared.exceptions import MCPError

from tests.support import COMMAND, EXAMPLES, LINGERER, PATIENCE, Beacon, write


@asynccontextmanager
async def notified(world, mode):
    """A session, and a function that waits for the next notification and says which list it is about."""
    send, receive = anyio.create_memory_object_stream(100)

    async def note(message):
        if getattr(message, "method", "").endswith(("tools/list_changed", "prompts/list_changed")):
            send.send_nowait(message.method.split("/")[1])

    async def following():
        with anyio.fail_after(PATIENCE):
            return await receive.receive()

    with send, receive:
        async with world.launch(world.skills, mode=mode, message_handler=note) as session:
            assert session.client.server_capabilities.tools.list_changed
            if mode == "legacy":
                yield session, following
            else:
                assert session.client.protocol_version == "2026-07-28"
                async with session.client.listen(tools_list_changed=True, prompts_list_changed=True):
                    yield session, following


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_client_lists_loads_reads_runs_and_sees_an_edit(world, mode):
    files = {"references/guide.md": "The guide.", "scripts/greet.py": "import sys; print('Hello', sys.argv[1])"}
    world.skill("greet", files, body="First body")
    write(world.skills / "broken/SKILL.md", "---\nname: broken\n")
    async with notified(world, mode) as (session, following):
        assert "search_skills" in session.client.instructions
        assert "skill_greet" in await session.tools()
        assert "First body" in await session.ok("skill_greet")
        assert await session.ok("read_skill_file", skill="greet", path="references/guide.md") == "The guide."
        assert (
            await session.ok("run_skill_script", skill="greet", script="scripts/greet.py", args=["you"])
            == "exit code: 0\nHello you"
        )
        assert "broken/SKILL.md:1: error" in await session.fails("skill_broken")

        # The new body changes no list, and the new skill only that of the prompts.
        world.skill("greet", body="Second body")
        world.skill("manual", header="disable-model-invocation: true")
        assert await following() == "prompts"
        assert "Second body" in await session.ok("skill_greet")

        world.skill("greet", description="Says hello.")
        assert [await following(), await following()] == ["tools", "prompts"]
        assert (await session.tools())["skill_greet"].description == "Says hello."
    assert "broken/SKILL.md:1: The frontmatter is never closed. End it" in (world.root / "log").read_text()


async def test_a_skill_is_a_prompt_with_arguments_and_completion(world):
    async with world.serve(skills=[str(EXAMPLES)]) as session:
        client = session.client
        [poem] = [prompt for prompt in (await client.list_prompts()).prompts if prompt.name == "write-poem"]
        assert [(each.name, each.required) for each in poem.arguments] == [("topic", True), ("style", False)]
        text = (await client.get_prompt("write-poem", {"topic": "rain", "style": ""})).messages[0].content.text
        assert "about rain.\n\nStyle: free verse." in text
        completion = await client.complete(
            {"type": "ref/prompt", "name": "write-poem"}, {"name": "style", "value": "H"}
        )
        assert completion.completion.values == ["haiku"]
        with pytest.raises(MCPError, match="topic is required"):
            await client.get_prompt("write-poem")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_run_reports_progress_and_stops_when_its_call_is_cancelled(world, mode):
    world.skill("a", {"linger.py": LINGERER})
    beacon, running = Beacon(world.workspace / "beacon"), anyio.Event()

    async def note(progress, total, message):
        if message == "Running linger.py":
            running.set()

    async with world.launch(world.skills, mode=mode) as session:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(
                lambda: session.client.call_tool(
                    "run_skill_script", {"skill": "a", "script": "linger.py"}, progress_callback=note
                )
            )
            await beacon.lit()
            with anyio.fail_after(PATIENCE):
                await running.wait()
            tasks.cancel_scope.cancel()
        await beacon.dark()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, None])
async def test_the_servers_end_is_the_end_of_its_runs(world, sandbox, ending):
    world.skill("a", {"linger.py": LINGERER})
    beacon = Beacon(world.workspace / "beacon")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    run = {"name": "run_skill_script", "arguments": {"skill": "a", "script": "linger.py"}}
    async with await anyio.open_process([COMMAND, "serve", world.skills, "--sandbox", sandbox]) as server:
        for number, (method, params) in enumerate([("initialize", hello), ("tools/call", run)]):
            await server.stdin.send(
                json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode() + b"\n"
            )
        await beacon.lit()
        server.send_signal(ending) if ending else await server.stdin.aclose()
        await beacon.dark()
        with anyio.fail_after(PATIENCE):
            assert await server.wait() == (-9 if ending == signal.SIGKILL else 0)
        assert b"Traceback" not in await server.stderr.receive()


def test_a_request_is_answered_however_deeply_it_nests(world):
    world.skill("greet")
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with subprocess.Popen([COMMAND, "serve", "library"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def ask(method, params):
            server.stdin.write(f'{{"jsonrpc": "2.0", "method": "{method}", "params": {params}, "id": 1}}\n'.encode())
            server.stdin.flush()
            return json.loads(server.stdout.readline())

        ask("initialize", json.dumps(hello))
        for depth in (100, 600, 5000):
            nested = "[" * depth + "]" * depth
            reply = ask("tools/call", f'{{"name": "search_skills", "arguments": {{"query": {nested}}}}}')
            assert reply["id"] == 1
            assert "nest deeper than the limit" in reply["result"]["content"][0]["text"]


def test_a_terminal_that_closes_ends_the_server_cleanly(world):
    world.skill("greet")
    ours, theirs = pty.openpty()
    with subprocess.Popen([COMMAND, "serve", "library"], stdin=theirs, stdout=theirs, stderr=theirs) as server:
        os.close(theirs)
        with open(ours, "r+b", buffering=0) as terminal:
            terminal.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
            assert any(b'"result"' in line for line in terminal)
        server.send_signal(signal.SIGHUP)
        assert server.wait(PATIENCE) == 0


def test_in_a_terminal_it_says_what_it_found_and_how_to_connect(world):
    world.skill("greet")
    ours, theirs = pty.openpty()
    os.write(ours, b"\x04")
    done = subprocess.run(
        [COMMAND, "serve", "library", "--max-tools", "all"],
        stdin=theirs,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    os.close(ours)
    os.close(theirs)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.startswith(f"Serving 1 skill from {world.skills}.\n  greet")
    assert f"{COMMAND} install HOST {world.skills} --max-tools all\n" in done.stderr
    entry = json.loads(done.stderr[done.stderr.index("{") : done.stderr.rindex("}") + 1])
    assert entry["mcpServers"]["skills"] == {
        "command": COMMAND,
        "args": ["serve", str(world.skills), "--max-tools", "all"],
    }
