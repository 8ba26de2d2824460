"""Finds the facts about a skill that a person should see before they take it. It reads by pattern, and runs nothing."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import sniff
from skill_mcp_server.core.guard import Confined, confine
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.text import encodable, shorten
from skill_mcp_server.execution.hints import hints_in
from skill_mcp_server.execution.prerequisites import ALWAYS_SET
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.languages import language_of
from skill_mcp_server.formats.reader import YAML_SUFFIXES, read_skill, skill_files
from skill_mcp_server.formats.shell import commands_in
from skill_mcp_server.library.contents import Files
from skill_mcp_server.management.library.hidden_text import hidden_in
from skill_mcp_server.management.library.named_hosts import hosts_in
from skill_mcp_server.packages.imports import STARTED_PROGRAM
from skill_mcp_server.state.proposals import Facts

_SHELL_BLOCK = re.compile(r"^[ \t]*+```(?:bash|sh|shell|zsh|console)[ \t]*+\n([^`]*+(?:`(?!``)[^`]*+)*+)", re.MULTILINE)
# An apostrophe within a word starts no string, and one that holds `$(` still starts a program.
_QUOTED = re.compile(r"""(?<!\w)'[^']{0,2000}+'|"(?:[^"$\n]|\$(?!\()){0,2000}+\"""")
_LICENCE_FILE = re.compile(r"(licen[cs]e|copying|unlicense)(\.\w+)?", re.IGNORECASE)
# These are full of addresses that only name a format.
_DATA_SUFFIXES = (".xsd", ".xml", ".svg")
_MEDIA_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico", ".ttf", ".otf", ".woff", ".woff2")


def main_files(files: Files) -> tuple[str, ...]:
    """Returns the names of the files that make these a skill, the main one first."""
    own = [name for name in files if "/" not in name]
    return skill_files(own) or tuple(name for name in own if name.lower().endswith(YAML_SUFFIXES))[:1]


def document_in(files: Files, *, name: str) -> Document | None:
    """Returns the skill that the files make, or None if it cannot be read."""
    paths = tuple(str(files[each].path) for each in main_files(files))
    outcome = read_skill(paths, default_name=name) if paths else None
    return outcome if isinstance(outcome, Document) else None


def text_of(file: Confined) -> str | None:
    """Returns None for a file that is binary, or too large to be read."""
    with file.open() as opened:
        data = opened.read(limits.MAIN_FILE_BYTES + 1)
    encoding = sniff(data) if len(data) <= limits.MAIN_FILE_BYTES else None
    if encoding is None:
        return None
    # A lone CR stays, because it ends a line for some programs and not for others.
    return data.decode(encoding, errors="replace").replace("\r\n", "\n")


def facts_of(files: Files, document: Document | None) -> Facts:
    """Returns what the skill declares in `document`, and what its files show."""
    scripts, hidden = [], []
    hosts: list[str] = []
    variables: set[str] = set()
    programs: set[str] = set()
    if document:
        hosts += document.meta.hosts
        variables.update(document.meta.variables)
        programs.update(document.meta.programs)

    scripts_first = sorted(files, key=lambda name: (language_of(name, "") is None, name))
    for name in scripts_first:
        text = text_of(files[name])
        language = language_of(PurePosixPath(name).name, text or "")
        if language:
            scripts.append(name)
        if text is None:
            if not name.lower().endswith(_MEDIA_SUFFIXES):
                hidden.append(f"{name} is binary or too large, so it cannot be read here")
            continue
        hidden += hidden_in(name, text)
        if name.lower().endswith(_DATA_SUFFIXES) or _LICENCE_FILE.fullmatch(PurePosixPath(name).name):
            continue
        hints = hints_in([text])
        hosts += hosts_in(text, is_script=bool(language))
        variables |= hints.variables | hints.needed_variables
        programs |= hints.programs | _programs_in(text, language)

    licence = str(document.fields.get("license") or "") if document else ""
    return Facts(
        scripts=tuple(scripts),
        hosts=_each_once(hosts),
        variables=_each_once(sorted(name for name in variables if not ALWAYS_SET.fullmatch(name))),
        programs=_each_once(sorted(programs)),
        hidden=_each_once(hidden),
        licence=encodable(shorten(licence, 120)) or _licence_in(files),
    )


def new_in(facts: Facts, *, before: Facts) -> Facts:
    """Returns the facts that the version before did not have."""

    def added(now: tuple[str, ...], earlier: tuple[str, ...]) -> tuple[str, ...]:
        known = set(earlier)
        return tuple(each for each in now if each not in known)

    return Facts(
        scripts=added(facts.scripts, before.scripts),
        hosts=added(facts.hosts, before.hosts),
        variables=added(facts.variables, before.variables),
        programs=added(facts.programs, before.programs),
        hidden=added(facts.hidden, before.hidden),
    )


def licence_above(folder: Path, *, root: Path) -> str:
    """Returns the start of the nearest licence file in or above `folder`."""
    for above in (folder, *folder.parents):
        if not inside(above, root) or not above.is_dir():
            break
        named = [path for path in sorted(above.iterdir()) if _LICENCE_FILE.fullmatch(path.name) and path.is_file()]
        if licence := _licence_in({path.name: file for path in named if (file := confine(path, [root]))}):
            return licence
    return ""


def _licence_in(files: Files) -> str:
    for name in filter(_LICENCE_FILE.fullmatch, files):
        if text := text_of(files[name]):
            return shorten(text.strip().partition("\n\n")[0][:500], 80)
    return ""


def _programs_in(text: str, language: str | None) -> set[str]:
    if language and language not in ("bash", "zsh"):
        return set(STARTED_PROGRAM.findall(text))
    code = text if language else "\n".join(_SHELL_BLOCK.findall(text))
    without_strings = _QUOTED.sub("''", code.replace("\\\n", " "))
    # One letter, or a word in capitals, is more likely a variable or a placeholder.
    return {name for name in commands_in(without_strings) if len(name) > 1 and not name.isupper()}


def _each_once(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(encodable, values)))
