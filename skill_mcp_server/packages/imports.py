"""What a program imports, followed through its skill's own modules and the scripts that it calls."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from skill_mcp_server.core.errors import FormatError
from skill_mcp_server.formats.functions import parse_python
from skill_mcp_server.formats.languages import language_of
from skill_mcp_server.packages.skill_code import SkillCode
from skill_mcp_server.packages.well_known import well_known

_IMPORT_IN_TEXT = re.compile(
    r"""(?:^|["';])[ \t]*+(?:from ([\w.]++) import|import ([\w., ]++))|python3? -m ([\w.]++)""", re.MULTILINE
)
_NODE_IMPORT = re.compile(r"""(?:\brequire\s*+\(|\bimport\s*+\(?|\bfrom)\s*+["']([^"'\n]{1,200})["']""")
_SCRIPT_NAME = re.compile(r"(?<![\w-])[\w-]{1,100}\.(?:py|sh|[cm]?js|ts)\b")
_NODE_SUFFIXES = ("", ".js", ".mjs", ".cjs", ".ts", "/index.js")
_MOST_FILES = 500


@dataclass
class Imports:
    python: set[str] = field(default_factory=set)
    """Requirements from the curated table."""
    unknown: set[str] = field(default_factory=set)
    """Python modules that are neither the skill's, nor standard, nor in the table."""
    node: set[str] = field(default_factory=set)
    languages: set[str] = field(default_factory=set)
    texts: dict[Path, str] = field(default_factory=dict)
    """Every file that was followed."""


def trace(code: SkillCode, path: Path, language: str, text: str) -> Imports:
    return _Tracer(code, path).run(language, text)


class _Tracer:
    def __init__(self, code: SkillCode, start: Path) -> None:
        self._code = code
        self._start = start
        self._found = Imports()
        self._queue: list[Path] = []

    def run(self, language: str, text: str) -> Imports:
        self._visit(self._start, language, text)
        for path in self._queue:
            if path not in self._found.texts and len(self._found.texts) < _MOST_FILES:
                text = self._code.text(path)
                self._visit(path, language_of(path.name, text) or "", text)
        whole = "\n".join(self._found.texts.values())
        for module, implied in well_known().implied.items():
            if well_known().python[module] in self._found.python:
                self._found.python.update(package for sign, package in implied.items() if sign in whole)
        return self._found

    def _visit(self, path: Path, language: str, text: str) -> None:
        self._found.texts[path] = text
        self._found.languages.add(language)
        if language == "python":
            self._python(path, text)
        elif language in ("node", "typescript"):
            self._node(path, text)
        else:  # A shell script can hold either, and call any of the skill's scripts.
            self._python_in_text(path, text)
            self._node(path, text)
            self._mentions(text)

    def _python(self, path: Path, text: str) -> None:
        try:
            tree = parse_python(text)
        except FormatError:
            self._python_in_text(path, text)
            return
        lazy = {
            id(node) for top in tree.body if isinstance(top, ast.FunctionDef | ast.ClassDef) for node in ast.walk(top)
        }
        # A script that checks its own packages names them in strings.
        imports_by_name = any(sign in text for sign in ("find_spec(", "import_module(", "__import__("))
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = path.parents[min(node.level, len(path.parents)) - 1]
                for name in node.names:
                    self._queue += self._modules_in(base, f"{node.module or ''}.{name.name}".lstrip("."))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for name in node.names:
                    self._module(path, package + name.name, lazy=id(node) in lazy)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                if _SCRIPT_NAME.fullmatch(os.path.basename(node.value)):
                    self._mentions(node.value)
                elif imports_by_name and node.value in well_known().python:
                    self._module(path, node.value, lazy=True)

    def _python_in_text(self, path: Path, text: str) -> None:
        for groups in _IMPORT_IN_TEXT.findall(text):
            for name in "".join(groups).split(","):
                self._module(path, name.strip().partition(" ")[0], lazy=False)

    def _module(self, importer: Path, name: str, *, lazy: bool) -> None:
        parts = name.split(".")
        if not parts[0] or parts[0] in sys.stdlib_module_names:
            return
        folder = self._code.folder
        own = [
            file for root in (self._start.parent, folder, folder / "scripts") for file in self._modules_in(root, name)
        ]
        prefixes = (".".join(parts[:length]) for length in range(len(parts), 0, -1))
        module = next((prefix for prefix in prefixes if prefix in well_known().python), None)
        if own and own != [importer]:
            self._queue += own
        elif module:
            if not (lazy and module in well_known().large):
                self._found.python.add(well_known().python[module])
        else:
            # Scripts often add a folder of their own to `sys.path`.
            roots = self._code.holding(parts[0])
            self._queue += [file for root in sorted(roots) for file in self._modules_in(root, name)]
            self._found.unknown.update(() if roots else parts[:1])

    def _modules_in(self, root: Path, name: str) -> Iterator[Path]:
        for part in name.split("."):
            root /= part
            yield from (file for file in (root / "__init__.py", root.parent / f"{part}.py") if file in self._code.files)

    def _node(self, path: Path, text: str) -> None:
        for specifier in _NODE_IMPORT.findall(text):
            if specifier.startswith((".", "/")):
                options = (Path(os.path.normpath(path.parent / (specifier + suffix))) for suffix in _NODE_SUFFIXES)
                self._queue += [option for option in options if option in self._code.files]
            else:
                self._found.node.add("/".join(specifier.split("/")[: 2 if specifier.startswith("@") else 1]))
            self._mentions(specifier)

    def _mentions(self, text: str) -> None:
        self._queue += [file for name in set(_SCRIPT_NAME.findall(text)) for file in self._code.named(name)]
