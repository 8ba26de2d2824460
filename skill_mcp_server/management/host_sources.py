"""Lets a command that was given no source see the skills that the user's hosts serve."""

from dataclasses import replace
from pathlib import Path

from skill_mcp_server.config.commands import shell_line
from skill_mcp_server.config.settings import Settings, flag_of
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.hosts.installations import Installation, installations
from skill_mcp_server.management.dialogue import Dialogue
from skill_mcp_server.sources.places import Place, place_of

# With another value for one of these, a host's server reads other grants or keeps other records than the command.
_SETTINGS_THAT_NAME_FILES = ("config", "state_dir")


def with_host_sources(settings: Settings, dialogue: Dialogue) -> Settings:
    """Returns `settings` with the sources in the hosts' entries, and says which those are."""
    sources: list[str] = []
    for installation in installations():
        if not installation.entry.is_ours:
            continue
        usable = []
        for source in installation.entry.sources:
            if source in sources:
                continue
            if objection := _objection_to(source, installation, settings):
                dialogue.remark(objection)
            else:
                usable.append(source)
        sources += usable

        title = installation.host.title
        if usable:
            dialogue.remark(f"Including the skills that {title} serves: {', '.join(usable)}")
        for flag in _differing_flags(installation, settings):
            dialogue.remark(
                f"{title} starts the server with {flag}. To work on the same files, give that flag here too."
            )
    return replace(settings, host_sources=tuple(sources))


def _objection_to(source: str, installation: Installation, settings: Settings) -> str | None:
    try:
        place = place_of(source, settings)
    except SettingsError as error:
        return f"warning: {installation.host.title}'s entry names a source that is left out here. {error}"
    # A project's file comes with the project, and must not make a plain command fetch, or write somewhere else.
    if installation.in_project and not _is_in_project(place):
        return f"{installation.path} also names {source}. To include it, give it with --skills."
    return None


def _is_in_project(place: Place) -> bool:
    return not place.remote and inside(real(place.source.location), real(Path.cwd()))


def _differing_flags(installation: Installation, settings: Settings) -> list[str]:
    flags = []
    for name in _SETTINGS_THAT_NAME_FILES:
        for value in installation.entry.values_of(flag_of(name)):
            if value != str(getattr(settings, name)):
                flags.append(shell_line([flag_of(name), value]))
    return flags
