"""Tests that a git source is served whatever else its repository holds, and whatever became of its cache."""

import hashlib
import os
import shutil
import subprocess

import pytest

from skill_mcp_server.core import limits
from skill_mcp_server.sources import folder_writer
from skill_mcp_server.sources.places import place_of
from tests.support import PATIENCE, commit, git, need, skill_text, write


def url_of(world):
    return f"git+{world.skills.as_uri()}"


def remote_of(world):
    return place_of(url_of(world), world.settings()).remote


def passed_over(world, snapshot):
    """Returns each problem's message by its path in the repository."""
    checkout = remote_of(world).checkout()
    return {os.path.relpath(problem.path, checkout): problem.message for problem in snapshot.problems}


def commit_with(world, entries):
    """Adds `(mode, name, content)` entries at the top, also those that `git add` refuses. A list is a folder."""

    def run(*arguments, stdin):
        command = ["git", "-C", world.skills, *arguments]
        return subprocess.check_output(command, input=stdin, text=True, timeout=PATIENCE).strip()

    def tree_of(entries, lines=""):
        for mode, name, content in entries:
            if isinstance(content, list):
                lines += f"{mode} tree {tree_of(content)}\t{name}\n"
            elif mode == "160000":
                lines += f"{mode} commit {content}\t{name}\n"
            else:
                lines += f"{mode} blob {run('hash-object', '-w', '--stdin', stdin=content)}\t{name}\n"
        return run("mktree", stdin=lines)

    commit(world.skills)
    tree = tree_of(entries, git(world.skills, "ls-tree", "HEAD") + "\n")
    git(world.skills, "update-ref", "HEAD", git(world.skills, "commit-tree", "-m", "odd", tree))


def lfs_pointer(data):
    return (
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{hashlib.sha256(data).hexdigest()}\nsize {len(data)}\n"
    )


def test_a_submodule_is_named_by_list_and_check(world):
    world.skill("pack/one")
    commit_with(world, [("040000", "vendor", [("160000", "more", "1" * 40)])])
    for command in ("list", "check"):
        assert "vendor/more:1: warning: This is a submodule" in world.run(command, url_of(world)).stdout
    assert world.scan(url_of(world) + "#subdirectory=pack").problems == ()
    assert "submodule" in world.run("list", url_of(world) + "#subdirectory=vendor/more/skills", status=2).stderr


def test_files_are_served_as_committed_whatever_their_attributes(world):
    world.skill("one", {"run.sh": "echo $Id$\n"}).joinpath("run.sh").chmod(0o755)
    (world.skills / "one/link.sh").symlink_to("run.sh")
    attributes = "* text eol=crlf ident export-ignore filter=gone\n*.md working-tree-encoding=UTF-16\n"
    commit_with(world, [("100644", ".gitattributes", attributes)])
    write(world.home / ".gitconfig", '[filter "gone"]\nsmudge = no-such-program\nrequired = true\n')
    snapshot = world.scan(url_of(world))
    script = snapshot.skills["one"].folder / "link.sh"
    assert (script.read_bytes(), script.is_symlink(), os.access(script, os.X_OK)) == (b"echo $Id$\n", True, True)
    assert snapshot.problems == ()


def test_a_name_that_cannot_be_written_costs_only_itself(world):
    world.skill("one")
    outside = world.root / "outside"
    outside.mkdir()
    large = "x" * 10_000
    entries = [
        ("100644", "n" * 300, large),
        ("040000", ".GIT", [("100644", "config", large)]),
        ("040000", "..", [("100644", "escaped", "x")]),
        ("120000", "both", str(outside)),
        ("040000", "both", [("100644", "escaped", "x")]),
        ("100644", "twice", "a"),
        ("100644", "twice", "b"),
        ("100644", "z", "last"),
    ]
    commit_with(world, entries)
    snapshot = world.scan(url_of(world))
    checkout = remote_of(world).checkout()
    assert list(snapshot.skills) == ["one"]
    assert passed_over(world, snapshot).keys() == {"n" * 300, ".GIT/config", "../escaped", "both", "twice"}
    assert list(world.root.rglob("escaped")) == [checkout / "both/escaped"]
    assert (checkout / "z").read_text() == "last"


def test_on_windows_the_names_that_it_refuses_are_passed_over(world, monkeypatch):
    refused = {"one/aux.md", "one/12:30.log", "one/why?.md", "one/dot./a", "one/a\\b"}
    world.skill("one", {path.removeprefix("one/"): "x" for path in {*refused, "one/auxiliary.md"}})
    commit(world.skills)
    monkeypatch.setattr(folder_writer, "_IS_WINDOWS", True)
    snapshot = world.scan(url_of(world))
    assert passed_over(world, snapshot).keys() == refused
    assert sorted(os.listdir(snapshot.skills["one"].folder)) == ["SKILL.md", "auxiliary.md"]


