"""Recognises a skill by its files' names, and reads it with the module for its kind."""

import os
import re
from collections.abc import Collection

from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.errors import FormatError, reason
from skill_mcp_server.core.files import open_regular, read_limited
from skill_mcp_server.core.skill import Problem
from skill_mcp_server.core.text import quote, unfenced
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.functions import parse_python, read_functions
from skill_mcp_server.formats.text_links import LONGEST_LINK, followed, link_text
from skill_mcp_server.formats.yaml_detection import is_yaml_skill

YAML_SUFFIXES = (".yaml", ".yml")
CODEX_FOLDER = "agents"
CODEX_NAME = "openai.yaml"

# Windows hides the extension that Notepad adds.
_INSTRUCTIONS_NAMES = ("skill.md", "skill.md.txt", "skill.md.md")
_FUNCTIONS_NAMES = ("meta.json", "instruction.md", "tools.py")
_SKILL_FILE_NAMES = frozenset(_INSTRUCTIONS_NAMES + _FUNCTIONS_NAMES)
_TEXT_SUFFIXES = (".md", ".markdown", ".txt")
# This matches names such as "skills.md", "pdf.skill.md" and "skill (1).md".
_NEARLY_SKILL_NAME = re.compile(r"(^|\.)skills?( \(\d+\))?\.")
_FRONTMATTER_SAMPLE_BYTES = 4096
_YAML_SAMPLE_BYTES = 64 * 1024


def skill_files(names: Collection[str]) -> tuple[str, ...]:
    """Returns those of a folder's files that make it a skill, the main one first, or nothing if it is no skill."""
    spellings: dict[str, str] = {}
    for name in sorted(names):
        lower = name.lower()
        if lower in _SKILL_FILE_NAMES:
            spellings.setdefault(lower, name)
    functions = tuple(spellings[name] for name in _FUNCTIONS_NAMES if name in spellings)
    if len(functions) == len(_FUNCTIONS_NAMES):
        return functions
    for name in _INSTRUCTIONS_NAMES:
        if name in spellings:
            return (spellings[name],)
    if len(functions) > 1:
        return functions
    return ()


def codex_file(main_file: str) -> str | None:
    """Returns the path of the `agents/openai.yaml` beside a SKILL.md, if there is one."""
    path = os.path.join(os.path.dirname(main_file), CODEX_FOLDER, CODEX_NAME)
    return followed(path) if os.path.isfile(path) else None


def is_misnamed(folder: str, name: str, *, at_root: bool) -> bool:
    """Says whether a file was probably meant to be a SKILL.md."""
    lower = name.lower()
    if not lower.endswith(_TEXT_SUFFIXES):
        return False
    # Deeper down, agents and commands have a skill's frontmatter too, so there the name must be close.
    if not at_root and not _NEARLY_SKILL_NAME.search(lower):
        return False
    try:
        start = _start_of(os.path.join(folder, name), _FRONTMATTER_SAMPLE_BYTES).lstrip("\ufeff")
    except (OSError, FormatError):
        return False
    return start.startswith("---") and "\nname:" in start and "\ndescription:" in start


def read_skill(paths: tuple[str, ...], *, default_name: str) -> Document | Problem | None:
    """Returns the skill in `paths`, or why it cannot be read, or None for a YAML file that is no skill."""
    reader = _SkillReader(paths, default_name)
    try:
        return reader.read()
    except FormatError as error:
        return Problem(error.path or reader.main_path, error.line, "error", error.message, error.fix)
    except OSError as error:
        message = f"The file cannot be read: {reason(error)}."
        fix = "Check that it exists, and that this user may read it."
        return Problem(error.filename or reader.main_path, 1, "error", message, fix)


def read_main_file(path: str) -> bytes:
    """Returns the bytes of one of the files that make a skill, or those of the file that it links to as text."""
    data = read_limited(path)
    if len(data) > LONGEST_LINK or (text := link_text(path)) is None:
        return data
    target = followed(path)
    if not os.path.isfile(target) or link_text(target):
        message = f"The file is only a link to {quote(text)}, which leads nowhere, or round in a loop."
        raise FormatError(message, fix="Replace it with the file that it stood for.")
    return read_limited(target)


class _SkillReader:
    """Reads the files of one skill, and collects the warnings about their encodings."""

    def __init__(self, paths: tuple[str, ...], default_name: str) -> None:
        self.main_path = paths[0]
        self._paths = paths
        self._default_name = default_name
        self._warnings: list[Problem] = []

    def read(self) -> Document | None:
        if self.main_path.lower().endswith(YAML_SUFFIXES):
            document = self._read_yaml()
        elif len(self._paths) > 1:
            document = self._read_functions()
        else:
            document = self._read_instructions()
        if document is None:
            return None
        return document._replace(warnings=(*self._warnings, *document.warnings))

    def _read_instructions(self) -> Document:
        # Importing PyYAML takes 15 ms, and a start from the cache does not need it.
        from skill_mcp_server.formats.codex import with_codex_policy  # noqa: PLC0415
        from skill_mcp_server.formats.instructions import read_instructions  # noqa: PLC0415

        text = self._text(self.main_path)
        document = read_instructions(text, path=self.main_path, default_name=self._default_name)
        if path := codex_file(self.main_path):
            return with_codex_policy(document, path)
        return document

    def _read_yaml(self) -> Document | None:
        path = self.main_path
        try:
            text = self._text(path)
        except FormatError:
            # A huge or binary YAML file is only a problem if it starts like a skill.
            if os.path.isfile(path) and is_yaml_skill(_start_of(path, _YAML_SAMPLE_BYTES)):
                raise
            return None
        if not is_yaml_skill(text):
            return None
        # Importing PyYAML and Jinja takes 50 ms, and a start from the cache needs neither.
        from skill_mcp_server.formats.yaml_skill import read_yaml_skill  # noqa: PLC0415

        return read_yaml_skill(text, path=path, default_name=self._default_name)

    def _read_functions(self) -> Document:
        paths = {os.path.basename(path).lower(): path for path in self._paths}
        texts = {name: self._text(path) for name, path in paths.items()}
        code = texts.get("tools.py", "")
        parse_python(code, path=paths.get("tools.py", ""))
        return read_functions(
            meta_json=texts.get("meta.json", "{}"),
            instruction=texts.get("instruction.md", ""),
            code=code,
            path=self.main_path,
            default_name=self._default_name,
        )

    def _text(self, path: str) -> str:
        try:
            text, guessed = decode(read_main_file(path))
        except FormatError as error:
            error.path = path
            raise
        if guessed:
            message = f"The file is not clean UTF-8, and was read as {guessed}."
            self._warnings.append(Problem(path, 1, "warning", message, "Save it as UTF-8."))
        return unfenced(text)


def _start_of(path: str, size: int) -> str:
    with open_regular(path) as file:
        return file.read(size).decode(errors="replace")
