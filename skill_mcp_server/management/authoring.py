"""Makes a new skill, from a starter or from a model's draft."""

import os
import re
import unicodedata
from contextlib import aclosing, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.agents.drafting import draft
from skill_mcp_server.catalog.catalog import Catalog
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.decoding import decode
from skill_mcp_server.core.errors import Error, FormatError, SettingsError
from skill_mcp_server.core.files import read_limited
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Kind, Source
from skill_mcp_server.core.text import quote
from skill_mcp_server.formats.starters import main_file, starter
from skill_mcp_server.hosts.installations import installations
from skill_mcp_server.hosts.stored_entry import location_of
from skill_mcp_server.llm.model import Model
from skill_mcp_server.permissions.grants import Grants
from skill_mcp_server.sources.places import authoring_place

_LONGEST_NAME = 64


class NewSkill(NamedTuple):
    """Says what was made, and where."""

    name: str
    source: Source
    files: list[Path]


async def create_skill(settings: Settings, title: str, *, kind: Kind, transcript: Path | None = None) -> NewSkill:
    """Makes a skill in the first source folder. With a `transcript` of a successful run, the model drafts it."""
    name = _name_from(title)
    source = authoring_place(settings)
    folder = Path(source.location)
    main = main_file(kind, name)
    _refuse_if_taken(settings, name, path=folder / Path(main).parts[0])

    if transcript:
        texts = {main: await _draft(settings, transcript, name=name, kind=kind)}
    else:
        texts = starter(kind, name)
    for path, text in texts.items():
        _create_file(folder / path, text)
    return NewSkill(name=name, source=source, files=[folder / path for path in texts])


def is_left_out_by_hosts(folder: Path) -> bool:
    """Says whether hosts have this server, and none of them serves the folder."""
    entries = [installation.entry for installation in installations() if installation.entry.is_ours]
    for entry in entries:
        if not entry.sources:  # It takes those of the config file.
            return False
        if any(inside(folder, location_of(source)) for source in entry.sources):
            return False
    return bool(entries)


def _name_from(title: str) -> str:
    name = re.sub(r"[\W_]+", "-", unicodedata.normalize("NFKC", title).lower()).strip("-")
    if not name or len(name) > _LONGEST_NAME or re.search(r"[/\\]", title):
        raise SettingsError(
            f"{quote(title)} is no name. Give up to {_LONGEST_NAME} letters, digits and hyphens, and no path."
        )
    return name


def _refuse_if_taken(settings: Settings, name: str, *, path: Path) -> None:
    if os.path.lexists(path):
        raise SettingsError(f"{path} exists already. Choose another name.")
    if not path.parent.exists():
        return
    only_that_folder = replace(settings, skills=(str(path.parent),), host_sources=(), with_library=False)
    with closing(Catalog(only_that_folder)) as catalog:
        if skill := catalog.snapshot.lookup(name):
            raise SettingsError(f"{skill.path} has that name already. Choose another.")


def _create_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "x", encoding="utf-8", errors="replace", newline="\n") as file:
        file.write(text)


async def _draft(settings: Settings, file: Path, *, name: str, kind: Kind) -> str:
    mask = Grants(settings, os.environ).mask
    try:
        transcript = mask(decode(read_limited(file, limits.EDITED_FILE_BYTES)).text)
    except FormatError as error:
        raise Error(f"{file}: {error.message} Give a transcript as plain text.") from None
    try:
        async with aclosing(Model()) as model:
            return await draft(model, str(settings.model), name=name, kind=kind, transcript=transcript)
    except Error as error:
        raise Error(mask(str(error))) from None
