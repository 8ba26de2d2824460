"""Real parts for tests: a home with skills in it, the SDK's client, the installed command, and loopback servers."""

import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from contextlib import asynccontextmanager, closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from textwrap import dedent

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from skill_mcp_server.app import open_app
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.config.settings import load_settings
from skill_mcp_server.console.listener import listening
from skill_mcp_server.permissions.caller import LOCAL_USER
from skill_mcp_server.permissions.denial import with_command
from skill_mcp_server.protocol.server import serving
from skill_mcp_server.router.call import Face

REPOSITORY = Path(__file__).resolve().parent.parent
EXAMPLES = REPOSITORY / "skills"
COMMAND = str(Path(sys.executable).with_name("skill-mcp-server"))
PATIENCE = 30
"""Seconds after which a wait for an event counts as a hang."""


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def need(program):
    return shutil.which(program) or unavailable(f"{program} is not installed")


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
    return path


def skill_text(name, description="Does a thing that is worth describing.", body="Follow these steps.", header=""):
    return f"---\nname: {name}\ndescription: {description}\n{header}\n---\n\n{body}\n".encode()


def pack(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def git(repository, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = [need("git"), "-C", repository, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=PATIENCE).stdout.strip()


def commit(repository):
    git(repository, "init", "--quiet", "--initial-branch=main")
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message=change")
    return git(repository, "rev-parse", "HEAD")


class Session:
    def __init__(self, client, app=None, console=None):
        self.client = client
        self.console = console
        self.app = app

    async def call(self, tool, /, **arguments):
        return await self.client.call_tool(tool, arguments)

    async def ok(self, tool, /, **arguments):
        result = await self.call(tool, **arguments)
        assert not result.is_error, result.content[0].text
        return result.content[0].text

    async def fails(self, tool, /, **arguments):
        result = await self.call(tool, **arguments)
        assert result.is_error, result.content[0].text
        return result.content[0].text

    async def shell(self, skill, code, **arguments):
        """Returns the output of shell code that has to succeed."""
        text = await self.ok("run_skill_code", skill=skill, language="bash", code=code, **arguments)
        return text.removeprefix("exit code: 0\n")

    async def failing_shell(self, skill, code, **arguments):
        return await self.fails("run_skill_code", skill=skill, language="bash", code=code, **arguments)

    async def result(self, tool, arguments, caller=LOCAL_USER):
        """Calls the app directly, and so gives the result as a value."""
        face = Face(explain=partial(with_command, self.app.settings))
        return await self.app.call(tool, arguments, caller=caller, face=face, wait=True)

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}

    async def until(self, condition):
        """Waits for a snapshot of which `condition` holds."""
        with anyio.fail_after(PATIENCE):
            while True:
                changed = anyio.Event()
                self.app.on_change.add(changed.set)
                if condition(self.app.catalog.snapshot):
                    return
                await changed.wait()


class World:
    def __init__(self, root):
        self.root = root
        self.home = root / "home"
        self.skills = root / "library"
        self.workspace = self.home / "skill-workspace"
        self.home.mkdir()
        self.skills.mkdir()

    def skill(self, folder, files=None, *, name=None, **parts):
        write(self.skills / folder / "SKILL.md", skill_text(name or Path(folder).name, **parts))
        for path, content in (files or {}).items():
            write(self.skills / folder / path, content)
        return self.skills / folder

    def functions(self, name, code, **meta):
        write(self.skills / name / "meta.json", json.dumps({"name": name, "description": "Some functions.", **meta}))
        write(self.skills / name / "instruction.md", "Call them.")
        return write(self.skills / name / "tools.py", code).parent

    def settings(self, **flags):
        return load_settings({"skills": [str(self.skills)], **flags}, os.environ)

    def scan(self, *sources, **flags):
        with closing(Catalog(self.settings(skills=list(map(str, sources or [self.skills])), **flags))) as catalog:
            return catalog.snapshot

    @asynccontextmanager
    async def serve(self, mode="auto", on_form=None, **flags):
        async with (
            open_app(self.settings(**flags), wait_for_vectors=False) as app,
            listening(app) as console,
            serving(app, link_to=console.link_to) as server,
            Client(server, mode=mode, elicitation_callback=on_form) as client,
        ):
            yield Session(client, app, console)

    @asynccontextmanager
    async def launch(self, *arguments, **options):
        """The installed command, over stdio. Its log is in `root/log`."""
        server = StdioServerParameters(command=COMMAND, args=["serve", *map(str, arguments)], env=dict(os.environ))
        with open(self.root / "log", "a") as log:
            async with Client(stdio_client(server, errlog=log), **options) as client:
                yield Session(client)

    def run(self, *arguments, status=0, stdin="", command=COMMAND):
        done = subprocess.run([command, *map(str, arguments)], input=stdin, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done


@contextmanager
def http_server(answer):
    """`answer(request)` returns a status and a body. Yields the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            if status == 401:
                self.send_header("WWW-Authenticate", 'Basic realm="test"')
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with running(Handler) as url:
        yield url


@contextmanager
def running(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Beacon:
    """A named pipe in the workspace. It shows when processes have opened it, and when the last of them has died."""

    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(path)
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    async def _read(self):
        with anyio.fail_after(PATIENCE):
            await anyio.wait_readable(self._descriptor)
        return os.read(self._descriptor, 100)

    async def lit(self):
        assert await self._read()

    async def dark(self):
        while await self._read():
            pass
        os.close(self._descriptor)


# Leaves a grandchild in a session of its own, holding the beacon and stdout.
LINGERER = """
    import os, signal
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.write(os.open("beacon", os.O_WRONLY), b"lit")
            signal.pause()
        os._exit(0)
    signal.pause()
"""
