"""Reads the file of variables that an entry names with `envFile`."""

import io
import os
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.config import config_file
from skill_mcp_server.core.errors import Error


class EnvFile(NamedTuple):
    """Holds what one file of variables says."""

    variables: dict[str, str]
    warnings: list[str]


def read_env_file(written_path: str, *, beside: Path) -> EnvFile:
    """Looks for a relative path in the folder `beside`, and then in the working folder."""
    # Importing it takes 10 ms, and most starts read no such file.
    from dotenv.parser import parse_stream  # noqa: PLC0415

    path = _find(Path(os.path.expanduser(written_path)), beside=beside)
    found = EnvFile(variables={}, warnings=[])
    for binding in parse_stream(io.StringIO(config_file.read_text(path))):
        if binding.key and binding.value is not None:
            found.variables[binding.key] = binding.value
        elif binding.key or binding.error:
            # A binding starts with the blank lines before it.
            text = binding.original.string
            line = binding.original.line + text.removesuffix(text.lstrip()).count("\n")
            found.warnings.append(f"{path}:{line} is not NAME=VALUE, and is left out.")
    return found


def _find(path: Path, *, beside: Path) -> Path:
    candidates = dict.fromkeys([beside / path, Path.cwd() / path])
    for candidate in candidates:
        if os.path.exists(candidate):
            return candidate
    raise Error(f'Its "envFile" is not at {" or ".join(map(str, candidates))}.')
