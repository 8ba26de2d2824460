"""Finds what a program imports, following it through its skill's own modules and the scripts that it calls."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.formats.functions import parse_python
from skill_mcp_server.formats.languages import LANGUAGES, language_of
from skill_mcp_server.formats.shell import commands_in
from skill_mcp_server.packages.program_table import missing_programs, program_table
from skill_mcp_server.packages.skill_code import Program, SkillCode
from skill_mcp_server.packages.well_known import well_known

NODE_LANGUAGES = frozenset({"node", "typescript"})

_IMPORT_IN_TEXT = re.compile(
    r"""(?:^|["';])[ \t]*+(?:from ([\w.]++) import|import ([\w., ]++))|python3? -m ([\w.]++)""", re.MULTILINE
)
NODE_IMPORT = re.compile(r"""(?:\brequire\s*+\(|\bimport\s*+\(?|\bfrom)\s*+["']([^"'\n]{1,200})["']""")
_FILE_NAME = re.compile(r"(?<![\w-])\w[\w-]{0,100}+(?:\.\w{1,4}\b)?")
_INTERPRETER = re.compile(r"""(?<![\w./-])(python3?|sys\.executable|bash|sh|zsh|node|tsx|bun|uv|source|cat|\.)["', ]""")
_END_OF_COMMAND = re.compile(r"[;|]|&& (?!pwd)")  # `$(cd … && pwd)` is part of a path.
_STARTS_PROGRAMS = re.compile(r"subprocess|os\.(system|popen|exec)|child_process|shutil\.which|Bun\.spawn")
STARTED_PROGRAM = re.compile(
    r"""(?:\b(?:run|call|check_output|check_call|Popen|which|system|(?:spawn|exec|execFile)(?:Sync)?)\(\s*+\[?"""
    r"""|(?:cmd|command) ?= ?\[)\s*+f?["'`]([a-z][\w.+-]*+)["'` ]"""
)
_RUN_AS_MODULE = re.compile(r"""["']-m["'],\s*+["']([\w.]++)["']""")
_SHELLS = ("bash", "zsh")
_CHARS_BEFORE_A_NAME = 300
_SCRIPT_NAME = re.compile(r"(?<![\w-])[\w-]{1,100}\.(?:py|sh|[cm]?js|ts)\b")
NODE_SUFFIXES = ("", ".js", ".mjs", ".cjs", ".ts", "/index.js")
_IMPORTS_BY_NAME = ("find_spec(", "import_module(", "__import__(")
_MOST_FILES = 500


@dataclass
class Imports:
    """Holds what was found in a program and in all that it leads to."""

    python: set[str] = field(default_factory=set)
    """Requirements from the table of well-known packages."""
    unknown: set[str] = field(default_factory=set)
    """Python modules that are neither the skill's, nor standard, nor in the table."""
    optional: set[str] = field(default_factory=set)
    """Those of the unknown ones that are imported in a `try`."""
    commands: set[str] = field(default_factory=set)
    """The programs that it seems to start through the PATH."""
    executed: set[Path] = field(default_factory=set)
    """The skill's scripts that it may start without naming their interpreter."""
    node: set[str] = field(default_factory=set)
    languages: set[str] = field(default_factory=set)
    texts: dict[Path, str] = field(default_factory=dict)
    """Every file that was followed."""
    companions: set[Path] = field(default_factory=set)
    """Those of the files that are the user's."""

    @property
    def own_texts(self) -> dict[Path, str]:
        return {path: text for path, text in self.texts.items() if path not in self.companions}

    @property
    def unknown_commands(self) -> set[str]:
        """Returns the commands that only a package could provide."""
        return set(missing_programs(self.commands)) - program_table().commands


@lru_cache(maxsize=64)
def imports_of(code: SkillCode, program: Program) -> Imports:
    return _ImportFinder(code, program).find()


def python_modules_in(text: str) -> Iterator[str]:
    """Yields the modules that a text seems to import. It need not be valid Python, and may be a shell script."""
    for after_from, after_import, run_as_module in _IMPORT_IN_TEXT.findall(text):
        for item in (after_from or after_import or run_as_module).split(","):
            module, _, _alias = item.strip().partition(" ")
            yield module


class _ImportFinder:
    def __init__(self, code: SkillCode, program: Program) -> None:
        self._code = code
        self._program = program
        self._found = Imports()
        self._queue: list[Path] = []

    def find(self) -> Imports:
        self._found.companions = {companion.path for companion in self._program.companions}
        for program in (self._program, *self._program.companions):
            self._visit(program)
        for path in self._queue:  # Visiting a file adds those that it leads to.
            if path not in self._found.texts and len(self._found.texts) < _MOST_FILES:
                text = self._code.text(path)
                self._visit(Program(path, language_of(path.name, text) or "", text))
        self._add_implied_packages()
        return self._found

    def _add_implied_packages(self) -> None:
        """Some uses of a package need another, as pandas' `read_excel` needs openpyxl."""
        whole = "\n".join(self._found.texts.values())
        for module, implied in well_known().implied.items():
            if well_known().python[module] in self._found.python:
                for sign, packages in implied.items():
                    if sign in whole:
                        self._found.python.update(packages.split())
        for module, commands in well_known().calls.items():
            if well_known().python[module] in self._found.python:
                self._found.commands.update(commands)

    def _visit(self, program: Program) -> None:
        path, text = program.path, program.text
        self._found.texts[path] = text
        self._found.languages.add(program.language)
        if program.language == "python":
            self._read_python(path, text)
        elif program.language in NODE_LANGUAGES:
            self._read_node(path, text)
            self._found.commands.add("node")
        else:  # A shell script can hold either.
            self._read_python_as_text(path, text)
            self._read_node(path, text)
            if program.language in _SHELLS:
                self._found.commands |= commands_in(text)
            else:
                self._found.commands.add(program.language)
        if program.language in _SHELLS or _STARTS_PROGRAMS.search(text):
            self._follow_script_names(text, caller=path)
            self._found.commands.update(STARTED_PROGRAM.findall(text))

    def _read_python(self, path: Path, text: str) -> None:
        try:
            tree = parse_python(text)
        except FormatError:
            self._read_python_as_text(path, text)
            return
        # A script that checks its own packages names them in strings.
        imports_by_name = any(sign in text for sign in _IMPORTS_BY_NAME)
        for statement in tree.body:
            lazy = isinstance(statement, ast.FunctionDef | ast.ClassDef)
            for node in ast.walk(statement):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    self._read_import(path, node, lazy=lazy)
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    self._read_string(path, node.value, imports_by_name=imports_by_name)
                elif isinstance(node, ast.Try):
                    self._found.optional.update(_imported_by(node.body))
        for module in _RUN_AS_MODULE.findall(text):
            self._add_module(module, importer=path, lazy=True)

    def _read_string(self, path: Path, text: str, *, imports_by_name: bool) -> None:
        if _SCRIPT_NAME.fullmatch(os.path.basename(text)):
            self._queue += self._code.files_named(text)
        elif imports_by_name and text in well_known().python:
            self._add_module(text, importer=path, lazy=True)

    def _read_import(self, path: Path, node: ast.Import | ast.ImportFrom, *, lazy: bool) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                self._add_module(alias.name, importer=path, lazy=lazy)
            elif node.level:
                package = path.parents[min(node.level, len(path.parents)) - 1]
                self._queue += self._files_of(f"{node.module or ''}.{alias.name}".lstrip("."), root=package)
            else:
                self._add_module(f"{node.module}.{alias.name}", importer=path, lazy=lazy)

    def _read_python_as_text(self, path: Path, text: str) -> None:
        for module in python_modules_in(text):
            self._add_module(module, importer=path, lazy=False)

    def _add_module(self, name: str, *, importer: Path, lazy: bool) -> None:
        top_name = name.partition(".")[0]
        if not top_name or top_name in sys.stdlib_module_names:
            return
        if self._found.companions & {importer.parent / f"{top_name}.py", importer.parent / top_name / "__init__.py"}:
            return
        own_files = []
        for root in (self._program.path.parent, self._code.folder, self._code.folder / "scripts"):
            own_files += self._files_of(name, root=root)

        if own_files and own_files != [importer]:
            self._queue += own_files
        elif module := _well_known_module(name):
            # A large package that only some function imports is probably optional.
            if not (lazy and module in well_known().large):
                self._found.python.add(well_known().python[module])
        elif roots := self._code.folders_with_module(top_name):
            # Scripts often add a folder of their own to `sys.path`.
            for root in sorted(roots):
                self._queue += self._files_of(name, root=root)
        else:
            self._found.unknown.add(top_name)

    def _files_of(self, module: str, *, root: Path) -> list[Path]:
        """Returns the skill's files that importing `module` from the folder `root` would run."""
        candidates = []
        for part in module.split("."):
            candidates += [root / part / "__init__.py", root / f"{part}.py"]
            root /= part
        return [file for file in candidates if file in self._code.files]

    def _read_node(self, path: Path, text: str) -> None:
        for specifier in NODE_IMPORT.findall(text):
            if specifier.startswith((".", "/")):
                candidates = [Path(os.path.normpath(path.parent / (specifier + end))) for end in NODE_SUFFIXES]
                self._queue += [file for file in candidates if file in self._code.files]
            else:
                name_parts = 2 if specifier.startswith("@") else 1
                self._found.node.add("/".join(specifier.split("/")[:name_parts]))
            if _SCRIPT_NAME.search(specifier):
                self._queue += self._code.files_named(specifier)

    def _follow_script_names(self, text: str, *, caller: Path) -> None:
        """Follows each of the skill's scripts that the text names outside a comment."""
        for line in text.split("\n"):
            if line.lstrip().startswith(("#", "//")):
                continue
            for word in _FILE_NAME.finditer(line):
                for file in self._code.files_named(word[0]):
                    if file != caller and self._is_script(file):
                        self._queue.append(file)
                        before = line[max(0, word.start() - _CHARS_BEFORE_A_NAME) : word.start()]
                        if not _INTERPRETER.search(_END_OF_COMMAND.split(before)[-1]):
                            self._found.executed.add(file)

    def _is_script(self, file: Path) -> bool:
        return file.suffix.lower() in LANGUAGES or (not file.suffix and self._code.text(file).startswith("#!"))


def _imported_by(statements: list[ast.stmt]) -> Iterator[str]:
    for statement in statements:
        if isinstance(statement, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            yield statement.module.partition(".")[0]


def _well_known_module(name: str) -> str | None:
    """Returns the longest start of the dotted `name` that the table has."""
    while name:
        if name in well_known().python:
            return name
        name = name.rpartition(".")[0]
    return None
