import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from skill_mcp_server.cli.options import SettingsCommand, run, sources_argument, with_settings
from skill_mcp_server.config.commands import flags_of, shell_line
from skill_mcp_server.config.hosts import HOSTS, Host
from skill_mcp_server.config.settings import TOKEN_VARIABLE, Option, Settings, parse_url, stored_settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import count, printable
from skill_mcp_server.hosts.advice import duplicate_warnings, next_steps
from skill_mcp_server.hosts.entries import (
    ENTRY_NAME,
    VSCODE_TOKEN_INPUT,
    completed,
    cursor_link,
    local_entry,
    remote_entry,
)
from skill_mcp_server.hosts.host_file import HostFile
from skill_mcp_server.hosts.installations import file_to_edit
from skill_mcp_server.hosts.stored_entry import StoredEntry
from skill_mcp_server.permissions.grants import MODEL_VARIABLES, grants_by_name
from skill_mcp_server.sources.places import find_places

_OFFERED_FOLDERS = ("Downloads", "Desktop", "Documents")


@click.command("install", cls=SettingsCommand)
@click.argument("name", metavar="HOST", type=click.Choice(list(HOSTS), case_sensitive=False))
@sources_argument
@click.option("--project", is_flag=True, help="Use this folder's configuration, and this folder as the workspace.")
@click.option("--url", metavar="URL", help="Connect to a team's server, with the token in SKILL_MCP_TOKEN.")
@click.option("--print", "only_print", is_flag=True, help="Print the entry, and change nothing.")
@click.option("--remove", is_flag=True, help="Take the entry out.")
@with_settings
def command(settings: Settings, name: str, project: bool, url: str | None, only_print: bool, remove: bool) -> None:
    """Add the server, with the flags given, to a host, and try it.

    HOST is claude-desktop, cursor, claude-code, vscode, codex, gemini or opencode.
    """
    host = HOSTS[name]
    if project and not host.project_files:
        raise click.UsageError(f"{host.title} has no configuration for a project. Give --workspace instead.")
    if settings.http:
        raise click.UsageError("A host starts the server over stdio. For one that runs, give --url, not --http.")
    if remove and (url or only_print):
        raise click.UsageError("--remove goes with neither --url nor --print.")
    if project and settings.workspace == Settings().workspace:
        if real(Path.cwd()) == real(Path.home()) and not (remove or url):
            raise click.UsageError(
                "--project makes this folder the workspace, which would open all of your home to skills. "
                "Run it in a project's folder, or leave it out."
            )
        settings = replace(settings, workspace=real(Path.cwd()))

    file = HostFile(file_to_edit(host, project=project), host.key, data=b"" if only_print else None)
    if StoredEntry(file.entry).is_foreign:
        raise Error(
            f'In {file.path}, the entry "{ENTRY_NAME}" starts another program, and was left alone. Rename it first.'
        )
    if remove:
        _write(file, None)
    elif url:
        _install_remote(host, file, _endpoint(url), project=project, only_print=only_print)
    else:
        _install_local(host, file, settings, project=project, only_print=only_print)


def _install_local(host: Host, file: HostFile, settings: Settings, *, project: bool, only_print: bool) -> None:
    old = StoredEntry(file.entry)
    asks = sys.stdin.isatty() and not only_print and not settings.read_only
    arguments = _arguments(settings) + _answers(settings, old, asks=asks)
    entry = StoredEntry(completed(host, local_entry(host, arguments, delegates=bool(settings.model)), old))
    folders = [place.source.location for place in find_places(settings) if not place.remote]
    for warning in duplicate_warnings(host, folders):
        click.echo(f"warning: {printable(warning)}", err=True)
    if only_print:
        _print(host, file, entry.values)
        return

    _write(file, entry.values)
    variables = {name: str(value) for name, value in entry.variables.items()}
    _try(command=entry.command, variables=variables)
    for step in next_steps(host, entry, project=project):
        click.echo(step)
    if settings.model and not variables.keys() & MODEL_VARIABLES:
        click.echo("For --model, add ANTHROPIC_API_KEY to the entry's variables. Another install keeps it there.")


