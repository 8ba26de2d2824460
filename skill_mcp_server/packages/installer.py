"""Provides the environments that a program needs, from every ecosystem."""

from functools import cached_property, lru_cache
from typing import NamedTuple

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.packages.ecosystem import Clues, Ecosystem, Environment, Requirements
from skill_mcp_server.packages.imports import imports_of
from skill_mcp_server.packages.skill_code import Program, SkillCode


class Order(NamedTuple):
    """Asks one ecosystem for one environment."""

    ecosystem: Ecosystem
    requirements: Requirements

    async def provide(self, progress: Progress) -> Environment:
        return await self.ecosystem.provide(self.requirements, progress)


class Installer:
    """Knows every ecosystem, and asks each what a program needs."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _ecosystems(self) -> tuple[Ecosystem, ...]:
        # These take 15 ms to import, and the server starts without running anything.
        from skill_mcp_server.packages.node import Node  # noqa: PLC0415
        from skill_mcp_server.packages.python import Python  # noqa: PLC0415

        folder, may_install = self._settings.cache_dir / "environments", not self._settings.no_install
        return (
            Python(folder / "python", may_install=may_install),
            Node(folder / "node", may_install=may_install),
        )

    def orders_for(
        self, code: SkillCode, program: Program, *, from_header: tuple[str, ...], granted: tuple[str, ...]
    ) -> tuple[Order, ...]:
        """Returns an order for each environment that the program needs. It reads files, so call it in a thread.

        `from_header` comes from the skill's header, and `granted` from the operator.
        """
        return _orders(self._ecosystems, code, program, from_header=from_header, granted=granted)


@lru_cache(maxsize=256)
def _orders(
    ecosystems: tuple[Ecosystem, ...],
    code: SkillCode,
    program: Program,
    *,
    from_header: tuple[str, ...],
    granted: tuple[str, ...],
) -> tuple[Order, ...]:
    imports = imports_of(code, program)
    orders = []
    for ecosystem in ecosystems:
        own = [name.removeprefix(ecosystem.prefix) for name in granted if _owner_of(name, ecosystems) is ecosystem]
        clues = Clues(code=code, program=program, imports=imports, from_header=from_header, granted=tuple(own))
        if requirements := ecosystem.requirements(clues):
            orders.append(Order(ecosystem, requirements))
    return tuple(orders)


def _owner_of(package: str, ecosystems: tuple[Ecosystem, ...]) -> Ecosystem:
    fitting = [ecosystem for ecosystem in ecosystems if package.startswith(ecosystem.prefix)]
    return max(fitting, key=lambda ecosystem: len(ecosystem.prefix))
