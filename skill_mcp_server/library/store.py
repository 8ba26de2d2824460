"""Changes a library. A skill's folder and its entry in the lock change together, and the version before is kept."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import own_folder
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import real
from skill_mcp_server.library.contents import (
    Files,
    content_hash,
    copy_file,
    files_in,
    hashes_of,
    placed,
    untracked_in,
)
from skill_mcp_server.library.journal import Journal, Move
from skill_mcp_server.library.lock import LOCK_NAME, Entry, lock_bytes, read_lock
from skill_mcp_server.library.versions import FILES, UNDONE_FILES, Record, Versions, as_undone

HISTORY = ".history"
REVIEWED = "reviewed"
RESTORE = "restore"
"""This action only fills a missing folder. It keeps any entry that the lock has, and is not undone."""
NOT_THERE = ""
"""This stands for the content hash of a skill that has no folder."""


class Step(NamedTuple):
    """Is the change of one skill."""

    name: str
    action: str
    before: str
    """The content hash that the skill must still have."""
    entry: Entry | None = None
    """Without one, the skill is removed."""
    staged: Path | None = None
    """The folder with the entry's files."""


class Library:
    """Is a folder of pinned skills, which need not exist yet. Any number of processes can change it."""

    def __init__(self, folder: Path) -> None:
        self.folder = real(folder)
        self.lock_file = self.folder / LOCK_NAME
        self.journal = Journal(self.folder / HISTORY, within=self.folder)
        self.versions = Versions(self.folder / HISTORY)

    def entries(self) -> dict[str, Entry]:
        self.journal.settle()
        return read_lock(self.lock_file)

    def has_folder(self, name: str) -> bool:
        return os.path.lexists(self.folder / name)

    def files_of(self, name: str, entry: Entry | None) -> Files:
        """Returns the skill's files as they are now, with any edits."""
        return files_in(self.folder / name, entry.inner if entry else ".")

    def current_hash(self, name: str, entry: Entry | None) -> str:
        return content_hash(hashes_of(self.files_of(name, entry))) if self.has_folder(name) else NOT_THERE

    def apply(self, steps: Sequence[Step]) -> None:
        """Takes all the steps, or none."""
        with self._changing() as entries:
            moves = []
            for step in steps:
                old = entries.pop(step.name, None)
                moves += self._moves_for(step, old)
                if step.entry:
                    entries[step.name] = old if old and step.action == RESTORE else step.entry
            self.journal.carry_out([*moves, self._new_lock(entries)])
            for step in steps:
                self.versions.drop_old_ones(step.name)

    def undo(self, name: str) -> tuple[Record, Path]:
        """Puts back the version before the last change. Returns its record, and where the replaced files now are."""
        with self._changing() as entries:
            latest = self.versions.latest(name)
            if latest is None:
                raise Error(f"There is no change of {name} to undo.")
            folder, record = latest
            undone = as_undone(folder)
            moves = [Move(folder, undone)]
            if self.has_folder(name):
                moves.append(Move(self.folder / name, undone / UNDONE_FILES))
            moves.append(Move(undone / FILES, self.folder / name))
            entries.pop(name, None)
            if record.entry:
                entries[name] = record.entry
            self.journal.carry_out([*moves, self._new_lock(entries)])
        return record, undone / UNDONE_FILES

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Entry]]:
        history = own_folder(self.folder / HISTORY, "--library")
        with self.journal.locked():
            (history / ".gitignore").write_bytes(b"*\n")  # People keep their library in git.
            yield read_lock(self.lock_file)

    def _moves_for(self, step: Step, old: Entry | None) -> list[Move]:
        if self.current_hash(step.name, old) != step.before:
            raise Error(f"{step.name} has changed since this was proposed, so nothing was done. Ask for it again.")
        scratch, top = self.journal.scratch / step.name, self.folder / step.name
        moves = []
        if step.action != RESTORE:
            record = Record(action=step.action, entry=old)
            version = self.versions.prepare(step.name, record, scratch=scratch / "version")
            moves.append(Move(scratch / "version", version))
            if self.has_folder(step.name):
                moves.append(Move(top, version / FILES))
        if step.entry and step.staged:
            _copy_exactly(step.staged, scratch / "new", step.entry)
            for name, path in untracked_in(top, old.inner if old else ".").items():
                _carry_over(path, scratch / "new", placed(name, step.entry.inner))
            moves.append(Move(scratch / "new", top))
        return moves

    def _new_lock(self, entries: dict[str, Entry]) -> Move:
        new = self.journal.scratch / LOCK_NAME
        with open(new, "wb") as file:
            file.write(lock_bytes(entries))
            file.flush()
            os.fsync(file.fileno())
        return Move(new, self.lock_file)


def reviewed_copy(state_dir: Path, location: str) -> Library:
    """Returns the library that holds the approved version of each skill of a git source, for `--review`."""
    return Library(state_dir / REVIEWED / digest(location))


def check_staged(staged: Path, entry: Entry) -> Files:
    """Returns the files in `staged`, if they are those of the entry."""
    files = files_in(staged, entry.inner)
    if hashes_of(files) != entry.files:
        raise Error(f"The files of {entry.name} are no longer those that were shown, so nothing was done.")
    return files


def _copy_exactly(staged: Path, target: Path, entry: Entry) -> None:
    for name, file in files_in(staged, entry.inner).items():
        copy_file(file, target / placed(name, entry.inner))
    check_staged(target, entry)


def _carry_over(original: Path, top: Path, path: str) -> None:
    """Copies something of the user's into the new version. If it has no place there, the kept version still has it."""
    target = top / path
    if path.startswith("../") or os.path.lexists(target):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if original.is_symlink() or original.is_file():
        shutil.copy2(original, target, follow_symlinks=False)
    elif original.is_dir():
        shutil.copytree(original, target, symlinks=True)
