"""Looks at everything that the server needs on this machine, and says how to mend what is broken."""

import errno
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import aclosing, closing
from pathlib import Path

from uv import find_uv_bin

from skill_mcp_server.agents.conversation import Conversation
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.config import config_file
from skill_mcp_server.config.commands import shell_line
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.machine import BASE_PYTHON, search_path
from skill_mcp_server.core.programs import find_program
from skill_mcp_server.core.text import count
from skill_mcp_server.hosts.entries import ENTRY_NAME
from skill_mcp_server.hosts.installations import Installation, installations
from skill_mcp_server.llm.model import Model
from skill_mcp_server.management.findings import Finding
from skill_mcp_server.management.self_test import OpenServer, self_test
from skill_mcp_server.packages.program_table import missing_programs
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.permissions.skill_tables import Grantee, id_of, table_of
from skill_mcp_server.sandbox.selection import choose
from skill_mcp_server.search.index import SearchIndex
from skill_mcp_server.upstream.entries import read_entries
from skill_mcp_server.upstream.gateway import try_upstream

# A smaller file may fit in a full disk's own records.
_PROBE_BYTES = 65_536
_PROGRAMS = {
    "bash": "shell scripts",
    "node": "JavaScript",
    "npm": "JavaScript packages",
    "git": "git sources",
    "soffice": "converting and recalculating office documents (LibreOffice)",
    "pdftoppm": "turning PDF pages into images (Poppler)",
    "pandoc": "converting text documents",
}


async def diagnose(settings: Settings, *, open_server: OpenServer) -> list[Finding]:
    findings = list(_skills(settings))
    sandbox, sandbox_findings = _sandbox(settings)
    findings += sandbox_findings
    try:
        findings += await self_test(settings, sandbox=sandbox, open_server=open_server)
    except OSError as error:
        findings.append(Finding("run", "error", f"The test could not be set up. Is the disk full? {error}"))
    findings += _programs(settings)
    findings += _folders(settings)
    findings += _hosts()
    findings += await _upstreams(settings)
    findings.append(await _model(settings))
    if settings.embeddings:
        findings.append(_embeddings(settings))
    return findings


def _skills(settings: Settings) -> Iterator[Finding]:
    try:
        with closing(Catalog(settings)) as catalog:
            snapshot = catalog.snapshot
        config_file.read_secrets(settings.config)
    except Error as error:
        yield Finding("skills", "error", str(error))
        return
    yield Finding("skills", "ok", f"{count(len(snapshot.skills), 'skill')} from {', '.join(map(str, catalog.sources))}")
    broken = [problem for problem in snapshot.problems if problem.level == "error"]
    if broken:
        yield Finding("skills", "error", f"{count(len(broken), 'file')} cannot be served. `list` says why.")
    tables = config_file.read(settings.config).skills
    for name, table in tables.items():
        skill = snapshot.lookup(id_of(name))
        if skill and table.path and table_of(Grantee.of(skill), tables) is None:
            message = f"The grant for {skill.id} is tied to {table.path}, not to {skill.origin}. Grant it again."
            yield Finding("grants", "note", message)


def _sandbox(settings: Settings) -> tuple[str | None, list[Finding]]:
    """Returns the name of the sandbox to try code in, if there is one, and what there is to say about it."""
    findings = []
    unsandboxed = [each.host.title for each in installations() if "none" in each.entry.values_of("--sandbox")]
    for title in unsandboxed:
        message = f"{title} starts the server with --sandbox none: code has all of your rights."
        findings.append(Finding("sandbox", "note", message))
    if settings.read_only:
        return None, [*findings, Finding("sandbox", "ok", "Not needed: --read-only runs nothing.")]

    choice = choose(settings.sandbox)
    if choice.sandbox is None and unsandboxed:
        return "none", [*findings, Finding("sandbox", "note", "No sandbox works here, so code is tried without one.")]
    if choice.sandbox is None:
        return None, [Finding("sandbox", "error", f"No code will run, because {choice.why_none()}")]

    name = choice.sandbox.name
    findings.append(Finding("sandbox", "note" if name == "none" else "ok", name))
    findings.append(Finding("sandbox", "note", choice.sandbox.gaps))
    for stronger, cause in choice.failures.items():
        findings.append(Finding("sandbox", "note", f"{stronger} would be stronger, but does not work: {cause}."))
    return name, findings


