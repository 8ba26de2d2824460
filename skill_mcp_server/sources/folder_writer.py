"""Writes someone else's files into a new folder, and passes over those that cannot or must not be written."""

import errno
import os
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from skill_mcp_server.core.paths import plain_name
from skill_mcp_server.sources.remarks import Remark

DEEPEST_PATH = 64
LONGEST_LINK_TARGET = 4096

_IS_WINDOWS = sys.platform == "win32"
_REFUSED_BY_WINDOWS = re.compile(
    r"""
    [<>:"|?*\\\x00-\x1f]
    | [. ]$
    | ^(CON|PRN|AUX|NUL|COM[1-9]|LPT[1-9]|CONIN\$|CONOUT\$)[ ]*(\.|$)
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NAME_IS_TAKEN = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR)
_NAME_IS_REFUSED = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)
_RENAME = "Rename it, if a skill needs it."


class FolderWriter:
    """Fills the empty folder `root`. Paths are relative to that, with `/` between their names."""

    def __init__(self, root: Path) -> None:
        self.remarks: list[Remark] = []
        """What was passed over."""
        self._root = root
        self._links: dict[str, str] = {}

    def add_file(self, path: str, chunks: Iterable[bytes], *, executable: bool = False) -> None:
        if not self.make_parents(path):
            return
        # It never overwrites, so of two names that this disk takes for one, the second is passed over.
        with self._passing_over(path), open(self._root / path, "xb") as file:
            file.writelines(chunks)
            os.chmod(file.name, 0o755 if executable else 0o644)

    def add_folder(self, path: str) -> None:
        if self.make_parents(path):
            with self._passing_over(path):
                (self._root / path).mkdir(exist_ok=True)

    def add_link(self, path: str, target: str) -> None:
        if self.make_parents(path):
            self._links[path] = target

    def make_parents(self, path: str) -> bool:
        """Makes the folders above `path`, and says whether something may be written there."""
        if objection := _objection_to(path):
            self.remarks.append(Remark(path, f"This is passed over, because {objection}.", _RENAME))
            return False
        with self._passing_over(path):
            parent = (self._root / path).parent
            if not parent.is_dir():
                parent.mkdir(parents=True)
            return True
        return False

    def finish(self) -> None:
        """Makes the links. They come last, when every folder is real, so that nothing is written through one."""
        for path, target in self._links.items():
            try:
                (self._root / path).symlink_to(target)
            except (OSError, ValueError):
                self._add_link_as_text(path, target)

    def _add_link_as_text(self, path: str, target: str) -> None:
        """Does as git does where links cannot be made, which on Windows takes a privilege."""
        is_free = not os.path.lexists(self._root / path)
        self.add_file(path, [target.encode(errors="surrogateescape")])
        if is_free and os.path.isfile(self._root / path):
            message = "This link cannot be made here, so it is a file that names its target."
            self.remarks.append(Remark(path, message, "Replace it with a copy, if a skill needs it."))

    @contextmanager
    def _passing_over(self, path: str) -> Iterator[None]:
        """Turns a failure that lies in the name into a remark. Any other, such as a full disk, is raised."""
        try:
            yield
        except OSError as error:
            # Windows has no error of its own for a file where a folder is, or for a path that is too long.
            if error.errno in _NAME_IS_TAKEN or os.path.isdir(self._root / path):
                cause = "this disk takes its name for that of another file or folder"
            elif error.errno in _NAME_IS_REFUSED or (_IS_WINDOWS and error.errno == errno.ENOENT):
                cause = "this disk does not allow its name"
            else:
                raise
            self.remarks.append(Remark(path, f"This is passed over, because {cause}.", _RENAME))


def _objection_to(path: str) -> str | None:
    names = path.split("/")
    if len(names) > DEEPEST_PATH:
        return f"it is more than {DEEPEST_PATH} folders deep"
    for name in names:
        if name in ("", ".", ".."):
            return "its path is not a plain one"
        if _may_mean_dot_git(name):
            return "git would take it for a repository's own settings"
        if _IS_WINDOWS and _REFUSED_BY_WINDOWS.search(name):
            return "Windows does not allow its name"
    return None


def _may_mean_dot_git(name: str) -> bool:
    if not name.isascii():  # Older Mac disks ignore invisible characters.
        name = "".join(character for character in name if unicodedata.category(character) != "Cf")
    return plain_name(name).lower() in (".git", "git~1")
