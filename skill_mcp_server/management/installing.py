"""Adds this server to a host's configuration, tries it as the host will, and takes it out again."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.config.commands import flags_of, shell_line
from skill_mcp_server.config.hosts import Host
from skill_mcp_server.config.settings import TOKEN_VARIABLE, Settings, default_workspace, stored_settings
from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.skill import Json
from skill_mcp_server.core.text import count
from skill_mcp_server.hosts.advice import duplicate_warnings, next_steps
from skill_mcp_server.hosts.entries import ENTRY_NAME, VSCODE_TOKEN_INPUT, completed, local_entry, remote_entry
from skill_mcp_server.hosts.host_file import HostFile
from skill_mcp_server.hosts.installations import file_to_edit
from skill_mcp_server.hosts.stored_entry import StoredEntry
from skill_mcp_server.management.dialogue import Dialogue
from skill_mcp_server.permissions.grants import MODEL_VARIABLES, grants_by_name
from skill_mcp_server.sources.places import find_places
from skill_mcp_server.upstream.entries import Entry, read_entry
from skill_mcp_server.upstream.gateway import try_upstream

_OFFERED_FOLDERS = ("Downloads", "Desktop", "Documents")


class _Question(NamedTuple):
    text: str
    flag: str
    values: list[str]
    """What the flag is given with, if the answer is yes."""


class HostSetup:
    """Edits this server's entry in one file of one host. With `preview`, it starts empty and saves nothing."""

    def __init__(self, host: Host, *, project: bool, preview: bool, dialogue: Dialogue) -> None:
        if project and not host.project_files:
            raise SettingsError(f"{host.title} has no configuration for a project. Give --workspace instead.")
        self.file = HostFile(file_to_edit(host, project=project), host.key, data=b"" if preview else None)
        self._host = host
        self._project = project
        self._preview = preview
        self._dialogue = dialogue
        self._old = StoredEntry(self.file.entry)
        if self._old.is_foreign:
            raise Error(
                f'In {self.file.path}, the entry "{ENTRY_NAME}" starts another program, and was left alone. '
                "Rename it first."
            )

    async def install(self, settings: Settings) -> None:
        """Has the host start the server with these settings."""
        if self._project:
            settings = _with_project_as_workspace(settings)
        arguments = self._arguments(settings) + self._answers(settings)
        new = local_entry(self._host, arguments, delegates=bool(settings.model))
        entry = StoredEntry(completed(self._host, new, self._old))
        folders = [place.source.location for place in find_places(settings) if not place.remote]
        for warning in duplicate_warnings(self._host, folders):
            self._dialogue.remark(f"warning: {warning}")
        if self._preview:
            self.file.put(entry.values)
            return

        self._save(entry.values)
        variables = {name: str(value) for name, value in entry.variables.items()}
        server = Entry(
            name=ENTRY_NAME, transport="stdio", command=tuple(entry.command), env=variables, cwd=Path.cwd().anchor
        )
        await self._try(server)
        self._say_next_steps(entry)
        if settings.model and not variables.keys() & MODEL_VARIABLES:
            self._dialogue.say(
                "For --model, add ANTHROPIC_API_KEY to the entry's variables. Another install keeps it there."
            )

    async def connect(self, url: str) -> None:
        """Has the host connect to a team's server."""
        url = url.rstrip("/")
        if not url.endswith(("/mcp", "/sse")):
            url += "/mcp"
        token = os.environ.get(TOKEN_VARIABLE, "").strip() or self._old.token_for(url)
        entry = StoredEntry(completed(self._host, remote_entry(self._host, url, token), self._old))
        host_asks_for_token = bool(token) and self._host.name == "vscode"
        if host_asks_for_token:
            self.file.put_input(VSCODE_TOKEN_INPUT)
        if self._preview:
            self.file.put(entry.values)
            return

        holds_token = bool(entry.token_for(url))
        self._save(entry.values, private=holds_token)
        server = read_entry(ENTRY_NAME, {"url": url}, {})
        if token:
            await self._try(replace(server, headers={"Authorization": f"Bearer {token}"}))
        else:
            await self._try(server, advice=f" If it takes a token, set {TOKEN_VARIABLE} and run this again.")
        self._say_next_steps(entry)
        if holds_token:
            self._dialogue.say("The token is in that file, which only you can read now.")
        elif host_asks_for_token:
            self._dialogue.say("VS Code asks for the token once, and keeps it.")
        elif token:
            self._dialogue.say(f"The token must be in {self._host.title}'s {TOKEN_VARIABLE} too.")

    def remove(self) -> None:
        if self.file.entry is None:
            self._dialogue.say(f"{self.file.path} has no entry to remove.")
        else:
            self._replace_entry(None, report=f"Removed the entry from {self.file.path}.")

    def _save(self, entry: Json, *, private: bool = False) -> None:
        path = self.file.path
        if self.file.entry == entry:
            self._dialogue.say(f"{path} already has this entry.")
        elif self.file.entry is None:
            self._replace_entry(entry, report=f"Added the entry to {path}.", private=private)
        else:
            self._replace_entry(entry, report=f"Replaced the entry in {path}.", private=private)
            new = StoredEntry(entry)
            if self._old.is_ours and new.is_ours and self._old.arguments != new.arguments:
                self._dialogue.say(f"  Before: {shell_line(self._old.arguments)}")
                self._dialogue.say(f"  Now:    {shell_line(new.arguments)}")

    def _replace_entry(self, entry: Json | None, *, report: str, private: bool = False) -> None:
        self.file.put(entry)
        backup = self.file.save(private=private)
        self._dialogue.say(report)
        if backup:
            self._dialogue.say(f"The file as it was is in {backup.name}.")

    def _arguments(self, settings: Settings) -> list[str]:
        """Returns the sources and flags. What the config file says is left to it, so that later edits of it hold."""
        places = find_places(settings)
        for place in places:
            if place.source.from_working_directory and grants_by_name(settings):
                raise SettingsError(
                    f"Once installed, the skills in {place.source} get the rights that you grant by name. "
                    "If you trust them, give that folder as a source."
                )
        if any(place.remote and place.remote.url not in place.remote.location for place in places):
            self._dialogue.remark("The credentials in a git URL are not written. Give them to git's credential helper.")

        stored = stored_settings(settings.config)
        flags = flags_of(settings, beyond=stored)
        if stored.skills and stored.skills == settings.skills:
            return flags
        return [str(place.source) for place in places] + flags

    def _answers(self, settings: Settings) -> list[str]:
        """Returns the flags that the person agrees to. Each question is asked once: then the entry holds the answer."""
        may_ask = not self._preview and not settings.read_only
        words = []
        for question in _questions(settings):
            agreed = []
            if self._old.is_ours:
                agreed = [value for value in question.values if value in self._old.values_of(question.flag)]
                if agreed:
                    self._dialogue.remark(f"Kept, until you use --remove: {question.flag} {', '.join(agreed)}")
            elif may_ask and self._dialogue.confirm(question.text):
                agreed = question.values
            for value in agreed:
                words += [question.flag, value]
        return words

    async def _try(self, server: Entry, *, advice: str = "") -> None:
        try:
            tools = await try_upstream(server, env={})
        except Error as error:
            raise Error(f"The entry is in place, but the server did not answer: {error}.{advice}") from None
        self._dialogue.say(f"The server answered, with {count(len(tools), 'tool')}.")

    def _say_next_steps(self, entry: StoredEntry) -> None:
        for step in next_steps(self._host, entry, project=self._project):
            self._dialogue.say(step)


def _with_project_as_workspace(settings: Settings) -> Settings:
    if settings.workspace != default_workspace():
        return settings
    project = real(Path.cwd())
    if project == real(Path.home()):
        raise SettingsError(
            "--project makes this folder the workspace, which would open all of your home to skills. "
            "Run it in a project's folder, or leave it out."
        )
    return replace(settings, workspace=project)


def _questions(settings: Settings) -> list[_Question]:
    questions = []
    candidates = [Path.home() / name for name in _OFFERED_FOLDERS]
    folders = [real(folder) for folder in candidates if folder.is_dir()]
    if folders and not settings.allow_read:
        text = f"Let skills read {', '.join(folder.name for folder in folders)}?"
        questions.append(_Question(text=text, flag="--allow-read", values=[str(folder) for folder in folders]))
    if sys.platform == "win32" and settings.sandbox == "auto":
        text = "Windows has no sandbox. Let skills run code anyway, with all of your rights?"
        questions.append(_Question(text=text, flag="--sandbox", values=["none"]))
    return questions
