"""Tests that a running server follows changes to its sources."""

import errno
import random
import shutil
from contextlib import suppress

import pytest
from watchdog.events import EventsLostEvent
from watchdog.observers.inotify_c import InotifyFD

from skill_mcp_server.catalog.file_events import FileEvents, file_system_of
from tests.support import commit, git, pack, skill_text, write


def has(*ids):
    """Returns the condition that a snapshot holds exactly these skills."""
    return lambda snapshot: set(snapshot.skills) == set(ids)


async def watching(world, session):
    """Returns once a change has been seen, so that the next one is seen through events and not by the first scan."""
    for _ in range(2):
        marker = world.skill("marker")
        await session.until(lambda snapshot: "marker" in snapshot.skills)
        shutil.rmtree(marker)
        await session.until(lambda snapshot: "marker" not in snapshot.skills)


@pytest.mark.parametrize("mode", ["auto", "poll"])
async def test_a_skill_is_added_saved_atomically_renamed_and_removed(world, mode):
    async with world.serve(watch=mode) as session:
        folder = world.skill("a")
        await session.until(has("a"))
        write(folder / ".tmp", skill_text("b", body="Saved")).replace(folder / "SKILL.md")
        await session.until(has("b"))
        assert "Saved" in await session.ok("skill_b")
        (world.skills / "group").mkdir()
        folder = folder.rename(world.skills / "group/b")
        await session.until(lambda snapshot: "b" in snapshot.skills and snapshot.skills["b"].category == "group")
        folder.rename(world.root / "out")
        await session.until(has())


async def test_a_bad_edit_keeps_the_last_good_version_and_says_so(world):
    main = world.skill("a", body="Good text") / "SKILL.md"
    poem = write(world.skills / "p.yaml", "name: p\ndescription: A poem.\nprompt: Good poem")
    async with world.serve() as session:
        main.write_text("---\nname: a\ndescri")
        poem.write_text("name: p\n")
        await session.until(lambda snapshot: all(skill.stale for skill in snapshot.skills.values()))
        text = await session.ok("skill_a")
        assert text.startswith("Good text")
        assert f"last good version of the skill, because its latest edit is broken. {main}:1" in text
        assert (await session.ok("skill_p")).startswith("Good poem")
        world.skill("a", body="Mended")
        await session.until(lambda snapshot: not snapshot.skills["a"].stale)
        assert await session.ok("skill_a") == "Mended"


async def test_links_made_later_and_a_root_made_again_are_followed(world):
    away = write(world.root / "away/SKILL.md", skill_text("away"))
    async with world.serve() as session:
        await watching(world, session)
        (world.skills / "link").symlink_to(away.parent)
        await session.until(has("away"))
        write(away, skill_text("edited"))
        await session.until(has("edited"))
        for name in ("second", "third"):
            shutil.rmtree(world.skills)
            world.skill(name)
            await session.until(has(name))
        await watching(world, session)


async def test_an_archive_is_replaced_and_outlasts_a_half_written_one(world):
    archive = pack(world.skills / "a.zip", {"SKILL.md": skill_text("one")})
    async with world.serve() as session:
        pack(archive, {"SKILL.md": skill_text("two")})
        await session.until(has("two"))
        archive.write_bytes(b"PK")
        await session.until(lambda snapshot: snapshot.problems)
        assert "Follow" in await session.ok("skill_two")


async def test_a_checkout_of_a_thousand_skills_takes_a_few_reloads(world):
    world.skill("base")
    base = commit(world.skills)
    for number in range(1000):
        world.skill(f"s{number}")
    commit(world.skills)
    git(world.skills, "checkout", "--quiet", base)
    async with world.serve(read_only=True) as session:
        await watching(world, session)
        reloads = []
        session.app.on_change.add(lambda: reloads.append(1))
        git(world.skills, "checkout", "--quiet", "main")
        await session.until(lambda snapshot: len(snapshot.skills) == 1001)
    assert len(reloads) <= 8


async def test_lost_events_mean_a_full_scan(world, monkeypatch):
    on_any_event = FileEvents.on_any_event

    def lose_the_event(self, _event):
        on_any_event(self, EventsLostEvent(str(world.skills)))

    monkeypatch.setattr(FileEvents, "on_any_event", lose_the_event)
    world.skill("deep/a")
    async with world.serve() as session:
        await watching(world, session)
        world.skill("deep/a", name="b")
        await session.until(has("b"))


@pytest.mark.parametrize("from_the_start", [True, False])
async def test_it_polls_and_says_so_when_inotify_runs_dry(world, monkeypatch, caplog, from_the_start):
    def dry(*_):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    async with world.serve() as session:
        if not from_the_start:
            await watching(world, session)
        monkeypatch.setattr(InotifyFD, "add_callback", dry)
        for name in ("a", "b", "c"):
            world.skill("folder", name=name)
            await session.until(has(name))
    assert "Polling for changes" in caplog.text


def test_the_file_system_of_a_path_is_that_of_its_deepest_mount(tmp_path):
    table = write(tmp_path / "mounts", "a / ext4 rw\nb /mnt/my\\040share nfs4 rw\n")
    assert file_system_of("/mnt/my share/x", table=table) == "nfs4"
    assert file_system_of("/mnt/my", table=table) == "ext4"


def disturb(world, chance):
    """Does one random file operation, mostly inside the source."""

    def place():
        root = chance.choice([world.skills] * 4 + [world.root / "outside"])
        names = chance.choices("abc", k=chance.randint(1, 3))
        return root.joinpath(*names)

    def remove(path):
        if path.is_symlink():
            path.unlink()
        else:
            shutil.rmtree(path)

    name = chance.choice("pqrs")
    path = place()
    operations = [
        lambda: write(path / "SKILL.md", skill_text(name, body=str(chance.random()))),
        lambda: write(path / ".new", skill_text(name)).replace(path / "SKILL.md"),
        lambda: write(path / f"{name}.yaml", f"name: {name}\ndescription: d\nprompt: {chance.random()}"),
        lambda: pack(path / "x.zip", {"SKILL.md": skill_text(name)}),
        lambda: (path / "SKILL.md").unlink(),
        lambda: remove(path),
        lambda: path.rename(place()),
        lambda: path.rename(place()),
        lambda: path.symlink_to(place()),
    ]
    operation = chance.choice(operations)
    with suppress(OSError):
        operation()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
async def test_after_any_file_operations_the_catalog_equals_a_fresh_scan(world, seed):
    chance = random.Random(seed)
    async with world.serve(read_only=True) as session:
        await watching(world, session)
        for _ in range(8):
            for _ in range(chance.randint(1, 15)):
                disturb(world, chance)
            fresh = world.scan()
            await session.until(lambda snapshot, fresh=fresh: snapshot == fresh)
    assert fresh.skills
