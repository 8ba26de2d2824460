"""Finds the skills of a library. It is a folder like any other, but its lock says what each pinned folder serves."""

import os
from pathlib import Path

from skill_mcp_server.catalog.findings import Findings, FoundSkill
from skill_mcp_server.catalog.metadata_cache import MetadataCache
from skill_mcp_server.catalog.naming import plain_id
from skill_mcp_server.catalog.scanner import Scanner
from skill_mcp_server.core.errors import Error, FormatError
from skill_mcp_server.core.files import Stamp, stamp
from skill_mcp_server.core.paths import inside
from skill_mcp_server.core.skill import Problem, Source
from skill_mcp_server.library.lock import Entry
from skill_mcp_server.library.store import HISTORY, Library
from skill_mcp_server.sources.places import Place


class LibraryScanner:
    """Scans `library`, and gives its skills as those of `source`."""

    def __init__(
        self, library: Library, source: Source, metadata: MetadataCache, *, archives: Path, off_limits: set[str]
    ) -> None:
        self._library = library
        self._source = source
        place = Place(Source(str(library.folder)))
        off_limits = off_limits | {str(library.folder / HISTORY)}
        self._scanner = Scanner(place, metadata, archives=archives, off_limits=off_limits)
        self._entries: dict[str, Entry] = {}
        self._lock_stamp: Stamp | None = None
        self._lock_problem: Problem | None = None

    def scan(self, changed: set[str] | None) -> Findings:
        """Returns all that the library holds now, and never half of a change."""
        folder = self._library.folder
        if not os.path.isdir(folder):
            return Findings(self._source, anchors={str(folder)})
        while True:
            if self._read_lock():
                changed = None
            findings = self._scanner.scan(changed)
            if self._lock_problem or not self._has_lock_changed():
                break

        findings.source = self._source
        findings.anchors.add(str(self._library.lock_file))
        findings.skills = [pinned for found in findings.skills if (pinned := self._as_pinned(found))]
        findings.replacing = {entry.origin for entry in self._entries.values() if entry.replaces}
        if self._lock_problem:
            findings.problems.append(self._lock_problem)
        return findings

    def _has_lock_changed(self) -> bool:
        return self._library.journal.is_open() or stamp(self._library.lock_file) != self._lock_stamp

    def _read_lock(self) -> bool:
        """Says whether it had changed. While it is damaged, its last good entries hold."""
        if not self._has_lock_changed():
            return False
        path = str(self._library.lock_file)
        self._lock_stamp, self._lock_problem = stamp(path), None
        try:
            self._entries = self._library.entries()
        except FormatError as error:
            self._lock_problem = Problem(path, error.line, "error", error.message.replace(path, "The lock"), error.fix)
        except (Error, OSError) as error:
            message = f"The library cannot be read, or its last change cannot be finished: {error}"
            self._lock_problem = Problem(path, 1, "error", message, fix="Check its permissions.")
        return True

    def _as_pinned(self, found: FoundSkill) -> FoundSkill | None:
        """Returns nothing for a skill that only came along, as a file that a pinned one shares."""
        library = self._library.folder
        if not inside(found.origin, library):
            return found
        entry = self._entries.get(found.origin[len(str(library)) + 1 :].partition(os.sep)[0])
        if entry is None:
            return found
        if Path(found.main_file).parent != library / entry.folder:
            return None

        meta = found.entry.meta
        if meta and plain_id(meta.name, found.default_name) != entry.name:
            meta = meta._replace(name=entry.name)
        problems = found.entry.problems
        if meta and entry.is_prompt:
            meta = meta._replace(model_invocable=False)
            problems = tuple(each for each in problems if each.level == "error")  # A command needs no header.
        return found._replace(
            entry=found.entry._replace(meta=meta, problems=problems),
            parents=tuple(filter(None, entry.category.split("/"))),
            default_name=entry.name,
            boundary=str(library / entry.name),
            sample=False,
            pinned_origin=entry.origin,
        )
