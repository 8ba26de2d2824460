"""Decides which files of their workspace a person may open, and saves the files that they add to it."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import BinaryIO, NamedTuple

from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.core.text import quote
from skill_mcp_server.permissions.protected_paths import ProtectedPaths
from skill_mcp_server.state.workspaces import Workspace


class Upload(NamedTuple):
    """Is a file that a person has sent."""

    filename: str
    content: BinaryIO
    size: int


class Saved(NamedTuple):
    """Says what an upload is called in the workspace. The two names differ if its own was taken."""

    name: str
    wanted_name: str


@dataclass(frozen=True, kw_only=True)
class WorkspaceFiles:
    """Is one caller's workspace, as they may use it by hand."""

    workspace: Workspace
    protected_paths: ProtectedPaths
    snapshot: Snapshot
    read_only: bool

    def locate(self, path: str | Path) -> Confined:
        """Returns where `path` leads, or raises an error if that may not be opened."""
        root = self.workspace.ensure()
        target = confine(root / path, [root])
        if target is None:
            raise Error(f"{quote(str(path))} leads out of the workspace, so it is not opened here.")
        if self.protected_paths.hides(target.path, root=root):
            raise Error(f"{quote(str(path))} holds keys or the server's own settings, and is never opened.")
        return target

    def add(self, uploads: Sequence[Upload], *, to: str) -> list[Saved]:
        """Saves the uploads in a folder of the workspace. None of them replaces a file."""
        if self.read_only:
            raise Error("The server is --read-only, and takes no files.")
        folder = self.locate(to)
        if not uploads:
            raise Error("Choose a file first.")
        # All names are checked first, so that a refusal leaves nothing half done.
        targets = [self._target_for(upload.filename, folder) for upload in uploads]
        size = sum(upload.size for upload in uploads)
        self.workspace.check_room(self.workspace.used() + size)

        saved = [self._save(upload, target) for upload, target in zip(uploads, targets, strict=True)]
        self.workspace.note_growth(size)
        return saved

    def _target_for(self, filename: str, folder: Confined) -> Confined:
        name = PureWindowsPath(filename).name  # That drops the folders in front, with either kind of slash.
        if name in ("", "..") or "\0" in name:
            raise Error(f"{quote(filename)} cannot be the name of a file. Nothing was added.")
        self.locate(folder.path / name)
        target = Confined(folder.root, folder.path / name)
        if self.protected_paths.forbids_writing(target.path, root=target.root, sources=self.snapshot.places):
            raise Error(f"{quote(name)} would change a skill, a host's settings or git's hooks. Nothing was added.")
        return target

    def _save(self, upload: Upload, wanted: Confined) -> Saved:
        with self.workspace.editing(wanted.path):
            path = _free_path(wanted.path)
            with Confined(wanted.root, path).writing() as file:
                shutil.copyfileobj(upload.content, file)
        return Saved(path.name, wanted_name=wanted.path.name)


def _free_path(wanted: Path) -> Path:
    """Returns `wanted` or, if that is taken, a path such as `report (2).pdf`."""
    path = wanted
    number = 1
    while os.path.lexists(path):
        number += 1
        path = wanted.with_stem(f"{wanted.stem} ({number})")
    return path
