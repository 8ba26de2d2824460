"""Writes the files of a commit to a folder, just as they were committed, and records what it passed over.

git's own checkout is not used. It runs the filters that a repository names, rewrites line ends, and gives up on all
files if it refuses one name.
"""

import hashlib
import json
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.core import limits
from skill_mcp_server.core.cache import beside, discard, new_folder
from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.core.files import read_limited, write_atomically
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.formats.citations import outward_paths
from skill_mcp_server.formats.reader import YAML_SUFFIXES, skill_files
from skill_mcp_server.sources.archives import ARCHIVE_SUFFIXES
from skill_mcp_server.sources.folder_writer import LONGEST_LINK_TARGET, FolderWriter
from skill_mcp_server.sources.git_repository import Contents, GitError, GitRepository, TreeEntry
from skill_mcp_server.sources.remarks import Remark

_SUBMODULE_MODE = 0o160000
_STANDALONE_SUFFIXES = YAML_SUFFIXES + ARCHIVE_SUFFIXES
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:[0-9a-f]{64}\nsize \d+\n")
# A server that is down would otherwise be asked for each of thousands of files.
_MOST_LFS_FAILURES = 3

_IS_SUBMODULE = "This is a submodule, which is not fetched."
_IS_UNRELATED_LFS_FILE = "This file is kept in Git LFS and belongs to no skill, so it is not downloaded."
_IS_MISSING_LFS_FILE = "This file is kept in Git LFS, and could not be downloaded."
_GET_LFS = "Install git-lfs, and check that `git lfs pull` works in a clone. The next fetch tries again."
_CITE_IT = "If a skill needs it, cite it in that skill's text, or move it into its folder."
_MOVE_INTO_SKILL = "If a skill needs it, move it into that skill's folder."


class _LfsFile(NamedTuple):
    path: str
    pointer: str
    executable: bool


class _Record(NamedTuple):
    """Is stored beside a checkout."""

    file_count: int
    remarks: list[Remark]
    lfs_files: list[_LfsFile]
    """The skills' files that are kept in Git LFS, whether or not they have been downloaded."""