def test_only_files_outside_the_skills_are_limited(world, monkeypatch):
    monkeypatch.setattr(limits, "UNRELATED_BYTES", 1000)
    monkeypatch.setattr(limits, "UNRELATED_FILES", 5)
    world.skill("one", {"assets/large.bin": "x" * 5000})
    write(world.skills / "video.mp4", "x" * 2000)
    for number in range(40):
        write(world.skills / f"data/{number:02}.csv", "x")
    commit(world.skills)
    snapshot = world.scan(url_of(world))
    assert (snapshot.skills["one"].folder / "assets/large.bin").stat().st_size == 5000
    assert len(os.listdir(remote_of(world).checkout() / "data")) == 5
    assert len(snapshot.problems) == 20
    assert snapshot.problems[-1].message.endswith("The same holds for 16 more.")


@pytest.fixture
def lfs_repository(world):
    """Has a skill's asset and an unrelated file in Git LFS. The user's git requires a filter that is not installed."""
    world.skill("one", {"logo.png": lfs_pointer(b"logo")})
    write(world.skills / "demo.png", lfs_pointer(b"demo"))
    commit_with(world, [("100644", ".gitattributes", "*.png filter=lfs -text\n")])
    write(world.home / ".gitconfig", '[filter "lfs"]\nprocess = no-such-git-lfs filter-process\nrequired = true\n')


def test_lfs_files_that_cannot_be_had_are_named(world, lfs_repository):
    snapshot = world.scan(url_of(world))
    assert os.listdir(snapshot.skills["one"].folder) == ["SKILL.md"]
    problems = passed_over(world, snapshot)
    assert "could not be downloaded" in problems["one/logo.png"]
    assert "belongs to no skill" in problems["demo.png"]


def test_a_skills_lfs_file_arrives_with_the_first_fetch_that_can_get_it(world, lfs_repository):
    need("git-lfs")
    world.scan(url_of(world))
    digest = hashlib.sha256(b"logo").hexdigest()
    write(world.skills / ".git/lfs/objects" / digest[:2] / digest[2:4] / digest, b"logo")
    remote_of(world).update()
    snapshot = world.scan(url_of(world))
    assert (snapshot.skills["one"].folder / "logo.png").read_bytes() == b"logo"
    assert passed_over(world, snapshot).keys() == {"demo.png"}


def test_an_lfs_file_that_a_skill_cites_or_links_to_is_downloaded_too(world):
    need("git-lfs")
    folder = world.skill("skills/one", body="Use ../../common/cited.png and ${CLAUDE_PLUGIN_ROOT}/fonts/")
    (folder / "logo.png").symlink_to("../../common/linked.png")
    wanted = ["common/cited.png", "common/linked.png", "fonts/serif/a.ttf"]
    for path in (*wanted, "demo.png"):
        write(world.skills / path, lfs_pointer(b"data"))
    commit(world.skills)
    digest = hashlib.sha256(b"data").hexdigest()
    write(world.skills / ".git/lfs/objects" / digest[:2] / digest[2:4] / digest, b"data")
    assert passed_over(world, world.scan(url_of(world))).keys() == {"demo.png"}
    for path in wanted:
        assert (remote_of(world).checkout() / path).read_bytes() == b"data"


def test_a_repository_with_sha256_ids_is_served(world):
    git(world.skills, "init", "--quiet", "--object-format=sha256")
    world.skill("one")
    commit(world.skills)
    assert list(world.scan(url_of(world)).skills) == ["one"]


def spoil_objects(folder):
    for file in (folder / "repository/objects").rglob("*"):
        if file.is_file():
            file.unlink()
            file.write_bytes(b"spoilt")


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: write(folder / "repository/refs/served.lock", ""),
        lambda folder: write(folder / "repository/shallow.lock", ""),
        lambda folder: write(folder / "repository/config", "[broken"),
        lambda folder: write(folder / "repository/HEAD", ""),
        lambda folder: write(folder / "repository/refs/served", b"\0" * 41),
        lambda folder: shutil.rmtree(folder / "repository/objects"),
        lambda folder: write(folder / "current", b"\xff\0"),
        spoil_objects,
    ],
)
def test_a_damaged_cache_is_mended_by_the_next_fetch(world, damage):
    world.skill("one")
    commit(world.skills)
    remote = remote_of(world)
    remote.update()
    damage(remote.folder)
    world.skill("two")
    commit(world.skills)
    remote.update()
    assert list(world.scan(url_of(world)).skills) == ["one", "two"]


def test_a_checkout_that_lost_files_is_written_again(world):
    world.skill("one")
    commit(world.skills)
    checkout = remote_of(world).update()
    (checkout / "one/SKILL.md").unlink()
    assert (remote_of(world).update() / "one/SKILL.md").read_bytes() == skill_text("one")


def test_the_cached_repository_drops_what_earlier_commits_needed(world):
    remote = remote_of(world)
    for _ in range(12):
        world.skill("one", {"data.bin": os.urandom(100_000)})
        commit(world.skills)
        remote.update()
    assert sum(path.stat().st_size for path in (remote.folder / "repository/objects").rglob("*.*")) < 800_000
    assert not list((remote.folder / "repository/objects").glob("??/*"))
