"""What adding one skill costs, beside a shallow clone of its whole repository."""

import shutil
import subprocess
from itertools import count

from benchmarks.harness import Connection, interleaved, ours, report, write_skill

SKILLS = 400


def measure(scratch, skills):
    remote = scratch / "remote"
    folders = [folder for folder in sorted(skills.iterdir()) if folder.is_dir()][:SKILLS]
    for folder in folders:
        shutil.copytree(folder, remote / "skills" / folder.name)
    git = ["git", "-C", remote, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Skills"], ["gc", "-q"]):
        subprocess.run([*git, *arguments], check=True)

    served = scratch / "served"
    write_skill(served / "one", {})
    program, _serve, *flags = ours(scratch, "--skills", served, "--library", scratch / "added")
    numbers = count()

    def clone():
        subprocess.run(["git", "clone", "-q", "--depth=1", remote.as_uri(), scratch / str(next(numbers))], check=True)

    def add_by_command():
        command = [program, "add", remote.as_uri(), "--skill", folders[next(numbers)].name, "--yes", *flags]
        assert b"Added" in subprocess.run(command, check=True, capture_output=True).stdout

    def add_by_tool():
        assert "Added" in server.call("add_skills", source=remote.as_uri(), skills=[folders[next(numbers)].name])

    print(f"Adding one skill of {len(folders)}; the floor is a shallow clone")
    with Connection([program, "serve", *flags], agrees=True) as server:
        base, by_tool = interleaved([clone, add_by_tool], 15)
    report("With add_skills and two forms, until it is served", by_tool, base)
    base, by_command = interleaved([clone, add_by_command], 15)
    report("With the command, which also starts Python", by_command, base)
