"""Real parts for tests over HTTP: the server as a process, the SDK's client, and nginx."""

import json
import re
import socket
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tests.support import PATIENCE, REPOSITORY, Session, need, write


def wait_for_log(server, pattern):
    """Returns the match in the first message that has one. A server that stays silent is killed."""
    deadline = threading.Timer(PATIENCE, server.kill)
    deadline.start()
    try:
        for line in server.stderr:
            if found := re.search(pattern, json.loads(line)["message"]):
                return found
    finally:
        deadline.cancel()
    pytest.fail(f"The server ended without logging {pattern}")


def bearer(token="first-token"):
    return {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}


@asynccontextmanager
async def connect(url, way="modern", token="first-token", **options):
    async with httpx2.AsyncClient(headers=bearer(token), timeout=PATIENCE) as http:
        transport = (
            sse_client(f"{url}/sse", bearer(token))
            if way == "sse"
            else streamable_http_client(f"{url}/mcp", http_client=http)
        )
        async with Client(transport, mode="auto" if way == "modern" else "legacy", **options) as client:
            yield Session(client)


def link_in(text):
    return re.search(r"http://[^\s']+", text)[0]


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {{}}
http {{
    access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    upstream skills {{ server {0}; server {1} backup; }}
    server {{
        listen 127.0.0.1:{port};
        location / {{ proxy_pass http://skills; proxy_http_version 1.1; proxy_buffering off; proxy_set_header Host $http_host; }}
    }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def started(world, *flags, limits=None, under=()):
    """Yields the server's process, with its `url`. `limits` holds the values to make small."""
    command = [*under, sys.executable, "-P", REPOSITORY / "tests/small_server.py", json.dumps(limits or {})]
    with subprocess.Popen(
        [*command, "serve", world.skills, "--http", "0", *flags], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            server.url = wait_for_log(server, r"Listening on (\S+),")[1]
            yield server
        finally:
            server.kill()


@contextmanager
def behind_nginx(world, replicas):
    """Yields the URL at which the first replica answers, or the second if that is down."""
    port = free_port()
    text = NGINX.format(*(each.url.removeprefix("http://") for each in replicas), port=port)
    config, url = write(world.root / "nginx.conf", text), f"http://127.0.0.1:{port}"
    with subprocess.Popen([need("nginx"), "-p", world.root, "-c", config, "-e", "stderr"]) as nginx:
        try:
            world.run(
                "-fsS", "--noproxy", "*", "--retry", "9", "--retry-connrefused", f"{url}/healthz", command=need("curl")
            )
            yield url
        finally:
            nginx.kill()
