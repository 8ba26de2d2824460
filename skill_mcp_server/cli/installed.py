"""Lets a command that was given no source see the skills that the user's hosts serve."""

from dataclasses import replace
from pathlib import Path

import click

from skill_mcp_server.config.commands import shell_line
from skill_mcp_server.config.settings import Settings, flag_of
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.text import printable
from skill_mcp_server.hosts.installations import Installation, installations
from skill_mcp_server.sources.places import Place, place_of

# With another value for one of these, a host's server reads other grants or keeps other records than the command.
_PLACES = ("config", "state_dir")


def with_host_sources(settings: Settings) -> Settings:
    """Returns `settings` with the sources in the hosts' entries, and says on stderr which those are."""
    sources: list[str] = []
    for installation in installations():
        if not installation.entry.is_ours:
            continue
        title = installation.host.title
        new = [each for each in installation.entry.sources if each not in sources]
        if usable := [source for source in new if _is_usable(source, installation, settings)]:
            sources += usable
            _say(f"Including the skills that {title} serves: {', '.join(usable)}")
        for name in _PLACES:
            for value in installation.entry.values_of(flag_of(name)):
                if value != str(getattr(settings, name)):
                    flag = shell_line([flag_of(name), value])
                    _say(f"{title} starts the server with {flag}. To work on the same files, give that flag here too.")
    return replace(settings, host_sources=tuple(sources))


def _is_usable(source: str, installation: Installation, settings: Settings) -> bool:
    try:
        place = place_of(source, settings)
    except SettingsError as error:
        _say(f"warning: {installation.host.title}'s entry names a source that is left out here. {error}")
        return False
    # A project's file comes with the project, and must not make a plain command fetch, or write somewhere else.
    if installation.in_project and not _is_in_project(place):
        _say(f"{installation.path} also names {source}. To include it, give it with --skills.")
        return False
    return True


def _is_in_project(place: Place) -> bool:
    return not place.remote and inside(real(place.source.location), real(Path.cwd()))


def _say(message: str) -> None:
    click.echo(printable(message), err=True)
