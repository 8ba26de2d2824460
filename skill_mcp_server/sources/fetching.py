"""Fetches whatever an address names, and the plugins that a marketplace there lists in other repositories."""

import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import open_regular, sha256_of
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote, without_credentials
from skill_mcp_server.formats.reader import skill_files
from skill_mcp_server.sources.fetched import Fetched, NoSkillFileError, new_folder_in, open_file
from skill_mcp_server.sources.repositories import fetch_with_git, fetch_without_git, has_git
from skill_mcp_server.sources.spellings import DOWNLOAD_SUFFIXES, Address

if TYPE_CHECKING:
    from skill_mcp_server.sources.downloads import Downloader

_OWNER_AND_REPOSITORY = re.compile(r"\w[\w.-]*/[\w.-]+")
_PLAIN_URL = re.compile(r"[^\x00-\x1f\[\]]+")
_KNOWN_SITE_OVER_SSH = re.compile(r"git@(github|gitlab)\.com:[\w./-]+")


class Fetcher:
    """Fetches into `scratch`. All HTTP goes through the proxy whose address `proxy` returns."""

    def __init__(self, scratch: Path, *, proxy: Callable[[], str], progress: Progress) -> None:
        self.scratch = scratch
        self.remarks: list[str] = []
        """What was passed over, and belongs to no one folder."""
        self._proxy = proxy
        self._progress = progress
        self._resources = ExitStack()

    def close(self) -> None:
        self._resources.close()

    def fetch(self, address: Address) -> list[Fetched]:
        """Returns a folder for each skill of an index, and otherwise one."""
        self._progress.announce(f"Fetching {address}")
        if address.kind == "git":
            return [self._repository(address)]
        if address.kind == "web":
            return self._from_web(address)
        return [self._from_disk(address)]

    def fetch_plugin(self, entry: Json, *, listed_in: str, may_be_local: bool) -> Fetched:
        """Fetches a marketplace's entry that lies in another repository."""
        address = _address_of_plugin(entry["source"], may_be_local=may_be_local)
        [fetched] = self.fetch(address)
        return replace(fetched, listed_in=listed_in, plugin=str(entry.get("name")))

    @cached_property
    def _downloader(self) -> "Downloader":
        # Importing httpx2 takes 50 ms, which git does without.
        from skill_mcp_server.sources.downloads import Downloader  # noqa: PLC0415

        return self._resources.enter_context(closing(Downloader(self._proxy(), self._progress)))

    def _repository(self, address: Address) -> Fetched:
        if not has_git():
            return fetch_without_git(address, self.scratch, self._downloader)
        is_http = address.location.lower().startswith(("http://", "https://"))
        return fetch_with_git(address, self.scratch, proxy=self._proxy() if is_http else None)

    def _from_disk(self, address: Address) -> Fetched:
        path = real(address.location)
        if not path.exists():
            raise Error(f"There is no file or folder {address.location}.")
        if path.is_file() and skill_files([path.name]):
            path = path.parent
        if path.is_dir():
            return Fetched(root=path, source=str(path))
        root = new_folder_in(self.scratch) / address.stem
        remarks = open_file(path, root, name=path.name)
        return Fetched(root=root, source=str(path), digest=digest_of_file(path), remarks=remarks)

    def _from_web(self, address: Address) -> list[Fetched]:
        """Tries the address as a file, then as a site with an index, and last as a repository."""
        # These import httpx2.
        from skill_mcp_server.sources.downloads import NotThereError  # noqa: PLC0415
        from skill_mcp_server.sources.well_known_index import Index  # noqa: PLC0415

        place, url = new_folder_in(self.scratch), address.location
        name = unquote(urlsplit(url).path).rpartition("/")[2]
        index, cause = None, ""
        try:
            download = self._downloader.get(url, place / "download")
            index = Index.read(download, source=url)
            if index is None:
                root = place / "files" / address.stem
                remarks = open_file(download.path, root, name=name)
                return [Fetched(root=root, source=address.source, digest=download.digest, remarks=remarks)]
        except (NotThereError, NoSkillFileError) as error:
            if name.lower().endswith(DOWNLOAD_SUFFIXES):
                raise
            cause = f" {error}" if isinstance(error, NotThereError) else ""

        if index := index or Index.find(url, self._downloader, self.scratch):
            fetched, passed_over = index.fetch(address.names, self._downloader, self.scratch)
            self.remarks += passed_over
            return fetched
        try:
            return [self._repository(replace(address, kind="git"))]
        except Error:
            message = f"{address} is neither an archive, a SKILL.md, a site with an index of skills, nor a repository."
            raise Error(message + cause) from None


def digest_of_file(path: Path) -> str:
    with open_regular(path) as file:
        return f"sha256:{sha256_of(file)}"


def _address_of_plugin(source: Json, *, may_be_local: bool) -> Address:
    kind = str(source.get("source"))
    if kind == "command":
        raise Error("It is made by running a program, which is never done.")
    if kind not in ("url", "git-subdir", "github"):
        raise Error(f"It comes from {quote(kind)}, and only repositories are fetched.")
    url = str(source.get("repo" if kind == "github" else "url"))
    if _OWNER_AND_REPOSITORY.fullmatch(url):
        url = f"https://github.com/{url}"
    if url.startswith("https://github.com/"):
        url = url.removesuffix(".git")
    # The proxy keeps HTTP from private addresses, but sees nothing else.
    is_remote = url.startswith(("https://", "http://")) or _KNOWN_SITE_OVER_SSH.fullmatch(url)
    if not is_remote and not (may_be_local and url.startswith(("file://", "/"))):
        raise Error(f"It leads to {quote(without_credentials(url))}, which is no public address.")
    if not _PLAIN_URL.fullmatch(url):
        raise Error(f"{quote(without_credentials(url))} is not a valid address.")
    ref, folder = str(source.get("sha") or source.get("ref") or ""), str(source.get("path") or "")
    return Address(kind="git", location=url, ref=ref, folder=folder.removeprefix("./").strip("/"))
