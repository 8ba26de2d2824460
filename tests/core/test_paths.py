"""Paths compare as the file system compares them. Most of these run on a disk that ignores case, as a Mac's does."""

import os
import select
import stat
import subprocess
import sys
import unicodedata
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from skill_mcp_server.config.settings import default_config
from skill_mcp_server.core import paths
from skill_mcp_server.core.paths import may_be_inside, real
from skill_mcp_server.permissions.secret_files import is_secret_file
from tests.support import PATIENCE, REPOSITORY, need, skill_text, unavailable, write


@pytest.fixture
def mac_home(world):
    """The world's home folder, on that disk."""
    need("fusermount3")
    store = world.root / "store"
    store.mkdir()
    command = [sys.executable, REPOSITORY / "tests/stand_ins/mac_disk.py", store, world.home]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as disk:
        has_spoken, _, _ = select.select([disk.stdout], [], [], PATIENCE)
        if not has_spoken or not disk.stdout.readline():
            disk.kill()
            unavailable("FUSE does not work here")
        try:
            yield world.home
        finally:
            disk.terminate()
            disk.wait(PATIENCE)


def local(world):
    """The index and the records need locks, which that disk does not have."""
    return {"cache_dir": world.root / "cache", "state_dir": world.root / "state"}


def test_a_real_path_is_spelled_as_it_is_stored(mac_home):
    stored = write(mac_home / "Documents" / unicodedata.normalize("NFD", "Résumé.txt"), "")
    assert real(mac_home / "DOCUMENTS/résumé.TXT") == stored
    assert real(mac_home / "documents/New/File") == mac_home / "Documents/New/File"


def test_where_case_matters_it_is_kept(tmp_path):
    for name in ("ab", "AB"):
        (tmp_path / name).mkdir()
    assert [real(tmp_path / name).name for name in ("ab", "AB", "aB")] == ["ab", "AB", "aB"]


async def test_no_spelling_opens_what_is_protected(world, mac_home):
    write(mac_home / ".cursor/mcp.json", "{}")
    write(mac_home / "skills/x/SKILL.md", skill_text("x"))
    write(mac_home / "skills/x/.env", "KEY=1")
    write(mac_home / "notes.txt", "Hello.")
    write(default_config(), "timeout = 100")
    flags = {"skills": [str(mac_home / "Skills")], "allow_write": [mac_home], **local(world)}
    async with world.serve(**flags) as session:
        assert await session.ok("read_workspace_file", path="~/NOTES.txt") == "Hello."
        for path in (
            "~/.Cursor/mcp.json",
            "~/SKILLS/x/.env",
            "~/skills/X/.ENV",
            "~/.config/Skill-MCP-Server/config.toml",
        ):
            assert "never opened" in await session.fails("read_workspace_file", path=path)
        # The first exists, and the others do not yet.
        for path in ("~/.CONFIG/skill-mcp-server/Config.toml", "~/.Gemini/settings.json", "~/.Claude.JSON"):
            assert "never opened" in await session.fails("write_workspace_file", path=path, content="")
        for path in ("~/SKILLS/x/skill.md", "~/sKills/new/SKILL.md", "~/project/.MCP.json"):
            assert "Ask the user" in await session.fails("write_workspace_file", path=path, content="")
    assert default_config().read_text() == "timeout = 100"


async def test_any_spelling_opens_what_is_granted(world, mac_home):
    write(mac_home / "Documents/letter.txt", "Hello.")
    write(mac_home / "Skills/x/SKILL.md", skill_text("x"))
    world.run("grant", "x", "--read", "~/documents", "--skills", "~/SKILLS", "--cache-dir", world.root / "cache")
    async with world.serve(skills=["~/skills"], **local(world)) as session:
        assert await session.ok("read_workspace_file", path="~/DOCUMENTS/Letter.txt") == "Hello."
        assert "Wrote" in await session.ok("write_workspace_file", path="~/Skill-Workspace/a.txt", content="")
        snapshot = session.app.catalog.snapshot
        assert session.app.grants.of(snapshot.skills["x"]).read == (mac_home / "Documents",)
        # File events name the folder as it is stored.
        assert snapshot.trees == {str(mac_home / "Skills")}


@pytest.mark.parametrize("name", [".mcp.json.", ".mcp.json ", ".MCP.json::$DATA", ".mcp.json:stream", ".mcp.json./x"])
def test_what_windows_takes_for_a_name_counts_as_that_name(name):
    assert may_be_inside(f"/project/{name}", "/project/.mcp.json")
    assert not may_be_inside(f"/project/a{name}", "/project/.mcp.json")
    assert is_secret_file(name.partition("/")[0].lower().replace("mcp.json", "env"))


def test_a_skill_that_is_linked_by_a_junction_is_known_by_its_real_folder(world, monkeypatch):
    """Windows shows a junction as a plain folder with a tag, and here each link is shown so."""
    scandir = os.scandir

    def as_junction(entry):
        status = SimpleNamespace(st_mode=stat.S_IFDIR, st_reparse_tag=0xA0000003)
        answers = {"is_symlink": lambda: False, "is_dir": lambda **_: True, "stat": lambda **_: status}
        return SimpleNamespace(name=entry.name, path=entry.path, **answers)

    @contextmanager
    def with_junctions(folder):
        with scandir(folder) as entries:
            yield [as_junction(entry) if entry.is_symlink() else entry for entry in entries]

    target = write(world.home / ".agents/skills/a/SKILL.md", skill_text("a")).parent
    (world.skills / "a").symlink_to(target)
    with monkeypatch.context() as patch:
        patch.setattr(paths, "HAS_JUNCTIONS", True)
        patch.setattr(
            os, "scandir", lambda folder: with_junctions(folder) if folder == str(world.skills) else scandir(folder)
        )
        assert world.scan().skills["a"].folder == target
