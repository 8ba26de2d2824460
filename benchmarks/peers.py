"""Other skill servers, each installed into an environment of its own."""

import subprocess
from typing import NamedTuple

from uv import find_uv_bin

FASTMCP = """
import sys
from fastmcp import FastMCP
from fastmcp.server.providers.skills import SkillsDirectoryProvider
FastMCP("skills", providers=[SkillsDirectoryProvider(roots=sys.argv[1])]).run(show_banner=False)
"""


class Peer(NamedTuple):
    packages: list[str]
    command: list[str]
    listing: str
    load: object
    """Given a skill's name, the method and parameters that load it."""


def tool(name, **arguments):
    return "tools/call", {"name": name, "arguments": arguments}


PEERS = {
    "agent-skills-mcp": Peer(
        ["agent-skills-mcp"],
        ["agent-skills-mcp", "--skill-folder"],
        "tools/list",
        lambda name: tool(f"get_skill_{name}"),
    ),
    "skillz": Peer(["skillz"], ["skillz"], "tools/list", lambda name: tool(name, task="load")),
    "fastmcp": Peer(
        ["fastmcp"],
        ["python", "-c", FASTMCP],
        "resources/list",
        lambda name: ("resources/read", {"uri": f"skill://{name}/SKILL.md"}),
    ),
}


def install(name, scratch):
    """The command that starts it, less the folder of skills."""
    folder, uv = scratch / name, [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "--python", ">=3.12", folder], check=True)
    subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", folder, *PEERS[name].packages], check=True)
    program, *arguments = PEERS[name].command
    return [folder / "bin" / program, *arguments]
