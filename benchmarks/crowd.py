"""Many HTTP clients at once, each with a token and a session of its own, while skills are being edited."""

import asyncio
import itertools
import json
import os
import socket
import string
import subprocess
import time
from contextlib import contextmanager

import tomlkit

from benchmarks.harness import FLOOR, HELLO, megabytes, ours, report

CLIENTS = 200
GROUPS = 20
SECONDS = 60
TURNS = 6


class Client:
    """Bare HTTP/1.1: a library would use more of the machine than the server does."""

    def __init__(self, port, token):
        self._port = port
        self._headers = f"Host: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json\r\n"
        self._headers += "Accept: application/json, text/event-stream\r\n"
        self._ids = itertools.count()

    async def greet(self):
        await self.connect()
        headers, _ = await self._post({"id": next(self._ids), "method": "initialize", "params": HELLO})
        self._headers += f"Mcp-Session-Id: {headers['mcp-session-id']}\r\nMcp-Protocol-Version: 2025-11-25\r\n"
        await self._post({"method": "notifications/initialized"})
        self._writer.close()

    async def connect(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)

    async def call_until(self, deadline, params):
        """Whether each call succeeded."""
        await self.connect()
        outcomes = []
        while time.perf_counter() < deadline:
            _, body = await self._post({"id": next(self._ids), "method": "tools/call", "params": params})
            outcomes.append(b'"isError":false' in body)
        self._writer.close()
        return outcomes

    async def _post(self, message):
        data = json.dumps({"jsonrpc": "2.0", **message})
        self._writer.write(f"POST /mcp HTTP/1.1\r\n{self._headers}Content-Length: {len(data)}\r\n\r\n{data}".encode())
        lines = (await self._reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()[1:-1]
        headers = dict(line.split(": ", 1) for line in lines)
        body = await self._reader.readexactly(int(headers.get("content-length", 0)))
        while "transfer-encoding" in headers:
            size = int(await self._reader.readline(), 16)
            body += await self._reader.readexactly(size + 2)
            if not size:
                break
        return headers, body


@contextmanager
def listening(command):
    """Yields the process and its port, which becomes the command's last argument."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield process, port
        finally:
            process.kill()


def access_rules(shared_skill):
    """Each group alone has the skills that start with one letter."""
    letters = [letter for letter in string.ascii_lowercase if letter != shared_skill[0]][:GROUPS]
    members = {letter: [f"caller-{n}" for n in range(first, CLIENTS, GROUPS)] for first, letter in enumerate(letters)}
    return tomlkit.dumps({"access": {"groups": members, "only": {f"{letter}*": [letter] for letter in letters}}})


def measure(scratch, library, typical):
    tokens = [os.urandom(16).hex() for _ in range(CLIENTS)]
    (scratch / "tokens").write_text("".join(f"caller-{number}: {token}\n" for number, token in enumerate(tokens)))
    command = ours(scratch, library, "--token-file", scratch / "tokens", "--http")
    (scratch / "config.toml").write_text(access_rules(typical.parent.name))
    subprocess.run([command[0], "prepare", *command[2:-1], "--no-install"], check=True, stdout=subprocess.DEVNULL)
    print(f"{CLIENTS} HTTP callers in {GROUPS} groups for {SECONDS} s, with the audit log and an edit every second")
    with listening(command) as (server, port), listening(FLOOR) as (_, floor_port):
        asyncio.run(
            compare(
                server, [Client(port, each) for each in tokens], [Client(floor_port, each) for each in tokens], typical
            )
        )


async def compare(server, clients, floor_clients, main):
    for client in clients + floor_clients:
        await client.greet()
    load = {"name": "load_skill", "arguments": {"skill": main.parent.name}}
    outcomes, floor_outcomes, memory = [], [], []
    for _ in range(TURNS):
        floor_outcomes += await turn(floor_clients, {"name": "nothing"})
        editing = asyncio.create_task(edit(main))
        outcomes += await turn(clients, load)
        editing.cancel()
        memory.append(f"{megabytes(server.pid, 'VmRSS'):.0f}")
    report("Calls, and those that failed", f"{len(outcomes):,}, {outcomes.count(False)}")
    report("load_skill's throughput", f"{sum(outcomes) / sum(floor_outcomes):.0%} of the floor's")
    report(f"Memory after each {SECONDS // TURNS} s", f"{', '.join(memory)} MB")


async def turn(clients, params):
    deadline = time.perf_counter() + SECONDS / TURNS
    return list(itertools.chain(*await asyncio.gather(*(client.call_until(deadline, params) for client in clients))))


async def edit(main):
    text = main.read_text()
    while True:
        main.write_text(f"{text}\n{time.time()}")
        await asyncio.sleep(1)
