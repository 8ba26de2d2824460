"""Tests that the catalog serves while nothing can be written, and catches up once something can."""

import logging
import resource
from contextlib import closing, contextmanager

import anyio

from skill_mcp_server import upkeep
from skill_mcp_server.catalog import content_store
from skill_mcp_server.catalog.catalog import Catalog
from tests.support import PATIENCE, write


@contextmanager
def room_for(size):
    """Makes a write fail, or stop short, once its file has that size."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def body_after_a_bad_edit(world, catalog, name):
    write(world.skills / name / "SKILL.md", "")  # This is what an editor leaves on a full disk.
    catalog.reload()
    return catalog.content(catalog.snapshot.skills[name]).body


def test_the_last_good_version_outlasts_a_full_disk(world):
    for name in "ab":
        world.skill(name, body=name * 100)
    settings = world.settings()
    with room_for(10):
        catalog = Catalog(settings)
        catalog.save_metadata()
        catalog.retry_writes()
        during = body_after_a_bad_edit(world, catalog, "a")
    with closing(catalog):
        assert during == "a" * 100
        catalog.retry_writes()
        assert body_after_a_bad_edit(world, catalog, "b") == "b" * 100
        assert list((settings.cache_dir / "metadata").iterdir())


def test_text_that_did_not_fit_in_memory_is_kept_once_there_is_room(world, monkeypatch):
    monkeypatch.setattr(content_store, "_MOST_WAITING_BYTES", 150)
    for name in "ab":
        world.skill(name, body=name * 100)
    settings = world.settings()
    with room_for(0):
        catalog = Catalog(settings)
        served = catalog.content(catalog.snapshot.skills["b"]).body
    with closing(catalog):
        assert served == "b" * 100
        catalog.retry_writes()
        assert [body_after_a_bad_edit(world, catalog, name) for name in "ab"] == ["a" * 100, "b" * 100]


async def test_a_server_saves_its_metadata_once_it_can(world, monkeypatch, caplog):
    monkeypatch.setattr(upkeep, "_CATALOG_RETRY_SECONDS", 0.01)
    caplog.set_level(logging.INFO)
    world.skill("a")
    folder = world.settings().cache_dir / "metadata"
    write(folder, "This file is in the folder's way.")
    failed, saved = anyio.Event(), anyio.Event()

    def notice(record):
        anyio.from_thread.run_sync(failed.set if "cannot be saved" in record.msg else saved.set)
        return True

    monkeypatch.setattr(logging.getLogger("skill_mcp_server.catalog.metadata_cache"), "filters", [notice])
    async with world.serve() as session:
        assert "skill_a" in await session.tools()
        with anyio.fail_after(PATIENCE):
            await failed.wait()
            folder.unlink()
            await saved.wait()
        assert list(folder.iterdir())
