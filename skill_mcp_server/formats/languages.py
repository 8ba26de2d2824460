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


def language_of(name: str, text: str) -> str | None:
    if language := LANGUAGES.get(os.path.splitext(name)[1].lower()):
        return language
    first = text.partition("\n")[0]
    words = [os.path.basename(word) for word in first[2:].split()] if first.startswith("#!") else []
    program = next((word for word in words if word not in ("env", "npx") and not word.startswith("-")), None)
    return "python" if program and program.startswith("python") else _INTERPRETERS.get(program or "", program)
