"""Turns the sources that the operator named, or the default ones, into places that can be scanned."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

from skill_mcp_server.config.hosts import HOSTS
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import SettingsError
from skill_mcp_server.core.names import slug
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.skill import Source
from skill_mcp_server.core.text import without_credentials
from skill_mcp_server.formats.reader import YAML_SUFFIXES, skill_files
from skill_mcp_server.formats.text_links import followed
from skill_mcp_server.sources.archives import ARCHIVE_SUFFIXES
from skill_mcp_server.sources.git import GitRemote

logger = logging.getLogger(__name__)


_PREFIXED = re.compile(r"(?P<prefix>[A-Za-z0-9][\w-]*)=(?P<location>.+)", re.DOTALL)
_URL_START = re.compile(r"\w{2,}://|git@")
_MAIN_PROJECT_FOLDER = "skills"
_PROJECT_FOLDERS = (_MAIN_PROJECT_FOLDER, ".agents/skills", ".claude/skills")


@dataclass(frozen=True)
class Place:
    """Pairs a source with the remote that it is fetched from, if it is a git source."""

    source: Source
    remote: GitRemote | None = None
    sealed_in: str = ""
    """A real folder around the source that no link may leave, if the source is someone else's."""


def examples_folder() -> Path:
    """Returns the folder of the example skills: inside the package once installed, and beside it in a clone."""
    package = Path(__file__).resolve().parent.parent
    if (package / "examples").is_dir():
        return package / "examples"
    return package.parent / "skills"


def find_places(settings: Settings) -> list[Place]:
    """Returns the places to scan. An earlier one overrides a later one."""
    places = _all_places(settings, must_exist=True)
    if not places:
        return [Place(Source(str(examples_folder())))]
    unique: dict[tuple[str, str], Place] = {}
    for place in places:
        unique.setdefault((place.source.prefix, place.source.location), place)
    return list(unique.values())


def authoring_place(settings: Settings) -> Source:
    """Returns the first source that is a folder of skills, or can become one."""
    for place in _all_places(settings, must_exist=False):
        # A host may serve the examples, but they belong to the installation.
        chosen_by_user = bool(settings.skills) or place.source.from_working_directory
        if _is_examples(place) and not chosen_by_user:
            continue
        if _can_take_a_new_skill(place):
            return place.source
    if settings.skills:
        raise SettingsError("No source is a folder of skills that a new one can go into. Name one with --skills.")
    return Source(os.path.abspath(_MAIN_PROJECT_FOLDER))


def place_of(text: str, settings: Settings, *, must_exist: bool = True) -> Place:
    """Returns the place that `text` names: a path or a git URL, with or without `PREFIX=` in front."""
    prefix = ""
    location = text
    match = _PREFIXED.fullmatch(text)
    if match and not os.path.exists(settings.source_base / text):  # A folder's name may have an equals sign too.
        prefix = slug(match["prefix"])
        location = match["location"]

    if location.startswith("git+"):
        remote = GitRemote.parse(location, cache=settings.cache_dir / "git")
        return Place(Source(remote.location, prefix), remote)
    if _URL_START.match(location):
        shown = without_credentials(location)
        raise SettingsError(f"The source {shown} is not a path. For a git repository, write git+{shown}.")

    # It is not resolved: a link that is pointed elsewhere later must take the source with it.
    path = _through_text_link(os.path.abspath(settings.source_base / os.path.expanduser(location)))
    if not os.path.exists(path):
        if must_exist:
            raise SettingsError(f"The source {path} does not exist. Create the folder, or correct the path.")
    elif not os.path.isdir(path):
        path = _location_for_file(path)
    return Place(Source(path, prefix))


def _through_text_link(path: str) -> str:
    """Returns where a source that is a link in text leads, unless that is a folder above it.

    Such a link would let the skills of a download cite, and so read, every file beside that download.
    """
    target = followed(path)
    if target != path and inside(real(path), real(target)):
        return path
    return target


def _location_for_file(path: str) -> str:
    """Returns what to scan when a source names a file. A skill's main file stands for its folder."""
    folder, name = os.path.split(path)
    if skill_files([name]) or name.lower() == "meta.json":
        return folder
    if name.lower().endswith(YAML_SUFFIXES + ARCHIVE_SUFFIXES):
        return path
    raise SettingsError(f"The source {path} is not a folder, a skill, or a .zip or .skill archive.")


def _all_places(settings: Settings, *, must_exist: bool) -> list[Place]:
    from_hosts = [place_of(text, settings) for text in settings.host_sources]
    if settings.skills:
        named = [place_of(text, settings, must_exist=must_exist) for text in settings.skills]
        return named + from_hosts

    # In a clone of this project, ./skills holds the examples, which are not what the user installed.
    hide_examples = not all(map(_is_examples, from_hosts))
    from_project = []
    from_home = []
    for place in _default_places():
        if not place.source.from_working_directory:
            from_home.append(place)
        elif not (hide_examples and _is_examples(place)):
            from_project.append(place)
    return from_project + from_hosts + from_home


def _default_places() -> list[Place]:
    """Returns the usual folders of skills that exist in the working directory and in the home folder, each once."""
    project_folders = []
    for name in _PROJECT_FOLDERS:
        path = _through_text_link(os.path.abspath(name))
        if real(path) in real(".").parents:
            # A cloned project could bring such a link, to have its skills read every file beside it.
            logger.warning("%s is not served, because it leads to a folder above this one.", os.path.abspath(name))
        elif os.path.isdir(path):
            project_folders.append(Path(path))
    home = Path.home()
    candidates = [home / ".agents/skills", *HOSTS["claude-code"].user_skill_folders, home / ".claude/skills"]
    home_folders = [folder for folder in candidates if os.path.isdir(folder)]

    real_home_folders = set(map(real, home_folders))
    places: dict[Path, Place] = {}
    for folder in project_folders + home_folders:
        real_folder = real(folder)
        source = Source(str(folder), from_working_directory=real_folder not in real_home_folders)
        places.setdefault(real_folder, Place(source))
    return list(places.values())


def _can_take_a_new_skill(place: Place) -> bool:
    path = place.source.location
    if place.remote or os.path.isfile(path) or path.lower().endswith(ARCHIVE_SUFFIXES):
        return False
    is_itself_a_skill = os.path.isdir(path) and skill_files(os.listdir(path))
    return not is_itself_a_skill


def _is_examples(place: Place) -> bool:
    return place.source.location == str(examples_folder())
