"""Something to run, and the command line that runs it. No run bit is needed, and no shell sees the arguments."""

import re
import sys
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.programs import find_program, is_batch_file
from skill_mcp_server.packages.skill_code import Program

_RELATIVE_IMPORT = re.compile(r"^from \.", re.MULTILINE)
_MODULE_SYNTAX = re.compile(r"^[ \t]*+(import\s*+[\w{*\"']|export\s)|^(?!\s).*\bawait\s|import\.meta", re.MULTILINE)
# On the code's first line, so that line numbers in errors stay true.
_PROVIDE_REQUIRE = 'globalThis.require = (await import("node:module")).createRequire(import.meta.url); '
_LONGEST_ARGUMENT = 120_000


def snippet_file(language: str, text: str) -> tuple[str, str]:
    """The name and contents of the file for code that a model wrote."""
    if language == "node":
        return ("main.mjs", _PROVIDE_REQUIRE + text) if _MODULE_SYNTAX.search(text) else ("main.cjs", text)
    return ("main.py" if language == "python" else "main.sh"), text


def command_line(program: Program, *, folder: Path, path: str) -> list[str]:
    """`path` is the PATH that the program will have, with its environment's folders first."""
    if program.language == "typescript":
        return [*_typescript(path), str(program.path)]
    name = program.language
    interpreter = _interpreter(name, path)
    if name == "bash" and sys.platform == "win32":
        # Git's bash ignores carriage returns, and `dirname "$0"` needs slashes.
        return [interpreter, program.path.as_posix()]
    if name == "python" and folder in program.path.parents and _RELATIVE_IMPORT.search(program.text):
        # -P keeps the working directory off the import path.
        return [interpreter, "-P", "-m", ".".join(program.path.relative_to(folder).with_suffix("").parts)]
    if name == "bash" and program.saved_on_windows and len(program.text.encode()) < _LONGEST_ARGUMENT:
        # bash takes a carriage return for part of the command. Run from text, a script has only $0 to find itself by.
        return [interpreter, "-c", re.sub(r"\bBASH_SOURCE(\[0\])?", "0", program.text), str(program.path)]
    return [interpreter, str(program.path)]


def _interpreter(name: str, path: str) -> str:
    interpreter = find_program(name, path)
    if interpreter is None:
        product = "Git for Windows, which has it" if name == "bash" and sys.platform == "win32" else "it"
        raise Error(f"This script needs the program {name}, which is not installed. Ask the user to install {product}.")
    if is_batch_file(interpreter):
        raise Error(
            f"This script needs the program {name}, but {interpreter} is a batch file, which would take "
            f"the script's arguments for commands. Ask the user to put {name}.exe on the PATH before it."
        )
    return interpreter


def _typescript(path: str) -> list[str]:
    """tsx's own command is a batch file on Windows, and on macOS needs a socket whose path is too long."""
    if command := find_program("tsx", path):
        # By its full path, because Node would look for the bare name in the workspace first.
        loader = Path(command).parent.parent / "tsx/dist/loader.mjs"
        if loader.is_file():
            return [_interpreter("node", path), "--import", loader.as_uri()]
    return [_interpreter("tsx", path)]
