"""Provides the environments that a program needs."""

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.packages.environments import Environment, Progress
from skill_mcp_server.packages.node import NodeEnvironments
from skill_mcp_server.packages.python import PythonEnvironments
from skill_mcp_server.packages.requirements import Requirements


class Installer:
    def __init__(self, settings: Settings) -> None:
        folder, may_install = settings.cache_dir / "environments", not settings.no_install
        self._python = PythonEnvironments(folder / "python", may_install=may_install)
        self._node = NodeEnvironments(folder / "node", may_install=may_install)

    async def provide(self, needs: Requirements, progress: Progress) -> list[Environment]:
        """The Python environment, then the Node one if any is needed."""
        python = await self._python.get(needs.python, needs.python_version, progress)
        return [python, await self._node.get(needs.node, progress)] if needs.node else [python]
