"""Turns a call of uv, uvx or pipx into one of the server's uv that installs into the skill's private place."""

import os

from .places import is_bare_workspace, is_read_only
from .programs import fail, without_options

# Each would send the packages to the machine's own Python, which is read-only.
_SYSTEM_FLAGS = ("--system", "--user", "--break-system-packages")
_WITH_A_VALUE = ("--directory", "--project", "--cache-dir", "--config-file", "--color")
_FROM_PIPX = {"--spec": "--from", "--force": "--reinstall"}


def uv_arguments(name: str, arguments: list[str]) -> list[str]:
    if name == "uvx":
        return ["tool", "run", *arguments]
    if name == "pipx":
        return _from_pipx(arguments)
    subcommand = next(iter(without_options(arguments, with_a_value=_WITH_A_VALUE)), "")
    if subcommand in ("pip", "run", "sync", "add") and _has_own_environment():
        del os.environ["VIRTUAL_ENV"]  # uv would prefer it to the one in this folder.
    if subcommand == "pip":
        return [word for word in arguments if word not in _SYSTEM_FLAGS]
    if subcommand == "add" and "--script" not in arguments and is_bare_workspace("pyproject.toml"):
        return ["pip", "install", *(word for word in arguments if word not in ("add", "--dev"))]
    if subcommand in ("run", "sync") and (project := _read_only_project(arguments)):
        # uv would put a lock and an environment there. What the skill declares is installed in the usual one.
        if subcommand == "sync":
            return ["pip", "install", "--requirements", os.path.join(project, "pyproject.toml")]
        start = arguments.index("run") + 1
        return [*arguments[:start], "--no-project", *arguments[start:]]
    return arguments


def _has_own_environment() -> bool:
    """Says whether the working folder has a `.venv`, and no environment but the skill's usual one is active."""
    is_usual = os.path.dirname(os.environ.get("VIRTUAL_ENV", "")) == os.environ.get("SKILL_INSTALLS")
    return is_usual and os.path.isfile(".venv/pyvenv.cfg")


def _read_only_project(arguments: list[str]) -> str | None:
    """Returns the folder of the project that uv would use, if code may not change it."""
    folder = os.getcwd()
    words = [part for word in arguments for part in word.split("=", 1)]
    for option in ("--directory", "--project"):
        if option in words[:-1]:
            folder = os.path.normpath(os.path.join(folder, words[words.index(option) + 1]))
    while not os.path.exists(os.path.join(folder, "pyproject.toml")):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder if is_read_only(folder) else None


def _from_pipx(arguments: list[str]) -> list[str]:
    subcommand, *rest = arguments or [""]
    if subcommand == "ensurepath":  # Its folder is on the PATH already.
        raise SystemExit(0)
    if subcommand == "--version":
        return arguments
    if subcommand not in ("install", "run", "uninstall", "upgrade", "list"):
        fail("Here uv stands in for pipx, with install, run, uninstall, upgrade and list.", exit_code=2)
    for position, word in enumerate(rest):
        if subcommand == "run" and not word.startswith("-"):  # What follows may be for the program that is run.
            break
        rest[position] = _FROM_PIPX.get(word, word)
    return ["tool", subcommand, *rest]
