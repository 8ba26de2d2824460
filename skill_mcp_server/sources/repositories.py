"""Turns one commit of a repository into a folder for `add`: with git, or else as GitHub's archive of it."""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote as escaped

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import developer_tools
from skill_mcp_server.core.names import loosely
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.text import printable, quote, without_credentials
from skill_mcp_server.sources.fetched import Fetched, new_folder_in
from skill_mcp_server.sources.git_checkout import Checkout, folders_above, skill_folders
from skill_mcp_server.sources.git_repository import GitError, GitRepository, TreeEntry
from skill_mcp_server.sources.remarks import Remark
from skill_mcp_server.sources.spellings import Address
from skill_mcp_server.sources.tarballs import unpack_tarball

if TYPE_CHECKING:
    from skill_mcp_server.sources.downloads import Downloader

_ON_GITHUB = re.compile(r"(?:https://(?:[^/]*@)?github\.com/|git@github\.com:)(?P<repository>[^/]+/[^/]+?)(?:\.git)?")
_NAME_IN_A_PATH = re.compile(rb"/([\w.-]+)")
_NAME_IN_A_HEADER = re.compile(rb"""^name: *["']?([\w.-]+)""", re.MULTILINE)
_NO_SKILL = ""
_MOST_NAMES_IN_A_REF = 5


def has_git() -> bool:
    """A Mac without the developer tools has a `git` that only offers to install them."""
    program = find_program("git")
    is_stand_in = sys.platform == "darwin" and program == "/usr/bin/git" and developer_tools() is None
    return program is not None and not is_stand_in


def fetch_with_git(address: Address, scratch: Path, *, proxy: str | None) -> Fetched:
    def fetch(reading: Address) -> Fetched:
        place = new_folder_in(scratch)
        repository = GitRepository(place / "repository", url=reading.location, proxy=proxy)
        checkout = Checkout(place / "files" / reading.stem)
        try:
            commit = repository.fetch(reading.ref or "HEAD")
            checkout.write(repository, _needed(repository, repository.entries(commit), reading))
            checkout.add_lfs_files(repository)
        except GitError as error:
            raise Error(_failure(reading, error.cause)) from None
        return _fetched(reading, checkout.folder, commit=commit, remarks=checkout.remarks())

    return _by_each_reading(address, fetch)


def fetch_without_git(address: Address, scratch: Path, downloader: "Downloader") -> Fetched:
    match = _ON_GITHUB.fullmatch(address.location)
    if match is None:
        raise Error(f"{address} can only be fetched with git, which is not installed. Give a link to a zip of it.")

    def fetch(reading: Address) -> Fetched:
        place = new_folder_in(scratch)
        url = f"https://github.com/{match['repository']}/archive/{escaped(reading.ref or 'HEAD')}.tar.gz"
        remarks, commit = unpack_tarball(downloader.get(url, place / "download").path, place / "unpacked")
        tops = list((place / "unpacked").iterdir())
        if len(tops) != 1 or tops[0].is_symlink():
            raise Error(f"{url} is not the archive of a repository.")
        remarks = [remark._replace(path=remark.path.partition("/")[2]) for remark in remarks]
        return _fetched(reading, tops[0].rename(tops[0].with_name(reading.stem)), commit=commit, remarks=remarks)

    return _by_each_reading(address, fetch)


def _by_each_reading(address: Address, fetch: Callable[[Address], Fetched]) -> Fetched:
    """Returns the first that can be fetched. git allows no branch `a/b` beside `a`, so at most one exists."""
    errors = []
    for reading in _readings(address):
        if reading.ref.startswith(("-", "+")) or re.search(r"[\s:*^~\0]", reading.ref):
            raise Error(f"{quote(reading.ref)} is not the name of a branch, a tag or a commit.")
        try:
            return fetch(reading)
        except Error as error:
            errors.append(error)
            if "remote ref" not in str(error) and "answered 404" not in str(error):
                raise
    raise errors[0]


