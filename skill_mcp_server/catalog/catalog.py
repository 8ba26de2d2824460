"""Holds the current snapshot, and builds the next one from the sources."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from skill_mcp_server.catalog.assembly import assemble
from skill_mcp_server.catalog.cache_entry import digest_of
from skill_mcp_server.catalog.content_store import ContentStore
from skill_mcp_server.catalog.library_scanner import LibraryScanner
from skill_mcp_server.catalog.metadata_cache import MetadataCache
from skill_mcp_server.catalog.scanner import Scanner, keeps_its_name, leads_to_a_secret
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.core.full_disk import FullDiskError
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.skill import Content, Skill, Source
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.reader import read_skill, skill_files
from skill_mcp_server.formats.text_links import followed
from skill_mcp_server.library.in_place import InPlaceEdits
from skill_mcp_server.library.store import Library, reviewed_copy
from skill_mcp_server.sources.places import Place, find_places


class Catalog:
    """Knows the skills of all sources, and scans them when it is made. Its methods block: call them in a thread."""

    def __init__(self, settings: Settings) -> None:
        places = find_places(settings)
        self.sources = [place.source for place in places]
        self.remotes = [place.remote for place in places if place.remote]
        self.library = Library(settings.library_dir)
        self.edits = InPlaceEdits(settings.state_dir)
        self.key = digest(*map(str, self.sources), "", *settings.exclude, *filter(None, [str(settings.library or "")]))
        """The name of this set of skills in the cache."""
        self.anchors: frozenset[str] = frozenset()
        """Paths that matter but send no file events, so that the watcher has to look at them."""
        self.snapshot = Snapshot()
        self.on_refresh: Callable[[], None] = lambda: None
        """This is called when `refresh` has found a change, which the watcher then no longer can."""

        self._lock = threading.Lock()
        self._exclude = settings.exclude
        self._contents = ContentStore(settings.cache_dir)
        self.metadata_file = settings.cache_dir / "metadata" / f"{self.key}.jsonl"
        self._metadata = MetadataCache(self.metadata_file, self._contents)
        places = _with_library(places, settings)
        self.serves_library = any(place.source.is_library for place in places)
        self._scanners = [self._scanner_for(place, settings) for place in places]
        self.reload()

    def _scanner_for(self, place: Place, settings: Settings) -> Scanner | LibraryScanner:
        # Scripts write to the first three, so nothing in them may become a skill. The library has its own scanner.
        off_limits = set(map(str, (settings.workspace, settings.state_dir, settings.cache_dir, self.library.folder)))
        archives = settings.cache_dir / "archives"
        library = self.library if place.source.is_library else None
        if place.remote and settings.review:
            library = reviewed_copy(settings.state_dir, place.remote.location)
        if library and (place.source.is_library or library.lock_file.exists()):
            return LibraryScanner(library, place.source, self._metadata, archives=archives, off_limits=off_limits)

        if place.remote:  # A git source that cannot be used raises here, where a scan would only report it.
            with suppress(FullDiskError):  # That passes, and a later scan then finds its skills.
                place.remote.root_in(place.remote.checkout())
        return Scanner(place, self._metadata, archives=archives, off_limits=off_limits)

    def refresh(self, folders: Iterable[Path]) -> None:
        """Serves at once what this process has just changed in those folders."""
        if self.reload(set(map(str, folders))):
            self.on_refresh()

    def reload(self, changed: set[str] | None = None) -> bool:
        """Scans the sources again, and says whether the snapshot is now different.

        `changed` holds the paths of the events since the last scan. With None, every folder is listed again.
        """
        with self._lock:
            with suppress(Error, OSError):  # Then the next change that is made in place says what is wrong.
                self.edits.journal.settle()
            scans = [scanner.scan(changed) for scanner in self._scanners]
            origins: set[str] = set()
            anchors: set[str] = set()
            for findings in scans:
                origins.update(found.origin for found in findings.skills)
                anchors.update(findings.anchors)
            self._metadata.keep_only(origins)
            self.anchors = frozenset(anchors)

            snapshot = assemble(scans, exclude=self._exclude)
            if snapshot == self.snapshot:
                return False
            self.snapshot = snapshot
            return True

    def update_remotes(self) -> list[SettingsError]:
        """Fetches the git sources. One that fails keeps its last checkout, and its error is returned."""
        errors = []
        for remote in self.remotes:
            try:
                remote.update()
            except SettingsError as error:
                errors.append(error)
        return errors

    def content(self, skill: Skill) -> Content:
        """Returns the stored text of this version of the skill, or else reads its files."""
        stored = self._contents.get(skill.digest)
        if stored is not None:
            return stored
        document = read_document(skill)
        self._contents.put(digest_of(document), document.content)
        return document.content

    def keep_contents(self, checkpoint: Callable[[], None]) -> None:
        """Reads the skills that came from the metadata cache, so that each has a last good version.

        `checkpoint` is called before each skill, and may raise to stop the work.
        """
        for skill in self.snapshot.skills.values():
            checkpoint()
            if skill.digest not in self._contents:
                with suppress(Error):
                    self.content(skill)

    def save_metadata(self) -> None:
        with self._lock:
            self._metadata.save()

    def retry_writes(self, checkpoint: Callable[[], None] = lambda: None) -> None:
        """Stores what could not be stored before, as on a full disk. It costs nothing if all is well."""
        if self._contents.recover():
            self.keep_contents(checkpoint)
        if self._metadata.needs_retry:
            self.save_metadata()

    def close(self) -> None:
        self.save_metadata()
        self._contents.close()


def _with_library(places: list[Place], settings: Settings) -> list[Place]:
    """The library comes last, unless it is also named as a source."""
    folder = settings.library_dir
    places = list(places)
    for index, place in enumerate(places):
        if not place.remote and real(place.source.location) == folder:
            places[index] = Place(Source(str(folder), place.source.prefix, is_library=True))
            return places
    if settings.with_library:
        places.append(Place(Source(str(folder), is_library=True)))
    return places


def read_document(skill: Skill) -> Document:
    """Returns the skill as it is on disk now."""
    paths = _current_paths(skill)
    for path in paths:
        _check_link(skill, path)
    outcome = read_skill(paths, default_name=skill.meta.name)
    if isinstance(outcome, Document):
        return outcome
    cause = outcome or f"{skill.path} no longer holds a skill."
    raise Error(f"The skill {skill.id} cannot be read. {cause}")


def check_main_file(skill: Skill) -> None:
    """Raises an error unless the main file may be shown as it is. Through a link, only a sound skill may."""
    if real(followed(skill.path)) != Path(skill.path):
        read_document(skill)


def _check_link(skill: Skill, path: str) -> None:
    """Raises an error if, since the scan, a main file has become a link that the scan would refuse."""
    if leads_to_a_secret(path, root=skill.boundary):
        raise Error(f"{path} links to a file that may hold secrets. Delete the link.")
    if not inside(real(followed(path)), skill.boundary) and not keeps_its_name(path):
        raise Error(f"{path} links to another file, outside the source. Copy that file here.")


def _current_paths(skill: Skill) -> tuple[str, ...]:
    """Returns the files to read a skill from. Only a `functions` skill has more than one."""
    if skill.meta.kind == "functions" and skill.folder and skill.folder.is_dir():
        names = skill_files(os.listdir(skill.folder))
        if names:
            return tuple(str(skill.folder / name) for name in names)
    return (skill.path,)
