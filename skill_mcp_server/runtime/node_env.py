"""Node packages, installed with npm. No install script runs."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.names import digest
from skill_mcp_server.runtime.environments import Environment, Progress, build_once, run_tool
from skill_mcp_server.runtime.system import search_path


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
    npm = shutil.which("npm", path=search_path())
    if npm is None:
        raise Error(
            f"The packages {', '.join(packages)} need npm, which is not installed. Ask the user to install Node.js."
        )
    (folder / "package.json").write_text(json.dumps({"private": True, "dependencies": packages}))
    # npm builds a dependency that comes from git, so it gets no git to fetch one with.
    options = ["--ignore-scripts", f"--git={folder / 'no-git'}", "--no-audit", "--no-fund", "--legacy-peer-deps"]
    variables = {**os.environ, "PATH": search_path(), "NO_COLOR": "1", "npm_config_update_notifier": "false"}
    await run_tool([npm, "install", "--prefix", str(folder), "--loglevel=error", *options], cwd=folder, env=variables)
