"""Sends an install that belongs to no project of the user's into the skill's private place."""

import json
import os
import re
from contextlib import suppress

from .places import is_bare_workspace, is_read_only

_INSTALLING = ("install", "i", "add", "ci")
_GLOBAL_FLAGS = ("-g", "--global", "--location=global")
_FOLDER_OPTIONS = ("--prefix", "--dir", "--cwd", "-C")
_PNPM_SETTINGS_FILES = ("package.json", "pnpm-workspace.yaml", ".npmrc")
_LIST_OF_BUILDS = re.compile(rb"onlyBuiltDependencies|only-built-dependencies|allowBuilds")


def command(name: str, arguments: list[str]) -> list[str]:
    """Returns what to run in place of npm, pnpm, yarn or bun. It may change the working folder."""
    private = os.environ.get("SKILL_INSTALLS")
    folder, words = _folder_and_words(arguments)
    if name == "pnpm" and private:  # Before version 11 it reads only these, of which npm would complain.
        for setting in ("store_dir", "dangerously_allow_all_builds"):
            os.environ[f"npm_config_{setting}"] = os.environ.get(f"pnpm_config_{setting}", "")
        if _has_list_of_builds(folder, arguments):  # Version 10 fails if it is told to build all as well.
            del os.environ["npm_config_dangerously_allow_all_builds"]  # noqa: SIM112

    if name == "npm" and not _lock_has_urls(folder):  # Then it never names the relay, even while a job runs.
        os.environ["npm_config_omit_lockfile_registry_resolved"] = "true"  # noqa: SIM112
    is_install = bool(words) and words[0] in _INSTALLING and not set(arguments) & set(_GLOBAL_FLAGS)
    if not is_install or not private or not os.path.isdir(folder):
        return [name, *arguments]
    is_shared = folder == os.curdir and len(words) > 1 and is_bare_workspace("package.json")
    if not is_shared and not is_read_only(folder):
        return [name, *arguments]

    packages = [os.path.abspath(word) if word.startswith(".") else word for word in words[1:]] or _declared_in(folder)
    target = os.path.join(private, "node")
    os.makedirs(target, exist_ok=True)
    os.chdir(target)
    if not os.path.exists("package.json"):
        with open("package.json", "w") as manifest:
            manifest.write("{}")
    return ["npm", "install", "--legacy-peer-deps", *packages]


def _folder_and_words(arguments: list[str]) -> tuple[str, list[str]]:
    """Returns the folder that the command is for, and the arguments that are no options."""
    folder, words = os.curdir, []
    remaining = iter(arguments)
    for argument in remaining:
        option, _, value = argument.partition("=")
        if option in _FOLDER_OPTIONS:
            folder = value or next(remaining, folder)
        elif option in ("--registry", "--loglevel", "--omit") and not value:
            next(remaining, None)
        elif not argument.startswith("-"):
            words.append(argument)
    return folder, words


def _has_list_of_builds(folder: str, arguments: list[str]) -> bool:
    """Says whether pnpm's command or project names the packages that may be built. `dlx` names the one it runs."""
    if any(argument.partition("=")[0] in ("dlx", "create", "--allow-build") for argument in arguments):
        return True
    folder, below = os.path.abspath(folder), ""
    while folder != below:
        for name in _PNPM_SETTINGS_FILES:
            with suppress(OSError), open(os.path.join(folder, name), "rb") as file:
                if _LIST_OF_BUILDS.search(file.read()):
                    return True
        folder, below = os.path.dirname(folder), folder
    return False


def _lock_has_urls(folder: str) -> bool:
    try:
        with open(os.path.join(folder, "package-lock.json"), "rb") as file:
            return b'"resolved": "http' in file.read()
    except OSError:
        return False


def _declared_in(folder: str) -> list[str]:
    try:
        with open(os.path.join(folder, "package.json"), "rb") as file:
            manifest = json.load(file)
    except FileNotFoundError:
        return []
    versions = manifest.get("devDependencies", {}) | manifest.get("dependencies", {})
    return [f"{name}@{version}" for name, version in versions.items()]
