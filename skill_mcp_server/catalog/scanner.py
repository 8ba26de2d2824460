"""Walks a source and finds its skills, listing again only the folders that changed."""

import os
from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path

from skill_mcp_server.catalog.findings import Findings, FoundSkill
from skill_mcp_server.catalog.folder_entries import FolderEntries, list_folder, with_linked_skill_files
from skill_mcp_server.catalog.metadata_cache import MetadataCache
from skill_mcp_server.catalog.samples import is_sample
from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error, FormatError, reason
from skill_mcp_server.core.full_disk import MAKE_ROOM, FullDiskError
from skill_mcp_server.core.paths import inside, real
from skill_mcp_server.core.skill import Level, Problem
from skill_mcp_server.formats.reader import CODEX_FOLDER, CODEX_NAME, YAML_SUFFIXES, codex_file, skill_files
from skill_mcp_server.formats.text_links import followed
from skill_mcp_server.permissions.secret_files import is_secret_file
from skill_mcp_server.sources.archives import ARCHIVE_SUFFIXES, problems_in, unpack
from skill_mcp_server.sources.places import Place


@dataclass(frozen=True)
class _Tree:
    """A real folder that is walked: the source's own, one that is linked in, a git checkout or an unpacked archive."""

    root: str
    origin: str
    """A name for the root that survives updates."""
    sealed: bool = False
    """True for a git checkout or an archive, which links may not leave."""
    is_archive: bool = False

    def origin_of(self, path: str) -> str:
        if self.sealed:
            return self.origin + path[len(self.root) :]
        return path


# Not frozen, because one is made for each folder, and a frozen one takes several times as long to make.
@dataclass(slots=True)
class _Visit:
    """A folder to be walked, and how the walk got there."""

    folder: str
    parts: tuple[str, ...]
    """The names that lead to it from the top of the source."""
    tree: _Tree
    outer_depth: int | None = None
    """How many of `parts` lead to the nearest folder above it that is a skill, if there is one."""
    replaced: bool = False
    """Whether an event named it or a folder above it, so that anything in it may be new."""

    @property
    def in_skill(self) -> bool:
        return self.outer_depth is not None


