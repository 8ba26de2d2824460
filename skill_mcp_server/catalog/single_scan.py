"""Reads the skills of a folder that is not served, such as one that has just been fetched."""

from contextlib import closing
from pathlib import Path

from skill_mcp_server.catalog.assembly import assemble
from skill_mcp_server.catalog.content_store import ContentStore
from skill_mcp_server.catalog.metadata_cache import MetadataCache
from skill_mcp_server.catalog.scanner import Scanner
from skill_mcp_server.catalog.snapshot import Snapshot
from skill_mcp_server.core.skill import Source
from skill_mcp_server.sources.places import Place


def scan_once(folder: Path, *, root: Path, scratch: Path) -> Snapshot:
    """Returns the skills in `folder`. No link is followed out of `root`, and archives are unpacked into `scratch`."""
    with closing(ContentStore(scratch)) as contents:
        place = Place(Source(str(folder)), sealed_in=str(root))
        scanner = Scanner(place, MetadataCache(scratch / "never-saved", contents), archives=scratch, off_limits=set())
        return assemble([scanner.scan(None)], exclude=())
