"""Node packages, installed with npm. No install script runs."""

import json
import os
from functools import partial
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import search_path
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.programs import find_program, is_batch_file
from skill_mcp_server.packages.environments import Environment, Progress, build_once, run_tool


class NodeEnvironments:
    def __init__(self, folder: Path, *, may_install: bool) -> None:
        self._folder = folder
        self._may_install = may_install

    async def get(self, packages: tuple[tuple[str, str], ...], progress: Progress) -> Environment:
        target = self._folder / digest(json.dumps(packages))
        environment = Environment(target, target / "node_modules" / ".bin")
        if not os.path.isdir(target):
            names = ", ".join(name for name, _ in packages)
            if not self._may_install:
                return environment._replace(notes=(f"--no-install is set, so these are missing: {names}.",))
            progress(f"Installing {names}")
            await build_once(target, partial(_install, dict(packages)))
        return environment


async def _install(packages: dict[str, str], folder: Path) -> None:
    npm = _npm_command()
    if npm is None:
        raise Error(
            f"The packages {', '.join(packages)} need npm, which is not installed. Ask the user to install Node.js."
        )
    (folder / "package.json").write_text(json.dumps({"private": True, "dependencies": packages}))
    # npm builds a dependency that comes from git, so it gets no git to fetch one with.
    options = ["--ignore-scripts", f"--git={folder / 'no-git'}", "--no-audit", "--no-fund", "--legacy-peer-deps"]
    variables = {**os.environ, "PATH": search_path(), "NO_COLOR": "1", "npm_config_update_notifier": "false"}
    # With --prefix, npm on Windows would take the folder for the global one, and install it into itself.
    await run_tool([*npm, "install", "--no-global", "--loglevel=error", *options], cwd=folder, env=variables)


def _npm_command() -> list[str] | None:
    npm = find_program("npm", search_path())
    if npm is None:
        return None
    if not is_batch_file(npm):
        return [npm]
    # This is what npm.cmd starts, but here no path passes through cmd.exe.
    node, script = find_program("node", search_path()), Path(npm).parent / "node_modules/npm/bin/npm-cli.js"
    return [node, str(script)] if node and script.is_file() else None
