"""Walks a source and finds its skills, listing again only the folders that changed."""

import os
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from skill_mcp_server.catalog.metadata_cache import MetadataCache, Reading
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, FormatError, reason
from skill_mcp_server.core.files import is_tool_folder
from skill_mcp_server.core.paths import inside, is_link, is_plain_folder, real
from skill_mcp_server.core.skill import Level, Problem
from skill_mcp_server.formats.reader import YAML_SUFFIXES, is_misnamed, skill_files
from skill_mcp_server.sources.places import ARCHIVE_SUFFIXES, Place


class Found(NamedTuple):
    reading: Reading
    paths: tuple[str, ...]
    parts: tuple[str, ...]
    """The folders above it inside the source, then its own name."""
    boundary: str
    origin: str
    packed: bool
    """It comes from an archive."""


@dataclass
class Findings:
    found: list[Found] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    trees: set[str] = field(default_factory=set)
    """Real folders in which a change matters."""
    anchors: set[str] = field(default_factory=set)
    """Paths that matter but send no events: roots, links, and what links lead to."""


class _Listing(NamedTuple):
    skill: tuple[str, ...] = ()
    loose: tuple[str, ...] = ()
    """YAML files and archives."""
    folders: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    misnamed: tuple[str, ...] = ()
    readable: bool = True


class _Tree(NamedTuple):
    root: str
    origin: str
    sealed: bool
    """A git checkout or an archive, which links may not leave."""
    packed: bool = False


class _Visit(NamedTuple):
    folder: str
    parts: tuple[str, ...]
    tree: _Tree
    in_skill: bool = False
    changed: bool = False


