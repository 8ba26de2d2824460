"""Describes a source that has been turned into a folder for `add`, and turns a file into such a folder."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import open_regular
from skill_mcp_server.formats.reader import YAML_SUFFIXES
from skill_mcp_server.sources.archives import ARCHIVE_SUFFIXES, remarks_on, unpack
from skill_mcp_server.sources.remarks import Remark
from skill_mcp_server.sources.tarballs import is_tarball, unpack_tarball

_ZIP_SIGNATURE = b"PK\x03\x04"


@dataclass(frozen=True, kw_only=True)
class Fetched:
    """Is one version of a source, as a folder."""

    root: Path
    """Nothing outside this is read."""
    folder: str = ""
    """The part of it to look in."""
    source: str
    commit: str = ""
    digest: str = ""
    listed_in: str = ""
    plugin: str = ""
    """The name under which that marketplace lists it."""
    remarks: Sequence[Remark] = ()
    """What was passed over, by its path from `root`."""


class NoSkillFileError(Error):
    """A file is neither an archive nor a skill."""


def new_folder_in(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch))


def open_file(file: Path, target: Path, *, name: str) -> list[Remark]:
    """Makes the folder `target` from an archive or a skill's main file, and returns what was passed over.

    `name` is what the file was called. An archive is known by its content, because many addresses have no suffix.
    """
    with open_regular(file) as opened:
        start = opened.read(limits.KIB)
    if is_tarball(start):
        remarks, _comment = unpack_tarball(file, target)
        return remarks
    if start.startswith(_ZIP_SIGNATURE) or name.lower().endswith(ARCHIVE_SUFFIXES):
        return _unzip(file, target)

    is_yaml = name.lower().endswith(YAML_SUFFIXES)
    is_page = start.lstrip().lower().startswith((b"<!doctype", b"<html"))
    if is_page or not (is_yaml or name.lower().endswith((".md", ".md.txt")) or start.startswith(b"---")):
        raise NoSkillFileError(f"{name} is neither an archive nor a skill's file.")
    target.mkdir(parents=True)
    shutil.copyfile(file, target / (f"{target.name}.yaml" if is_yaml else "SKILL.md"))
    return []


def _unzip(file: Path, target: Path) -> list[Remark]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as cache:
        unpacked = unpack(str(file), cache=Path(cache))
        if unpacked is None:
            raise Error("The archive holds no skill. A skill is a folder with a SKILL.md.")
        remarks = remarks_on(unpacked)
        unpacked.rename(target)
    return remarks
