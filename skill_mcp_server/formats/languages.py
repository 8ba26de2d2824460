"""Tells the language of a script from its name or its first line."""

import os

LANGUAGES = {
    ".py": "python",
    ".sh": "bash",
    ".bash": "bash",
    ".zsh": "zsh",
    ".ps1": "pwsh",
    ".js": "node",
    ".mjs": "node",
    ".cjs": "node",
    ".ts": "typescript",
    ".mts": "typescript",
    ".rb": "ruby",
    ".pl": "perl",
    ".r": "Rscript",
    ".php": "php",
}
_INTERPRETERS = {"uv": "python", "sh": "bash", "nodejs": "node", "tsx": "typescript", "ts-node": "typescript"}
_LAUNCHERS = ("env", "npx")


def language_of(name: str, text: str) -> str | None:
    suffix = os.path.splitext(name)[1].lower()
    if suffix in LANGUAGES:
        return LANGUAGES[suffix]
    program = _shebang_program(text)
    if program is None:
        return None
    if program.startswith("python"):
        return "python"
    return _INTERPRETERS.get(program, program)


def _shebang_program(text: str) -> str | None:
    """Returns the program that a first line such as `#!/usr/bin/env -S node` starts."""
    if not text.startswith("#!"):
        return None
    command = text.partition("\n")[0].removeprefix("#!")
    for word in command.split():
        program = os.path.basename(word)
        if program not in _LAUNCHERS and not program.startswith("-"):
            return program
    return None
