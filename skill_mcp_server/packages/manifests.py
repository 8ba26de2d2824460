"""The packages that a skill declares in its files. Only plain names and versions are accepted, from any of them."""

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
_INCLUDE = re.compile(r"(?:-r|--requirement)[ =]*([\w./-]+)")
_HARMLESS_OPTIONS = ("--only-binary", "--prefer-binary", "--pre", "--require-hashes", "-c", "--constraint")
_FILE_NAMES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar", ".tar.bz2", ".tar.xz", ".tar.zst")
_NODE_NAME = re.compile(r"(@[a-z0-9][\w.-]*/)?[A-Za-z0-9][\w.-]*")
_NODE_RANGE = re.compile(r"(?!\.)[\w.^~<>=*|+ -]*")


def plain_requirement(text: str) -> Requirement | None:
    """None for anything that would choose where a package comes from."""
    try:
        requirement = Requirement(text.strip())
    except (InvalidRequirement, RecursionError):
        return None
    return None if requirement.url or requirement.name.lower().endswith(_FILE_NAMES) else requirement


def checked_requirement(text: str, where: str) -> Requirement:
    return plain_requirement(text) or _refuse(text, where)


def python_requirements(code: SkillCode, texts: dict[Path, str]) -> Iterator[Requirement]:
    """From the inline blocks of the files in `texts`, and the manifests beside and above them."""
    for path, text in texts.items():
        if block := _SCRIPT_BLOCK.search(text):
            inline = _toml(re.sub(r"(?m)^# ?", "", block[1]), f"The script block of {code.relative(path)}")
            yield from _listed(inline.get("dependencies"), code.relative(path))
    for folder in _folders(code, texts):
        yield from _requirements_file(code, folder / "requirements.txt", set())
        if text := code.text(manifest := folder / "pyproject.toml"):
            project = _toml(text, code.relative(manifest)).get("project")
            yield from _listed(
                project.get("dependencies") if isinstance(project, dict) else None, code.relative(manifest)
            )


def python_version(text: str) -> str:
    """The `requires-python` of a script's inline block."""
    block = _SCRIPT_BLOCK.search(text)
    found = re.search(r"""requires-python\s*=\s*["']([\d\s.,<>=!~*]+)["']""", block[1]) if block else None
    return found[1] if found else ""


def node_requirements(code: SkillCode, texts: dict[Path, str], imported: set[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for folder in _folders(code, texts):
        where = code.relative(folder / "package.json")
        try:
            manifest = read_object(code.text(folder / "package.json") or "{}")
        except FormatError as error:
            raise Error(f"{where}:{error.line}: {error}") from None
        for section in ("dependencies", "optionalDependencies", "devDependencies"):
            for name, version in entries.items() if isinstance(entries := manifest.get(section), dict) else ():
                if section == "dependencies" or name in imported:
                    found.setdefault(name, checked_node_range(name, str(version), where))
    return found


def checked_node_range(name: str, version: str, where: str) -> str:
    if not (_NODE_NAME.fullmatch(name) and _NODE_RANGE.fullmatch(version)) or version.endswith(_FILE_NAMES):
        _refuse(f"{name}@{version}", where)
    return version


def _folders(code: SkillCode, texts: dict[Path, str]) -> list[Path]:
    """Nearest first."""
    above = (folder for path in texts for folder in path.parents if code.folder in folder.parents)
    return list(dict.fromkeys((*above, code.folder, code.folder / "scripts")))


def _requirements_file(code: SkillCode, path: Path, seen: set[Path]) -> Iterator[Requirement]:
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    for number, whole in enumerate(code.text(path).split("\n"), 1):
        line = re.sub(r"(^|\s)#.*|--hash[= ]\S+|\\$", "", whole.replace("\xa0", " ")).strip()
        if include := _INCLUDE.fullmatch(line):
            yield from _requirements_file(code, path.parent / include[1], seen)
        elif line and not line.startswith(_HARMLESS_OPTIONS):
            yield checked_requirement(line, f"{code.relative(path)}:{number}")


def _listed(items: Any, where: str) -> Iterator[Requirement]:
    yield from (checked_requirement(str(item), where) for item in (items if isinstance(items, list) else ()))


def _toml(text: str, where: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Error(f"{where} is not valid TOML: {error}.") from None


def _refuse(text: str, where: str) -> Any:
    raise Error(
        f"{where} asks for {quote(text)}, which is refused. A skill may name packages and versions, "
        "but no index, URL, path or editable install. Change that line to a plain name."
    )
