"""Provides what a program needs: its environments before it starts, and programs and packages while it runs."""

import sys
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from anyio.to_thread import run_sync

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.packages.browser import find_browser
from skill_mcp_server.packages.building import InstallError
from skill_mcp_server.packages.ecosystem import Clues, Ecosystem, Environment, Named, Provider, Requirements
from skill_mcp_server.packages.imports import imports_of
from skill_mcp_server.packages.program_table import BROWSER_NAMES, is_on_this_machine, program_table
from skill_mcp_server.packages.programs import Programs
from skill_mcp_server.packages.skill_code import Program, SkillCode

if TYPE_CHECKING:
    from skill_mcp_server.packages.relay.relay import Relay


class Order(NamedTuple):
    """Asks for one environment."""

    provider: Provider
    requirements: Requirements

    async def provide(self, progress: Progress) -> Environment:
        return await self.provider.provide(self.requirements, progress)


class Installer:
    """Knows every ecosystem, and asks each what a program needs."""

    def __init__(self, settings: Settings) -> None:
        self.may_install = not settings.no_install
        self.programs = Programs(settings)
        self._folder = settings.cache_dir / "environments"
        self._relay: Relay | None = None

    @cached_property
    def python(self) -> Ecosystem:
        # This and the next take 15 ms to import, and the server starts without running anything.
        from skill_mcp_server.packages.python import Python  # noqa: PLC0415

        return Python(self._folder / "python", may_install=self.may_install)

    @cached_property
    def _ecosystems(self) -> tuple[Ecosystem, ...]:
        from skill_mcp_server.packages.node import Node  # noqa: PLC0415

        return (self.python, Node(self._folder / "node", self.programs))

    async def provide(self, code: SkillCode, program: Program, named: Named, progress: Progress) -> list[Environment]:
        """Returns the environments that the program needs, Python's first."""
        orders = await run_sync(self.orders_for, code, program, named)
        try:
            environments = [await order.provide(progress) for order in orders]
        except InstallError as error:
            # An install line can be an example, or name what only a build inside the sandbox can make.
            alone = program._replace(companions=())
            fewer = await run_sync(self.orders_for, code, alone, named._replace(in_install_steps=()))
            if fewer == orders or error.is_for_a_full_disk:
                raise
            return [await order.provide(progress) for order in fewer]
        if program.companions and not self.may_install and any(each.notes for each in environments):
            # `prepare` could not know what the user's files import.
            return await self.provide(code, program._replace(companions=()), named, progress)
        return environments

    def orders_for(self, code: SkillCode, program: Program, named: Named) -> tuple[Order, ...]:
        """Returns an order for each environment that the program needs, Python's first. Call it in a thread."""
        orders = _orders(self._ecosystems, code, program, named)
        if sys.platform == "win32":  # There a stub is a batch file, which a library that calls a program does not find.
            orders += self.program_orders(imports_of(code, program).commands)
        return orders

    def program_orders(self, commands: set[str]) -> tuple[Order, ...]:
        """Returns an order for each of the commands that is in the table, and that the machine lacks."""
        missing = [name for name in sorted(commands & program_table().packages.keys()) if not is_on_this_machine(name)]
        return tuple(Order(self.programs, Requirements(packages=(name,))) for name in missing)

    async def program(self, command: str, progress: Progress) -> str:
        """Returns the path of a program that a stub was called for."""
        if command in BROWSER_NAMES:
            return await find_browser(self.programs, self.python, progress)
        return await self.programs.install(command, progress)

    async def relay(self) -> "Relay":
        if self._relay is None:
            new = await run_sync(self._new_relay)
            self._relay = self._relay or new  # Another query may have been quicker.
        return self._relay

    async def aclose(self) -> None:
        if self._relay:
            await self._relay.aclose()

    def _new_relay(self) -> "Relay":
        # Its HTTP client takes 100 ms to import, and most runs install nothing.
        from skill_mcp_server.packages.relay.relay import Relay  # noqa: PLC0415

        return Relay(self.programs)


@lru_cache(maxsize=256)
def _orders(ecosystems: tuple[Ecosystem, ...], code: SkillCode, program: Program, named: Named) -> tuple[Order, ...]:
    imports = imports_of(code, program)
    orders = []
    for ecosystem in ecosystems:
        own = Named(
            in_header=_own(named.in_header, ecosystem, among=ecosystems),
            in_install_steps=_own(named.in_install_steps, ecosystem, among=ecosystems),
            granted=_own(named.granted, ecosystem, among=ecosystems),
        )
        if requirements := ecosystem.requirements(Clues(code=code, program=program, imports=imports, named=own)):
            orders.append(Order(ecosystem, requirements))
    return tuple(orders)


def _own(packages: tuple[str, ...], ecosystem: Ecosystem, *, among: tuple[Ecosystem, ...]) -> tuple[str, ...]:
    """Returns those of the packages that belong to `ecosystem`, without its prefix."""
    own = []
    for package in packages:
        fitting = [each for each in among if package.startswith(each.prefix)]
        if max(fitting, key=lambda each: len(each.prefix)) is ecosystem:
            own.append(package.removeprefix(ecosystem.prefix))
    return tuple(own)
