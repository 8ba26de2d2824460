import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from skill_mcp_server.core.guard import Confined
from skill_mcp_server.library.contents import content_hash, files_in, hashes_of
from skill_mcp_server.library.in_place import InPlaceEdits
from skill_mcp_server.library.lock import Entry
from skill_mcp_server.library.store import Library, Step
from tests.library.conftest import lock_of, visible_files
from tests.support import REPOSITORY, skill_text, write

pytestmark = pytest.mark.slow

# Makes one change, and is killed just before its Nth rename.
KILLED = """
import os, signal, sys
from pathlib import Path
from tests.library import test_atomicity

left = int(sys.argv[1])

def kill_in_time(event, arguments):
    global left
    if event == "os.rename" and (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_in_time)
getattr(test_atomicity, sys.argv[2])(Path(sys.argv[3]))
"""


def put_version(root, version):
    library, steps = Library(root / "library"), []
    for name in ("a", "b"):
        staged = root / version / name
        write(staged / "SKILL.md", skill_text(name, body=version))
        hashes = hashes_of(files_in(staged))
        entry = Entry(folder=name, files=hashes, hash=content_hash(hashes))
        steps.append(Step(name, "update", library.current_hash(name, None), entry=entry, staged=staged))
    library.apply(steps)


def update(root):
    put_version(root, "third")


def undo(root):
    Library(root / "library").undo("a")


def correct_in_place(root):
    folder = root / "library/a"
    files = {name: Confined(root, write(root / "new" / name, skill_text("a"))) for name in ("SKILL.md", "x/y.md")}
    InPlaceEdits(root / "state").apply("a", folder, files, before=hashes_of(files_in(folder)))


@pytest.mark.parametrize("change", [update, undo, correct_in_place])
def test_a_change_that_is_killed_at_any_point_has_happened_whole_or_not_at_all(world, change):
    def prepared(name):
        for version in ("first", "second"):
            put_version(world.root / name, version)
        return world.root / name

    def seen(root):
        assert list(world.scan(library=str(root / "library"), state_dir=str(root / "state")).skills) == ["a", "b"]
        return {name: data for name, data in visible_files(root / "library").items() if "/." not in name}

    whole = prepared("whole")
    before = seen(whole)
    change(whole)
    after = seen(whole)
    outcomes = []
    for number in count(1):
        root = prepared(str(number))
        status = subprocess.call([sys.executable, "-c", KILLED, str(number), change.__name__, root], cwd=REPOSITORY)
        if status == 0:
            break
        assert status == -signal.SIGKILL
        outcomes.append(seen(root))
    assert outcomes[0] == before
    assert outcomes[1:] == [after] * (number - 2)


def test_a_folder_that_cannot_be_moved_changes_nothing(world, monkeypatch):
    put_version(world.root, "first")
    before = visible_files(world.skills)
    replace = os.replace

    def as_if_in_use(source, target):
        if source == world.skills / "b":
            raise PermissionError
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_if_in_use)
    with pytest.raises(PermissionError):
        update(world.root)
    assert Library(world.skills).entries().keys() == {"a", "b"}
    assert visible_files(world.skills) == before


def test_processes_that_add_at_once_lose_nothing(world, library):
    folders = [world.skill(f"s{number}") for number in range(4)]
    with ThreadPoolExecutor(len(folders)) as pool:
        list(pool.map(lambda folder: world.run("add", folder, "--yes"), folders))
    assert list(lock_of(library)) == [folder.name for folder in folders]


def test_finishing_a_killed_change_keeps_an_edit_made_since(world):
    put_version(world.root, "first")
    subprocess.call([sys.executable, "-c", KILLED, "3", "correct_in_place", world.root], cwd=REPOSITORY)
    write(world.skills / "a/SKILL.md", "mine")
    assert InPlaceEdits(world.root / "state").journal.settle()
    assert (world.skills / "a/SKILL.md").read_text() == "mine"
