"""The extension for Claude Desktop is valid by its makers' tools, and works when it is started as they say."""

import json
import os
import sys

import pytest
from mcp import Client, StdioServerParameters
from uv import find_uv_bin

from tests.support import REPOSITORY, Session, need, write

pytestmark = pytest.mark.slow

# The makers' library fills in the user's settings, as it does in Claude Desktop.
COMMAND_FOR = """
import { readFileSync } from "node:fs";
import { getMcpConfigForManifest } from "@anthropic-ai/mcpb";
const [extensionPath, settings] = process.argv.slice(1);
const manifest = JSON.parse(readFileSync(`${extensionPath}/manifest.json`));
const options = { manifest, extensionPath, systemDirs: {}, userConfig: JSON.parse(settings), pathSeparator: "/" };
console.log(JSON.stringify(await getMcpConfigForManifest(options)));
"""


async def test_the_bundle_is_valid_and_runs_a_script_from_the_chosen_folders(world):
    world.run("install", "--ignore-scripts", "--prefix", ".", "@anthropic-ai/mcpb@2.1.2", command=need("npm"))
    packer, unpacked = world.root / "node_modules/.bin/mcpb", world.root / "Claude Extensions/skills"
    world.run(REPOSITORY / "bundle/build.py", "skills.mcpb", command=sys.executable)
    world.run("unpack", "skills.mcpb", unpacked, command=packer)
    assert "passes" in world.run("validate", unpacked / "manifest.json", command=packer).stdout

    def client(**settings):
        ask = ("--input-type=module", "--eval", COMMAND_FOR, unpacked, json.dumps(settings))
        config = json.loads(world.run(*ask, command=need("node")).stdout)
        assert config["command"] == "uv"
        variables = os.environ | {"UV_PYTHON": sys.executable}
        return Client(StdioServerParameters(command=find_uv_bin(), args=config["args"], env=variables, cwd="/"))

    async with client() as untouched:
        arguments = {"skill": "compensate-delay", "script": "scripts/compensate.py", "args": ["A1002"]}
        assert '"amount": "12.95"' in await Session(untouched).ok("run_skill_script", **arguments)

    letter = write(world.home / "My Documents/letter.txt", "Hello.")
    world.skill("reader", {"read.sh": 'cat "$1"'})
    async with client(skills=[str(world.skills)], read=[str(letter.parent)], unsandboxed=True) as chosen:
        read = {"skill": "reader", "script": "read.sh"}
        assert await Session(chosen).ok("run_skill_script", **read, args=[str(letter)]) == "exit code: 0\nHello."
        # The switch is for Windows, and takes no sandbox away where there is one.
        await Session(chosen).fails("run_skill_script", **read, args=[str(write(world.home / "other.txt", ""))])
