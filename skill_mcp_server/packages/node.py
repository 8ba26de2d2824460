"""Installs Node packages with npm. No install script runs."""

import json
import os
from functools import partial
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.programs import find_program, is_batch_file
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.packages import manifests
from skill_mcp_server.packages.building import build_once, is_built, run_tool
from skill_mcp_server.packages.ecosystem import NODE_PREFIX, Clues, Environment, Requirements
from skill_mcp_server.packages.imports import NODE_LANGUAGES
from skill_mcp_server.packages.well_known import well_known

_IMPORT_HOOK = real(Path(__file__).with_name("node_packages.mjs"))
_ESSENTIALS = ("package.json", "node_modules")


class Node:
    """Provides a `node_modules` folder to programs that use Node packages."""

    prefix = NODE_PREFIX

    def __init__(self, folder: Path, *, may_install: bool) -> None:
        self._folder = folder
        self._may_install = may_install

    def requirements(self, clues: Clues) -> Requirements | None:
        imports = clues.imports
        has_node_files = bool(imports.languages & NODE_LANGUAGES)
        if clues.program.language == "python" and not has_node_files:
            return None

        versions = dict.fromkeys(imports.node & well_known().node, "latest")
        if imports.node or has_node_files:
            versions |= manifests.node_requirements(clues.code, imports.texts, imported=imports.node)
            for package in clues.granted:
                name, version = _split(package)
                versions[name] = manifests.checked_node_range(name, version or "latest", where="The grant")
        if "typescript" in imports.languages:
            versions.setdefault("tsx", "latest")
        if not versions:
            return None
        return Requirements(packages=tuple(f"{name}@{versions[name]}" for name in sorted(versions)))

    async def provide(self, requirements: Requirements, progress: Progress) -> Environment:
        versions = dict(_split(package) for package in requirements.packages)
        target = self._folder / digest(json.dumps(list(versions.items())))
        if await is_built(target, essentials=_ESSENTIALS):
            return _environment(target)
        if not self._may_install:
            return _environment(target, f"--no-install is set, so these are missing: {', '.join(versions)}.")
        progress.report_install(versions)
        await build_once(target, partial(_install, versions), essentials=_ESSENTIALS)
        return _environment(target)


def _split(package: str) -> tuple[str, str]:
    """Returns the name and the version of `name@version`. A scoped name starts with an @ of its own."""
    first_character, rest = package[:1], package[1:]
    name, _, version = rest.partition("@")
    return first_character + name, version


def _environment(folder: Path, *notes: str) -> Environment:
    modules = folder / "node_modules"
    variables = {
        "NODE_PATH": str(modules),
        "NODE_OPTIONS": f"--import={_IMPORT_HOOK.as_uri()}",
        "SKILL_NODE_PACKAGES": str(folder),
    }
    return Environment(
        folder=folder, programs=modules / ".bin", variables=variables, also_readable=(_IMPORT_HOOK,), notes=notes
    )


async def _install(versions: dict[str, str], folder: Path) -> None:
    npm = _npm_command()
    if npm is None:
        raise Error(
            f"The packages {', '.join(versions)} need npm, which is not installed. Ask the user to install Node.js."
        )
    (folder / "package.json").write_text(json.dumps({"private": True, "dependencies": versions}))
    # With --prefix, npm on Windows would take the folder for the global one, and install it into itself.
    options = ["--no-global", "--loglevel=error", "--ignore-scripts", "--no-audit", "--no-fund", "--legacy-peer-deps"]
    # npm builds a dependency that comes from git, so it gets no git to fetch one with.
    options.append(f"--git={folder / 'no-git'}")
    variables = {**os.environ, "PATH": search_path(), "NO_COLOR": "1", "npm_config_update_notifier": "false"}
    await run_tool([*npm, "install", *options], cwd=folder, env=variables)


def _npm_command() -> list[str] | None:
    npm = find_program("npm", search_path())
    if npm is None:
        return None
    if not is_batch_file(npm):
        return [npm]
    # This is what npm.cmd starts, but here no path passes through cmd.exe.
    node, script = find_program("node", search_path()), Path(npm).parent / "node_modules/npm/bin/npm-cli.js"
    return [node, str(script)] if node and script.is_file() else None
