"""A skill's folder as code: its files, their text, and the language of each."""

import codecs
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import Stamp, stamp, walk
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.text import decode
from skill_mcp_server.formats.languages import LANGUAGES, language_of
from skill_mcp_server.permissions.secret_files import is_secret_file

_MANIFESTS = re.compile(r"requirements.*\.txt|pyproject\.toml|package\.json")
_MOST_FILES = 20_000


@dataclass(frozen=True)
class SkillCode:
    """Equal for as long as no script or manifest changes, so it is the key for all that is derived from them."""

    folder: Path
    stamps: tuple[tuple[str, Stamp | None], ...]
    private: tuple[str, ...]
    """Files that hold secrets."""
    shared: tuple[Path, ...]

    @classmethod
    def of(cls, folder: Path, shared: tuple[Path, ...] = ()) -> Self:
        stamps, private = [], []
        for root in (folder, *shared):
            for entry in islice(walk(root, enter=lambda entry: not is_secret_file(entry.name)), _MOST_FILES):
                suffix = os.path.splitext(entry.name)[1].lower()
                if is_secret_file(entry.name):
                    target = confine(entry.path, [root])
                    private += [str(target.path)] if target and target.path != root else []
                elif (suffix in LANGUAGES or not suffix or _MANIFESTS.fullmatch(entry.name)) and entry.is_file():
                    stamps.append((entry.path, stamp(entry.path)))
        return cls(folder, tuple(stamps), tuple(private), shared)

    @cached_property
    def files(self) -> frozenset[Path]:
        return frozenset(Path(path) for path, _ in self.stamps)

    @cached_property
    def scripts(self) -> list[Path]:
        """The skill's own programs, less its tests."""
        own = (path for path in sorted(self.files) if path.suffix.lower() in LANGUAGES and self.folder in path.parents)
        return [path for path in own if not re.search(r"(^|/)(tests?/|test_|conftest)", self.relative(path))]

    def named(self, name: str) -> list[Path]:
        """The files whose path ends in `name`."""
        return self._by_name.get(PurePosixPath(name).name, [])

    def holding(self, name: str) -> set[Path]:
        """The folders in which `name` is a Python module or package."""
        return self._roots.get(name, set())

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def read(self, path: Path) -> bytes:
        """Nothing, for a file that is missing or out of reach."""
        with suppress(OSError, Error):
            if (target := confine(path, (self.folder, *self.shared))) and not is_secret_file(target.path.name):
                with target.open() as file:
                    return file.read(limits.MAIN_FILE_BYTES)
        return b""

    def text(self, path: Path) -> str:
        try:
            return decode(self.read(path)).text
        except Error:
            return ""

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        by_name: dict[str, list[Path]] = {}
        for path in sorted(self.files):
            by_name.setdefault(path.name, []).append(path)
        return by_name

    @cached_property
    def _roots(self) -> dict[str, set[Path]]:
        roots: dict[str, set[Path]] = {}
        for file in self.files:
            for path in (file.with_suffix(""), *file.parents[:3]) if file.suffix == ".py" else ():
                roots.setdefault(path.name, set()).add(path.parent)
        return roots


class Program(NamedTuple):
    path: Path
    language: str
    text: str
    saved_on_windows: bool = False


def script(code: SkillCode, path: Path) -> Program:
    text = code.text(path)
    language = language_of(path.name, text)
    if language is None:
        scripts = ", ".join(code.relative(each) for each in code.scripts[:20]) or "none"
        raise Error(
            f"{code.relative(path)} is not a script: it has no known extension and no #! line. Scripts: {scripts}."
        )
    data = code.read(path)
    return Program(path, language, text, b"\r\n" in data or data.startswith(codecs.BOM_UTF8))
