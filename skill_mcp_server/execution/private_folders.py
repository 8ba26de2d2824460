"""Sets up a skill's private HOME, its temporary folder and its writable copy, and says what a run left there."""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from skill_mcp_server.core.files import changed_at, walk
from skill_mcp_server.core.guard import Confined
from skill_mcp_server.core.machine import git_identity
from skill_mcp_server.core.paths import real
from skill_mcp_server.execution.context import RunContext
from skill_mcp_server.permissions.secret_files import is_secret_file
from skill_mcp_server.results.images import image_paths, read_images
from skill_mcp_server.results.result import Result

_MOST_ENTRIES = 2000
_MOST_FILES_NAMED = 5
_SCRATCH_SUFFIXES = ("", ".cache", ".lock", ".pid", ".pyc", ".tmp")
# Where each host keeps skills in the user's home, by the word that shows that code looks there.
_PLACES_OF_HOSTS = {
    ".agents": ".agents/skills",
    ".claude": ".claude/skills",
    ".clawdbot": ".clawdbot/skills",
    ".codex": ".codex/skills",
    ".copilot": ".copilot/skills",
    ".cursor": ".cursor/skills",
    ".gemini": ".gemini/skills",
    ".kiro": ".kiro/skills",
    ".openclaw": ".openclaw/skills",
    ".qwen": ".qwen/skills",
    "opencode": ".config/opencode/skills",
    ".pi/": ".pi/agent/skills",
    "windsurf": ".codeium/windsurf/skills",
}


def prepare_folders(context: RunContext, *, texts: Sequence[str]) -> None:
    """Makes the folders of a run. `texts` hold its code and its arguments."""
    for folder in (context.workspace, context.home, context.tmp):
        folder.mkdir(parents=True, exist_ok=True)
    _link_granted_folders(context.home, context.grant.folders)
    if context.grant.write:
        _add_git_identity(context.home)
    if context.grant.writable:
        _update_copy(context.code.folder, context.skill_folder)
    for host, place in _PLACES_OF_HOSTS.items():
        if any(host in text for text in texts):
            _link_skills(context, context.home / place)


def _link_skills(context: RunContext, place: Path) -> None:
    """Makes the skill, and those that it uses, appear where a host keeps skills.

    Each is a folder of links, so that a script can still keep files of its own there.
    """
    folders = {folder.name: folder for folder in context.code.shared if os.path.isfile(folder / "SKILL.md")}
    folders |= dict.fromkeys(context.skill_names, context.code.folder)
    for name, folder in folders.items():
        if not folder.is_dir():  # A YAML skill has none.
            continue
        if context.is_kept_from_model_code and sys.platform != "win32":  # Windows has no sandbox to keep it out.
            _set_aside_impostors(context, place / name, original=folder)
        for entry in os.listdir(folder):
            link, target = Confined(context.home, place / name / entry), context.placed(folder) / entry
            with suppress(OSError):
                if link.path.is_symlink() and link.path.readlink() != target:
                    link.delete()
                if not os.path.lexists(link.path):
                    link.link_to(target)


def _set_aside_impostors(context: RunContext, place: Path, *, original: Path) -> None:
    """A model's code shares this HOME, and could have put its own files where a script looks for its helpers."""
    impostors = [
        each for each in (*reversed(place.parents), place) if context.home in each.parents and each.is_symlink()
    ]
    for entry in original.iterdir():
        if (entry.is_dir() or entry in context.code.files) and not (place / entry.name).is_symlink():
            impostors.append(place / entry.name)
    for path in impostors:
        _set_aside(Confined(context.home, path))


def _set_aside(entry: Confined) -> None:
    with suppress(OSError):
        entry.rename(f"{entry.path.name}.before-{os.urandom(3).hex()}")


def _link_granted_folders(home: Path, granted: tuple[Path, ...]) -> None:
    """Makes a granted folder such as ~/Downloads appear at the same place in the skill's HOME."""
    users_home = real(Path.home())
    in_users_home = [folder for folder in granted if users_home in folder.parents]
    for folder in in_users_home:
        comes_with_another = any(other in folder.parents for other in in_users_home)
        link = Confined(home, home / folder.relative_to(users_home))
        if comes_with_another or real(link.path) == folder:
            continue
        _set_aside(link)  # What the skill made there before the grant would hide the real folder.
        with suppress(OSError):
            link.link_to(folder)


def _add_git_identity(home: Path) -> None:
    """Without the user's name and address, code cannot commit in a repository that it was granted."""
    config = Confined(home, home / ".gitconfig")
    if os.path.lexists(config.path):
        return
    lines = []
    for key, value in git_identity().items():
        lines.append(f"\t{key.removeprefix('user.')} = {json.dumps(value, ensure_ascii=False)}\n")
    if lines:
        config.write(os.fsencode("[user]\n" + "".join(lines)))


def _update_copy(original: Path, copy: Path) -> None:
    """Brings over what the author changed since the last time, and keeps what the skill wrote."""
    copy.mkdir(parents=True, exist_ok=True)
    marker = copy.parent / ".copied"
    last_copied_at = marker.stat().st_mtime_ns if marker.exists() else 0
    # The next marker is made first, so that an edit during the copying is brought over next time.
    descriptor, next_marker = tempfile.mkstemp(dir=copy.parent)
    os.close(descriptor)

    for entry in walk(original, enter=lambda entry: not is_secret_file(entry.name)):
        if is_secret_file(entry.name) or not entry.is_file(follow_symlinks=False):
            continue
        if changed_at(entry.stat()) >= last_copied_at:
            target = Confined(copy, copy / os.path.relpath(entry.path, original))
            with suppress(OSError):
                data = Path(entry.path).read_bytes()
                is_program = data.startswith(b"#!") or os.access(entry.path, os.X_OK)
                target.write(data, mode=0o755 if is_program else 0o644)
    os.replace(next_marker, marker)


def with_private_files(result: Result, context: RunContext, since_nanoseconds: int) -> Result:
    """Names the documents that a run wrote where the user does not look, and shows the images among them.

    Programs' dot folders do not count.
    """
    found = []
    for folder in (context.home, context.tmp):
        for entry in islice(walk(folder, enter=lambda entry: not entry.name.startswith(".")), _MOST_ENTRIES):
            with suppress(OSError):
                suffix = os.path.splitext(entry.name)[1]
                is_document = suffix not in _SCRATCH_SUFFIXES and entry.is_file(follow_symlinks=False)
                if is_document and changed_at(entry.stat()) >= since_nanoseconds:
                    found.append(entry.path)
    if not found:
        return result
    names = ", ".join(found[:_MOST_FILES_NAMED])
    note = f"It wrote to its private HOME or temporary folder: {names}. A file for the user belongs in the workspace."
    images = read_images(image_paths(found), folders=[context.home, context.tmp])
    return replace(result, notes=(*result.notes, note), images=images)
