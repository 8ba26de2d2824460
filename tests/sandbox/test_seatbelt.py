"""What is particular to macOS. test_sandboxes.py runs the rest against the same stand-in."""

import os
import subprocess

import pytest

from skill_mcp_server.core import machine
from skill_mcp_server.sandbox import seatbelt, system
from skill_mcp_server.sandbox.inside import shared_tmp
from skill_mcp_server.sandbox.policy import Policy
from tests.stand_ins.sandbox_exec import Profile
from tests.support import write

pytestmark = pytest.mark.usefixtures("sandbox_exec")


def profile_for(world, **policy):
    enforcement = seatbelt.Seatbelt().enforce(Policy(tmp=write(world.root / "private/tmp/a", "").parent, **policy))
    return Profile([os.fsdecode(word) for word in enforcement.launcher["wrapper"][1:]])


def test_code_cannot_look_into_other_processes_or_use_the_users_services(world):
    profile = profile_for(world, net=True)
    assert profile.allows("sysctl-read", "hw.ncpu")
    assert profile.allows("process-info-pidinfo", "same-sandbox")
    for operation, subject in (
        ("sysctl-read", "kern.procargs2"),
        ("sysctl-read", "kern.proc.pid.1"),
        ("process-info-pidinfo", "others"),
        ("mach-lookup", "com.apple.pasteboard.1"),
        ("mach-lookup", "com.apple.SecurityServer"),
        ("network-outbound", "/var/run/docker.sock"),
        ("lsopen", ""),
        ("appleevent-send", ""),
    ):
        assert not profile.allows(operation, subject), (operation, subject)


def test_no_folder_above_a_protected_one_can_be_moved(world):
    project = world.root / 'a "project" (allow default)'
    hooks = write(project / "deep/.git/hooks/a", "").parent
    profile = profile_for(world, write=(project,), read=(hooks,))
    movable = [
        path
        for path in (project, project / "deep", hooks.parent, hooks)
        if profile.allows("file-write-unlink", str(path))
    ]
    assert movable == []
    assert profile.allows("file-write-unlink", f"{project}/deep/.git/index")


async def test_an_obeyed_file_that_does_not_exist_cannot_be_made(world, monkeypatch):
    policies = []
    enforce = seatbelt.Seatbelt.enforce

    def recording(self, policy):
        policies.append(policy)
        return enforce(self, policy)

    world.skill("a", {"a.sh": "true"})
    async with world.serve(sandbox="seatbelt") as session:
        await session.tools()
        monkeypatch.setattr(seatbelt.Seatbelt, "enforce", recording)
        await session.ok("run_skill_script", skill="a", script="a.sh")
    profile = profile_for(world, write=policies[0].write, absent=policies[0].absent)
    for name in (".mcp.json", ".claude/settings.local.json", ".claude/skills/new/SKILL.md"):
        assert not profile.allows("file-write-create", f"{world.workspace}/{name}")
    for name in ("report.md", ".git/config", "cloned/.mcp.json"):
        assert profile.allows("file-write-create", f"{world.workspace}/{name}")


async def test_a_skill_can_use_tmp_but_not_what_others_keep_there(world, monkeypatch):
    shared = write(world.root / "shared-tmp/theirs", "private").parent
    monkeypatch.setattr(seatbelt, "SHARED_TMP", str(shared))
    script = f"cd {shared}; echo mine >> out; cat out theirs; true"
    for name in "ab":
        world.skill(name, {"a.sh": script})
    async with world.serve(sandbox="seatbelt") as session:
        texts = [await session.ok("run_skill_script", skill=name, script="a.sh") for name in "aab"]
    assert [text.count("mine\n") for text in texts] == [1, 2, 0]
    assert not any("private" in text for text in texts)
    assert not profile_for(world).allows("file-write-create", f"{shared}/.git")
    assert not profile_for(world, multi_tenant=True).allows("file-write-create", f"{shared}/new")


def test_runs_that_overlap_keep_each_others_files_in_tmp(tmp_path):
    places = str(write(tmp_path / "tmp/theirs", "").parent), str(tmp_path / "record")
    first = shared_tmp.entries_of_others(*places)
    write(tmp_path / "tmp/out.pdf", "")
    second = shared_tmp.entries_of_others(*places)
    for others in (first, second):
        shared_tmp.record_new_entries(*places, others)
    assert shared_tmp.entries_of_others(*places) == ["theirs"]


async def test_homebrews_programs_and_xcodes_are_open_and_homebrews_data_is_not(world, monkeypatch):
    brew, xcode = world.root / "homebrew", world.root / "Xcode_26.app/Contents"
    open_files = [brew / "Cellar/jq/lib", brew / "opt/a", brew / "etc/openssl@3/cert.pem", xcode / "Frameworks/a"]
    closed_files = [brew / "var/postgres/table", brew / "etc/my.cnf"]
    for path in open_files + closed_files:
        write(path, f"{path}\n")
    write(xcode / "Developer/usr/bin/git", "#!/bin/sh\necho Xcode's git".replace("'", "")).chmod(0o755)
    (world.root / "developer_dir").symlink_to(xcode / "Developer")
    monkeypatch.setattr(system, "HOMEBREW_PREFIXES", (str(brew),))
    monkeypatch.setattr(machine, "XCODE_LINKS", (str(world.root / "developer_dir"),))
    monkeypatch.setenv("PATH", f"{world.root}/stand-ins:/usr/bin")
    world.skill("a", {"a.sh": 'git; cat "$@" 2>/dev/null; true'})
    async with world.serve(sandbox="seatbelt") as session:
        text = await session.ok(
            "run_skill_script", skill="a", script="a.sh", args=list(map(str, open_files + closed_files))
        )
    assert text.splitlines()[1:] == ["Xcodes git", *map(str, open_files)]


@pytest.mark.parametrize(
    ("arguments", "start", "is_folder"),
    [
        ("", "{tmp}/tmp.", False),
        ("-d", "{tmp}/tmp.", True),
        ("-d -t report", "{tmp}/report.", True),
        ("-dt report.XXXXXX", "{tmp}/report.", True),
        ("--directory -p {here}", "{here}/tmp.", True),
        ("-p{here}", "{here}/tmp.", False),
        ("own.XXXXXX", "own.", False),
    ],
)
def test_mktemp_keeps_to_tmpdir(tmp_path, arguments, start, is_folder):
    places = {"tmp": tmp_path / "a b", "here": tmp_path}
    places["tmp"].mkdir()
    command = [system.INSIDE / "macos/mktemp", *arguments.format(**places).split()]
    made = subprocess.check_output(command, env=os.environ | {"TMPDIR": str(places["tmp"])}, cwd=tmp_path, text=True)
    assert made.startswith(start.format(**places))
    assert (tmp_path / made.strip()).exists()
    assert (tmp_path / made.strip()).is_dir() == is_folder


async def test_a_scan_for_fonts_fails_in_the_way_that_matplotlib_handles(world):
    scan = "import subprocess; print(subprocess.run(['system_profiler', '-xml', 'SPFontsDataType']).returncode)"
    world.skill("a", {"a.py": scan})
    async with world.serve(sandbox="seatbelt") as session:
        assert (await session.ok("run_skill_script", skill="a", script="a.py")).startswith("exit code: 0\n1\n")
