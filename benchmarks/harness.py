"""A minimal stdio client, so that what is timed is the server, and what else the benchmarks share."""

import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

FLOOR = [sys.executable, str(Path(__file__).with_name("floor.py"))]
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}


def ours(scratch, *arguments, cache="cache"):
    config = scratch / "config.toml"
    config.touch()
    folders = ["--workspace", scratch / "work", "--state-dir", scratch / "state", "--cache-dir", scratch / cache]
    return [Path(sys.executable).with_name("skill-mcp-server"), "serve", "--config", config, *folders, *arguments]


class Connection:
    def __init__(self, command, env=None, *, agrees=False):
        self.launched = time.perf_counter()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), **pipes)
        self._ids = itertools.count()
        self._early = {}
        self.request("initialize", HELLO | {"capabilities": {"elicitation": {}}} if agrees else HELLO)
        self._write({"method": "notifications/initialized"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def send(self, method, params):
        number = next(self._ids)
        self._write({"id": number, "method": method, "params": params})
        return number

    def receive(self, number):
        while number not in self._early:
            message = json.loads(self.process.stdout.readline())
            if message.get("method") == "elicitation/create":
                self._write({"id": message["id"], "result": {"action": "accept", "content": {"decision": "once"}}})
            else:
                self._early[message.get("id")] = message
        message = self._early.pop(number)
        if "error" in message or message["result"].get("isError"):
            raise RuntimeError(f"a request failed: {str(message)[:500]}")
        return message["result"]

    def request(self, method, params=None):
        return self.receive(self.send(method, params or {}))

    def call(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"]

    def wait_for_index(self):
        while "is still being built" in self.call("search_skills", query="anything"):
            time.sleep(0.1)

    def megabytes(self, field="VmHWM"):
        return megabytes(self.process.pid, field)

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()


def megabytes(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def interleaved(actions, rounds):
    """The median seconds of each action. Taking turns exposes them all to the same noise."""
    samples = [[timed(action) for action in actions] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def report(label, value, floor=None):
    if floor is not None:
        value = f"{value * 1000:.2f} ms, {value / floor:.2f} x the floor"
    print(f"  {label:44} {value}", flush=True)


def write_skill(folder, files, description="A benchmark's skill."):
    files = {"SKILL.md": f"---\nname: {folder.name}\ndescription: {description}\n---\nSteps."} | files
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def write_adder(folder):
    meta = json.dumps({"name": folder.name, "description": "Adds."})
    write_skill(folder, {"meta.json": meta, "instruction.md": "Add.", "tools.py": "def add(a: int): return a + 1"})
