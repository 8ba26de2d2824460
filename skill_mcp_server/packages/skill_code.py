"""Sees a skill's folder as code: its scripts, its manifests and their text."""

import codecs
import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.files import Stamp, stamp, walk
from skill_mcp_server.core.guard import confine
from skill_mcp_server.core.paths import inside
from skill_mcp_server.formats.languages import LANGUAGES, language_of
from skill_mcp_server.permissions.secret_files import is_secret_file

_MANIFEST_NAME = re.compile(r"requirements.*\.txt|pyproject\.toml|package\.json")
_TEST_PATH = re.compile(r"(^|/)(tests?/|test_|conftest)")
_MOST_FILES = 20_000
_MOST_SCRIPTS_NAMED = 20
_DEEPEST_PACKAGE = 3


class Program(NamedTuple):
    """Is something to run: a script, a skill's `tools.py`, or code that a model wrote."""

    path: Path
    language: str
    text: str
    saved_on_windows: bool = False
    companions: tuple["Program", ...] = ()
    """The programs in the user's folders that it names, and their own modules."""


@dataclass(frozen=True, kw_only=True)
class SkillCode:
    """Lists a skill's code. Two are equal until a script or a manifest changes, so one can be the key of a cache."""

    folder: Path
    shared: tuple[Path, ...]
    """The places outside the folder that the skill may use too."""
    stamps: tuple[tuple[str, Stamp | None], ...]
    secret_files: tuple[Path, ...]

    @classmethod
    def of(cls, folder: Path, shared: tuple[Path, ...] = (), *, hidden: Collection[Path] = ()) -> Self:
        """`hidden` holds the places of other skills in those folders, which the caller does not have."""
        stamps, secret_files = [], list(hidden)
        skipped = set(map(str, hidden))

        def is_entered(entry: os.DirEntry[str]) -> bool:
            return not is_secret_file(entry.name) and entry.path not in skipped

        for root in (folder, *shared):
            for entry in islice(walk(root, enter=is_entered), _MOST_FILES):
                if is_secret_file(entry.name):
                    target = confine(entry.path, [root])
                    if target and target.path != root:
                        secret_files.append(target.path)
                elif _may_be_code(entry.name) and entry.is_file():
                    stamps.append((entry.path, stamp(entry.path)))
        return cls(folder=folder, shared=shared, stamps=tuple(stamps), secret_files=tuple(secret_files))

    @cached_property
    def files(self) -> frozenset[Path]:
        return frozenset(Path(path) for path, _ in self.stamps)

    @cached_property
    def scripts(self) -> list[Path]:
        """Returns the skill's own programs, less its tests."""
        scripts = []
        for path in sorted(self.files):
            is_own_script = path.suffix.lower() in LANGUAGES and self.folder in path.parents
            if is_own_script and not _TEST_PATH.search(self.relative(path)):
                scripts.append(path)
        return scripts

    def program(self, path: Path) -> Program:
        """Returns the script at `path`, or raises an error that names the scripts that there are."""
        text = self.text(path)
        language = language_of(path.name, text)
        if language is None:
            names = ", ".join(self.relative(script) for script in self.scripts[:_MOST_SCRIPTS_NAMED]) or "none"
            raise Error(
                f"{self.relative(path)} is not a script: it has no known extension and no #! line. Scripts: {names}."
            )
        data = self._read(path)
        return Program(path, language, text, saved_on_windows=b"\r\n" in data or data.startswith(codecs.BOM_UTF8))

    def runnable_bytes(self, path: Path) -> bytes:
        """Returns a script as the system can execute it, or nothing if it is too large to be one."""
        data = self._read(path)
        if len(data) == limits.MAIN_FILE_BYTES:
            return b""
        script = data.removeprefix(codecs.BOM_UTF8)
        return script.replace(b"\r\n", b"\n") if script.startswith(b"#!") and b"\0" not in script else data

    def files_named(self, name: str) -> list[Path]:
        return self._files_by_name.get(PurePosixPath(name).name, [])

    def folders_with_module(self, name: str) -> set[Path]:
        """Returns the folders in which `name` is a Python module or package."""
        return self._folders_by_module.get(name, set())

    def relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def text(self, path: Path) -> str:
        """Returns an empty text for a file that is missing, binary or out of reach."""
        try:
            return decode(self._read(path)).text
        except Error:
            return ""

    def _read(self, path: Path) -> bytes:
        with suppress(OSError, Error):
            target = confine(path, (self.folder, *self.shared))
            if target and not is_secret_file(target.path.name) and not self._is_secret(target.path):
                with target.open() as file:
                    return file.read(limits.MAIN_FILE_BYTES)
        return b""

    def _is_secret(self, path: Path) -> bool:
        return path not in self.files and any(inside(path, each) for each in self.secret_files)

    @cached_property
    def _files_by_name(self) -> dict[str, list[Path]]:
        by_name: dict[str, list[Path]] = {}
        for path in sorted(self.files):
            by_name.setdefault(path.name, []).append(path)
        return by_name

    @cached_property
    def _folders_by_module(self) -> dict[str, set[Path]]:
        folders: dict[str, set[Path]] = {}
        for file in self.files:
            if file.suffix == ".py":
                for module in (file.with_suffix(""), *file.parents[:_DEEPEST_PACKAGE]):
                    folders.setdefault(module.name, set()).add(module.parent)
        return folders


def _may_be_code(name: str) -> bool:
    suffix = os.path.splitext(name)[1].lower()
    return suffix in LANGUAGES or not suffix or _MANIFEST_NAME.fullmatch(name) is not None
