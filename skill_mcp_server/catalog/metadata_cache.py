"""Reads each skill once for each version of its files, and remembers that between starts."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from skill_mcp_server import formats
from skill_mcp_server.catalog.contents import Contents
from skill_mcp_server.catalog.read_ahead import ReadAhead
from skill_mcp_server.core import skill
from skill_mcp_server.core.files import stamp, write_atomically
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Metadata, Problem
from skill_mcp_server.formats.document import Document
from skill_mcp_server.formats.reader import read_skill

logger = logging.getLogger(__name__)

# File times can be this coarse, so a younger file may change again without its stamp showing it.
_SETTLED_NANOSECONDS = 2 * 10**9
_WORTH_A_HELPER = 50


class Reading(NamedTuple):
    signature: str
    """Of the files as they were read. Empty if they must be read again next time."""
    meta: Metadata | None = None
    digest: str = ""
    problems: tuple[Problem, ...] = ()
    stale: Problem | None = None


def digest_of(document: Document) -> str:
    return digest(*document.content, repr(document.meta))


class MetadataCache:
    def __init__(self, file: Path, contents: Contents) -> None:
        self._file = file
        self._contents = contents
        self._known = self._load()
        self._unsaved = False
        self._root: str | None = None
        self._misses = 0
        self._helper: ReadAhead | None = None
        self._read_ahead: dict[str, Reading] = {}

    @contextmanager
    def scanning(self, root: str) -> Iterator[None]:
        """If much below `root` turns out to be new, a second process helps to read it."""
        self._root, self._misses = root, 0
        try:
            yield
        finally:
            if self._helper:
                self._helper.stop()
            self._root, self._helper, self._read_ahead = None, None, {}

    def read(self, key: str, paths: tuple[str, ...], *, default_name: str) -> Reading:
        """`key` identifies the skill from one version to the next."""
        known = self._known.get(key)
        signature = _signature(paths, default_name)
        if known and signature and known.signature == signature:
            return known

        self._unsaved = True
        # An edit is always read here, which also keeps its text as the last good version.
        if signature and not known and (ready := self._from_helper(signature)):
            self._known[key] = ready
            return ready

        outcome = read_skill(paths, default_name=default_name)
        if isinstance(outcome, Document):
            reading = _reading_of(outcome, signature)
            self._contents.put(reading.digest, outcome.content)
        elif known and known.meta and known.digest in self._contents:
            problem = outcome or Problem(
                paths[0], 1, "error", "The file no longer holds a skill.", "Finish or delete it."
            )
            reading = Reading(signature, known.meta, known.digest, (problem,), stale=problem)
        else:
            reading = Reading(signature, problems=(outcome,) if outcome else ())
        self._known[key] = reading
        return reading

    def known(self, key: str) -> Reading | None:
        return self._known.get(key)

    def keep_only(self, keys: set[str]) -> None:
        for key in self._known.keys() - keys:
            del self._known[key]
            self._unsaved = True

    def save(self) -> None:
        if not self._unsaved:
            return
        self._unsaved = False
        # An error is never saved: it may lie in the surroundings, and a fresh start has no last good version.
        rows = (
            _to_row(key, reading)
            for key, reading in self._known.items()
            if reading.signature and not any(problem.level == "error" for problem in reading.problems)
        )
        try:
            write_atomically(self._file, "\n".join([_reader_version(), *rows]).encode(), durable=False)
        except OSError as error:
            logger.debug("The metadata cache was not saved: %s", error)

    def _from_helper(self, signature: str) -> Reading | None:
        self._misses += 1
        if self._misses == _WORTH_A_HELPER and self._root and (os.cpu_count() or 1) > 1:
            with suppress(OSError):
                self._helper = ReadAhead(self._root, lambda row: self._read_ahead.update([_from_row(*json.loads(row))]))
        return self._read_ahead.pop(signature, None)

    def _load(self) -> dict[str, Reading]:
        with suppress(OSError, ValueError, TypeError), open(self._file, encoding="ascii") as lines:
            if lines.readline().strip() == _reader_version():
                return dict(_from_row(*json.loads(line)) for line in lines)
        return {}


def row_for(main: str) -> str | None:
    """For the helper process: the reading of a sound SKILL.md, with its signature as the key."""
    name = os.path.basename(os.path.dirname(main))
    signature = _signature((main,), name)
    outcome = read_skill((main,), default_name=name)
    return _to_row(signature, _reading_of(outcome, signature)) if isinstance(outcome, Document) else None


def _reading_of(document: Document, signature: str) -> Reading:
    return Reading(signature, document.meta, digest_of(document), document.warnings)


def _to_row(key: str, reading: Reading) -> str:
    return json.dumps([key, *reading[:-1]])


def _from_row(
    key: str, signature: str, meta: list[Any] | None, digest: str, problems: list[Any]
) -> tuple[str, Reading]:
    fields = meta and [tuple(value) if type(value) is list else value for value in meta]
    return key, Reading(signature, Metadata(*fields) if fields else None, digest, tuple(map(Problem._make, problems)))


def _signature(paths: tuple[str, ...], default_name: str) -> str:
    parts = [default_name]
    for path in paths:
        found = stamp(path)
        if found is None or abs(time.time_ns() - found[0]) < _SETTLED_NANOSECONDS:
            return ""
        parts += path, str(found)
    return digest(*parts)


def _reader_version() -> str:
    """Changes with the code that reads skills, so that an upgrade never trusts the results of an older reader."""
    modules = sorted(entry.path for entry in os.scandir(formats.__path__[0]) if entry.name.endswith(".py"))
    return digest(*(str(stamp(path)) for path in [*modules, skill.__file__, __file__]))