def _install_remote(host: Host, file: HostFile, url: str, *, project: bool, only_print: bool) -> None:
    old = StoredEntry(file.entry)
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or old.token_for(url)
    entry = StoredEntry(completed(host, remote_entry(host, url, token), old))
    if token and host.name == "vscode":
        file.put_input(VSCODE_TOKEN_INPUT)
    if only_print:
        _print(host, file, entry.values)
        return

    holds_token = bool(entry.token_for(url))
    _write(file, entry.values, private=holds_token)
    _try(url=url, token=token)
    for step in next_steps(host, entry, project=project):
        click.echo(step)
    if holds_token:
        click.echo("The token is in that file.")
    elif token and host.name == "vscode":
        click.echo("VS Code asks for the token once, and keeps it.")
    elif token:
        click.echo(f"The token must be in {host.title}'s {TOKEN_VARIABLE} too.")


def _print(host: Host, file: HostFile, entry: Json) -> None:
    """Only the entry goes to stdout, so that a program can read it."""
    file.put(entry)
    click.echo(f"For {file.path}:", err=True)
    click.echo(file.text.strip())
    if host.name == "cursor":
        click.echo(f"Or open this link, and Cursor offers to add it:\n{cursor_link(entry)}", err=True)


def _write(file: HostFile, entry: Json | None, *, private: bool = False) -> None:
    old = file.entry
    if entry == old:
        click.echo(f"{file.path} {'has no entry to remove' if entry is None else 'already has this entry'}.")
        return
    file.put(entry)
    backup = file.save(private=private)

    if old is None:
        click.echo(f"Added the entry to {file.path}.")
    elif entry is None:
        click.echo(f"Removed the entry from {file.path}.")
    else:
        click.echo(f"Replaced the entry in {file.path}.")
    if backup:
        click.echo(f"The file as it was is in {backup.name}.")
    before, now = StoredEntry(old), StoredEntry(entry)
    if before.is_ours and now.is_ours and before.arguments != now.arguments:
        click.echo(f"  Before: {shell_line(before.arguments)}\n  Now:    {shell_line(now.arguments)}")


def _endpoint(url: str) -> str:
    address: str = Option("", "URL", parse_url).convert(url, where="--url", base=Path()).rstrip("/")
    return address if address.endswith(("/mcp", "/sse")) else f"{address}/mcp"


def _arguments(settings: Settings) -> list[str]:
    """What the config file says is left to it, so that later edits of that file hold."""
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


def _answers(settings: Settings, old: StoredEntry, *, asks: bool) -> list[str]:
    """Each question is asked once. After that, the earlier entry holds the answer."""
    questions: list[tuple[str, str, list[str]]] = []
    folders = [real(folder) for name in _OFFERED_FOLDERS if (folder := Path.home() / name).is_dir()]
    if folders and not settings.allow_read:
        question = f"Let skills read {', '.join(folder.name for folder in folders)}?"
        questions.append((question, "--allow-read", [str(folder) for folder in folders]))
    if sys.platform == "win32" and settings.sandbox == "auto":
        question = "Windows has no sandbox. Let skills run code anyway, with all of your rights?"
        questions.append((question, "--sandbox", ["none"]))

    words = []
    for question, flag, values in questions:
        if old.is_ours:
            agreed = [value for value in values if value in old.values_of(flag)]
            if agreed:
                click.echo(f"Kept, until you use --remove: {flag} {', '.join(agreed)}", err=True)
        elif asks and click.confirm(question, err=True):
            agreed = values
        else:
            agreed = []
        for value in agreed:
            words += [flag, value]
    return words


def _try(
    *, command: list[str] | None = None, variables: dict[str, str] | None = None, url: str = "", token: str = ""
) -> None:
    """Starts the command or connects to the URL, as the host will, and says whether the server answered."""
    from skill_mcp_server.upstream.connection import tools_of
    from skill_mcp_server.upstream.entries import Entry, read_entry

    if command:
        target = Entry(ENTRY_NAME, "stdio", tuple(command), variables or {}, cwd=Path.cwd().anchor)
    else:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        target = replace(read_entry(ENTRY_NAME, {"url": url}, {}), headers=headers)
    try:
        tools = run(lambda: tools_of(target, env={}))
    except Error as error:
        hint = f" If it takes a token, set {TOKEN_VARIABLE} and run this again." if url and not token else ""
        raise Error(f"The entry is in place, but the server did not answer: {printable(str(error))}.{hint}") from None
    click.echo(f"The server answered, with {count(len(tools), 'tool')}.")
