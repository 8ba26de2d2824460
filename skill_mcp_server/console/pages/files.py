"""Lists the workspace, and moves files into and out of it."""

import os
import stat
from typing import NamedTuple

from starlette.datastructures import UploadFile
from starlette.responses import Response, StreamingResponse

from skill_mcp_server.console.previews import as_download, attachment_headers, preview_of
from skill_mcp_server.console.visit import Visit
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import TEMPORARY_PREFIX
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.text import quote
from skill_mcp_server.management.folder_zip import LIMIT_IN_WORDS, FolderZip
from skill_mcp_server.management.workspace_files import Upload, WorkspaceFiles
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
    target = _files_of(visit).locate(visit.parameter("path"))
    parts = target.path.relative_to(target.root).parts
    trail = [("Files", visit.url("files"))]
    for depth, name in enumerate(parts, start=1):
        trail.append((name, visit.url("files", path="/".join(parts[:depth]))))

    if not os.path.lexists(target.path):
        raise Error(f"There is no file {quote('/'.join(parts))} in the workspace any more.")
    if not target.path.is_dir():
        preview = preview_of(target, mask=visit.app.grants.mask_for_files(visit.caller))
        return visit.show(
            "file",
            section="files",
            trail=trail[:-1],
            preview=preview,
            download_url=visit.url("files/download", path="/".join(parts)),
            folder_url=visit.url("files/download", path="/".join(parts[:-1])),
        )

    entries = _entries(target, parts)
    return visit.show(
        "files",
        trail=trail,
        folder="" if visit.caller.remote else str(target.path),
        path="/".join(parts),
        entries=entries[:_MOST_ENTRIES],
        total=len(entries),
        most_bytes=limits.UPLOAD_BYTES,
        zip_limit=LIMIT_IN_WORDS,
        can_upload=not visit.app.settings.read_only,
    )


def download(visit: Visit) -> Response:
    files = _files_of(visit)
    target = files.locate(visit.parameter("path"))
    if not target.path.is_dir():
        return as_download(target, visit.request)
    archive = FolderZip(files, target)
    return StreamingResponse(archive.chunks(), headers=attachment_headers(archive.name), media_type="application/zip")


def upload(visit: Visit) -> Response:
    uploads = []
    for field in visit.form.getlist("file"):
        if isinstance(field, UploadFile) and field.filename:
            uploads.append(Upload(field.filename, field.file, size=field.size or 0))
    saved = _files_of(visit).add(uploads, to=visit.parameter("path"))

    sentences = [f"Added {', '.join(file.name for file in saved)}."]
    for file in saved:
        if file.name != file.wanted_name:
            sentences.append(f"{file.wanted_name} was already there, and is unchanged.")
    sentences.append("In the chat, mention a file by its name.")
    return visit.go_to("files", notice=" ".join(sentences), path=visit.parameter("path"))


def _files_of(visit: Visit) -> WorkspaceFiles:
    app = visit.app
    return WorkspaceFiles(
        workspace=Workspace.of(visit.caller, app.settings),
        protected_paths=app.protected_paths,
        snapshot=visit.snapshot,
        read_only=app.settings.read_only,
    )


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
