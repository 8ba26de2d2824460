import glob
import os
import shutil
import signal
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager

import httpx2
import pytest

from tests.console.conftest import browser  # noqa: F401
from tests.http_support import free_port, started
from tests.support import PATIENCE, http_server, unavailable, write

ACCESS = """
[access]
admins = ["platform"]
groups = { platform = ["admin"], hr = ["first"] }
only = { "hr-*" = ["hr"], "mcp_payroll_*" = ["hr"] }
"""
CALLS_THE_API = """
import os, sys, urllib.request
request = urllib.request.Request(sys.argv[1], headers={"Authorization": os.environ["API_KEY"]})
print(urllib.request.urlopen(request).read().decode())
"""


def token_of(name):
    return f"the-long-token-of-{name}"


@pytest.fixture
def serve(world):
    """Starts a server for the callers admin, first and second. Only first is in the group hr."""
    write(world.root / "tokens", "".join(f"{name}: {token_of(name)}\n" for name in ("admin", "first", "second")))
    write(world.settings().config, ACCESS)

    def serve(*flags):
        server = stack.enter_context(started(world, "--token-file", "tokens", *flags))
        server.log = []
        server.reader = reader = threading.Thread(target=server.log.extend, args=(server.stderr,), daemon=True)
        reader.start()
        stack.callback(reader.join, PATIENCE)
        stack.callback(server.kill)
        return server

    with ExitStack() as stack:
        yield serve


@contextmanager
def console(url, name):
    """Yields an HTTP client that has signed in."""
    with httpx2.Client(base_url=f"{url}/console/", headers={"Origin": url}, timeout=PATIENCE) as client:
        assert client.post("sign-in", data={"token": token_of(name)}).status_code == 303
        yield client


@pytest.fixture
def echo_api(world):
    """Is the URL of an API that repeats the key that it is given, with the skill `api` to call it."""
    world.skill("api", {"call.py": CALLS_THE_API})
    keys = []

    def answer(request):
        keys.append(request.headers["Authorization"])
        return 200, f"Hello, {keys[-1]}".encode()

    with http_server(answer) as url:
        yield url, keys


class Postgres:
    """Is a server of this test's own, on loopback. It refuses to run as root."""

    def __init__(self, folder):
        programs = [*glob.glob("/usr/lib/postgresql/*/bin/postgres"), shutil.which("postgres")]
        self._bin = os.path.dirname(programs[0] or unavailable("PostgreSQL is not installed"))
        self._options = {"cwd": folder, "user": "nobody" if os.getuid() == 0 else None}
        self._port = str(free_port())
        self.url = f"postgresql://skills@127.0.0.1:{self._port}/postgres"
        os.chmod(folder, 0o777)
        command = [f"{self._bin}/initdb", "-D", "data", "-U", "skills", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*command, "--locale=C"], check=True, capture_output=True, **self._options)

    def start(self):
        command = [f"{self._bin}/postgres", "-D", "data", "-h", "127.0.0.1", "-p", self._port, "-k", ""]
        self._process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **self._options)
        assert any("ready to accept connections" in line for line in self._process.stderr)

    def crash(self):
        if self._process.poll() is None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.communicate(timeout=PATIENCE)


@pytest.fixture
def postgres():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        yield server
        server.crash()
