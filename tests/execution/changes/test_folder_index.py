"""Tests that the index finds exactly the files that changed, by scanning and by each kind of events."""

import os
import random
import shutil
from contextlib import closing

import pytest

from skill_mcp_server.core import limits
from skill_mcp_server.execution.changes import folder_index
from skill_mcp_server.execution.changes.folder_index import FolderIndex
from skill_mcp_server.execution.changes.watchdog_events import WatchdogEvents
from tests.support import write


def no_events(root):
    raise OSError("There are no watches left")


@pytest.fixture(params=[folder_index.open_events, WatchdogEvents, no_events])
def index(request, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_index, "open_events", request.param)
    monkeypatch.setattr(folder_index, "SMALL_FOLDER_ENTRIES", 0)
    root = write(tmp_path.resolve() / "root/old/kept.txt", "").parent.parent
    with closing(FolderIndex(root, ignored=frozenset([str(root / "ignored")]))) as index:
        yield index


def changes_by(action, index):
    index.start_record(action)
    action()
    return {os.path.relpath(path, index.root) for path in index.end_record(action) if os.path.lexists(path)}


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_it_agrees_with_comparing_every_file(index):
    chance = random.Random(1)
    names = ["a", "b", "a/a", "a/b", "b/a", "a/b/c"]

    def shuffle_files():
        for _ in range(4):
            folder, other = (index.root / chance.choice(names) for _ in range(2))
            action = chance.choice(["write", "write", "append", "delete", "move"])
            if action == "write":
                write(folder / f"{chance.random()}.txt", "new")
            elif action == "append":
                file = chance.choice(sorted(index.root.rglob("*.txt")))
                file.write_bytes(file.read_bytes() + b"more")
            elif action == "delete":
                shutil.rmtree(folder, ignore_errors=True)
            elif folder.exists() and not other.exists() and other.parent.exists() and folder not in other.parents:
                folder.rename(other)

    for _ in range(60):
        before = contents(index.root)
        found = changes_by(shuffle_files, index)
        assert found == {name for name, data in contents(index.root).items() if before.get(name) != data}


def test_what_is_only_opened_or_is_kept_by_tools_does_not_count(index):
    def work():
        (index.root / "old/kept.txt").open("r+").close()
        for name in ("node_modules/a.js", "ignored/a", ".git/objects/a", ".git/index", ".git/hooks/a", "made"):
            write(index.root / name, "")

    assert changes_by(work, index) == {".git/hooks/a", "made"}
    assert index.marks().keys() == {str(index.root / ".git")}


def test_a_folder_that_is_deleted_and_made_again_is_followed_afresh(index):
    changes_by(lambda: None, index)
    index.root.rename(index.root.with_name("earlier"))
    index.root.mkdir()
    assert changes_by(lambda: write(index.root / "old/a", ""), index) == {"old/a"}


def test_more_changes_than_the_system_keeps_events_for_are_all_found(index):
    names = {f"old/{number}" for number in range(6000)}
    assert changes_by(lambda: [(index.root / name).write_bytes(b"x") for name in names], index) == names


def test_with_events_no_folder_is_listed_again(tmp_path, monkeypatch):
    for number in range(folder_index.SMALL_FOLDER_ENTRIES + 1):
        write(tmp_path / "old" / str(number), "")
    with closing(FolderIndex(tmp_path, ignored=frozenset())) as index:
        changes_by(lambda: None, index)
        monkeypatch.delattr(os, "scandir")
        assert changes_by(lambda: write(tmp_path / "old/7", "edited"), index) == {"old/7"}
        monkeypatch.undo()


def test_past_the_limit_it_says_so_and_invents_no_change(index, monkeypatch):
    for name in ("a/1", "a/2", "b/c/3"):
        write(index.root / name, "")
    monkeypatch.setattr(limits, "FOLLOWED_ENTRIES", 2)
    assert changes_by(lambda: write(index.root / "top", ""), index) == {"top"}
    assert not index.is_complete
    assert changes_by(lambda: (monkeypatch.setattr(limits, "FOLLOWED_ENTRIES", 99), index.close()), index) == set()
    assert index.is_complete
