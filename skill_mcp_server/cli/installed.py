"""Lets a command that was given no source see the skills that the user's hosts serve."""

from dataclasses import replace
from pathlib import Path

import click

from skill_mcp_server.core.commands import shell_line
from skill_mcp_server.core.settings import OPTIONS, Settings, flag_of
from skill_mcp_server.core.text import printable
from skill_mcp_server.hosts.installations import installations

# With another value for one of these, a host's server reads other grants or keeps other records than the command.
_PLACES = ("config", "state_dir")


def with_host_sources(settings: Settings) -> Settings:
    """Returns `settings` with the sources in the hosts' entries, and says on stderr which those are."""
    sources: list[str] = []
    for installation in installations():
        title = installation.host.title
        if new := [source for source in installation.usable_sources() if source not in sources]:
            sources += new
            _say(f"Including the skills that {title} serves: {', '.join(new)}")
        # `doctor` should try the sandbox that the host's server uses.
        if settings.sandbox == "auto" and installation.entry.is_ours and not installation.in_project:
            for value in installation.entry.values_of("--sandbox"):
                settings = replace(
                    settings, sandbox=OPTIONS["sandbox"].convert(value, where=str(installation.path), base=Path())
                )
        for name in _PLACES:
            for value in installation.entry.values_of(flag_of(name)):
                if installation.entry.is_ours and value != str(getattr(settings, name)):
                    flag = shell_line([flag_of(name), value])
                    _say(f"{title} starts the server with {flag}. To work on the same files, give that flag here too.")
    return replace(settings, host_sources=tuple(sources))


def _say(message: str) -> None:
    click.echo(printable(message), err=True)
