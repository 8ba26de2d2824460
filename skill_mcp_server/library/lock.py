"""Reads and writes `skills.lock.json`, which says where each skill of the library came from and what it holds."""

import json
import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.errors import Error, FormatError
from skill_mcp_server.core.names import slug
from skill_mcp_server.core.text import quote
from skill_mcp_server.core.typed_json import from_json
from skill_mcp_server.library.contents import Hashes, content_hash, placed

LOCK_NAME = "skills.lock.json"
FORMAT_VERSION = 1

_MEND = "Mend it, or put back an earlier copy. Until then, the library is not changed."


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Pins one skill. All that is kept with it lies in the library's folder of its name."""

    source: str = ""
    """An address without credentials, in the form `git+URL[@REF]` if it is git's. A saved skill has none."""
    path: str = ""
    """The skill's folder or file in the source."""
    commit: str = ""
    digest: str = ""
    """The hash of the download, or of the skill's files if the source is a folder."""
    listed_in: str = ""
    """The marketplace that led to the source, and so says what its newest version is."""
    plugin: str = ""
    category: str = ""
    is_prompt: bool = False
    """It is a plugin's command, which only a person starts."""
    replaces: bool = False
    """It is a corrected copy, and is served in place of the same skill in its source."""
    token: str = ""
    """Tells a saved skill from an earlier one of the same name, whose grants it must not inherit."""
    folder: str
    """The skill's own folder in the library."""
    hash: str
    files: dict[str, str]
    """The hash of each file, as the user agreed to it."""
    source_files: dict[str, str] = field(default_factory=dict)
    """The same for the files in the source, if the user's differ from those."""

    @property
    def name(self) -> str:
        return self.folder.partition("/")[0]

    @property
    def inner(self) -> str:
        """Returns the skill's own folder, from the folder of its name."""
        return self.folder.partition("/")[2] or "."

    @property
    def authors_files(self) -> Hashes:
        """Returns the hashes of the files as they came from the source, before any correction."""
        return self.source_files or self.files

    @property
    def version(self) -> str:
        """Returns the commit or the digest, short enough to show."""
        return (self.commit or self.digest.removeprefix("sha256:"))[:10]

    @property
    def origin(self) -> str:
        """Returns the origin that the skill would have if its source were served, so that both share their grants."""
        if not self.source:
            return f"saved:{self.name}#{self.token}"
        return origin_in(self.source, self.path)


def origin_in(source: str, path: str) -> str:
    """Returns the origin of the skill at `path` in a source."""
    start = f"{source}#" if source.startswith("git+") else source
    return os.sep.join([start, *path.split("/")]) if path else start


def read_lock(path: Path) -> dict[str, Entry]:
    """Returns the entries by name. A missing file has none, and a damaged one raises `FormatError`."""
    try:
        document = json.loads(decode(path.read_bytes()).text)
        if not isinstance(document, dict) or not {"version", "skills"} <= document.keys():
            raise Error("It needs the keys version and skills.")
        if document["version"] == FORMAT_VERSION:
            return _checked_entries(document["skills"])
    except FileNotFoundError:
        return {}
    except json.JSONDecodeError as error:
        message = f"{path} is damaged: its JSON breaks off or is invalid on line {error.lineno}."
        raise FormatError(message, fix=_MEND, line=error.lineno, path=str(path)) from None
    except (Error, RecursionError) as error:
        raise FormatError(f"{path} is damaged. {error}", fix=_MEND, path=str(path)) from None

    message = f"{path} has format version {document['version']}, but this release reads {FORMAT_VERSION}."
    raise FormatError(message, fix="Update skill-mcp-server.", path=str(path))


def lock_bytes(entries: Mapping[str, Entry]) -> bytes:
    skills = {}
    for name in sorted(entries):
        _check(name, entries[name])  # One that could not be read again would stop every later change.
        skills[name] = {key: value for key, value in vars(entries[name]).items() if value}
    return json.dumps({"version": FORMAT_VERSION, "skills": skills}, indent=2).encode() + b"\n"


def _checked_entries(skills: object) -> dict[str, Entry]:
    entries = from_json(dict[str, Entry], skills)
    for name, entry in entries.items():
        _check(name, entry)
    return entries


def _check(name: str, entry: Entry) -> None:
    """A lock may come from someone else, and says where files are written."""
    if not name or slug(name) != name or entry.name != name:
        raise Error(f"{quote(name)} is no id, or its folder {quote(entry.folder)} does not start with it.")
    for path in (entry.folder, *(placed(file, entry.folder) for file in (*entry.files, *entry.source_files))):
        if posixpath.normpath(path).partition("/")[0] != name or "\\" in path or ":" in path or "\0" in path:
            raise Error(f"The path {quote(path)} leaves the folder of {name}.")
    if not entry.files:
        raise Error(f"{name} has no file that can be kept.")
    if entry.hash != content_hash(entry.files):
        raise Error(f"The hash of {name} is not that of the files that are listed for it.")
