"""Whether the server grows over many calls of every kind."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import Connection, ours, report, write_adder, write_skill

CALLS = 10_000
LOOKS = 5
AT_ONCE = 8


def measure(scratch, library, queries):
    own = scratch / "enduring"
    write_skill(own / "scripts", {"ok.sh": "echo ok", "bad.py": "raise SystemExit(3)"})
    write_adder(own / "adder")
    step = {"uses": "call_skill_function", "with": {"skill": "adder", "function": "add", "arguments": {"a": "{{ 1 }}"}}}
    (own / "flow.yaml").write_text(json.dumps({"name": "flow", "description": "Adds.", "steps": [step]}))
    names = [folder.name for folder in sorted(library.iterdir())[:200]]
    chance = random.Random(0)
    kinds = [
        (30, lambda: ("search_skills", {"query": chance.choice(queries)})),
        (30, lambda: ("load_skill", {"skill": chance.choice(names)})),
        (5, lambda: ("load_skill", {"skill": f"missing-{chance.random()}"})),
        (5, lambda: ("read_skill_file", {"skill": "scripts", "path": "ok.sh"})),
        (5, lambda: ("write_workspace_file", {"path": "note.txt", "content": str(chance.random())})),
        (5, lambda: ("read_workspace_file", {})),
        (10, lambda: ("call_skill_function", {"skill": "adder", "function": "add", "arguments": {"a": 1}})),
        (5, lambda: ("run_workflow", {"skill": "flow"})),
        (5, lambda: ("run_skill_script", {"skill": "scripts", "script": chance.choice(["ok.sh", "bad.py"])})),
    ]
    weights, makers = zip(*kinds, strict=True)

    print(f"{CALLS:,} mixed calls, {AT_ONCE} at once, with edits")
    with Connection(ours(scratch, own, library)) as server:
        server.wait_for_index()
        for look in range(1, LOOKS + 1):
            write_skill(own / "edited", {}, f"Version {look}.")
            for _ in range(CALLS // LOOKS // AT_ONCE):
                calls = (make() for make in chance.choices(makers, weights, k=AT_ONCE))
                for number in [server.send("tools/call", {"name": name, "arguments": given}) for name, given in calls]:
                    with suppress(RuntimeError):  # Some are meant to fail.
                        server.receive(number)
            report(f"After {look * CALLS // LOOKS:,}", holdings(server))


def holdings(server):
    folder = Path(f"/proc/{server.process.pid}")
    threads = list((folder / "task").iterdir())
    children = sum(len((thread / "children").read_text().split()) for thread in threads)
    files = len(os.listdir(folder / "fd"))
    return f"{server.megabytes('VmRSS'):.0f} MB, {len(threads)} threads, {children} children, {files} open files"