def _readings(address: Address) -> Iterator[Address]:
    """Yields each way to part a browser's path, such as `feature/x/skills`, into a ref and a folder."""
    if not address.is_from_browser:
        yield address
        return
    names = address.folder.split("/")
    for length in range(1, min(len(names), _MOST_NAMES_IN_A_REF) + 1):
        yield replace(address, ref="/".join(names[:length]), folder="/".join(names[length:]), is_from_browser=False)


def _fetched(address: Address, root: Path, *, commit: str, remarks: list[Remark]) -> Fetched:
    return Fetched(root=root, folder=address.folder, source=address.source, commit=commit, remarks=remarks)


def _needed(repository: GitRepository, entries: list[TreeEntry], address: Address) -> list[TreeEntry]:
    """Leaves out the skills that are neither wanted nor mentioned by those that are, so that cost follows the work."""
    main_file_names = skill_folders(entries)
    if "" in main_file_names:  # The whole repository is one skill.
        return entries
    files_by_skill = defaultdict(list)
    for entry in entries:
        skills_above = [folder for folder in folders_above(entry.path) if folder in main_file_names]
        files_by_skill[skills_above[-1] if skills_above else _NO_SKILL].append(entry)
    shared = files_by_skill.pop(_NO_SKILL, [])
    files_by_name: dict[str, list[TreeEntry]] = defaultdict(list)
    for folder, files in files_by_skill.items():
        files_by_name[loosely(posixpath.basename(folder))] += files

    wanted = {loosely(name) for name in address.names}
    if address.folder in files_by_skill:
        wanted = {loosely(posixpath.basename(address.folder))}
    if not wanted:
        return entries
    if unknown := wanted - files_by_name.keys():
        main_files = {f"{folder}/{main_file_names[folder]}" for folder in files_by_skill}
        in_headers = _folders_by_header(repository, [entry for entry in entries if entry.path in main_files])
        if unknown - in_headers.keys():  # It may be a plugin's name, or a mistake that deserves a suggestion.
            return entries
        for name in wanted & in_headers.keys():
            wanted.update(in_headers[name])
    return shared + _with_those_mentioned(repository, wanted, files_by_name)


def _with_those_mentioned(
    repository: GitRepository, names: set[str], files_by_name: dict[str, list[TreeEntry]]
) -> list[TreeEntry]:
    """Returns the files of the skills with these folder names, of the skills that those mention, and so on."""
    found = []
    left = dict(files_by_name)
    while names := names & left.keys():
        files = [file for name in sorted(names) for file in left.pop(name)]
        found += files
        names = _names_in(repository, files)
    return found


def _folders_by_header(repository: GitRepository, main_files: list[TreeEntry]) -> dict[str, list[str]]:
    """Returns the names of the skills' folders, by the names that the skills give themselves."""
    folders = defaultdict(list)
    small = [entry for entry in main_files if entry.size <= limits.MAIN_FILE_BYTES]
    with repository.contents(small) as contents:
        for entry in small:
            if match := _NAME_IN_A_HEADER.search(b"".join(contents.next_chunks(entry))):
                folders[loosely(match[1].decode())].append(loosely(entry.path.split("/")[-2]))
    return folders


def _names_in(repository: GitRepository, files: list[TreeEntry]) -> set[str]:
    """Returns every name that follows a slash in the files, and so may be that of another skill's folder."""
    names = set()
    small = [entry for entry in files if 0 < entry.size <= limits.MAIN_FILE_BYTES]
    with repository.contents(small) as contents:
        for entry in small:
            names.update(_NAME_IN_A_PATH.findall(b"".join(contents.next_chunks(entry))))
    return {loosely(name.decode().rstrip(".")) for name in names}


def _failure(address: Address, cause: str) -> str:
    if "could not read Username" in cause:  # Sites ask for a login, so as not to say which repositories exist.
        return f"There is no repository at {address}, or it is private and git has no login for it."
    if "tunnel failed" in cause:
        return f"{address} cannot be reached. Check the address, and the network."
    return f"{address} cannot be fetched: {printable(without_credentials(cause)).rstrip('.')}."
