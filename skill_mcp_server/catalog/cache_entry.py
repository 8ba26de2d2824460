"""Defines what the metadata cache holds for one skill, and how that is written as a line of JSON."""

import json
import time
from typing import Any, NamedTuple

from skill_mcp_server.core.files import stamp
from skill_mcp_server.core.names import digest
from skill_mcp_server.core.skill import Metadata, Problem
from skill_mcp_server.formats.document import Document

# File times can be this coarse, so a younger file may change again without its stamp showing it.
_SETTLED_NANOSECONDS = 2 * 10**9


class CacheEntry(NamedTuple):
    """Holds the outcome of reading one version of a skill's files."""

    signature: str
    """The signature of the files when they were read. Empty if they must be read again next time."""
    meta: Metadata | None = None
    """None if the files hold no skill that can be served."""
    digest: str = ""
    problems: tuple[Problem, ...] = ()
    stale: Problem | None = None
    """The problem of a bad edit, while `meta` and `digest` are those of the last good version."""


def entry_for(document: Document, signature: str) -> CacheEntry:
    return CacheEntry(signature, meta=document.meta, digest=digest_of(document), problems=document.warnings)


def digest_of(document: Document) -> str:
    return digest(*document.content, repr(document.meta))


def signature_of(paths: tuple[str, ...], default_name: str) -> str:
    """Returns a text that changes whenever the files do, or an empty one if a file is missing or too young to tell."""
    parts = [default_name]
    for path in paths:
        file_stamp = stamp(path)
        if file_stamp is None:
            return ""
        mtime_ns, _ctime_ns, _size = file_stamp
        if abs(time.time_ns() - mtime_ns) < _SETTLED_NANOSECONDS:
            return ""
        parts.append(path)
        parts.append(str(file_stamp))
    return digest(*parts)


def to_line(key: str, entry: CacheEntry) -> str:
    return json.dumps([key, entry.signature, entry.meta, entry.digest, entry.problems])


def from_line(line: str | bytes) -> tuple[str, CacheEntry]:
    """Returns the key and the entry that `to_line` was given. Raises ValueError or TypeError for a damaged line."""
    key, signature, meta_values, content_digest, problem_rows = json.loads(line)
    problems = tuple(map(Problem._make, problem_rows))
    return key, CacheEntry(signature, meta=_metadata_from(meta_values), digest=content_digest, problems=problems)


def _metadata_from(values: list[Any] | None) -> Metadata | None:
    if not values:
        return None
    # JSON has turned the tuples into lists.
    fields: list[Any] = [tuple(value) if type(value) is list else value for value in values]
    return Metadata(*fields)
