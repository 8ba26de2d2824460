"""Holds the current snapshot, and builds the next one from the sources. Its methods block: call them in a thread."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from skill_mcp_server.catalog.contents import Contents
from skill_mcp_server.catalog.metadata_cache import MetadataCache, digest_of
from skill_mcp_server.catalog.naming import name_skills, plain_id, prefixed
from skill_mcp_server.catalog.scanner import Findings, Found, Scanner
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.config.settings import Settings
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, SettingsError
from skill_mcp_server.core.names import digest, loosely
from skill_mcp_server.core.paths import real
from skill_mcp_server.core.skill import Content, Problem, Skill, Source
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.reader import read_skill, skill_files
from skill_mcp_server.permissions.grants import matches
from skill_mcp_server.sources.places import find_places

logger = logging.getLogger(__name__)


class Catalog:
    def __init__(self, settings: Settings) -> None:
        places = find_places(settings)
        self.sources = [place.source for place in places]
        self.remotes = [place.remote for place in places if place.remote]
        self.key = digest(*map(str, self.sources), "", *settings.exclude)
        """Names this set of skills in the cache."""
        self.anchors: frozenset[str] = frozenset()
        self._exclude = settings.exclude
        self._contents = Contents(settings.cache_dir)
        self._metadata = MetadataCache(settings.cache_dir / "metadata" / f"{self.key}.jsonl", self._contents)
        # Scripts write to these, so nothing in them may become a skill.
        off_limits = {str(settings.workspace), str(settings.state_dir), str(settings.cache_dir)}
        archives = settings.cache_dir / "archives"
        self._scanners = [Scanner(place, self._metadata, archives=archives, off_limits=off_limits) for place in places]
        self._lock = threading.Lock()
        for remote in self.remotes:
            remote.root_in(remote.checkout())
        self.snapshot = Snapshot()
        self.reload()

    def reload(self, changed: set[str] | None = None) -> bool:
        """Whether the catalog is now different."""
        with self._lock:
            scans = [(scanner.source, scanner.scan(changed)) for scanner in self._scanners]
            self._metadata.keep_only({found.origin for _, findings in scans for found in findings.found})
            self.anchors = frozenset(anchor for _, findings in scans for anchor in findings.anchors)
            snapshot = _Assembly(self._exclude).of(scans)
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
        if content := self._contents.get(skill.digest):
            return content
        document = read_document(skill)
        self._contents.put(digest_of(document), document.content)
        return document.content

    def keep_contents(self, checkpoint: Callable[[], None]) -> None:
        """Reads the skills that came from the cache, so that each has a last good version. `checkpoint` may raise."""
        for skill in self.snapshot.skills.values():
            checkpoint()
            if skill.digest not in self._contents:
                with suppress(Error):
                    self.content(skill)

    def save_metadata(self) -> None:
        with self._lock:
            self._metadata.save()

    def close(self) -> None:
        self.save_metadata()
        self._contents.close()


def read_document(skill: Skill) -> Document:
    """The skill as it is on disk now."""
    paths: tuple[str, ...] = (skill.path,)
    if skill.meta.kind == "functions" and skill.folder and skill.folder.is_dir():
        paths = tuple(str(skill.folder / name) for name in skill_files(os.listdir(skill.folder))) or paths
    outcome = read_skill(paths, default_name=skill.meta.name)
    if not isinstance(outcome, Document):
        raise Error(f"The skill {skill.id} cannot be read. {outcome or f'{skill.path} no longer holds a skill.'}")
    return outcome


class _Assembly:
    """Decides what is served. Every skill that is not gets a problem that says why."""

    def __init__(self, exclude: tuple[str, ...]) -> None:
        self._exclude = exclude
        self._skills: dict[str, Skill] = {}
        self._problems: list[Problem] = []
        self._unserved: dict[str, Problem] = {}
        self._overridden: dict[tuple[Source, str], Skill] = {}

    def of(self, scans: list[tuple[Source, Findings]]) -> Snapshot:
        for source, findings in scans:
            self._problems += findings.problems
            for problem in findings.problems:
                self._explain(source, os.path.splitext(os.path.basename(problem.path))[0], problem)
            skills, problems = name_skills(source, [each for each in findings.found if self._servable(source, each)])
            self._problems += problems
            for skill in skills:
                self._add(skill)
        if len(self._skills) > limits.SKILLS:
            first = next(islice(self._skills.values(), limits.SKILLS, None))
            more = len(self._skills) - limits.SKILLS - 1
            message = f"This skill and {more:,} more are past the limit of {limits.SKILLS:,}."
            self._problems.append(Problem(first.path, 1, "error", message, "Serve fewer sources, or use --exclude."))
        served = dict(sorted(islice(self._skills.items(), limits.SKILLS)))
        anchors = [os.path.split(anchor) for _, findings in scans for anchor in findings.anchors]
        links = {os.path.join(real(folder), name) for folder, name in anchors}
        trees = frozenset(tree for _, findings in scans for tree in findings.trees)
        return Snapshot(
            served,
            tuple(dict.fromkeys(self._problems)),
            self._unserved,
            trees,
            frozenset(links - trees),
            self._overridden,
        )

    def _servable(self, source: Source, found: Found) -> bool:
        meta, problems = found.reading.meta, found.reading.problems
        if meta is None:
            if problems and not self._excluded(prefixed(source, plain_id("", found.parts[-1]))):
                self._problems += problems
                self._explain(source, found.parts[-1], problems[0])
            return False
        if not (self._exclude and self._excluded(prefixed(source, plain_id(meta.name, found.parts[-1])))):
            self._problems += problems
        if meta.draft:
            problem = Problem(
                found.paths[0], 1, "note", "A draft is not served.", "Review it, then remove `draft: true`."
            )
            self._problems.append(problem)
            self._explain(source, meta.name, problem)
        return not meta.draft

    def _add(self, skill: Skill) -> None:
        if self._exclude and self._excluded(skill.id):
            self._problems.append(Problem(skill.path, 1, "note", f"{skill.id} is excluded.", "See --exclude."))
        elif (earlier := self._skills.setdefault(skill.id, skill)).path != skill.path:
            self._overridden[skill.source, loosely(skill.id)] = skill
            message = f"{skill.id} is overridden by {earlier.path}."
            fix = "To serve both, give a source a prefix: PREFIX=PATH."
            self._problems.append(Problem(skill.path, 1, "note", message, fix))

    def _excluded(self, skill_id: str) -> bool:
        return any(matches(skill_id, glob) for glob in self._exclude)

    def _explain(self, source: Source, name: str, problem: Problem) -> None:
        self._unserved.setdefault(loosely(prefixed(source, plain_id(name, ""))), problem)
