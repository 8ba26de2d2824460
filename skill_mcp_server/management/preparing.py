"""Does ahead of time what a first call would otherwise wait for."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from anyio.to_thread import run_sync

from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.catalog.skill_files import SkillFiles
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.progress import Progress
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import count
from skill_mcp_server.management.dialogue import Dialogue
from skill_mcp_server.management.trimming import CacheTrimmer
from skill_mcp_server.packages.installer import Installer, Order
from skill_mcp_server.packages.skill_code import SkillCode
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.search.index import SearchIndex

_MOST_SKILLS_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """Updates the git sources, and builds the index and the environments. A step that fails stops no other."""

    settings: Settings
    catalog: Catalog
    grants: Grants
    index: SearchIndex
    dialogue: Dialogue
    failures: list[str] = field(default_factory=list)

    async def run(self, progress: Progress) -> None:
        for error in self.catalog.update_remotes():
            self.failures.append(f"{error} Its last checkout stays in service.")
        if self.catalog.remotes:
            self.catalog.reload()

        await run_sync(self.index.wait, abandon_on_cancel=True)
        if self.index.model_failure:
            self.failures.append(self.index.model_failure)
        self.dialogue.say(f"Indexed {count(len(self.catalog.snapshot.for_models), 'skill')}.")

        if not self.settings.no_install and not self.settings.read_only:
            await self._install(progress)
        await run_sync(CacheTrimmer(self.settings, catalog=self.catalog, index=self.index).trim)

    async def _install(self, progress: Progress) -> None:
        installer = Installer(self.settings)
        skill_ids_by_order: dict[Order, set[str]] = defaultdict(set)
        for skill in self.catalog.snapshot.for_models.values():
            try:
                for order in self._orders_of(skill, installer):
                    skill_ids_by_order[order].add(skill.id)
            except Error as error:
                self.failures.append(f"{skill.id}: {error}")

        ready: set[Path] = set()
        for order, skill_ids in skill_ids_by_order.items():
            users = ", ".join(sorted(skill_ids)[:_MOST_SKILLS_NAMED])
            try:
                environment = await order.provide(progress)
            except Error as error:
                self.failures.append(f"{users}: {error}")
                continue
            ready.add(environment.folder)
            for note in environment.notes:
                self.dialogue.remark(f"warning: {users}: {note}")
        self.dialogue.say(f"{count(len(ready), 'environment')} ready.")

    def _orders_of(self, skill: Skill, installer: Installer) -> Iterator[Order]:
        if skill.folder is None:
            return
        files = SkillFiles(skill, self.catalog.content(skill).body, self.catalog.snapshot)
        code = SkillCode.of(files.folder, tuple(files.shared))
        granted = self.grants.of(skill).packages
        for script in code.scripts:
            yield from installer.orders_for(
                code, code.program(script), from_header=skill.meta.packages, granted=granted
            )
