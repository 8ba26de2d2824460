"""Provides the environments that a program needs, from every ecosystem."""

from functools import lru_cache
from typing import NamedTuple

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.packages.ecosystem import Clues, Ecosystem, Environment, Requirements
from skill_mcp_server.packages.imports import imports_of
from skill_mcp_server.packages.node import Node
from skill_mcp_server.packages.python import Python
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
        folder, may_install = settings.cache_dir / "environments", not settings.no_install
        self._ecosystems: tuple[Ecosystem, ...] = (
            Python(folder / "python", may_install=may_install),
            Node(folder / "node", may_install=may_install),
        )

    def orders_for(
        self, code: SkillCode, program: Program, *, described: tuple[str, ...], granted: tuple[str, ...]
    ) -> tuple[Order, ...]:
        """Returns an order for each environment that the program needs. It reads files, so call it in a thread.

        `described` comes from the skill's header, and `granted` from the operator.
        """
        return _orders(self._ecosystems, code, program, described=described, granted=granted)


@lru_cache(maxsize=256)
def _orders(
    ecosystems: tuple[Ecosystem, ...],
    code: SkillCode,
    program: Program,
    *,
    described: tuple[str, ...],
    granted: tuple[str, ...],
) -> tuple[Order, ...]:
    imports = imports_of(code, program)
    orders = []
    for ecosystem in ecosystems:
        own = [name.removeprefix(ecosystem.prefix) for name in granted if _owner_of(name, ecosystems) is ecosystem]
        clues = Clues(code=code, program=program, imports=imports, described=described, granted=tuple(own))
        if requirements := ecosystem.requirements(clues):
            orders.append(Order(ecosystem, requirements))
    return tuple(orders)


def _owner_of(package: str, ecosystems: tuple[Ecosystem, ...]) -> Ecosystem:
    fitting = [ecosystem for ecosystem in ecosystems if package.startswith(ecosystem.prefix)]
    return max(fitting, key=lambda ecosystem: len(ecosystem.prefix))