def _programs(settings: Settings) -> Iterator[Finding]:
    yield Finding("python", "ok", f"{BASE_PYTHON} ({sys.version.split()[0]})")
    try:
        yield Finding("uv", "ok", find_uv_bin())
    except FileNotFoundError:
        yield Finding("uv", "error", "Missing, so no code can run. Install this package again, with its dependencies.")
    for name, purpose in _PROGRAMS.items():
        if path := find_program(name, search_path()):
            yield Finding(name, "ok", path)
        elif name != "git" and not missing_programs([name], may_install=not settings.no_install):
            yield Finding(name, "ok", "It is installed when code first calls it.")
        else:
            yield Finding(name, "note", f"Not found. Install it for {purpose}.")


def _folders(settings: Settings) -> Iterator[Finding]:
    if settings.config.exists():
        yield Finding("config", "ok", str(settings.config))
    else:
        yield Finding("config", "ok", f"{settings.config} (none yet)")
    yield _folder_finding("workspace", settings.workspace)
    yield _folder_finding("state-dir", settings.state_dir)
    yield _folder_finding("cache-dir", settings.cache_dir)
    for folder in settings.allow_read + settings.allow_write:
        if not folder.exists():
            message = f"The granted folder {folder} does not exist. Create it, or correct the path."
            yield Finding("grants", "error", message)


def _folder_finding(flag: str, folder: Path, *, owner: str = "") -> Finding:
    try:
        _try_to_write(folder)
    except OSError as error:
        advice = f"Choose another with --{flag}."
        if error.errno == errno.ENOSPC:
            advice = "Its disk is full. Free some space."
        return Finding(flag, "error", f"{folder}{owner} cannot be written. {advice}")
    return Finding(flag, "ok", f"{folder}{owner}")


def _try_to_write(folder: Path) -> None:
    """Writes a temporary file in the folder, or in the one in which it would be made."""
    existing = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    # On Windows, tempfile keeps trying other names in a folder that it may not write to.
    probe = existing / f".skill-mcp-server-{uuid.uuid4().hex}"
    try:
        probe.write_bytes(bytes(_PROBE_BYTES))
    finally:
        probe.unlink(missing_ok=True)


def _hosts() -> Iterator[Finding]:
    """Reads the hosts' entries. It starts none, because one in a project's file is anybody's command."""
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


async def _upstreams(settings: Settings) -> list[Finding]:
    if settings.upstream is None:
        return []
    try:
        entries = read_entries(settings.upstream, os.environ)
    except Error as error:
        return [Finding("upstream", "error", str(error))]
    findings = []
    for entry in entries:
        try:
            tools = await try_upstream(entry, env={"PATH": search_path()})
        except Error as error:
            findings.append(Finding("upstream", "error", f"{entry.name}: {error}"))
        else:
            findings.append(Finding("upstream", "ok", f"{entry.name}: {count(len(tools), 'tool')}"))
    return findings


async def _model(settings: Settings) -> Finding:
    if not settings.model:
        return Finding("model", "ok", "None, so nothing is delegated. --model sets one.")
    messages = Conversation("Reply with one word.").messages
    try:
        async with aclosing(Model()) as model:
            await model.complete(settings.model, system="", messages=messages, max_tokens=16)
    except Error as error:
        return Finding("model", "error", Grants(settings, os.environ).mask(str(error)))
    return Finding("model", "ok", f"{settings.model} answered.")


def _embeddings(settings: Settings) -> Finding:
    """Loads the model, by means of an index that has no documents."""
    with closing(SearchIndex(settings.cache_dir / "index" / "doctor", dict, model=settings.embeddings)) as index:
        index.wait()
    if index.model_failure:
        return Finding("embeddings", "error", index.model_failure)
    return Finding("embeddings", "ok", str(settings.embeddings))
