"""Finds the programs in the user's folders that a call names, so that their imports can be installed too."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import confine
from skill_mcp_server.formats.languages import language_of
from skill_mcp_server.packages.imports import NODE_IMPORT, NODE_LANGUAGES, NODE_SUFFIXES, python_modules_in
from skill_mcp_server.packages.skill_code import Program

_SCRIPT_PATH = re.compile(r"(?<![\w./-])[\w./-]{1,300}\.(?:py|sh|[cm]?js|ts)\b")
_CHANGE_OF_FOLDER = re.compile(r"""\bcd ["']?([\w./-]{1,300})""")
_MOST_FILES = 50
_MOST_CHANGES_OF_FOLDER = 3
_MOST_PATHS_TRIED = 1000


def companions_of(
    language: str, text: str, arguments: Sequence[str], *, cwd: Path, roots: Sequence[Path]
) -> tuple[Program, ...]:
    """Returns the files below `roots` that the code or its arguments name, and those that these import."""
    queue = [cwd / argument for argument in arguments if language_of(argument, "")]
    queue += _named_in(" ".join(arguments), "bash", folder=cwd)
    queue += _named_in(text, language, folder=cwd)
    found: dict[Path, Program] = {}
    tried: set[Path] = set()
    for path in queue:  # Reading a file adds those that it names.
        if len(found) == _MOST_FILES or len(tried) == _MOST_PATHS_TRIED:
            break
        if path in tried:
            continue
        tried.add(path)
        program = _read(path, roots)
        if program and program.path not in found:
            found[program.path] = program
            queue += _named_in(program.text, program.language, folder=program.path.parent)
    return tuple(found.values())


def _named_in(text: str, language: str, *, folder: Path) -> Iterator[Path]:
    """Yields each path at which a script or a module that the text names could be."""
    folders = [folder, *(folder / name for name in _CHANGE_OF_FOLDER.findall(text)[:_MOST_CHANGES_OF_FOLDER])]
    for name in _SCRIPT_PATH.findall(text):
        yield from (each / name for each in folders)
    if language in NODE_LANGUAGES:
        for specifier in NODE_IMPORT.findall(text):
            if specifier.startswith("."):
                yield from (folder / (specifier + suffix) for suffix in NODE_SUFFIXES)
    else:
        for module in python_modules_in(text):
            if relative := module.strip(".").replace(".", "/"):
                yield from (folder / f"{relative}.py", folder / relative / "__init__.py")


def _read(path: Path, roots: Sequence[Path]) -> Program | None:
    with suppress(OSError, ValueError, Error):
        if path.is_file() and (target := confine(path, roots)) and (language := language_of(target.path.name, "")):
            with target.open() as file:
                return Program(target.path, language, decode(file.read(limits.MAIN_FILE_BYTES)).text)
    return None
