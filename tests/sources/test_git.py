"""Tests git sources, with local repositories and a server on the loopback interface."""

import base64
import shutil

import pytest

from skill_mcp_server.core.errors import SettingsError
from tests.support import commit, git, http_server, skill_text, write


def test_a_ref_and_a_subdirectory_choose_what_is_served(world):
    world.skill("pack/one")
    world.skill("other/two")
    first = commit(world.skills)
    git(world.skills, "branch", "release/1")
    git(world.skills, "tag", "--annotate", "--message=v1", "v1")
    world.skill("pack/three")
    commit(world.skills)
    url = f"git+{world.skills.as_uri()}"
    assert list(world.scan(url).skills) == ["one", "three", "two"]
    for ref in ("v1", "release/1", first, first[:8]):
        assert list(world.scan(f"t={url}@{ref}#subdirectory=pack").skills) == ["t-one"]
    for bad, message in (
        ("@nope", "cannot be fetched"),
        ("#subdirectory=../..", "no folder"),
        ("@--upload-pack=x", "not of the form"),
    ):
        with pytest.raises(SettingsError, match=message):
            world.scan(url + bad)


def test_prepare_updates_and_the_last_checkout_outlasts_its_remote(world):
    world.skill("one")
    (world.skills / "out").symlink_to(write(world.root / "outside/SKILL.md", skill_text("outside")).parent)
    commit(world.skills)
    url = f"git+{world.skills.as_uri()}"
    origin = world.scan(url).skills["one"].origin
    world.skill("two")
    commit(world.skills)
    assert list(world.scan(url).skills) == ["one"]
    world.run("prepare", url, "--no-install")
    shutil.rmtree(world.skills)
    assert "last checkout stays in service" in world.run("prepare", url, "--no-install", status=1).stderr
    snapshot = world.scan(url)
    assert list(snapshot.skills) == ["one", "two"]
    assert snapshot.skills["one"].origin == origin


async def test_a_running_server_fetches_every_refresh(world):
    world.skill("one")
    commit(world.skills)
    async with world.serve(skills=[f"git+{world.skills.as_uri()}"], refresh=0.1) as session:
        world.skill("two")
        commit(world.skills)
        await session.until(lambda snapshot: "two" in snapshot.skills)
        assert "Follow these steps" in await session.ok("skill_two")


def test_credentials_are_used_but_never_shown_stored_or_asked_for(world):
    world.skill("one")
    commit(world.skills)
    git(world.skills, "update-server-info")

    authorization = "Basic " + base64.b64encode(b"me:s3cr3t-right").decode()

    def answer(request):
        if request.headers.get("Authorization") != authorization:
            return 401, b""
        path, _, _query = request.path.removeprefix("/repo/").partition("?")
        file = world.skills / ".git" / path
        if not file.is_file():
            return 404, b""
        return 200, file.read_bytes()

    with http_server(answer) as url:
        anonymous = world.run("list", f"git+{url}/repo", status=2)
        refused = world.run("list", f"git+{url.replace('//', '//me:s3cr3t-wrong@')}/repo", status=2)
        accepted = world.run("list", f"git+{url.replace('//', '//me:s3cr3t-right@')}/repo")
    assert "prompts disabled" in anonymous.stderr
    assert accepted.stdout.startswith("one ")
    for run in (anonymous, refused, accepted):
        assert "s3cr3t" not in run.stdout + run.stderr
    assert not any(b"s3cr3t" in path.read_bytes() for path in world.home.rglob("*") if path.is_file())


def test_a_commit_without_the_subdirectory_does_not_replace_one_that_has_it(world):
    world.skill("pack/one")
    commit(world.skills)
    url = f"git+{world.skills.as_uri()}#subdirectory=pack"
    world.scan(url)
    (world.skills / "pack").rename(world.skills / "moved")
    commit(world.skills)
    assert "has no folder pack" in world.run("prepare", url, status=1).stderr
    assert list(world.scan(url).skills) == ["one"]
