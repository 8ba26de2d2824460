"""What `doctor` looks at."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing, closing
from functools import partial
from pathlib import Path

from skill_mcp_server.cli.findings import Finding
from skill_mcp_server.cli.options import run
from skill_mcp_server.cli.self_test import self_test
from skill_mcp_server.config import config_file
from skill_mcp_server.config.commands import shell_line
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.text import count
from skill_mcp_server.hosts.entries import ENTRY_NAME
from skill_mcp_server.hosts.installations import Installation, installations
from skill_mcp_server.sandbox.selection import choose

_PROGRAMS = {
    "bash": "shell scripts",
    "node": "JavaScript",
    "npm": "JavaScript packages",
    "git": "git sources",
    "soffice": "converting and recalculating office documents (LibreOffice)",
    "pdftoppm": "turning PDF pages into images (Poppler)",
    "pandoc": "converting text documents",
}


def diagnose(settings: Settings) -> list[Finding]:
    local = [*_skills(settings), *_main_job(settings), *_programs(), *_folders(settings), *_hosts()]
    return [*local, *_upstreams(settings), *_model(settings), *_embeddings(settings)]


def _skills(settings: Settings) -> Iterator[Finding]:
    from skill_mcp_server.catalog.catalog import Catalog

    try:
        with closing(Catalog(settings)) as catalog:
            snapshot = catalog.snapshot
        config_file.read_secrets(settings.config)
    except Error as error:
        yield Finding("skills", "error", str(error))
        return
    yield Finding("skills", "ok", f"{count(len(snapshot.skills), 'skill')} from {', '.join(map(str, catalog.sources))}")
    if broken := Counter(problem.level for problem in snapshot.problems)["error"]:
        yield Finding("skills", "error", f"{count(broken, 'file')} cannot be served. `list` says why.")
    for name, table in config_file.read(settings.config).skills.items():
        skill = snapshot.lookup(name)
        if skill and table.path not in (None, skill.origin, skill.path):
            yield Finding(
                "grants",
                "note",
                f"The grant for {name} is tied to {table.path}, not to {skill.origin}. Grant it again.",
            )


def _main_job(settings: Settings) -> Iterator[Finding]:
    name = None
    unsandboxed = [each.host.title for each in installations() if "none" in each.entry.values_of("--sandbox")]
    for title in unsandboxed:
        yield Finding("sandbox", "note", f"{title} starts the server with --sandbox none: code has all of your rights.")
    if settings.read_only:
        yield Finding("sandbox", "ok", "Not needed: --read-only runs nothing.")
    elif (choice := choose(settings.sandbox)).sandbox:
        name = choice.sandbox.name
        yield Finding("sandbox", "note" if name == "none" else "ok", name)
        yield Finding("sandbox", "note", choice.sandbox.gaps)
        for stronger, cause in choice.failures.items():
            yield Finding("sandbox", "note", f"{stronger} would be stronger, but does not work: {cause}.")
    elif unsandboxed:
        name = "none"
        yield Finding("sandbox", "note", "No sandbox works here, so code is tried without one.")
    else:
        yield Finding("sandbox", "error", f"No code will run, because {choice.why_none()}")
    yield from run(partial(self_test, settings, sandbox=name))


def _programs() -> Iterator[Finding]:
    from uv import find_uv_bin

    from skill_mcp_server.core.machine import BASE_PYTHON, search_path

    yield Finding("python", "ok", f"{BASE_PYTHON} ({sys.version.split()[0]})")
    try:
        yield Finding("uv", "ok", find_uv_bin())
    except FileNotFoundError:
        yield Finding("uv", "error", "Missing, so no code can run. Install this package again, with its dependencies.")
    for name, purpose in _PROGRAMS.items():
        path = find_program(name, search_path())
        yield Finding(name, "ok", path) if path else Finding(name, "note", f"Not found. Install it for {purpose}.")


def _folders(settings: Settings) -> Iterator[Finding]:
    yield Finding("config", "ok", f"{settings.config}{'' if settings.config.exists() else ' (none yet)'}")
    for flag, folder in (
        ("workspace", settings.workspace),
        ("state-dir", settings.state_dir),
        ("cache-dir", settings.cache_dir),
    ):
        yield _folder_finding(flag, folder)
    for folder in settings.allow_read + settings.allow_write:
        if not folder.exists():
            yield Finding(
                "grants", "error", f"The granted folder {folder} does not exist. Create it, or correct the path."
            )


def _folder_finding(flag: str, folder: Path, *, owner: str = "") -> Finding:
    if _can_write(folder):
        return Finding(flag, "ok", f"{folder}{owner}")
    return Finding(flag, "error", f"{folder}{owner} cannot be written. Choose another with --{flag}.")


def _can_write(folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)


def _hosts() -> Iterator[Finding]:
    """No entry is started: one in a project's file is anybody's command."""
    found = list(installations())
    for installation in found:
        name, path, entry = installation.host.name, installation.path, installation.entry
        if installation.fault:
            yield Finding(name, "error", installation.fault)
        elif entry.is_foreign:
            yield Finding(name, "note", f'In {path}, the entry "{ENTRY_NAME}" starts another program.')
        elif missing := entry.missing_paths():
            again = shell_line(["install", name, *_install_arguments(installation)])
            advice = f"Put it back, or run this with the paths as they are now: {again}"
            yield Finding(name, "error", f"{path} names {missing[0]}, which is not there. {advice}")
        elif entry.is_ours:
            yield Finding(name, "ok", f"{path} runs: {shell_line(entry.arguments)}")
            for workspace in entry.values_of("--workspace"):
                yield _folder_finding("workspace", Path(workspace), owner=f" ({installation.host.title}'s)")
        else:
            yield Finding(name, "ok", str(path))
    if not found:
        yield Finding("hosts", "note", "No host has this server yet. Run `install HOST`.")


def _install_arguments(installation: Installation) -> list[str]:
    arguments = installation.entry.arguments
    given = arguments[arguments.index("serve") + 1 :] if "serve" in arguments else []
    return [*given, "--project"] if installation.in_project else given


def _upstreams(settings: Settings) -> Iterator[Finding]:
    from skill_mcp_server.core.machine import search_path
    from skill_mcp_server.upstream.entries import read_entries

    try:
        entries = read_entries(settings.upstream, os.environ) if settings.upstream else []
    except Error as error:
        yield Finding("upstream", "error", str(error))
        return
    for entry in entries:
        from skill_mcp_server.upstream.connection import tools_of

        try:
            tools = run(partial(tools_of, entry, env={"PATH": search_path()}))
            yield Finding("upstream", "ok", f"{entry.name}: {count(len(tools), 'tool')}")
        except Error as error:
            yield Finding("upstream", "error", f"{entry.name}: {error}")


def _model(settings: Settings) -> Iterator[Finding]:
    from skill_mcp_server.agents.conversation import Conversation
    from skill_mcp_server.llm.model import Model
    from skill_mcp_server.permissions.grants import Grants

    async def ask() -> None:
        async with aclosing(Model()) as model:
            messages = Conversation("Reply with one word.").messages
            await model.complete(str(settings.model), system="", messages=messages, max_tokens=16)

    if not settings.model:
        yield Finding("model", "ok", "None, so nothing is delegated. --model sets one.")
        return
    try:
        run(ask)
        yield Finding("model", "ok", f"{settings.model} answered.")
    except Error as error:
        yield Finding("model", "error", Grants(settings, os.environ).mask(str(error)))


def _embeddings(settings: Settings) -> Iterator[Finding]:
    from skill_mcp_server.search.index import SearchIndex

    if not settings.embeddings:
        return
    try:
        with closing(SearchIndex(settings.cache_dir / "index" / "doctor", dict, model=settings.embeddings)) as index:
            index.wait()
        failure = index.model_failure
    except Error as error:
        failure = str(error)
    yield Finding("embeddings", "error" if failure else "ok", failure or settings.embeddings)
