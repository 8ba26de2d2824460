"""Fetches the skills that a site lists under `/.well-known/`, in the form with digests and in the older one."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote as escaped
from urllib.parse import urljoin, urlsplit

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import loosely, suggestion
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import quote, without_credentials
from skill_mcp_server.sources.archives import checked_path, too_many_entries
from skill_mcp_server.sources.downloads import Download, Downloader, NotThereError
from skill_mcp_server.sources.fetched import Fetched, new_folder_in, open_file
from skill_mcp_server.sources.folder_writer import FolderWriter

_INDEX_PATHS = (".well-known/agent-skills/index.json", ".well-known/skills/index.json")
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}", re.IGNORECASE)
_FILE_NAMES = {"skill-md": "SKILL.md", "archive": "archive"}


class Index:
    """Is a site's list of skills. `source` is its address, as it was asked for."""

    def __init__(self, download: Download, *, source: str, entries: list[Json]) -> None:
        self._url = download.url
        self._source = without_credentials(source)
        self._entries = entries

    @classmethod
    def read(cls, download: Download, *, source: str) -> "Index | None":
        """Returns None if the download is no index. Many sites answer every address with their front page."""
        if download.path.stat().st_size > limits.WHOLE_FILE_BYTES:
            return None
        try:
            entries = json.loads(download.path.read_bytes())["skills"]
        except (ValueError, KeyError, TypeError, RecursionError):
            return None
        if not isinstance(entries, list):
            return None
        return cls(download, source=source, entries=[entry for entry in entries if isinstance(entry, dict)])

    @classmethod
    def find(cls, url: str, downloader: Downloader, scratch: Path) -> "Index | None":
        """Looks below the address, and then at the top of its site."""
        bases = dict.fromkeys([urlsplit(url)._replace(query="").geturl().rstrip("/") + "/", urljoin(url, "/")])
        for candidate in [base + path for base in bases for path in _INDEX_PATHS]:
            try:
                download = downloader.get(candidate, new_folder_in(scratch) / "index", limit=limits.WHOLE_FILE_BYTES)
            except NotThereError:
                continue
            if index := cls.read(download, source=candidate):
                return index
        return None

    def fetch(self, names: tuple[str, ...], downloader: Downloader, scratch: Path) -> tuple[list[Fetched], list[str]]:
        """Returns the skills of those names, or all, and a remark on each entry that was passed over."""
        by_name = {loosely(str(entry.get("name"))): entry for entry in self._entries}
        wanted = [by_name[loosely(name)] for name in names if loosely(name) in by_name]
        if names and not wanted:
            raise Error(f"The index lists no skill {quote(names[0])}.{suggestion(names[0], by_name)}")

        fetched, remarks = [], []
        for entry in wanted or by_name.values():
            name = str(entry.get("name"))
            if not _NAME.fullmatch(name):
                remarks.append(f"{quote(name)} is passed over, because that is no name for a skill.")
            elif str(entry.get("type")) in _FILE_NAMES:
                fetched.append(self._fetch_one(name, entry, downloader, new_folder_in(scratch)))
            elif "type" not in entry and isinstance(entry.get("files"), list):
                fetched.append(self._fetch_files(name, entry["files"], downloader, new_folder_in(scratch)))
            else:
                remarks.append(f"{name} is passed over, because its type {quote(str(entry.get('type')))} is unknown.")
        return fetched, remarks

    def _fetch_one(self, name: str, entry: Json, downloader: Downloader, scratch: Path) -> Fetched:
        download = downloader.get(_joined(self._url, str(entry.get("url"))), scratch / "download")
        promised = str(entry.get("digest", "none"))
        if download.digest != promised.lower():
            raise Error(
                f"The download of {name} has the digest {download.digest}, but the index says {quote(promised)}."
            )
        root = scratch / "root"
        remarks = open_file(download.path, root / name, name=_FILE_NAMES[entry["type"]])
        remarks = [remark._replace(path=f"{name}/{remark.path}") for remark in remarks]
        return Fetched(root=root, source=self._source, digest=download.digest, remarks=remarks)

    def _fetch_files(self, name: str, files: list[Any], downloader: Downloader, scratch: Path) -> Fetched:
        if len(files) > limits.ARCHIVE_ENTRIES:
            raise too_many_entries()
        writer = FolderWriter(scratch / "root")
        for file in files:
            path = f"{name}/{checked_path(str(file))}"
            download = downloader.get(_joined(self._url, escaped(path)), scratch / "download")
            with open(download.path, "rb") as content:
                writer.add_file(path, content)
        return Fetched(root=scratch / "root", source=self._source, remarks=writer.remarks)


def _joined(base: str, url: str) -> str:
    try:
        return urljoin(base, url)
    except ValueError:
        raise Error(f"The index holds {quote(url)}, which is no address.") from None
