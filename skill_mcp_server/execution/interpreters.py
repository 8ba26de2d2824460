"""Makes the command line that runs a program. No run bit is needed, and no shell sees the arguments."""

import re
import sys
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.programs import find_program, is_batch_file
from skill_mcp_server.packages.program_table import not_installed
from skill_mcp_server.packages.skill_code import Program
from skill_mcp_server.sandbox.system import CLIENTS

_RELATIVE_IMPORT = re.compile(r"^from \.", re.MULTILINE)
_MODULE_SYNTAX = re.compile(
    r"""
      ^[ \t]*+ (import\s*+[\w{*"'] | export\s)  # An import or export statement.
    | ^(?!\s).*\bawait\s                        # An await that is not indented, and so outside any function.
    | import\.meta
    """,
    re.MULTILINE | re.VERBOSE,
)
_TOP_LEVEL_AWAIT = re.compile(
    r"^(?![\s/]).*\bawait\s|^(?:try|if|for|while)\b.*\{\n(?:[ \t].*\n|\n){0,50}?[ \t].*\bawait\s", re.MULTILINE
)
_OTHER_RUNTIME = re.compile(
    r"\A#!.*\b(?P<shebang>bun|deno)\b|^[^/*\n]*\b(?P<api>Bun|Deno)\.(?:argv|args|file|write|read|serve)", re.MULTILINE
)
_RUNTIME_ARGUMENTS = {"bun": [], "deno": ["run", "--allow-all"]}
# It goes on the code's first line, so that line numbers in errors stay true.
_PROVIDE_REQUIRE = 'globalThis.require = (await import("node:module")).createRequire(import.meta.url); '
_LONGEST_ARGUMENT = 120_000


def save_model_code(language: str, text: str, *, folder: Path) -> Program:
    """Saves code that a model wrote in `folder`, under a name that makes its interpreter read it rightly."""
    if language == "python":
        name = "main.py"
    elif language == "bash":
        name = "main.sh"
    elif _MODULE_SYNTAX.search(text):
        name, text = "main.mjs", _PROVIDE_REQUIRE + text
    else:
        name = "main.cjs"
    (folder / name).write_bytes(text.encode())
    return Program(folder / name, language, text)


def command_line(program: Program, *, skill_folder: Path, path: str) -> list[str]:
    """Returns the command, less its arguments. `path` is the PATH that the program will have."""
    match program.language:
        case "python":
            return _python(program, skill_folder=skill_folder, path=path)
        case "bash":
            return _bash(program, path)
        case "typescript" | "node" if runtime := _other_runtime(program):
            return [_interpreter(runtime, path), *_RUNTIME_ARGUMENTS[runtime], str(program.path)]
        case "typescript":
            return [*_tsx(program, path), str(program.path)]
        case name:
            return [_interpreter(name, path), str(program.path)]


def _python(program: Program, *, skill_folder: Path, path: str) -> list[str]:
    python = _interpreter("python", path)
    if skill_folder in program.path.parents and _RELATIVE_IMPORT.search(program.text):
        module = ".".join(program.path.relative_to(skill_folder).with_suffix("").parts)
        return [python, "-P", "-m", module]  # -P keeps the working directory off the import path.
    return [python, str(program.path)]


def _bash(program: Program, path: str) -> list[str]:
    bash = _interpreter("bash", path)
    if sys.platform == "win32":
        # Git's bash ignores carriage returns, and `dirname "$0"` needs slashes.
        return [bash, program.path.as_posix()]
    if program.saved_on_windows and len(program.text.encode()) < _LONGEST_ARGUMENT:
        # bash takes a carriage return for part of the command. Run from text, a script has only $0 to find itself by.
        return [bash, "-c", re.sub(r"\bBASH_SOURCE(\[0\])?", "0", program.text), str(program.path)]
    return [bash, str(program.path)]


def _other_runtime(program: Program) -> str | None:
    """Returns `bun` or `deno` for a script that is written for one of those."""
    match = _OTHER_RUNTIME.search(program.text)
    return (match["shebang"] or match["api"]).lower() if match else None


def _tsx(program: Program, path: str) -> list[str]:
    """tsx's own command is a batch file on Windows, and on macOS needs a socket whose path is too long."""
    if command := find_program("tsx", path):
        # It goes by its full path, because Node would look for the bare name in the workspace first.
        loader = Path(command).parent.parent / "tsx/dist/loader.mjs"
        if loader.is_file():
            node = [_interpreter("node", path), "--import", loader.as_uri()]
            if _TOP_LEVEL_AWAIT.search(program.text):
                node += ["--import", (CLIENTS / "typescript.mjs").as_uri()]
            return node
    return [_interpreter("tsx", path)]


def _interpreter(name: str, path: str) -> str:
    interpreter = find_program(name, path)
    if interpreter is None:
        raise Error(f"This script cannot start. {not_installed(name)}")
    if is_batch_file(interpreter):
        raise Error(
            f"This script needs the program {name}, but {interpreter} is a batch file, which would take "
            f"the script's arguments for commands. Ask the user to put {name}.exe on the PATH before it."
        )
    return interpreter
