"""Corrects a skill in one of the user's plain folders, and keeps the files that were replaced in the state folder."""

import os
import secrets
import shutil
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import TEMPORARY_PREFIX, refuse_if_read_only
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.paths import real
from skill_mcp_server.library.contents import Files, Hashes, copy_file, hashes_of
from skill_mcp_server.library.journal import Journal, Move
from skill_mcp_server.library.versions import FILES, UNDONE_FILES, Record, Versions, as_undone


class InPlaceEdits:
    """Replaces single files, because the folder itself is the user's, and may be a repository."""

    def __init__(self, state_dir: Path) -> None:
        self.journal = Journal(state_dir / "edits")
        self.versions = Versions(state_dir / "edits")

    def apply(self, name: str, folder: Path, files: Files, *, before: Hashes) -> None:
        """Writes all of `files` into `folder`, or none. `before` has the hashes of the files that they replace."""
        with self.journal.locked():
            existing = _existing(folder, list(files))
            if hashes_of(existing) != before:
                raise Error(f"{name} has changed since this was proposed, so nothing was done. Ask for it again.")
            scratch = self.journal.scratch / "version"
            record = Record(action="correct", folder=str(folder), names=tuple(files))
            version = self.versions.prepare(name, record, scratch=scratch)
            for file_name, file in existing.items():
                copy_file(file, scratch / FILES / file_name)
            self._write(folder, files, first=Move(scratch, version))
            self.versions.drop_old_ones(name)

    def undo(self, name: str) -> tuple[Record, Path]:
        """Puts back the files from before the last change. Returns its record, and where the replaced files now are."""
        with self.journal.locked():
            latest = self.versions.latest(name)
            if latest is None:
                raise Error(f"There is no change of {name} to undo.")
            version, record = latest
            folder = Path(record.folder)
            if not folder.is_dir():
                raise Error(f"{folder} no longer exists. The files from before the change are in {version / FILES}.")
            current, earlier = _existing(folder, list(record.names)), _existing(version / FILES, list(record.names))
            shutil.rmtree(version / UNDONE_FILES, ignore_errors=True)
            for file_name, file in current.items():
                copy_file(file, version / UNDONE_FILES / file_name)
            added = [file.path for file_name, file in current.items() if file_name not in earlier]
            self._write(folder, earlier, first=Move(version, as_undone(version)), deleting=added)
        return record, as_undone(version) / UNDONE_FILES

    def _write(self, folder: Path, files: Files, *, first: Move, deleting: list[Path] | None = None) -> None:
        """New files wait in the skill's folder, because a rename cannot cross from one disk to another."""
        waiting = folder / f"{TEMPORARY_PREFIX}{secrets.token_hex(8)}"
        moves = [first]
        try:
            for number, (name, file) in enumerate(files.items()):
                copy_file(file, waiting / str(number))
                if (folder / name).exists():
                    shutil.copymode(folder / name, waiting / str(number))
                moves.append(Move(waiting / str(number), folder / name))
            moves += [Move(path, waiting / f"deleted-{number}") for number, path in enumerate(deleting or ())]
            self.journal.carry_out(moves)
        finally:
            if not self.journal.is_open():
                shutil.rmtree(waiting, ignore_errors=True)


def check_replaceable(folder: Path, name: str) -> None:
    """Raises an error unless the file can be written in place."""
    path = folder / name
    if str(real(path)).casefold() != str(path).casefold():
        raise Error(f"{path} is reached through a link, so it is not changed. Ask the user to edit it.")
    if path.is_dir() or any(parent.is_file() for parent in path.parents):
        raise Error(f"{path} cannot be written, because a file and a folder would have the same name.")
    refuse_if_read_only(path)


def _existing(folder: Path, names: list[str]) -> Files:
    for name in names:
        check_replaceable(folder, name)
    return {name: Confined(folder, folder / name) for name in names if os.path.exists(folder / name)}
