"""What the operator wrote for a source, or the defaults, to places that can be scanned."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.names import slug
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.skill import Source
from skill_mcp_server.core.text import without_credentials
from skill_mcp_server.formats.reader import YAML_SUFFIXES, skill_files
from skill_mcp_server.sources.git import GitRemote

ARCHIVE_SUFFIXES = (".zip", ".skill")

_PREFIXED = re.compile(r"([A-Za-z0-9][\w-]*)=(.+)", re.DOTALL)
_PROJECT_FOLDERS = ("skills", ".agents/skills", ".claude/skills")
_HOME_FOLDERS = (".agents/skills", ".claude/skills")


@dataclass(frozen=True)
class Place:
    source: Source
    remote: GitRemote | None = None


def examples_folder() -> Path:
    package = Path(__file__).resolve().parent.parent
    return package / "examples" if (package / "examples").is_dir() else package.parent / "skills"


def find_places(settings: Settings) -> list[Place]:
    """Returns the places to scan. An earlier one overrides a later one."""
    places = _all_places(settings, must_exist=True) or [Place(Source(str(examples_folder())))]
    unique: dict[tuple[str, str], Place] = {}
    for place in places:
        unique.setdefault((place.source.prefix, place.source.location), place)
    return list(unique.values())


def authoring_place(settings: Settings) -> Source:
    """Returns the first source that is a folder of skills, or can become one."""
    for place in _all_places(settings, must_exist=False):
        path = place.source.location
        if place.remote or os.path.isfile(path) or path.lower().endswith(ARCHIVE_SUFFIXES):
            continue
        # A host may serve the examples, but they belong to the installation.
        if _is_examples(place) and not settings.skills and not place.source.from_working_directory:
            continue
        if not (os.path.isdir(path) and skill_files(os.listdir(path))):
            return place.source
    if settings.skills:
        raise SettingsError("No source is a folder of skills that a new one can go into. Name one with --skills.")
    return Source(os.path.abspath(_PROJECT_FOLDERS[0]))


def _all_places(settings: Settings, *, must_exist: bool) -> list[Place]:
    served = [place_of(text, settings) for text in settings.host_sources]
    if settings.skills:
        return [place_of(text, settings, must_exist=must_exist) for text in settings.skills] + served
    defaults = _defaults()
    project = [place for place in defaults if place.source.from_working_directory]
    personal = [place for place in defaults if not place.source.from_working_directory]
    if any(not _is_examples(place) for place in served):
        # In a clone of this project, ./skills holds the examples, which are not what the user installed.
        project = [place for place in project if not _is_examples(place)]
    return project + served + personal


def _is_examples(place: Place) -> bool:
    return place.source.location == str(examples_folder())


def _defaults() -> list[Place]:
    personal = [folder for name in _HOME_FOLDERS if os.path.isdir(folder := Path.home() / name)]
    project = [Path(os.path.abspath(name)) for name in _PROJECT_FOLDERS if os.path.isdir(name)]
    places: dict[Path, Place] = {}
    for folder in project + personal:
        source = Source(str(folder), from_working_directory=real(folder) not in map(real, personal))
        places.setdefault(real(folder), Place(source))
    return list(places.values())


def place_of(text: str, settings: Settings, *, must_exist: bool = True) -> Place:
    prefix = ""
    if (match := _PREFIXED.fullmatch(text)) and not os.path.exists(settings.source_base / text):
        prefix, text = slug(match[1]), match[2]
    if text.startswith("git+"):
        remote = GitRemote.parse(text, cache=settings.cache_dir / "git")
        return Place(Source(remote.location, prefix), remote)
    if re.match(r"\w{2,}://|git@", text):
        shown = without_credentials(text)
        raise SettingsError(f"The source {shown} is not a path. For a git repository, write git+{shown}.")

    # Not resolved: a link that is pointed elsewhere later must take the source with it.
    path = os.path.abspath(settings.source_base / os.path.expanduser(text))
    if must_exist and not os.path.exists(path):
        raise SettingsError(f"The source {path} does not exist. Create the folder, or correct the path.")
    if os.path.exists(path) and not os.path.isdir(path):
        folder, name = os.path.split(path)
        if skill_files([name]) or name.lower() == "meta.json":
            path = folder
        elif not name.lower().endswith(YAML_SUFFIXES + ARCHIVE_SUFFIXES):
            raise SettingsError(f"The source {path} is not a folder, a skill, or a .zip or .skill archive.")
    return Place(Source(path, prefix))