class Scanner:
    def __init__(self, place: Place, metadata: MetadataCache, *, archives: Path, off_limits: set[str]) -> None:
        self.source = place.source
        self._remote = place.remote
        self._metadata = metadata
        self._archives = archives
        self._off_limits = off_limits
        self._listings: dict[str, _Listing] = {}
        self._unpacked: dict[str, Path] = {}
        self._begin(None)

    def scan(self, changed: set[str] | None) -> Findings:
        """`changed` holds the paths of the events since the last scan. With None, nothing is taken on trust."""
        self._begin(changed)
        try:
            self._scan_root()
        except Error as error:
            self._report(self.source.location, "error", str(error), "Its skills return when it does.")
        # Links go last, so that a folder with both a real place and a link is known by the real one.
        while self._links:
            self._walk(self._links.popleft())
        self._previous.clear()
        return self._findings

    def _begin(self, changed: set[str] | None) -> None:
        self._previous = {} if changed is None else self._listings
        self._listings = {}
        self._changed = changed or set()
        self._changed_folders = {os.path.dirname(path) for path in self._changed}
        self._findings = Findings()
        self._links: deque[_Visit] = deque()

    def _scan_root(self) -> None:
        location = self.source.location
        if self._remote:
            checkout = self._remote.checkout()
            self._findings.anchors.add(str(self._remote.pointer))
            tree = _Tree(str(checkout), location.partition("#")[0] + "#", sealed=True)
            root = str(self._remote.root_in(checkout))
        else:
            self._findings.anchors.add(location)
            root = str(real(location))
            tree = _Tree(root, root, sealed=False)
        if os.path.isdir(root):
            self._findings.trees.add(root)
            with self._metadata.scanning(root):
                self._walk(_Visit(root, (), tree))
        elif os.path.exists(root):
            self._loose_file(_Visit(os.path.dirname(root), (), tree), os.path.basename(root), trusted=False)
        else:
            raise Error("The source no longer exists.")

    def _walk(self, visit: _Visit) -> None:
        folder, parts, tree, in_skill, changed = visit
        if folder in self._listings:
            return
        changed = changed or folder in self._changed
        listing = None if changed or folder in self._changed_folders else self._previous.get(folder)
        trusted = listing is not None and listing.readable and not listing.links
        listing = self._listings[folder] = listing if listing and trusted else self._list(folder)

        self._read_folder(visit, listing, trusted=trusted)
        in_skill = in_skill or bool(listing.skill)
        if len(parts) >= limits.SOURCE_DEPTH and listing.folders:
            if not in_skill:
                message = f"Folders below this one are past the depth limit of {limits.SOURCE_DEPTH}."
                self._report(folder, "warning", message, "Move their skills up, or name them as a source.")
            return
        for name in listing.folders:
            if (path := folder.rstrip(os.sep) + os.sep + name) not in self._off_limits:
                self._walk(_Visit(path, (*parts, name), tree, in_skill, changed))
        for name in listing.links:
            if name not in listing.skill and name not in listing.loose:
                self._link(_Visit(folder, parts, tree, in_skill, changed), name)

    def _read_folder(self, visit: _Visit, listing: _Listing, *, trusted: bool) -> None:
        if listing.skill:
            name = visit.parts[-1] if visit.parts else self._root_name(visit.folder)
            self._skill(visit, listing.skill, (*visit.parts[:-1], name), trusted=trusted, links=listing.links)
        elif not visit.in_skill:
            for name in listing.loose:
                self._loose_file(visit, name, trusted=trusted, links=listing.links)
            for name in listing.misnamed:
                message = "This looks like a skill, but is not served under this name."
                self._report(
                    os.path.join(visit.folder, name), "warning", message, "Name it SKILL.md, in a folder of its own."
                )

    def _list(self, folder: str) -> _Listing:
        files, folders, links = [], [], []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if is_link(entry):
                        links.append(entry.name)
                    if is_plain_folder(entry):
                        folders.append(entry.name)
                    elif not entry.name.startswith(("._", ".#")):  # macOS metadata; an editor's lock.
                        files.append(entry.name)
        except (FileNotFoundError, NotADirectoryError):
            return _Listing()
        except OSError as error:
            self._report(folder, "error", f"The folder cannot be read: {reason(error)}.", "Check its permissions.")
            return _Listing(readable=False)
        listing = _sorted_out(tuple(files), tuple(folders), tuple(links))
        if listing.skill:
            return listing
        if "pyvenv.cfg" in files:
            return _Listing()
        at_root = folder in self._findings.trees
        misnamed = sorted(name for name in files if is_misnamed(folder, name, at_root=at_root))
        return listing._replace(misnamed=tuple(misnamed))

    def _root_name(self, folder: str) -> str:
        named = (self._remote.subdirectory or self._remote.url.removesuffix(".git")) if self._remote else folder
        return os.path.basename(named.rstrip("/"))

    def _skill(
        self, visit: _Visit, names: tuple[str, ...], parts: tuple[str, ...], *, trusted: bool, links: tuple[str, ...]
    ) -> None:
        paths = tuple([visit.folder.rstrip(os.sep) + os.sep + name for name in names])
        if links and not all(self._may_read(visit.tree, p) for n, p in zip(names, paths, strict=True) if n in links):
            return
        own = paths[0] if names[0].lower().endswith(YAML_SUFFIXES) else visit.folder
        origin = _origin(visit.tree, own)
        reading = (trusted and self._metadata.known(origin)) or self._metadata.read(
            origin, paths, default_name=parts[-1]
        )
        self._findings.found.append(Found(reading, paths, parts, visit.tree.root, origin, visit.tree.packed))

    def _loose_file(self, visit: _Visit, name: str, *, trusted: bool, links: tuple[str, ...] = ()) -> None:
        parts = (*visit.parts, os.path.splitext(name)[0])
        if not name.lower().endswith(ARCHIVE_SUFFIXES):
            self._skill(visit, (name,), parts, trusted=trusted, links=links)
            return
        path = os.path.join(visit.folder, name)
        if visit.tree.packed:
            self._report(path, "note", "An archive inside an archive is not opened.", "Unpack it if it holds skills.")
        elif (name not in links or self._may_read(visit.tree, path)) and (root := self._unpack(path)):
            self._walk(_Visit(str(root), parts, _Tree(str(root), _origin(visit.tree, path), sealed=True, packed=True)))

    def _unpack(self, path: str) -> Path | None:
        from skill_mcp_server.sources.archives import unpack

        try:
            root = unpack(path, cache=self._archives)
        except FormatError as error:
            root = self._unpacked.get(path)
            kept = " Its last good version is still served." if root else ""
            self._report(path, "error", error.message + kept, error.fix)
        if root:
            self._unpacked[path] = root
            self._findings.anchors.add(str(root))
        elif path == str(real(self.source.location)) and not self._findings.problems:
            self._report(path, "error", "The archive holds no skill.", "Pack a folder that has a SKILL.md.")
        return root

    def _may_read(self, tree: _Tree, link: str) -> bool:
        """Dotfile managers link files in by their own name. Any other link out could pass off a private file."""
        target = str(real(link))
        self._findings.anchors.add(link)
        if inside(target, tree.root) or (not tree.sealed and target.lower().endswith(os.path.basename(link).lower())):
            return True
        self._report(link, "error", "This links to another file, outside the source.", "Copy that file here.")
        return False

    def _link(self, visit: _Visit, name: str) -> None:
        link, tree = os.path.join(visit.folder, name), visit.tree
        target = str(real(link))
        within = inside(target, tree.root)
        if visit.in_skill and not within:
            return
        self._findings.anchors.add(link)
        if not os.path.exists(link):
            if not visit.in_skill:
                self._report(link, "warning", "The link leads nowhere, or round in a loop.", "Mend or delete it.")
        elif not os.path.isdir(target) or inside(visit.folder, target) or target in self._off_limits:
            return
        elif not within and tree.sealed:
            self._report(link, "warning", "The link leaves the source, and is not followed.", "Copy the folder in.")
        else:
            if not within:
                self._findings.trees.add(target)
                tree = _Tree(target, target, sealed=False)
            self._links.append(_Visit(target, (*visit.parts, name), tree, visit.in_skill, visit.changed))

    def _report(self, path: str, level: Level, message: str, fix: str) -> None:
        self._findings.problems.append(Problem(path, 1, level, message, fix))


@lru_cache(maxsize=64)
def _sorted_out(files: tuple[str, ...], folders: tuple[str, ...], links: tuple[str, ...]) -> _Listing:
    """Cached, because most skills' folders hold the same few names."""
    return _Listing(
        skill_files(files),
        tuple(sorted(name for name in files if name.lower().endswith(YAML_SUFFIXES + ARCHIVE_SUFFIXES))),
        tuple(sorted(name for name in folders if not is_tool_folder(name))),
        tuple(sorted(name for name in links if not is_tool_folder(name) and not name.startswith(".#"))),
    )


def _origin(tree: _Tree, path: str) -> str:
    return tree.origin + path[len(tree.root) :] if tree.sealed else path