class Checkout:
    """Is the folder for one commit, which need not exist yet. Only the holder of the source's lock may change it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._record_file = beside(folder, ".json")
        self._record = _read_record(self._record_file)

    def is_whole(self) -> bool:
        if self._record is None or not self.folder.is_dir():
            return False
        return _count_files(self.folder) >= self._record.file_count

    def remarks(self) -> list[Remark]:
        if self._record is None:
            return []
        missing = [Remark(file.path, _IS_MISSING_LFS_FILE, _GET_LFS) for file in self._missing_lfs_files()]
        return self._record.remarks + missing

    def lfs_pointers(self) -> list[str]:
        return [file.pointer for file in self._lfs_files()]

    def write(self, repository: GitRepository, entries: list[TreeEntry]) -> None:
        """Makes the folder from these entries of a commit, or replaces it. It appears whole."""
        with new_folder(self.folder) as scratch:
            self._record = _CommitWriter(entries, scratch).write(repository)
            discard(self.folder)
            write_atomically(self._record_file, json.dumps(self._record).encode(), mode=0o644, durable=False)

    def add_lfs_files(self, repository: GitRepository) -> None:
        """Downloads what the skills keep in Git LFS, if git-lfs is installed. What fails stays among the remarks."""
        missing = self._missing_lfs_files()
        if not missing or not repository.has_lfs():
            return
        failures = 0
        for file in missing:
            try:
                self._download(file, repository)
            except GitError:
                failures += 1
                if failures == _MOST_LFS_FAILURES:
                    return

    def _download(self, file: _LfsFile, repository: GitRepository) -> None:
        target = Confined(self.folder, self.folder / file.path)
        digest = hashlib.sha256()
        with target.writing(mode=0o755 if file.executable else 0o644) as written:
            with repository.lfs_file(file.pointer) as content:
                for chunk in iter(partial(content.read, limits.MIB), b""):
                    digest.update(chunk)
                    written.write(chunk)
            # git-lfs can be set to skip downloads, and then prints the pointer.
            if digest.hexdigest() not in file.pointer:
                raise GitError("git-lfs did not download it")

    def _lfs_files(self) -> list[_LfsFile]:
        return self._record.lfs_files if self._record else []

    def _missing_lfs_files(self) -> list[_LfsFile]:
        return [file for file in self._lfs_files() if not os.path.lexists(self.folder / file.path)]


class _CommitWriter:
    """Writes the entries of one commit to an empty folder."""

    def __init__(self, entries: list[TreeEntry], folder: Path) -> None:
        self._entries = entries
        self._folder = folder
        self._writer = FolderWriter(folder)
        self._skill_folders = skill_folders(entries)
        self._remarks: list[Remark] = []
        self._lfs_files: list[_LfsFile] = []
        self._lfs_files_elsewhere: list[_LfsFile] = []
        self._link_targets: set[str] = set()
        """Where the links in skills lead."""

    def write(self, repository: GitRepository) -> _Record:
        files = []
        for entry in self._entries:
            if entry.mode == _SUBMODULE_MODE:
                self._writer.add_folder(entry.path)
                self._remarks.append(Remark(entry.path, _IS_SUBMODULE, "Add its repository as a source of its own."))
            else:
                files.append(entry)

        files = self._within_limits(files)
        with repository.contents(files) as contents:
            for entry in files:
                self._write_entry(entry, contents)
        self._keep_shared_lfs_files()
        self._writer.finish()
        return _Record(_count_files(self._folder), self._remarks + self._writer.remarks, self._lfs_files)

    def _within_limits(self, files: list[TreeEntry]) -> list[TreeEntry]:
        """Returns the skills' files, and as many of the others as the limits allow, the smallest first."""
        message = (
            "This file belongs to no skill, and is passed over because such files are past the limit of "
            f"{limits.UNRELATED_FILES:,} or {limits.size(limits.UNRELATED_BYTES)}."
        )
        kept = []
        files_left = limits.UNRELATED_FILES
        bytes_left = limits.UNRELATED_BYTES
        for entry in sorted(files, key=lambda entry: entry.size):
            if self._belongs_to_skill(entry.path):
                kept.append(entry)
            elif files_left > 0 and entry.size <= bytes_left:
                kept.append(entry)
                files_left -= 1
                bytes_left -= entry.size
            else:
                self._remarks.append(Remark(entry.path, message, _MOVE_INTO_SKILL))
        return sorted(kept)

    def _write_entry(self, entry: TreeEntry, contents: Contents) -> None:
        chunks = contents.next_chunks(entry)
        executable = stat.S_ISREG(entry.mode) and bool(entry.mode & stat.S_IXUSR)
        if entry.size > LONGEST_LINK_TARGET:
            self._writer.add_file(entry.path, chunks, executable=executable)
            for _unread in chunks:  # It was passed over, and the next entry lies behind it.
                pass
            return

        data = b"".join(chunks)
        if stat.S_ISLNK(entry.mode):
            target = data.decode(errors="surrogateescape")
            self._writer.add_link(entry.path, target)
            if self._belongs_to_skill(entry.path):
                self._link_targets.add(_joined(posixpath.dirname(entry.path), target))
        elif not _LFS_POINTER.fullmatch(data):
            self._writer.add_file(entry.path, [data], executable=executable)
        elif not self._belongs_to_skill(entry.path):
            self._lfs_files_elsewhere.append(_LfsFile(entry.path, data.decode(), executable))
        elif self._writer.make_parents(entry.path):
            self._lfs_files.append(_LfsFile(entry.path, data.decode(), executable))

    def _keep_shared_lfs_files(self) -> None:
        """Of the files in Git LFS that lie outside the skills, keeps those that a skill cites or links to."""
        if not self._lfs_files_elsewhere:
            return
        shared = self._link_targets.union(self._cited_paths())
        for file in self._lfs_files_elsewhere:
            if shared.isdisjoint((file.path, *folders_above(file.path))):
                self._remarks.append(Remark(file.path, _IS_UNRELATED_LFS_FILE, _CITE_IT))
            elif self._writer.make_parents(file.path):
                self._lfs_files.append(file)

    def _cited_paths(self) -> Iterator[str]:
        """Yields what the skills' instructions cite. No link has been made yet, so this reads nothing outside."""
        for folder, main_file in self._skill_folders.items():
            if ".." in folder.split("/"):
                continue
            try:
                text = decode(read_limited(self._folder / folder / main_file)).text
            except (OSError, ValueError, FormatError):
                continue
            for path, from_plugin_root in outward_paths(text):
                # Any folder above the skill may be its plugin's.
                bases = ("", *folders_above(folder)) if from_plugin_root else (folder,)
                for base in bases:
                    yield _joined(base, path)

    def _belongs_to_skill(self, path: str) -> bool:
        if path.lower().endswith(_STANDALONE_SUFFIXES):
            return True
        return any(folder in self._skill_folders for folder in ("", *folders_above(path)))


def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def skill_folders(entries: list[TreeEntry]) -> dict[str, str]:
    """Returns the name of each skill's main file, by its folder."""
    names_by_folder = defaultdict(list)
    for entry in entries:
        folder, name = posixpath.split(entry.path)
        names_by_folder[folder].append(name)
    main_files = {}
    for folder, names in names_by_folder.items():
        if files := skill_files(names):
            main_files[folder] = files[0]
    return main_files


def _count_files(folder: Path) -> int:
    return sum(len(names) for _parent, _folders, names in os.walk(folder))


def _read_record(file: Path) -> _Record | None:
    with suppress(OSError, ValueError, TypeError):
        file_count, remarks, lfs_files = json.loads(file.read_bytes())
        return _Record(
            file_count=int(file_count),
            remarks=[Remark(*fields) for fields in remarks],
            lfs_files=[_LfsFile(*fields) for fields in lfs_files],
        )
    return None
