"""Tests that the cache is kept within its limit, with what real commands put there."""

import os

import anyio
import pytest

from skill_mcp_server import upkeep
from skill_mcp_server.app import open_app
from skill_mcp_server.core import limits
from skill_mcp_server.management.trimming import CacheTrimmer
from skill_mcp_server.sources.places import place_of
from tests.support import PATIENCE, commit, pack, skill_text, write

DAY = 24 * 3600


def grow_old(folder, days):
    for path in folder.rglob("*"):
        then = path.lstat().st_mtime - days * DAY
        os.utime(path, (then, then), follow_symlinks=False)


def files_in(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


async def trim(world, **flags):
    async with open_app(world.settings(**flags)) as app:
        CacheTrimmer(app.settings, catalog=app.catalog, index=app.index).trim()


def unpacked(world, name):
    archive = world.root / f"{name}.zip"
    if not archive.exists():
        pack(archive, {"SKILL.md": skill_text(name), "data": bytes(1_000_000)})
    return world.scan(archive).skills[name].folder


async def test_the_least_recently_used_goes_first_and_only_as_much_as_must(world, monkeypatch):
    folders = {}
    for name in ("first", "second", "third", "first"):
        folders[name] = unpacked(world, name)
        grow_old(world.settings().cache_dir, days=2)
    await trim(world)
    assert all(folder.exists() for folder in folders.values())
    monkeypatch.setattr(limits, "CACHE_BYTES", 2_500_000)
    await trim(world)
    assert [name for name, folder in folders.items() if folder.exists()] == ["first", "third"]


async def test_every_kind_is_trimmed_but_nothing_of_the_users(world, monkeypatch):
    cache = world.settings().cache_dir
    digest = "0123456789abcdef"
    names = ["notes.txt", "git/project/repository/objects/a", f"git/{digest}/a", f"index/{digest}/a", "index/a.html"]
    names += ["archives/2024/taxes/a.pdf", "environments/python/mine/pyvenv.cfg", "metadata/photos.jsonl"]
    users = {write(cache / name, "mine") for name in names}
    linked = write(world.root / "linked/a", "mine")
    (cache / "environments/python" / digest).symlink_to(linked.parent)

    world.skill("one", {"a.py": "print(1)"})
    commit(world.skills)
    archive = pack(world.root / "a.zip", {"SKILL.md": skill_text("two")})
    world.run("prepare", f"git+{world.skills.as_uri()}", archive)
    write(cache / f"index/vectors-{digest}.sqlite3", "x")
    write(cache / f"environments/node/{digest}.building-abcd1234/package.json", "{}")
    write(cache / f"git/.scratch-{digest}/a", "x")
    assert {path.name for path in cache.iterdir()} >= {"archives", "environments", "git", "index", "metadata"}

    monkeypatch.setattr(limits, "CACHE_BYTES", 0)
    nothing = world.root / "nothing"
    nothing.mkdir()
    before = files_in(cache)
    await trim(world, skills=[str(nothing)])
    assert files_in(cache) >= before, "All of it was used today."
    grow_old(cache, days=2)
    await trim(world, skills=[str(nothing)], no_install=True)
    assert len(list(cache.rglob("pyvenv.cfg"))) == 2
    await trim(world, skills=[str(nothing)])
    assert files_in(cache) == users
    assert linked.exists()


async def test_replaced_checkouts_and_archives_go_after_a_day(world):
    remote = place_of(f"git+{world.skills.as_uri()}", world.settings()).remote
    versions = []
    for name in ("one", "two"):
        world.skill(name)
        commit(world.skills)
        archive = pack(world.root / "a.zip", {"SKILL.md": skill_text(name)})
        versions += [remote.update(), world.scan(archive).skills[name].folder]
    await trim(world)
    assert all(folder.exists() for folder in versions)
    grow_old(world.settings().cache_dir, days=2)
    await trim(world)
    assert [folder.exists() for folder in versions] == [False, False, True, True]


@pytest.mark.parametrize("kind", ["git", "archive"])
async def test_a_server_trims_in_the_background_and_keeps_what_it_serves(world, monkeypatch, kind):
    unused = unpacked(world, "unused")
    world.skill("one")
    commit(world.skills)
    source = f"git+{world.skills.as_uri()}"
    if kind == "archive":
        source = str(pack(world.root / "one.zip", {"SKILL.md": skill_text("one")}))

    cache = world.settings().cache_dir
    trimmed = anyio.Event()
    real_trim = CacheTrimmer.trim

    def trim_two_days_later(self, checkpoint):
        grow_old(cache, days=2)
        real_trim(self, checkpoint)
        anyio.from_thread.run_sync(trimmed.set)

    world.run("prepare", source)
    monkeypatch.setattr(CacheTrimmer, "trim", trim_two_days_later)
    monkeypatch.setattr(upkeep, "_FIRST_TRIM_SECONDS", 0)
    monkeypatch.setattr(limits, "CACHE_BYTES", 0)
    indexes = set(cache.glob("index/*/v*"))
    async with world.serve(skills=[source], watch="off", refresh=0) as session:
        with anyio.fail_after(PATIENCE):
            await trimmed.wait()
        assert session.app.catalog.snapshot.skills["one"].folder.exists()
        assert set(cache.glob("index/*/v*")) == indexes != set()
    assert not unused.exists()
