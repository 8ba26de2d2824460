"""Tests that a failed run is asked about the network only where that would help."""

import socket

import pytest

from skill_mcp_server.permissions.rights import Network, Variable
from tests.support import need


async def lacked(world, name, code, args=(), **flags):
    """Returns the rights that the user is asked for when `code` has failed as the script `name`."""
    world.skill("a", {name: code})
    async with world.serve(**flags) as session:
        result = await session.result("run_skill_script", {"skill": "a", "script": name, "args": list(args)})
    assert not result.ok
    return [right for denial in result.denials for right in denial.missing]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("socket_client.py", "import socket; socket.socket().connect(('127.0.0.1', PORT))"),
        (
            "http_client.py",
            "from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:PORT')",
        ),
        ("a.py", "import asyncio; asyncio.run(asyncio.open_connection('127.0.0.1', PORT))"),
        ("a.js", "require('net').connect(PORT, '127.0.0.1')"),
        ("loud.sh", "curl -sS --noproxy '*' http://127.0.0.1:PORT; exit 1"),
        ("silent.sh", "curl -s --noproxy '*' http://127.0.0.1:PORT"),
    ],
)
async def test_code_that_goes_past_the_proxy_lacks_the_whole_network(world, sandbox, name, code):
    need("curl")
    need("node")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = code.replace("PORT", str(listener.getsockname()[1]))
        assert await lacked(world, name, code, sandbox=sandbox) == [Network()]


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("a.py", "import urllib.request; urllib.request.urlopen('file:///absent.csv')"),
        ("a.py", "raise ConnectionError('No device is plugged in')"),
        ("websocket.py", "1 / 0"),
        ("a.sh", "echo 'fetch failed: the cache is empty' >&2; exit 1"),
    ],
)
async def test_a_failure_that_only_sounds_like_a_lost_connection_asks_for_nothing(world, name, code):
    assert await lacked(world, name, code) == []


async def test_a_granted_host_that_is_down_is_no_reason_to_ask_for_a_key(world):
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{down.getsockname()[1]}"
        code = "import os, urllib.request\nkey = os.environ.get('OPTIONAL_KEY')\n"
        code += f"urllib.request.urlopen('https://{host}')"
        assert await lacked(world, "a.py", code, allow_host=[host]) == []


@pytest.mark.parametrize("args", [["--key-env", "SHOP_API_KEY"], ["--key-env=SHOP_API_KEY"]])
async def test_a_key_whose_name_is_an_argument_is_asked_for(world, args):
    code = "import sys; sys.exit(sys.argv[-1].split('=')[-1] + ' is empty')"
    assert await lacked(world, "a.py", code, args) == [Variable("SHOP_API_KEY")]
    assert await lacked(world, "a.py", "1 / 0", args) == []


async def test_a_model_that_edits_a_skills_file_is_told_of_save_skill(world, sandbox):
    world.skill("a", {"a.py": "print(1)"})
    async with world.serve(sandbox=sandbox) as session:
        assert "call save_skill" in await session.failing_shell("a", 'echo 2 >> "$SKILL_DIR/a.py"')
        assert "save_skill" not in await session.failing_shell("a", 'echo 2 > "$SKILL_DIR/new.log"')