class Scanner:
    """Finds the skills of one source, and remembers each folder's entries from one scan to the next."""

    def __init__(self, place: Place, metadata: MetadataCache, *, archives: Path, off_limits: set[str]) -> None:
        self._source = place.source
        self._remote = place.remote
        self._sealed_in = place.sealed_in
        self._metadata = metadata
        self._archives = archives
        self._off_limits = off_limits
        self._entries: dict[str, FolderEntries] = {}
        self._last_unpacked: dict[str, Path] = {}
        self._begin_scan(None)

    def scan(self, changed: set[str] | None) -> Findings:
        """Returns all that the source holds now.

        `changed` holds the paths of the events since the last scan. With None, every folder is listed again.
        """
        self._begin_scan(changed)
        try:
            self._scan_root()
        except FullDiskError as error:
            self._report(self._source.location, "error", str(error), fix=MAKE_ROOM)
        except Error as error:
            self._report(self._source.location, "error", str(error), fix="Its skills return when it does.")
        # Links go last, so that a folder with both a real place and a link is known by the real one.
        while self._linked_folders:
            self._walk(self._linked_folders.popleft())
        self._previous_entries.clear()
        return self._findings

    def _begin_scan(self, changed: set[str] | None) -> None:
        self._previous_entries: dict[str, FolderEntries] = {}
        if changed is not None:
            self._previous_entries = self._entries
        self._entries = {}
        self._changed_paths = changed or set()
        self._folders_with_changes = {os.path.dirname(path) for path in self._changed_paths}
        self._findings = Findings(self._source)
        self._linked_folders: deque[_Visit] = deque()

    def _scan_root(self) -> None:
        location = self._source.location
        if self._remote:
            checkout = self._remote.checkout()
            self._findings.anchors.add(str(self._remote.pointer))
            repository, _, _subdirectory = location.partition("#")
            tree = _Tree(str(checkout), origin=f"{repository}#", sealed=True)
            root = str(self._remote.root_in(checkout))
            self._findings.problems += self._remote.problems_in(checkout)
        else:
            self._findings.anchors.add(location)
            root = str(real(location))
            tree = _Tree(self._sealed_in or root, origin=self._sealed_in or root, sealed=bool(self._sealed_in))

        if os.path.isdir(root):
            self._findings.trees.add(root)
            with self._metadata.scanning(root):
                self._walk(_Visit(root, parts=(), tree=tree))
        elif os.path.exists(root):
            folder, name = os.path.split(root)
            self._add_standalone_file(_Visit(folder, parts=(), tree=tree), name, links=(), unchanged=False)
        else:
            raise Error("The source no longer exists.")

    def _walk(self, visit: _Visit) -> None:
        folder = visit.folder
        if folder in self._entries:  # It was reached by another way already.
            return
        if folder in self._changed_paths:
            visit.replaced = True

        entries = self._reusable_entries(visit)
        unchanged = entries is not None
        if entries is None:
            entries = self._list(visit)
        self._entries[folder] = entries

        if entries.skill_files:
            self._add_skill_folder(visit, entries, unchanged=unchanged)
        elif not visit.in_skill:
            self._add_other_files(visit, entries, unchanged=unchanged)
        if entries.folders or entries.links:
            self._descend(visit, entries)

    def _descend(self, visit: _Visit, entries: FolderEntries) -> None:
        outer_depth = len(visit.parts) if entries.skill_files else visit.outer_depth
        if entries.folders and len(visit.parts) >= limits.SOURCE_DEPTH:
            if outer_depth is None:
                message = f"Folders below this one are past the depth limit of {limits.SOURCE_DEPTH}."
                self._report(visit.folder, "warning", message, fix="Move their skills up, or name them as a source.")
            return

        prefix = _with_separator(visit.folder)
        for name in entries.folders:
            path = prefix + name
            if path not in self._off_limits:
                parts = (*visit.parts, name)
                self._walk(_Visit(path, parts, visit.tree, outer_depth=outer_depth, replaced=visit.replaced))
        for name in entries.links:
            if name not in entries.skill_files and name not in entries.standalone_files:
                self._follow_link(replace(visit, outer_depth=outer_depth), name)

    def _reusable_entries(self, visit: _Visit) -> FolderEntries | None:
        """Returns the folder's entries from the last scan, if nothing in it can have changed since."""
        if visit.replaced or visit.folder in self._folders_with_changes:
            return None
        entries = self._previous_entries.get(visit.folder)
        # What a link leads to can change without an event in this folder.
        if entries is None or entries.links or not entries.readable:
            return None
        return entries

    def _list(self, visit: _Visit) -> FolderEntries:
        folder = visit.folder
        try:
            return list_folder(folder, at_root=folder in self._findings.trees, in_skill=visit.in_skill)
        except (FileNotFoundError, NotADirectoryError):
            return FolderEntries()
        except OSError as error:
            self._report(folder, "error", f"The folder cannot be read: {reason(error)}.", fix="Check its permissions.")
            return FolderEntries(readable=False)

    def _add_skill_folder(self, visit: _Visit, entries: FolderEntries, *, unchanged: bool) -> None:
        folder = visit.folder
        prefix = _with_separator(folder)
        paths = tuple([prefix + name for name in entries.skill_files])
        name = visit.parts[-1] if visit.parts else self._root_name(folder)

        # Files that were no links at their last reading need no second look, which would slow each start.
        if not unchanged and not entries.links:
            unchanged = self._metadata.is_current(visit.tree.origin_of(folder), paths, default_name=name)
        if not unchanged:
            entries = self._entries[folder] = with_linked_skill_files(folder, entries)

        also_read: tuple[str, ...] = ()
        for file_name in entries.skill_files:
            if file_name in entries.links:
                if not self._may_read_link(prefix + file_name, visit.tree):
                    return
                also_read += (followed(prefix + file_name),)
        if entries.holds_only_a_link and self._follow_to_skill(visit, main_file=str(real(also_read[0]))):
            return
        if CODEX_FOLDER in entries.folders or CODEX_FOLDER in entries.links:
            unchanged = False  # A change in there sends no event for this folder.
            if policy_file := codex_file(paths[0]):
                is_inside = inside(real(policy_file), visit.tree.root)
                if not is_inside and not self._may_read_link(
                    os.path.join(folder, CODEX_FOLDER, CODEX_NAME), visit.tree
                ):
                    return
                also_read += (policy_file,)
        self._add_skill(
            visit, paths, also_read=also_read, parents=visit.parts[:-1], default_name=name, unchanged=unchanged
        )

    def _follow_to_skill(self, visit: _Visit, *, main_file: str) -> bool:
        """Queues the skill that a folder with nothing but a link stands for, and says whether there is one.

        The link alone would be a skill without its scripts and references.
        """
        folder, name = os.path.split(main_file)
        if not skill_files([name]) or not os.path.isfile(main_file) or followed(main_file) != main_file:
            return False
        if inside(visit.folder, folder) or folder in self._off_limits:
            return False
        self._queue_linked_folder(visit, folder, parts=visit.parts)
        return True

    def _root_name(self, root: str) -> str:
        """Returns the default name of a skill that is a whole source."""
        path = root
        if self._remote:
            path = self._remote.subdirectory or self._remote.url.removesuffix(".git")
        return os.path.basename(path.rstrip("/"))

    def _add_other_files(self, visit: _Visit, entries: FolderEntries, *, unchanged: bool) -> None:
        for name in entries.standalone_files:
            self._add_standalone_file(visit, name, links=entries.links, unchanged=unchanged)
        for name in entries.misnamed_files:
            path = os.path.join(visit.folder, name)
            message = "This looks like a skill, but is not served under this name."
            self._report(path, "warning", message, fix="Name it SKILL.md, in a folder of its own.")

    def _add_standalone_file(self, visit: _Visit, name: str, *, links: tuple[str, ...], unchanged: bool) -> None:
        """Adds a YAML skill, or the skills in an archive."""
        path = os.path.join(visit.folder, name)
        is_archive = name.lower().endswith(ARCHIVE_SUFFIXES)
        if is_archive and visit.tree.is_archive:
            message = "An archive inside an archive is not opened."
            self._report(path, "note", message, fix="Unpack it if it holds skills.")
            return
        target = path
        if name in links:
            if not self._may_read_link(path, visit.tree):
                return
            target = followed(path)

        stem, _suffix = os.path.splitext(name)
        if not is_archive:
            targets = (target,) if target != path else ()
            self._add_skill(
                visit, (path,), also_read=targets, parents=visit.parts, default_name=stem, unchanged=unchanged
            )
        elif unpacked := self._unpack(target):
            tree = _Tree(str(unpacked), origin=visit.tree.origin_of(path), sealed=True, is_archive=True)
            self._walk(_Visit(tree.root, parts=(*visit.parts, stem), tree=tree))

    def _add_skill(
        self,
        visit: _Visit,
        paths: tuple[str, ...],
        *,
        also_read: tuple[str, ...],
        parents: tuple[str, ...],
        default_name: str,
        unchanged: bool,
    ) -> None:
        tree = visit.tree
        main_file = paths[0]
        if main_file.lower().endswith(YAML_SUFFIXES):
            origin = tree.origin_of(main_file)
        else:
            origin = tree.origin_of(visit.folder)

        entry = None
        if unchanged:
            entry = self._metadata.get(origin)
        if entry is None:
            entry = self._metadata.read(origin, paths, default_name=default_name, also_read=also_read)
        found = FoundSkill(
            entry=entry,
            paths=paths,
            parents=parents,
            default_name=default_name,
            boundary=tree.root,
            origin=origin,
            in_archive=tree.is_archive,
            sample=is_sample(entry.meta, parents=parents, name=default_name, outer_depth=visit.outer_depth),
        )
        self._findings.skills.append(found)

    def _unpack(self, archive: str) -> Path | None:
        """Returns the folder with the archive's contents, or with its last good version if it is damaged."""
        try:
            unpacked = unpack(archive, cache=self._archives)
        except FormatError as error:
            unpacked = self._last_unpacked.get(archive)
            message = error.message
            if unpacked:
                message += " Its last good version is still served."
            self._report(archive, "error", message, fix=error.fix)

        if unpacked:
            self._last_unpacked[archive] = unpacked
            self._findings.anchors.add(str(unpacked))
            self._findings.problems += problems_in(unpacked)
            return unpacked
        is_whole_source = archive == str(real(self._source.location))
        if is_whole_source and not self._findings.problems:
            self._report(archive, "error", "The archive holds no skill.", fix="Pack a folder that has a SKILL.md.")
        return None

    def _may_read_link(self, link: str, tree: _Tree) -> bool:
        """Says whether a link to a file may be read, and reports it if not."""
        target = followed(link)
        self._findings.anchors |= {link, target}
        if leads_to_a_secret(link, root=tree.root):
            self._report(link, "error", "This links to a file that may hold secrets.", fix="Delete the link.")
            return False
        if inside(real(target), tree.root):
            return True
        if keeps_its_name(link) and not tree.sealed:
            return True
        self._report(link, "error", "This links to another file, outside the source.", fix="Copy that file here.")
        return False

    def _follow_link(self, visit: _Visit, name: str) -> None:
        """Queues the folder that a link leads to, if it may be walked."""
        link = os.path.join(visit.folder, name)
        target = str(real(followed(link)))
        leaves_tree = not inside(target, visit.tree.root)
        if visit.in_skill and leaves_tree:
            return
        self._findings.anchors.add(link)

        if not os.path.exists(target):
            if not visit.in_skill:
                self._report(link, "warning", "The link leads nowhere, or round in a loop.", fix="Mend or delete it.")
            return
        leads_back_up = inside(visit.folder, target)
        if not os.path.isdir(target) or leads_back_up or target in self._off_limits:
            return
        if leaves_tree and visit.tree.sealed:
            self._report(link, "warning", "The link leaves the source, and is not followed.", fix="Copy the folder in.")
            return
        self._queue_linked_folder(visit, target, parts=(*visit.parts, name))

    def _queue_linked_folder(self, visit: _Visit, target: str, *, parts: tuple[str, ...]) -> None:
        tree = visit.tree
        if not inside(target, tree.root):
            self._findings.trees.add(target)
            tree = _Tree(target, origin=target)
        self._linked_folders.append(replace(visit, folder=target, parts=parts, tree=tree))

    def _report(self, path: str, level: Level, message: str, *, fix: str) -> None:
        self._findings.problems.append(Problem(path, line=1, level=level, message=message, fix=fix))


def leads_to_a_secret(link: str, *, root: str) -> bool:
    """Says whether a link leads to a file below `root` that is never served, such as another skill's `.env`."""
    target = real(followed(link))
    if not inside(target, root) or target == Path(link):
        return False
    return any(map(is_secret_file, target.relative_to(root).parts))


def keeps_its_name(link: str) -> bool:
    """Dotfile managers link files in by their own name. Any other link out could pass off a private file."""
    return str(real(followed(link))).lower().endswith(os.path.basename(link).lower())


def _with_separator(folder: str) -> str:
    """Returns `folder` ready for a name to be added, which is much quicker than `os.path.join`."""
    return folder.rstrip(os.sep) + os.sep
