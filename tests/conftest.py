import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings
from uv import find_uv_bin

from skill_mcp_server.sandbox.selection import BACKENDS, NATIVE, probe
from tests.fake_api import KEY, FakeApi
from tests.support import PATIENCE, REPOSITORY, World, need, running, unavailable, write

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def download_cache():
    """uv's real cache, which tests keep although they have a home of their own."""
    return subprocess.check_output([find_uv_bin(), "cache", "dir"], text=True, timeout=PATIENCE).strip()


@pytest.fixture
def world(tmp_path, monkeypatch, download_cache):
    world = World(tmp_path.resolve())
    for name in list(os.environ):
        if name.startswith(("SKILL_MCP_", "XDG_", "ANTHROPIC_", "OTEL_", "CODEX_", "CLAUDE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(world.home))
    monkeypatch.setenv("BROWSER", "true")  # No test opens the developer's own browser.
    monkeypatch.setenv("UV_CACHE_DIR", download_cache)
    monkeypatch.chdir(world.root)
    return world


@pytest.fixture(params=NATIVE)
def sandbox(request):
    if failure := probe(BACKENDS[request.param]):
        unavailable(f"{request.param} does not work here: {failure}")
    return request.param


@pytest.fixture
def sandbox_exec(world, monkeypatch):
    """On Linux, puts a stand-in for macOS's program on the PATH."""
    if sys.platform == "linux":
        need("bwrap")
        script = f'#!/bin/sh\nexec "{sys.executable}" -I -S "{REPOSITORY}/tests/stand_ins/sandbox_exec.py" "$@"'
        program = write(world.root / "stand-ins/sandbox-exec", script)
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")


@pytest.fixture(params=dict.fromkeys([*NATIVE, "seatbelt"]))
def any_sandbox(request):
    """Like `sandbox`, and also Seatbelt through its stand-in."""
    if request.param == "seatbelt":
        request.getfixturevalue("sandbox_exec")
    if failure := probe(BACKENDS[request.param]):
        unavailable(f"{request.param} does not work here: {failure}")
    return request.param


@pytest.fixture
def api(world, monkeypatch):
    api = FakeApi()
    with running(api.handler()) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
        yield api
    assert not api.rejected
