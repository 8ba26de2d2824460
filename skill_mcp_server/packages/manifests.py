"""Reads the packages that a skill declares in its files. Only plain names and versions are accepted."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement

from skill_mcp_server.core.errors import Error, FormatError
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.lenient_json import read_object
from skill_mcp_server.packages.skill_code import SkillCode

_SCRIPT_BLOCK = re.compile(r"^# /// script[ \t]*\n((?:#.*\n){1,500}?)# ///[ \t]*$", re.MULTILINE)
_REQUIRES_PYTHON = re.compile(r"""requires-python\s*=\s*["']([\d\s.,<>=!~*]+)["']""")
_COMMENT_OR_HASH = re.compile(r"(^|\s)#.*|--hash[= ]\S+|\\$")
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*([\w./-]+)")
_HARMLESS_OPTIONS = ("--only-binary", "--prefer-binary", "--pre", "--require-hashes", "-c", "--constraint")
_FILE_NAMES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar", ".tar.bz2", ".tar.xz", ".tar.zst")
_NODE_NAME = re.compile(r"(@[a-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*")
_NODE_RANGE = re.compile(r"(?!\.)[\w.^~<>=*|+ -]*")


def plain_requirement(text: str) -> Requirement | None:
    """Returns None for anything that is no requirement, or that would choose where a package comes from."""
    try:
        requirement = Requirement(text.strip())
    except (InvalidRequirement, RecursionError):
        return None
    if requirement.url or requirement.name.lower().endswith(_FILE_NAMES):
        return None
    return requirement


def checked_requirement(text: str, *, where: str) -> Requirement:
    requirement = plain_requirement(text)
    if requirement is None:
        raise _refusal(text, where=where)
    return requirement


def python_requirements(code: SkillCode, texts: dict[Path, str]) -> Iterator[Requirement]:
    """Yields those in the inline blocks of the files in `texts`, and in the manifests beside and above them."""
    for path, text in texts.items():
        if block := _SCRIPT_BLOCK.search(text):
            inline = _toml(re.sub(r"(?m)^# ?", "", block[1]), where=f"The script block of {code.relative(path)}")
            yield from _dependencies_in(inline, where=code.relative(path))
    for folder in _manifest_folders(code, texts):
        yield from _requirements_file(code, folder / "requirements.txt", seen=set())
        if text := code.text(folder / "pyproject.toml"):
            where = code.relative(folder / "pyproject.toml")
            yield from _dependencies_in(_toml(text, where=where).get("project"), where=where)


def python_version(text: str) -> str:
    """Returns the `requires-python` of a script's inline block, or an empty text."""
    block = _SCRIPT_BLOCK.search(text)
    if block and (found := _REQUIRES_PYTHON.search(block[1])):
        return found[1]
    return ""


def node_requirements(code: SkillCode, texts: dict[Path, str], *, imported: set[str]) -> dict[str, str]:
    """Returns the version range of each package. One that is optional or for development counts only if imported."""
    found: dict[str, str] = {}
    for folder in _manifest_folders(code, texts):
        where = code.relative(folder / "package.json")
        try:
            manifest = read_object(code.text(folder / "package.json") or "{}")
        except FormatError as error:
            raise Error(f"{where}:{error.line}: {error}") from None
        for section in ("dependencies", "optionalDependencies", "devDependencies"):
            entries = manifest.get(section)
            if not isinstance(entries, dict):
                continue
            for name, version in entries.items():
                if section == "dependencies" or name in imported:
                    found.setdefault(name, checked_node_range(name, str(version), where=where))
    return found


def is_plain_node_package(name: str, version: str) -> bool:
    """Says whether these are a name and a range of versions, and so do not choose where the package comes from."""
    return bool(_NODE_NAME.fullmatch(name) and _NODE_RANGE.fullmatch(version)) and not version.endswith(_FILE_NAMES)


def checked_node_range(name: str, version: str, *, where: str) -> str:
    if not is_plain_node_package(name, version):
        raise _refusal(f"{name}@{version}", where=where)
    return version


def _manifest_folders(code: SkillCode, texts: dict[Path, str]) -> list[Path]:
    """Returns the folders whose manifests count for these files, the nearest first."""
    folders = []
    for path in texts:
        folders += [folder for folder in path.parents if code.folder in folder.parents]
    return list(dict.fromkeys([*folders, code.folder, code.folder / "scripts"]))


def _requirements_file(code: SkillCode, path: Path, *, seen: set[Path]) -> Iterator[Requirement]:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    for number, written in enumerate(code.text(path).split("\n"), 1):
        line = _COMMENT_OR_HASH.sub("", written.replace("\xa0", " ")).strip()
        if include := _INCLUDE.fullmatch(line):
            yield from _requirements_file(code, path.parent / include[1], seen=seen)
        elif line and not line.startswith(_HARMLESS_OPTIONS):
            yield checked_requirement(line, where=f"{code.relative(path)}:{number}")


def _dependencies_in(table: object, *, where: str) -> Iterator[Requirement]:
    if isinstance(table, dict) and isinstance(table.get("dependencies"), list):
        for item in table["dependencies"]:
            yield checked_requirement(str(item), where=where)


def _toml(text: str, *, where: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Error(f"{where} is not valid TOML: {error}.") from None


def _refusal(text: str, *, where: str) -> Error:
    return Error(
        f"{where} asks for {quote(text)}, which is refused. A skill may name packages and versions, "
        "but no index, URL, path or editable install. Change that line to a plain name."
    )
