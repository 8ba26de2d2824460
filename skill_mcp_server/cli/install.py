import os
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import click

from skill_mcp_server.cli.options import run, sources_argument, with_settings
from skill_mcp_server.core.commands import flags_of, shell_line
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.grants import MODEL_VARIABLES, grants_by_name
from skill_mcp_server.core.guard import real
from skill_mcp_server.core.hosts import HOSTS, Host
from skill_mcp_server.core.settings import TOKEN_VARIABLE, Option, Settings, parse_url, stored_settings
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import count, printable
from skill_mcp_server.hosts.entries import (
    arguments_of,
    held_token,
    is_foreign,
    is_ours,
    local_entry,
    merged,
    remote_entry,
)

if TYPE_CHECKING:
    from skill_mcp_server.hosts.host_file import HostFile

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
    from skill_mcp_server.hosts.host_file import ENTRY_NAME, HostFile

    host = HOSTS[name]
    if project and not host.project_file:
        raise click.UsageError(f"{host.title} has no configuration for a project. Give --workspace instead.")
    if settings.http:
        raise click.UsageError("A host starts the server over stdio. For one that runs, give --url, not --http.")
    if remove and (url or only_print):
        raise click.UsageError("--remove goes with neither --url nor --print.")
    path = Path.cwd() / str(host.project_file) if project else host.user_file
    file = HostFile(path, host.key, data=b"" if only_print else None)
    old = file.entry
    if is_foreign(old):
        raise Error(f'In {path}, the entry "{ENTRY_NAME}" starts another program, and was left alone. Rename it first.')
    if project and settings.workspace == Settings().workspace:
        settings = replace(settings, workspace=real(Path.cwd()))
    address = _endpoint(url) if url else None
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or held_token(old, address or "")
    if remove:
        entry = None
    elif address:
        entry = merged(old, remote_entry(host, address, token))
    else:
        asks = sys.stdin.isatty() and not only_print and not settings.read_only
        arguments = _arguments(settings) + _answers(settings, old, asks=asks)
        entry = merged(old, local_entry(host, arguments, delegates=bool(settings.model)))

    if entry == old:
        click.echo(f"{path} {'has no entry to remove' if remove else 'already has this entry'}.")
    elif only_print:
        file.put(entry)
        click.echo(f"For {path}:", err=True)
        click.echo(file.text.strip())
    else:
        _write(file, entry, private=bool(held_token(entry, address or "")))
    if entry and not only_print:
        _try(host, entry, settings, address, token)


def _write(file: "HostFile", entry: Json | None, *, private: bool) -> None:
    old = file.entry
    file.put(entry)
    backup = file.save(private=private)
    done = "Added the entry to" if old is None else "Replaced the entry in" if entry else "Removed the entry from"
    click.echo(f"{done} {file.path}.{f' The file as it was is in {backup.name}.' if backup else ''}")
    if is_ours(old) and is_ours(entry) and arguments_of(old) != arguments_of(entry):
        click.echo(f"  Before: {shell_line(arguments_of(old))}\n  Now:    {shell_line(arguments_of(entry))}")


def _endpoint(url: str) -> str:
    address: str = Option("", "URL", parse_url).convert(url, where="--url", base=Path()).rstrip("/")
    return address if address.endswith(("/mcp", "/sse")) else f"{address}/mcp"


def _arguments(settings: Settings) -> list[str]:
    """What the config file says is left to it, so that later edits of that file hold."""
    from skill_mcp_server.catalog.sources import find_places

    stored = stored_settings(settings.config)
    places = find_places(settings)
    unnamed = next((place.source for place in places if place.source.from_working_directory), None)
    if unnamed and grants_by_name(settings):
        raise click.UsageError(
            f"Once installed, the skills in {unnamed} get the rights that you grant by name. "
            "If you trust them, give that folder as a source."
        )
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
        if is_ours(old):
            if flags := [flag for flag in flags if flag in pairwise(arguments_of(old))]:
                click.echo(f"Kept, until you use --remove: {' '.join(map(' '.join, flags))}", err=True)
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
        place = "is in that file" if "command" in entry else f"must be in {host.title}'s {TOKEN_VARIABLE} too"
        click.echo(f"The token {place}.")
    elif not address and settings.model and not entry["env"].keys() & MODEL_VARIABLES:
        click.echo('For --model, add ANTHROPIC_API_KEY to the entry\'s "env". Another install keeps it there.')
