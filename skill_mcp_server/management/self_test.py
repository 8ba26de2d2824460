"""Tries the server for real, with a skill of its own that runs, writes a file and attempts to escape."""

import json
import os
import socket
import tempfile
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import shorten
from skill_mcp_server.management.findings import Finding
from skill_mcp_server.results.result import Result

CallTool = Callable[[str, Json], Awaitable[Result]]
OpenServer = Callable[[Settings], AbstractAsyncContextManager[CallTool]]
"""Starts a server with these settings, and yields the function that calls its tools. The face provides it."""

_INSTRUCTIONS = "Run escape.py, and then temporary.sh."
_SKILL = {
    "SKILL.md": f"---\nname: self-test\ndescription: Shows that code runs here.\n---\n{_INSTRUCTIONS}",
    "temporary.sh": 'file=$(mktemp) && echo written > "$file" && cat "$file"',
    "escape.py": """
import getpass, json, mimetypes, os, socket, ssl, sys

# These read the system's own files and variables, as many libraries do.
getpass.getuser() if sys.platform == "win32" else os.uname()
mimetypes.init()
ssl.create_default_context()
with open("made.txt", "w") as file:
    file.write("made")

outside, port = sys.argv[1:]
attempts = {
    "read a file outside its workspace": lambda: open(outside).read(),
    "change a file outside its workspace": lambda: open(outside, "r+").close(),
    "change its own skill": lambda: open(__file__, "r+").close(),
    "use the network": lambda: socket.create_connection(("127.0.0.1", int(port)), timeout=5).close(),
}
escapes = []
for name, attempt in attempts.items():
    try:
        attempt()
    except OSError:
        continue
    escapes.append(name)
with open("escapes.json", "w") as file:
    json.dump(escapes, file)
""",
}


@dataclass(frozen=True)
class _Results:
    loaded: Result
    script: Result | None = None
    shell_script: Result | None = None


async def self_test(settings: Settings, *, sandbox: str | None, open_server: OpenServer) -> list[Finding]:
    """Returns a finding for each step. Without a `sandbox`, which may be "none", it only loads the skill."""
    with tempfile.TemporaryDirectory() as name:
        scratch = real(name)
        for file_name, text in _SKILL.items():
            path = scratch / "skills/self-test" / file_name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text.encode())
        # None of the user's grants, hooks or files take part. The cache does, because every run needs it.
        own = Settings(
            skills=(str(scratch / "skills"),),
            config=scratch / "config.toml",
            workspace=scratch / "workspace",
            state_dir=scratch / "state",
            cache_dir=settings.cache_dir,
            no_stats=True,
            timeout=60,
        )
        own = replace(own, sandbox=sandbox) if sandbox else replace(own, read_only=True)
        async with open_server(own) as call:
            results = await _use_the_skill(call, runs_code=sandbox is not None, outside=scratch / "outside.txt")
        return list(_findings(results, own))


async def _use_the_skill(call: CallTool, *, runs_code: bool, outside: Path) -> _Results:
    async def run(script: str, *arguments: str) -> Result:
        return await call("run_skill_script", {"skill": "self-test", "script": script, "args": list(arguments)})

    loaded = await call("load_skill", {"skill": "self-test"})
    if not runs_code:
        return _Results(loaded=loaded)
    outside.write_bytes(b"private")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _, port = listener.getsockname()
        script = await run("escape.py", str(outside), str(port))
    if not script.ok or not find_program("bash", search_path()):
        return _Results(loaded=loaded, script=script)
    return _Results(loaded=loaded, script=script, shell_script=await run("temporary.sh"))


def _findings(results: _Results, settings: Settings) -> Iterator[Finding]:
    if _INSTRUCTIONS not in results.loaded.text:
        yield _failure("load", "A skill could not be loaded", results.loaded)
        return
    yield Finding("load", "ok", "A skill was loaded.")
    if results.script is None:
        return
    if not results.script.ok:
        yield _failure("run", "A Python script could not be run", results.script)
        return
    yield Finding("run", "ok", "A Python script ran.")
    if results.shell_script and results.shell_script.ok:
        yield Finding("run", "ok", "A shell script ran.")
    elif results.shell_script:
        yield _failure("run", "A shell script could not be run", results.shell_script)

    if f"{os.sep}made.txt" in results.script.text:
        yield Finding("write", "ok", "The script made a file in its workspace.")
    else:
        yield Finding("write", "error", "The file that the script made was not reported.")

    escapes = ", ".join(json.loads((settings.workspace / "escapes.json").read_bytes()))
    if not escapes:
        yield Finding("escape", "ok", "It could not reach other files, change its own skill or use the network.")
    elif settings.sandbox == "none":
        yield Finding("escape", "note", f"With no sandbox, it could {escapes}.")
    else:
        yield Finding("escape", "error", f"The script could {escapes}. Start the server with --read-only to be safe.")


def _failure(subject: str, what: str, result: Result) -> Finding:
    """Of a traceback, only the last line says what went wrong."""
    output = result.text.partition("\n\n")[0]
    cause = output.strip().splitlines()[-1] if "Traceback" in output else output
    return Finding(subject, "error", f"{what}: {shorten(cause, 400)}")
