"""Does ahead of time what a first call would otherwise wait for."""

import re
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
from skill_mcp_server.execution import page_viewer
from skill_mcp_server.execution.hints import hints_of_skill
from skill_mcp_server.execution.shared_code import code_of
from skill_mcp_server.management.dialogue import Dialogue
from skill_mcp_server.management.library.context import LibraryContext
from skill_mcp_server.management.library.pinned import restore
from skill_mcp_server.management.library.reviewing import Reviewer
from skill_mcp_server.management.trimming import CacheTrimmer
from skill_mcp_server.packages.ecosystem import Named
from skill_mcp_server.packages.imports import imports_of
from skill_mcp_server.packages.installer import Installer, Order
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.search.index import SearchIndex

_MAKES_DOCUMENTS = re.compile(r"\b(?:pdf|docx|pptx|xlsx)\b", re.IGNORECASE)
_MOST_SKILLS_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """Fetches sources and the library, builds the index, and installs what skills need. One failure stops nothing."""

    settings: Settings
    catalog: Catalog
    library: LibraryContext
    grants: Grants
    index: SearchIndex
    dialogue: Dialogue
    failures: list[str] = field(default_factory=list)

    async def run(self, progress: Progress) -> None:
        for error in self.catalog.update_remotes():
            self.failures.append(f"{error} Its last checkout stays in service.")
        if self.settings.review:
            Reviewer(self.library).compare()
        try:
            cache = self.settings.cache_dir
            self.failures.extend(restore(self.catalog.library, cache=cache, progress=progress, dialogue=self.dialogue))
        except Error as error:
            self.failures.append(str(error))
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
        body = self.catalog.content(skill).body
        code = code_of(SkillFiles(skill, body, self.catalog.snapshot))
        named = Named.of(skill, body, granted=self.grants.of(skill).packages)
        commands = {*skill.meta.programs, *hints_of_skill(code, body).programs}
        for script in code.scripts:
            program = code.program(script)
            yield from installer.orders_for(code, program, named)
            commands |= imports_of(code, program).commands
        yield from installer.program_orders(commands)
        if code.scripts and _MAKES_DOCUMENTS.search(skill.meta.description):
            yield Order(installer.python, page_viewer.REQUIREMENTS)
