"""Recognises a skill by its files' names, and reads it with the module for its kind."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

from skill_mcp_server.core.errors import FormatError, reason
from skill_mcp_server.core.files import open_regular, read_limited
from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.text import decode, unfenced
from skill_mcp_server.formats.document import Document

YAML_SUFFIXES = (".yaml", ".yml")

# Windows hides the extension that Notepad adds.
_INSTRUCTIONS_NAMES = ("skill.md", "skill.md.txt", "skill.md.md")
_FUNCTIONS_NAMES = ("meta.json", "instruction.md", "tools.py")
_SKILL_FILE_NAMES = frozenset(_INSTRUCTIONS_NAMES + _FUNCTIONS_NAMES)


def skill_files(names: Collection[str]) -> tuple[str, ...]:
    """Those of a folder's files that make it a skill, the main one first. Empty if it is none."""
    present = {lower: name for name in sorted(names, reverse=True) if (lower := name.lower()) in _SKILL_FILE_NAMES}
    functions = tuple(present[name] for name in _FUNCTIONS_NAMES if name in present)
    instructions = tuple(present[name] for name in _INSTRUCTIONS_NAMES if name in present)
    if len(functions) == len(_FUNCTIONS_NAMES) or (len(functions) > 1 and not instructions):
        return functions
    return instructions[:1]


def is_misnamed(folder: str, name: str, *, at_root: bool) -> bool:
    """Whether a file has a skill's frontmatter and nearly its name. Deeper down, agents and commands have that too."""
    lower = name.lower()
    if lower.endswith((".md", ".markdown", ".txt")) and (at_root or re.search(r"(^|\.)skills?( \(\d+\))?\.", lower)):
        path = os.path.join(folder, name)
        with suppress(OSError, FormatError), open_regular(path) as file:
            head = file.read(4096).decode(errors="replace").lstrip("\ufeff")
            return head.startswith("---") and all(f"\n{key}:" in head for key in ("name", "description"))
    return False


def read_skill(paths: tuple[str, ...], *, default_name: str) -> Document | Problem | None:
    """The skill in `paths`, or why it cannot be read. None for a YAML file that is no skill."""
    try:
        return _Reading(paths, default_name).document()
    except FormatError as error:
        return Problem(error.path or paths[0], error.line, "error", error.message, error.fix)
    except OSError as error:
        fix = "Check that it exists, and that this user may read it."
        return Problem(error.filename or paths[0], 1, "error", f"The file cannot be read: {reason(error)}.", fix)


class _Reading:
    """Each kind's module is imported on first use: a start from the cache needs none of them."""

    def __init__(self, paths: tuple[str, ...], default_name: str) -> None:
        self._paths = paths
        self._default_name = default_name
        self._warnings: list[Problem] = []

    def document(self) -> Document | None:
        if self._paths[0].lower().endswith(YAML_SUFFIXES):
            document = self._yaml()
        elif len(self._paths) > 1:
            document = self._functions()
        else:
            from skill_mcp_server.formats.instructions import read_instructions

            path = self._paths[0]
            document = read_instructions(self._text(path), path=path, default_name=self._default_name)
        return document and document._replace(warnings=(*self._warnings, *document.warnings))

    def _yaml(self) -> Document | None:
        from skill_mcp_server.formats.yaml_skill import is_yaml_skill, read_yaml_skill

        path = self._paths[0]
        try:
            text = self._text(path)
        except FormatError:
            # A huge or binary YAML file is only a problem if it starts like a skill.
            if os.path.isfile(path):
                with open_regular(path) as file:
                    if is_yaml_skill(file.read(64 * 1024).decode(errors="replace")):
                        raise
            return None
        return read_yaml_skill(text, path=path, default_name=self._default_name) if is_yaml_skill(text) else None

    def _functions(self) -> Document:
        from skill_mcp_server.formats.functions import parse_python, read_functions

        paths = {os.path.basename(path).lower(): path for path in self._paths}
        texts = {name: self._text(path) for name, path in paths.items()}
        code = texts.get("tools.py", "")
        parse_python(code, path=paths.get("tools.py", ""))
        meta_json, instruction = texts.get("meta.json", "{}"), texts.get("instruction.md", "")
        return read_functions(meta_json, instruction, code, path=self._paths[0], default_name=self._default_name)

    def _text(self, path: str) -> str:
        try:
            text, guessed = decode(read_limited(path))
        except FormatError as error:
            error.path = path
            raise
        if guessed:
            message = f"The file is not clean UTF-8, and was read as {guessed}."
            self._warnings.append(Problem(path, 1, "warning", message, "Save it as UTF-8."))
        return unfenced(text)
