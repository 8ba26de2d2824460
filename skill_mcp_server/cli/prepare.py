import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from skill_mcp_server.cli.options import SettingsCommand, run, sources_argument, with_settings
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.skill import Skill
from skill_mcp_server.core.text import count, printable

if TYPE_CHECKING:
    from skill_mcp_server.app import App
    from skill_mcp_server.packages.requirements import Requirements


@click.command("prepare", cls=SettingsCommand)
@sources_argument
@with_settings
def command(settings: Settings) -> None:
    """Update git sources, and build the index and the environments ahead of time. Exits 1 if any step failed."""
    from skill_mcp_server.app import App

    app = App(settings)
    failures = [f"{error} Its last checkout stays in service." for error in app.catalog.update_remotes()]
    if app.catalog.remotes:
        app.catalog.reload()

    async def build() -> None:
        from anyio.to_thread import run_sync

        async with app.running(live=False):
            await run_sync(app.index.wait, abandon_on_cancel=True)
            failures.extend(filter(None, [app.index.model_failure]))
            click.echo(f"Indexed {count(len(app.catalog.snapshot.for_models), 'skill')}.")
            if not (settings.no_install or settings.read_only):
                await _install(app, failures)

    run(build)
    for failure in failures:
        click.echo(f"error: {printable(failure)}", err=True)
    sys.exit(1 if failures else 0)


async def _install(app: "App", failures: list[str]) -> None:
    from rich.console import Console
    from rich.progress import track

    from skill_mcp_server.packages.installer import Installer

    wanted: dict[Requirements, set[str]] = defaultdict(set)
    for skill in app.catalog.snapshot.for_models.values():
        try:
            for needs in _requirements_of(app, skill):
                wanted[needs._replace(files=())].add(skill.id)
        except Error as error:
            failures.append(f"{skill.id}: {error}")
    installer, console, built = Installer(app.settings), Console(stderr=True), set()
    for needs, ids in track(wanted.items(), "Environments", console=console, disable=not console.is_terminal):
        users = ", ".join(sorted(ids)[:3])
        try:
            environments = await installer.provide(
                needs, lambda status: console.out(printable(status), highlight=False)
            )
        except Error as error:
            failures.append(f"{users}: {error}")
            continue
        built |= {each.folder for each in environments}
        for note in (note for each in environments for note in each.notes):
            console.out(f"warning: {users}: {printable(note)}", highlight=False)
    click.echo(f"{count(len(built), 'environment')} ready.")


def _requirements_of(app: "App", skill: Skill) -> "Iterator[Requirements]":
    from skill_mcp_server.catalog.skill_files import SkillFiles
    from skill_mcp_server.packages.requirements import requirements_of
    from skill_mcp_server.packages.skill_code import SkillCode, script

    if skill.folder:
        files = SkillFiles(skill, app.catalog.content(skill).body, app.catalog.snapshot)
        code = SkillCode.of(files.folder, tuple(files.shared))
        for path in code.scripts:
            yield requirements_of(code, script(code, path), skill.meta.packages, app.grants.of(skill).packages)
