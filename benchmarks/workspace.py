"""What a large workspace adds to a run."""

import re
import subprocess
from contextlib import ExitStack
from functools import partial

from benchmarks.harness import Connection, interleaved, ours, report, write_adder, write_skill

MAKES_FILES = """
import os
os.makedirs("new/deep", exist_ok=True)
for path in ("top.txt", "new/deep/made.txt", "499/99.txt"):
    with open(path, "a") as file:
        file.write("x")
"""


def add_files(workspace):
    for folder in range(500):
        (workspace / str(folder)).mkdir()
        for number in range(100):
            (workspace / f"{folder}/{number}.txt").touch()


def add_repositories(workspace):
    for number in range(300):
        subprocess.run(["git", "init", "--quiet", workspace / f"repository-{number}"], check=True)


def measure(scratch):
    library = scratch / "beside"
    write_skill(library / "scripts", {"empty.py": "", "make.py": MAKES_FILES})
    write_adder(library / "functions")
    workspaces = {name: scratch / name for name in ("nothing", "50,000 files", "300 repositories")}
    for workspace in workspaces.values():
        workspace.mkdir()
    add_files(workspaces["50,000 files"])
    add_repositories(workspaces["300 repositories"])

    for sandbox in ("bubblewrap", "landlock"):
        print(f"A large workspace under {sandbox}")
        with ExitStack() as stack:
            commands = [
                ours(scratch, library, "--sandbox", sandbox, "--workspace", each) for each in workspaces.values()
            ]
            servers = dict(zip(workspaces, map(stack.enter_context, map(Connection, commands)), strict=True))
            compare(
                "A warm call",
                servers,
                300,
                "call_skill_function",
                skill="functions",
                function="add",
                arguments={"a": 1},
            )
            compare("A script", servers, 20, "run_skill_script", skill="scripts", script="empty.py")
            check_files_made(servers["50,000 files"], workspaces["50,000 files"])


def compare(label, servers, rounds, tool, **arguments):
    calls = [partial(server.call, tool, **arguments) for server in servers.values()]
    times = interleaved(calls, rounds)
    for name, seconds in zip(servers, times, strict=True):
        report(f"{label} beside {name}", f"{seconds * 1000:.1f} ms, {seconds / times[0]:.2f} x")


def check_files_made(server, workspace):
    listed = re.findall(r"(?m)^- (.*) \(", server.call("run_skill_script", skill="scripts", script="make.py"))
    if listed != [str(workspace / path) for path in ("top.txt", "499/99.txt", "new/deep/made.txt")]:
        raise RuntimeError(f"the files made are wrong: {listed}")
    report("The files made beside 50,000 files", "right")
