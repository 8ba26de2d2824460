"""Tests that a failed run is asked about the network only where that would help."""

import socket

import pytest

from skill_mcp_server.permissions.rights import Network
from tests.support import need


async def lacked(world, name, code, **flags):
    """Returns the rights that the user is asked for when `code` has failed as the script `name`."""
    world.skill("a", {name: code})
    async with world.serve(**flags) as session:
        result = await session.result("run_skill_script", {"skill": "a", "script": name})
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
