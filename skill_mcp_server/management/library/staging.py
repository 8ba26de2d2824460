"""Copies a skill's files into a proposal. What a person sees is made from that copy, and so is what they get."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from skill_mcp_server.core import limits
from skill_mcp_server.core.errors import Error
from skill_mcp_server.core.text import encodable, quote, shorten, visible
from skill_mcp_server.library.contents import Files, content_hash, copy_file, files_in, hashes_of, placed
from skill_mcp_server.library.lock import Entry
from skill_mcp_server.library.store import NOT_THERE, RESTORE, Library, Step
from skill_mcp_server.management.library.diffs import diff_of
from skill_mcp_server.management.library.facts import document_in, facts_of, licence_above, main_files, new_in, text_of
from skill_mcp_server.management.library.gathering import Gathered
from skill_mcp_server.management.library.merging import merged
from skill_mcp_server.management.library.offers import Offer
from skill_mcp_server.permissions.origins import without_ref
from skill_mcp_server.sources.fetched import new_folder_in
from skill_mcp_server.state.proposals import Change

_DESCRIPTION_CHARS = 300


class Staging:
    """Fills `folder` with a folder for each change, and a diff beside it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._bytes = 0

    def copy(self, name: str, gathered: Gathered, like: Entry | None = None) -> Entry:
        """Returns the entry for the copy. Where it comes from is taken from `like`."""
        if not main_files(gathered.files):
            raise Error(" ".join([f"The main file of {name} cannot be taken.", *gathered.remarks]))
        for file_name, file in gathered.files.items():
            self._bytes += file.path.stat().st_size
            if self._bytes > limits.PROPOSAL_BYTES:
                raise Error(f"Together they are over the limit of {limits.size(limits.PROPOSAL_BYTES)}. Name fewer.")
            try:
                copy_file(file, self._folder / name / placed(file_name, gathered.inner))
            except (FileExistsError, NotADirectoryError):
                raise Error(f"In {name}, a file and a folder would have one name, at {quote(file_name)}.") from None
        hashes = hashes_of(files_in(self._folder / name, gathered.inner))
        folder = placed(gathered.inner, name)
        if like is None:
            return Entry(folder=folder, hash=content_hash(hashes), files=hashes, token=secrets.token_hex(4))
        from_source = dict(like.authors_files) if like.source and like.authors_files != hashes else {}
        return replace(like, folder=folder, hash=content_hash(hashes), files=hashes, source_files=from_source)

    def restoring(self, name: str, gathered: Gathered, *, like: Entry) -> Step:
        """Copies the files, and returns the step that fills the skill's missing folder with them."""
        entry = self.copy(name, gathered, like=like)
        return Step(name, RESTORE, before=NOT_THERE, entry=entry, staged=self._folder / name)

    def described(self, change: Change, *, before: Files | None) -> Change:
        """Returns the change with its facts. With the files `before` it, it also says what is new, and gets a diff."""
        assert change.entry
        files = files_in(self._folder / change.entry.name, change.entry.inner)
        document = document_in(files, name=change.name)
        facts = facts_of(files, document)
        description = encodable(shorten(document.meta.description, _DESCRIPTION_CHARS)) if document else ""
        change = replace(change, facts=facts, description=description, remarks=tuple(map(encodable, change.remarks)))
        if before is not None:
            _diff_file(self._folder, change.name).write_bytes(encodable(diff_of(before, files)).encode())
        if before:
            change = replace(change, new=new_in(facts, before=facts_of(before, document_in(before, name=change.name))))
        return change

    def addition(self, name: str, offer: Offer) -> Change:
        """Returns the change that adds the offer under `name`."""
        gathered = offer.gather()
        entry = self.copy(name, gathered, like=entry_for(offer, gathered))
        if entry.source_files:
            raise Error(f"The files of {name} changed while they were copied. Try again.")
        change = Change(name=name, action="add", entry=entry, remarks=gathered.remarks)
        return _with_surroundings(self.described(change, before=None), offer)

    def update(
        self, library: Library, entry: Entry, offer: Offer, *, base_files: Callable[[], Files], scratch: Path
    ) -> Change | None:
        """Returns None if the source has nothing new for the skill."""
        theirs = offer.gather()
        new = replace(entry_for(offer, theirs), replaces=entry.replaces, category=entry.category)
        if new.files == entry.authors_files:
            return None
        mine = library.files_of(entry.name, entry)
        before = library.current_hash(entry.name, entry)
        files, remarks = theirs.files, list[str]()
        if mine:
            files, remarks = merged(
                mine=mine,
                theirs=files,
                base=entry.authors_files,
                base_files=base_files,
                scratch=new_folder_in(scratch),
            )
        # An edited file that the new version no longer shares still needs its place.
        has_room = not any(placed(name, theirs.inner).startswith("../") for name in files)
        staged = self.copy(entry.name, Gathered(files, theirs.inner if has_room else entry.inner), like=new)
        if without_ref(new.origin) != without_ref(entry.origin):
            remarks.append(f"It now comes from {quote(new.origin)}, so it has to ask for its rights again.")
        elif new.source != entry.source:
            remarks.insert(0, f"It now follows {quote(new.source)}, and no longer {quote(entry.source)}.")
        change = Change(
            name=entry.name, action="update", entry=staged, before=before, remarks=(*remarks, *theirs.remarks)
        )
        return _with_surroundings(self.described(change, before=mine), offer)


def _diff_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.diff"


def text_to_review(folder: Path, change: Change) -> list[str]:
    """Returns the lines of the change's diff or, for a skill that is added, those of its main file."""
    if change.entry is None:
        return []
    if change.action != "add":
        return _diff_file(folder, change.name).read_text(encoding="utf-8").split("\n")
    files = files_in(folder / change.name, change.entry.inner)
    text = "\n".join(text_of(files[name]) or "" for name in main_files(files))
    return [visible(line.expandtabs(4)) for line in text.rstrip().split("\n")]


def entry_for(offer: Offer, gathered: Gathered) -> Entry:
    """Returns the entry that pins the offer as it is in its source."""
    fetched, hashes = offer.fetched, hashes_of(gathered.files)
    return Entry(
        source=fetched.source,
        path=offer.path,
        commit=fetched.commit,
        digest="" if fetched.commit else fetched.digest or content_hash(hashes),
        listed_in=fetched.listed_in,
        plugin=encodable(offer.plugin_name),
        category=encodable(offer.skill.category),
        is_prompt=offer.is_command,
        folder=offer.skill.id,
        hash=content_hash(hashes),
        files=hashes,
    )


def _with_surroundings(change: Change, offer: Offer) -> Change:
    """Adds the facts that lie outside the skill's own files."""
    licence = change.facts.licence or licence_above(Path(offer.skill.path).parent, root=Path(offer.skill.boundary))
    never_started = tuple(map(encodable, offer.plugin.never_started())) if offer.plugin else ()
    return replace(change, facts=replace(change.facts, licence=licence, never_started=never_started))
