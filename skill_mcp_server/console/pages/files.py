"""Lists the workspace, and moves files into and out of it."""

import itertools
import os
import shutil
import stat
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from starlette.datastructures import UploadFile
from starlette.responses import Response

from skill_mcp_server.console.previews import as_download, preview_of
from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import TEMPORARY_PREFIX
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.core.text import quote
from skill_mcp_server.state.workspaces import Workspace

_MOST_ENTRIES = 500
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


class _Entry(NamedTuple):
    name: str
    path: str
    is_folder: bool
    is_image: bool
    size: int
    changed_at: float


def show(visit: Visit) -> Response:
    target = _locate(visit, visit.parameter("path"))
    parts = target.path.relative_to(target.root).parts
    trail = [("Files", visit.url("files"))]
    for depth, name in enumerate(parts, start=1):
        trail.append((name, visit.url("files", path="/".join(parts[:depth]))))

    if not os.path.lexists(target.path):
        raise Error(f"There is no file {quote('/'.join(parts))} in the workspace any more.")
    if not target.path.is_dir():
        preview = preview_of(target, mask=visit.app.grants.mask_for_files(visit.caller))
        download_url = visit.url("files/download", path="/".join(parts))
        return visit.show("file", section="files", trail=trail[:-1], preview=preview, download_url=download_url)

    entries = _entries(target, parts)
    return visit.show(
        "files",
        trail=trail,
        folder="" if visit.caller.remote else str(target.path),
        path="/".join(parts),
        entries=entries[:_MOST_ENTRIES],
        total=len(entries),
        most_bytes=limits.UPLOAD_BYTES,
        can_upload=not visit.app.settings.read_only,
    )


def download(visit: Visit) -> Response:
    return as_download(_locate(visit, visit.parameter("path")))


def upload(visit: Visit) -> Response:
    if visit.app.settings.read_only:
        raise Error("The server is --read-only, and takes no files.")
    folder = _locate(visit, visit.parameter("path"))
    uploads = [each for each in visit.form.getlist("file") if isinstance(each, UploadFile) and each.filename]
    if not uploads:
        raise Error("Choose a file first.")
    # All names are checked first, so that a refusal leaves nothing half done.
    targets = [_target_for(visit, folder, str(each.filename)) for each in uploads]
    workspace, size = _workspace(visit), sum(each.size or 0 for each in uploads)
    workspace.check_room(workspace.used() + size)

    names, remarks = [], []
    for each, wanted in zip(uploads, targets, strict=True):
        saved = _save(visit, each, wanted)
        names.append(saved.name)
        if saved != wanted.path:
            remarks.append(f" {wanted.path.name} was already there, and is unchanged.")
    workspace.note_growth(size)
    notice = f"Added {', '.join(names)}.{''.join(remarks)} In the chat, mention a file by its name."
    return visit.go_to("files", notice=notice, path=visit.parameter("path"))


def _workspace(visit: Visit) -> Workspace:
    return Workspace.of(visit.caller, visit.app.settings)


def _locate(visit: Visit, path: str | Path) -> Confined:
    root = _workspace(visit).ensure()
    target = confine(root / path, [root])
    if target is None:
        raise Error(f"{quote(str(path))} leads out of the workspace, so it is not opened here.")
    if visit.app.protected_paths.hides(target.path, root=root):
        raise Error(f"{quote(str(path))} holds keys or the server's own settings, and is never opened.")
    return target


def _entries(folder: Confined, parts: tuple[str, ...]) -> list[_Entry]:
    """Returns the newest first, because that is usually what a skill has just made."""
    entries = []
    for name, status in folder.entries():
        if name.startswith(TEMPORARY_PREFIX) or name == ".DS_Store":
            continue
        is_image = stat.S_ISREG(status.st_mode) and name.lower().endswith(_IMAGE_SUFFIXES)
        path = "/".join([*parts, name])
        entries.append(_Entry(name, path, stat.S_ISDIR(status.st_mode), is_image, status.st_size, status.st_mtime))
    return sorted(entries, key=lambda entry: -entry.changed_at)


def _target_for(visit: Visit, folder: Confined, filename: str) -> Confined:
    name = PureWindowsPath(filename).name  # That drops the folders in front, with either kind of slash.
    if name in ("", "..") or "\0" in name:
        raise Error(f"{quote(filename)} cannot be the name of a file. Nothing was added.")
    _locate(visit, folder.path / name)
    target = Confined(folder.root, folder.path / name)
    sources = visit.snapshot.places
    if visit.app.protected_paths.forbids_writing(target.path, root=target.root, sources=sources):
        raise Error(f"{quote(name)} would change a skill, a host's settings or git's hooks. Nothing was added.")
    return target


def _save(visit: Visit, upload: UploadFile, wanted: Confined) -> Path:
    """Saves under the wanted name or, if that is taken, under one such as `report (2).pdf`."""
    numbered = (wanted.path.with_stem(f"{wanted.path.stem} ({number})") for number in itertools.count(2))
    with _workspace(visit).editing(wanted.path):
        path = next(each for each in itertools.chain([wanted.path], numbered) if not os.path.lexists(each))
        with Confined(wanted.root, path).writing() as file:
            shutil.copyfileobj(upload.file, file)
    return path
