"""Installs Node packages with npm. No install script runs."""

import json
import os
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from skill_mcp_server.core.names import digest
from skill_mcp_server.core.programs import is_batch_file
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import NODE_PREFIX
from skill_mcp_server.packages import manifests
from skill_mcp_server.packages.building import build_once, is_built, run_tool
from skill_mcp_server.packages.ecosystem import Clues, Environment, Requirements
from skill_mcp_server.packages.imports import NODE_LANGUAGES
from skill_mcp_server.packages.program_table import program_table
from skill_mcp_server.packages.programs import Programs
from skill_mcp_server.packages.well_known import well_known

_ESSENTIALS = ("package.json", "node_modules")


class Npm(NamedTuple):
    """Runs npm outside the sandbox, with the operator's settings."""

    command: list[str]
    path: str

    @classmethod
    async def find(cls, programs: Programs, progress: Progress) -> Self:
        npm, node = await programs.find("npm", progress), await programs.find("node", progress)
        path = os.pathsep.join([os.path.dirname(node), programs.trusted_path()])
        if is_batch_file(npm):  # This is what npm.cmd starts, but here no path passes through cmd.exe.
            return cls([node, str(Path(npm).parent / "node_modules/npm/bin/npm-cli.js")], path)
        return cls([npm], path)

    async def run(self, arguments: list[str], *, cwd: Path) -> str:
        variables = {**os.environ, "PATH": self.path, "NO_COLOR": "1", "npm_config_update_notifier": "false"}
        return await run_tool([*self.command, *arguments], cwd=cwd, env=variables)


class Node:
    """Provides a `node_modules` folder to programs that use Node packages."""

    prefix = NODE_PREFIX

    def __init__(self, folder: Path, programs: Programs) -> None:
        self._folder = folder
        self._programs = programs

    def requirements(self, clues: Clues) -> Requirements | None:
        imports = clues.imports
        has_node_files = bool(imports.languages & NODE_LANGUAGES)
        commands = well_known().node_commands
        names = imports.node & well_known().node
        names |= {commands[name] for name in imports.unknown_commands if name in commands}
        versions = dict.fromkeys(names, "latest") | _from_install_steps(clues)
        if imports.node or has_node_files:
            versions |= manifests.node_requirements(clues.code, imports.own_texts, imported=imports.node)
            for package in clues.named.granted:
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
        if not self._programs.may_install:
            return _environment(target, f"--no-install is set, so these are missing: {', '.join(versions)}.")
        npm = await Npm.find(self._programs, progress)
        progress.report_install(versions)
        await build_once(target, partial(_install, npm, versions), essentials=_ESSENTIALS)
        return _environment(target)


def _from_install_steps(clues: Clues) -> dict[str, str]:
    """Returns those that the program uses. If it calls a command that none is named for, any may be the one."""
    listed: dict[str, str] = {}
    for name, version in map(_split, clues.named.in_install_steps):
        if name not in program_table().packages and manifests.is_plain_node_package(name, version):
            listed.setdefault(name, version or "latest")
    if not listed:
        return {}

    commands = clues.imports.unknown_commands - well_known().commands
    used = clues.imports.node | commands
    if commands - listed.keys():
        used |= listed.keys() - well_known().node
    return {name: version for name, version in listed.items() if name in used}


def _split(package: str) -> tuple[str, str]:
    """Returns the name and the version of `name@version`. A scoped name starts with an @ of its own."""
    first_character, rest = package[:1], package[1:]
    name, _, version = rest.partition("@")
    return first_character + name, version


def _environment(folder: Path, *notes: str) -> Environment:
    modules = folder / "node_modules"
    return Environment(folder=folder, programs=modules / ".bin", node_modules=modules, notes=notes)


async def _install(npm: Npm, versions: dict[str, str], folder: Path) -> None:
    (folder / "package.json").write_text(json.dumps({"private": True, "dependencies": versions}))
    # With --prefix, npm on Windows would take the folder for the global one, and install it into itself.
    options = ["--no-global", "--loglevel=error", "--ignore-scripts", "--no-audit", "--no-fund", "--legacy-peer-deps"]
    # npm builds a dependency that comes from git, so it gets no git to fetch one with.
    options.append(f"--git={folder / 'no-git'}")
    await npm.run(["install", *options], cwd=folder)
