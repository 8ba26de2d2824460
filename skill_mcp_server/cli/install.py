import os
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import click

from skill_mcp_server.cli.options import run, sources_argument, with_settings
from skill_mcp_server.core.commands import flags_of
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.guard import real
from skill_mcp_server.core.hosts import HOSTS, Host
from skill_mcp_server.core.settings import Option, Settings, parse_url, stored_settings
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import count, printable
from skill_mcp_server.hosts.entries import TOKEN_VARIABLE, is_ours, local_entry, merged, remote_entry

_OFFERED_FOLDERS = ("Downloads", "Desktop", "Documents")


@click.command("install")
@click.argument("name", metavar="HOST", type=click.Choice(list(HOSTS), case_sensitive=False))
@sources_argument
@click.option("--project", is_flag=True, help="Use this folder's configuration, and this folder as the workspace.")
@click.option("--url", metavar="URL", help="Connect to a team's server, with the token in SKILL_MCP_TOKEN.")
@click.option("--print", "only_print", is_flag=True, help="Print the entry, and change nothing.")
@click.option("--remove", is_flag=True, help="Take the entry out.")
@with_settings
def command(settings: Settings, name: str, project: bool, url: str | None, only_print: bool, remove: bool) -> None:
    """Add the server, with the flags given, to a host, and try it.

    HOST is claude-desktop, cursor, claude-code, vscode, codex or gemini.
    """
    from skill_mcp_server.hosts.host_file import HostFile

    host = HOSTS[name]
    if project and not host.project_file:
        raise click.UsageError(f"{host.title} has no configuration for a project. Give --workspace instead.")
    if settings.http or (remove and (url or only_print)):
        raise click.UsageError("A host starts the server itself, so use --url and not --http; and --remove alone.")
    path = Path.cwd() / str(host.project_file) if project else host.user_file
    file = HostFile(path, host.key, data=b"" if only_print else None)
    old = file.entry
    if project and settings.workspace == Settings().workspace:
        settings = replace(settings, workspace=real(Path.cwd()))
    address = _endpoint(url) if url else None
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if remove:
        entry = None
    elif address:
        entry = merged(old, remote_entry(host, address, token))
    else:
        asks = sys.stdin.isatty() and not only_print and not settings.read_only
        arguments = _arguments(settings)
        entry = merged(old, local_entry(host, arguments + _answers(settings, old, asks=asks)))

    if entry == old:
        click.echo(f"{path} {'has no entry to remove' if remove else 'already has this entry'}.")
    elif only_print:
        file.put(entry)
        click.echo(f"For {path}:", err=True)
        click.echo(file.text.strip())
    else:
        file.put(entry)
        backup = file.save()
        done = "Removed the entry from" if remove else "Added the entry to" if old is None else "Replaced the entry in"
        click.echo(f"{done} {path}.{f' The file as it was is in {backup.name}.' if backup else ''}")
    if entry and not only_print:
        _try(host, entry, settings, address, token)


def _endpoint(url: str) -> str:
    address: str = Option("", "URL", parse_url).convert(url, where="--url", base=Path()).rstrip("/")
    return address if address.endswith(("/mcp", "/sse")) else f"{address}/mcp"


def _arguments(settings: Settings) -> list[str]:
    """What the config file says is left to it, so that later edits of that file hold."""
    from skill_mcp_server.catalog.sources import find_places

    stored = stored_settings(settings.config)
    places = find_places(settings)
    if any(place.remote and place.remote.url not in place.remote.location for place in places):
        click.echo("The credentials in a git URL are not written. Give them to git's credential helper.", err=True)
    sources = [] if stored.skills and stored.skills == settings.skills else [str(place.source) for place in places]
    return sources + flags_of(settings, beyond=stored)


def _answers(settings: Settings, old: object, *, asks: bool) -> list[str]:
    """Each question is asked once. After that, the earlier entry holds the answer."""
    rights: list[tuple[str, list[tuple[str, str]]]] = []
    folders = [real(folder) for name in _OFFERED_FOLDERS if (folder := Path.home() / name).is_dir()]
    if folders and not settings.allow_read:
        question = f"Let skills read {', '.join(folder.name for folder in folders)}?"
        rights.append((question, [("--allow-read", str(folder)) for folder in folders]))
    if sys.platform == "win32" and settings.sandbox == "auto":
        question = "Windows has no sandbox. Let skills run code anyway, with all of your rights?"
        rights.append((question, [("--sandbox", "none")]))
    words = []
    for question, flags in rights:
        if isinstance(old, dict) and is_ours(old):
            earlier = old.get("args") or []
            flags = [flag for flag in flags if flag in pairwise(earlier)]
        elif not (asks and click.confirm(question, err=True)):
            flags = []
        words += [word for flag in flags for word in flag]
    return words


def _try(host: Host, entry: Json, settings: Settings, address: str | None, token: str) -> None:
    from skill_mcp_server.upstream.connection import tools_of
    from skill_mcp_server.upstream.entries import Entry, read_entry

    if address:
        target = read_entry("skills", {"url": address}, {})
        target = replace(target, headers={"Authorization": f"Bearer {token}"} if token else {})
    else:
        env = {name: str(value) for name, value in entry["env"].items()}
        target = Entry("skills", "stdio", (entry["command"], *entry["args"]), env, cwd=Path.cwd().anchor)
    try:
        tools = run(lambda: tools_of(target, env={}))
    except Error as error:
        hint = f" If it takes a token, set {TOKEN_VARIABLE} and run this again." * bool(address and not token)
        raise Error(f"The entry is in place, but the server did not answer: {printable(str(error))}.{hint}") from None
    click.echo(f"The server answered, with {count(len(tools), 'tool')}. Restart {host.title} to use it.")
    if address and token:
        place = "is in that file" if "command" in entry else f"must be in {host.title}'s environment too"
        click.echo(f"The token from {TOKEN_VARIABLE} {place}.")
    elif not address and settings.model and not any(name.startswith("ANTHROPIC_") for name in entry["env"]):
        click.echo('For --model, add ANTHROPIC_API_KEY to the entry\'s "env". Another install keeps it there.')
